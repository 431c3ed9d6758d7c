"""The column types of a database that SQLAlchemy serves, and how to select what its driver would alter.

A type object decides, since names mislead: Oracle's DATE has a time of day, and SQL Server's TIMESTAMP is
eight bytes.
"""

from dataclasses import replace
from typing import Any

from sqlalchemy import types as sa

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType

ZONED = DataType("timestamp", 6, zoned=True)
_WHOLE_NUMBER = DataType("decimal", 38)
# What the class of a type does not tell, by dialect and SQLAlchemy's own name for the type.
_OWN = {
    ("oracle", "INTEGER"): _WHOLE_NUMBER,
    ("oracle", "DATE"): DataType("timestamp", 0),
    ("oracle", "REAL"): types.DOUBLE,
    ("oracle", "BINARY_FLOAT"): DataType("float", 32),
    ("mssql", "TINYINT"): DataType("integer", 8, unsigned=True),
    ("mssql", "MONEY"): DataType("decimal", 19, 4),
    ("mssql", "SMALLMONEY"): DataType("decimal", 10, 4),
    ("mssql", "TIMESTAMP"): DataType("binary", 8, fixed=True),
    ("mssql", "ROWVERSION"): DataType("binary", 8, fixed=True),
    ("mssql", "DATETIMEOFFSET"): ZONED,
    ("snowflake", "REAL"): types.DOUBLE,
    ("snowflake", "DECFLOAT"): types.DECIMAL,
    ("snowflake", "TIMESTAMP_NTZ"): types.TIMESTAMP,
    ("snowflake", "TIMESTAMP_LTZ"): ZONED,
    ("snowflake", "TIMESTAMP_TZ"): ZONED,
}
# The first class that a type is of. Oracle's NUMBER is both a Numeric and an Integer.
_KINDS: tuple[tuple[type, types.Kind], ...] = (
    (sa.Boolean, "boolean"), (sa.Float, "float"), (sa.Numeric, "decimal"), (sa.Integer, "integer"),
    (sa.DateTime, "timestamp"), (sa.Date, "date"), (sa.Time, "time"), (sa.Uuid, "uuid"), (sa.JSON, "json"),
    (sa.Enum, "other"), (sa.String, "text"), (sa._Binary, "binary"),
)  # fmt: skip
_FRACTION = "YYYY-MM-DD HH24:MI:SS.FF9"
# Python's moments end at microseconds, and Oracle's driver drops the zone. As text, nothing is lost unseen.
_AS_TEXT = {
    ("oracle", "timestamp", False): f"TO_CHAR(CAST({{}} AS TIMESTAMP(9)), '{_FRACTION}')",
    ("oracle", "timestamp", True): f"TO_CHAR(SYS_EXTRACT_UTC({{}}), '{_FRACTION}\"Z\"')",
    ("snowflake", "timestamp", False): f"TO_CHAR({{}}, '{_FRACTION}')",
    ("snowflake", "timestamp", True): f"TO_CHAR(CONVERT_TIMEZONE('UTC', {{}}), '{_FRACTION}\"Z\"')",
    ("snowflake", "time", False): "TO_CHAR({}, 'HH24:MI:SS.FF9')",
    ("mssql", "timestamp", False): "CONVERT(varchar(40), {}, 121)",
    ("mssql", "timestamp", True): "CONVERT(varchar(40), {}, 127)",
    ("mssql", "time", False): "CONVERT(varchar(40), {}, 121)",
}


def column_type(dialect: str, type_: Any, native: str) -> DataType:
    """hopcat's type for one of SQLAlchemy's. `native` is the type as the dialect writes it."""
    if own := _OWN.get((dialect, type_.__visit_name__.upper())):
        return own
    named = types.parse_type(native)
    kind = next((kind for class_, kind in _KINDS if isinstance(type_, class_)), None)
    match kind:
        case None:  # a class that derives from nothing leaves only its name
            return named
        case "float":
            return DataType("float", 32) if isinstance(type_, sa.REAL) else types.DOUBLE
        case "decimal":
            return (
                DataType("decimal", type_.precision, type_.scale or 0) if type_.precision else types.DECIMAL
            )
        case "integer":
            return named if named.kind == "integer" else types.BIGINT
        case "timestamp" | "time":
            zoned = bool(type_.timezone or getattr(type_, "local_timezone", False))
            return replace(named if named.kind == kind else DataType(kind, 6), zoned=zoned)
        case "text" | "binary":
            return named if named.kind == kind and named.size else DataType(kind, type_.length or None)
        case "other":
            return DataType("other", name=native)
    return DataType(kind)


def selected(dialect: str, column: Column, name: str) -> str:
    """SQL for the column of this quoted name. An Oracle DATE has no fraction to lose."""
    type_ = column.type
    template = _AS_TEXT.get((dialect, type_.kind, type_.zoned))
    return template.format(name) if template and (type_.size or type_.zoned) else name
