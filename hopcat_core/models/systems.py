"""Which system a source belongs to, and which prefix a hub gives that system's keys.

Two systems count their keys apart: staff 1 of one need not be employee 1 of the other. So a hub with sources
in both says either `same_keys: true`, or

    key_prefixes: {rental: rental, trade: trade}      # the keys rental:1 and trade:1
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import InDatabase, InFiles, InFunction, InIceberg, InQuery, InSourceModel
from hopcat_core.models.vault import HubFeed, KeyFields

if TYPE_CHECKING:
    from hopcat_core.models.modelset import Contracts

PREFIX = "[A-Za-z0-9_-]+"


class System(NamedTuple):
    place: str
    """A connection, a folder, an Iceberg namespace or a Python module."""
    schema: str = ""
    """Empty where the source names none, and so may be in any of its connection's."""

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    def matches(self, other: "System") -> bool:
        schemas = {schema.casefold() for schema in (self.schema, other.schema) if schema}
        return self.place.casefold() == other.place.casefold() and len(schemas) < 2


def system_of(contract: Contract) -> System:
    match contract.location:
        case InDatabase(connection, schema):
            return System(connection, schema)
        case InQuery(connection):
            return System(connection)
        case InFiles(folder=folder, single_file=file):
            folder = file.rpartition("/")[0] if file else folder.rstrip("/")
            return System(folder.removeprefix("${PROJECT_HOME}").removeprefix("/") or ".")
        case InIceberg(namespace=namespace):
            return System(namespace)
        case InFunction(function):
            return System(function.rpartition(":")[0])
        case InSourceModel(file=file) if file:
            return System(file.removeprefix("${PROJECT_HOME}/"))
    return System(contract.name)


def are_one(systems: Iterable[System]) -> bool:
    return all(one.matches(other) for one, other in combinations(set(systems), 2))


def one_system(contracts: Iterable[Contract]) -> bool:
    return are_one(map(system_of, contracts))


def key_owners(contracts: "Contracts", feeds: Sequence[HubFeed]) -> list[Contract]:
    """A hub's sources, less those whose key is a declared foreign key to another of them."""
    tables = [contracts[feed.source].table for feed in feeds]
    places = {(table.connection.casefold(), table.table.casefold()) for table in tables}

    def refers(feed: HubFeed) -> bool:
        contract, fields = contracts[feed.source], set(map(str.casefold, feed.key.names))
        own = contract.connection.casefold(), contract.table.table.casefold()
        return any(
            set(map(str.casefold, key.columns)) == fields
            and (own[0], key.parent_table.casefold()) in places - {own}
            for key in contract.layout.foreign_keys
        )

    return contracts.all(feed.source for feed in feeds if not refers(feed))


def ways_to_say(contracts: Iterable[Contract]) -> str:
    """Advice for a hub with these sources."""
    firsts: list[Contract] = []
    for contract in contracts:
        if not any(one_system([contract, first]) for first in firsts):
            firsts.append(contract)
    prefixes = ", ".join(f"{first.name}: {re.sub('[^A-Za-z0-9_-]', '_', first.name)}" for first in firsts)
    return (
        "If equal keys mean the same thing in each, add `same_keys: true` to the hub, which changes no row. "
        f"If not, add `key_prefixes: {{{prefixes}}}`, with the prefix '' for a system that is loaded already."
    )


class Prefixes(NamedTuple):
    """A hub's `key_prefixes`."""

    hub: str = ""
    named: tuple[tuple[str, str], ...] = ()
    """Each `contract.field`, contract or connection, with its prefix. That may be empty."""

    @property
    def used(self) -> list[str]:
        """The prefixes that are not empty."""
        return list(dict.fromkeys(prefix for _, prefix in self.named if prefix))

    def find(self, contracts: "Contracts", source: str, fields: Sequence[str]) -> str | None:
        """The key prefix for these fields of a source.

        The closest name counts: the field's, the source's, then the connection's. Failing any, it is the
        prefix that the named contracts of the same system share.
        """
        given = {name.casefold(): prefix for name, prefix in self.named}
        contract = contracts[source]
        names = (*(f"{source}.{field}" for field in fields), source, contract.name, contract.connection)
        for name in map(str.casefold, names):
            if name in given:
                return given[name]
        others = ((_contract(contracts, name), prefix) for name, prefix in self.named)
        shared = {prefix for other, prefix in others if other and one_system([contract, other])}
        return shared.pop() if len(shared) == 1 else None

    def put_on(self, contracts: "Contracts", source: str, key: KeyFields) -> KeyFields:
        """The hub's key in a source, with the prefix that it has there."""
        if not self.named:
            return key
        if (prefix := self.find(contracts, source, key.names)) is None:
            raise ProjectError(
                f"{self.hub} does not say which system's keys {source}.{key.names[0]} holds. Add "
                f"`{source}: PREFIX` to its `key_prefixes`, with the prefix of that system."
            )
        return replace(key, prefix=prefix)


NO_PREFIXES = Prefixes()


def read_prefixes(
    hub: str, given: Mapping[str, str], contracts: "Contracts", connections: Sequence[str]
) -> Prefixes:
    for name, prefix in given.items():
        if prefix and not re.fullmatch(PREFIX, prefix):
            raise ProjectError(f"the key prefix '{prefix}' may have only letters, digits, _ and -.")
        if twin := next(
            (other for other in given.values() if other != prefix and other.lower() == prefix.lower()), None
        ):
            raise ProjectError(f"the key prefixes '{prefix}' and '{twin}' differ only in case. Change one.")
        if name.casefold() in map(str.casefold, connections) or _contract(contracts, name):
            continue
        source, _, field = name.rpartition(".")
        if (contract := _contract(contracts, source) if source else None) is None:
            sources = (known.name for catalog in contracts.catalogs for known in catalog.sources())
            raise ProjectError(unknown("connection or contract", name, [*connections, *sources]))
        if not contract.layout.column(field):
            raise ProjectError(f"{source} has an {unknown('field', field, contract.layout.names)}")
    return Prefixes(hub, tuple(given.items()))


def _contract(contracts: "Contracts", name: str) -> Contract | None:
    try:
        return contracts[name]
    except ProjectError:
        return None
