"""Finds a fact that would look up the key `1` in a dimension that has it as `rental:1`, or the reverse."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.origins import Origin, Origins
from hopcat_core.models.table import Findings, Table
from hopcat_core.models.vault import PREFIX_END, VaultTable

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet


def prefixed_hubs(models: "ModelSet", table: Table) -> list[Hub]:
    """The hubs with key prefixes that the table is made from, at any distance."""
    if not models.has_prefixes:
        return []
    above = (parent for own in models.with_upstream([table]) for parent in models.upstream(own))
    return list({hub.id: hub for hub in above if isinstance(hub, Hub) and hub.prefixes.used}.values())


def ends_of(origins: Origins, starts: Iterable[Origin]) -> Iterator[Origin]:
    """Where these columns' values begin: in a contract's field, or in a hub's key that has prefixes."""
    for start in starts:
        owner, column = start
        is_prefixed = isinstance(owner, Hub) and owner.prefixes.used and column == owner.key[0].name
        if isinstance(owner, str) or is_prefixed:
            yield start
        else:
            yield from ends_of(origins, origins.of(owner, column))


def lookup_faults(models: "ModelSet", fact: Fact) -> Findings:
    if not prefixed_hubs(models, fact):
        return
    origins = Origins(models)
    for role in fact.roles:
        if role.how != "lookup" or not isinstance(dimension := role.dimension, Dimension):
            continue
        for field, key in zip(role.fields, dimension.key, strict=False):
            given = list(ends_of(origins, origins.in_query(fact, fact.query, field)))
            stored = list(ends_of(origins, origins.of(dimension, key)))
            if bare := _without_prefix(models, given, stored):
                yield "error", f"It looks up {dimension.name} by {bare}"
            elif bare := _without_prefix(models, stored, given):
                yield "error", f"It looks up {dimension.name}, whose key is {bare}"


def _without_prefix(models: "ModelSet", these: list[Origin], those: list[Origin]) -> str:
    """In words, a field among `these` that lacks the prefix which a hub among `those` gives it."""
    for hub in (owner for owner, _ in those if isinstance(owner, Hub)):
        for source, field in ((owner, column) for owner, column in these if isinstance(owner, str)):
            prefix = hub.prefixes.find(models.contracts, source, [field])
            if prefix != "" and _is_bare(models, source, field):
                example = f"'{prefix or hub.prefixes.used[0]}{PREFIX_END}' || CAST({field} AS varchar)"
                return (
                    f"{source}.{field}, which lacks the key prefix of {hub.name}, so no row would find its "
                    f"member. Take that key from {hub.name}, or select {example} in its place."
                )
    return ""


def _is_bare(models: "ModelSet", source: str, field: str) -> bool:
    """A text may hold a prefix already, unless it is known as one of its source's own keys."""
    contract = models.contracts[source]
    layout = contract.layout
    keys = [*layout.primary_key, *(name for key in layout.foreign_keys for name in key.columns)]
    for table in (table for table in models.tables if isinstance(table, VaultTable) and table.managed):
        keys += (key.names[0] for name, key in table.hub_keys if key.prefix and name == source)
    column = layout.column(field)
    return bool(column and column.type.kind != "text") or field.casefold() in map(str.casefold, keys)
