"""Values into the types of a contract: without loss, or not at all.

Arrow's own casts round floats, read hexadecimal and overflow on long decimals, so text is checked first.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hopcat_core.base import personal, types
from hopcat_core.base.errors import BadValue
from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType
from hopcat_core.sources.arrow import (
    MAX_DIGITS,
    array_of,
    arrow_type,
    text_scalar,
    type_of,
)
from hopcat_core.sources.hints import hint

Rewrite = Callable[[pa.Array], pa.Array]
_DAY = 86_400_000_000
_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999
_RANGES = {"date": _DAYS, "timestamp": (_DAYS[0] * _DAY, (_DAYS[1] + 1) * _DAY - 1), "time": (0, _DAY - 1)}
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_ZONED = r".*:.*(Z|UTC|[+-]\d\d(:?\d\d)?)"
_TRUE, _FALSE = "true|t|yes|y|1", "false|f|no|n|0"


def carrier(contract: DataType, live: DataType = types.TEXT) -> DataType:
    """The type of the contract's kind in which values of the type `live` travel."""
    type_ = replace(contract, unsigned=False) if contract.kind in ("decimal", "float") else contract
    if contract.kind == live.kind and contract.kind in ("integer", "decimal", "float", "text", "binary"):
        common = types.common_type(contract, live)
        return common if common.kind == contract.kind else live
    match contract.kind:
        case "text" | "binary":
            return DataType(contract.kind)
        case "integer":
            return types.BIGINT if types.holds(types.BIGINT, contract) else contract
        case "time" | "timestamp":
            known = live.size if live.kind == contract.kind else None
            return replace(contract, size=6 if known is None else min(6, max(known, contract.size or 0)))
        case "decimal" if arrow_type(contract) == pa.string():
            return types.DECIMAL
    return type_


def carried(columns: Iterable[Column], live: Iterable[Column]) -> tuple[Column, ...]:
    """The contract's columns, each with the `carrier` for its live column."""

    def type_for(own: Column, found: Column) -> DataType:
        hops_date = own.type == types.DATE and not own.exact  # it may hold a time of day
        return carrier(
            types.TIMESTAMP if hops_date and found.type.kind == "timestamp" else own.type, found.type
        )

    return tuple(
        msgspec.structs.replace(own, type=type_for(own, found))
        for own, found in zip(columns, live, strict=True)
    )


def attempt(column: Column, array: pa.Array, rewrite: Rewrite | None = None) -> pa.Array | None:
    """The array in the column's type; None if any of its values would lose something."""
    try:
        if rewrite and array.null_count < len(array) and type_of(array.type).kind == "text":
            array = rewrite(array.cast(pa.string()))
        return _convert(array, column.type)
    except (pa.ArrowException, ValueError, ArithmeticError):
        return None


def convert(
    source: str,
    column: Column,
    array: pa.Array,
    rewrite: Rewrite | None = None,
    row: str = "",
    file: str = "",
) -> pa.Array:
    """The array in the column's type. An error shows a value as it was before `rewrite`."""
    if (result := attempt(column, array, rewrite)) is not None:
        return result
    while len(array) > 1:
        half = len(array) // 2
        array = array[:half] if attempt(column, array[:half], rewrite) is None else array[half:]
    where, in_row = f"{source} ({file})" if file else source, f" in {row}" if row else ""
    raise BadValue(
        f"{where}: the column {column.name} holds {shown(array, column.name)}{in_row}, which "
        f"cannot become {column.type} without loss. {hint(source, column, _rewritten(array, rewrite))}",
        column.name,
    )


def _rewritten(value: pa.Array, rewrite: Rewrite | None) -> str:
    """A value as its field's format leaves it; empty unless it came as text."""
    with suppress(pa.ArrowException, ValueError):
        if rewrite:
            return str(rewrite(value.cast(pa.string()))[0].as_py() or "")
    return ""


def shown(array: pa.Array, name: str, characters: int = 80) -> str:
    """The first value of the column of that name, for a message."""
    if array.null_count == len(array):
        return "NULL"
    if personal.is_personal(name):
        return personal.HIDDEN
    try:
        text = array.cast(pa.string())[0].as_py()
    except (pa.ArrowException, ValueError, IndexError):
        text = " ".join(str(array).strip("[]").split())
    if text.startswith("<value out of range"):
        return "'infinity' or a moment outside the years 1 to 9999"
    return repr(text if len(text) <= characters else f"{text[:characters]}…")


def matches(array: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(array, f"^(?:{pattern})$")


def literally(text: str) -> str:
    """An Arrow pattern that matches exactly this text, as `re.escape` gives for Python."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def all_of(mask: pa.Array) -> bool:
    """Whether the mask has no false value. Nulls do not count."""
    return not mask.false_count


def all_digits(text: pa.Array) -> bool:
    """Whether every text is only digits. This is far quicker than any pattern."""
    return all_of(pc.ascii_is_decimal(text))


def _check(mask: pa.Array) -> None:
    if not all_of(mask):
        raise ValueError


def _convert(array: pa.Array, type_: DataType) -> pa.Array:
    target, live = arrow_type(type_), type_of(array.type)
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if live.kind == "uuid" or pa.types.is_nested(array.type) or pa.types.is_duration(array.type):
        array = array_of(array.to_pylist())
    elif isinstance(array, pa.ExtensionArray):
        array = array.storage
    kinds = (live.kind, type_.kind)
    if live.kind in ("date", "timestamp") and type_.kind in ("date", "timestamp"):
        return _moment(array, type_)
    if type_.kind == "uuid":
        _check(matches(array.cast(target), r"(?i)\{?([0-9a-f]{4}-?){8}\}?"))
    if target == pa.string() and type_.kind != "decimal":
        text = array.cast(target)
        if live.kind in ("date", "timestamp"):  # Arrow has no spelling for infinity
            _check(pc.invert(pc.starts_with(text, "<")))
        return text
    may_overflow = live.kind == "decimal" and not types.holds(type_, live)
    if (live.kind == type_.kind and target != pa.string() and not may_overflow) or kinds in (
        ("float", "integer"),
        ("integer", "float"),
        ("boolean", "integer"),
    ):
        return _in_range(array.cast(target), type_)
    text = array.cast(pa.string())
    return text.cast(target) if type_.kind == "binary" else _parse(text, type_)


def _in_range(array: pa.Array, type_: DataType) -> pa.Array:
    """Refuses `infinity`, 24:00 and years that not every engine has."""
    if type_.kind in _RANGES and array.null_count < len(array):
        least, greatest = _RANGES[type_.kind]
        found = pc.min_max(array.view(pa.int32() if type_.kind == "date" else pa.int64())).as_py()
        if found["min"] < least or found["max"] > greatest:
            raise ValueError
    return array


def _moment(array: pa.Array, type_: DataType) -> pa.Array:
    """A zoned moment in a column without a zone is its time in UTC."""
    target = arrow_type(type_)
    if array.type != target:
        array = array.cast(pa.timestamp("us"))
        if type_.kind == "date":
            _check(pc.equal(array, array.cast(target).cast(array.type)))
    return _in_range(array.cast(target), type_)


def blank_as_null(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, text_scalar("")), pa.nulls(1, pa.string())[0], text)


def _parse(text: pa.Array, type_: DataType) -> pa.Array:
    target = arrow_type(type_)
    if type_.kind == "integer" and all_digits(text):
        return text.cast(target)
    if type_.kind in ("date", "timestamp"):
        with suppress(pa.ArrowInvalid):
            return _in_range(text.cast(target), type_)
    if type_.kind == "decimal" and _cannot_overflow(text, type_):
        return text.cast(target)
    text = blank_as_null(text)
    match type_.kind:
        case "boolean":
            _check(matches(text, f"(?i){_TRUE}|{_FALSE}"))
            return matches(text, f"(?i){_TRUE}")
        case "integer":
            _check(matches(text, r"[+-]?\d+(\.0*)?"))
            return pc.replace_substring_regex(text, r"^\+|\.0*$", "").cast(target)
        case "decimal":
            return _decimal(text, type_)
        case "float":
            numbers = text.cast(target)
            _check(pc.invert(matches(text, r"[+-]?0*[1-9]\d{16,}[1-9]0*")))  # an id, not a measurement
            _check(pc.equal(pc.is_inf(numbers), matches(text, r"(?i)[+-]?inf(inity)?")))
            return numbers
        case "time":
            on_a_day = pc.replace_substring_regex(text, r"^(.)", r"1970-01-01 \1")
            return _timestamps(on_a_day, None).cast(target)
    # Text that states its zone is unambiguous; text without one cannot fill a zoned column.
    has_zone = matches(text, _ZONED)
    if type_.zoned or (type_.kind == "timestamp" and all_of(has_zone)):
        return _moment(_timestamps(text, "UTC"), type_)
    if type_.kind == "timestamp" and has_zone.true_count:  # each as it is read alone
        nothing = pa.nulls(1, pa.string())[0]
        with_zone, without = pc.if_else(has_zone, text, nothing), pc.if_else(has_zone, nothing, text)
        return pc.coalesce(_parse(with_zone, type_), _parse(without, type_))
    return _moment(_timestamps(text, None), type_)


def _cannot_overflow(text: pa.Array, type_: DataType) -> bool:
    scale = max(type_.scale, 19)
    return scale < MAX_DIGITS and all_of(
        matches(text, rf"-?\d{{1,{MAX_DIGITS - scale}}}(?:\.\d{{1,{scale}}})?")
    )


def _decimal(text: pa.Array, type_: DataType) -> pa.Array:
    """Texts as decimals. Only unusual spellings and very long numbers go through Python."""
    target = arrow_type(type_)
    as_text = target == pa.string()
    if _cannot_overflow(text, type_) or (as_text and all_of(matches(text, r"-?(0|[1-9]\d*)(\.\d+)?"))):
        return text.cast(target)
    _check(matches(text, _NUMBER))
    plain = [value and format(Decimal(value), "f") for value in text.to_pylist()]
    if as_text:
        return array_of(plain).cast(target)
    for number in filter(None, plain):
        whole, _, fraction = number.lstrip("-0").partition(".")
        if len(whole) > (type_.whole_digits or 0) or len(fraction.rstrip("0")) > type_.scale:
            raise ValueError
    return pa.array([value and Decimal(f"{Decimal(value):.{type_.scale}f}") for value in plain], target)


def _timestamps(text: pa.Array, zone: str | None) -> pa.Array:
    """Reads ISO 8601 and the other year-first spellings, which are never ambiguous."""
    try:
        return text.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        for pattern, replacement in (
            (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
            (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
            (r"^(\d{4}-)(\d-)", r"\10\2"),
            (r"^(\d{4}-\d\d-)(\d)($|[ T])", r"\10\2\3"),
            (r"^(.{10}[ T])(\d:)", r"\10\2"),
            (r"(\.\d{6})0+", r"\1"),
            (r" ?UTC$", "Z"),
        ):
            text = pc.replace_substring_regex(text, pattern, replacement)
        return text.cast(pa.timestamp("us", zone))
