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
from hopcat_core.personal import Marks
from hopcat_dagster.graph import Graph, GroupAssets
from hopcat_dagster.links import asset_page, link

PERSONAL_TAG = "personal"
"""Of a column, and of an asset that has such a column."""
_Steps = dict[int, list[int]]


class ColumnLinks:
    """The groups' column graphs, joined where they share a contract or a table."""

    def __init__(self, graph: Graph) -> None:
        self._numbers: dict[dg.AssetKey | str, dict[str, int]] = defaultdict(dict)
        """By asset, then by column. Walks over numbers are several times as fast as over keys."""
        self._links: list[str] = []
        self._sources: _Steps = defaultdict(list)
        self._targets: _Steps = defaultdict(list)
        for group in graph.groups.values():
            self._add(group)
        groups = graph.groups.values()
        marks = Marks([group.models for group in groups], [group.lineage for group in groups])
        self._personal = {key: set(contract.personal) for key, contract in graph.contracts.items()}
        self._personal |= {
            key: set(marks.columns(id_)) for group in groups for id_, key in group.keys.items()
        }

    def personal(self, asset: dg.AssetKey) -> set[str]:
        """The names of an asset's personal columns."""
        return self._personal.get(asset, set())

    def _add(self, group: GroupAssets) -> None:
        """Add a group's column graph.

        A table that only SQL names has no asset, so its columns get no link.
        """
        lineage = group.lineage
        numbers = {node: self._numbers[group.keys.get(node, node)] for node in lineage.nodes}
        pages = {node: asset_page(key) for node, key in group.keys.items()}

        def number(ref: Ref) -> int:
            known = numbers[ref.node]
            if ref.column not in known:
                known[ref.column], label = len(self._links), lineage.label(ref)
                self._links.append(
                    link(label, pages[ref.node]) if ref.node in pages else markdown.escape(label)
                )
            return known[ref.column]

        for edge in lineage.edges:
            source, target = number(edge.source), number(edge.target)
            self._sources[target].append(source)
            self._targets[source].append(target)

    def schema(
        self,
        asset: dg.AssetKey,
        columns: Iterable[Column | TargetColumn],
        descriptions: Mapping[str, str | None] = {},
    ) -> dg.TableSchema:
        numbers, described = self._numbers.get(asset, {}), []
        for column in columns:
            note = self._note(numbers[column.name]) if column.name in numbers else ""
            if description := descriptions.get(column.name):
                note = f"{markdown.escape(description)}\n\n{note}".strip()
            tags = {PERSONAL_TAG: ""} if column.name in self.personal(asset) else None
            described.append(dg.TableColumn(column.name, str(column.type), note or None, tags=tags))
        return dg.TableSchema(described)

    def _note(self, start: int) -> str:
        """Everything that a column comes from and everything that it reaches, nearest first."""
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
