"""How a source's changes are found, dated and taken in: the settings, as users write them and as values."""

import re
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

import msgspec

from hopcat_core.base.dates import mask_tokens
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog.locations import InDatabase, InFiles, InFunction, InQuery, Location

DELIVERY_SETTINGS = (
    "cursor", "look_back", "reconcile", "operation", "as_of", "file_field", "reject_rows", "expect_every",
)  # fmt: skip
MAX_REJECTS = 10_000
_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_MASK_RUNS = {"yyyy", "yy", "MM", "dd", "HH", "mm", "ss", "SSS"}
_MOMENTS = ("date", "timestamp")
_EXPECTED = {
    "look_back": "a time such as 90m, 2h or 3d, or a whole number for a cursor that is a number",
    "reconcile": "a time such as 12h or 7d, or never",
    "reject_rows": f"a number of rows up to {MAX_REJECTS}, or a share such as 1%",
    "expect_every": "a time such as 90m, 6h or 1d",
}


class DeliverySettings(msgspec.Struct, frozen=True, kw_only=True):
    cursor: str = ""
    """The field whose value grows when a row changes."""
    look_back: timedelta | int | None = None
    """How far before the cursor's last value a read starts. None is an hour, or 1000 for a number."""
    reconcile: timedelta | None = timedelta(weeks=1)
    """How often a source with a cursor, or a function with a position, is read in full. None is never."""
    operation: str = ""
    """The field of a change feed that says whether a row is an insert, an update or a delete."""
    as_of_field: str = ""
    """The field that dates each row."""
    as_of_pattern: str = ""
    """The date mask that is looked for in each file's name."""
    file_field: str = ""
    """The field that holds the name of each row's file. It is in the layout, and in no file."""
    rejects: int | Fraction = 0
    """How many rows with a bad value, or what share of the rows, a delivery may set aside."""
    expect_every: timedelta | None = None
    """The source is late when it has had no news for this long."""

    def is_reconciliation_due(self, seconds_since_full_read: float) -> bool:
        return self.reconcile is not None and seconds_since_full_read >= self.reconcile.total_seconds()


def read_deliveries(source: str, texts: Mapping[str, str], layout: Layout) -> DeliverySettings:
    """A contract's `DELIVERY_SETTINGS`, parsed from their texts. A field takes the layout's spelling."""
    values: dict[str, Any] = {}
    for setting, text in texts.items():
        column = layout.column(text)
        if setting == "as_of" and not column and is_date_mask(text):
            values["as_of_pattern"] = text
        elif setting in _EXPECTED:
            values["rejects" if setting == "reject_rows" else setting] = _amount(source, setting, text)
        else:
            values["as_of_field" if setting == "as_of" else setting] = column.name if column else text
    return DeliverySettings(**values)


def delivery_texts(settings: DeliverySettings) -> dict[str, str]:
    """The inverse of `read_deliveries`, without the settings that have their default."""
    rejects, look_back, reconcile = settings.rejects, settings.look_back, settings.reconcile
    texts = {
        "cursor": settings.cursor,
        "operation": settings.operation,
        "as_of": settings.as_of_field or settings.as_of_pattern,
        "file_field": settings.file_field,
    }
    if look_back is not None:
        texts["look_back"] = span_text(look_back) if isinstance(look_back, timedelta) else str(look_back)
    if reconcile != DeliverySettings().reconcile:
        texts["reconcile"] = span_text(reconcile) if reconcile else "never"
    if isinstance(rejects, Fraction):
        texts["reject_rows"] = f"{Decimal(100 * rejects.numerator) / rejects.denominator:f}%"
    elif rejects:
        texts["reject_rows"] = str(rejects)
    if settings.expect_every:
        texts["expect_every"] = span_text(settings.expect_every)
    return {setting: texts[setting] for setting in DELIVERY_SETTINGS if texts.get(setting)}


def in_short(settings: DeliverySettings) -> str:
    """The settings under the names of their options: `cursor changed_at, look-back 2h`."""
    return ", ".join(f"{name.replace('_', '-')} {text}" for name, text in delivery_texts(settings).items())


def span_text(span: timedelta) -> str:
    """A span of time in the largest unit up to days that divides it: `90m`, `2h`, `14d`."""
    seconds = int(span.total_seconds())
    unit = next(unit for unit in "dhms" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def is_date_mask(text: str) -> bool:
    """Whether it is a mask of digits with every unit from the year down: `yyyyMM`, not `MMdd`."""
    runs = [run for letter, run in mask_tokens(text) if letter]
    letters = "".join(sorted((run[0] for run in runs), key="yMdHmsS".find))
    return bool(runs) and _MASK_RUNS.issuperset(runs) and "yMdHmsS".startswith(letters)


def _amount(source: str, setting: str, text: str) -> timedelta | int | Fraction | None:
    text = text.strip()
    number = int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
    if setting == "reject_rows":
        if number is not None and number <= MAX_REJECTS:
            return number
        if (share := re.fullmatch(r"([0-9]{0,3}\.?[0-9]{1,9}) ?%", text)) and Fraction(share[1]) <= 100:
            return Fraction(share[1]) / 100
    elif span := re.fullmatch(r"([0-9]{1,9}) ?([wdhms])", text):
        seconds = int(span[1]) * _SECONDS[span[2]]
        if (seconds or setting == "look_back") and seconds <= 36_500 * _SECONDS["d"]:
            return timedelta(seconds=seconds)
    elif setting == "look_back" and number is not None:
        return number
    elif setting == "reconcile" and text.lower() == "never":
        return None
    raise ProjectError(
        f"{source}: {setting} is '{text}'. Give `hopcat catalog set {_option(setting)}` {_EXPECTED[setting]}."
    )


def _option(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def misfit(settings: DeliverySettings, layout: Layout, location: Location | None, is_snapshot: bool) -> str:
    """Why the settings do not fit the rest of their contract, as a sentence; empty if they do."""
    texts = delivery_texts(settings)
    fields: dict[str, Column] = {}
    for setting in ("cursor", "operation", "as_of", "file_field"):
        if setting not in texts or (setting == "as_of" and settings.as_of_pattern):
            continue
        if (column := layout.column(texts[setting])) is None:
            mask = " It is no date mask either, such as yyyy-MM-dd." if setting == "as_of" else ""
            return f"{_option(setting)} names an {unknown('field', texts[setting], layout.names)}{mask}"
        fields[setting] = column
    for setting, kinds, wanted in (
        ("cursor", (*_MOMENTS, "integer", "decimal"), "a date, a timestamp or a whole number"),
        ("operation", ("text", "integer"), "text or a whole number"),
        ("as_of", _MOMENTS, "a date or a timestamp"),
        ("file_field", ("text",), "text"),
    ):
        if (column := fields.get(setting)) and (column.type.kind not in kinds or column.type.scale):
            return f"{_option(setting)} needs {wanted}, and {column.name} is {column.type}."
    if not isinstance(location, InFiles):
        if settings.file_field or settings.as_of_pattern:
            option = "--file-field" if settings.file_field else "A date mask in --as-of"
            return f"{option} is for a source of files."
    elif settings.as_of_pattern and location.mode != "each":
        return only_each(location.mode)
    if settings.rejects and is_snapshot and not layout.primary_key:
        return (
            "--reject-rows needs a key in a FULL_SNAPSHOT, or a rejected row would count as deleted. "
            "Declare one with --key."
        )
    return _cursor_misfit(settings, fields.get("cursor"), location)


def only_each(mode: str) -> str:
    return f"A date mask in --as-of dates each file, so it cannot go with `--files {mode}`."


def _cursor_misfit(settings: DeliverySettings, cursor: Column | None, location: Location | None) -> str:
    if cursor is None:
        of_cursor = ("look_back",) if isinstance(location, InFunction) else ("look_back", "reconcile")
        idle = [_option(name) for name in of_cursor if name in delivery_texts(settings)]
        return f"{idle[0]} goes with --cursor. Give a cursor, or unset both." if idle else ""
    if not (settings.operation or isinstance(location, InDatabase | InQuery | InFunction)):
        return "--cursor is for a source in a database or a function, or goes with --operation."
    is_moment = cursor.type.kind in _MOMENTS
    if settings.look_back is not None and isinstance(settings.look_back, timedelta) != is_moment:
        wanted = "a time, such as 2h" if is_moment else "a number, such as 1000"
        return f"--look-back must be {wanted}, since the cursor {cursor.name} is {cursor.type}."
    return ""
