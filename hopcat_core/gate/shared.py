"""One change to a contract, as several groups see it.

A removed field is MAPPING_BROKEN to a group that reads it and FIELD_REMOVED to one that does not. The advice
of the second would break the first, so the groups that read a field speak for all.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hopcat_core.gate.findings import Finding
from hopcat_core.gate.words import see_first

_READ, _UNREAD = "MAPPING_BROKEN", "FIELD_REMOVED"


def ids_in_any_group(finding: Finding) -> list[str]:
    """The issue ids that this change has, whether or not a group reads the field."""
    kind, _, rest = finding.issue_id.partition("|")
    return [f"{_UNREAD}|{rest}", f"{_READ}|{rest}"] if kind in (_READ, _UNREAD) else [finding.issue_id]


def acknowledging_ids(finding: Finding) -> list[str]:
    """To do without a field that is read is also to do without it where it is not, but not the reverse."""
    return ids_in_any_group(finding) if finding.kind == _UNREAD else [finding.issue_id]


def identity(finding: Finding) -> tuple[str, str]:
    """Equal for the findings that different groups have about one change."""
    return finding.source, ids_in_any_group(finding)[0] or str(finding)


def with_other_groups(findings: Sequence[Finding], theirs: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """A group's findings, with what each reaches in the other groups. `theirs` is by group name."""
    readers: dict[tuple[str, str], dict[str, Finding]] = {}
    for group, found in theirs.items():
        for finding in found:
            if finding.source and finding.impact:
                readers.setdefault(identity(finding), {})[group] = finding
    return [_widened(finding, readers.get(identity(finding), {})) for finding in findings]


def with_warnings(findings: Sequence[Finding], acknowledged: Sequence[Finding]) -> list[Finding]:
    """An accept takes acknowledged changes too, so its advice names one that a table depends on."""
    hidden = {finding.source: finding for finding in acknowledged if finding.impact}
    return [
        replace(finding, advice=see_first(hidden[finding.source].subject, finding.advice))
        if finding.source in hidden and "--fields" in finding.fix
        else finding
        for finding in findings
    ]


def _widened(finding: Finding, readers: Mapping[str, Finding]) -> Finding:
    if not readers:
        return finding
    speaker = finding if finding.impact else next(iter(readers.values()))
    together = (finding, *readers.values())
    names = ", ".join(readers)
    also = f"The group {names} reads it." if len(readers) == 1 else f"The groups {names} read it."
    return replace(
        speaker,
        kind=finding.kind,
        severity=finding.severity,
        issue_id=finding.issue_id,
        acknowledgement="",
        impact=list(dict.fromkeys(reach for one in together for reach in one.impact)),
        ddl=list(dict.fromkeys(statement for one in together for statement in one.ddl)),
        advice=f"{also} {speaker.advice or 'To go on:'}",
    )
