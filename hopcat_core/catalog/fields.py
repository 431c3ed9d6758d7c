"""A record's fields as a `Layout`, and back.

What Hop's fields cannot say (exact type, nullability, field id, a second foreign key on one column)
is kept in two custom properties. An entry there counts only while the Hop field still agrees with
it, so an edit made in Hop or by hand wins.
"""

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, ForeignKey, Layout, by_name
from hopcat_core.base.types import parse_type
from hopcat_core.catalog.hop_types import from_hop, hop_size, to_hop
from hopcat_core.catalog.record import Field, PhysicalTable, Property, Record

EXACT_FIELDS = "hopcat.fields"
FOREIGN_KEYS = "hopcat.foreignKeys"


class _Exact(msgspec.Struct, omit_defaults=True, gc=False):
    type: str
    nullable: bool | None = None
    id: int | None = None


_read_exact = msgspec.json.Decoder(dict[str, _Exact]).decode
_read_keys = msgspec.json.Decoder(tuple[ForeignKey, ...]).decode


def layout_of(record: Record) -> Layout:
    try:
        exact = _read_exact(record.custom(EXACT_FIELDS) or "{}")
        keys = _read_keys(record.custom(FOREIGN_KEYS) or "[]")
    except msgspec.DecodeError as error:
        raise ProjectError(f"The record {record.key} has a damaged hopcat property: {error}.") from error
    columns = tuple(_column(field, exact.get(field.name)) for field in record.fields)
    if not keys or [_stamped(field, keys) for field in record.fields] != record.fields:
        keys = _keys_from_stamps(record.fields)
    return Layout(columns, keys)


def with_layout(record: Record, layout: Layout) -> Record:
    """A copy of the record with this layout. A field that stays keeps its description and options."""
    before = [(field.name, field) for field in record.fields]
    fields = [_stamped(_field(c, by_name(c.name, before)), layout.foreign_keys) for c in layout.columns]
    exact = {c.name: _Exact(str(c.type), c.nullable, c.field_id) for c in layout.columns if c.exact}
    extra = {EXACT_FIELDS: exact, FOREIGN_KEYS: layout.foreign_keys}
    if _keys_from_stamps(fields) == layout.foreign_keys:
        extra[FOREIGN_KEYS] = ()
    properties = {name: value for name, value in record.custom_properties.items() if name not in extra}
    for name, value in extra.items():
        if value:
            properties[name] = Property(type="JSON", value=msgspec.json.encode(value).decode())
    record = replace(record, custom_properties=properties, row_meta_xml=UNSET)
    if record.dv_source:
        return replace(record, dv_source=replace(record.dv_source, fields=fields))
    return replace(record, physical_table=replace(record.physical_table or PhysicalTable(), fields=fields))


def _column(field: Field, exact: _Exact | None) -> Column:
    native = field.source_data_type or ""
    type_ = parse_type(exact.type) if exact else None
    if type_ is None or to_hop(type_) != (field.hop_type, field.length or "", field.precision or ""):
        type_ = None
    return Column(
        field.name,
        type_ or from_hop(field.hop_type, hop_size(field.length), hop_size(field.precision), native),
        exact.nullable if exact else None,
        field.primary_key_position,
        native,
        type_ is not None,
        field.source_stream_name or "",
        exact.id if exact else None,
    )


def _field(column: Column, before: Field | None) -> Field:
    field = replace(
        before or Field(name=column.name),
        name=column.name,
        primary_key_position=column.key_position,
        source_stream_name=column.source_name or UNSET,
    )
    if before and not column.exact and _column(before, None).type == column.type:
        return field
    field.hop_type, field.length, field.precision = to_hop(column.type)
    field.source_data_type = column.native or str(column.type)
    return field


def _stamped(field: Field, keys: tuple[ForeignKey, ...]) -> Field:
    """The field, stamped with the first foreign key that it is part of."""
    key = next((key for key in keys if field.name in key.columns), None)
    position = key.columns.index(field.name) if key else -1
    return replace(
        field,
        fk_constraint_name=key and (key.name or f"fk_{key.parent_table}_{'_'.join(key.columns)}"),
        fk_position=position + 1,
        fk_referenced_schema=key and key.parent_schema,
        fk_referenced_table=key and key.parent_table,
        fk_referenced_column=key and key.parent_columns[position],
    )


def _keys_from_stamps(fields: list[Field]) -> tuple[ForeignKey, ...]:
    parts: dict[tuple[str, str, str], list[Field]] = {}
    for field in sorted((f for f in fields if f.fk_referenced_table), key=lambda f: f.fk_position):
        identity = (
            field.fk_constraint_name or "",
            field.fk_referenced_schema or "",
            field.fk_referenced_table or "",
        )
        parts.setdefault(identity, []).append(field)
    return tuple(
        ForeignKey(
            name,
            tuple(f.name for f in part),
            schema,
            table,
            tuple(f.fk_referenced_column or "" for f in part),
        )
        for (name, schema, table), part in parts.items()
    )
