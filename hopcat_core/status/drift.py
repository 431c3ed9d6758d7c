"""The gate's findings as issues: one for each change, whichever groups see it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hopcat_core.base.text import counted
from hopcat_core.gate import Finding
from hopcat_core.gate.shared import identity
from hopcat_core.gate.words import may_read, reaching, see_first, what_changed
from hopcat_core.ops.harvest_run import source_name
from hopcat_core.status.group import Judged
from hopcat_core.status.states import Action, Check, Fix, Issue, by_severity, severity_rank, state_of

Seen = list[tuple[Judged, Finding]]
"""One change, as each group sees it."""


def drift_issues(groups: Sequence[Judged], broken: Sequence[str]) -> list[Issue]:
    """The open and the acknowledged. A change is open until no group's gate finds it any more."""
    changes: dict[str, Seen] = {}
    held: dict[str, list[str]] = {}
    for group in groups:
        for finding in (*group.gate.findings, *group.gate.acknowledged):
            changes.setdefault(drift_id(group, finding), []).append((group, finding))
        for finding, names in group.tables_held_by_findings():
            held.setdefault(drift_id(group, finding), []).extend(names)
    issues = (_issue(key, seen, held.get(key, []), broken) for key, seen in changes.items())
    return _with_side_effects(by_severity(issues))


def _with_side_effects(issues: list[Issue]) -> list[Issue]:
    """An accept takes all of a contract's changes, so a harmless one shares a harmful one's fix."""
    careful: dict[str, Issue] = {}
    for issue in issues:
        accepts_with_care = issue.fixes and issue.fixes[0].accepts and issue.fixes[0].advice
        if issue.reaches and (accepts_with_care or issue.acknowledgement):
            careful.setdefault(issue.node, issue)

    def warned(issue: Issue) -> Issue:
        other = careful.get(issue.node, issue)
        if other is issue or not issue.fixes or not issue.fixes[0].accepts:
            return issue
        own, theirs = issue.fixes[0], next(iter(other.fixes), None)
        if theirs is None or not theirs.advice.endswith(own.advice):
            fix = replace(own, advice=see_first(other.subject, own.advice))
        else:
            fix = replace(theirs, advice=f"This also accepts {other.subject}. {theirs.advice}")
        return replace(issue, fixes=[fix, *issue.fixes[1:]])

    return list(map(warned, issues))


def drift_id(group: Judged, finding: Finding) -> str:
    source, change = identity(finding)
    return f"{source or group.name}|{change}"


def _issue(issue_id: str, seen: Seen, held: list[str], broken: Sequence[str]) -> Issue:
    standing = [(group, finding) for group, finding in seen if not finding.acknowledgement]
    speakers = standing or seen
    group, lead = min(speakers, key=lambda pair: (not pair[1].impact, severity_rank(pair[1].severity)))
    failing = [judged for judged, finding in standing if judged.gate.fails(finding)]
    reaches = list(dict.fromkeys(reach for _, finding in seen for reach in finding.impact))
    holds = list(dict.fromkeys(held))
    sentences = [what_changed(lead)]
    if reaches:
        names = ", ".join(dict.fromkeys(reach.name for reach in reaches))
        sentences.append(f"It {reaching(lead)} {names}.")
    elif lead.field and lead.field not in lead.renames.values() and not broken:
        sentences.append("Nothing reads it.")
    if waves := [judged.name for judged in failing if judged.gate.hold == "wave"]:
        sentences.append(f"It holds the whole wave of {' and '.join(waves)}.")
    elif holds:
        sentences.append(f"It holds {counted(len(holds), 'table')}.")
    if lead.source and not lead.cause:
        sentences += map(may_read, broken)
    return Issue(
        id=issue_id,
        kind=lead.kind,
        severity=min((finding.severity for _, finding in speakers), key=severity_rank),
        blocks=bool(failing),
        subject=lead.subject,
        message=" ".join(sentences),
        groups=[judged.name for judged, _ in speakers],
        node=lead.source,
        column=lead.field,
        cause=lead.detail if lead.cause else "",
        reaches=reaches,
        holds=holds,
        fixes=list(_fixes(group, lead)) if standing else [],
        acknowledgement=lead.acknowledgement,
    )


def _fixes(group: Judged, finding: Finding) -> Iterator[Fix]:
    source, action = source_name(finding.source), _action(finding)
    if finding.fix:
        yield Fix(
            action, group.name, finding.fix, finding.advice, source, finding.renames,
            finding.issue_id, finding.baseline, group.harvest_of(finding.source),
        )  # fmt: skip
    frees_tables = finding.kind != "MAPPING_BROKEN"  # a table cannot load without a field that it stores
    if finding.issue_id and frees_tables and action not in ("acknowledge", "harvest"):
        arguments = ("--source", source, "--acknowledge", finding.issue_id, "--comment", "WHY")
        command = group.command("gate", *arguments)
        advice = "Or keep the contract as it is, and say why that is acceptable:"
        yield Fix("acknowledge", group.name, command, advice, source, issue_id=finding.issue_id)


def _action(finding: Finding) -> Action:
    if finding.kind == "ROWS_FILTERED":
        return "edit"
    if finding.final or finding.kind == "SOURCE_UNAVAILABLE":
        return "harvest"
    if not finding.issue_id:
        return "load"
    if " --acknowledge " in finding.fix:
        return "acknowledge"
    return "rename" if finding.renames else "convert" if finding.converts else "accept"


def source_check(key: str, readers: Sequence[Judged], issues: Sequence[Issue]) -> Check:
    """Whether the last look found the source. `issues` are the contract's open ones."""
    looks = [group.history.looks[key] for group in readers if key in group.history.looks]
    if not looks:
        return Check("NEVER RUN", "Nothing has looked at the source yet.")
    look = looks[0]
    if not any(key in group.checked for group in readers):
        return Check("NOT CHECKED", "Its contract has changed since the last look.", look.looked_at)
    if look.layout:
        return Check("OK", "The last look found it.", look.looked_at)
    unavailable = [issue for issue in issues if issue.kind == "SOURCE_UNAVAILABLE"]
    reason = unavailable[0].message if unavailable else "The last look failed, which is acknowledged."
    return Check(state_of(unavailable), reason, look.looked_at, unavailable)


def schema_check(source: Check, issues: list[Issue], acknowledged: Sequence[Issue]) -> Check:
    if source.state in ("NEVER RUN", "NOT CHECKED") and not issues:
        return source
    if notable := [issue.message for issue in issues if issue.severity != "INFO"]:
        reason = " ".join(notable)
    elif acknowledged:
        reason = f"Acknowledged: {', '.join(issue.subject for issue in acknowledged)}."
    else:
        reason = "It matches its contract."
    return Check(state_of(issues), reason, source.when, issues)


def gate_check(group: Judged) -> Check:
    """The verdict of one group's own gate."""
    report, looks = group.gate, group.history.looks
    when = max((look.looked_at for look in looks.values()), default=None)
    unknown = len(group.models.sources) - len(group.checked)
    if not report.passed:
        return Check("BLOCKING", f"It holds {counted(len(report.held), 'table')}.", when)
    if notable := sum(finding.severity != "INFO" for finding in report.findings):
        return Check("WARNING", f"It passes, with {counted(notable, 'finding')}.", when)
    if unknown and not looks:
        return Check("NEVER RUN", "Nothing has looked at the sources yet.")
    if unknown:
        return Check("NOT CHECKED", f"It needs a new look at {counted(unknown, 'source')}.", when)
    return Check("OK", "It passes.", when)
