"""The column graph, and walks over it."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.base.names import spelling
from hopcat_core.base.types import DataType
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn

if TYPE_CHECKING:
    from hopcat_core.lineage.sql import Output

ROWS = ""
"""Stands in a column's place for which rows a table has: what keys, joins and filters decide."""
SAME_NAME = "*"
"""Stands for whichever column is asked of a table whose columns are not known."""
UNKNOWN_TYPE = DataType("other", name="unknown")

How = Literal["copy", "hash", "derive", "key", "rows", "assumed"]
"""`key` ties a parent's hash key to the same key in a child. `rows` ends at `ROWS`. `assumed` stands for
SQL that could not be resolved."""
NodeLayer = Literal["external", "source", "dv", "bv", "dm"]


class Ref(NamedTuple):
    """A column of a node, or with `ROWS` the node's set of rows."""

    node: str
    column: str = ROWS


class Edge(NamedTuple):
    source: Ref
    target: Ref
    how: How


@dataclass
class Node:
    id: str
    """A contract's record key, a table's id, or `external:` and a name."""
    name: str
    layer: NodeLayer
    """`external` is a table that SQL or a feed reads, and that has neither contract nor model."""
    kind: str
    columns: dict[str, TargetColumn] = field(default_factory=dict)
    unresolved: str = ""
    """Why the node's SQL could not be traced. If set, everything that it reads is assumed to matter."""


class Reach(msgspec.Struct, frozen=True):
    """What a change reaches in one table."""

    table: str
    """The table's id."""
    name: str
    layer: NodeLayer
    columns: tuple[str, ...]
    """The columns whose values depend on the change."""
    rows: bool
    """Whether the change decides which rows the table has, as a key, join or filter does."""
    assumed: bool
    """Whether the table is reached only through SQL that could not be resolved."""

    def __str__(self) -> str:
        reached = ", ".join(self.columns) or "its rows"
        return f"{self.name} ({reached}; assumed)" if self.assumed else f"{self.name} ({reached})"


class Lineage:
    def __init__(
        self, nodes: Iterable[Node], edges: Iterable[Edge], queries: "Mapping[str, Sequence[Output]]"
    ) -> None:
        self.queries = queries
        """By table id, the columns of its query, where that could be traced."""
        self.nodes = {node.id: node for node in nodes}
        self.edges = list(dict.fromkeys(edges))
        self._place = {node_id: position for position, node_id in enumerate(self.nodes)}
        self._into: dict[Ref, list[Edge]] = defaultdict(list)
        self._out_of: dict[Ref, list[Edge]] = defaultdict(list)
        self._parents: dict[str, dict[str, None]] = {node_id: {} for node_id in self.nodes}
        self._children: dict[str, dict[str, None]] = {node_id: {} for node_id in self.nodes}
        for edge in self.edges:
            self._into[edge.target].append(edge)
            self._out_of[edge.source].append(edge)
            if edge.source.node != edge.target.node:
                self._parents[edge.target.node][edge.source.node] = None
                self._children[edge.source.node][edge.target.node] = None

    def columns(self, table: Table) -> tuple[TargetColumn, ...]:
        """The columns that a load writes, so not those that have left the model.

        Types that come from SQL expressions are estimates: the warehouse has the last word.
        """
        return tuple(column for column in self.nodes[table.id].columns.values() if column.role != "retired")

    def inputs(self, ref: Ref) -> list[Edge]:
        return self._into.get(ref, [])

    def inputs_of(self, table: Table, column: str) -> list[Edge]:
        return self.inputs(Ref(table.id, column))

    def outputs(self, ref: Ref) -> list[Edge]:
        return self._out_of.get(ref, [])

    def parents(self, node: str) -> list[Node]:
        return [self.nodes[parent] for parent in self._parents[node]]

    def children(self, node: str) -> list[Node]:
        return [self.nodes[child] for child in self._children[node]]

    def label(self, ref: Ref) -> str:
        name = self.nodes[ref.node].name
        return f"{name}.{ref.column}" if ref.column else f"{name} (rows)"

    def refs(self, node: str) -> list[Ref]:
        return [Ref(node, column) for column in (*self.nodes[node].columns, ROWS)]

    def find(self, text: str) -> list[Ref]:
        """What a user means by `table`, `table.column` or `column`. A contract counts as a table."""
        tables = {node.id: (node.name, node.id) for node in self.nodes.values()}
        columns = [ref for node in tables for ref in self.refs(node) if ref.column]
        spellings = [
            [(name, ref) for node, names in tables.items() for name in names for ref in self.refs(node)],
            [(f"{name}.{ref.column}", ref) for ref in columns for name in tables[ref.node]],
        ]
        for known in spellings:
            if spelled := spelling(text, (name for name, _ in known)):
                return list(dict.fromkeys(ref for name, ref in known if name == spelled))
        named = [ref for ref in columns if ref.column.casefold() == text.casefold()]
        if not named:
            names = [*(name for name, _ in tables.values()), *(ref.column for ref in columns)]
            raise ProjectError(
                unknown("table or column", text, map(self.label, columns) if "." in text else names)
            )
        later = {edge.target for edge in self.downstream(*named)}  # a name may run through the layers
        return [ref for ref in named if ref not in later] or named

    def upstream(self, *start: Ref) -> list[Edge]:
        """Every edge that leads to the `start` columns, nearest first."""
        return self._walk(start, down=False)

    def downstream(self, *start: Ref) -> list[Edge]:
        """Every edge that leads on from the `start` columns, nearest first."""
        return self._walk(start, down=True)

    def _walk(self, start: Iterable[Ref], *, down: bool, assume: bool = True) -> list[Edge]:
        seen = dict.fromkeys(start)
        waiting, found = deque(seen), []
        while waiting:
            for edge in (self.outputs if down else self.inputs)(waiting.popleft()):
                if assume or edge.how != "assumed":
                    found.append(edge)
                    if (far := edge.target if down else edge.source) not in seen:
                        seen[far] = None
                        waiting.append(far)
        return found

    def impact(self, record_key: str, field: str | None = None) -> list[Reach]:
        """The warehouse tables that a contract's field reaches, in load order. Empty if nothing reads it.

        Without `field`, all that the contract reaches.
        """
        if record_key not in self.nodes:
            return []
        start = self.refs(record_key)
        guessed: list[Ref] = []
        if field is not None:
            named = by_name(field, ((ref.column, ref) for ref in start))
            start = [named] if named else []
            if not start:  # SQL that is not understood may name a field that the contract has lost
                guessed = [edge.target for edge in self.outputs(Ref(record_key)) if edge.how == "assumed"]
        certain = {edge.target.node for edge in self._walk(start, down=True, assume=False)}
        reached: dict[str, set[str]] = defaultdict(set)
        for ref in (*guessed, *(edge.target for edge in self.downstream(*start, *guessed))):
            reached[ref.node].add(ref.column)
        return [
            Reach(
                node.id,
                node.name,
                node.layer,
                tuple(name for name in node.columns if name in reached[node.id]),
                ROWS in reached[node.id],
                node.id not in certain,
            )
            for node in (self.nodes[node_id] for node_id in sorted(reached, key=self._place.__getitem__))
            if node.layer not in ("external", "source")
        ]
