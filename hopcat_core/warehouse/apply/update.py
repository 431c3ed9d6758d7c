"""One group's update: plan, stage the deliveries, and apply table by table.

A table that is refused or fails stops only those that are made from it.
"""

import queue
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.layout import Layout
from hopcat_core.holds import WHOLE_WAVE, spread
from hopcat_core.models import ModelSet, Table
from hopcat_core.project.controls import Hold
from hopcat_core.warehouse.apply import rehearsal
from hopcat_core.warehouse.apply.load import Counts
from hopcat_core.warehouse.apply.results import TableDone
from hopcat_core.warehouse.apply.table import Applier
from hopcat_core.warehouse.deliveries.content import ContentGate, Doubt
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.entries import JournalLoad
from hopcat_core.warehouse.options import Clock, UpdateOptions
from hopcat_core.warehouse.plan.planner import Planner, Plans
from hopcat_core.warehouse.plan.steps import Refuse, Skip
from hopcat_core.warehouse.sessions import Home, open_homes


class Update:
    """Made by `open_update`. `homes` has the warehouse of each table, by id."""

    def __init__(
        self, models: ModelSet, options: UpdateOptions, homes: Mapping[str, Home], session: sources.Session
    ) -> None:
        self.models, self.options, self.clock = models, options, Clock.start(options.load_date)
        self.plans = Plans()
        self._homes, self._session = homes, session
        self._planners: dict[Home, Planner] = {}
        self._appliers: dict[Home, Applier] = {}
        self._stopped: dict[str, str] = {}

    def plan(self, tables: Sequence[Table], live: Mapping[str, Layout]) -> None:
        """`live` has the sources' layouts as the gate saw them."""
        with sources.Session(self.models.project) as describing:
            for table in tables:
                home = self._homes[table.id]
                if home not in self._planners:
                    stage = Stage(home.engine, self.models, self._session, home.states, live)
                    self._planners[home] = Planner(stage, describing, self.options, self.clock, self.plans)
                self._planners[home].add(table)

    def engine_of(self, table: Table) -> Engine:
        return self._homes[table.id].engine

    def _own(self, home: Home, tables: Sequence[Table]) -> list[Table]:
        return [table for table in tables if self._homes[table.id] is home]

    def _obstacles(self) -> tuple[list[TableDone], list[Table]]:
        """The tables that the plan refuses or skips, and the others."""
        done = []
        for plan in self.plans.values():
            match plan.obstacle:
                case Refuse(reason):
                    done.append(TableDone.of(self.models, plan.table, "FAILED", reason, steps=plan.steps))
                case Skip(cause):
                    done.append(self._skipped(plan.table, cause))
        return done, [plan.table for plan in self.plans.values() if not plan.obstacle]

    def _stage(self, tables: Sequence[Table], hold: Hold | None) -> dict[str, TableDone]:
        """Take in the deliveries of these tables. Returns the tables that their content holds."""
        doubts: dict[str, Doubt] = {}
        for home, planner in self._planners.items():
            gate = ContentGate(home.engine, self.models, self.options, planner.comparable)
            planner.stage.gate = gate
            planner.stage.fill(self._own(home, tables), self.options, planner.definition)
            doubts |= gate.doubts
        return self._held(tables, doubts, hold or self.models.group.gate.hold)

    def _held(self, tables: Sequence[Table], doubts: Mapping[str, Doubt], hold: Hold) -> dict[str, TableDone]:
        """By id, the tables that a doubtful delivery would reach. Under `hold: wave`, all others too."""
        if not doubts:
            return {}
        models, first = self.models, next(iter(doubts.values()))
        direct = {
            table.id: doubt.holds("This table reads it.")
            for table in tables
            for source in models.read_by(table, self.options.source_group)
            if (doubt := doubts.get(models.contracts[source].key))
        }
        held = spread(models, direct, first.holds(WHOLE_WAVE) if hold == "wave" else None)
        return {
            table.id: TableDone.of(
                models, table, "HELD", why.message, held_for=why.cause, steps=self.plans[table.id].steps
            )
            for table in tables
            if (why := held.get(table.id))
        }

    # A dry run

    def preview(self, hold: Hold | None = None) -> Iterator[TableDone]:
        """The plan of each table, with what `options.preview` asks for. Nothing is written."""
        stopped, tables = self._obstacles()
        yield from stopped
        sql, counts, held = dict[str, list[str]](), dict[str, Counts | str](), dict[str, TableDone]()
        vault = [table for table in tables if table.layer == "dv"]
        if "rows" in self.options.preview and vault:
            if not all(self.engine_of(table).can.stages_unwritten for table in vault):
                raise ProjectError("This warehouse has no temporary tables, so a plan cannot count rows.")
            held = self._stage(vault, hold)
        for home, planner in self._planners.items():
            own = [self.plans[table.id] for table in self._own(home, tables)]
            if "sql" in self.options.preview:
                sql |= {plan.table.id: text for plan, text in rehearsal.statements(planner, own)}
            if "rows" in self.options.preview:
                counted = [plan for plan in own if plan.table.layer == "dv"]
                counts |= {plan.table.id: found for plan, found in rehearsal.row_counts(planner, counted)}
        for table in tables:
            plan, found = self.plans[table.id], counts.get(table.id, Counts())
            more: dict[str, Any] = {"sql": sql.get(table.id, []), "steps": plan.steps, "layout": plan.layout}
            if isinstance(found, str):
                yield TableDone.of(self.models, table, "FAILED", found, **more)
            else:
                yield held.get(table.id) or TableDone.of(
                    self.models, table, "PLANNED", **_counted(found), **more
                )

    # The load

    def load(self, load_id: str, hold: Hold | None = None) -> Iterator[TableDone]:
        """Apply the plan. `hold` overrides the group's."""
        stopped, tables = self._obstacles()
        yield from stopped
        held = self._stage(tables, hold)
        yield from held.values()
        tables = [table for table in tables if table.id not in held]
        record = JournalLoad(load_id, self.models.name, self.clock.moment, datetime.now(UTC))
        for home in dict.fromkeys(self._homes[table.id] for table in tables):
            self._appliers[home] = applier = Applier(self._planners[home], record)
            applier.begin(self._own(home, tables))
        vault = [table for table in tables if table.layer == "dv"]
        if len(self._appliers) == 1 and len(vault) > 1 and home.engine.can.workers > 1:
            yield from self._side_by_side(home.engine, vault)
            tables = tables[len(vault) :]
        for table in tables:
            yield self._load(table, self.engine_of(table))
        for applier in self._appliers.values():
            with suppress(HopcatError):  # the next wave makes the copies anew, and expires what is left
                applier.finish()

    def _side_by_side(self, home: Engine, tables: Sequence[Table]) -> Iterator[TableDone]:
        futures: dict[str, Future[TableDone]] = {}
        idle = queue.LifoQueue[Engine]()
        idle.put(home)
        engines = [home]

        def load(table: Table, parents: list[Future[TableDone]]) -> TableDone:
            for parent in parents:
                parent.result()
            try:
                engine = idle.get_nowait()
            except queue.Empty:
                try:
                    engines.append(engine := sessions.enter_context(home.worker()))
                except HopcatError:  # the server allows no more sessions
                    engine = idle.get()
            try:
                return self._load(table, engine)
            finally:
                idle.put(engine)

        with ExitStack() as sessions, ThreadPoolExecutor(home.can.workers) as pool:
            try:
                for table in tables:
                    parents = [futures[each.id] for each in self.models.upstream(table) if each.id in futures]
                    futures[table.id] = pool.submit(load, table, parents)
                for future in futures.values():
                    yield future.result()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for engine in engines:
                    engine.cancel()
                raise

    def _skipped(self, table: Table, cause: str) -> TableDone:
        message = f"It is made from {cause}, which failed."
        return TableDone.of(self.models, table, "SKIPPED", message, steps=self.plans[table.id].steps)

    def _load(self, table: Table, engine: Engine) -> TableDone:
        models, plan, started = self.models, self.plans[table.id], time.perf_counter()
        if cause := next(
            (self._stopped[p.id] for p in models.upstream(table) if p.id in self._stopped), None
        ):
            self._stopped[table.id] = cause
            return self._skipped(table, cause)
        engine.log = []
        more: dict[str, Any] = {"sql": engine.log, "steps": plan.steps}
        try:
            counts, rows, notes = self._appliers[self._homes[table.id]].apply(engine, plan)
            if rows and (counts.added + counts.changed) * 10 > rows and table.id in self._read_later:
                engine.analyze(engine.table(table.target.schema, table.physical))
        except HopcatError as error:
            self._stopped[table.id] = table.name
            return TableDone.of(
                models, table, "FAILED", str(error), seconds=time.perf_counter() - started, **more
            )
        if counts.quarantined:
            notes = [*notes, f"Rows set aside in the quarantine table: {counts.quarantined}."]
        return TableDone.of(
            models, table, "LOADED", " ".join(notes), layout=plan.layout, row_count=rows,
            seconds=time.perf_counter() - started, **_counted(counts), **more,
        )  # fmt: skip

    @cached_property
    def _read_later(self) -> set[str]:
        later = (table for table in self.models.tables if table.layer != "dv")
        return {parent.id for table in later for parent in self.models.upstream(table)}


def _counted(counts: Counts) -> dict[str, Any]:
    """As the fields of a result."""
    return {f"rows_{name}": count for name, count in vars(counts).items()}


@contextmanager
def open_update(models: ModelSet, tables: Sequence[Table], options: UpdateOptions) -> Iterator[Update]:
    """Lock the warehouses that these tables are in, waiting for any other wave. A dry run locks nothing."""
    with (
        open_homes(models, tables, write=not options.dry_run) as homes,
        sources.Session(models.project) as session,
    ):
        yield Update(models, options, homes, session)
