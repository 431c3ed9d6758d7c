"""A field's date mask and number symbols: rewrites a cell as plain ISO text."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from hopcat_core.base.dates import MONTHS, mask_tokens
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.types import DataType
from hopcat_core.catalog import TextFormat
from hopcat_core.sources.arrow import array_of
from hopcat_core.sources.convert import Rewrite, all_digits, all_of, literally, matches
from hopcat_core.sources.csv.spelling import (
    DAY_OR_MONTH,
    POINT_OR_COMMA,
    WholeColumn,
    by_whole_column,
    day_first,
    month_first,
)

_DIRECTIVES = {
    "yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A", "y": "%Y", "M": "%m", "d": "%d", "H": "%H",
    "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "X": "%z", "Z": "%z",
}  # fmt: skip
_DIGITS = {"yyyy": r"\d{4}", "mm": r"\d\d", "ss": r"\d\d", "SSS": r"\d{3}"}
_DIGITS |= dict.fromkeys(("M", "MM", "d", "dd", "H", "HH"), r"\d\d?")
_DIGIT_ORDERS = ("yMd", "yMdHm", "yMdHms", "yMdHmsS")
_ISO = re.compile(r"(yyyy[-/.]MM[-/.]dd|yyyyMMdd$)?( |'T')?(HH:mm(:ss(\.S+)?)?X*)?")


def rewriter(
    type_: DataType,
    options: TextFormat,
    nulls: Sequence[str] = (),
    *,
    padded: bool = True,
    column: WholeColumn | None = None,
) -> Rewrite:
    """A function that respells a field's cells so that they convert to its type.

    `nulls` are the cells that mean null. Unless numbers may be `padded`, 007 is a code, not a number.

    With the whole `column`, what the options leave open is read in the one way that fits all its values.
    """

    def with_symbols(point: str, group: str) -> Rewrite:
        return _rewriter(type_, replace(options, decimal_symbol=point, grouping_symbol=group), nulls, padded)

    usual = _rewriter(type_, options, nulls, padded)
    has_symbols = options.grouping_symbol or options.decimal_symbol not in ("", ".")
    if column and type_.kind in ("integer", "decimal", "float") and not has_symbols:
        return by_whole_column(
            POINT_OR_COMMA, column, usual, (with_symbols(".", ","), with_symbols(",", "."))
        )
    if column and type_.kind in ("date", "timestamp") and _ISO.fullmatch(options.format):
        readings = (lambda text: day_first(usual(text)), lambda text: month_first(usual(text)))
        return by_whole_column(DAY_OR_MONTH, column, usual, readings)
    return usual


def _rewriter(type_: DataType, options: TextFormat, nulls: Sequence[str], padded: bool) -> Rewrite:
    marks, mask = "|".join(map(literally, nulls)), options.format or ""
    has_mask = type_.kind in ("date", "time", "timestamp") and not _ISO.fullmatch(mask)
    pattern = _strptime_pattern(mask) if has_mask else ""
    digits, year_first = _digit_pattern(mask) if has_mask and type_.kind != "time" else ("", "")

    def rewrite(text: pa.Array) -> pa.Array:
        if marks:
            text = pc.if_else(matches(text, marks), pa.nulls(1, pa.string())[0], text)
        if type_.kind in ("integer", "decimal", "float"):
            if not (padded or mask) and matches(text, r"\s*0\d+\s*").true_count:
                raise ValueError
            return text if all_digits(text) else _number(text, options)
        if type_.kind in ("date", "timestamp") and not mask:
            return _year_first(text)
        if digits and all_of(matches(text, digits)):
            return pc.replace_substring_regex(text, f"^{digits}$", year_first)
        return _moments(text, pattern, type_) if pattern else text

    return rewrite


def _number(text: pa.Array, options: TextFormat) -> pa.Array:
    point, group = options.decimal_symbol or ".", options.grouping_symbol
    if options.currency_symbol:
        text = pc.replace_substring(text, options.currency_symbol, "", max_replacements=1)
    if pc.match_substring_regex(text, r"[−(\s\p{Zs}]|-$").true_count:
        text = pc.replace_substring_regex(text, r"^\s*(?:−(.*)|\((.*)\)|(.+)-)\s*$", r"-\1\2\3")
        text = _ungrouped(text, r"\p{Zs}", point)
    if group and group != point and pc.match_substring(text, group).true_count:
        text = _ungrouped(text, literally(group), point)
    elif not group and pc.match_substring(text, other := "." if point == "," else ",").true_count:
        # Unstated, it counts only where it cannot be a decimal mark: in 1,250.50, but not in 1,250.
        doubtful = matches(text, rf"\s*[+-]?\d+{literally(other)}\d+\s*")
        text = pc.if_else(doubtful, text, _ungrouped(text, literally(other), point))
    if point != ".":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), point, ".")
    return text


def _ungrouped(text: pa.Array, group: str, point: str) -> pa.Array:
    """Numbers without their grouping symbol, where it parts groups of three: under `,`, 1,5 is not 15."""
    grouped = matches(text, rf"\s*[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+({literally(point)}\d*)?\s*")
    return pc.if_else(grouped, pc.replace_substring_regex(text, group, ""), text)


def _year_first(text: pa.Array) -> pa.Array:
    """Dates respelled with the year first, where nobody doubts their order: 31.01.2024 and 31 Jan 2024."""
    if not pc.match_substring_regex(text, r"^\s*\d\d?\D").true_count:
        return text
    for number, name in enumerate(MONTHS.split(), 1):
        month = f"(?i)^\\s*(\\d\\d?)[ -]{name[:3]}(?:{name[3:]})?[ -]"
        text = pc.replace_substring_regex(text, month, rf"\1.{number}.")
    return pc.replace_substring_regex(text, r"^\s*(\d\d?)\.(\d\d?)\.(\d{4})\b", r"\3-\2-\1")


def _digit_pattern(mask: str) -> tuple[str, str]:
    """The regular expression for a date mask such as `dd.MM.yyyy`, and the replacement that gives ISO text.

    Both are empty unless the mask is numbers with marks between them.
    """
    tokens = list(mask_tokens(mask))
    runs = [run for letter, run in tokens if letter]
    groups = {run[0]: f"\\{place}" for place, run in enumerate(runs, 1)}
    touching = any(token[0] and following[0] for token, following in pairwise(tokens))
    letters = "".join(sorted(groups, key="yMdHmsS".find))
    if touching or len(groups) < len(runs) or letters not in _DIGIT_ORDERS or not set(runs) <= _DIGITS.keys():
        return "", ""
    pattern = "".join(f"({_DIGITS[run]})" if letter else literally(run) for letter, run in tokens)
    marks = ("", "-", "-", " ", ":", ":", ".")
    return pattern, "".join(mark + groups[letter] for mark, letter in zip(marks, letters, strict=False))


def _strptime_pattern(mask: str) -> str:
    """The `strptime` pattern for a mask in the letters of Java's SimpleDateFormat."""

    def directive(letter: str, text: str) -> str:
        if not letter:
            return text.replace("%", "%%")
        if found := _DIRECTIVES.get(text) or _DIRECTIVES.get(letter):
            return found
        raise ProjectError(f"The date format {mask} uses '{text}', which hopcat does not read.")

    return "".join(directive(*token) for token in mask_tokens(mask))


def _moments(text: pa.Array, pattern: str, type_: DataType) -> pa.Array:
    """Each distinct value goes through Python, because Arrow's strptime turns 30 February into March."""

    def iso(value: str) -> str:
        try:
            moment = datetime.strptime(value.strip(), pattern)
        except (ValueError, re.error):
            return value
        return (moment.time() if type_.kind == "time" else moment).isoformat()

    encoded = text.dictionary_encode()
    return array_of(list(map(iso, encoded.dictionary.to_pylist()))).cast(pa.string()).take(encoded.indices)
