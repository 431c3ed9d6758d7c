"""`hopcat update`, and how a wave's events are printed."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click

from hopcat_core.base.dates import parse_moment
from hopcat_core.base.report import COLOURS
from hopcat_core.base.text import counted, first_few, when
from hopcat_core.cli.gate import print_gate
from hopcat_core.cli.harvest import F, history_database, history_schema
from hopcat_core.cli.output import Command, current_project, progress, say, show, table
from hopcat_core.cli.plan import print_plan
from hopcat_core.exports.load_report import by_message, load_section, write_load_report
from hopcat_core.exports.openlineage import observed
from hopcat_core.gate import GateOptions, GateReport
from hopcat_core.harvest import RUN_ID_VARIABLE, HarvestRun
from hopcat_core.models import Layer, ModelSet
from hopcat_core.ops import Ops, open_ops
from hopcat_core.ops.loads import SourceRead
from hopcat_core.plan import Plan
from hopcat_core.quality import QualityReport
from hopcat_core.warehouse.plan.steps import AddColumn, Rebuild, Widen
from hopcat_core.wave import (
    Checked,
    DoubtfulLoadDate,
    Event,
    Finished,
    Started,
    TableDone,
    UpdateOptions,
    Wave,
)
from hopcat_core.workspace import load_group

_STOPPED = ("HELD", "SKIPPED")
_LISTED_STOPS = 20
"""A hold of the whole wave would otherwise list every table."""

_load_date = click.option(
    "--load-date",
    metavar="T",
    callback=lambda _, __, text: None if text is None else parse_moment(text),
    help="Such as 2024-01-31 or '2024-01-31 23:00'. By default now.",
)


def guard_options(command: F) -> F:
    """The load date, and the options that say what becomes of a doubtful date or delivery."""
    allow = click.option(
        "--allow-load-date", is_flag=True, help="Take a load date in the future, or before the last load's."
    )
    confirm = click.option(
        "--confirm",
        multiple=True,
        metavar="SOURCE",
        help="Load its delivery, however much it deletes or empties.",
    )
    discard = click.option(
        "--discard", multiple=True, metavar="SOURCE", help="Give up its oldest waiting delivery."
    )
    full_read = click.option(
        "--full-read", is_flag=True, help="Read every row, and compare every table in full."
    )
    return _load_date(allow(confirm(discard(full_read(command)))))


def settled(models: ModelSet, options: UpdateOptions, ops: Ops | None = None) -> UpdateOptions:
    """The options, once the wave's guards take them. On a terminal, a doubtful load date is a question."""
    try:
        Wave(models, options, ops=ops).guard()
    except DoubtfulLoadDate as error:
        if not sys.stdin.isatty():
            raise
        say(error.doubt, fg="yellow")
        click.confirm("Load with it?", abort=True, err=True)
        return replace(options, allow_load_date=True)
    return options


@click.command(cls=Command)
@click.argument("group", required=False)
@guard_options
@click.option("--model", "models", multiple=True, metavar="PATH", help="Only this model, by path or name.")
@click.option(
    "--layer", "layers", multiple=True, type=click.Choice(get_args(Layer), False), help="Only this layer."
)
@click.option("--table", "tables", multiple=True, metavar="NAME", help="Only this table.")
@click.option(
    "--source-group", default="", metavar="TAG", help="Load the vault only from sources with this group tag."
)
@click.option("--adopt", multiple=True, metavar="TABLE", help="Its rows agree with its changed model; go on.")
@click.option("--dry-run", is_flag=True, help="Show the plan with its SQL, and write nothing.")
@click.option(
    "--ddl",
    type=click.Choice(["apply", "fail", "skip", "convert"]),
    default="apply",
    help="What to do when a table needs DDL. `convert` also changes the kind of columns.",
)
@click.option("--load/--no-load", default=True, help="With --no-load, only the DDL runs.")
@click.option(
    "--ghost-rows/--no-ghost-rows", default=True, help="Add the ghost rows that the models ask for."
)
@click.option("--publish/--no-publish", default=True, help="Write layouts and lineage to the catalog.")
@click.option(
    "--publish-to", default="", metavar="NAME", help="Publish to this catalog instead of the group's."
)
@click.option("--catalog", metavar="NAME", help="Read contracts from this catalog instead of the group's.")
@click.option("--strict", is_flag=True, help="Stop on the model check's warnings too.")
@click.option(
    "--run", "run_id", metavar="ID", help=f"Gate on this harvest. By default {RUN_ID_VARIABLE}, else live."
)
@click.option(
    "--report", type=click.Path(file_okay=False, path_type=Path), help="A folder for the load report."
)
@history_database
@history_schema
def update(
    group: str | None, catalog: str | None, run_id: str | None, report: Path | None,
    history_database: str | None, history_schema: str | None, **options: Any,
) -> None:  # fmt: skip
    """Gate, measure, check, load and publish a group, without Dagster. Exits 1 unless every table loads."""
    project = current_project()
    models = load_group(project, group, catalog=catalog, also=options["models"])
    gate_options = GateOptions(harvest_run_id=run_id or project.variables.get(RUN_ID_VARIABLE) or "")
    with open_ops(project, history_database, history_schema) as ops:
        stream = Wave(models, settled(models, UpdateOptions(**options), ops), gate_options, ops).update()
        with progress("Checking the sources") as tell:
            follower = Follower(tell)
            for event in stream if options["dry_run"] else observed(models, stream):
                follower(event)
    events = follower.events
    finished = events[-1]
    assert isinstance(finished, Finished)
    for path in write_load_report(models.name, finished, report) if report else ():
        say(f"Wrote {path}")
    if options["dry_run"]:
        plan = Plan.of(models, events)
        show(wave_document(events) | {"plan": plan}, lambda: print_plan(plan), ok=plan.passed)
    else:
        show(wave_document(events), lambda: print_wave(events), ok=finished.passed)


class Follower:
    """Keeps a wave's events, and tells how far it is."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self.tell = tell
        self.events: list[Event] = []
        self._total = self._done = 0

    def __call__(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, Checked):
            self.tell("Waiting for the warehouse")
        elif isinstance(event, Started):
            self._total = len(event.tables)
            self.tell("Reading the sources")
        elif isinstance(event, TableDone):
            self._done += 1
            self.tell(f"{self._done} of {self._total} tables, last {event.table.name}")


def wave_document(events: Iterable[Event]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for event in events:
        match event:
            case HarvestRun():
                document["harvest"] = event.document()
            case GateReport():
                document["gate"] = event.document()
            case QualityReport() if event.subjects:
                document.setdefault("quality", []).append(event)
            case Checked():
                document["problems"] = event.problems
            case Finished():
                document = {
                    **{
                        key: getattr(event, key)
                        for key in (
                            "passed",
                            "status",
                            "load_id",
                            "load_date",
                            "published",
                            "reasons",
                            "sources",
                        )
                    },
                    "tables": [done.result for done in event.tables],
                    "sql": {
                        done.table.id: done.sql for done in event.tables if done.result.status == "PLANNED"
                    },
                    **document,
                }
    return document


def print_wave(events: Iterable[Event]) -> None:
    for event in events:
        match event:
            case GateReport():
                print_gate(event)
            case QualityReport():
                for finding in event.findings:
                    words = f"{finding.severity} quality of {finding.where}: {finding.message}"
                    say(words, fg=COLOURS.get(finding.severity))
            case Checked():
                for problem in event.problems:
                    where = ": ".join(filter(None, (problem.model, problem.table)))
                    say(
                        f"{problem.severity.upper()} {where}: {problem.message}",
                        fg="red" if problem.severity == "error" else "yellow",
                    )
            case Finished():
                _print_tables(event)


def _print_tables(finished: Finished) -> None:
    """Only the tables that changed, or did not load."""
    for done in finished.tables:
        for step in (
            step for step in done.steps if done.ok and isinstance(step, AddColumn | Widen | Rebuild)
        ):
            say(f"{done.table.name}: {step}")
    stopped = [done.table.id for done in finished.tables if done.result.status in _STOPPED]
    unlisted = set(stopped[_LISTED_STOPS:])
    section = load_section(done for done in finished.tables if done.is_news and done.table.id not in unlisted)
    if section.rows:
        say()
        rows = (row if row[2] == "LOADED" else (*row[:3], *[None] * 5) for row in section.rows)
        table(section.headers, rows)
    if unlisted:
        say(f"And {counted(len(unlisted), 'more table')}, held or skipped. `hopcat status --all` lists them.")
    told = set[str]()
    for done in finished.tables:
        result = done.result
        if result.held_by in ("content", "quality") and result.held_for not in told:  # the gate told the rest
            told.add(result.held_for)
            say(f"{done.table.name}: {result.message}", fg="yellow")
    tried = (done for done in finished.tables if done.result.status not in _STOPPED)
    for message, tables in by_message(tried).items():
        names = first_few([done.table.name for done in tables], 5)
        say(f"{names}: {message}", fg=None if tables[0].ok else "red")
    for read in finished.sources:
        if words := " ".join(filter(None, (read.message, _left_over(read)))):
            say(f"{read.name}: {words}", fg="yellow")
    say(finished.summary, fg="green" if finished.passed else "red", bold=True)


def _left_over(read: SourceRead) -> str:
    words = [f"Rows set aside in hopcat_rejected: {read.rows_rejected:,}."] if read.rows_rejected else []
    if read.waiting:
        since = when(datetime.fromisoformat(read.waiting_since))
        words.append(f"Deliveries waiting: {read.waiting:,}, the oldest of {since}.")
    return " ".join(words)
