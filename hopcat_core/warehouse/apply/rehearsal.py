"""Two ways to go through a plan without changing the warehouse: for its SQL, and for its row counts."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.models import Query, Table
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.vault import VaultTable
from hopcat_core.project.sessions import Result
from hopcat_core.sources import Rows
from hopcat_core.warehouse.apply import fittings
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.apply.load import Counts
from hopcat_core.warehouse.apply.table import Filler, Loaded, Task
from hopcat_core.warehouse.deliveries import operations
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.deliveries.reading import as_staged
from hopcat_core.warehouse.deliveries.request import request_for
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.deliveries.turns import Turn
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import copied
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
        return self.quote(f"rows of {origin}"), 1

    replace = Engine.replace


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
        return engine.quote(f"rows of {table.name}"), Layout(tuple(columns))


def statements(planner: Planner, plans: Sequence[TablePlan]) -> Iterator[tuple[TablePlan, list[str]]]:
    """The SQL that would apply each plan, less what depends on the rows that it would find."""
    engine = copy(planner.engine)
    engine.__class__ = type("Transcript", (_Transcript, type(engine)), {})
    engine.log = []
    for schema in dict.fromkeys(plan.table.target.schema for plan in plans):
        engine.ensure_schema(schema)
    stage = Stage(engine, planner.models, planner.stage.session, planner.states, planner.stage.live)
    stage.layouts, stage.loading = planner.layouts, planner.stage.loading
    filler = Filler(planner, stage, _DescribedInputs(stage, planner))
    for plan in plans:
        plan = replace(plan, state=copied(plan.state))  # a load adds to its plan's state
        for source in (
            stage.sources_of(plan.table, planner.options.source_group) if planner.options.load else ()
        ):
            stage.offer(plan.table, _unread(stage, source, plan.table))
        if not plan.is_view:
            filler.alter(engine, plan)
            unread = plan.table.sources  # each would look empty
            filler.fill(Writer(engine), Task(plan, Turn(plan.table, planner.clock.moment), confirmed=unread))
            filler.constrain(engine, plan)
        elif plan.defines_view and isinstance(plan.table, SqlTable):
            Writer(engine).define_views([(plan.table, filler.inputs.sql(plan.table, plan.table.query))])
        fittings.after_rows(engine, plan, has_rows=planner.options.load)
        yield plan, engine.log
        engine.log = []


def _unread(stage: Stage, source: Source, table: Table) -> Feed:
    """A source's rows as a table would get them, from a relation that is only named."""
    contract = source.contract
    fields = request_for(stage.layouts, contract, source.readers, stage.live.get(contract.key)).columns
    values = dict(
        zip((field.name for field in fields), as_staged(stage.engine, fields, contract.name)[1], strict=True)
    )
    feed = stage.as_hop_reads(
        source, Feed(contract, stage.engine.quote(f"rows of {contract.name}"), values, count=1)
    )
    feed = replace(feed, deletes=operations.deletes(stage.engine, feed))
    return stage.staged(source, feed, "unread") if isinstance(table, VaultTable) else feed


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
                engine.quote(column.name): engine.cast(
                    engine.quote(column.name) if stored.layout.column(column.name) else "NULL", column.type
                )
                for column in site.layout.columns
            }
            query = f"SELECT {aliased(values)} FROM {super().name(site.table)}"
        self._copies[site.table.id], _ = engine.stage(query)

    def retire(self, name: str) -> None:
        """The real one stays."""


class Counter(Filler):
    """Counts what each turn would do to its table's rows. The real load runs, on temporary copies of the
    tables."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner, planner.stage, Inputs(planner.stage))
        self._writer = _OnCopies(planner)

    def apply(self, engine: Engine, task: Task) -> Loaded:
        if task.plan.table.layer != "dv":
            return Loaded(Counts())
        load = self.fill(self._writer, task)
        task.plan.state.facts = None
        return Loaded(load.counts, load.extent[0] + load.counts.added - load.counts.removed)
