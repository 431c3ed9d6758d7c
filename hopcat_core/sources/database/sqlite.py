"""SQLite, where a declared type is a hint: any column may hold any value, and numbers have 64 bits."""

import re
import sqlite3
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from hopcat_core.base import types
from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.base.names import spelling
from hopcat_core.base.types import DataType
from hopcat_core.sources.database.session import Batches, Database, Name, Reference, Table, fetched

# A view or a virtual table has no root page.
_TABLES = r"""
SELECT name, rootpage > 0 FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
"""
_COLUMNS = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid'
_KEYS = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
_DEFINITION = "SELECT sql FROM sqlite_master WHERE name = ?"
_UNIQUE = """
SELECT 1 FROM pragma_index_list(?1) i, pragma_index_info(i.name) c WHERE i."unique" AND c.name = ?2
UNION ALL SELECT 1 FROM pragma_table_info(?1) WHERE pk AND name = ?2
"""
_LOOSE_COLLATION = re.compile(r"(?i)\bCOLLATE\W+(NOCASE|RTRIM)\b")
_BY_STORAGE = {
    "integer": types.BIGINT,
    "real": types.DOUBLE,
    "integer,real": types.DOUBLE,
    "blob": types.BLOB,
}


def _type(native: str) -> DataType:
    type_ = types.parse_type(native or "text")
    if type_ == types.INTEGER or (type_.kind == "other" and "INT" in native.upper().split()):
        return types.BIGINT
    return types.DOUBLE if type_.kind == "float" else type_


class Dialect(Database):
    def begin(self) -> list[str]:
        self.query("BEGIN")
        self._is_stored = dict(self.query(_TABLES))  # the first read takes the snapshot
        self.names = list(self._is_stored)
        # Outside WAL mode no SQLite writer can touch the file now, but `cp` can.
        self._held = None if self.query("PRAGMA journal_mode") == [("wal",)] else self._file_version()
        return ["main"]

    def _file_version(self) -> tuple[int, int, int]:
        status = Path(self.connection.database).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        try:
            yield from fetched(self.db.execute(sql))
        except sqlite3.DatabaseError:
            self._refuse_overwritten()
            raise
        self._refuse_overwritten()

    def _refuse_overwritten(self) -> None:
        """A file that was replaced by renaming stays whole for this session."""
        if self._held and (now := self._file_version()) != self._held and now[0] == self._held[0]:
            raise SourceError(f"{self.connection.database} was overwritten while it was read. Run again.")

    def may_be_respelled(self, column: Column) -> bool:
        return column.type.kind != "integer"

    def is_loose(self, reference: Reference) -> bool:
        """The parent's collation and affinity decide: text `01` points at the integer 1."""
        parent, target = reference.parent[1], reference.target
        if not self.query(_UNIQUE, parent, target.name):  # not a key that SQLite would enforce
            return False
        retyped = not target.native or target.type.kind != reference.column.type.kind
        retyped |= not reference.column.native
        return retyped or bool(_LOOSE_COLLATION.search(self.query(_DEFINITION, parent)[0][0]))

    def key_match(self, table: Name, key: ForeignKey, column: str, parent: str, child: str) -> str:
        return f"{parent} = +{child}"  # the plus takes away the child's affinity

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        wanted = {name.casefold() for name in (self.names if names is None else names)}
        spelled = {name.casefold(): name for name in self.names}
        found = {
            ("main", name): self._table(name, spelled) for name in self.names if name.casefold() in wanted
        }
        return {name: table for name, table in found.items() if table.columns}

    def _columns(self, name: str) -> Table:
        try:
            rows = self.query(_COLUMNS, name)
        except sqlite3.OperationalError as error:
            if "no such" not in str(error):
                raise
            rows = []  # a view over something that is gone
        return Table(
            [
                Column(column, _type(native), not (required or key), 0, native)
                for column, native, required, key in rows
            ],
            [row[0] for row in sorted(rows, key=lambda row: row[3]) if row[3]],
        )

    def _table(self, name: str, spelled: dict[str, str]) -> Table:
        table = self._columns(name)
        table.is_stored = bool(self._is_stored[name])
        for (_, written), rows in groupby(self.query(_KEYS, name), key=lambda row: row[:2]):
            columns, targets = zip(*(row[2:] for row in rows), strict=True)
            parent = self._columns(written)
            known = [column.name for column in parent.columns]
            named = [spelling(target, known) or target for target in targets if target] or parent.primary_key
            if len(named) == len(columns):
                key = ForeignKey("", columns, "", spelled.get(written.casefold(), written), tuple(named))
                table.foreign_keys.append(key)
        return table

    def describe(self, sql: str) -> list[Column]:
        self.query("DROP VIEW IF EXISTS temp.hopcat_query")
        self.query(f"CREATE TEMP VIEW hopcat_query AS {sql}")
        self.query("SELECT * FROM hopcat_query LIMIT 0")
        columns = self._columns("hopcat_query").columns
        if untyped := [column.name for column in columns if column.native in ("", "BLOB", "NUM")]:
            tests = ", ".join(
                f"group_concat(DISTINCT nullif(typeof({self.quote(column)}), 'null'))" for column in untyped
            )
            stored = dict(zip(untyped, self.query(f"SELECT {tests} FROM hopcat_query")[0], strict=True))
            for place, column in enumerate(columns):
                if column.name in stored:
                    classes = ",".join(sorted((stored[column.name] or "").split(",")))
                    columns[place] = replace(column, type=_BY_STORAGE.get(classes, types.TEXT))
        return columns

    def enforced(self, column: Column) -> Column:
        return replace(column, type=types.DOUBLE if column.type.kind == "float" else types.TEXT)
