"""The catalog's contracts, as the site holds them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import msgspec

from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.base.secrets import redact
from hopcat_core.catalog import Record, layout_of
from hopcat_core.models import ModelSet
from hopcat_core.sources.files import as_glob


class _Reference(msgspec.Struct):
    """Where one column of a foreign key points."""

    table: str
    column: str
    contract: str
    """The record key of the parent table's contract; empty if it has none."""


class _Field(msgspec.Struct, omit_defaults=True):
    name: str
    type: str
    primary: bool = False
    description: str = ""
    references: list[_Reference] = []


def contracts_part(models: ModelSet) -> dict[str, Any]:
    """Every contract of the group's catalog, whether or not the group reads it."""
    records = models.sources | {
        record.key: record for record in models.catalog.sources() if record.key not in models.sources
    }
    parents = _Parents(records.values())
    return {"contracts": [_contract(record, parents) for record in records.values()]}


def type_of(column: Column) -> str:
    return f"{column.type} not null" if column.nullable is False else str(column.type)


class _Parents:
    """Finds the contract of the table that a foreign key names, on the child's own connection."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._by_table: dict[tuple[str, str], list[tuple[str, Record]]] = defaultdict(list)
        for record in records:
            connection, schema, table = _table_of(record)
            self._by_table[connection, table].append((schema, record))

    def of(self, child: Record, key: ForeignKey) -> Record | None:
        """A contract in the key's schema is preferred to one that names no schema."""
        connection, own_schema, _ = _table_of(child)
        wanted = key.parent_schema.casefold() or own_schema
        named = self._by_table.get((connection, key.parent_table.casefold()), [])
        fitting = [record for schema, record in named if schema == wanted]
        fitting += [record for schema, record in named if not schema or not wanted]
        return next(iter(fitting), None)


def _table_of(record: Record) -> tuple[str, str, str]:
    """Connection, schema and table, case-folded. What is not a database table goes by its own name."""
    if (stored := record.physical_table) is None:
        return "", "", record.name.casefold()
    return (
        (stored.database_meta_name or "").casefold(),
        (stored.schema_name or "").casefold(),
        (stored.table_name or "").casefold(),
    )


def _contract(record: Record, parents: _Parents) -> dict[str, Any]:
    layout = layout_of(record)
    references = defaultdict(list)
    for key in layout.foreign_keys:
        parent = parents.of(record, key)
        for column, parent_column in zip_longest(key.columns, key.parent_columns, fillvalue=""):
            if parent:
                reference = _Reference(parent.name, parent.field_name(parent_column), parent.key)
            else:
                reference = _Reference(key.parent_table, parent_column, "")
            references[column].append(reference)
    return {
        "id": record.key,
        "name": record.name,
        "kind": record.source.source_type.lower(),
        "description": record.description or "",
        "place": redact(" › ".join(filter(None, _place(record)))),
        "delivery": record.source.delivery_type,
        "tags": record.tags + record.glossary_terms,
        "fields": [
            _Field(
                column.name,
                type_of(column),
                primary=column.key_position > 0,
                description=field.description or "",
                references=references[column.name],
            )
            for column, field in zip(layout.columns, record.fields, strict=True)
        ],
    }


def _place(record: Record) -> tuple[str | None, ...]:
    """Where the source is, as the contract writes it: variables are left as they are."""
    if table := record.physical_table:
        return table.database_meta_name, table.schema_name, table.table_name
    if file := record.physical_file:
        return file.folder, file.include_file_mask and as_glob(file.include_file_mask)
    if iceberg := record.physical_iceberg_table:
        return iceberg.namespace, iceberg.table_name
    return ()
