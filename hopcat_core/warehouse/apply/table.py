"""Applies one table's plan in a transaction of its own: DDL, rows, state and journal entry."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import NamedTuple, TypeVar

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.sql import literal
from hopcat_core.models import Table, Target
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse import kinds
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.apply.load import Counts, Load
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal import formats
from hopcat_core.warehouse.journal.entries import Entry, Journal, JournalLoad, Reference
from hopcat_core.warehouse.journal.recording import Keeping, Recording, place_of
from hopcat_core.warehouse.journal.state import Facts, lasting
from hopcat_core.warehouse.journal.undo import Undoer
from hopcat_core.warehouse.journal.writer import SideTable, Writer
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.plan.planner import Planner, view_definition
from hopcat_core.warehouse.plan.steps import Create, TablePlan, Widen

R = TypeVar("R")
_CYCLE_COLUMNS = (TargetColumn("cycle_id", types.BIGINT), TargetColumn("updated_at", types.TIMESTAMP))


class Loaded(NamedTuple):
    counts: Counts
    rows: int | None = None
    """None for a view."""
    notes: Sequence[str] = ()


class Filler:
    """Gives tables their rows, through whichever writer it is handed."""

    def __init__(self, planner: Planner, stage: Stage, inputs: Inputs) -> None:
        self.planner, self.stage, self.inputs = planner, stage, inputs
        self.models, self.options, self.clock = planner.models, planner.options, planner.clock
        self.cycles: dict[Target, int] = {}

    def alter(self, engine: Engine, plan: TablePlan) -> None:
        name, steps = ddl.name_of(engine, plan.table), plan.ddl
        with engine.altering(name) if any(isinstance(step, Widen) for step in steps) else nullcontext():
            for statement in ddl.statements(engine, name, steps):
                engine.execute(statement)

    def constrain(self, engine: Engine, plan: TablePlan) -> None:
        """A new table gets its keys after its first rows, which is faster."""
        if any(isinstance(step, Create) for step in plan.steps):
            for statement in ddl.constraints(engine, plan.table):
                if "PRIMARY KEY" in statement:
                    ddl.refuse_null_key(engine, plan.table)
                if "REFERENCES" in statement:  # it locks the parent, and links name theirs in any order
                    engine.exclusive()
                engine.execute(statement)

    def fill(self, writer: Writer, plan: TablePlan) -> Load[Table]:
        table, target = plan.table, plan.table.target
        assert plan.layout is not None
        load = Load(
            engine=writer.engine,
            models=self.models,
            options=self.options,
            table=table,
            name=writer.name(table),
            load_date=self.clock.of(target),
            wanted=plan.wanted,
            layout=plan.layout,
            empty=plan.is_empty,
            state=plan.state,
            feed=partial(self.stage.feed, table),
            queries=plan.queries.__getitem__,
            read=cache(partial(self._read, writer)),
            zone=self.clock.zone(target),
            cycle=self.cycles.get(target, 0) if target.cycle_column else None,
            writer=writer,
            query=partial(self.inputs.run, table),
        )
        _ = load.extent
        if self.options.load:
            kinds.load(load)
        return load

    def _read(self, writer: Writer, table: Table) -> tuple[str, Layout]:
        if not self.inputs.is_here(table.target.connection):
            return self.inputs.copied(writer.engine, table)
        if (layout := self.planner.layout_after(table, writer.engine)) is None:
            raise LoadError(f"It reads {table.name}, which the warehouse does not have yet. Load that first.")
        return writer.name(table), layout


class Applier(Filler):
    """Of one warehouse, during one wave."""

    def __init__(self, planner: Planner, load: JournalLoad) -> None:
        super().__init__(planner, planner.stage, Inputs(planner.stage))
        self.engine, self.states, self.load = planner.engine, planner.states, load
        self._keep = self.models.project.config.keep_undo
        self._position = itertools.count()

    def begin(self, tables: Iterable[Table]) -> None:
        """What all tables share: schemas, the journal's record of the load, and the run's number."""
        engine, targets = self.engine, dict.fromkeys(table.target for table in tables)
        for schema in dict.fromkeys(target.schema for target in targets):
            engine.ensure_schema(schema)
        formats.migrate(engine, self.states)
        if self._keep.is_on:
            Journal(engine).begin(self.load)
        counters: dict[str, int] = {}
        for target in (target for target in targets if target.cycle_column and self.options.load):
            counter = SideTable(name=target.cycle_table, target=target)
            if counter.id not in counters:
                counters[counter.id] = self._in_transaction(engine, counter, partial(self._count_up, counter))
            self.cycles[target] = counters[counter.id]

    def _count_up(self, counter: SideTable, writer: Writer, _: Entry) -> int:
        site, engine = writer.side_table(counter, _CYCLE_COLUMNS), writer.engine
        (last,) = engine.first(f"SELECT coalesce(max(cycle_id), 0) FROM {writer.name(counter)}") or (0,)
        moment = literal(self.clock.of(counter.target))
        row, _count = engine.scratch(f"SELECT {last + 1} AS cycle_id, {moment} AS updated_at")
        writer.replace(site, [column.name for column in _CYCLE_COLUMNS], row)
        return int(last + 1)

    def finish(self) -> None:
        self.stage.finish()
        Undoer(self.engine, self.states).expire(self.load.group, self._keep)

    def _in_transaction(self, engine: Engine, table: Table, work: Callable[[Writer, Entry], R]) -> R:
        entry = Entry(table.name, place_of(table))
        writer = Recording(engine, self.states, entry) if self._keep.is_on else Keeping(engine, self.states)
        with engine.transaction():
            result = work(writer, entry)
            if self._keep.is_on and (entry.writes or entry.state is not None):
                Journal(engine).add(self.load.load_id, next(self._position), entry)
        return result

    def apply(self, engine: Engine, plan: TablePlan) -> Loaded:
        """`engine` may be a worker's session."""
        table, state = plan.table, plan.state
        if plan.is_view:
            if plan.steps:
                self._in_transaction(engine, table, partial(self._define, plan))
            return Loaded(Counts())
        feeds = [feed for source in table.sources if (feed := self.stage.feed(table, source))]
        if state.facts and not self.states.get(engine, ddl.name_of(engine, table)).facts:
            state.facts = None  # something else has written to it since the plan was made
        if state.facts and feeds and not plan.ddl and all(feed.before and not feed.count for feed in feeds):
            return Loaded(Counts(), state.facts.rows)
        for query in table.queries if self.options.load else ():
            self.inputs.describe(table, query)  # rows from another connection must outlast a rollback
        return self._in_transaction(engine, table, partial(self._load, plan, feeds))

    def _define(self, plan: TablePlan, writer: Writer, entry: Entry) -> None:
        view = plan.table
        assert isinstance(view, SqlTable)
        writer.define_view(view, self.inputs.sql(view, view.query))
        plan.state.defined = view_definition(writer.engine, view)
        self._remember(writer, plan, entry)

    def _load(self, plan: TablePlan, feeds: Sequence[Feed], writer: Writer, entry: Entry) -> Loaded:
        engine, table, state = writer.engine, plan.table, plan.state
        if state.facts and not self.states.hold(engine, writer.name(table)):
            state.facts = None
        if not state.facts and any(feed.before for feed in feeds):
            raise LoadError("Something else wrote to it during this wave. Run the wave again.")
        taken = dict(state.deliveries)
        self.alter(engine, plan)
        load = self.fill(writer, plan)
        self.constrain(engine, plan)
        if self.options.load:
            state.profiles |= self.stage.profiles(table)
            state.columns = [load.stored(column.name).name for column in plan.wanted]
        rows = load.extent[0] + load.counts.added - load.counts.removed
        state.facts = self._facts(load, feeds, rows)
        entry.sources = [feed.record.name for feed in feeds]
        entry.files = {name: digest for name, digest in state.deliveries.items() if taken.get(name) != digest}
        self._remember(writer, plan, entry)
        return Loaded(load.counts, rows, load.notes)

    def _remember(self, writer: Writer, plan: TablePlan, entry: Entry) -> None:
        table, name = plan.table, writer.name(plan.table)
        if (before := self.states.lasting(name)) != lasting(plan.state):
            entry.state = before
        entry.references = [
            Reference(column, place_of(parent), parent.hash_key) for column, parent in table.references
        ]
        if not entry.references:
            entry.reads = [place_of(parent) for parent in self.models.upstream(table)]
        self.states.put(writer.engine, name, plan.state)

    def _facts(self, load: Load[Table], feeds: Sequence[Feed], rows: int) -> Facts | None:
        """What lets the next wave give the table only the rows that changed."""
        if not (seen := self.stage.versions(load.table)):
            return None
        old, (before, latest) = load.state.facts or Facts(), load.extent
        if load.counts.added:
            latest = max(latest or load.load_date, load.load_date)
        if not isinstance(load.table, Satellite):  # keys stay for good, whatever else is loaded
            seen = old.seen | seen
        complete = not before or (old.complete and all(feed.before for feed in feeds))
        return Facts(self.planner.definition(load.table), rows, latest, seen, complete)
