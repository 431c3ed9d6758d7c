"""DuckDB. While the file is open for reading nobody can write to it, which is the snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.base.sql import finite, literal, quote
from hopcat_core.base.types import parse_type
from hopcat_core.project.sessions import open_session
from hopcat_core.project.sessions.duckdb import unambiguous
from hopcat_core.sources.database.session import Batches, Database, Name, Table

_COLUMNS = """
SELECT schema_name, table_name, column_name, data_type, is_nullable,
       table_oid IN (SELECT table_oid FROM duckdb_tables())
FROM duckdb_columns()
WHERE database_name = current_database() AND NOT internal ORDER BY column_index
"""
_KEYS = """
SELECT schema_name, table_name, constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints()
WHERE database_name = current_database() AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
"""


def selected(column: Column) -> str:
    """SQL that selects a column: as text, where Arrow would not hold its values whole."""
    type_ = column.type
    if type_.kind == "date" or (type_.kind == "timestamp" and type_.size == 6):
        return finite(quote(column.name), type_)
    as_text = type_.kind == "other" or column.native == "HUGEINT" or (type_.kind == "time" and type_.zoned)
    return f"{quote(column.name)}::VARCHAR" if as_text else quote(column.name)


class Dialect(Database):
    def begin(self) -> list[str]:
        return [self.query("SELECT current_schema()")[0][0]]

    def quote(self, *parts: str) -> str:
        return quote(*unambiguous(self.connection, *parts)) if len(parts) == 2 else quote(*parts)

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        tables: dict[Name, Table] = defaultdict(Table)
        for schema, table, name, native, nullable, is_stored in self.query(_COLUMNS):
            tables[schema, table].is_stored = is_stored
            tables[schema, table].columns.append(Column(name, parse_type(native), nullable, 0, native))
        for schema, table, columns, parent, parent_columns in self.query(_KEYS):
            if parent:
                key = ForeignKey("", tuple(columns), schema, parent, tuple(parent_columns))
                tables[schema, table].foreign_keys.append(key)
            else:
                tables[schema, table].primary_key = columns
        return dict(tables)

    def comments(self, schema: str) -> Iterable[tuple[str, str, str | None]]:
        where = f"database_name = current_database() AND schema_name = {literal(schema)}"
        return self.query(
            f"""SELECT table_name, '', comment FROM duckdb_tables() WHERE {where}
            UNION ALL SELECT view_name, '', comment FROM duckdb_views() WHERE {where}
            UNION ALL SELECT table_name, column_name, comment FROM duckdb_columns() WHERE {where}"""
        )

    def describe(self, sql: str) -> list[Column]:
        rows = self.query(f"DESCRIBE {sql}")
        return [Column(name, parse_type(native), None, 0, native) for name, native, *_ in rows]

    def expression(self, column: Column) -> str:
        return selected(column)

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        from hopcat_core.sources.arrow import BATCH_ROWS

        with closing(open_session(self.connection)) as session:
            yield from session.driver.sql(sql).to_arrow_reader(BATCH_ROWS)
