"""The catalog's contracts, as the site holds them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import msgspec

from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.base.secrets import redact
from hopcat_core.catalog import Contract
from hopcat_core.catalog.deliveries import in_short
from hopcat_core.catalog.locations import InDatabase, InFiles, InIceberg, as_glob, in_words
from hopcat_core.models import ModelSet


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
    personal: bool = False
    expression: str = ""
    description: str = ""
    references: list[_Reference] = []


def contracts_part(models: ModelSet) -> dict[str, Any]:
    """Every contract of the group's catalog, whether or not the group reads it."""
    contracts = models.sources | {
        contract.key: contract for contract in models.catalog.sources() if contract.key not in models.sources
    }
    parents = _Parents(contracts.values())
    return {"contracts": [_contract(contract, parents) for contract in contracts.values()]}


def type_of(column: Column) -> str:
    return f"{column.type} not null" if column.nullable is False else str(column.type)


class _Parents:
    """Finds the contract of the table that a foreign key names, on the child's own connection."""

    def __init__(self, contracts: Iterable[Contract]) -> None:
        self._by_table: dict[tuple[str, str], list[tuple[str, Contract]]] = defaultdict(list)
        for contract in contracts:
            connection, schema, table = _table_of(contract)
            self._by_table[connection, table].append((schema, contract))

    def of(self, child: Contract, key: ForeignKey) -> Contract | None:
        """The parent's contract. One in the foreign key's schema is preferred to one that names no schema."""
        connection, own_schema, _ = _table_of(child)
        wanted = key.parent_schema.casefold() or own_schema
        named = self._by_table.get((connection, key.parent_table.casefold()), [])
        fitting = [contract for schema, contract in named if schema == wanted]
        fitting += [contract for schema, contract in named if not schema or not wanted]
        return next(iter(fitting), None)


def _table_of(contract: Contract) -> tuple[str, str, str]:
    """Connection, schema and table, case-folded. What is not a database table goes by its own name."""
    at = contract.table
    return at.connection.casefold(), at.schema.casefold(), (at.table or contract.name).casefold()


def _contract(contract: Contract, parents: _Parents) -> dict[str, Any]:
    layout = contract.layout
    references = defaultdict(list)
    for key in layout.foreign_keys:
        parent = parents.of(contract, key)
        for column, parent_column in zip_longest(key.columns, key.parent_columns, fillvalue=""):
            if parent:
                reference = _Reference(parent.name, parent.field_name(parent_column), parent.key)
            else:
                reference = _Reference(key.parent_table, parent_column, "")
            references[column].append(reference)
    return {
        "id": contract.key,
        "name": contract.name,
        "kind": contract.kind.lower(),
        "description": contract.description,
        "place": redact(" › ".join(filter(None, _place(contract)))),
        "delivery": contract.delivery_type,
        "settings": in_short(contract.deliveries),
        "where": contract.where,
        "tags": contract.tags + contract.glossary_terms,
        "fields": [
            _Field(
                column.name,
                type_of(column),
                primary=column.key_position > 0,
                personal=column.name in contract.personal,
                expression=contract.derived.get(column.name, ""),
                description=contract.field_descriptions.get(column.name, ""),
                references=references[column.name],
            )
            for column in layout.columns
        ],
    }


def _place(contract: Contract) -> tuple[str, ...]:
    """Where the source is, as the contract writes it: variables are left as they are."""
    match at := contract.location:
        case InDatabase():
            return at.connection, at.schema, at.table
        case InFiles():
            return at.folder, as_glob(at.include_mask)
        case InIceberg():
            return at.namespace, at.table
    return (in_words(at),)
