"""What a vault is drafted from: sources with their keys, from contracts or a source model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hopcat_core.base.layout import ForeignKey, by_name
from hopcat_core.catalog import Record, layout_of
from hopcat_core.catalog.record import PhysicalTable
from hopcat_core.models.source_model import Relationship


class Reference(NamedTuple):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class Entity:
    name: str
    fields: tuple[str, ...]
    key: tuple[str, ...]
    references: tuple[Reference, ...] = ()
    is_snapshot: bool = False


def _entity(record: Record) -> Entity:
    layout = layout_of(record)
    fields = tuple(name for name in layout.names if name != record.source.source_indicator_field)
    return Entity(record.name, fields, layout.primary_key, is_snapshot=record.is_snapshot)


def _field_names(record: Record, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(record.field_name, columns))


def from_contracts(records: Sequence[Record], default_schema: Callable[[str], str]) -> list[Entity]:
    """A foreign key's parent is looked for on its own connection, and never in another schema.

    `default_schema` gives a connection's schema for contracts that name none; empty if it is not known.
    """
    places: dict[tuple[str, str], list[tuple[PhysicalTable, Record]]] = {}
    for record in records:
        at = record.physical_table or PhysicalTable()
        place = (at.database_meta_name or "").casefold(), (at.table_name or record.name).casefold()
        places.setdefault(place, []).append((at, record))

    def reference(child: Record, key: ForeignKey) -> Reference:
        at = child.physical_table or PhysicalTable()
        found = places.get(((at.database_meta_name or "").casefold(), key.parent_table.casefold()), [])
        wanted = (key.parent_schema or at.schema_name or "").casefold()
        same = [pair for pair in found if (pair[0].schema_name or "").casefold() == wanted]
        if (
            not same
            and at.database_meta_name
            and default_schema(at.database_meta_name).casefold() in ("", wanted)
        ):
            same = [pair for pair in found if not pair[0].schema_name]
        parent = by_name(key.parent_table, ((t.table_name or each.name, each) for t, each in same))
        if parent is None:
            return Reference(
                key.columns, f"the table {key.parent_schema}.{key.parent_table}", key.parent_columns
            )
        return Reference(key.columns, parent.name, _field_names(parent, key.parent_columns))

    return [
        replace(
            _entity(record), references=tuple(reference(record, k) for k in layout_of(record).foreign_keys)
        )
        for record in records
    ]


def from_relationships(records: Mapping[str, Record], relationships: Sequence[Relationship]) -> list[Entity]:
    """`records` are by feed name. A relationship points at the side that holds a key, however it is drawn."""
    entities = {name.casefold(): (record, _entity(record)) for name, record in records.items()}
    references: dict[str, list[Reference]] = {}

    def weakness(end: tuple[Entity, tuple[str, ...]]) -> tuple[object, ...]:
        entity, columns = end
        is_key = set(columns) == set(entity.key)
        return not is_key, not re.search(r"(?i)^hub_|_hub$|_header$", entity.name) and is_key

    for each in relationships:
        sides = (each.parent, each.parent_columns), (each.child, each.child_columns)
        known = [
            (*entities[name.casefold()], columns) for name, columns in sides if name.casefold() in entities
        ]
        if len(known) == 2 and len(each.parent_columns) == len(each.child_columns):
            ends = [(entity, _field_names(record, columns)) for record, entity, columns in known]
            (parent, parent_columns), (child, columns) = sorted(ends, key=weakness)
            if set(columns) <= set(child.fields):
                references.setdefault(child.name, []).append(Reference(columns, parent.name, parent_columns))
    return [replace(each, references=tuple(references.get(each.name, ()))) for _, each in entities.values()]
