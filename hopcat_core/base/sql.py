"""Names and values as standard SQL text."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal


def quote(*parts: str | None) -> str:
    """A dotted, quoted name. Empty parts are left out."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts if part)


def quote_all(names: Iterable[str], alias: str = "") -> str:
    return ", ".join(quote(alias, name) for name in names)


def literal(value: str | int | float | Decimal | date | None) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case str():
            return "'" + value.replace("'", "''") + "'"
        case datetime():
            return f"TIMESTAMP '{value.isoformat(' ', 'microseconds')}'"
        case date():
            return f"DATE '{value.isoformat()}'"
        case _:
            return str(value)
