"""A record's fields as a `Layout`, and back.

What Hop's fields cannot say (exact type, nullability, field id, a second foreign key on one column)
is kept in two custom properties. An entry there counts only while the Hop field still agrees with
it, so an edit made in Hop or by hand wins.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, ForeignKey, Layout
from hopcat_core.base.types import DATE, TIMESTAMP, DataType, parse_type
from hopcat_core.catalog.hop_types import from_hop, hop_size, to_hop
from hopcat_core.catalog.record import PhysicalTable, Record, RecordField, with_properties

T = TypeVar("T")
EXACT_FIELDS = "hopcat.fields"
FOREIGN_KEYS = "hopcat.foreignKeys"


class Exact(msgspec.Struct, omit_defaults=True, gc=False):
    type: str = ""
    nullable: bool | None = None
    id: int | None = None


_read_exact = msgspec.json.Decoder(dict[str, Exact]).decode
_read_keys = msgspec.json.Decoder(tuple[ForeignKey, ...]).decode


def exact_fields(record: Record) -> dict[str, Exact]:
    return json_property(record, EXACT_FIELDS, _read_exact, "{}")


def layout_of(record: Record) -> Layout:
    exact, keys = exact_fields(record), json_property(record, FOREIGN_KEYS, _read_keys, "[]")
    fields = record.fields
    if not keys or any(_stamped(field, keys) != field for field in fields):
        keys = _keys_from_stamps(fields)
    return Layout(tuple([_column(field, exact.get(field.name)) for field in fields]), keys)


def with_layout(record: Record, layout: Layout) -> Record:
    """A copy of the record with this layout. A field that stays keeps its description and options."""
    before = {field.name.casefold(): field for field in record.fields}
    before |= {field.name: field for field in record.fields}
    fields = [
        _stamped(
            field_for(column, before.get(column.name) or before.get(column.name.casefold())),
            layout.foreign_keys,
        )
        for column in layout.columns
    ]
    exact = {
        column.name: Exact(str(column.type) if column.exact else "", column.nullable, column.field_id)
        for column in layout.columns
        if column.exact or column.nullable is not None
    }
    keys = () if _keys_from_stamps(fields) == layout.foreign_keys else layout.foreign_keys
    return with_fields(with_json_property(record, FOREIGN_KEYS, keys), fields, exact)


def with_fields(record: Record, fields: list[RecordField], exact: dict[str, Exact]) -> Record:
    record = replace(with_json_property(record, EXACT_FIELDS, exact), row_meta_xml=UNSET)
    if record.dv_source:
        return replace(record, dv_source=replace(record.dv_source, fields=fields))
    return replace(record, physical_table=replace(record.physical_table or PhysicalTable(), fields=fields))


def json_property(record: Record, name: str, decode: Callable[[str], T], empty: str) -> T:
    try:
        return decode(record.custom(name) or empty)
    except msgspec.DecodeError as error:
        raise ProjectError(f"The record {record.key} has a damaged {name} property: {error}.") from error


def with_json_property(record: Record, name: str, value: object) -> Record:
    return with_properties(record, {name: msgspec.json.encode(value).decode() if value else ""}, "JSON")


def _column(field: RecordField, exact: Exact | None) -> Column:
    native = field.source_data_type or ""
    type_, is_exact = _type(
        exact.type if exact else "", field.hop_type, field.length, field.precision, native
    )
    if field.input_options and type_ == DATE and not is_exact and "mm" in (field.csv_options.format or ""):
        type_ = TIMESTAMP  # Hop's Date has a time of day
    return Column(
        field.name,
        type_,
        exact.nullable if exact else None,
        field.primary_key_position,
        native,
        is_exact,
        field.source_stream_name or "",
        exact.id if exact else None,
    )


@cache
def _type(
    exact: str, hop_type: int, length: str | None, precision: str | None, native: str
) -> tuple[DataType, bool]:
    if exact and to_hop(parse_type(exact)) == (hop_type, length or "", precision or ""):
        return parse_type(exact), True
    return from_hop(hop_type, hop_size(length), hop_size(precision), native), False


def field_for(column: Column, before: RecordField | None) -> RecordField:
    """The field for a column, with all that `before` says besides."""
    field = replace(
        before or RecordField(name=column.name),
        name=column.name,
        primary_key_position=column.key_position,
        source_stream_name=column.source_name or UNSET,
    )
    if before and not column.exact and _column(before, None).type == column.type:
        return field
    field.hop_type, field.length, field.precision = to_hop(column.type)
    field.source_data_type = column.native or str(column.type)
    return field


def _stamped(field: RecordField, keys: tuple[ForeignKey, ...]) -> RecordField:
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


def _keys_from_stamps(fields: list[RecordField]) -> tuple[ForeignKey, ...]:
    parts: dict[tuple[str, str, str], list[RecordField]] = {}
    if not (stamped := [field for field in fields if field.fk_referenced_table]):
        return ()
    for field in sorted(stamped, key=lambda field: field.fk_position):
        identity = (
            field.fk_constraint_name or "",
            field.fk_referenced_schema or "",
            field.fk_referenced_table or "",
        )
        parts.setdefault(identity, []).append(field)
    return tuple(
        ForeignKey(
            name,
            tuple(field.name for field in part),
            schema,
            table,
            tuple(field.fk_referenced_column or "" for field in part),
        )
        for (name, schema, table), part in parts.items()
    )
