"""Acknowledgements: findings that someone accepted, with a reason. They are kept in the contracts."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import user_name
from hopcat_core.catalog import Acknowledgement
from hopcat_core.gate.decide import GateReport
from hopcat_core.gate.findings import Finding
from hopcat_core.gate.shared import ids_in_any_group
from hopcat_core.models import ModelSet


def acknowledge(
    models: ModelSet, report: GateReport, names: Sequence[str], comment: str, source: str = ""
) -> list[Finding]:
    """Accept findings of the report, each named by its issue id or as `source.field`. Returns them."""
    if not comment.strip():
        raise ProjectError("An acknowledgement needs --comment: say why the finding is acceptable.")
    key = source and models.contracts[source].key
    known = [f for f in (*report.findings, *report.acknowledged) if f.issue_id and key in ("", f.source)]
    chosen: list[Finding] = []
    for name in names:
        matching = [f for f in known if name == f.issue_id or name.casefold() == f.subject.casefold()]
        if not matching:
            raise ProjectError(
                unknown("finding", name, (f.issue_id if "|" in name else f.subject for f in known))
            )
        if len({finding.source for finding in matching}) > 1:
            raise ProjectError(f"Several sources have the finding {name}. Name one with --source.")
        chosen += matching
    moment, user = time.time_ns() // 10**6, user_name()

    def edit(key: str, before: list[Acknowledgement]) -> list[Acknowledgement]:
        ids = dict.fromkeys(finding.issue_id for finding in chosen if finding.source == key)
        new = (
            Acknowledgement(issue_id=i, comment=comment, acknowledged_at=moment, acknowledged_by=user)
            for i in ids
        )
        return [*(accepted for accepted in before if accepted.issue_id not in ids), *new]

    _edit(models, {finding.source for finding in chosen}, edit)
    return chosen


def outdated(models: ModelSet, report: GateReport) -> list[tuple[str, str]]:
    """Record key and issue id of each acknowledgement of a discovered source whose finding is gone."""
    found = (*report.findings, *report.acknowledged)
    current = {(finding.source, issue_id) for finding in found for issue_id in ids_in_any_group(finding)}
    unjudged = {finding.source for finding in report.findings if finding.final}
    return [
        (key, accepted.issue_id)
        for key in report.live.keys() - unjudged
        for accepted in models.sources[key].acknowledgements
        if (key, accepted.issue_id) not in current
    ]


def prune_acknowledgements(models: ModelSet, report: GateReport) -> list[tuple[str, str]]:
    """Remove the outdated ones, so that a change which comes back is reported again. Returns them."""
    gone = outdated(models, report)
    _edit(
        models, {key for key, _ in gone}, lambda key, all_: [a for a in all_ if (key, a.issue_id) not in gone]
    )
    return gone


def _edit(
    models: ModelSet, keys: Iterable[str], edit: Callable[[str, list[Acknowledgement]], list[Acknowledgement]]
) -> None:
    for key in keys:
        catalog = models.contracts.holder(models.sources[key])
        with catalog.lock():
            contract = catalog.find(key)
            edited = edit(key, list(contract.acknowledgements))
            catalog.put([replace(contract, acknowledgements=tuple(edited))])
