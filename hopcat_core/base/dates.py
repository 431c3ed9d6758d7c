"""Dates and times that users type in options and model files."""

import re
from collections.abc import Iterator
from datetime import datetime

from hopcat_core.base.errors import ProjectError

MONTHS = "January February March April May June July August September October November December"


def parse_moment(text: str) -> datetime:
    """Read a year-first date or date and time. Other orders are ambiguous, so they are refused."""
    try:
        return datetime.fromisoformat(text.strip().replace("/", "-"))
    except ValueError:
        raise ProjectError(
            f"'{text}' is not a date. Write it as 2024-01-31 or 2024-01-31 23:59:00."
        ) from None


def mask_tokens(mask: str) -> Iterator[tuple[str, str]]:
    """A Java date pattern in pieces: a letter and its run, as ("M", "MMM"), or "" and plain text."""
    for token in re.finditer(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", mask, re.DOTALL):
        yield token[2] or "", token[0] if token[1] is None else token[1].replace("''", "'") or "'"
