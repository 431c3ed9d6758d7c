"""The latest measurements as checks. A contract's check has the rules of every group that reads it."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from hopcat_core.base.text import counted
from hopcat_core.ops.quality import Finding
from hopcat_core.quality import Side
from hopcat_core.quality.holds import ADVICE, ERROR_ADVICE, what_broke
from hopcat_core.status.group import Judged
from hopcat_core.status.states import Check, Issue, by_severity, state_of, worst

Moments = dict[tuple[str, str], datetime | None]
"""When each rule was last measured, by subject key and the rule's fingerprint."""


def quality_checks(groups: Sequence[Judged], side: Side) -> dict[str, Check]:
    """The quality check of each source or table that has rules, by record key or table id."""
    moments: dict[str, Moments] = {}
    for key, moment in _moments(groups, side).items():
        moments.setdefault(key[0], {})[key] = moment
    issues: dict[str, list[Issue]] = {key: [] for key in moments}
    for issue in _issues(groups, side):
        issues[issue.node].append(issue)
    return {key: _check(moments[key], issues[key]) for key in moments}


def side_check(group: Judged, side: Side) -> Check | None:
    """All of one group's rules on its sources, or on its tables. None if there are none."""
    moments = _moments([group], side)
    return _check(moments, _issues([group], side)) if moments else None


def _moments(groups: Sequence[Judged], side: Side) -> Moments:
    found: Moments = {}
    for group in groups:
        for subject in group.ruled[side]:
            for rule in subject.rules:
                outcome, key = (
                    group.history.outcomes.get((subject.key, rule)),
                    (subject.key, rule.fingerprint),
                )
                found[key] = outcome.measured_at if outcome else found.get(key)
    return found


def _issues(groups: Sequence[Judged], side: Side) -> list[Issue]:
    found: dict[str, Issue] = {}
    for group in groups:
        held: dict[str, list[str]] = {}
        for table in group.models.tables if side == "source" else ():
            if hold := group.quality_holds.get(table.id):
                held.setdefault(rule_id(hold.cause), []).append(table.name)
        for finding in group.broken_rules[side]:
            issue = _issue(group, finding, side, held.get(rule_id(finding), []))
            if other := found.get(issue.id):
                both = {"groups": other.groups + issue.groups, "holds": other.holds + issue.holds}
                issue = replace(other if other.blocks else issue, **both)
            found[issue.id] = issue
    return by_severity(found.values())


def rule_id(finding: Finding) -> str:
    return f"{finding.subject_key}|QUALITY|{finding.rule}"


def _issue(group: Judged, finding: Finding, side: Side, holds: list[str]) -> Issue:
    arguments = ["--targets"] if side == "target" else []
    if holds and finding.severity != "ERROR":
        fix = group.fix("load", ADVICE)
    else:
        fix = group.fix("measure", ERROR_ADVICE if finding.severity == "ERROR" else ADVICE, *arguments)
    return Issue(
        id=rule_id(finding),
        kind="QUALITY",
        severity=finding.severity,
        blocks=group.fails(finding, side),
        subject=finding.where,
        message=what_broke(finding),
        groups=[group.name],
        node=finding.subject_key,
        column=finding.field_name,
        holds=holds,
        fixes=[fix],
    )


def _check(moments: Moments, issues: list[Issue]) -> Check:
    measured = [moment for moment in moments.values() if moment]
    errors = sum(issue.severity == "ERROR" for issue in issues)
    unknown = len(moments) - len(measured) + errors
    parts = [counted(len(moments), "rule")]
    if unknown == len(moments):
        parts.append("not measured")
    else:
        parts.append(f"{len(issues) - errors} broken")
        if unknown:
            parts.append(f"{unknown} not measured")
    state = worst((state_of(issues), "NOT MEASURED" if unknown else "OK"))
    return Check(state, ", ".join(parts) + ".", max(measured, default=None), issues)
