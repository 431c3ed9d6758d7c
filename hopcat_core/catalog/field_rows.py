"""A field as one row of text, and back."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.names import flag
from hopcat_core.base.types import parse_type
from hopcat_core.catalog.fields import Exact
from hopcat_core.catalog.hop_types import HOP_TYPES, hop_size, hop_type_id, to_hop
from hopcat_core.catalog.record import CsvOptions, InputOptions, RecordField
from hopcat_core.catalog.settings import whole_number

T = TypeVar("T")
_TEXTS = {
    "field_description": "description", "field_source_name": "source_stream_name",
    "field_native_type": "source_data_type", "fk_name": "fk_constraint_name",
    "fk_schema": "fk_referenced_schema", "fk_table": "fk_referenced_table",
    "fk_column": "fk_referenced_column",
}  # fmt: skip
_OPTIONS = ("format", "decimal_symbol", "grouping_symbol", "currency_symbol")
FIELD_COLUMNS = (
    "field_name", "field_type", "field_length", "field_precision", "pk_position", "field_sql_type",
    "field_nullable", *_TEXTS, "fk_position", *_OPTIONS, "field_extra",
)  # fmt: skip


def field_from(
    row: Mapping[str, str], before: RecordField | None, known: Exact | None
) -> tuple[RecordField, Exact]:
    """The field that a row defines. What the row does not speak of stays as it was `before`."""
    if not (name := row.get("field_name")):
        raise ProjectError("the field name is empty.")
    field = replace(patched(before or RecordField(name=name), row.get("field_extra")), name=name)
    exact = replace(known) if known else Exact()
    _set_type(field, exact, row)
    field.primary_key_position = whole_number("key position", row.get("pk_position", "0"))
    for column, attribute in _TEXTS.items():
        if column in row:
            setattr(field, attribute, row[column])
    if "fk_table" in row:
        if "field_extra" not in row:
            field.fk_referenced_schema = row.get("fk_schema", "")
        field.fk_position = whole_number("foreign key position", row.get("fk_position", "1"))
        if not field.fk_constraint_name and "field_extra" not in row:
            field.fk_constraint_name = f"fk_{row['fk_table']}"  # Hop drops a key that has no name
    if "field_nullable" in row:
        exact.nullable = flag("answer to nullable", row["field_nullable"])
    if options := {key: row[key] for key in _OPTIONS if key in row}:
        inputs = field.input_options or InputOptions()
        field.input_options = replace(inputs, csv=replace(inputs.csv or CsvOptions(), **options))
    return field, exact


def _set_type(field: RecordField, exact: Exact, row: Mapping[str, str]) -> None:
    label, sql = row.get("field_type", ""), row.get("field_sql_type", "")
    length, precision = (
        "" if row.get(key, "-1") == "-1" else str(whole_number(key.replace("_", " "), row[key]))
        for key in ("field_length", "field_precision")
    )
    if hop_type := hop_type_id(label):
        if "field_extra" not in row:
            field.source_data_type, field.length, field.precision = HOP_TYPES[hop_type], "", ""
        field.hop_type, exact.type = hop_type, sql or exact.type
        field.length, field.precision = length or field.length, precision or field.precision
        return
    if label or not sql:
        if parse_type(label).kind == "other":
            raise ProjectError(
                f"{field.name} has an {unknown('type', label, HOP_TYPES[1:])} A SQL type will do too."
            )
        sql = f"{label}({length},{precision or 0})" if length and "(" not in label else label
    exact.type, field.source_data_type = str(parse_type(sql)), label or sql
    field.hop_type, field.length, field.precision = to_hop(parse_type(sql))


def row_of(field: RecordField, exact: Exact | None) -> dict[str, str]:
    options = (field.input_options and field.input_options.csv) or CsvOptions()
    label = HOP_TYPES[field.hop_type if 0 < field.hop_type < len(HOP_TYPES) else 2]
    cells: dict[str, Any] = {
        "field_name": field.name,
        "field_type": label,
        "field_length": hop_size(field.length),
        "field_precision": hop_size(field.precision),
        "pk_position": field.primary_key_position or None,
        "field_sql_type": exact and exact.type,
        "field_nullable": exact and exact.nullable is not None and str(exact.nullable).lower(),
        **{column: getattr(field, attribute) or None for column, attribute in _TEXTS.items()},
        "fk_position": field.fk_position if field.fk_referenced_table else None,
        **{key: getattr(options, key) for key in _OPTIONS},
    }
    row = {key: str(value) for key, value in cells.items() if value is not None and value is not False}
    row = {key: value for key, value in row.items() if value}
    if field_from(row, None, None)[0] != field:
        rest, _ = field_from(row | {"field_extra": "{}"}, None, None)
        row["field_extra"] = patch_between(rest, field)
    return row


def patched(value: T, patch: str | None) -> T:
    """The struct with a JSON object merged into it."""
    if not patch:
        return value
    try:
        return msgspec.convert(_merge(msgspec.to_builtins(value), msgspec.json.decode(patch)), type(value))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProjectError(f"its extra settings are damaged: {error}.") from None


def patch_between(old: object, new: object) -> str:
    return msgspec.json.encode(_difference(msgspec.to_builtins(old), msgspec.to_builtins(new))).decode()


def _merge(old: Any, patch: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(patch, dict)):
        return patch
    return old | {key: _merge(old.get(key), value) for key, value in patch.items()}


def _difference(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {
        key: _difference(old.get(key), value)
        for key, value in new.items()
        if key not in old or old[key] != value
    }
