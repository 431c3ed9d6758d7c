"""Names and values as standard SQL text."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from hopcat_core.base.types import DataType

POSTGRESQL_SYSTEM_COLUMNS = frozenset({"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"})
"""No table there can have a column of such a name, even in quotes."""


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


def finite(moment: str, type_: DataType) -> str:
    """A date or timestamp with the ends of the years 1 to 9999 for `-infinity` and `infinity`.

    Only PostgreSQL and DuckDB have those values, and Arrow has not.
    """
    first, last = "0001-01-01", "9999-12-31" if type_.kind == "date" else "9999-12-31 23:59:59.999999"
    return f"CASE {moment} WHEN '-infinity' THEN '{first}' WHEN 'infinity' THEN '{last}' ELSE {moment} END"
