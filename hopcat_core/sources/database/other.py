"""Any other database, through SQLAlchemy's inspector."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy
from sqlalchemy.engine.reflection import ObjectKind

from hopcat_core.base import types
from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.sources.database.other_types import ZONED, column_type, selected
from hopcat_core.sources.database.session import Batches, Database, Name, Table, fetched

SAMPLE_ROWS = 10_000
_ORACLE_ZONED = re.compile(r"DB_TYPE_TIMESTAMP_L?TZ")
"""Its values come without their zone, so only the driver's type code tells."""


class Dialect(Database):
    one_stream = True

    def begin(self) -> list[str]:
        return [self.db.dialect.default_schema_name or ""]

    def quote(self, *parts: str) -> str:
        return ".".join(self.db.dialect.identifier_preparer.quote(part) for part in parts if part)

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        inspector = sqlalchemy.inspect(self.db)
        wanted = {name.casefold() for name in names or ()}
        tables: dict[Name, Table] = {}
        for schema in schemas:
            if schema and schema.casefold() not in map(str.casefold, inspector.get_schema_names()):
                continue
            listed = inspector.get_table_names(schema or None) + inspector.get_view_names(schema or None)
            chosen = [name for name in listed if names is None or name.casefold() in wanted]
            if not chosen:
                continue
            scope = {"schema": schema or None, "filter_names": chosen, "kind": ObjectKind.ANY}
            primary, foreign = (
                inspector.get_multi_pk_constraint(**scope),
                inspector.get_multi_foreign_keys(**scope),
            )
            for key, columns in inspector.get_multi_columns(**scope).items():
                tables[schema, key[1]] = Table(
                    [self._column(column) for column in columns],
                    primary.get(key, {}).get("constrained_columns") or (),
                    [_foreign_key(reference) for reference in foreign.get(key, ())],
                )
        return tables

    def _column(self, found: Any) -> Column:
        unknown = isinstance(found["type"], sqlalchemy.types.NullType)
        native = "unknown" if unknown else found["type"].compile(self.db.dialect).partition(" COLLATE ")[0]
        type_ = column_type(self.db.dialect.name, found["type"], native)
        return Column(found["name"], type_, found.get("nullable"), 0, native)

    def expression(self, column: Column) -> str:
        return selected(self.db.dialect.name, column, self.quote(column.name))

    def may_be_respelled(self, column: Column) -> bool:
        """SQL Server compares text without its trailing spaces, and by default without case."""
        return self.db.dialect.name == "mssql" and column.type.kind == "text"

    def comments(self, schema: str) -> Iterable[tuple[str, str, str | None]]:
        if not self.db.dialect.supports_comments:
            return
        inspector, scope = sqlalchemy.inspect(self.db), {"schema": schema or None, "kind": ObjectKind.ANY}
        for (_, table), columns in inspector.get_multi_columns(**scope).items():
            yield from ((table, column["name"], column.get("comment")) for column in columns)
        for (_, table), comment in inspector.get_multi_table_comment(**scope).items():
            yield table, "", comment["text"]

    def describe(self, sql: str) -> list[Column]:
        """A query's columns, typed by its first rows: DB-API has no portable types. Later rows must fit."""
        from hopcat_core.sources.arrow import array_of, type_of

        with self.db.exec_driver_sql(self.limited(sql, SAMPLE_ROWS)) as result:
            codes = [str(column[1]) for column in result.cursor.description]
            names, rows = list(result.keys()), result.fetchall()
        columns = []
        for place, name in enumerate(names):
            type_ = type_of(array_of([row[place] for row in rows]).type)
            type_ = ZONED if _ORACLE_ZONED.search(codes[place]) else type_
            columns.append(Column(name, types.DECIMAL if type_.kind == "decimal" else type_))
        return columns

    def limited(self, sql: str, limit: int) -> str:
        inner = sqlalchemy.text(f"({sql}) q".replace(":", r"\:"))
        query = sqlalchemy.select(sqlalchemy.text("*")).select_from(inner).limit(limit)
        return str(query.compile(self.db, compile_kwargs={"literal_binds": True}))

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        with self.db.exec_driver_sql(sql, execution_options={"stream_results": True}) as result:
            yield from fetched(result)


def _foreign_key(found: Any) -> ForeignKey:
    return ForeignKey(
        found.get("name") or "",
        tuple(found["constrained_columns"]),
        found.get("referred_schema") or "",
        found["referred_table"],
        tuple(found["referred_columns"]),
    )
