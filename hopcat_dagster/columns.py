"""Each column's lineage as links, across all groups.

The open source UI draws no column lineage, but it renders Markdown in a column's description:

    From customer.email. Reaches customer_history.email, dim_customer.email, fct_sales (rows).
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.layout import Column
from hopcat_core.lineage import Ref
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn
from hopcat_dagster.graph import Graph, GroupAssets
from hopcat_dagster.links import link

_Steps = dict[int, list[int]]


class ColumnLinks:
    """The groups' column graphs, joined where they share a contract or a table."""

    def __init__(self, graph: Graph) -> None:
        self._numbers: dict[tuple[object, str], int] = {}
        """By asset and column. Walks over numbers are several times as fast as over keys."""
        self._links: list[str] = []
        self._sources: _Steps = defaultdict(list)
        self._targets: _Steps = defaultdict(list)
        for group in graph.groups.values():
            lineage, numbers = group.lineage, dict[Ref, int]()
            for edge in lineage.edges:
                for ref in edge[:2]:
                    if ref not in numbers:
                        numbers[ref] = self._number(ref, lineage.label(ref), group.keys.get(ref.node))
                self._sources[numbers[edge.target]].append(numbers[edge.source])
                self._targets[numbers[edge.source]].append(numbers[edge.target])

    def _number(self, ref: Ref, label: str, asset: dg.AssetKey | None) -> int:
        """A table that only SQL names has no asset, so it is listed without a link."""
        number = self._numbers.setdefault((asset or ref.node, ref.column), len(self._links))
        if number == len(self._links):
            self._links.append(link(label, asset) if asset else markdown.escape(label))
        return number

    def schema(
        self,
        asset: dg.AssetKey,
        columns: Iterable[Column | TargetColumn],
        descriptions: Mapping[str, str | None] = {},
    ) -> dg.TableSchema:
        described = []
        for column in columns:
            note = self._note(asset, column.name)
            if description := descriptions.get(column.name):
                note = f"{markdown.escape(description)}\n\n{note}".strip()
            described.append(dg.TableColumn(column.name, str(column.type), note or None))
        return dg.TableSchema(described)

    def _note(self, asset: dg.AssetKey, column: str) -> str:
        """Everything that a column comes from and everything that it reaches, nearest first."""
        if (start := self._numbers.get((asset, column))) is None:
            return ""
        parts = []
        if start in self._sources:
            parts.append(f"From {self._walk(start, self._sources)}")
        if start in self._targets:
            parts.append(f"Reaches {self._walk(start, self._targets)}")
        return "\n\n".join(parts)

    def _walk(self, start: int, steps: _Steps) -> str:
        found, seen = [start], {start}
        for number in found:
            for following in steps.get(number, ()):
                if following not in seen:
                    seen.add(following)
                    found.append(following)
        return ", ".join([self._links[number] for number in found[1:]])


def column_lineage(group: GroupAssets, table: Table) -> dg.TableColumnLineage:
    """Each column's direct origins, which Dagster+ draws."""
    origins = {
        column.name: dict.fromkeys(
            edge.source
            for edge in group.lineage.inputs(Ref(table.id, column.name))
            if edge.how != "key" and edge.source.column and edge.source.node in group.keys
        )
        for column in group.lineage.columns(table)
    }
    return dg.TableColumnLineage(
        {
            name: [dg.TableColumnDep(group.keys[ref.node], ref.column) for ref in refs]
            for name, refs in origins.items()
        }
    )
