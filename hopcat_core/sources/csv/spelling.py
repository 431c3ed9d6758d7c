"""How one file writes a field's numbers or days, where the contract leaves that open.

`02/04/2024` has two readings, but beside `25/03/2024` it has one. So has `1.250` beside `1250,50`. At the
first value that depends on the reading, the field's whole column is looked through. A reading is taken only
if some value allows it alone, and no value allows only the other. The order of the rows never matters.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from hopcat_core.sources.convert import Rewrite, all_digits, matches

WholeColumn = Callable[[], Iterable[pa.Array]]
_SMALL, _LARGE = r"(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])"


@dataclass(frozen=True)
class Doubt:
    """Patterns for whole cells."""

    open_: str
    """The values whose meaning depends on the reading."""
    readings: tuple[str, str]
    """The values that each of the two readings allows."""


def _number(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}\p{{Zs}}]\d{{3}})+"
    return rf"[^\d.,]*(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)[^\d.,]*"


POINT_OR_COMMA = Doubt(r".*,.*|\D*[1-9]\d?\d?(?:\.\d{3})+\D*", (_number(".", ","), _number(",", ".")))
DAY_OR_MONTH = Doubt(
    r"\s*\d\d?[-/]\d\d?[-/]\d{4}\b.*",
    (
        rf"\s*(?:{_SMALL}|{_LARGE})[-/]{_SMALL}[-/]\d{{4}}\b.*",
        rf"\s*{_SMALL}[-/](?:{_SMALL}|{_LARGE})[-/]\d{{4}}\b.*",
    ),
)


def day_first(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^\s*(\d\d?)[-/](\d\d?)[-/](\d{4})\b", r"\3-\2-\1")


def month_first(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^\s*(\d\d?)[-/](\d\d?)[-/](\d{4})\b", r"\3-\1-\2")


def by_whole_column(
    doubt: Doubt, column: WholeColumn, usual: Rewrite, rewrites: tuple[Rewrite, Rewrite]
) -> Rewrite:
    """A rewrite that is `usual` until the column proves one of the doubt's readings, and then that one's."""
    chosen: Rewrite | None = None

    def rewrite(text: pa.Array) -> pa.Array:
        nonlocal chosen
        if chosen is None and not all_digits(text) and matches(text, doubt.open_).true_count:
            reading = _only_reading(doubt, text, column)
            chosen = usual if reading is None else rewrites[reading]
        return (chosen or usual)(text)

    return rewrite


def _only_reading(doubt: Doubt, at_hand: pa.Array, column: WholeColumn) -> int | None:
    proven: set[int] = set()
    for text in chain([at_hand], column()):
        first, second = (matches(text, pattern) for pattern in doubt.readings)
        alone = pc.and_not(first, second), pc.and_not(second, first)
        proven.update(reading for reading, values in enumerate(alone) if values.true_count)
        if len(proven) == 2:
            return None
    return proven.pop() if proven else None
