"""Trino: any one of its catalogs. It knows no keys, and its tables share no snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from hopcat_core.base.errors import require
from hopcat_core.base.layout import Column
from hopcat_core.base.sql import literal, quote
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.project.sessions import Cause
from hopcat_core.project.sessions.trino import home_of
from hopcat_core.sources.database.session import Batches, Database, Name, Table, fetched

_COLUMNS = """
SELECT table_schema, table_name, column_name, data_type, is_nullable
FROM information_schema.columns WHERE {} ORDER BY ordinal_position
"""
_NOT_SHOWN = ("PERMISSION_DENIED", "TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "COLUMN_NOT_FOUND")


def describe(driver: Any, sql: str) -> list[Column]:
    cursor = driver.cursor()
    cursor.execute(f"SELECT * FROM (\n{sql}\n) LIMIT 0").fetchall()
    return [Column(name, parse_type(native), None, 0, native) for name, native, *_ in cursor.description]


def is_plain(type_: DataType) -> bool:
    """Whether Iceberg has a type that holds such values as they are."""
    if type_.kind in ("time", "timestamp"):
        return (type_.size or 0) <= 6 and not (type_.kind == "time" and type_.zoned)
    return type_.kind not in ("json", "other")


def selected(column: Column) -> str:
    """SQL that selects a column: as text, where the client would not give its values whole."""
    name, type_ = quote(column.name), column.type
    if column.native.startswith(("array", "map", "row")):
        return f"CASE WHEN {name} IS NOT NULL THEN json_format(CAST({name} AS JSON)) END"
    if type_.kind == "timestamp" and type_.zoned:
        return f"to_iso8601({name} AT TIME ZONE 'UTC')"
    as_it_is = type_.kind == "json" or (is_plain(type_) and type_.kind != "uuid")
    return name if as_it_is else f"CAST({name} AS VARCHAR)"


class Dialect(Database):
    one_stream = True  # Trino abandons a result that is left unread for a while

    def begin(self) -> list[str]:
        return [home_of(self.connection)[1] or "default"]

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        where = " AND ".join(
            f"{column} IN ({', '.join(literal(value.lower()) for value in values)})"
            for column, values in (("table_schema", schemas), ("table_name", names))
            if values
        )
        tables: dict[Name, Table] = defaultdict(Table)
        for schema, table, name, native, nullable in self.query(_COLUMNS.format(where)):
            tables[schema, table].columns.append(
                Column(name, parse_type(native), nullable == "YES", 0, native)
            )
        return dict(tables)

    def denies(self, name: Name, column: str = "") -> bool:
        """The listing also leaves out a table that Trino fails to open, which raises here."""
        try:
            self.describe(f"SELECT {self.quote(column) or 1} FROM {self.quote(*name)}")
        except require("trino", "trino").exceptions.TrinoUserError as error:
            if error.error_name not in _NOT_SHOWN:
                raise
            return self.session.cause(error) is Cause.DENIED
        return False

    def comments(self, schema: str) -> Iterable[tuple[str, str, str | None]]:
        """Trino has a column's comment in `information_schema` too, but hides it from `SELECT *`."""
        return self.query(
            f"""SELECT table_name, '', comment FROM system.metadata.table_comments
            WHERE catalog_name = current_catalog AND schema_name = {literal(schema)}
            UNION ALL SELECT table_name, column_name, comment FROM information_schema.columns
            WHERE table_schema = {literal(schema)}"""
        )

    def describe(self, sql: str) -> list[Column]:
        return describe(self.db, sql)

    def expression(self, column: Column) -> str:
        return selected(column)

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        with closing(self.db.cursor()) as cursor:
            yield from fetched(cursor.execute(sql))
