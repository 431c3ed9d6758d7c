"""MySQL and MariaDB: layouts from `information_schema`. A schema is a database."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from hopcat_core.base.errors import require
from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.project import Connection
from hopcat_core.sources.database.mysql_moment import Moment
from hopcat_core.sources.database.session import Batches, Database, Name, Table

if TYPE_CHECKING:
    from hopcat_core.sources.database.mysql_result import Result

_COLUMNS = """
SELECT table_schema, table_name, column_name, column_type, is_nullable, privileges, character_set_name,
       generation_expression = 'ROW END' OR NULL
FROM information_schema.columns WHERE {} ORDER BY ordinal_position
"""
# Unlike table_constraints, these two show keys to a login that has only SELECT.
_PRIMARY_KEYS = """
SELECT table_schema, table_name, column_name
FROM information_schema.statistics WHERE {} AND index_name = 'PRIMARY' ORDER BY seq_in_index
"""
_FOREIGN_KEYS = """
SELECT table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name,
       ordinal_position, column_name, referenced_column_name
FROM information_schema.key_column_usage WHERE {} AND referenced_table_name IS NOT NULL
"""
_BEGIN = "START TRANSACTION WITH CONSISTENT SNAPSHOT"
_DEFINITION_CHANGED = 1412
_DENIED = (1044, 1142, 1143)
_GONE = (1049, 1054, 1146)
_RESULT_TYPES = {
    1: "bigint", 2: "bigint", 3: "bigint", 8: "bigint", 9: "bigint", 13: "bigint", 4: "float", 5: "double",
    7: "timestamp(6)", 10: "date", 11: "time(6)", 12: "datetime(6)", 16: "bit", 245: "json", 255: "geometry",
}  # fmt: skip
_DECIMAL = 246
_SPATIAL = re.compile(r"geom|(multi)?(point|linestring|polygon)|vector")


@cache
def _type(native: str) -> DataType:
    type_ = parse_type(re.sub(r"\s*/\*.*\*/$", "", native))
    if type_.kind in ("time", "timestamp"):
        return replace(type_, size=type_.size if "(" in native else 0, zoned=native.startswith("timestamp"))
    return replace(type_, size=65_535) if native in ("text", "blob") else type_


class Dialect(Database):
    first_match = " LIMIT 1"

    def __init__(self, connection: Connection, *, snapshot: bool = True) -> None:
        """Without `snapshot`, each statement has a moment of its own."""
        super().__init__(connection)
        self._snapshot = snapshot
        self._moment: Moment | None = None
        self._result: Result | None = None
        self.charsets: dict[tuple[Name, str], str | None] = {}
        """Of each column that `tables` has given."""

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.db.get_server_info()

    def _free(self) -> None:
        """A connection has one result at a time."""
        if result := self._result:
            self._result = None
            result.release()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        self._free()
        return super().query(sql, *parameters)

    def begin(self) -> list[str]:
        self.db.decoders = {}  # Arrow parses the text faster, and a zero date stays visible
        self.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if self._snapshot:
            self.query(_BEGIN)
        self._database = self.query("SELECT database()")[0][0] or ""
        return [self._database]

    def quote(self, *parts: str) -> str:
        return ".".join("`" + part.replace("`", "``") + "`" for part in parts if part)

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        where = f"table_schema IN ({', '.join(map(self.db.escape, schemas))})"
        if len(schemas) == 1:  # only `=` keeps the server from opening every database
            where = f"table_schema = {self.db.escape(schemas[0])}"
        if names and len(names) == 1:
            where += f" AND lower(table_name) = lower({self.db.escape(names[0])})"
        tables: dict[Name, Table] = defaultdict(Table)
        row_ends = set()  # MariaDB adds that of a system-versioned table to its key
        for schema, table, name, *described in self.query(_COLUMNS.format(where)):
            native, nullable, privileges, charset, is_row_end = described
            if is_row_end:
                row_ends.add((schema, table, name))
            self.charsets[(schema, table), name] = charset
            found = tables[schema, table]
            column = Column(name, _type(native), nullable == "YES", 0, native)
            (found.columns if "select" in privileges else found.hidden).append(column)
        for schema, table, name in self.query(_PRIMARY_KEYS.format(where)):
            if (schema, table) in tables and (schema, table, name) not in row_ends:
                tables[schema, table].primary_key = (*tables[schema, table].primary_key, name)
        parts = sorted(self.query(_FOREIGN_KEYS.format(where)), key=lambda row: (row[:5], int(row[5])))
        for (schema, table, name, parent_schema, parent), rows in groupby(parts, key=lambda row: row[:5]):
            columns, parent_columns = zip(*(row[6:] for row in rows), strict=True)
            if parent_schema == schema == self.default_schemas[0]:
                parent_schema = ""  # so that the contract holds for a database of another name
            if (schema, table) in tables:
                key = ForeignKey(name, columns, parent_schema, parent, parent_columns)
                tables[schema, table].foreign_keys.append(key)
        return dict(tables)

    def denies(self, name: Name, column: str = "") -> bool:
        try:
            self.query(f"SELECT {self.quote(column) or 1} FROM {self.quote(*name)} LIMIT 0")
        except require("pymysql", "mysql").Error as error:
            if error.args[0] not in _DENIED + _GONE:
                raise
            return error.args[0] in _DENIED
        return False

    def comments(self, schema: str) -> Iterable[tuple[str, str, str | None]]:
        """A view has the word VIEW for its comment."""
        where = f"table_schema = {self.db.escape(schema)}"
        return self.query(
            f"""SELECT table_name, '', table_comment FROM information_schema.tables
            WHERE {where} AND table_type <> 'VIEW'
            UNION ALL SELECT table_name, column_name, column_comment FROM information_schema.columns
            WHERE {where} AND column_comment <> ''
            """
        )

    def describe(self, sql: str) -> list[Column]:
        self._free()
        cursor = self.db.cursor()
        cursor.execute(f"{sql} LIMIT 0")
        tests = ", ".join(f"charset(max({self.quote(described[0])}))" for described in cursor.description)
        [charsets] = self.query(f"SELECT {tests} FROM ({sql} LIMIT 0) q")
        columns = []
        for (name, code, _, _, length, scale, _), charset in zip(cursor.description, charsets, strict=True):
            native = _RESULT_TYPES.get(code, "longblob" if charset == "binary" else "longtext")
            if code == _DECIMAL:
                native = f"decimal({length - bool(scale)},{scale})"
            columns.append(Column(name, _type(native), None, 0, native))
        return columns

    def expression(self, column: Column) -> str:
        name = self.quote(column.name)
        if column.type.kind == "float":
            return f"{name} + 0e0"  # a FLOAT would be sent rounded to six digits
        if column.type.zoned:
            return f"concat({name}, 'Z')"  # the session is in UTC
        if column.native.startswith("bit"):
            return f"{name} + 0"
        return f"hex({name})" if _SPATIAL.match(column.native) else name

    def may_be_respelled(self, column: Column) -> bool:
        return column.type.kind == "text"  # even a binary collation ignores trailing spaces

    def fix_snapshot(self, tables: Iterable[Name]) -> Moment:
        """Take the snapshot anew, with the `Moment` of these tables. Call it before any rows are read."""
        if self._moment is None:
            self._moment = Moment(self, {self._database, *(schema for schema, _ in tables)})
            self.query(_BEGIN)
        return self._moment

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        from hopcat_core.sources.database.mysql_result import Result

        moment = self.fix_snapshot(tables)
        self.query(f"SELECT 1 FROM DUAL WHERE FALSE AND EXISTS ({sql})")  # locks the names against a swap
        if moment.covers(sql, self._database):
            self._result = Result(self.db, sql)
            yield from self._result.batches()
        else:
            with Dialect(self.connection, snapshot=False) as own:
                yield from Result(own.db, sql).batches()

    def advice(self, error: Exception) -> str:
        changed = error.args[:1] == (_DEFINITION_CHANGED,)
        return "It was truncated or rebuilt while its database was being read. Run again." if changed else ""
