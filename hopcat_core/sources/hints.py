"""What to do about a value that does not fit its field, as commands that can be run as they stand."""

import re
import shlex

from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType, common_type

_FRACTION = re.compile(r"-?(\d{0,30})\.(\d{1,30})")
_COMMA = re.compile(r"[^a-zA-Z]*\d,\d")
_DAY = re.compile(r"\d\d?([-/])\d\d?[-/](\d{4}|\d\d)(?: (\d\d?:\d\d)(:\d\d)?( [AP]M)?)?")


def hint(source: str, field: Column, text: str) -> str:
    """Advice for a value that does not convert to its field's type.

    `text` is the value once the field's format has been applied, or empty if it did not come as text.
    """

    def command(option: str, value: str) -> str:
        return f"`{shlex.join(('hopcat', 'catalog', 'set', source, '--field', field.name, option, value))}`"

    kind, text = field.type.kind, text.strip()
    if kind in ("integer", "decimal") and (number := _FRACTION.fullmatch(text)):
        needed = DataType("decimal", len(number[1]) + len(number[2]), len(number[2]))
        return (
            f"To make room for it: {command('--type', str(common_type(field.type, needed)))}. "
            "For a CSV source, `hopcat catalog refresh` makes room for all of its decimals."
        )
    if kind in ("integer", "decimal", "float") and _COMMA.match(text):
        return (
            f"A comma may mark decimals or thousands: say which with {command('--decimal-symbol', ',')} "
            f"or {command('--grouping-symbol', ',')}."
        )
    if kind in ("date", "timestamp") and (day := _DAY.fullmatch(text)):
        mark, year, time, seconds, half = day.groups("")
        clock = f" {'h' if half else 'HH'}:mm{seconds and ':ss'}{half and ' a'}" if time else ""
        masks = (mark.join((*order, "y" * len(year))) + clock for order in (("dd", "MM"), ("MM", "dd")))
        choices = " or ".join(command("--format", mask) for mask in masks)
        return f"The day or the month may come first: say which with {choices}."
    if kind == "text":
        return f"Correct the value. If the field holds bytes, say so with {command('--type', 'binary')}."
    return f"Correct the value, or give the field another type or format, as in {command('--type', 'text')}."
