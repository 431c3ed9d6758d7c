"""A group's wave, as a stream of typed events.

    guards ─► harvest ─► gate ─► check ─► deliveries ─► source quality ─► DV, BV, DM ─► target quality

Harvest observes, the gate decides, quality measures, update loads. `hopcat update`, `hopcat run` and Dagster
all run this chain. Without a harvest, the gate looks at the live sources itself.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from typing import Any

from msgspec import structs

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.layout import Layout
from hopcat_core.base.text import when
from hopcat_core.catalog import open_catalog
from hopcat_core.gate import GateOptions, GateReport, check_for_load, gate
from hopcat_core.gate.holds import first_causes, held_tables, standing_errors, stopped_tables
from hopcat_core.gate.report import by_fix
from hopcat_core.gate.words import explained
from hopcat_core.guards import DoubtfulLoadDate, check_connections, check_load_date, check_named
from hopcat_core.harvest import HarvestOptions, HarvestRun, harvest
from hopcat_core.harvest.run import Discover
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.check import Problem
from hopcat_core.ops import Ops, erasures, given_or_open, loads, looks
from hopcat_core.ops.loads import HeldBy, LoadedTable, SourceRead
from hopcat_core.quality import QualityReport, Side, measure
from hopcat_core.quality.deliveries import SourceRules
from hopcat_core.status.loads import Outcome, outcome, tally
from hopcat_core.warehouse import Home, TableDone, Update, UpdateOptions, Wishes, open_update, select_tables

__all__ = [
    "Checked",
    "DoubtfulLoadDate",
    "Event",
    "Finished",
    "Received",
    "Started",
    "TableDone",
    "UpdateOptions",
    "Wave",
    "check_connections",
    "run_wave",
    "update",
]


@dataclass(frozen=True)
class Checked:
    """The model check, as far as it concerns the tables that are about to load."""

    problems: list[Problem]
    passed: bool


@dataclass(frozen=True)
class Started:
    """The warehouse is locked."""

    load_id: str
    load_date: datetime
    tables: Sequence[Table]


@dataclass(frozen=True)
class Received:
    """The sources have been read. What still waits is known only in `Finished`."""

    sources: list[SourceRead]


@dataclass(frozen=True)
class Finished:
    """Always the last event."""

    passed: bool
    status: Outcome
    load_id: str
    """Empty for a dry run."""
    load_date: datetime
    tables: list[TableDone]
    published: list[str]
    """The keys of the catalog records that changed."""
    reasons: list[str] = field(default_factory=list)
    """Why it did not pass, each cause once."""
    sources: list[SourceRead] = field(default_factory=list)
    """What was read of each source, and what still waits."""

    @property
    def summary(self) -> str:
        results = [done.result for done in self.tables]
        added = sum(result.rows_added for result in results)
        return f"Tables: {tally(results)}. Rows added: {added:,}. Load date: {when(self.load_date)}."


Event = HarvestRun | GateReport | QualityReport | Checked | Started | Received | TableDone | Finished


@dataclass
class Wave:
    models: ModelSet
    options: UpdateOptions = field(default_factory=UpdateOptions)
    gate_options: GateOptions = field(default_factory=GateOptions)
    ops: Ops | None = None
    discover: Discover = sources.discover
    home: Callable[[], Home] | None = None
    """For a dry run: waits for its warehouse, which is being opened meanwhile."""

    def run(self, harvest_options: HarvestOptions | None = None) -> Iterator[Event]:
        """The whole wave, with a harvest. Each source is discovered once."""
        check_connections(self.models)
        tables = self.guard()
        run = self.harvest(harvest_options or HarvestOptions())
        yield run
        yield from self.chain(tables, run)

    def update(self, run: HarvestRun | None = None) -> Iterator[Event]:
        """The wave without a harvest of its own. It gates on `run`, else on the live sources."""
        yield from self.chain(self.guard(), run)

    def guard(self) -> list[Table]:
        """The tables to load. A wrong selection, source or load date raises before anything is recorded."""
        if self.gate_options.target_version or (self.gate_options.mode or "").endswith("version"):
            raise ProjectError(
                "A comparison of catalog versions looks at no source, so it cannot gate a load."
            )
        tables = select_tables(self.models, self.options)
        check_named([self.models], self.options)
        check_load_date(self.models, tables, self.options, self.ops)
        return tables

    def harvest(self, options: HarvestOptions) -> HarvestRun:
        given = replace(options, workflow_execution_id=self.options.execution_id)
        run = harvest(self.models, given, ops=self.ops, discover=self.discover)
        if not run.sequence:  # the status follows a wave even where no history of harvests is kept
            with suppress(HopcatError), given_or_open(self.ops, self.models.project) as ops:
                looks.store_looks(ops, looks.of_harvest(run, self.models.sources, stored=False))
        return run

    def chain(self, tables: list[Table], run: HarvestRun | None) -> Iterator[Event]:
        """All that follows the guards and the harvest."""
        options, stopped, reasons = self.options, dict[str, TableDone](), list[str]()

        def free() -> list[Table]:
            return [table for table in tables if table.id not in stopped]

        def stop(table: Table, message: str, held_by: HeldBy, *, held: bool = True) -> None:
            stopped[table.id] = self._stopped(table, message, held_by, held=held)

        if run and not run.passed:
            reasons.append(f"The harvest could not look at {run.error_count} of its sources.")
        report = self._gate(run, tables)
        yield report
        holds = held_tables(self.models, report.failing, report.hold)
        for table in (table for table in tables if table.id in report.held):
            of_warehouse = holds[table.id].cause.kind == "TARGET_DDL_REQUIRED"
            stop(table, holds[table.id].message, "warehouse" if of_warehouse else "drift")
        if stopped or not options.tables:
            reasons += (explained(*alike) for alike in by_fix(report.failing))

        if free():
            checked = self._check(report.live, free())
            yield checked
            errors = [p for p in checked.problems if p.severity == "error" or options.strict]
            errors = first_causes(self.models, errors)
            reasons += (f"{p.table or p.model or self.models.name}: {p.message}" for p in errors)
            standing = set(standing_errors(self.models, report.live)) if errors else set()
            skips = stopped_tables(self.models, errors, report.hold)
            for table in (table for table in free() if table.id in skips):
                skip = skips[table.id]
                stop(
                    table,
                    f"{skip.reason} {skip.cause.message}",
                    "model" if skip.cause in standing else "",
                    held=False,
                )

        finished = yield from self._load(tables, stopped, report)
        reasons += finished.reasons
        loaded = [done.table for done in finished.tables if done.result.status == "LOADED"]
        if loaded and options.load:
            measured = self._measure("target", loaded, finished.load_id)
            yield measured
            reasons += measured.reasons
        yield replace(finished, passed=finished.passed and not reasons, reasons=list(dict.fromkeys(reasons)))

    def _stopped(self, table: Table, message: str, held_by: HeldBy, *, held: bool = True) -> TableDone:
        return TableDone.of(self.models, table, "HELD" if held else "SKIPPED", message, held_by=held_by)

    def _gate(self, run: HarvestRun | None, tables: list[Table]) -> GateReport:
        if (self.gate_options.hold or self.models.group.gate.hold) == "wave":
            # Picking a table does not free it from its wave.
            tables = select_tables(self.models, replace(self.options, tables=()))
        options = replace(
            self.gate_options, source_group=self.options.source_group, record=not self.options.dry_run
        )
        return gate(self.models, options, harvest=run, tables=tables, ops=self.ops, discover=self.discover)

    def _measure(self, side: Side, tables: list[Table], load_id: str = "", **more: Any) -> QualityReport:
        with given_or_open(self.ops, self.models.project) as ops:
            return measure(
                self.models, side, tables=tables, ops=ops, load_id=load_id,
                execution_id=self.options.execution_id, record=not self.options.dry_run, **more,
            )  # fmt: skip

    def _check(self, live: Mapping[str, Layout], tables: list[Table]) -> Checked:
        left_out = {table.name for table in self.models.tables if table.managed} - {t.name for t in tables}
        problems = [problem for problem in check_for_load(self.models, live) if problem.table not in left_out]
        return Checked(problems, not any(p.severity == "error" or self.options.strict for p in problems))

    def _load(
        self, tables: list[Table], stopped: dict[str, TableDone], report: GateReport
    ) -> Generator[Event, None, Finished]:
        models, options = self.models, self.options
        free = [table for table in tables if table.id not in stopped]
        done, reasons = dict[str, TableDone](), list[str]()
        looked_at = [  # what comes for a table that is held must be kept too
            table
            for table in tables
            if table.id not in stopped
            or (
                not options.dry_run
                and any(models.contracts[name].key in report.live for name in table.sources)
            )
        ]

        def results_after(error: BaseException) -> list[LoadedTable]:
            """The tables that were not reached fail with the wave, if it can say why."""
            rest = free if isinstance(error, HopcatError) else []
            failed = {table.id: TableDone.of(models, table, "FAILED", str(error)) for table in rest}
            return [self._recorded(table_done) for table_done in (failed | stopped | done).values()]

        with given_or_open(self.ops, models.project) as ops, ExitStack() as stack:
            try:
                warehouses = stack.enter_context(open_update(models, looked_at, options, self.home))
            except HopcatError as error:
                if not options.dry_run:
                    with suppress(HopcatError):
                        loads.record_failure(ops, models.name, results_after(error), options.execution_id)
                raise
            load_id, load_date = "", warehouses.clock.moment
            if not options.dry_run:
                load_id = loads.start_load(
                    ops, group=models.name, load_date=load_date,
                    execution_id=options.execution_id, harvest_run_id=report.harvest_run_id,
                )  # fmt: skip
            try:
                yield Started(load_id, load_date, tables)
                for table in (table for table in tables if table.id in stopped):
                    yield done.setdefault(table.id, stopped[table.id])
                warehouses.plan(free, report.live)
                for event in self._apply(warehouses, looked_at, report, load_id):
                    if isinstance(event, TableDone):
                        done[event.table.id] = event
                    reasons += event.reasons if isinstance(event, QualityReport) else ()
                    yield event
                read = warehouses.finish()
            except BaseException as error:
                status = "FAILED" if isinstance(error, Exception) else "INTERRUPTED"
                if load_id:
                    with suppress(HopcatError):
                        loads.finish_load(ops, load_id, status, results_after(error))
                raise
            results = [done[table.id] for table in tables]
            ending = outcome([table_done.result for table_done in results])
            if load_id:
                loads.finish_load(ops, load_id, ending, list(map(self._recorded, results)), read)
        reasons += _load_reasons(
            [done[table.id] for table in free if done[table.id].result.held_by != "quality"]
        )
        return Finished(
            ending == "SUCCESS", ending, load_id, load_date, results, self._publish(done), reasons, read
        )

    def _apply(
        self, warehouses: Update, tables: list[Table], report: GateReport, load_id: str
    ) -> Iterator[Event]:
        """Take in the deliveries of these tables, measure them, and load those that are planned."""
        options, rules = self.options, SourceRules(self.models)
        free = [plan.table for plan in warehouses.plans.values()] if options.load else []
        if load_id or (free and "rows" in options.preview):
            drifted = {finding.source for finding in report.failing}
            with given_or_open(self.ops, self.models.project) as ops:
                wishes = Wishes(drifted, rules.fields, erasures.erased_keys(ops))
            warehouses.receive(tables, wishes, load_id)
            yield Received(warehouses.reads())
            if free:
                yield (
                    measured := self._measure("source", free, delivered=rules.latest(warehouses.received()))
                )
                warehouses.judge(rules.verdicts(measured))
                unfit = [table for table in free if table.id in measured.held]
                warehouses.withhold(unfit)
                yield from (self._stopped(table, measured.held[table.id], "quality") for table in unfit)
        go = warehouses.preview if options.dry_run else warehouses.load
        yield from map(_with_cause, chain(warehouses.obstacles(), go(report.hold, rules.vet)))

    def _recorded(self, done: TableDone) -> LoadedTable:
        """A table of which only the DDL ran is no more up to date than before."""
        prepared = done.ok and not self.options.load
        return structs.replace(done.result, status=loads.PREPARED) if prepared else done.result

    def _publish(self, done: Mapping[str, TableDone]) -> list[str]:
        """Each model of which some tables loaded and none failed."""
        if self.options.dry_run or not self.options.publish:
            return []
        from hopcat_core.publish import publish

        layouts = {id_: outcome.layout for id_, outcome in done.items() if outcome.layout}
        states = {
            model: {done[t.id].ok for t in model.tables if t.id in done} for model in self.models.models
        }
        good = [model for model, oks in states.items() if oks == {True}]
        if not good:
            return []
        named = self.options.publish_to
        return publish(
            self.models, good, layouts, open_catalog(self.models.project, named) if named else None
        )


def _with_cause(done: TableDone) -> TableDone:
    """What the warehouse itself holds, it holds for its content."""
    if done.result.status != "HELD":
        return done
    return replace(done, result=structs.replace(done.result, held_by="content", held_for=done.held_for))


def _load_reasons(tables: Sequence[TableDone]) -> list[str]:
    """Each failure, and the first hold for each source."""
    first = {done.held_for: done for done in reversed(tables) if done.result.status == "HELD"}
    telling = [done for done in tables if done.result.status == "FAILED" or first.get(done.held_for) is done]
    return [f"{done.table.name}: {done.result.message}" for done in telling]


def update(models: ModelSet, options: UpdateOptions | None = None) -> Iterator[Event]:
    """Gate on the live sources, measure, load and measure again. It runs as the events are read."""
    return Wave(models, options or UpdateOptions()).update()


def run_wave(models: ModelSet, options: UpdateOptions | None = None) -> Iterator[Event]:
    """Harvest, gate, measure, load and measure again. Nothing happens until the events are read."""
    return Wave(models, options or UpdateOptions()).run()
