"""Tells people once of each issue of a contract that appears or clears."""

from collections.abc import Callable

from hopcat_core.status.states import OF_DELIVERIES, ContractStatus, Issue, ProjectStatus
from hopcat_core.status.webhook import Alert, Line, RateLimited, post

__all__ = ["Alert", "Known", "RateLimited", "news", "post"]

Known = dict[str, dict[str, str]]
"""For each record key, the issues that have been announced: a short name, by issue id."""


def news(known: Known, status: ProjectStatus, page: Callable[[str], str] = lambda key: "") -> Alert | None:
    """What the status adds to or takes from `known`, which is brought up to date.

    `page` gives the path, below `notify.ui_url`, of the page that explains a contract. An issue clears
    only when the status can tell: not while its source is out of reach, or a group cannot be opened.
    """
    if status.unreadable:
        return None
    all_open = all(group.state != "BROKEN" for group in status.groups.values())
    new, cleared = [], list[Line]()
    for key, contract in status.contracts.items():
        before = known.pop(key, {})
        issues = {issue.id: issue for issue in contract.issues if issue.state != "OK"}
        new += [(issue, page(key)) for issue in issues.values() if issue.id not in before]
        now = {issue.id: _name(issue) for issue in issues.values()}
        for issue_id, name in before.items():
            if issue_id not in now and all_open and _can_tell(contract, issue_id):
                cleared.append(Line(f"Cleared: {name}.", page(key)))
            else:
                now.setdefault(issue_id, name)
        if now:
            known[key] = now
    if all_open:
        for key in known.keys() - status.contracts.keys():
            cleared += (Line(f"Cleared: {name}. No group reads it now.") for name in known.pop(key).values())
    new.sort(key=lambda pair: not pair[0].blocks)
    lines = [Line(_announcement(issue), path) for issue, path in new] + cleared
    title = f"{status.title}: {len(new)} new, {len(cleared)} cleared"
    return Alert(title, lines) if lines else None


def _name(issue: Issue) -> str:
    kind = {"MAPPING_BROKEN": "FIELD_REMOVED", "CONTENT": "DELIVERY_HELD", "REJECTED": "ROWS_REJECTED"}.get(
        issue.kind, issue.kind
    )
    return f"{issue.subject} {kind.removeprefix('FIELD_').lower().replace('_', ' ')}"


def _announcement(issue: Issue) -> str:
    fix = [issue.fixes[0].advice, issue.fixes[0].command] if issue.fixes and issue.kind != "CONTENT" else []
    return " ".join(
        filter(None, (f"New, {issue.state.lower()} ({', '.join(issue.groups)}):", issue.message, *fix))
    )


def _can_tell(contract: ContractStatus, issue_id: str) -> bool:
    of_drift = not any(f"|{kind}|" in issue_id for kind in ("QUALITY", *OF_DELIVERIES))
    return not of_drift or contract.source.state == "OK"
