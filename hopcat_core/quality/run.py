"""A quality run: measure each subject, decide, record."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from hopcat_core import personal
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import Ops, now
from hopcat_core.ops import quality as history
from hopcat_core.ops.quality import Measured, QualityReport
from hopcat_core.project.quality import FailOn
from hopcat_core.quality.holds import fails, held_tables, what_broke
from hopcat_core.quality.subjects import Side, matches, subjects
from hopcat_core.warehouse.deliveries.erased import Erased
from hopcat_core.warehouse.sessions import open_homes

if TYPE_CHECKING:
    from hopcat_core.quality.scan import Delivered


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
    delivered: "Mapping[str, Delivered] | None" = None,
) -> QualityReport:
    """Measure the group's sources or its tables. With no rule bound, nothing is opened or recorded.

    `tables` narrows it to those tables or their sources, and `only` to names or patterns. `rule_sets` are
    added to every subject. Without `pushdown`, rows are read even where their database could count them.
    Where the group keeps no history, a given `ops` still gets each rule's latest outcome, for the status.
    A source that is among `delivered`, by key, is measured there.
    """
    settings, started = models.group.quality, now()
    fail_on = fail_on or (settings.fail_on.sources if side == "source" else settings.fail_on.targets)
    lifecycle = "AD_HOC" if ad_hoc else "PRE_UPDATE" if side == "source" else "POST_UPDATE"
    chosen = None if tables is None else list(tables)
    found = subjects(models, side, tables=chosen, rule_sets=rule_sets)
    for pattern in only:
        if not any(matches(subject.contract.name, pattern) for subject in found):
            raise ProjectError(
                unknown(f"{side} with rules", pattern, (subject.contract.name for subject in found))
            )
    if only:
        found = [
            subject for subject in found if any(matches(subject.contract.name, pattern) for pattern in only)
        ]
    if not found:
        return QualityReport("", started, lifecycle, fail_on, True, [], [], {})
    from hopcat_core.quality.scan import scan

    personal.watch(models)
    measured, findings, failing = [], [], {}
    for subject in found:
        result = scan(
            models.project, subject, pushdown=pushdown, delivered=(delivered or {}).get(subject.key),
            erased=partial(_erased_in_table, models, subject.key) if side == "target" else lambda _: 0,
        )  # fmt: skip
        if worst := next((finding for finding in result.findings if fails(finding.severity, fail_on)), None):
            failing[subject.key] = worst
        findings += result.findings
        measured.append(
            Measured(
                subject.key, subject.contract.name, len(subject.rules), not worst,
                result.rows, result.mode, result.profile, [rule.fingerprint for rule in subject.rules],
            )
        )  # fmt: skip
    holds = held_tables(models, failing.values()) if side == "source" else {}
    wanted = models.tables if chosen is None else chosen
    held = {table.id: holds[table.id].message for table in wanted if table.id in holds}
    reasons = [
        f"{what_broke(finding)} {finding.message}" if finding.severity == "ERROR" else what_broke(finding)
        for finding in findings
        if fails(finding.severity, fail_on)
    ]
    report = QualityReport(
        str(uuid.uuid4()), started, lifecycle, fail_on, not failing, measured, findings, held, reasons
    )
    if record and (settings.history or ops):
        with history.opened(models.project, settings, ops) as store, store.transaction():
            if settings.history:
                history.store(
                    store, report, group=models.name, side=side, load_id=load_id, execution_id=execution_id
                )
            history.store_outcomes(store, report, models.name, side)
    return report


def _erased_in_table(models: ModelSet, table_id: str, column: str) -> int:
    table = models.table(table_id)
    if not personal.marks_of(models).exist:
        return 0
    with open_homes(models, [table], write=False) as homes:
        return Erased(homes[table.id].engine, homes[table.id].states, models).count_in_table(table, column)
