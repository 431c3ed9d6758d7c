"""Measures sources in the warehouse, where their deliveries are kept, so that rules cost no second read."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from hopcat_core.models import ModelSet
from hopcat_core.ops.quality import QualityReport
from hopcat_core.quality.holds import fails, what_broke
from hopcat_core.quality.subjects import subjects
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.deliveries.turns import Portion

if TYPE_CHECKING:
    from hopcat_core.quality.scan import Delivered


class SourceRules:
    """The rules of one group's sources, during a wave."""

    def __init__(self, models: ModelSet) -> None:
        self.models, self._fail_on = models, models.group.quality.fail_on.sources
        self._subjects = {subject.key: subject for subject in subjects(models, "source")}

    def fields(self, key: str) -> list[str]:
        """The fields that a source's copy must hold for its rules.

        A SQL rule over a file may name any field.
        """
        if (subject := self._subjects.get(key)) is None:
            return []
        if subject.contract.kind != "DATABASE" and any(rule.sql for rule in subject.rules):
            return subject.contract.layout.names
        return [rule.field for rule in subject.rules if rule.field]

    def latest(self, received: Iterable[tuple[Stage, Source]]) -> "dict[str, Delivered]":
        """The rows of the latest delivery of each source that has rules, by record key."""
        return {
            source.contract.key: _delivered(stage, Portion(source, latest), is_live=True)
            for stage, source in received
            if source.contract.key in self._subjects and (latest := source.inbox.latest)
        }

    def verdicts(self, report: QualityReport) -> dict[str, str]:
        """The blocking rule that each measured source breaks, by record key; empty if it breaks none."""
        broken = (
            finding
            for finding in reversed(report.findings)
            if finding.severity != "ERROR" and fails(finding.severity, self._fail_on)
        )
        return {measured.subject_key: "" for measured in report.subjects} | {
            finding.subject_key: what_broke(finding) for finding in broken
        }

    def vet(self, stage: Stage, portion: Portion) -> str:
        """The blocking rule that an earlier delivery breaks; empty if it breaks none.

        The gate may have held that delivery before it was measured.
        """
        if (subject := self._subjects.get(portion.source.contract.key)) is None:
            return ""
        from hopcat_core.quality.scan import scan

        delivered = _delivered(stage, Portion(portion.source, portion.delivery), is_live=False)
        findings = scan(self.models.project, subject, delivered=delivered).findings
        return next(
            (what_broke(finding) for finding in findings if fails(finding.severity, self._fail_on)), ""
        )


def _delivered(stage: Stage, portion: Portion, *, is_live: bool) -> "Delivered":
    from hopcat_core.quality.scan import Delivered

    feed = stage.whole(portion)
    return Delivered(stage.engine, feed, is_live, partial(stage.erased.count_in_feed, feed))
