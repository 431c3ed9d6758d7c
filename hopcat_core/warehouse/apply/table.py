"""Applies one turn of one table in a transaction of its own: DDL, rows, state and journal entry."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from typing import NamedTuple

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.models import Table, Target
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse import kinds
from hopcat_core.warehouse.apply import fittings
from hopcat_core.warehouse.apply.cuts import Cuts
from hopcat_core.warehouse.apply.facts import Tracker
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.apply.load import Counts, Load
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.deliveries.turns import Portion, Turn
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.entries import Entry, Reference
from hopcat_core.warehouse.journal.inbox import Part
from hopcat_core.warehouse.journal.keeper import Keeper
from hopcat_core.warehouse.journal.recording import place_of
from hopcat_core.warehouse.journal.state import Profile, State
from hopcat_core.warehouse.journal.writer import SideTable, Writer
from hopcat_core.warehouse.options import Clock
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.plan.planner import Planner, view_definition
from hopcat_core.warehouse.plan.steps import Create, Grant, TablePlan, Widen

_CYCLE_COLUMNS = (TargetColumn("cycle_id", types.BIGINT), TargetColumn("updated_at", types.TIMESTAMP))


class Task(NamedTuple):
    """A turn, with what the rounds have settled for it."""

    plan: TablePlan
    """Its `state` is this turn's own to change."""
    turn: Turn
    confirmed: Sequence[str] = ()
    """The names of the sources whose portion is let through."""
    passed: Sequence[Portion] = ()
    """Those that the table has passed over, and that are dropped if it takes this turn."""
    profiles: dict[str, Profile] = {}


class Loaded(NamedTuple):
    counts: Counts
    rows: int | None = None
    """None for a view."""
    notes: Sequence[str] = ()


class Filler:
    """Gives tables their rows, through whichever writer it is handed."""

    def __init__(self, planner: Planner, stage: Stage, inputs: Inputs) -> None:
        self.planner, self.stage, self.inputs = planner, stage, inputs
        self.models, self.options, self.tracker = planner.models, planner.options, Tracker(planner)
        self.cycles: dict[Target, int] = {}

    def apply(self, engine: Engine, task: Task) -> Loaded:
        """`engine` may be a worker's session."""
        raise NotImplementedError

    def alter(self, engine: Engine, plan: TablePlan) -> None:
        name, steps = ddl.name_of(engine, plan.table), plan.ddl
        fittings.before_rows(engine, plan)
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

    def fill(self, writer: Writer, task: Task, cuts: Cuts | None = None) -> Load[Table]:
        plan, turn = task.plan, task.turn
        table, target = plan.table, plan.table.target
        assert plan.layout is not None
        load = Load(
            engine=writer.engine,
            models=self.models,
            options=replace(self.options, confirm=tuple(task.confirmed)),
            table=table,
            name=writer.name(table),
            load_date=Clock(turn.moment).of(target),
            wanted=plan.wanted,
            layout=plan.layout,
            empty=plan.is_empty,
            state=plan.state,
            feed=partial(self.stage.feed, table),
            queries=plan.queries.__getitem__,
            read=cache(partial(self._read, writer, cuts)),
            zone=Clock.zone(target),
            cycle=self.cycles.get(target, 0) if target.cycle_column else None,
            writer=writer,
            query=partial(self.inputs.run, table),
            facts_of=lambda other: (
                None if cuts and other.id in cuts.past else self.tracker.facts_of(writer.engine, other)
            ),
            erased=partial(self.stage.erased.in_table, table),
            erased_by_value=partial(self.stage.erased.by_value, table),
            is_earlier=turn.is_earlier,
            only_new=bool(cuts and cuts.only_new),
        )
        if turn.goes_back:
            self._go_back(load, turn)
        latest = load.extent[1]
        is_crowded = turn.follows and latest and timedelta() <= latest - load.load_date < timedelta(seconds=1)
        if latest and is_crowded and not isinstance(table, Hub | Link):
            load.load_date = latest + timedelta(microseconds=1)
        load.is_alongside = bool(is_crowded)
        if self.options.load:
            kinds.load(load)
            self._note_taken(load, task)
        return load

    def _go_back(self, load: Load[Table], turn: Turn) -> None:
        """Forget the parts from a late one on, with the history that they made."""
        for portion in turn.portions.values():
            taken = parts.Taken(load.table, portion.source.contract, load.state)
            first: list[tuple[str, Part]] = list((portion.parts or {}).items())[:1] if portion.is_news else []
            if later := [name for pair in first for name in taken.from_(*pair)]:
                moments = (
                    Clock(moment).of(load.table.target) for name in later if (moment := taken.moment(name))
                )
                kinds.go_back(load, min(moments, default=None))
                taken.forget(later)

    def _note_taken(self, load: Load[Table], task: Task) -> None:
        state, turn = load.state, task.turn
        dropped = (portion for portion in task.passed if not portion.is_withdrawn)

        def is_by_part(portion: Portion) -> bool:
            return portion.parts is not None and parts.takes_by_part(load.table, portion.source.contract)

        for portion in (*dropped, *turn.portions.values()):
            if is_by_part(portion) and portion.is_news:
                parts.Taken(load.table, portion.source.contract, state).add(portion.parts or {}, turn.moment)
        for portion in (portion for portion in turn.portions.values() if not portion.delivery.is_discarded):
            source, latest = portion.source, portion.source.inbox.latest
            if not is_by_part(portion):
                state.taken[source.name] = portion.delivery.number
            elif turn.is_last and latest:
                state.taken[source.name] = latest.number
        state.profiles |= task.profiles

    def _read(self, writer: Writer, cuts: Cuts | None, table: Table) -> tuple[str, Layout]:
        if not self.inputs.is_here(table.target.connection):
            return self.inputs.copied(writer.engine, table)
        if (layout := self.planner.layout_after(table, writer.engine)) is None:
            raise LoadError(f"It reads {table.name}, which the warehouse does not have yet. Load that first.")
        if cuts and table.id in cuts.past:
            return writer.engine.scratch(cuts.past[table.id])[0], layout
        return writer.name(table), layout


class Applier(Filler):
    """Applies the tables' plans in one warehouse, during one wave."""

    def __init__(self, planner: Planner, keeper: Keeper) -> None:
        super().__init__(planner, planner.stage, Inputs(planner.stage))
        self.engine, self.states, self.keeper = planner.engine, planner.states, keeper

    def begin(self, tables: Sequence[Table]) -> None:
        """What all tables share: schemas, the right to use them, and the run's number."""
        engine, targets = self.engine, dict.fromkeys(table.target for table in tables)
        for schema in dict.fromkeys(target.schema for target in targets):
            engine.ensure_schema(schema)
        steps = ((table, step) for table in tables for step in self.planner.plans[table.id].steps)
        granted = {(table.target.schema, step.role) for table, step in steps if isinstance(step, Grant)}
        for schema, role in granted:
            engine.admit(schema, role)
        counters: dict[str, int] = {}
        for target in (target for target in targets if target.cycle_column and self.options.load):
            counter = SideTable(name=target.cycle_table, target=target)
            if counter.id not in counters:
                count_up = partial(self._count_up, counter)
                counters[counter.id] = self.keeper.in_transaction(
                    engine, counter.name, place_of(counter), count_up
                )
            self.cycles[target] = counters[counter.id]

    def _count_up(self, counter: SideTable, writer: Writer, _: Entry) -> int:
        site, engine = writer.side_table(counter, _CYCLE_COLUMNS), writer.engine
        (last,) = engine.first(f"SELECT coalesce(max(cycle_id), 0) FROM {writer.name(counter)}") or (0,)
        moment = engine.literal(self.planner.clock.of(counter.target))
        row, _count = engine.scratch(f"SELECT {last + 1} AS cycle_id, {moment} AS updated_at")
        writer.replace(site, [column.name for column in _CYCLE_COLUMNS], row)
        return int(last + 1)

    def apply(self, engine: Engine, task: Task) -> Loaded:
        plan, table = task.plan, task.plan.table
        in_transaction = partial(self.keeper.in_transaction, engine, table.name, place_of(table))
        if plan.is_view:
            if plan.steps:
                in_transaction(partial(self._define, plan))
            return Loaded(Counts())
        for source in table.sources:
            self.stage.feed(table, source)  # raises if it could not be served
        inputs = self.tracker.inputs(engine, task.turn)
        cuts = Cuts(self.tracker, plan, task.turn) if table.layer != "dv" and self.options.load else None
        if cuts:
            self.inputs.begin_turn(cuts.stand_ins)
            for query in table.queries:
                self.inputs.describe(table, query)  # rows from another connection must outlast a rollback
        return in_transaction(partial(self._load, task, inputs, cuts))

    def _define(self, plan: TablePlan, writer: Writer, entry: Entry) -> None:
        view = plan.table
        assert isinstance(view, SqlTable)
        if plan.defines_view:
            self.inputs.begin_turn({})
            views = (view, *self.planner.views_that_follow(plan))
            writer.define_views([(own, self.inputs.sql(own, own.query)) for own in views])
        fittings.after_rows(writer.engine, plan, has_rows=False)
        plan.state.defined = view_definition(writer.engine, view)
        self._remember(writer, view, plan.state, entry)

    def _load(
        self, task: Task, inputs: dict[str, str], cuts: Cuts | None, writer: Writer, entry: Entry
    ) -> Loaded:
        engine, plan = writer.engine, task.plan
        table, state = plan.table, plan.state
        if state.facts and not self.states.hold(engine, writer.name(table)):
            state.facts = None
        feeds = filter(None, (self.stage.feed(table, source) for source in table.sources))
        if not state.facts and any(feed.changes for feed in feeds):
            raise LoadError("Something else wrote to it during this wave. Run the wave again.")
        self.alter(engine, plan)
        load = self.fill(writer, task, cuts)
        self.constrain(engine, plan)
        facts = self.tracker.after(load, inputs)
        fittings.after_rows(engine, plan, has_rows=bool(facts.rows))
        state.facts = facts if self.options.load else None
        if self.options.load:
            state.columns = [load.stored(column.name).name for column in plan.wanted]
            state.caught_up_to = task.turn.moment if task.turn.is_earlier else None
            if cuts:
                cuts.note(state)
        self._remember(writer, table, state, entry)
        return Loaded(load.counts, facts.rows, load.notes)

    def _remember(self, writer: Writer, table: Table, state: State, entry: Entry) -> None:
        entry.references = [
            Reference(column, place_of(parent), parent.hash_key) for column, parent in table.references
        ]
        if not entry.references:
            entry.reads = [place_of(parent) for parent in self.models.upstream(table)]
        self.keeper.remember(writer.engine, writer.name(table), state, entry)
