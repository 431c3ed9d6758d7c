"""Decide whether drift allows a load, and which tables it holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract
from hopcat_core.gate import compare, words
from hopcat_core.gate.findings import Finding, Judge
from hopcat_core.gate.holds import held_tables
from hopcat_core.gate.shared import acknowledging_ids, with_other_groups, with_warnings
from hopcat_core.harvest import RUN_ID_VARIABLE, HarvestRun
from hopcat_core.harvest.compare import Comparison
from hopcat_core.harvest.run import Discover
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import Ops, given_or_open, harvests, looks, now
from hopcat_core.project.controls import GateSettings, Hold, Policy, overridden
from hopcat_core.sources import Discovery
from hopcat_core.workspace import load_group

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
    record: bool = True
    """Keep what a live look finds, so that the status follows it. Nothing else is ever written."""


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
    """By table id: what changed, and why the table may not load."""
    live: dict[str, Layout]
    """By record key, what was discovered."""
    notes: list[str]

    def fails(self, finding: Finding) -> bool:
        return finding.final or (not finding.advisory and finding.severity in _FAILING.get(self.fail_on, ()))

    @property
    def failing(self) -> list[Finding]:
        return list(filter(self.fails, self.findings))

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
    """Judge the group's sources, or only those that `tables` are made from.

    The verdict is the group's own. A finding's reach and fix speak for every group that reads its contract.
    """
    settings = _settings(models, options)
    mode = _mode(options, settings, harvest)
    chosen = None if tables is None else list(tables)
    contracts = _judged(models, chosen, options.source_group)
    place = (options.history_database, options.history_schema)
    judge, comparison = Judge(models), Comparison(models, ops, *place)
    seen: Mapping[str, Discovery] = {}
    taken: Iterable[looks.Look] | None = None
    if mode == "live-source":
        seen = discover(models.project, list(contracts.values()))
        taken = (
            looks.of_discovery(models.contracts.holder(r).name, r, seen[r.key]) for r in contracts.values()
        )
        found = compare.against_contracts(judge, comparison, contracts, seen, settings.baseline)
    elif mode == "harvest-run":
        if harvest is None:
            run_id = options.harvest_run_id or models.project.variables.get(RUN_ID_VARIABLE)
            with given_or_open(ops, models.project, *place) as history:
                harvest = harvests.read_run(history, harvests.find_run(history, run_id, models.name))
            judge.run_id = harvest.harvest_run_id
        elif harvest.sequence:
            judge.run_id = harvest.harvest_run_id
        seen = {key: look for key, look in compare.as_discovered(harvest).items() if key in contracts}
        found = compare.from_harvest(judge, comparison, contracts, harvest, settings)
    else:
        found = compare.between_versions(judge, contracts, settings.baseline, options.target_version)
    everything = [*found, *_targets(judge, settings, chosen)]
    if taken and options.record and (ops or models.group.harvest.history):
        try:
            with given_or_open(ops, models.project, *place) as history:
                looks.store_looks(history, taken)
        except (HopcatError, OSError) as error:
            comparison.notes.append(f"`hopcat status` will not know of this look. {error}")
    report = replace(
        _verdict(models, settings, contracts, everything),
        mode=mode,
        harvest_run_id=harvest.harvest_run_id if harvest else "",
        live={key: look.layout for key, look in seen.items() if look.layout},
        notes=comparison.notes,
    )
    return _for_all_groups(models, report, seen, judge.run_id, ops)


def judge_looks(
    models: ModelSet, seen: Mapping[str, Discovery], run_ids: Mapping[str, str], ops: Ops | None
) -> GateReport:
    """What this group's gate alone says of looks that were taken already. It opens only the history.

    `seen` may leave sources out. `run_ids` has the stored harvest of each look, for the fixes to name.
    """
    settings = _settings(models, GateOptions(target_databases=False))
    contracts = {key: contract for key, contract in models.sources.items() if key in seen}
    by_run: dict[str, dict[str, Contract]] = {}
    for key, contract in contracts.items():
        by_run.setdefault(run_ids.get(key, ""), {})[key] = contract
    judge, comparison, found = Judge(models), Comparison(models, ops), list[Finding]()
    for run_id, of_run in by_run.items():
        judge.run_id = run_id
        found += compare.against_contracts(judge, comparison, of_run, seen, settings.baseline)
    return _verdict(models, settings, contracts, [*found, *_targets(judge, settings, None)])


def _settings(models: ModelSet, options: GateOptions) -> GateSettings:
    settings = overridden(models.group.gate, options)
    return replace(settings, baseline=settings.baseline.strip())


def _verdict(
    models: ModelSet, settings: GateSettings, contracts: Mapping[str, Contract], found: Sequence[Finding]
) -> GateReport:
    findings, acknowledged = _weighed(models, settings, found, contracts)
    report = GateReport(
        group=models.name,
        mode="live-source",
        passed=True,
        status="WARNING" if any(finding.severity != "INFO" for finding in findings) else "PASS",
        fail_on=settings.fail_on,
        hold=settings.hold,
        baseline=settings.baseline,
        harvest_run_id="",
        checked_at=now(),
        sources=list(contracts),
        findings=findings,
        acknowledged=acknowledged,
        held={},
        live={},
        notes=[],
    )
    if not report.failing:
        return report
    held = {table: why.reason for table, why in held_tables(models, report.failing, report.hold).items()}
    return replace(report, passed=False, status="CRITICAL_BLOCKED", held=held)


def _for_all_groups(
    models: ModelSet, report: GateReport, seen: Mapping[str, Discovery], run_id: str, ops: Ops | None
) -> GateReport:
    drifted = {f.source for f in report.findings if f.source in seen and seen[f.source].layout}
    if not drifted:
        return report
    theirs: dict[str, list[Finding]] = {}
    for name in models.project.config.groups:
        if name == models.name:
            continue
        try:
            other = load_group(models.project, name)
            shared = {key: seen[key] for key in drifted if other.sources.get(key) == models.sources[key]}
            if shared:
                judged = judge_looks(other, shared, dict.fromkeys(shared, run_id), ops)
                theirs[name] = [*judged.findings, *judged.acknowledged]
        except HopcatError:
            report.notes.append(words.may_read(name))
    findings = with_other_groups(report.findings, theirs)
    return replace(report, findings=with_warnings(findings, with_other_groups(report.acknowledged, theirs)))


def _judged(models: ModelSet, tables: Sequence[Table] | None, tag: str) -> dict[str, Contract]:
    contracts = models.sources if tables is None else models.sources_of(tables)
    if not tag:
        return contracts
    if tag not in (known := {contract.source_group for contract in models.sources.values()}):
        raise ProjectError(unknown("record source group", tag, known - {""}))
    loaded = (table for table in (models.tables if tables is None else tables) if table.managed)
    read = {models.contracts[name].key for table in loaded for name in models.read_by(table, tag)}
    return {
        key: contract for key, contract in contracts.items() if key in read or contract.source_group == tag
    }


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
    models: ModelSet, settings: GateSettings, found: Sequence[Finding], contracts: Mapping[str, Contract]
) -> tuple[list[Finding], list[Finding]]:
    """The findings that stand, at the group's severities, and those that are acknowledged."""
    standing, acknowledged, done, here = [], [], set(), models.project.environment
    for finding in found:
        if (identity := (finding.source, finding.issue_id or str(finding))) in done:
            continue
        done.add(identity)
        finding = replace(finding, advice=here.advice(finding.advice), fix=here.command(finding.fix))
        sizes_only = finding.kind == "FIELD_TYPE_CHANGED" and finding.severity != "BLOCKING"
        if sizes_only and finding.direction != "changes kind" and not models.group.detailed_type_checking:
            continue
        if not finding.final and (severity := getattr(settings.severities, finding.kind.lower(), None)):
            finding = replace(finding, severity=severity)
        given = contracts[finding.source].acknowledgements if finding.issue_id else []
        ids = acknowledging_ids(finding)
        if comment := next((a.comment for a in given if a.issue_id in ids and a.comment), None):
            acknowledged.append(replace(finding, acknowledgement=comment))
        else:
            standing.append(finding)
    return sorted(standing, key=lambda finding: _ORDER.index(finding.severity)), acknowledged
