"""Decide whether drift allows a load, and which tables it holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Record
from hopcat_core.gate import compare
from hopcat_core.gate.findings import Finding, Judge
from hopcat_core.harvest import RUN_ID_VARIABLE, HarvestRun
from hopcat_core.harvest.compare import Comparison
from hopcat_core.harvest.run import Discover
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import Ops, given_or_open, harvests, now
from hopcat_core.project.controls import GateSettings, Hold, Policy, overridden

Mode = Literal["live-source", "harvest-run", "working-vs-version", "version-vs-version"]
_ORDER = ("BLOCKING", "WARNING", "INFO")
_FAILING = {
    **dict.fromkeys(("blocking", "FAIL_ON_BLOCKING"), _ORDER[:1]),
    **dict.fromkeys(("warnings", "FAIL_ON_WARNINGS"), _ORDER[:2]),
}


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    """What is None comes from the group's `gate` settings."""

    mode: Mode | None = None
    """By default `harvest-run` when given a harvest or its id, else `live-source`. Only those two look
    at sources, so only they can vouch for a load."""
    harvest_run_id: str = ""
    """For `harvest-run`. By default DV_SCHEMA_HARVEST_RUN_ID, else the group's latest."""
    source_group: str = ""
    """Only the sources that a load of this record source group reads."""
    history_database: str | None = None
    history_schema: str | None = None
    baseline: str | None = None
    target_version: str = ""
    """For `version-vs-version`."""
    fail_on: Policy | None = None
    hold: Hold | None = None
    max_harvest_hours: float | None = None
    target_models: bool | None = None
    target_databases: bool | None = None
    expect_table_creation: bool | None = None


class GateReport(msgspec.Struct, frozen=True, kw_only=True):
    group: str
    mode: Mode
    passed: bool
    status: Literal["PASS", "WARNING", "CRITICAL_BLOCKED"]
    fail_on: Policy
    hold: Hold
    baseline: str
    harvest_run_id: str
    checked_at: datetime
    sources: list[str]
    """The record keys that were judged."""
    findings: list[Finding]
    """The most severe first."""
    acknowledged: list[Finding]
    held: dict[str, str]
    """By table id, why it may not load."""
    live: dict[str, Layout]
    """By record key, what was discovered."""
    notes: list[str]

    def fails(self, finding: Finding) -> bool:
        return finding.final or (not finding.advisory and finding.severity in _FAILING.get(self.fail_on, ()))

    def document(self) -> dict[str, Any]:
        """Without the layouts, for JSON."""
        return {name: value for name, value in msgspec.structs.asdict(self).items() if name != "live"}


def gate(
    models: ModelSet,
    options: GateOptions = GateOptions(),
    *,
    harvest: HarvestRun | None = None,
    tables: Iterable[Table] | None = None,
    ops: Ops | None = None,
    discover: Discover = sources.discover,
) -> GateReport:
    """Judge the group's sources, or only those that `tables` are made from. Nothing is written."""
    settings = overridden(models.group.gate, options)
    settings = replace(settings, baseline=settings.baseline.strip())
    mode = _mode(options, settings, harvest)
    chosen = None if tables is None else list(tables)
    records = _judged(models, chosen, options.source_group)
    place = (options.history_database, options.history_schema)
    judge, comparison = Judge(models), Comparison(models, ops, *place)
    live: dict[str, Layout] = {}
    if mode == "live-source":
        seen = discover(models.project, list(records.values()))
        live = {key: each.layout for key, each in seen.items() if each.layout}
        found = compare.against_contracts(judge, comparison, records, seen, settings.baseline)
    elif mode == "harvest-run":
        if harvest is None:
            run_id = options.harvest_run_id or models.project.variables.get(RUN_ID_VARIABLE)
            with given_or_open(ops, models.project, *place) as history:
                harvest = harvests.read_run(history, harvests.find_run(history, run_id, models.name))
            judge.run_id = harvest.harvest_run_id
        elif harvest.sequence:
            judge.run_id = harvest.harvest_run_id
        live = {key: layout for key, layout in harvest.layouts.items() if key in records}
        found = compare.from_harvest(judge, comparison, records, harvest, settings)
    else:
        found = compare.between_versions(judge, records, settings.baseline, options.target_version)
    everything = [*found, *_targets(judge, settings, chosen)]
    findings, acknowledged = _weighed(models, settings, everything, records)
    report = GateReport(
        group=models.name,
        mode=mode,
        passed=True,
        status="WARNING" if any(each.severity != "INFO" for each in findings) else "PASS",
        fail_on=settings.fail_on,
        hold=settings.hold,
        baseline=settings.baseline,
        harvest_run_id=harvest.harvest_run_id if harvest else "",
        checked_at=now(),
        sources=list(records),
        findings=findings,
        acknowledged=acknowledged,
        held={},
        live=live,
        notes=comparison.notes,
    )
    if failing := list(filter(report.fails, findings)):
        return replace(report, passed=False, status="CRITICAL_BLOCKED", held=_held(models, settings, failing))
    return report


def _judged(models: ModelSet, tables: Sequence[Table] | None, tag: str) -> dict[str, Record]:
    records = models.sources if tables is None else models.sources_of(tables)
    if not tag:
        return records
    if tag not in (known := {record.source.group or "" for record in models.sources.values()}):
        raise ProjectError(unknown("record source group", tag, known - {""}))
    loaded = (table for table in (models.tables if tables is None else tables) if table.managed)
    read = {models.contracts.record(name).key for table in loaded for name in models.read_by(table, tag)}
    return {key: record for key, record in records.items() if key in read or record.source.group == tag}


def _mode(options: GateOptions, settings: GateSettings, harvest: HarvestRun | None) -> Mode:
    stored = harvest or options.harvest_run_id
    mode: Mode = options.mode or (
        "harvest-run" if stored else "version-vs-version" if options.target_version else "live-source"
    )
    if stored and mode != "harvest-run":
        raise ProjectError(f"The mode {mode} uses no harvest. Leave out the mode or the harvest.")
    if mode.endswith("version") and not settings.baseline:
        raise ProjectError(f"The mode {mode} needs --baseline TAG. `hopcat catalog versions` lists them.")
    if bool(options.target_version) != (mode == "version-vs-version"):
        raise ProjectError("--target-version TAG and the mode version-vs-version go together.")
    return mode


def _targets(judge: Judge, settings: GateSettings, chosen: Sequence[Table] | None) -> Iterator[Finding]:
    if settings.target_models or settings.target_databases:
        from hopcat_core.gate import targets  # here, since it brings in lineage

        tables = judge.models.tables if chosen is None else chosen
        if settings.target_models:
            yield from targets.narrow_columns(judge, tables)
            yield from targets.lineage_drift(judge)
        if settings.target_databases:
            yield from targets.missing_ddl(judge, tables, settings.expect_table_creation)


def _weighed(
    models: ModelSet, settings: GateSettings, found: Sequence[Finding], records: Mapping[str, Record]
) -> tuple[list[Finding], list[Finding]]:
    """The findings that stand, at the group's severities, and those that are acknowledged."""
    standing, acknowledged, done = [], [], set()
    for finding in found:
        if (identity := (finding.source, finding.issue_id or str(finding))) in done:
            continue
        done.add(identity)
        sizes_only = finding.kind == "FIELD_TYPE_CHANGED" and finding.severity != "BLOCKING"
        if sizes_only and finding.direction != "changes kind" and not models.group.detailed_type_checking:
            continue
        if not finding.final and (severity := getattr(settings.severities, finding.kind.lower(), None)):
            finding = replace(finding, severity=severity)
        given = records[finding.source].validation_acknowledgements if finding.issue_id else []
        if comment := next((a.comment for a in given if a.issue_id == finding.issue_id and a.comment), None):
            acknowledged.append(replace(finding, acknowledgement=comment))
        else:
            standing.append(finding)
    return sorted(standing, key=lambda each: _ORDER.index(each.severity)), acknowledged


def _held(models: ModelSet, settings: GateSettings, failing: Sequence[Finding]) -> dict[str, str]:
    reasons: dict[str, str] = {}
    for finding in failing:
        for reach in finding.impact:
            reasons.setdefault(reach.table, str(finding))
    everywhere = next((each for each in failing if each.final and not each.source), None)
    held: dict[str, str] = {}
    for table in models.tables:
        inherited = (held[each.id] for each in models.upstream(table) if each.id in held)
        if reason := reasons.get(table.id) or next(inherited, None):
            held[table.id] = reason
    if everywhere or settings.hold == "wave":
        reason = f"The wave is held by {everywhere or failing[0]}"
        return {table.id: held.get(table.id, reason) for table in models.tables}
    return held
