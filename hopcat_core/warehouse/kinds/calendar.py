"""A date dimension's rows, generated in SQL from Java date patterns and named fields.

day            yyyyMMdd    EEEE        @is_weekend
5 Jan 2024     20240105    Friday      false
6 Jan 2024     20240106    Saturday    true
"""

import re
from collections.abc import Iterable
from datetime import date, datetime

from hopcat_core.base import types
from hopcat_core.base.dates import MONTHS, mask_tokens
from hopcat_core.base.errors import LoadError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.models import Table
from hopcat_core.models.kinds.calendar import Calendar, CalendarField
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.sql.values import Value

MAX_DAYS = 1_000_000
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SUNDAY_WEEKS = ("", "en", "en_US", "en_CA", "pt_BR", "es_MX", "ja_JP", "ko_KR")
_ISO_WEEKS = re.compile(r"\w+_(AT|BE|CH|CZ|DE|DK|EE|ES|FI|FR|GB|GR|HU|IE|IS|IT|LT|LU|NL|NO|PL|SE|SK)")
_NUMBERS = {
    "y": "year",
    "u": "year",
    "M": "month",
    "L": "month",
    "d": "day",
    "D": "doy",
    "Q": "quarter",
    "q": "quarter",
}


def calendar_rows(
    review: Review[Table], calendar: Calendar, names: Iterable[str]
) -> tuple[str, dict[str, Value]]:
    engine, days = review.engine, (calendar.end - calendar.start).days + 1
    if not 0 < days <= MAX_DAYS:
        raise LoadError(f"The calendar must end after it starts, and span at most {MAX_DAYS:,} days.")
    day = engine.plus(engine.literal(datetime.combine(calendar.start, datetime.min.time())), "n", "day")
    named = _named_fields(engine, calendar, calendar.reference or review.load_date.date())
    named |= dict.fromkeys(("@now", "@load_ts"), Value(engine.literal(review.load_date), types.TIMESTAMP))
    values = {}
    for name in names:
        field = by_name(name, ((known.name, known) for known in calendar.fields))
        if field is None:
            raise LoadError(unknown("calendar field", name, (known.name for known in calendar.fields)))
        values[name] = _field(engine, field, named)._replace(label=f"The calendar's {name}")
    return f"(SELECT {day} AS day_ FROM {engine.numbers(days)}) AS s", values


def _field(engine: Engine, field: CalendarField, named: dict[str, Value]) -> Value:
    mask = field.mask or {"boolean": "@is_weekend", "timestamp": "@now", "date": "@date"}.get(
        field.type.kind, "yyyyMMdd"
    )
    if mask.startswith("@"):
        if mask not in named:
            raise LoadError(unknown("calendar field", mask, named))
        return named[mask]
    if field.type.kind in ("date", "timestamp"):
        return named["@date"]
    pieces = [_token(engine, *token, field) for token in mask_tokens(mask)]
    return Value(engine.concat(*pieces), types.TEXT)


def _token(engine: Engine, letter: str, run: str, field: CalendarField) -> str:
    if not letter:
        return engine.literal(run)
    width, locale = len(run), field.locale.replace("-", "_")

    def part(name: str, day: str = "s.day_") -> str:
        return engine.date_part(name, day)

    def worded(number: str, words: str) -> str:
        if locale[:2] not in ("", "en"):
            raise LoadError(
                f"{field.name}: hopcat has month and day names only in English, not for {locale}."
            )
        cases = (
            f"WHEN {i} THEN '{word if width == 4 else word[: 3 if width < 5 else 1]}'"
            for i, word in enumerate(words.split(), 1)
        )
        return f"CASE {number} {' '.join(cases)} END"

    if letter == "E" or (letter in "ML" and width > 2):
        return worded(part("isodow"), _DAYS) if letter == "E" else worded(part("month"), MONTHS)
    if letter in "Qq" and width == 3:
        return engine.concat("'Q'", f"CAST({part('quarter')} AS VARCHAR)")
    if letter in "HmsS":
        return engine.literal("0" * width)
    if letter in "wY" and locale in _SUNDAY_WEEKS:
        # Week 1 holds 1 January, so a week's Saturday gives its year.
        saturday = engine.plus("s.day_", f"6 - {part('isodow')} % 7", "day")
        number = part("year", saturday) if letter == "Y" else _divided(f"{part('doy', saturday)} + 6", 7)
    elif letter in "wY" and _ISO_WEEKS.fullmatch(locale):
        number = part("isoyear" if letter == "Y" else "week")
    elif letter in _NUMBERS and not (letter in "Qq" and width > 3):
        number = part(_NUMBERS[letter])
    else:
        raise LoadError(
            f"{field.name}: hopcat cannot generate the pattern '{run}'{locale and ' for ' + locale}."
        )
    if letter in "yuY" and width == 2:
        number += " % 100"
    text = f"CAST({number} AS VARCHAR)"
    return text if width == 1 else f"lpad({text}, greatest({width}, CAST(length({text}) AS INTEGER)), '0')"


def _divided(number: str, by: int) -> str:
    return f"CAST(floor(({number}) / {by}.0) AS INTEGER)"


def _named_fields(engine: Engine, calendar: Calendar, reference: date) -> dict[str, Value]:
    day, today = "s.day_", engine.literal(datetime.combine(reference, datetime.min.time()))
    fiscal = engine.plus(
        engine.plus(day, str(calendar.day_offset), "day"), str(calendar.month_offset), "month"
    )
    year, days = engine.date_part("year", day), engine.day_count(day, today)
    years = f"({year} - {reference.year})"
    relative = {
        "day": days,
        "week": _divided(f"{days} + {reference.weekday()}", 7),
        "month": f"({years} * 12 + {engine.date_part('month', day)} - {reference.month})",
        "quarter": f"({years} * 4 + {engine.date_part('quarter', day)} - {(reference.month + 2) // 3})",
        "year": years,
    }
    parts = {"year": "year", "quarter": "quarter", "month": "month", "week": "week", "day_of_year": "doy"}
    numbers = {f"@fiscal_{name}": engine.date_part(part, fiscal) for name, part in parts.items()}
    numbers |= {f"@rel_{unit}": sql for unit, sql in relative.items()}
    numbers |= {"@day_of_week": engine.date_part("isodow", day), "@iso_week": engine.date_part("week", day)}
    flags = {
        "@is_weekend": f"({engine.date_part('isodow', day)} > 5)",
        "@ytd": f"({years} = 0 AND {day} <= {today})",
        "@ytg": f"({years} = 0 AND {day} > {today})",
        "@rolling12": f"({day} BETWEEN {engine.plus(today, '-12', 'month')} AND {today})",
    }
    labels = {
        f"@rel_label_{unit}": engine.concat(
            engine.literal(unit[0].upper()),
            f"CASE WHEN {sql} > 0 THEN '+' ELSE '' END",
            f"CASE WHEN {sql} = 0 THEN '' ELSE CAST({sql} AS VARCHAR) END",
        )
        for unit, sql in relative.items()
    }
    groups = (
        (numbers, types.INTEGER),
        (flags, types.BOOLEAN),
        (labels, types.TEXT),
        ({"@date": f"CAST({day} AS DATE)"}, types.DATE),
    )
    return {name: Value(sql, type_) for group, type_ in groups for name, sql in group.items()}
