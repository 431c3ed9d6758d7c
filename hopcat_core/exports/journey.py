"""A group from sources to outputs, with what history says of each stage. It runs nothing."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.text import counted, first_few
from hopcat_core.catalog.versions import list_versions
from hopcat_core.gate import GateOptions, GateReport, gate
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, harvests, loads, open_ops, quality
from hopcat_core.ops.harvest_run import HarvestRun
from hopcat_core.ops.loads import Load, LoadedTable
from hopcat_core.quality import Side, subjects

NEVER = "NEVER RUN"
RECENT_LOADS = 200
_WORST_FIRST = ("FAILED", "BLOCKING", "HELD", "INTERRUPTED", "WARNING", "RUNNING", NEVER, "OK")
_STATUS = {"LOADED": "OK", "SUCCESS": "OK", "SKIPPED": "HELD", "ERROR": "FAILED", "INFO": "OK"}
_LAYERS = {"dv": "Raw vault", "bv": "Business vault", "dm": "Dimensional"}


class Item(msgspec.Struct, frozen=True):
    name: str
    status: str = ""
    """Empty for what does not run."""
    detail: str = ""
    node: str = ""
    """Its id in the lineage graph."""
    when: datetime | None = None


class Stage(msgspec.Struct, frozen=True):
    name: str
    status: str
    """That of its worst item."""
    summary: str
    items: list[Item]


class Problem(msgspec.Struct, frozen=True):
    severity: str
    subject: str
    message: str
    node: str = ""
    column: str = ""
    cause: str = ""
    """An error's own words, which may quote the data."""
    advice: str = ""
    fix: str = ""
    """A shell command."""


class Journey(msgspec.Struct, frozen=True):
    project: str
    group: str
    stages: list[Stage]
    problems: list[Problem]


@dataclass
class _History:
    harvest: HarvestRun | None = None
    gate: GateReport | None = None
    """What the gate says of that harvest now, whatever its age."""
    load: Load | None = None
    tables: dict[str, tuple[Load, LoadedTable]] = field(default_factory=dict)
    """Each table's latest load."""
    measured: dict[str, tuple[quality.StoredRun, list[quality.Finding]]] = field(default_factory=dict)

    def read(self, models: ModelSet, ops: Ops) -> None:
        for summary in harvests.list_runs(ops, models.name, limit=1):
            self.harvest = harvests.read_run(ops, summary)
            offline = GateOptions(max_harvest_hours=math.inf, target_databases=False)
            self.gate = gate(models, offline, harvest=self.harvest, ops=ops)
        wanted = {table.id for table in models.tables if table.managed}
        recent = loads.latest_loads(ops, models.name, limit=RECENT_LOADS)
        self.load, self.tables = next(iter(recent), None), loads.latest_results(ops, recent, wanted)
        with quality.opened(models.project, models.group.quality, ops) as store:
            for side in ("source", "target"):
                if run := quality.latest_run(store, models.name, side):
                    self.measured[side] = run, quality.stored_findings(store, run.quality_run_id)


def journey(models: ModelSet) -> Journey:
    """History that cannot be read is one of the problems."""
    history, problems = _History(), list[Problem]()
    try:
        with open_ops(models.project) as ops:
            history.read(models, ops)
    except HopcatError as error:
        problems.append(
            Problem("WARNING", "history", "It cannot be read, so no run is shown.", cause=str(error))
        )
    drift = list(_drift(history.gate)) if history.gate else []
    group, project = models.group, models.project
    outputs = [
        Item(each, detail="connection") for each in sorted({t.target.connection for t in models.tables})
    ]
    outputs.append(Item(models.catalog.name, detail="catalog"))
    if project.config.openlineage.url or project.config.openlineage.folder:
        outputs.append(Item("OpenLineage", detail="run events"))
    if project.config.notify.webhook:
        outputs.append(Item("Webhook", detail="drift messages"))
    stages = [
        _stage("Sources", _sources(models, history, drift), "source"),
        _stage("Controls", _controls(models, history, drift)),
        *(_stage(name, _tables(models, history, layer), "table") for layer, name in _LAYERS.items()),
        _stage("Target quality", [_quality(models, history, "target")]),
        _stage("Orchestration", [
            _last_wave(history.load),
            Item("Harvest schedule", detail=group.schedules.harvest or "none"),
            Item("Wave schedule", detail=group.schedules.wave or "none"),
        ]),
        _stage("Outputs", outputs),
    ]  # fmt: skip
    problems += [*drift, *_load_problems(models, history), *_quality_problems(history)]
    problems.sort(key=lambda each: _WORST_FIRST.index(each.severity))
    return Journey(project.name, models.name, stages, problems)


def _worst(statuses: list[str]) -> str:
    return next((each for each in _WORST_FIRST if each in statuses), "")


def _stage(name: str, items: list[Item], noun: str = "") -> Stage:
    """With `noun`, the stage is many like things, and its summary counts them."""
    statuses = [item.status for item in items if item.status]
    odd = Counter(each for each in statuses if each != "OK" and len(set(statuses)) > 1)
    parts = [counted(len(items), noun), *(f"{n:,} {status.lower()}" for status, n in odd.items())]
    return Stage(name, _worst(statuses), ", ".join(parts) if noun else "", items)


def _drift(report: GateReport) -> Iterator[Problem]:
    for each in (finding for finding in report.findings if finding.severity != "INFO"):
        message = (
            "Field removed" if each.kind == "MAPPING_BROKEN" else each.kind.replace("_", " ").capitalize()
        )
        message += f" ({detail})." if (detail := each.cause or each.detail.rstrip(".")) else "."
        if reach := [table.name for table in each.impact]:
            message += f" It reaches {first_few(reach, 4)}."
        elif each.field:
            message += " Nothing reads it."
        severity = "WARNING" if each.final else each.severity  # a new harvest may well pass
        cause = each.detail if each.cause else ""
        yield Problem(severity, each.subject, message, each.source, each.field, cause, each.advice, each.fix)


def _sources(models: ModelSet, history: _History, drift: list[Problem]) -> list[Item]:
    statuses: dict[str, list[str]] = {}
    if history.harvest:
        statuses = {each.subject_key: ["OK"] for each in history.harvest.subjects}
    for problem in drift:
        statuses.setdefault(problem.node, []).append(problem.severity)
    items = []
    for key, record in models.sources.items():
        source = record.source
        model_file = source.composite_source_model_filename or source.json_source_model_filename or ""
        connection = record.physical_table.database_meta_name if record.physical_table else ""
        place = model_file.rpartition("/")[2] or connection
        detail = " · ".join(filter(None, (source.source_type.lower(), place)))
        items.append(Item(record.name, _worst(statuses.get(key, [NEVER])), detail, key))
    return items


def _controls(models: ModelSet, history: _History, drift: list[Problem]) -> list[Item]:
    harvest, verdict = Item("Harvest", NEVER), Item("Gate", NEVER)
    if (run := history.harvest) and (report := history.gate):
        detail = counted(run.change_count, "change") + f", {run.error_count} not seen" * bool(run.error_count)
        harvest = Item("Harvest", "FAILED" if run.error_count else "OK", detail, when=run.finished_at)
        if any(report.fails(each) and not each.final for each in report.findings):
            verdict = Item("Gate", "BLOCKING", f"holds {counted(len(report.held), 'table')}")
        else:
            verdict = Item(
                "Gate", "WARNING" if drift else "OK", "passes" if report.passed else "needs a new harvest"
            )
    tags = [each.tag for each in list_versions(models.catalog)]
    return [
        harvest,
        verdict,
        _quality(models, history, "source"),
        Item("Latest tag", detail=tags[-1] if tags else "none"),
    ]


def _quality(models: ModelSet, history: _History, side: Side) -> Item:
    name = "Source quality" if side == "source" else "Rules"
    if not (rules := sum(len(each.rules) for each in subjects(models, side))):
        return Item(name, detail="no rules" if side == "source" else "none")
    if side not in history.measured:
        return Item(name, NEVER, counted(rules, "rule"))
    run, findings = history.measured[side]
    alerts = "WARNING" if any(each.severity != "INFO" for each in findings) else "OK"
    detail = f"{counted(rules, 'rule')}, {run.finding_count} broken"
    return Item(name, alerts if run.success else "FAILED", detail, when=run.measured_at)


def _tables(models: ModelSet, history: _History, layer: str) -> list[Item]:
    items = []
    for table in (each for each in models.tables if each.layer == layer):
        if table.id in history.tables:
            load, last = history.tables[table.id]
            detail = table.kind if last.row_count is None else counted(last.row_count, "row")
            items.append(
                Item(table.name, _STATUS.get(last.status, last.status), detail, table.id, load.finished_at)
            )
        else:
            items.append(Item(table.name, NEVER if table.managed else "", table.kind, table.id))
    return items


def _last_wave(load: Load | None) -> Item:
    if load is None:
        return Item("Last load", NEVER)
    status = _STATUS.get(load.status, load.status if load.status in _WORST_FIRST else "FAILED")
    return Item("Last load", status, f"as of {load.load_date:%Y-%m-%d %H:%M}", when=load.started_at)


def _load_problems(models: ModelSet, history: _History) -> list[Problem]:
    last = [(table, history.tables[table.id][1]) for table in models.tables if table.id in history.tables]
    skipped = Counter(loaded.message for _, loaded in last if loaded.status == "SKIPPED")
    return [
        *(
            Problem("FAILED", table.name, "Its last load failed.", table.id, cause=loaded.message)
            for table, loaded in last
            if loaded.status == "FAILED"
        ),
        *(
            Problem("WARNING", counted(count, "table"), "Skipped in the last load.", cause=reason)
            for reason, count in skipped.items()
        ),
    ]


def _quality_problems(history: _History) -> list[Problem]:
    found = []
    for side, (run, findings) in history.measured.items():
        if run.infra_error_count:
            message = (
                f"{counted(run.infra_error_count, 'rule')} could not be measured; `hopcat quality` says why."
            )
            found.append(Problem("FAILED", f"{side} quality", message))
        found += [
            Problem(
                f.severity,
                ".".join(filter(None, (f.subject, f.field_name))),
                f"{f.rule_name}: {f.message}.",
                f.subject_key,
                f.field_name,
            )
            for f in findings
            if f.severity != "INFO"
        ]
    return found
