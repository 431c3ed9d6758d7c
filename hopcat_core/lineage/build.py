"""Builds the column graph from a group's models and contracts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import Column, Layout, by_name
from hopcat_core.base.names import spelling
from hopcat_core.catalog import Contract, InQuery
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.hop.lineage_records import table_namespace
from hopcat_core.hop.source_model import TableFeed
from hopcat_core.lineage.graph import ROWS, SAME_NAME, UNKNOWN_TYPE, Edge, How, Lineage, Node, Ref
from hopcat_core.models import ModelSet, Query, Table, sqltext
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.scd2 import Scd2
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.layout import Input, Layouts, TargetColumn
from hopcat_core.sources import expressions

if TYPE_CHECKING:
    from hopcat_core.hop.feed_contracts import Definitions
    from hopcat_core.lineage.sql import Output, Relation, Trace

_KEY_ROLES = ("hash key", "parent key", "key")


def build_lineage(models: ModelSet) -> Lineage:
    """The group's column graph. No connection is opened."""
    builder = _Builder(models)
    for contract in models.sources.values():
        builder.contract(contract)
    for table in models.tables:
        builder.table(table)
    return Lineage(builder.nodes.values(), builder.edges, builder.queries)


class _Builder(Layouts):
    def __init__(self, models: ModelSet) -> None:
        super().__init__(models, self._query_layout)
        self.nodes: dict[str, Node] = {}
        self.edges: list[Edge] = []
        self._traces: dict[tuple[str, Query], Trace | None] = {}
        self._reads: dict[tuple[str, Query], list[Node]] = {}
        self._definitions: Definitions | None = None
        self._open_ended: set[str] = set()
        """Nodes that may have columns beyond those they list."""
        self._physical: dict[tuple[str, str], list[Contract]] = {}
        for contract in models.sources.values():
            if (stored := contract.table).table:
                place = stored.connection.casefold(), stored.table.casefold()
                self._physical.setdefault(place, []).append(contract)

    @property
    def queries(self) -> "dict[str, Sequence[Output]]":
        return {id_: trace.result.columns for (id_, _), trace in self._traces.items() if trace}

    def input_column(self, table: Table, input_: Input) -> Column:
        """The column that an input names.

        A field that is gone gets an unknown type and keeps its edges, so that the gate can say what read
        it.
        """
        if isinstance(input_.owner, Query):
            trace = self._trace(table, input_.owner)
            found = trace.result.find(input_.column) if trace else None
            return Column(found.name, found.type) if found else Column(input_.column, UNKNOWN_TYPE)
        try:
            return super().input_column(table, input_)
        except ProjectError:
            return Column(input_.column, UNKNOWN_TYPE)

    def contract(self, contract: Contract) -> Node:
        if contract.key not in self.nodes:
            columns = {
                column.name: TargetColumn(
                    column.name, column.type, "key" if column.key_position else "attribute"
                )
                for column in contract.layout.columns
            }
            kind = contract.kind.lower()
            self.nodes[contract.key] = node = Node(contract.key, contract.name, "source", kind, columns)
            if contract.kind in DERIVED:
                self._feed(contract, node)
            elif isinstance(contract.location, InQuery):
                self._query_source(contract, node)
            self._expressions(contract, node)
        return self.nodes[contract.key]

    def _expressions(self, contract: Contract, node: Node) -> None:
        """Connects a derived field to the fields that it reads, and the rows to those of the filter."""
        for field in expressions.expressions_of(contract, contract.derived):
            is_filter = field == expressions.FILTER
            for name in expressions.named_by(contract, field):
                target = Ref(node.id, ROWS if is_filter else field)
                self._connect(Ref(node.id, name), target, "rows" if is_filter else "derive")

    def _query_source(self, contract: Contract, node: Node) -> None:
        """Connect a query source's fields to the tables that its SQL reads, with or without a contract."""
        from hopcat_core.lineage.sql import Trace, Unresolved
        from hopcat_core.sources.query import query_text

        project, reads = self.models.project, list[Node]()

        def relation(schema: str, name: str) -> "Relation":
            table = _in_schema(
                self._physical.get((contract.connection.casefold(), name.casefold()), ()), schema
            )
            reads.append(self.contract(table) if table else self._external(schema, name))
            return self._as_relation(reads[-1])

        try:
            dialect = project.dialect(contract.connection)
            if (tree := sqltext.parse(query_text(project, contract), dialect)) is None:
                raise Unresolved(f"its SQL cannot be read as {dialect}")
            trace = Trace(tree, sqltext.sqlglot_dialect(dialect), relation)
        except (ProjectError, Unresolved) as error:
            node.unresolved = str(error).rstrip(".")
            return
        for column in contract.layout.columns:
            if column.name not in contract.derived and (found := trace.result.find(column.physical)):
                for ref in sorted(found.refs):
                    self._connect(ref, Ref(node.id, column.name), "copy" if ref in found.copied else "derive")
        for ref in (*sorted(trace.rows), *(Ref(table.id) for table in reads)):
            self._connect(ref, Ref(node.id), "rows")

    def _feed(self, contract: Contract, node: Node) -> None:
        """Connect the fields of a source model's feed to the contracts that it is made from."""
        from hopcat_core.hop.feed_contracts import Definitions, field_origins

        catalog = self.models.contracts.holder(contract)
        self._definitions = definitions = self._definitions or Definitions(self.models.project)
        try:
            origins, feeds = field_origins(definitions, contract), definitions.of(contract)[0].model.feeds
        except ProjectError as error:
            node.unresolved = str(error).rstrip(".")
            return
        contracts = {}  # the group may have another name for a table's contract
        for feed in feeds:
            if isinstance(feed, TableFeed):
                same = self._physical.get((feed.connection.casefold(), feed.table.casefold()), ())
                contracts[feed.contract] = _in_schema(same, feed.schema)
        for field, inputs in origins.items():
            for name, column in inputs:
                beneath = contracts.get(name) or catalog.get(catalog.source_namespace, name)
                origin = (
                    self.contract(beneath) if beneath and beneath != contract else self._external("", name)
                )
                plain = len(inputs) == 1 and (node.kind == "composite" or column == field)
                how: How = "copy" if plain else "derive"
                if field is None:
                    how = "rows"
                if beneath:
                    column = beneath.field_name(column)
                self._connect(Ref(origin.id, column), self._ref(Ref(node.id, field or ROWS)), how)
                self._connect(Ref(origin.id), Ref(node.id), "rows")

    def _external(self, schema: str, name: str) -> Node:
        name = f"{schema}.{name}" if schema else name
        id_ = f"external:{name.casefold()}"
        self._open_ended.add(id_)
        return self.nodes.setdefault(id_, Node(id_, name, "external", "table"))

    def _ref(self, ref: Ref) -> Ref:
        """The column as its node spells it. A column that the node does not list is added to it."""
        node = self.nodes[ref.node]
        if ref.column == ROWS or ref.column in node.columns:
            return ref
        if spelled := spelling(ref.column, node.columns):
            return Ref(node.id, spelled)
        if ref.column == SAME_NAME:
            return Ref(node.id)
        node.columns[ref.column] = TargetColumn(ref.column, UNKNOWN_TYPE, "attribute")
        if node.unresolved:
            self.edges.append(Edge(Ref(node.id), ref, "assumed"))
        return ref

    def _connect(self, source: Ref, target: Ref, how: How) -> None:
        self.edges.append(Edge(self._ref(source), target, how))

    def table(self, table: Table) -> Node:
        if table.id in self.nodes:
            return self.nodes[table.id]
        for parent in self.models.upstream(table):
            self.table(parent)
        self.nodes[table.id] = node = Node(table.id, table.name, table.layer, table.kind)
        node.columns = {column.name: column for column in self.of(table)}
        if not table.managed or self.models.model_of(table) is None:
            if not node.columns:
                self._open_ended.add(node.id)
            return node
        rows = Ref(node.id)
        first = len(self.edges)
        for column in list(node.columns.values()):
            decides_rows = column.role in _KEY_ROLES and not isinstance(table, Fact)
            for input_ in column.inputs:
                for source, how in self._origins(table, input_):
                    self._connect(source, Ref(node.id, column.name), how)
                    if decides_rows and source != rows:
                        self._connect(source, rows, "rows")
        for column_name, parent_table in table.references:
            self._connect(Ref(parent_table.id, parent_table.hash_key), Ref(node.id, column_name), "key")
        for input_ in (*table.row_inputs, *table.joined_on):
            for source, _ in self._origins(table, input_):
                if source != rows:
                    self._connect(source, rows, "rows")
        stored = {edge.source for edge in self.edges[first:]}
        self._add_retired(table, node)
        for query in table.queries:
            self._query_edges(table, query, stored)
        contracts = [self.contract(self.models.contracts[name]) for name in table.sources]
        for upstream in (*map(self.table, table.parents), *contracts):
            self._connect(Ref(upstream.id), rows, "rows")
        return node

    def _add_retired(self, table: Table, node: Node) -> None:
        """Add the columns that the table had when it was last published, but that its model now lacks."""
        model = self.models.model_of(table)
        if model is None or table.mirrors:
            return
        published = self.models.published_in(model).get(
            table_namespace(self.models.project, model), table.name
        )
        if published is None or all(spelling(name, node.columns) for name in published.layout.names):
            return
        satellites = [self.table(part.satellite) for part in table.inputs] if isinstance(table, Scd2) else []
        for column in published.layout.columns:
            if not spelling(column.name, node.columns):
                node.columns[column.name] = TargetColumn(column.name, column.type, "retired")
                for satellite in satellites:
                    if name := spelling(column.name, satellite.columns):
                        self._connect(Ref(satellite.id, name), Ref(node.id, column.name), "copy")

    def _origins(self, table: Table, input_: Input) -> Iterator[tuple[Ref, How]]:
        owner, column, how = input_
        if isinstance(owner, str):
            yield Ref(self.contract(self.models.contracts[owner]).id, column), how
        elif isinstance(owner, Table):
            yield Ref(self.table(owner).id, column), how
        elif (trace := self._trace(table, owner)) is None:
            yield Ref(table.id), "assumed"
        elif found := trace.result.find(column):
            yield from ((ref, how) for ref in sorted(found.copied))
            yield from ((ref, "derive" if how == "copy" else how) for ref in sorted(found.derived))
        else:  # the model check reports it; until then, the column may have been in anything that is read
            self._traces[table.id, owner] = None
            self.nodes[table.id].unresolved = f"its query has no column {column}"
            yield Ref(table.id), "assumed"

    def _query_edges(self, table: Table, query: Query, stored: set[Ref]) -> None:
        rows, trace = Ref(table.id), self._trace(table, query)
        reads = [read for read in self._reads[table.id, query] if read.id != table.id]
        if trace is None:
            for read in reads:
                for name in (*read.columns, ROWS):
                    self._connect(Ref(read.id, name), rows, "assumed")
            return
        for ref in (*sorted(trace.rows | (trace.named - stored)), *(Ref(read.id) for read in reads)):
            self._connect(ref, rows, "rows")

    def _query_layout(self, table: Table, query: Query) -> Layout | None:
        trace = self._trace(table, query)
        return (
            Layout(tuple(Column(column.name, column.type) for column in trace.result.columns))
            if trace
            else None
        )

    def _trace(self, table: Table, query: Query) -> "Trace | None":
        from hopcat_core.lineage.sql import Trace, Unresolved

        if (key := (table.id, query)) in self._traces:
            return self._traces[key]
        self._traces[key], self._reads[key] = None, []
        dialect = self.models.dialect(table, query)
        tree = sqltext.parse(query.sql, dialect)
        try:
            if tree is None:
                raise Unresolved(f"its SQL cannot be read as {dialect}")
            trace = Trace(
                tree, sqltext.sqlglot_dialect(dialect), lambda *name: self._relation(key, table, *name)
            )
            if isinstance(table, SqlTable) and trace.result.others is not None:
                raise Unresolved("it takes * from a table whose columns are not known")
            self._traces[key] = trace
        except Unresolved as error:
            if node := self.nodes.get(table.id):
                node.unresolved = str(error)
            if isinstance(table, SqlTable):
                self._open_ended.add(table.id)
            names = sorted(sqltext.table_names(query.sql, dialect))
            found = (
                self._named(table, query, schema, name) or (self._external(schema, name) if tree else None)
                for schema, name in names
            )
            self._reads[key] = [*filter(None, found), *map(self.table, query.refs)]
        return self._traces[key]

    def _relation(self, key: tuple[str, Query], table: Table, schema: str, name: str) -> "Relation":
        node = self._named(table, key[1], schema, name) or self._external(schema, name)
        self._reads[key].append(node)
        return self._as_relation(node, known=node.id != table.id)

    def _as_relation(self, node: Node, *, known: bool = True) -> "Relation":
        from hopcat_core.lineage.sql import Output, Relation

        if node.id in self._open_ended or not known:
            return Relation((), frozenset([Ref(node.id, SAME_NAME)]))
        return Relation(
            tuple(
                Output(column.name, column.type, frozenset([Ref(node.id, column.name)]))
                for column in node.columns.values()
            )
        )

    def _named(self, table: Table, query: Query, schema: str, name: str) -> Node | None:
        """The contract or table that a name in SQL stands for."""
        if contract := by_name(name, query.sources):
            return self.contract(self.models.contracts[contract])
        connection = (query.connection or table.target.connection).casefold()
        record = _in_schema(self._physical.get((connection, name.casefold()), ()), schema)
        id_ = f"{schema}.{name}".lstrip(".").casefold()
        other = self.models.named(schema, name) or next((ref for ref in query.refs if ref.id == id_), None)
        elsewhere = connection != table.target.connection.casefold()
        if other and not (record and (elsewhere or (schema and other.id != id_))):
            return self.nodes.get(other.id) or self.table(other)
        return self.contract(record) if record else None


def _in_schema(contracts: Iterable[Contract], schema: str) -> Contract | None:
    for contract in contracts:
        own = contract.table.schema
        if not own or not schema or own.casefold() == schema.casefold():
            return contract
    return None
