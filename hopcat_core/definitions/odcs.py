"""Contracts in the Open Data Contract Standard, version 3. They pass through dictionary rows both ways."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import structs

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import read_project_file, write_atomically
from hopcat_core.base.layout import Column
from hopcat_core.base.text import one_line
from hopcat_core.base.types import parse_type
from hopcat_core.base.yamlfile import check_size
from hopcat_core.catalog import Contract
from hopcat_core.catalog.field_rows import FIELD_COLUMNS
from hopcat_core.catalog.rows import rows_of
from hopcat_core.definitions.output import COLUMNS, GROUPING, OutputOptions, write_definitions
from hopcat_core.project import Project

_NULLS = ("", "null", "~")
_OWN = "hopcat"
_LOGICAL = {
    "integer": "integer", "decimal": "number", "float": "number", "boolean": "boolean", "date": "date",
    "timestamp": "timestamp", "time": "time", "json": "object",
}  # fmt: skip
_FROM_LOGICAL = {
    "string": "text", "integer": "bigint", "number": "decimal", "boolean": "boolean", "date": "date",
    "timestamp": "timestamp", "time": "time", "object": "json", "array": "json",
}  # fmt: skip
_STANDARD = (
    "name", "description", "table", "field_name", "field_description", "field_source_name", "pk_position",
    "field_nullable",
)  # fmt: skip
_HOP_TYPE = ("field_type", "field_length", "field_precision")


class _Custom(msgspec.Struct):
    property: str = ""
    value: Any = None


class _Relationship(msgspec.Struct, rename={"from_": "from"}):
    to: str | list[str] = []
    from_: str | list[str] = []


class _Element(msgspec.Struct, rename="camel"):
    """A table or a column: what hopcat reads of either."""

    name: str
    physical_name: str = ""
    description: str = ""
    logical_type: str = ""
    physical_type: str = ""
    logical_type_options: dict[str, Any] = {}
    required: str = ""
    primary_key: str = ""
    primary_key_position: str = ""
    properties: list["_Element"] = []
    relationships: list[_Relationship] = []
    custom_properties: list[_Custom] = []

    def own(self) -> dict[str, str]:
        """The settings in hopcat's custom property."""
        found = [custom.value for custom in self.custom_properties if custom.property == _OWN]
        return msgspec.convert(found[0], dict[str, str]) if found else {}


class _Contract(msgspec.Struct, rename="camel"):
    api_version: str
    schema: list[_Element]


def export_odcs(project: Project, contracts: Iterable[Contract], path: Path) -> None:
    """One document with a schema object for each record. What the standard lacks is a custom property."""
    document = {
        "apiVersion": "v3.1.0", "kind": "DataContract", "id": project.namespace("sources"),
        "name": project.name, "version": "1.0.0", "status": "active",
        "schema": [_table(project, contract) for contract in contracts if contract.layout.columns],
    }  # fmt: skip
    write_atomically(path, yaml.safe_dump(document, sort_keys=False, allow_unicode=True))


def _table(project: Project, contract: Contract) -> dict[str, Any]:
    rows, layout = rows_of(project, contract), contract.layout
    keys = [
        {
            "type": "foreignKey",
            "from": [f"{contract.name}.{name}" for name in key.columns],
            "to": [f"{key.parent_table}.{name}" for name in key.parent_columns],
        }
        for key in layout.foreign_keys
    ]
    return _given(
        name=contract.name,
        physicalName=rows[0].get("table"),
        description=contract.description,
        logicalType="object",
        properties=[_column(column, row) for column, row in zip(layout.columns, rows, strict=True)],
        relationships=[
            key for key in keys if all(_is_reference(reference) for reference in (*key["from"], *key["to"]))
        ],
        customProperties=_custom({key: text for key, text in rows[0].items() if key not in FIELD_COLUMNS}),
    )


def _is_reference(text: str) -> bool:
    """The standard's short references allow only plain names."""
    return text.isascii() and text.count(".") == 1 and all(part.isidentifier() for part in text.split("."))


def _column(column: Column, row: dict[str, str]) -> dict[str, Any]:
    own = {key: text for key, text in row.items() if key in FIELD_COLUMNS}
    if column.exact:
        own = {key: text for key, text in own.items() if key not in (*_HOP_TYPE, "field_sql_type")}
    return _given(
        name=column.name,
        physicalName=column.source_name,
        description=row.get("field_description"),
        logicalType=_LOGICAL.get(column.type.kind, "string"),
        physicalType=str(column.type),
        required=None if column.nullable is None else not column.nullable,
        primaryKey=bool(column.key_position) or None,
        primaryKeyPosition=column.key_position or None,
        customProperties=_custom(
            own | ({"exact": "true"} if column.exact and column.type.kind == "other" else {})
        ),
    )


def _custom(cells: dict[str, str]) -> list[dict[str, Any]]:
    rest = {key: text for key, text in cells.items() if key not in _STANDARD}
    return [{"property": _OWN, "value": rest}] if rest else []


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value or value is False}


def import_odcs(project: Project, path: Path, options: OutputOptions) -> list[dict[str, Any]]:
    """Write a contract for each schema object, and return status rows as `write_definitions` does."""
    content = read_project_file(path)
    rows, places, in_files = [], [], not options.fixed.connection
    try:
        check_size(path, content)
        # Every scalar stays text, so that a column named `no` keeps its name.
        document = yaml.load(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        contract = msgspec.convert(_without_empty(document), _Contract)
        for number, table in enumerate(contract.schema):
            for row in _rows(table, in_files):
                rows.append(row | {GROUPING: str(number)})
                places.append(f"{path}, {table.name}.{row.get('field_name', '')}")
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise ProjectError(f"{path} is not an ODCS version 3 contract: {one_line(error)}.") from None
    columns = {key: key for key in COLUMNS}
    rows[:1] = [dict.fromkeys(COLUMNS, "") | row for row in rows[:1]]
    results = write_definitions(project, replace(options, columns=columns), rows, places=places)
    return [{key: value for key, value in row.items() if key not in COLUMNS} for row in results]


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_empty(item)
            for key, item in value.items()
            if item not in _NULLS or (key == "name" and item)
        }
    return list(map(_without_empty, value)) if isinstance(value, list) else value


def _members(parent: _Element, prefix: _Element | None = None) -> Iterator[_Element]:
    """An element's properties as a file has them: those of a nested object are fields named `a.b`."""
    for own in parent.properties:
        if prefix:
            own = structs.replace(
                own,
                name=f"{prefix.name}.{own.name}",
                physical_name=f"{prefix.physical_name or prefix.name}.{own.physical_name or own.name}",
                required=own.required if prefix.required.lower() == "true" else "",
            )
        if own.properties and own.logical_type.lower() != "array" and not _is_document(own):
            yield from _members(own, own)
        else:
            yield own


def _is_document(column: _Element) -> bool:
    return parse_type(column.physical_type).kind in ("json", "text")


def _rows(table: _Element, in_files: bool) -> list[dict[str, str]]:
    if in_files and not table.own():
        table = structs.replace(table, properties=list(_members(table)))
    settings = {
        "name": table.name,
        "description": table.description,
        "table": table.physical_name,
    } | table.own()
    keyed = [column for column in table.properties if column.primary_key.lower() == "true"]
    keyed.sort(key=lambda column: column.primary_key_position.zfill(9))
    positions = {column.name: str(place) for place, column in enumerate(keyed, 1)}
    key_cells = {} if table.own() else _foreign_key_cells(table)
    rows = []
    for column in table.properties:
        own = column.own()
        row = {
            "field_name": column.name,
            "field_source_name": column.physical_name if column.physical_name != column.name else "",
            "field_description": column.description,
            "field_sql_type": "" if "field_type" in own else _type(column, own.pop("exact", "")),
            "field_nullable": {"true": "false", "false": "true"}.get(column.required.lower(), ""),
            "pk_position": positions.get(column.name, ""),
        }
        rows.append(settings | row | key_cells.get(column.name, {}) | own)
    return rows or [settings]


def _type(column: _Element, exact: str) -> str:
    if exact or parse_type(column.physical_type).kind != "other":
        return column.physical_type
    logical, length = column.logical_type.lower(), column.logical_type_options.get("maxLength")
    return (
        f"varchar({length})"
        if logical == "string" and length
        else _FROM_LOGICAL.get(logical, column.physical_type)
    )


def _foreign_key_cells(table: _Element) -> dict[str, dict[str, str]]:
    def listed(value: str | list[str]) -> list[str]:
        return [value] if isinstance(value, str) else value

    pairs = [(listed(relationship.from_), listed(relationship.to)) for relationship in table.relationships]
    pairs += [
        ([column.name], listed(relationship.to))
        for column in table.properties
        for relationship in column.relationships
    ]
    key_cells = {}
    for children, parents in pairs:
        names = [child.rpartition(".")[2] for child in children]
        for place, (name, parent) in enumerate(zip(names, parents, strict=False), 1):
            parent_table, _, parent_column = parent.rpartition(".")
            if parent_table and "/" not in parent:
                key_cells[name] = {
                    "fk_name": f"fk_{parent_table}_{'_'.join(names)}", "fk_table": parent_table,
                    "fk_column": parent_column, "fk_position": str(place),
                }  # fmt: skip
    return key_cells
