"""Any other database, through SQLAlchemy's inspector."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import sqlalchemy
from sqlalchemy.engine.reflection import ObjectKind

from hopcat_core.base import types
from hopcat_core.base.errors import SourceError, Unreachable
from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.sources.database.session import Database, Name, Table, fetched

if TYPE_CHECKING:
    import pyarrow as pa

SAMPLE_ROWS = 10_000


class Dialect(Database):
    one_stream = True

    def connect(self) -> Any:
        engine = self.connection.sqlalchemy_engine()
        try:
            return engine.connect().execution_options(no_parameters=True)
        except sqlalchemy.exc.DBAPIError as error:
            raise self.connection.failure(error) from None

    def begin(self) -> list[str]:
        if self.connection.on_connect:
            self.db.exec_driver_sql(self.connection.on_connect)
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
                    [self._column(each) for each in columns],
                    primary.get(key, {}).get("constrained_columns") or (),
                    [_foreign_key(each) for each in foreign.get(key, ())],
                )
        return tables

    def _column(self, found: Any) -> Column:
        unknown = isinstance(found["type"], sqlalchemy.types.NullType)
        native = "unknown" if unknown else found["type"].compile(self.db.dialect).partition(" COLLATE ")[0]
        type_ = types.parse_type(native)
        # FLOAT has 64 bits on most servers.
        type_ = types.DOUBLE if native.upper().startswith("FLOAT") else type_
        return Column(found["name"], type_, found.get("nullable"), 0, native)

    def describe(self, sql: str) -> list[Column]:
        """DB-API has no portable types, so they come from the first rows. Later rows must fit them."""
        from hopcat_core.sources.arrow import array_of, type_of

        with self.db.exec_driver_sql(self.limited(sql, SAMPLE_ROWS)) as result:
            names, rows = list(result.keys()), result.fetchall()
        found = (type_of(array_of([row[place] for row in rows]).type) for place in range(len(names)))
        return [
            Column(n, types.DECIMAL if t.kind == "decimal" else t) for n, t in zip(names, found, strict=True)
        ]

    def limited(self, sql: str, limit: int) -> str:
        inner = sqlalchemy.text(f"({sql}) q".replace(":", r"\:"))
        query = sqlalchemy.select(sqlalchemy.text("*")).select_from(inner).limit(limit)
        return str(query.compile(self.db, compile_kwargs={"literal_binds": True}))

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> "Iterator[pa.RecordBatch]":
        with self.db.exec_driver_sql(sql, execution_options={"stream_results": True}) as result:
            yield from fetched(result)

    def error_kind(self, error: Exception) -> type[SourceError]:
        return Unreachable if getattr(error, "connection_invalidated", False) else SourceError


def _foreign_key(found: Any) -> ForeignKey:
    return ForeignKey(
        found.get("name") or "",
        tuple(found["constrained_columns"]),
        found.get("referred_schema") or "",
        found["referred_table"],
        tuple(found["referred_columns"]),
    )
