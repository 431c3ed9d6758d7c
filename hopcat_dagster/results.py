"""A wave's results as Dagster metadata."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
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
    section = timeline_section(
        timeline(ops, key), 20
    )  # its six columns are too many for the UI's narrow cell
    rows = [
        (f"{kind} {field or ''}", detail, since, outcome)
        for kind, field, detail, _, since, outcome in section.rows
    ]
    narrow = replace(section, headers=("Change", "Detail", "First seen", "Outcome"), rows=rows)
    return {"drift timeline": _table(narrow, "It has never drifted.")}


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
