"""Tells people once of each drift that appears or clears."""

from collections.abc import Iterable, Iterator

from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.files import digest
from hopcat_core.base.secrets import redact, remember
from hopcat_core.base.web import NotDelivered, post_json
from hopcat_core.harvest import HarvestRun
from hopcat_core.lineage import Lineage
from hopcat_core.project import Project

MAX_LINES = 30
Known = dict[str, dict[str, str]]
"""For each baseline and source, the drift that has been announced: a short text, by its digest."""
_SLACK_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def news(known: Known, run: HarvestRun, lineages: Iterable[Lineage]) -> str:
    """What a harvest adds to or takes from `known`, which is brought up to date. Empty for nothing.

    A source that the harvest left out, or could not look at, clears nothing.
    """
    lines, changes, lineages = [], run.changes_by_subject(), list(lineages)
    for subject in run.subjects:
        key, place = subject.subject_key, f"{run.expected_baseline} {subject.subject_key}"
        before = known.pop(place, {})
        now = {id_: text for id_, text in before.items() if subject.cause and id_ != "unseen"}
        found: list[tuple[str, str, str | None, str, str | None]] = []
        if subject.cause:
            found.append(("unseen", "BLOCKING", None, f"{subject.name} is {subject.cause}", subject.message))
        for change in (each for each in changes[key] if each.severity != "INFO"):
            id_ = digest((change.change_kind, change.field_name, change.signature))[:12]
            where = ".".join(filter(None, (subject.name, change.field_name)))
            what = f"{where} {change.change_kind.lower().replace('_', ' ')}"
            blocks = change.rewrites_history and any(_impact(lineages, key, change.field_name))
            found.append(
                (id_, "BLOCKING" if blocks else change.severity, change.field_name, what, change.summary)
            )
        for id_, severity, field, what, detail in found:
            now[id_] = what
            if id_ not in before:
                reach = "; ".join(dict.fromkeys(_impact(lineages, key, field))) or "nothing"
                lines.append(
                    f"New, {severity.lower()}: {what}{f' ({detail})' * bool(detail)}. It reaches {reach}."
                )
        lines += (f"Cleared: {what}." for id_, what in before.items() if id_ not in now)
        if now:
            known[place] = now
    more = [f"And {len(lines) - MAX_LINES} more."] if len(lines) > MAX_LINES else []
    return "\n".join((f"Drift in {run.resource_group_name}", *lines[:MAX_LINES], *more)) if lines else ""


def _impact(lineages: Iterable[Lineage], key: str, field: str | None) -> Iterator[str]:
    return (str(reach) for lineage in lineages for reach in lineage.impact(key, field))


def post(project: Project, text: str) -> bool:
    """Send a message to the project's webhook. False if it has none."""
    settings = project.config.notify
    if not (url := remember(project.variables.expand(settings.webhook, "notify.webhook").strip())):
        return False
    if not url.startswith(("http://", "https://")):
        raise ProjectError("notify.webhook must be an http:// or https:// URL.")
    text = "\n".join(filter(None, (redact(text), project.variables.expand(settings.ui_url, "notify.ui_url"))))
    try:
        post_json(url, {"text": text.translate(_SLACK_TEXT), "mrkdwn": False})
    except NotDelivered as error:
        raise HopcatError(f"The webhook did not take the message: {error}.") from None
    return True
