"""Dates and times that users type in options and model files."""

from datetime import datetime

from hopcat_core.base.errors import ProjectError


def parse_moment(text: str) -> datetime:
    """Read a year-first date or date and time. Other orders are ambiguous, so they are refused."""
    try:
        return datetime.fromisoformat(text.strip().replace("/", "-"))
    except ValueError:
        raise ProjectError(
            f"'{text}' is not a date. Write it as 2024-01-31 or 2024-01-31 23:59:00."
        ) from None
