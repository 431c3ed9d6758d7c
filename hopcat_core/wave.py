"""A group's wave, as a stream of typed events.

    harvest ─► gate ─► source quality ─► update: check, DV, BV, DM, publish ─► target quality

Harvest observes, the gate decides, quality measures, update loads.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from typing import Literal

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import open_catalog
from hopcat_core.gate import GateOptions, GateReport, check, gate
from hopcat_core.harvest import HarvestOptions, HarvestRun, harvest
from hopcat_core.harvest.run import Discover
from hopcat_core.lineage import build_lineage
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.check import Problem
from hopcat_core.models.layout import TargetColumn
from hopcat_core.ops import Ops, given_or_open, loads
from hopcat_core.publish import publish
from hopcat_core.quality import QualityReport, measure
from hopcat_core.warehouse import TableDone, UpdateOptions, open_update, select_tables

__all__ = [
    "Checked",
    "Event",
    "Finished",
    "Started",
    "TableDone",
    "UpdateOptions",
    "Wave",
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
class Finished:
    """Always the last event."""

    passed: bool
    status: Literal["SUCCESS", "PARTIAL", "HELD", "FAILED"]
    load_id: str
    """Empty for a dry run."""
    load_date: datetime
    tables: list[TableDone]
    published: list[str]
    """The keys of the catalog records that changed."""


Event = HarvestRun | GateReport | QualityReport | Checked | Started | TableDone | Finished


@dataclass
class Wave:
    models: ModelSet
    options: UpdateOptions = field(default_factory=UpdateOptions)
    gate_options: GateOptions = field(default_factory=GateOptions)
    ops: Ops | None = None
    discover: Discover = sources.discover

    def run(self, harvest_options: HarvestOptions | None = None) -> Iterator[Event]:
        """The whole wave. Each source is discovered once."""
        check_connections(self.models)
        select_tables(self.models, self.options)  # a wrong selection records nothing
        given = replace(harvest_options or HarvestOptions(), workflow_execution_id=self.options.execution_id)
        run = harvest(self.models, given, ops=self.ops, discover=self.discover)
        yield run
        yield from self.update(run, quality=True)

    def update(self, run: HarvestRun | None = None, *, quality: bool = False) -> Iterator[Event]:
        """Gate on `run`, else on the live sources. Then check, load and publish."""
        models, tables = self.models, select_tables(self.models, self.options)
        report = self._gate(run, tables)
        yield report
        held = dict(report.held)
        passed = report.passed or (bool(self.options.tables) and not any(each.id in held for each in tables))
        passed = passed and (run is None or run.passed)

        def free() -> list[Table]:
            return [table for table in tables if table.id not in held]

        if quality and free():
            measured = measure(
                models, "source", tables=free(), ops=self.ops, execution_id=self.options.execution_id
            )
            yield measured
            passed, held = passed and measured.passed, measured.held | held
        if free():
            checked = self._check(report.live, free())
            yield checked
            if not checked.passed:
                stopped = {table.id: "The model check failed." for table in self._stopped_by(checked, tables)}
                passed, held = False, stopped | held

        finished = yield from self._load(tables, held, report)
        if (
            quality
            and not self.options.dry_run
            and (loaded := [each.table for each in finished.tables if each.ok])
        ):
            execution_id = self.options.execution_id
            measured = measure(
                models,
                "target",
                tables=loaded,
                ops=self.ops,
                load_id=finished.load_id,
                execution_id=execution_id,
            )
            yield measured
            passed = passed and measured.passed
        yield replace(finished, passed=passed and finished.passed)

    def _gate(self, run: HarvestRun | None, tables: list[Table]) -> GateReport:
        options = self.gate_options
        if options.target_version or (options.mode or "").endswith("version"):
            raise ProjectError(
                "A comparison of catalog versions looks at no source, so it cannot gate a load."
            )
        if self._holds_wave:  # picking a table does not free it from its wave
            tables = select_tables(self.models, replace(self.options, tables=()))
        options = replace(options, source_group=self.options.source_group)
        return gate(self.models, options, harvest=run, tables=tables, ops=self.ops, discover=self.discover)

    @property
    def _holds_wave(self) -> bool:
        return (self.gate_options.hold or self.models.group.gate.hold) == "wave"

    def _stopped_by(self, checked: Checked, tables: list[Table]) -> list[Table]:
        named = {each.table for each in checked.problems if each.severity == "error" or self.options.strict}
        if self._holds_wave or "" in named:
            return tables
        return self.models.with_downstream(table for table in tables if table.name in named)

    def _check(self, live: Mapping[str, Layout], tables: list[Table]) -> Checked:
        left_out = {table.name for table in self.models.tables if table.managed} - {
            table.name for table in tables
        }
        problems = [each for each in check(self.models, live, tables) if each.table not in left_out]
        return Checked(
            problems, not any(each.severity == "error" or self.options.strict for each in problems)
        )

    def _load(
        self, tables: list[Table], held: Mapping[str, str], report: GateReport
    ) -> Generator[Event, None, Finished]:
        models, options = self.models, self.options
        free = [table for table in tables if table.id not in held]
        done: dict[str, TableDone] = {}
        lineage = cache(lambda: build_lineage(models))

        def planned(table: Table) -> Sequence[TargetColumn]:
            return lineage().columns(table)

        with (
            open_update(models, free, options, planned) as warehouses,
            given_or_open(self.ops, models.project) as ops,
        ):
            load_id, load_date = "", warehouses.clock.moment
            if not options.dry_run:
                load_id = loads.start_load(
                    ops, group=models.name, load_date=load_date,
                    execution_id=options.execution_id, harvest_run_id=report.harvest_run_id,
                )  # fmt: skip
            try:
                yield Started(load_id, load_date, tables)
                for table in tables:
                    if table.id in held:
                        yield done.setdefault(
                            table.id,
                            TableDone.of(
                                models,
                                table,
                                "HELD" if table.id in report.held else "SKIPPED",
                                held[table.id],
                            ),
                        )
                for each in warehouses.load(free, report.live):
                    yield done.setdefault(each.table.id, each)
            except BaseException as error:
                status = "FAILED" if isinstance(error, Exception) else "INTERRUPTED"
                if load_id:
                    with suppress(HopcatError):
                        loads.finish_load(ops, load_id, status, [each.result for each in done.values()])
                raise
            results = [done[table.id] for table in tables]
            good = sum(each.ok for each in results)
            outcome: Literal["SUCCESS", "PARTIAL", "HELD", "FAILED"] = (
                "SUCCESS"
                if good == len(results)
                else "PARTIAL"
                if good
                else "HELD"
                if report.held and not free
                else "FAILED"
            )
            if load_id:
                loads.finish_load(ops, load_id, outcome, [each.result for each in results])
        return Finished(outcome == "SUCCESS", outcome, load_id, load_date, results, self._publish(done))

    def _publish(self, done: Mapping[str, TableDone]) -> list[str]:
        """Each model of which some tables loaded and none failed."""
        layouts = {id_: each.layout for id_, each in done.items() if each.layout}
        states = {
            model: {done[t.id].ok for t in model.tables if t.id in done} for model in self.models.models
        }
        good = [model for model, oks in states.items() if oks == {True}]
        if self.options.dry_run or not self.options.publish or not good:
            return []
        named = self.options.publish_to
        return publish(
            self.models, good, layouts, open_catalog(self.models.project, named) if named else None
        )


def check_connections(models: ModelSet) -> None:
    """Raise now for a connection that is unknown or lacks a variable, before anything is recorded."""
    tables = (
        each.physical_table for each in models.sources.values() if each.source.source_type == "DATABASE"
    )
    names = {table.database_meta_name for table in tables if table} | {
        t.target.connection for t in models.tables
    }
    for name in filter(None, names):
        models.project.connection(name)


def date_doubt(models: ModelSet, load_date: datetime, ops: Ops | None = None) -> str:
    """Why a load date may be a slip of the hand; empty if it looks right."""
    moment = load_date.replace(tzinfo=None)
    if moment > datetime.now() + timedelta(days=2):
        return f"The load date {load_date} is in the future. Until then, tables that get rows take no more."
    with given_or_open(ops, models.project) as history:
        recent = loads.latest_loads(history, models.name)
    last = next((each.load_date for each in recent if each.status in ("SUCCESS", "PARTIAL")), None)
    if last and moment < last.replace(tzinfo=None):
        return f"The load date {load_date} is before the last load's, {last}. Changes would be dated back."
    return ""


def update(models: ModelSet, options: UpdateOptions | None = None) -> Iterator[Event]:
    """Gate on the live sources, check, load and publish. Nothing happens until the events are read."""
    return Wave(models, options or UpdateOptions()).update()


def run_wave(models: ModelSet, options: UpdateOptions | None = None) -> Iterator[Event]:
    """Harvest, gate, measure, load and measure again. Nothing happens until the events are read."""
    return Wave(models, options or UpdateOptions()).run()
