"""What a vault is drafted from: sources with their keys, from contracts or a source model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hopcat_core.base.layout import ForeignKey, by_name
from hopcat_core.catalog import Contract, InDatabase
from hopcat_core.models.systems import System, system_of


class Reference(NamedTuple):
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class Relationship:
    """How two feeds of a source model relate."""

    name: str
    child: str
    parent: str
    child_columns: tuple[str, ...]
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class Entity:
    name: str
    fields: tuple[str, ...]
    key: tuple[str, ...]
    references: tuple[Reference, ...] = ()
    is_snapshot: bool = False
    system: System | None = None


def _entity(contract: Contract) -> Entity:
    layout = contract.layout
    fields = tuple(name for name in layout.names if name != contract.indicator_field)
    return Entity(
        contract.name,
        fields,
        layout.primary_key,
        is_snapshot=contract.is_snapshot,
        system=system_of(contract),
    )


def _field_names(contract: Contract, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(contract.field_name, columns))


def from_contracts(contracts: Sequence[Contract], default_schema: Callable[[str], str]) -> list[Entity]:
    """A foreign key's parent is looked for on its own connection, and never in another schema.

    `default_schema` gives a connection's schema for contracts that name none; empty if it is not known.
    """
    places: dict[tuple[str, str], list[tuple[InDatabase, Contract]]] = {}
    for contract in contracts:
        at = contract.table
        place = at.connection.casefold(), (at.table or contract.name).casefold()
        places.setdefault(place, []).append((at, contract))

    def reference(child: Contract, key: ForeignKey) -> Reference:
        at = child.table
        found = places.get((at.connection.casefold(), key.parent_table.casefold()), [])
        wanted = (key.parent_schema or at.schema).casefold()
        same = [pair for pair in found if pair[0].schema.casefold() == wanted]
        if not same and at.connection and default_schema(at.connection).casefold() in ("", wanted):
            same = [pair for pair in found if not pair[0].schema]
        parent = by_name(
            key.parent_table, ((location.table or candidate.name, candidate) for location, candidate in same)
        )
        if parent is None:
            return Reference(
                key.columns, f"the table {key.parent_schema}.{key.parent_table}", key.parent_columns
            )
        return Reference(key.columns, parent.name, _field_names(parent, key.parent_columns))

    return [
        replace(
            _entity(contract),
            references=tuple(reference(contract, key) for key in contract.layout.foreign_keys),
        )
        for contract in contracts
    ]


def from_relationships(
    contracts: Mapping[str, Contract], relationships: Sequence[Relationship]
) -> list[Entity]:
    """`contracts` are by feed name. A relationship points at the side with a key, however it is drawn."""
    entities = {name.casefold(): (contract, _entity(contract)) for name, contract in contracts.items()}
    references: dict[str, list[Reference]] = {}

    def weakness(end: tuple[Entity, tuple[str, ...]]) -> tuple[object, ...]:
        entity, columns = end
        is_key = set(columns) == set(entity.key)
        return not is_key, not re.search(r"(?i)^hub_|_hub$|_header$", entity.name) and is_key

    for relationship in relationships:
        sides = (
            (relationship.parent, relationship.parent_columns),
            (relationship.child, relationship.child_columns),
        )
        known = [
            (*entities[name.casefold()], columns) for name, columns in sides if name.casefold() in entities
        ]
        if len(known) == 2 and len(relationship.parent_columns) == len(relationship.child_columns):
            ends = [(entity, _field_names(contract, columns)) for contract, entity, columns in known]
            (parent, parent_columns), (child, columns) = sorted(ends, key=weakness)
            if set(columns) <= set(child.fields):
                references.setdefault(child.name, []).append(Reference(columns, parent.name, parent_columns))
    return [
        replace(entity, references=tuple(references.get(entity.name, ()))) for _, entity in entities.values()
    ]
