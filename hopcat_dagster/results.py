"""A wave's results as Dagster metadata."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.report import Section
from hopcat_core.base.secrets import redact
from hopcat_core.base.text import when
from hopcat_core.gate import GateReport, findings_section
from hopcat_core.harvest import HarvestRun, drift_section, timeline, timeline_section
from hopcat_core.ops import Ops, harvests
from hopcat_core.ops.loads import LoadedTable
from hopcat_core.quality import QualityReport
from hopcat_dagster.graph import slug

MAX_ROWS = 100
MAX_SQL = 20_000
Metadata = dict[str, Any]


def _table(section: Section, empty: str) -> dg.MarkdownMetadataValue:
    rows = section.rows[:MAX_ROWS]
    parts = (markdown.table(section.headers, rows) if rows else empty, markdown.escape(section.text))
    return dg.MetadataValue.md("\n\n".join(filter(None, parts)))


def of_harvest(run: HarvestRun, ops: Ops) -> Metadata:
    recent = [
        (when(each.finished_at), each.status, each.subject_count, each.change_count, each.harvest_run_id[:8])
        for each in harvests.list_runs(ops, run.resource_group_name, limit=10)
    ]
    headers = ("Finished (UTC)", "Status", "Sources", "Changes", "Run")
    return {
        "harvest_run_id": run.harvest_run_id,
        "status": run.status,
        "baseline": run.expected_baseline,
        "sources": run.subject_count,
        "not looked at": run.error_count,
        "runs": _table(Section(headers=headers, rows=recent), "History is off."),
    }


def of_drift(run: HarvestRun) -> Metadata:
    return {
        "changes": _table(drift_section(run, MAX_ROWS), "Every source matches its contract."),
        "change count": run.change_count,
        "blocking": sum(change.severity == "BLOCKING" for change in run.changes) + run.error_count,
        "harvest_run_id": run.harvest_run_id,
    }


def of_contract(key: str, ops: Ops) -> Metadata:
    """It changes only with the drift. The timeline's six columns are too many for the UI's narrow cell."""
    rows = [
        (f"{kind} {field or ''}", detail, since, outcome)
        for kind, field, detail, _, since, outcome in timeline_section(timeline(ops, key), 20).rows
    ]
    narrow = Section(headers=("Change", "Detail", "First seen", "Outcome"), rows=rows)
    return {"drift timeline": _table(narrow, "It has never drifted.")}


def is_shown(event: dg.EventLogEntry | None, version: str, metadata: Metadata) -> bool:
    """Whether an asset's last event has this version and metadata already."""
    last = event.asset_materialization if event else None
    return bool(
        last and (last.tags or {}).get("dagster/data_version") == version and last.metadata == metadata
    )


def of_table(result: LoadedTable, load_date: object, sql: Iterable[str] = ()) -> Metadata:
    metadata: Metadata = {
        "dagster/row_count": result.row_count,
        "rows added": result.rows_added,
        "rows changed": result.rows_changed or None,
        "rows removed": result.rows_removed or None,
        "rows quarantined": result.rows_quarantined or None,
        "seconds": round(float(result.seconds), 3),
        "load date": str(load_date),
        "note": result.message or None,
    }
    if script := redact(";\n\n".join(sql)):
        metadata["sql"] = dg.MetadataValue.md(markdown.code_block(script[:MAX_SQL], "sql"))
    return {name: value for name, value in metadata.items() if value is not None}


def gate_result(check: dg.AssetCheckKey, source: str, reports: Iterable[GateReport]) -> dg.AssetCheckResult:
    """`reports` are those of the groups that judged this source."""
    judged = [(report, each) for report in reports for each in report.findings if each.source in (source, "")]
    findings = [each for _, each in judged]
    fixes = "\n".join(dict.fromkeys(f"# {each.advice}\n" * bool(each.advice) + each.fix for each in findings))
    if groups := sorted({slug(report.group) for report, each in judged if "hopcat apply" in each.fix}):
        fixes += f"\n# The job {groups[0]}_accept_drift does what `hopcat apply` does."
    failing = any(report.fails(each) for report, each in judged)
    return dg.AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=not failing and all(each.severity == "INFO" for each in findings),
        severity=dg.AssetCheckSeverity.ERROR if failing else dg.AssetCheckSeverity.WARN,
        metadata={
            "findings": _table(findings_section(findings), "None."),
            **({"fix": dg.MetadataValue.md(markdown.code_block(fixes, "sh"))} if fixes else {}),
        },
    )


def quality_result(
    check: dg.AssetCheckKey, subject: str, reports: Sequence[QualityReport]
) -> dg.AssetCheckResult:
    findings = [each for report in reports for each in report.findings if each.subject_key == subject]
    failing = any(
        not each.passed for report in reports for each in report.subjects if each.subject_key == subject
    )
    rows = [
        (each.severity, each.rule_name or each.rule_type, each.field_name, each.message) for each in findings
    ]
    return dg.AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=all(each.severity == "INFO" for each in findings),
        severity=dg.AssetCheckSeverity.ERROR if failing else dg.AssetCheckSeverity.WARN,
        metadata={
            "findings": _table(Section(headers=("Severity", "Rule", "Field", "Detail"), rows=rows), "None.")
        },
    )


def quality_failures(report: QualityReport) -> Iterator[str]:
    for subject in (each for each in report.subjects if not each.passed):
        own = (each for each in report.findings if each.subject_key == subject.subject_key)
        details = (f" {each.rule_name or each.rule_type}: {each.message}." for each in own)
        yield f"{subject.subject} fails its quality rules.{''.join(islice(details, 5))}"


def not_evaluated(check: dg.AssetCheckKey) -> dg.AssetCheckResult:
    """Left unanswered in a run that fails, it would show as an error of its own."""
    return dg.AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description="Not evaluated: the run stopped short of it.",
    )
