"""A harvest as a report. `Report.markdown()` and `Report.html()` render it."""

from collections.abc import Iterable

from hopcat_core.base.report import Report, Section
from hopcat_core.base.text import counted, when
from hopcat_core.ops.harvest_run import Change, HarvestRun, RunSummary, source_name

CHANGE_HEADERS = ("Source", "Severity", "Change", "Field", "Detail")


def totals(run: RunSummary) -> str:
    """One line on how a harvest went."""
    failed = f", {run.error_count} not looked at" if run.error_count else ""
    return (
        f"{run.status}: {counted(run.subject_count, 'source')}, {run.subjects_with_changes} changed "
        f"({counted(run.change_count, 'change')}){failed}"
    )


def change_rows(changes: Iterable[Change]) -> list[tuple[object, ...]]:
    return [
        (
            source_name(change.subject_key),
            change.severity,
            change.change_kind,
            change.field_name,
            change.summary,
        )
        for change in changes
    ]


def failure_rows(run: HarvestRun) -> list[tuple[object, ...]]:
    """A row under `CHANGE_HEADERS` for each failure. Sources that fail for one reason share a row."""
    alike: dict[tuple[str, str, str | None], list[str]] = {}
    for subject in run.subjects:
        if subject.discovery_status != "OK":
            alike.setdefault((subject.discovery_status, subject.cause, subject.message), []).append(
                subject.name
            )
    return [
        (", ".join(names), status, cause, "", message) for (status, cause, message), names in alike.items()
    ]


def drift_section(run: HarvestRun, limit: int | None = None) -> Section:
    """What changed and what could not be looked at, in at most `limit` rows."""
    rows = failure_rows(run) + change_rows(run.changes)
    shown = rows[:limit]
    text = f"The first {len(shown)} of {len(rows)}." if len(shown) < len(rows) else ""
    return Section("Drift", text if rows else "No drift.", CHANGE_HEADERS, shown)


def subjects_section(run: HarvestRun) -> Section:
    rows = [
        (subject.name, subject.source_type, subject.database_meta_name, subject.table_name,
         subject.discovery_status, "yes" if subject.in_sync else "no", subject.change_count)
        for subject in run.subjects
    ]  # fmt: skip
    return Section(
        "Sources", "", ("Source", "Type", "Connection", "Table", "Discovery", "In sync", "Changes"), rows
    )


def harvest_report(run: HarvestRun) -> Report:
    facts = [
        ("Run", run.harvest_run_id),
        ("Finished", f"{when(run.finished_at)} UTC"),
        ("Baseline", run.expected_baseline),
        ("Scope", run.scope_summary),
    ]
    text = f"{totals(run)}. Severities here take no model into account: `hopcat gate` decides what is held."
    sections = [Section("", text, ("", ""), facts), drift_section(run), subjects_section(run)]
    return Report(f"Schema harvest of {run.resource_group_name}", sections)
