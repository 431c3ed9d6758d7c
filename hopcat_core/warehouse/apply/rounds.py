"""Goes through a wave's rounds, and settles what becomes of a delivery that is doubted or refused.

A whole delivery that is at fault is passed over where a later one waits, and is dropped once that has loaded.
A delivery of changes is not: the tables that read it wait until it is mended, confirmed or discarded. A table
that is held or fails stops only those that are made from it.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from hopcat_core.base.errors import HopcatError, Transient
from hopcat_core.base.text import when
from hopcat_core.holds import WHOLE_WAVE, spread
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.project.controls import Hold
from hopcat_core.warehouse.apply.load import Counts
from hopcat_core.warehouse.apply.results import Status, TableDone
from hopcat_core.warehouse.apply.side_by_side import side_by_side
from hopcat_core.warehouse.apply.table import Filler, Task
from hopcat_core.warehouse.deliveries.content import ContentGate, Doubt
from hopcat_core.warehouse.deliveries.faults import can_be_passed
from hopcat_core.warehouse.deliveries.following import takes_any_row_once
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.deliveries.turns import Portion, Schedule, Turn
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import State, copied
from hopcat_core.warehouse.options import UpdateOptions, confirmed_sources, update_command
from hopcat_core.warehouse.plan import derived_keys
from hopcat_core.warehouse.plan.steps import Create, LoadRows, TablePlan

Vet = Callable[[Stage, Portion], str]
"""Gives the blocking quality rule that the rows of an earlier delivery break; empty if none."""


@dataclass
class _Progress:
    """How far one table has come, over its turns."""

    first: TablePlan
    plan: TablePlan
    """What is left of the plan."""
    filler: Filler
    counts: Counts = field(default_factory=Counts)
    rows: int | None = None
    notes: list[str] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)
    seconds: float = 0
    passed: list[tuple[Portion, str]] = field(default_factory=list)
    """The portions that it has passed over, each with the reason."""
    postponed: list[Turn] = field(default_factory=list)
    """Its turns that wait until the tables that it is made from exist."""
    has_loaded: dict[datetime, bool] = field(default_factory=dict)
    """By the moment of each turn that it has tried."""
    caught_up: int = 0


class Rounds:
    """`fillers` has, by id, what applies each table's turns."""

    def __init__(
        self,
        models: ModelSet,
        options: UpdateOptions,
        plans: Sequence[TablePlan],
        fillers: Mapping[str, Filler],
        hold: Hold,
        vet: Vet,
    ) -> None:
        self.models, self.options, self.hold, self.vet = models, options, hold, vet
        self._tables = {plan.table.id: _Progress(plan, plan, fillers[plan.table.id]) for plan in plans}
        self._gates = {
            filler: ContentGate(filler.stage, options, self._comparable(filler))
            for filler in set(fillers.values())
        }
        self._confirmed = confirmed_sources(models, options)
        self._ended: set[str] = set()
        self._failed: dict[str, str] = {}
        """By id, the name of the failed table that each one is, or is made from."""

    def run(self) -> Iterator[TableDone]:
        if not self._tables:
            return
        tables, group = self._tables, self.options.source_group
        planner = next(iter(tables.values())).filler.planner
        schedule = Schedule(
            self.models, [progress.plan for progress in tables.values()], planner.clock,
            lambda table: tables[table.id].filler.stage.sources_of(table, group) if self.options.load else [],
            lambda plan: tables[plan.table.id].filler.tracker.latest(plan), afresh=self.options.full_read,
        )  # fmt: skip
        rounds = schedule.rounds()
        for turns in rounds:
            yield from self._round(
                [turn for turn in turns if turn.table.id not in self._ended], turns is rounds[-1]
            )
            yield from self._postponed_turns()

    def _lacks_a_parent(self, table: Table) -> bool:
        """A new table that has passed over its first delivery does not exist until it takes a later one."""
        above = (
            parent.id
            for parent in self.models.upstream(table)
            if parent.id in self._tables and parent.id not in self._ended
        )
        return any(
            parent.postponed
            or (parent.passed and any(isinstance(step, Create) for step in parent.plan.steps))
            for parent in map(self._tables.__getitem__, above)
        )

    def _postponed_turns(self) -> Iterator[TableDone]:
        """Take the postponed turns that can be taken now, each as a round of its own."""
        for id_, progress in self._tables.items():
            if progress.postponed and not self._lacks_a_parent(progress.first.table):
                turns, progress.postponed = progress.postponed, []
                for turn in turns:
                    yield from () if id_ in self._ended else self._round([turn], turn.is_last)

    def _comparable(self, filler: Filler) -> Callable[[Table], State | None]:
        def state_of(table: Table) -> State | None:
            if progress := self._tables.get(table.id):
                return None if progress.plan.is_empty else progress.plan.state
            return filler.planner.comparable(table)

        return state_of

    # One round

    def _round(self, turns: Sequence[Turn], is_last: bool) -> Iterator[TableDone]:
        idle = self._serve(turns)
        busy = [turn for turn in turns if turn.table.id not in idle and not turn.refusal]
        self._faulty: dict[tuple[object, ...], str] = {}
        """By identity, the portions of this round that are passed over, each with the reason."""
        yield from self._hold(self._doubts(busy))
        turns = [turn for turn in turns if turn.table.id not in self._ended]

        def take(turn: Turn, engine: Engine | None = None) -> TableDone | None:
            return self._take(turn, engine or self._engine_of(turn.table), turn.table.id in idle)

        vault = [turn for turn in turns if turn.table.layer == "dv"]
        home = self._engine_of(turns[0].table) if turns else None
        is_crowd = sum(turn.table.layer == "dv" for turn in busy) > 1 and len(self._gates) == 1
        if home and home.can.workers > 1 and is_crowd and is_last and not self.options.dry_run:
            yield from filter(None, side_by_side(self.models, home, vault, take))
            turns = [turn for turn in turns if turn.table.layer != "dv"]
        yield from filter(None, map(take, turns))
        for filler in () if is_last else self._gates:
            own = (turn for turn in busy if self._tables[turn.table.id].filler is filler)
            filler.stage.release({portion.source for turn in own for portion in turn.portions.values()})

    def _engine_of(self, table: Table) -> Engine:
        return self._tables[table.id].filler.stage.engine

    def _serve(self, turns: Sequence[Turn]) -> set[str]:
        """Make the feeds ready. Returns the ids of the tables that are sure to have nothing to do."""
        idle, taking = set[str](), {turn.table.id for turn in turns}
        for turn in (turn for turn in turns if not turn.refusal):
            table, progress = turn.table, self._tables[turn.table.id]
            filler, state = progress.filler, progress.plan.state
            if state.facts:  # another table's load may have added to it, or someone else written it
                state.facts = filler.tracker.facts_of(filler.stage.engine, table)
                progress.plan = (
                    replace(progress.plan, is_empty=not state.facts.rows) if state.facts else progress.plan
                )
            above = () if takes_any_row_once(table) else self.models.with_upstream([table])[:-1]
            is_quiet = all(parent.id in idle or parent.id not in taking for parent in above)
            if is_quiet and filler.tracker.is_idle(filler.stage.engine, progress.plan, turn):
                idle.add(table.id)
            else:
                filler.stage.serve(turn, state, afresh=self.options.full_read, confirmed=self._confirmed)
        return idle

    def _doubts(self, turns: Sequence[Turn]) -> dict[str, Doubt]:
        """The content gate's doubts, by table id.

        A doubtful portion that can be passed over is noted as such instead.
        """
        readers: dict[tuple[Filler, tuple[object, ...]], list[tuple[Turn, Portion]]] = {}
        for turn in turns:
            progress = self._tables[turn.table.id]
            for portion in turn.portions.values():
                if portion.is_news or not progress.plan.state.facts:
                    readers.setdefault((progress.filler, portion.identity), []).append((turn, portion))
        self._let_through: set[tuple[object, ...]] = set()
        doubts: dict[str, Doubt] = {}
        for (filler, identity), own in readers.items():
            gate, portion = self._gates[filler], own[0][1]
            is_confirmed = portion.source.contract.key in self._confirmed and gate.can_confirm(portion)
            self._let_through |= {identity} if is_confirmed else set()
            doubt = gate.inspect(portion, [turn for turn, _ in own], is_confirmed, self.vet)
            if doubt and all(can_be_passed(turn) for turn, _ in own):
                self._faulty[identity] = doubt.what
            elif doubt:
                doubts |= {turn.table.id: doubt for turn, _ in own}
        return doubts

    def _hold(self, doubts: Mapping[str, Doubt]) -> Iterator[TableDone]:
        """The tables that a doubtful delivery would reach. Under `hold: wave`, all others too."""
        if not doubts:
            return
        direct = {id_: doubt.holds("This table reads it.") for id_, doubt in doubts.items()}
        everywhere = next(iter(doubts.values())).holds(WHOLE_WAVE) if self.hold == "wave" else None
        for id_, why in spread(self.models, direct, everywhere).items():
            if id_ in self._tables and id_ not in self._ended:
                yield self._end(self._tables[id_], "HELD", why.message, held_for=why.cause)

    # One turn

    def _take(self, turn: Turn, engine: Engine, is_idle: bool) -> TableDone | None:
        """Take one turn of a table. Returns its result, or None while it has further turns."""
        table, progress = turn.table, self._tables[turn.table.id]
        if cause := next(
            (self._failed[parent.id] for parent in self.models.upstream(table) if parent.id in self._failed),
            None,
        ):
            self._failed[table.id] = cause
            return self._end(progress, "SKIPPED", f"It is made from {cause}, which failed.")
        if progress.postponed or self._lacks_a_parent(table):
            progress.postponed.append(turn)
            return None
        started, engine.log = time.perf_counter(), progress.sql
        try:
            if turn.refusal:
                raise turn.refusal
            if is_idle or progress.filler.tracker.is_idle(engine, progress.plan, turn):
                progress.rows = progress.plan.state.facts.rows if progress.plan.state.facts else None
            else:
                self._attempt(turn, engine)
        except HopcatError as error:
            self._failed[table.id] = table.name
            progress.seconds += time.perf_counter() - started
            about = "" if isinstance(error, Transient) else self._about(turn)
            return self._end(progress, "FAILED", f"{error}{about}")
        finally:
            engine.log = []
        progress.seconds += time.perf_counter() - started
        return self._finish(progress, engine) if turn.is_last else None

    def _attempt(self, turn: Turn, engine: Engine) -> None:
        table, progress = turn.table, self._tables[turn.table.id]
        stage, news = progress.filler.stage, [own for own in turn.portions.values() if own.is_news]
        if (
            isinstance(table, Hub | Link) and len(news) > 1 and not turn.is_last
        ):  # one's fault is not another's
            for portion in news:
                alone = replace(turn, portions={portion.source.contract.key: portion}, follows=True)
                stage.serve(alone, progress.plan.state, afresh=self.options.full_read)
                self._attempt(alone, engine)
            return
        parents = [
            self._tables[parent.id] for parent in self.models.upstream(table) if parent.id in self._tables
        ]
        progress.has_loaded.setdefault(turn.moment, False)
        tried = [parent.has_loaded[turn.moment] for parent in parents if turn.moment in parent.has_loaded]
        if tried and not (any(tried) or news or turn.is_last):  # this turn was only for their sake
            return
        faulty = self._faulty | {
            portion.identity: reason for parent in parents for portion, reason in parent.passed
        }
        reason = next((faulty[portion.identity] for portion in news if portion.identity in faulty), "")
        if not (reason and can_be_passed(turn)):
            try:
                self._apply(turn, engine)
            except HopcatError as error:
                if isinstance(error, Transient) or not can_be_passed(turn):
                    raise
                reason = str(error)
            else:
                return
        progress.passed += ((portion, reason) for portion in news)

    def _apply(self, turn: Turn, engine: Engine) -> None:
        table, progress = turn.table, self._tables[turn.table.id]
        plan = replace(progress.plan, state=copied(progress.plan.state))
        portions = list(turn.portions.values())
        for portion in (portion for portion in portions if portion.is_news):
            source = portion.source
            made_with = source.inbox.copy_of(portion.delivery).formulas
            derived_keys.hold_delivery(self.models, self.options, table, source.contract, made_with)
        confirmed = [
            portion.source.contract.name
            for portion in portions
            if portion.identity in self._let_through
            or (portion.source.contract.key in self._confirmed and not portion.is_news)
        ]
        dropped = [pair for pair in progress.passed if pair[0].source.contract.key in turn.portions]
        profiles = self._gates[progress.filler].profiles.pop(table.id, {})
        loaded = progress.filler.apply(
            engine, Task(plan, turn, confirmed, [passed for passed, _ in dropped], profiles)
        )
        progress.plan = replace(plan, steps=() if plan.is_view else (LoadRows(),), is_empty=not loaded.rows)
        progress.counts, progress.rows = progress.counts + loaded.counts, loaded.rows
        progress.notes += loaded.notes
        progress.has_loaded[turn.moment] = True
        progress.caught_up += turn.is_earlier and any(portion.is_news for portion in portions)
        for portion in portions:
            portion.source.note_taken(table, plan.state.taken.get(portion.source.name, 0))
            if turn.is_earlier and not portion.is_news:
                portion.source.caught_up_from.add(portion.delivery.copy)
        for portion, reason in dropped:
            portion.source.notes.append(
                f"{_named(portion, 'Its delivery')} is dropped, now that a later one has loaded. {reason}"
            )

    def _about(self, turn: Turn) -> str:
        """What to add to the message of a failure that is over a delivery of an earlier wave."""
        news = [portion for portion in turn.portions.values() if portion.is_news]
        if not (news and turn.is_earlier):
            return ""
        name = news[0].source.contract.name
        command = update_command(self.models, "--discard", name, given=self.options)
        waiting = _named(news[0], f"the delivery of {name}")
        return f" That is {waiting}, which waits for this table. To go on without it, run {command}."

    def _finish(self, progress: _Progress, engine: Engine) -> TableDone:
        table, counts, notes = progress.first.table, progress.counts, list(dict.fromkeys(progress.notes))
        rows = progress.rows
        if (
            rows
            and (counts.added + counts.changed) * 10 > rows
            and table.id in self._read_later
            and not self.options.dry_run
        ):
            engine.analyze(engine.table(table.target.schema, table.physical))
        if progress.caught_up:
            notes.append(f"Earlier deliveries taken in under their own dates: {progress.caught_up:,}.")
        if counts.quarantined:
            notes.append(f"Rows set aside in the quarantine table: {counts.quarantined}.")
        return self._end(progress, "LOADED", " ".join(notes), layout=progress.first.layout, row_count=rows)

    def _end(self, progress: _Progress, status: Status, message: str, **more: object) -> TableDone:
        self._ended.add(progress.first.table.id)
        return TableDone.of(
            self.models, progress.first.table, status, message, sql=progress.sql, steps=progress.first.steps,
            seconds=progress.seconds, **progress.counts.as_result(), **more,
        )  # fmt: skip

    @cached_property
    def _read_later(self) -> set[str]:
        later = (table for table in self.models.tables if table.layer != "dv")
        return {parent.id for table in later for parent in self.models.upstream(table)}


def _named(portion: Portion, subject: str) -> str:
    """`subject` starts the phrase, as "Its delivery" does."""
    names = list(portion.parts or ())
    return f"{subject} in {names[0]}" if len(names) == 1 else f"{subject} of {when(portion.delivery.moment)}"
