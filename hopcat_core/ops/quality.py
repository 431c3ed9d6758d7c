"""Quality runs, and their history in Hop's tables. Counts are kept, never a value from the data."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime

import msgspec

from hopcat_core.ops.store import Ops, OpsTable, batches, given_or_open, marks, open_ops
from hopcat_core.project import Project
from hopcat_core.project.quality import QualitySettings

_COUNTS = ("subject", "finding", "blocking", "warning", "info", "infra_error")
RUN = OpsTable(
    "quality_run",
    {"quality_run_id": 64, "measured_at": "ts", "lifecycle": 16, "evaluation_mode": 32, "load_id": 64,
     "workflow_name": 255, "workflow_execution_id": 64, **{f"{counted}_count": "int" for counted in _COUNTS},
     "success": "bool", "subjects_json": 4000, "infra_errors_json": 4000},
    ("quality_run_id",),
)  # fmt: skip
SUBJECT = OpsTable(
    "quality_profile_subject",
    {"quality_run_id": 64, "subject_key": 512, "row_count": "int", "row_count_exact": "bool",
     "evaluation_mode": 32, "lifecycle": 16, "captured_at": "ts"},
    ("quality_run_id", "subject_key"),
)  # fmt: skip
FIELD = OpsTable(
    "quality_profile_field",
    {"quality_run_id": 64, "subject_key": 512, "field_name": 255, "null_count": "int",
     "empty_string_count": "int", "non_null_count": "int", "exact_distinct_count": "int",
     "distinct_truncated": "bool", "min_value": 500, "max_value": 500, "min_string_length": "int",
     "max_string_length": "int", "top_values_json": 4000},
    ("quality_run_id", "subject_key", "field_name"),
)  # fmt: skip
FINDING = OpsTable(
    "quality_finding",
    {"quality_run_id": 64, "finding_seq": "int", "subject_key": 512, "rule_id": 128, "rule_name": 255,
     "rule_type": 64, "severity": 16, "field_name": 255, "message": 2000, "actual_summary": 1000,
     "expected_summary": 1000, "metrics_json": 4000},
    ("quality_run_id", "finding_seq"),
)  # fmt: skip
ALERT = OpsTable(
    "quality_alert",
    {"quality_run_id": 64, "alerted_at": "ts", "disposition_mode": 32, "disposition_failed": "bool",
     "summary": 2000},
    ("quality_run_id",),
)  # fmt: skip
TABLES = (RUN, SUBJECT, FIELD, FINDING, ALERT)
OUTCOME = OpsTable(
    "hopcat_rule_outcome",
    {"scope": 255, "subject_key": 512, "rule": 64, "measured_at": "ts", "severity": 16, "message": 2000},
    ("scope", "subject_key", "rule"),
)
_MODES = {"blocking": "FAIL_ON_BLOCKING", "warnings": "FAIL_ON_WARNINGS", "never": "ALERT_ONLY"}


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    subject_key: str
    """A contract's record key, or a table's id."""
    subject: str
    severity: str
    """BLOCKING, WARNING or INFO; ERROR if it could not be measured."""
    message: str
    rule_id: str = ""
    rule_name: str = ""
    rule_type: str = ""
    field_name: str = ""
    expected: str = ""
    count: int | None = None
    """The rows or values that the rule counted."""
    rule: str = ""
    """The rule's fingerprint. Empty if the subject could not be read at all."""

    @property
    def where(self) -> str:
        """The subject, or `subject.column`."""
        return ".".join(filter(None, (self.subject, self.field_name)))


class Measured(msgspec.Struct, frozen=True):
    subject_key: str
    subject: str
    rule_count: int
    passed: bool
    """Whether the subject passes under the run's `fail_on`."""
    row_count: int | None
    evaluation_mode: str
    """SQL_PUSHDOWN in the subject's database, or FULL_SCAN over its rows."""
    profile: dict[str, dict[str, int | None]]
    """Counts and lengths of each field that a rule names."""
    rules: list[str] = []
    """The fingerprints of the rules that were measured."""


class QualityReport(msgspec.Struct, frozen=True):
    quality_run_id: str
    """Empty if there was nothing to measure."""
    measured_at: datetime
    lifecycle: str
    fail_on: str
    passed: bool
    subjects: list[Measured]
    findings: list[Finding]
    held: dict[str, str]
    """Why each table, by id, may not load."""
    reasons: list[str] = []
    """Why it did not pass, in sentences."""


class Outcome(msgspec.Struct, frozen=True):
    """What the latest measurement of one rule on one subject found."""

    measured_at: datetime
    severity: str = ""
    """Empty if the rule holds; ERROR if it could not be measured."""
    message: str = ""


def opened(
    project: Project, settings: QualitySettings, ops: Ops | None = None
) -> AbstractContextManager[Ops]:
    """Where the group keeps quality history, if it names a place; else `ops`, or the project's."""
    connection = settings.connection or project.variables.get("QUALITY_HISTORY_DATABASE")
    schema = settings.schema or project.variables.get("QUALITY_HISTORY_SCHEMA")
    return open_ops(project, connection, schema) if connection or schema else given_or_open(ops, project)


def _workflow(group: str, side: str) -> str:
    return f"{group}/{side}-quality"


def _json(items: list[str]) -> str:
    """As many items as fit, so that the column holds whole JSON."""
    while len(text := msgspec.json.encode(items).decode()) > 4000:
        items = items[: len(items) * 3 // 4]
    return text


def store(
    ops: Ops, report: QualityReport, *, group: str, side: str, load_id: str = "", execution_id: str = ""
) -> None:
    """Store a quality run in one transaction.

    An error's own text is left out, since it may quote the data.
    """
    id_, moment, stage = report.quality_run_id, report.measured_at, report.lifecycle
    findings = [finding for finding in report.findings if finding.severity != "ERROR"]
    errors = [
        f"{finding.subject_key} {finding.rule_id}".strip()
        for finding in report.findings
        if finding.severity == "ERROR"
    ]
    levels = Counter(finding.severity.lower() for finding in report.findings)
    by_level = levels["blocking"], levels["warning"], levels["info"]
    counts = (len(report.subjects), len(findings), *by_level, len(errors))
    run = (
        id_, moment, stage, "AUTO", load_id or None, _workflow(group, side), execution_id or None,
        *counts, report.passed, _json([subject.subject_key for subject in report.subjects]), _json(errors),
    )  # fmt: skip
    subjects = [
        (
            id_,
            subject.subject_key,
            subject.row_count,
            subject.row_count is not None,
            subject.evaluation_mode,
            stage,
            moment,
        )
        for subject in report.subjects
    ]
    fields = [
        (id_, subject.subject_key, name, *(measures.get(column) for column in list(FIELD.columns)[3:]))
        for subject in report.subjects
        for name, measures in subject.profile.items()
    ]
    found = [
        FINDING.row(
            finding,
            quality_run_id=id_,
            finding_seq=position,
            actual_summary=finding.message.partition("; expected")[0],
            expected_summary=finding.expected,
            metrics_json=msgspec.json.encode({"count": finding.count}).decode(),
        )
        for position, finding in enumerate(findings)
    ]
    summary = ", ".join(f"{count} {level}" for level, count in levels.items())
    alerts = [(id_, moment, _MODES[report.fail_on], not report.passed, summary)] if levels else []
    with ops.transaction():
        ops.create(*TABLES)
        ops.insert(RUN, [run])
        ops.insert(SUBJECT, subjects)
        ops.insert(FIELD, fields)
        ops.insert(FINDING, found)
        ops.insert(ALERT, alerts)


def _scope(group: str, side: str) -> str:
    """Whose outcomes these are: every group's for a source, since groups share contracts; else one
    group's."""
    return "" if side == "source" else group


def store_outcomes(ops: Ops, report: QualityReport, group: str, side: str) -> None:
    """Store each rule's outcome in place of its last one. The caller holds a transaction."""
    ops.create(OUTCOME)
    scope = _scope(group, side)
    findings = {(finding.subject_key, finding.rule): finding for finding in reversed(report.findings)}
    rows = []
    for subject in report.subjects:
        key = subject.subject_key
        for rules in batches(subject.rules):
            ops.delete(
                OUTCOME, f"scope = ? AND subject_key = ? AND rule IN {marks(rules)}", scope, key, *rules
            )
        for rule in dict.fromkeys(subject.rules):
            finding = findings.get((key, rule)) or findings.get((key, ""))
            message = finding.message if finding and finding.severity != "ERROR" else ""
            rows.append((scope, key, rule, report.measured_at, finding.severity if finding else "", message))
    ops.insert(OUTCOME, rows)


def latest_outcomes(ops: Ops, group: str, side: str) -> dict[str, dict[str, Outcome]]:
    """The latest outcome of each rule, by subject key and then by the rule's fingerprint."""
    found: dict[str, dict[str, Outcome]] = {}
    for row in ops.select(OUTCOME, "scope = ?", _scope(group, side)):
        found.setdefault(row["subject_key"], {})[row["rule"]] = msgspec.convert(row, Outcome)
    return found


def outcomes_of_last_run(ops: Ops, group: str, side: str) -> Callable[[str, str, str], Outcome | None]:
    """Finds an outcome by subject key, rule id and field in Hop's tables, which are all that 0.1.0 wrote."""
    runs = ops.select(RUN, "workflow_name = ?", _workflow(group, side), order="measured_at DESC", limit=1)
    if not runs:
        return lambda *_: None
    moment, of_run = runs[0]["measured_at"], ("quality_run_id = ?", runs[0]["quality_run_id"])
    subjects = {row["subject_key"] for row in ops.select(SUBJECT, *of_run)}
    errors = set(msgspec.json.decode(runs[0]["infra_errors_json"] or "[]"))
    broken = {
        (row["subject_key"], row["rule_id"], row["field_name"]): Outcome(
            moment, row["severity"], row["message"]
        )
        for row in ops.select(FINDING, *of_run)
    }

    def find(key: str, rule_id: str, field: str) -> Outcome | None:
        if key in errors or f"{key} {rule_id}" in errors:
            return Outcome(moment, "ERROR")
        return broken.get((key, rule_id, field), Outcome(moment)) if key in subjects else None

    return find


def prune_quality(ops: Ops, before: datetime) -> int:
    """Delete the runs measured before a moment, except each group's latest of each side. Returns how many."""
    if not ops.exists(RUN):
        return 0
    old = (
        f"quality_run_id IN (SELECT quality_run_id FROM (SELECT quality_run_id, measured_at, "
        f"max(measured_at) OVER (PARTITION BY workflow_name) AS latest FROM {RUN.name}) runs "
        "WHERE measured_at < ? AND measured_at < latest)"
    )
    with ops.transaction():
        count = len(ops.select(RUN, old, before))
        for table in reversed(TABLES):
            ops.delete(table, old, before)
    return count
