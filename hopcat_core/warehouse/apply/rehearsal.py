"""Two ways to go through a plan without changing the warehouse: for its SQL, and for its row counts."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy, deepcopy
from dataclasses import replace

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.models import Query, Table
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.project.sessions import Result
from hopcat_core.sources import Rows
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.apply.load import Counts
from hopcat_core.warehouse.apply.table import Filler
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.writer import Site, Writer
from hopcat_core.warehouse.plan.outline import stand_in
from hopcat_core.warehouse.plan.planner import Planner
from hopcat_core.warehouse.plan.steps import Ddl, TablePlan
from hopcat_core.warehouse.sql.clauses import aliased


class _Transcript(Engine):
    """Comes before an engine's own class. Statements are logged and not run: a write counts as one row, and a
    query finds none. Looking up a table still asks the database."""

    def _run(self, sql: str) -> Result:
        return Result(1, [])

    def transaction(self, *, snapshot: bool = False) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def ingest(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str = ""
    ) -> tuple[str, int]:
        return quote(f"rows of {origin}"), 1

    replace = Engine.replace


class _UnreadStage(Stage):
    def _read(self, record: Contract, columns: Sequence[Column]) -> Rows:
        return Rows(tuple(columns), iter(()))


class _DescribedInputs(Inputs):
    """Takes each query's columns from the plan, and shows one for another connection as if it ran here."""

    def __init__(self, stage: Stage, planner: Planner) -> None:
        super().__init__(stage)
        self._plans = planner.plans
        self._layouts = planner.layouts

    def runs_here(self, table: Table, query: Query) -> bool:
        return True

    def _columns(self, table: Table, query: Query, sql: str) -> Layout:
        return self._plans[table.id].queries[query]

    def copied(self, engine: Engine, table: Table) -> tuple[str, Layout]:
        columns = (Column(column.name, engine.storable(column.type)) for column in self._layouts.of(table))
        return quote(f"rows of {table.name}"), Layout(tuple(columns))


def statements(planner: Planner, plans: Sequence[TablePlan]) -> Iterator[tuple[TablePlan, list[str]]]:
    """The SQL that would apply each plan, less what depends on the rows that it would find."""
    engine = copy(planner.engine)
    engine.__class__ = type("Transcript", (_Transcript, type(engine)), {})
    engine.log = []
    for schema in dict.fromkeys(plan.table.target.schema for plan in plans):
        engine.ensure_schema(schema)
    stage = _UnreadStage(engine, planner.models, planner.stage.session, planner.states, planner.stage.live)
    stage.fill([plan.table for plan in plans], planner.options, planner.definition)
    filler = Filler(planner, stage, _DescribedInputs(stage, planner))
    unread = {source for plan in plans for source in plan.table.sources}  # each would look empty
    filler.options = replace(filler.options, confirm=tuple(unread))
    for plan in map(_spare, plans):
        if not plan.is_view:
            filler.alter(engine, plan)
            filler.fill(Writer(engine), plan)
            filler.constrain(engine, plan)
        elif plan.steps and isinstance(plan.table, SqlTable):
            Writer(engine).define_view(plan.table, filler.inputs.sql(plan.table, plan.table.query))
        yield plan, engine.log
        engine.log = []


class _OnCopies(Writer):
    """Reads and writes temporary copies, each made when its table is first named."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner.engine)
        self._planner, self._copies = planner, dict[str, str]()

    def name(self, table: Table) -> str:
        if table.id not in self._copies and (layout := self._planner.layout_after(table)):
            self._prepare(Site(table, layout), ())
        return self._copies.get(table.id) or super().name(table)

    def _prepare(self, site: Site, steps: Sequence[Ddl]) -> None:
        engine, stored = self.engine, self._planner.stored(site.table)
        query = stand_in(engine, site.layout)
        if stored:
            values = {
                quote(c.name): engine.cast(quote(c.name) if stored.layout.column(c.name) else "NULL", c.type)
                for c in site.layout.columns
            }
            query = f"SELECT {aliased(values)} FROM {super().name(site.table)}"
        self._copies[site.table.id], _ = engine.stage(query)

    def retire(self, name: str) -> None:
        """The real one stays."""


def row_counts(planner: Planner, plans: Sequence[TablePlan]) -> Iterator[tuple[TablePlan, Counts | str]]:
    """What each plan would do to its table's rows, or why it would fail. The sources must be staged.

    The real load runs, on temporary copies of the tables.
    """
    filler, writer = Filler(planner, planner.stage, Inputs(planner.stage)), _OnCopies(planner)
    for plan in map(_spare, plans):
        try:
            yield plan, filler.fill(writer, plan).counts
        except HopcatError as error:
            yield plan, str(error)


def _spare(plan: TablePlan) -> TablePlan:
    """A load adds to its plan's state."""
    return replace(plan, state=deepcopy(plan.state))
