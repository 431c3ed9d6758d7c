"""Finds the personal values that a load reads past the deliveries, in which those of erased keys are NULL.

    SELECT id, email FROM crm.customer    its rows have the key, so the erased ones are told as they come in
    SELECT email FROM crm.customer        nothing tells them, so after an erasure it is refused

That is so for a query source, and for a model's SQL that names a source's own table.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from hopcat_core.lineage import Ref
from hopcat_core.models import Table
from hopcat_core.personal.marks import Marks, query_of

if TYPE_CHECKING:
    from hopcat_core.personal.owners import Owner
    from hopcat_core.personal.ways import Found, Ways


class Reread(NamedTuple):
    """A column whose values are read again from a field of `owner`'s source."""

    column: str
    owner: "Owner"
    found: "Found"
    """How the rows of one of its keys are told. Unless that is exact, erased values would come back."""


def of_source(ways: "Ways", key: str, hub: str) -> list[Reread]:
    """The fields of the contract with this key that are made from another contract's personal fields."""
    return list(_reread(ways, key, None, hub, set(ways.marks.tables)))


def of_table(ways: "Ways", table: Table, hub: str) -> list[Reread]:
    """The columns that a table's query takes from a source's own table."""
    marks = ways.marks
    if not (table.queries and marks.reads_source_itself(table)):
        return []
    delivered = {contract.key for contract in marks.group_of[table.id].contracts.all(table.sources)}
    return list(_reread(ways, query_of(table), table, hub, {*marks.tables, *delivered}))


def untold(columns: list[Reread]) -> list[str]:
    """The names of those in which an erased key's rows cannot be told."""
    return list(dict.fromkeys(reread.column for reread in columns if not reread.found.is_exact))


def _reread(ways: "Ways", node: str, table: Table | None, hub: str, blanked: set[str]) -> Iterator[Reread]:
    """`blanked` are the nodes that have NULL for erased keys already."""
    present = {column.casefold() for way in ways.of(node) for column in way.columns}
    for column, origins in ways.erasable(node, table).items():
        others = {ref.node for ref in origins if _flows(ways.marks, ref, Ref(node, column), blanked)} - {node}
        for owner in (owner for owner in ways.owners.of_column(origins, hub) if owner.source in others):
            yield Reread(column, owner, ways.find(node, table, owner, present))


def _flows(marks: Marks, field: Ref, column: Ref, blanked: set[str]) -> bool:
    """Whether a field's values reach a column by a path that has none of the `blanked` nodes."""
    stops = {ref for ref in marks.reached([field]) if ref.node in blanked}
    return field not in stops and column in marks.reached([field], short_of=stops)
