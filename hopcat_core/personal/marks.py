"""Follows the fields that contracts mark as personal down the column lineage.

    customer.email (marked) ─► sat_customer.email ─► contacts.domain ─► dim_contact.domain

A column is personal if it is copied or worked out from a personal one. A hash key or surrogate key is not,
and neither is a column whose rows a personal field only decides.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property

from hopcat_core.base import personal
from hopcat_core.base.errors import HopcatError
from hopcat_core.base.names import spelling
from hopcat_core.catalog import open_catalog
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.hop.lineage_records import table_namespace
from hopcat_core.lineage import ROWS, Edge, Lineage, Node, Ref, build_lineage
from hopcat_core.models import ModelSet, Table, sqltext
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.layout import TargetColumn
from hopcat_core.project import Project
from hopcat_core.workspace import load_group


def query_of(table: Table) -> str:
    """The node that stands for the rows of a table's query."""
    return f"{table.id}#query"


class Marks:
    """The personal columns of some groups, as one graph. `lineages` are theirs, if the caller has them."""

    def __init__(self, groups: Sequence[ModelSet], lineages: Sequence[Lineage] = ()) -> None:
        self.groups, self._given = groups, lineages
        self.contracts = {key: contract for models in groups for key, contract in models.sources.items()}
        pairs = [(table, models) for models in groups for table in models.tables]
        pairs.sort(key=lambda pair: pair[0].managed)  # the group that loads a table has the last word
        self.tables = {table.id: table for table, _ in pairs}
        self.group_of = {table.id: models for table, models in pairs}

    # The graph

    @cached_property
    def lineages(self) -> Sequence[Lineage]:
        lineages = self._given or [build_lineage(models) for models in self.groups]
        for models, lineage in zip(self.groups, lineages, strict=True):  # a feed has contracts beneath it
            for node in lineage.nodes.values():
                if node.layer == "source" and node.id not in self.contracts:
                    catalogs = models.contracts.catalogs
                    found = (catalog.get(*node.id.rsplit("/", 1)) for catalog in catalogs)
                    self.contracts |= {contract.key: contract for contract in found if contract}
        return lineages

    @cached_property
    def outputs(self) -> dict[Ref, list[Edge]]:
        """The edges that carry values, by where they start."""
        found: dict[Ref, list[Edge]] = defaultdict(list)
        for lineage in self.lineages:
            keys = self._key_columns(lineage)
            for edge in (*lineage.edges, *self._into_queries(lineage)):
                if edge.how in ("copy", "assumed") or (edge.how == "derive" and edge.target not in keys):
                    found[edge.source].append(edge)
        for edge in self._between_groups():
            found[edge.source].append(edge)
        return found

    def _key_columns(self, lineage: Lineage) -> set[Ref]:
        """Surrogate keys, what a fact looks up, and whether a key is there. A date key is the date itself."""
        facts = (table for table in self.tables.values() if isinstance(table, Fact))
        days = {Ref(fact.id, role.column) for fact in facts for role in fact.roles if role.how == "date_key"}
        statuses = {Ref(id_, table.column) for id_, table in self.tables.items() if isinstance(table, Status)}
        return (
            statuses
            | {
                Ref(node.id, column.name)
                for node in lineage.nodes.values()
                for column in node.columns.values()
                if column.role in ("hash key", "parent key")
            }
            - days
        )

    def _into_queries(self, lineage: Lineage) -> Iterator[Edge]:
        for id_, outputs in lineage.queries.items():
            for output in outputs if id_ in self.tables else ():
                target = Ref(query_of(self.tables[id_]), output.name)
                yield from (Edge(ref, target, "copy") for ref in output.copied)
                yield from (Edge(ref, target, "derive") for ref in output.derived)

    def _between_groups(self) -> Iterator[Edge]:
        """A group may read another's table through a contract, or by its plain name."""
        nodes = {id_: node for lineage in self.lineages for id_, node in lineage.nodes.items()}
        for node in nodes.values():
            if table := self._table_behind(node.id):
                contract = self.contracts.get(node.id)
                for name in node.columns:
                    field = contract.layout.column(name) if contract else None
                    if own := spelling(field.physical if field else name, nodes[table.id].columns):
                        yield Edge(Ref(table.id, own), Ref(node.id, name), "copy")

    def _table_behind(self, node: str) -> Table | None:
        if node.startswith("external:"):
            name = node.removeprefix("external:")
            return self.tables.get(name) or self.tables.get(name.rpartition(".")[2])
        if not (contract := self.contracts.get(node)) or not contract.table.table:
            return None
        project, at = self.groups[0].project, contract.table
        for table in self.tables.values():
            schemas = {at.schema.casefold(), table.target.schema.casefold()} - {""}
            if table.physical.casefold() == at.table.casefold() and len(schemas) < 2:
                with suppress(HopcatError):  # a password that is not set
                    here, there = map(project.connection, (table.target.connection, at.connection))
                    if here.address == there.address:
                        return table
        return None

    def lineage_of(self, table: Table) -> Lineage:
        return self.lineages[self.groups.index(self.group_of[table.id])]

    def modelled(self, table: Table) -> tuple[TargetColumn, ...]:
        return self.lineage_of(table).columns(table)

    def read_by(self, table: Table) -> list[Node]:
        """What the table's SQL reads: its parents in the graph, less the dimensions that it only looks up."""
        models, parents = self.group_of[table.id], self.lineage_of(table).parents(table.id)
        names = {
            name
            for query in table.queries
            for _, name in sqltext.table_names(query.sql, models.dialect(table, query))
        }
        return [
            parent
            for parent in parents
            if parent.id not in self.tables or self.tables[parent.id].physical.casefold() in names
        ]

    def reads_source_itself(self, table: Table) -> bool:
        """Whether its SQL names a source's table, and so gets rows that no delivery has brought."""
        delivered = {contract.key for contract in self.group_of[table.id].contracts.all(table.sources)}
        return any(node.layer == "source" and node.id not in delivered for node in self.read_by(table))

    def reached(
        self, start: Iterable[Ref], *, copies_only: bool = False, short_of: Container[Ref] = ()
    ) -> list[Ref]:
        """These columns, and all that get their values."""
        found = list(dict.fromkeys(start))
        seen = set(found)
        for ref in found:
            for edge in self.outputs.get(ref, ()):
                is_new = edge.target not in seen and edge.target not in short_of
                if is_new and (edge.how == "copy" or not copies_only):
                    seen.add(edge.target)
                    found.append(edge.target)
        return found

    # The marks

    @cached_property
    def _origins(self) -> dict[str, dict[str, list[Ref]]]:
        found: dict[str, dict[str, list[Ref]]] = defaultdict(lambda: defaultdict(list))
        if any(contract.kind in DERIVED for contract in self.contracts.values()):
            _ = self.lineages  # for the contracts beneath those
        marked = [Ref(key, name) for key, contract in self.contracts.items() for name in contract.personal]
        for field in (ref for ref in (self.reached(marked) if marked else ()) if ref.node in self.contracts):
            for ref in self.reached([field]):
                found[ref.node][ref.column].append(field)
        return found

    def origins(self, node: str) -> dict[str, list[Ref]]:
        """The personal columns of a contract, table or query, each with the fields that it is made from.

        `ROWS` is among them if the node's SQL could not be traced, so that any column may be personal.
        """
        return dict(self._origins.get(node, {}))

    def columns(self, node: str) -> list[str]:
        """The names of a node's personal columns."""
        return [name for name in self.origins(node) if name != ROWS]

    @property
    def exist(self) -> bool:
        return bool(self._origins)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of all personal columns."""
        return frozenset(name for node in list(self._origins) for name in self.columns(node))

    def left_over(self, table: Table, names: Iterable[str]) -> dict[str, list[Ref]]:
        """The personal origins of columns that the table has and its model no longer does.

        Such a column goes by its own name and those that it was last made from, among all above the table.
        """
        models, found = self.group_of[table.id], dict[str, list[Ref]]()
        model = models.model_of(table)
        published = model and models.published_in(model).get(
            table_namespace(models.project, model), table.name
        )
        former = published.former_inputs if published else {}
        above = [node.id for node in self.lineage_of(table).parents(table.id)]
        for name in names:
            known = {name.casefold(), *former.get(name.casefold(), ())}
            origins = [
                origin
                for node in above
                for column, own in self.origins(node).items()
                if column.casefold() in known
                for origin in own
            ]
            origins += self.origins(table.id).get(ROWS, ())
            if not origins:  # what it was made from may have left its own model too
                for parent in (parent for parent in models.upstream(table) if parent.id in self.tables):
                    origins += (ref for own in self.left_over(parent, known).values() for ref in own)
            if origins:
                found[name] = list(dict.fromkeys(origins))
        return found


def has_marks(project: Project) -> bool:
    """Whether any contract of the project marks a field."""
    catalogs = (open_catalog(project, name) for name in project.catalog_names)
    return any(contract.personal for catalog in catalogs for contract in catalog.sources())


def project_marks(project: Project) -> Marks:
    """The marks of all groups. Raises if one cannot be read."""
    return Marks([load_group(project, name) for name in project.config.groups])


def marks_of(models: ModelSet, lineage: Lineage | None = None) -> Marks:
    """The marks of a group, and of the other groups that can be read, since it may read their tables."""
    project, others = models.project, list[ModelSet]()
    names = [name for name in project.config.groups if name != models.name]
    for name in names if names and has_marks(project) else ():
        with suppress(HopcatError):
            other = load_group(project, name)
            _ = other.sources, other.tables
            others.append(other)
    return Marks([*others, models], [*map(build_lineage, others), lineage] if lineage else ())


def watch(models: ModelSet) -> None:
    """Keep the values of the group's personal columns out of messages."""

    @cache
    def names() -> frozenset[str]:
        try:
            return marks_of(models).names if has_marks(models.project) else frozenset()
        except HopcatError:  # such a group loads nothing
            return frozenset()

    personal.watch((models.project.home, models.name), names)
