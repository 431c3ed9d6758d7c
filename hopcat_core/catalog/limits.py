"""How much one delivery of a source may delete or empty before it is held."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hopcat_core.base.errors import ProjectError

LIMITS = ("max_deleted", "max_emptied", "min_rows")
_SHARE = re.compile(r"(?P<number>[0-9]{0,9}\.?[0-9]{1,20})(?P<percent> ?%)?|[0-9]{1,9}/[1-9][0-9]{0,8}")


@dataclass(frozen=True)
class ContentLimits:
    """A delivery is held if it goes past a share, and at least `min_rows` rows are at stake."""

    max_deleted: Fraction = Fraction(1, 3)
    """The share of a table's live keys that may be deleted. 1 turns the check off."""
    max_emptied: Fraction = Fraction(9, 10)
    """The share of a field's values that may become NULL. 1 turns the check off."""
    min_rows: int = 20


def read_limits(source: str, texts: Mapping[str, str]) -> ContentLimits:
    """A contract's content limits, parsed from the texts that it sets, with defaults for the rest."""
    own: dict[str, Any] = {}
    for setting, text in texts.items():
        stored = stored_limit(source, setting, text)
        own[setting] = int(stored) if setting == "min_rows" else Fraction(stored)
    return ContentLimits(**own)


def limit_texts(limits: ContentLimits) -> dict[str, str]:
    """The inverse of `read_limits`."""
    own = (name for name in LIMITS if getattr(limits, name) != getattr(ContentLimits(), name))
    return {name: str(getattr(limits, name)) for name in own}


def stored_limit(source: str, setting: str, text: str) -> str:
    """A limit as a contract holds it: `50%` becomes `0.5`."""
    text = text.strip()
    if setting == "min_rows":
        if re.fullmatch(r"[0-9]{1,18}", text):
            return str(int(text))
        expected = "a whole number of rows, such as 20"
    else:
        if share := _SHARE.fullmatch(text):
            stored = f"{Decimal(share['number']) / 100:f}" if share["percent"] else text
            if Fraction(stored) <= 1:
                return stored
        expected = "a share from 0 to 1, such as 50%, 0.5 or 1/2"
    raise ProjectError(
        f"{source}: {setting} is '{text}'. Give `hopcat catalog set --{setting.replace('_', '-')}` "
        f"{expected}."
    )
