"""Posts an alert as a Slack message, within the limits that Slack documents.

A message has at most 50 blocks, a section at most 3,000 characters and a header 150. `text` should stay under
4,000. Slack answers 429 with `Retry-After`, in seconds, to more than about one message a second.
"""

import time
from typing import Any
from urllib.parse import quote

import msgspec

from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.secrets import redact, remember
from hopcat_core.base.web import NotDelivered, post_json
from hopcat_core.project import Project

MAX_BLOCKS, MAX_SECTION, MAX_HEADER, MAX_TEXT = 50, 3000, 150, 4000
MAX_MESSAGE = 12_000
"""Characters of JSON in all blocks. Slack documents no such limit, but has refused 13,200."""
MAX_WAIT = 30
"""Seconds that `post` itself waits, in all, for a server that asks for patience."""
_MAX_LINK = 1000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Line(msgspec.Struct, frozen=True):
    text: str
    path: str = ""
    """Of the page that explains it, below `notify.ui_url`."""


class Alert(msgspec.Struct, frozen=True):
    title: str
    lines: list[Line]

    def __str__(self) -> str:
        return "\n".join((self.title, *(line.text for line in self.lines)))


class RateLimited(HopcatError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The webhook takes no message for the next {seconds:g} seconds.")
        self.seconds = seconds


def post(project: Project, alert: Alert) -> bool:
    """Send an alert to the project's webhook. False if it has none."""
    settings = project.config.notify
    if not (url := remember(project.variables.expand(settings.webhook, "notify.webhook").strip())):
        return False
    if not url.startswith(("http://", "https://")):
        raise ProjectError("notify.webhook must be an http:// or https:// URL.")
    body = message(alert, project.variables.expand(settings.ui_url, "notify.ui_url").strip().rstrip("/"))
    waited = 0.0
    while True:
        try:
            post_json(url, body)
        except NotDelivered as error:
            if error.retry_after is None:
                raise HopcatError(f"The webhook did not take the message: {error}.") from None
            pause = max(error.retry_after, 1)
            if (waited := waited + pause) > MAX_WAIT:
                raise RateLimited(pause) from None
            time.sleep(pause)
        else:
            return True


def message(alert: Alert, ui_url: str) -> dict[str, Any]:
    """Blocks for Slack, and the same as `text` for its notifications and for chats that read no blocks.

    Names come from sources, so they go in plain text, where nothing formats, links or mentions.
    """
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(alert.title, MAX_HEADER)}]
    room, texts = MAX_MESSAGE, [redact(alert.title)]
    for shown, line in enumerate(alert.lines):
        own = [
            {"type": "section", "text": _plain(line.text, MAX_SECTION)},
            *_link(ui_url, line.path),
        ]
        room -= len(msgspec.json.encode(own).decode())
        if room < 0 or len(blocks) + len(own) > MAX_BLOCKS - 2:
            rest = f"And {len(alert.lines) - shown:,} more. `hopcat status` shows all that is open."
            blocks += [{"type": "section", "text": _plain(rest, MAX_SECTION)}, *_link(ui_url, "")]
            texts.append(rest)
            break
        blocks += own
        texts += filter(None, (redact(line.text), _address(ui_url, line.path)))
    return {"text": _fitted("\n".join(texts), MAX_TEXT), "mrkdwn": False, "blocks": blocks}


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _fitted(redact(text), limit), "emoji": False}


def _address(ui_url: str, path: str) -> str:
    return quote(ui_url + path, safe="%/:?=&#[]")[:_MAX_LINK] if ui_url else ""


def _link(ui_url: str, path: str) -> list[dict[str, Any]]:
    if not ui_url:
        return []
    text = f"<{_address(ui_url, path).translate(_ESCAPES)}|Open in Dagster>"
    return [{"type": "context", "elements": [{"type": "mrkdwn", "text": text, "verbatim": True}]}]


def _fitted(text: str, limit: int) -> str:
    """Escaped, and cut to the limit between two characters of the text, never inside an escape."""
    if len(escaped := text.translate(_ESCAPES)) <= limit:
        return escaped
    cut = escaped[: limit - 1]
    if cut.rfind("&") > cut.rfind(";"):
        cut = cut[: cut.rfind("&")]
    return cut + "…"
