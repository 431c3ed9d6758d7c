"""A quality run: measure each subject, decide, record."""

import uuid
from collections.abc import Iterable, Sequence

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import Ops, now
from hopcat_core.ops import quality as history
from hopcat_core.ops.quality import Finding, Measured, QualityReport
from hopcat_core.project.quality import FailOn
from hopcat_core.quality.subjects import Side, matches, subjects

_FAILING = {
    "never": ("ERROR",),
    "blocking": ("ERROR", "BLOCKING"),
    "warnings": ("ERROR", "BLOCKING", "WARNING"),
}


def measure(
    models: ModelSet,
    side: Side,
    *,
    tables: Iterable[Table] | None = None,
    ops: Ops | None = None,
    load_id: str = "",
    execution_id: str = "",
    only: Sequence[str] = (),
    rule_sets: Sequence[str] = (),
    fail_on: FailOn | None = None,
    ad_hoc: bool = False,
    record: bool = True,
    pushdown: bool = True,
) -> QualityReport:
    """Measure the group's sources or its tables. With no rule bound, nothing is opened or recorded.

    `tables` narrows it to those tables or their sources, and `only` to names or patterns. `rule_sets` are
    added to every subject. Without `pushdown`, rows are read even where their database could count them.
    """
    settings, started = models.group.quality, now()
    fail_on = fail_on or (settings.fail_on.sources if side == "source" else settings.fail_on.targets)
    lifecycle = "AD_HOC" if ad_hoc else "PRE_UPDATE" if side == "source" else "POST_UPDATE"
    chosen = None if tables is None else list(tables)
    found = subjects(models, side, tables=chosen, rule_sets=rule_sets)
    for pattern in only:
        if not any(matches(each.record.name, pattern) for each in found):
            raise ProjectError(unknown(f"{side} with rules", pattern, (each.record.name for each in found)))
    found = [each for each in found if any(matches(each.record.name, pattern) for pattern in only or "*")]
    if not found:
        return QualityReport("", started, lifecycle, fail_on, True, [], [], {})
    from hopcat_core.quality.scan import scan

    measured, findings, failing = [], [], {}
    for subject in found:
        result = scan(models.project, subject, pushdown=pushdown)
        if worst := next((each for each in result.findings if each.severity in _FAILING[fail_on]), None):
            failing[subject.key] = worst
        findings += result.findings
        measured.append(
            Measured(
                subject.key, subject.record.name, len(subject.rules), not worst,
                result.rows, result.mode, result.profile,
            )
        )  # fmt: skip
    held = _held(models, chosen, failing) if side == "source" else {}
    report = QualityReport(
        str(uuid.uuid4()), started, lifecycle, fail_on, not failing, measured, findings, held
    )
    if record and settings.history:
        with history.opened(models.project, settings, ops) as store:
            history.store(
                store, report, group=models.name, side=side, load_id=load_id, execution_id=execution_id
            )
    return report


def _held(models: ModelSet, tables: list[Table] | None, failing: dict[str, Finding]) -> dict[str, str]:
    """All tables under the gate's `hold: wave`; else those that are made from a failing source."""
    held: dict[str, str] = {}
    for key, finding in failing.items():
        reached = models.tables
        if models.group.gate.hold == "affected":
            readers = (
                t for t in reached if t.managed and key in (models.contracts.record(n).key for n in t.sources)
            )
            reached = models.with_downstream(readers)
        where = ".".join(filter(None, (finding.subject, finding.field_name)))
        held = {
            table.id: f"the quality of {where}: {finding.message}" for table in reached if table.managed
        } | held
    return {
        table.id: held[table.id]
        for table in (models.tables if tables is None else tables)
        if table.id in held
    }
