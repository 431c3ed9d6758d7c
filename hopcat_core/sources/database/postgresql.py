"""PostgreSQL: layouts from `pg_catalog`, rows through ADBC."""

import importlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.base.sql import finite, literal
from hopcat_core.base.types import TEXT, DataType, parse_type
from hopcat_core.project import Connection
from hopcat_core.project.sessions.postgresql import Session
from hopcat_core.sources.database import pg_reads, pg_versions
from hopcat_core.sources.database.pg_reader import BEGIN, Reader, patience
from hopcat_core.sources.database.session import Batches, Database, Name, Reference, Table

_SLICE_BYTES = 2**25
_LONG_SCAN_BYTES = 256 * 2**20
# A transaction keeps its first list of sessions, and row versions need that of the snapshot's moment.
_FIRST = """
SELECT current_schemas(false)::text[], pg_is_in_recovery() AND pg_snapshot_xmin(s) <> pg_snapshot_xmax(s),
       (SELECT count(*) FROM pg_stat_get_activity(NULL))
FROM pg_current_snapshot() s
"""
_COLUMNS = """
WITH RECURSIVE domains(id, base, modifier, required) AS (
    SELECT oid, typbasetype, typtypmod, typnotnull FROM pg_type WHERE typtype = 'd'
    UNION ALL
    SELECT d.id, t.typbasetype, t.typtypmod, d.required OR t.typnotnull
    FROM domains d JOIN pg_type t ON t.oid = d.base AND t.typtype = 'd'
), bases AS MATERIALIZED (
    SELECT d.* FROM domains d JOIN pg_type t ON t.oid = d.base AND t.typtype <> 'd'
)
SELECT a.attrelid, a.attnum, a.attname,
       format_type(coalesce(d.base, a.atttypid), coalesce(d.modifier, a.atttypmod)),
       NOT (a.attnotnull OR coalesce(d.required, false)),
       a.attrelid <> ALL(%s::oid[]) OR has_column_privilege(a.attrelid, a.attnum, 'SELECT')
FROM pg_attribute a LEFT JOIN bases d ON d.id = a.atttypid
WHERE a.attrelid = ANY(%s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
"""
# A privilege is NULL for what was dropped after the snapshot. The read then tells what became of it.
_TABLES = f"""
SELECT c.oid, n.nspname, c.relname, c.relispartition, c.relkind IN ('v', 'm'),
       has_schema_privilege(n.oid, 'USAGE') IS NOT FALSE, has_table_privilege(c.oid, 'SELECT') IS NOT FALSE,
       {pg_reads.HAS_SUBTYPES}
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND lower(n.nspname::text COLLATE "C") IN (SELECT lower(s COLLATE "C") FROM unnest(%s::text[]) s)
  AND (%s OR lower(c.relname::text COLLATE "C") IN (SELECT lower(t COLLATE "C") FROM unnest(%s::text[]) t))
"""
# A foreign key to a partitioned table has a copy for each partition; `conparentid` marks those.
_KEYS = """
SELECT k.conrelid, k.conname, k.conkey, n.nspname, p.relname,
       ARRAY(SELECT (SELECT attname::text FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = u.n)
             FROM unnest(k.confkey) WITH ORDINALITY u(n, place) ORDER BY u.place)
FROM pg_constraint k
LEFT JOIN pg_class p ON p.oid = k.confrelid LEFT JOIN pg_namespace n ON n.oid = p.relnamespace
WHERE k.conrelid = ANY(%s::oid[]) AND (k.contype = 'p' OR k.contype = 'f' AND k.conparentid = 0)
"""


def _type(native: str) -> DataType:
    return parse_type("decimal(19,2)" if native == "money" else native)


class _Comparison(NamedTuple):
    """How the server compares one column of a foreign key with its parent's."""

    operator: str
    type: str
    collation: str | None
    loose: bool


class Dialect(Database):
    """This session holds the snapshot. Each read joins it, so reads can overlap or fail alone.

    A standby's snapshot is not joined while the primary has open transactions. PostgreSQL can export it
    without their ids. The reader would then mark their rows as rolled back, in the standby's own pages.
    There, one reader takes a snapshot of its own, and all rows come from that.
    """

    session: Session

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.snapshot = ""
        self._comparisons: dict[Name, dict[tuple[str, str], _Comparison]] = {}
        self._ids: dict[Name, int] = {}
        self._facts: dict[int, pg_versions.Facts] = {}
        self._lock = threading.Lock()
        self._idle: list[Reader] = []
        """Readers that can take another query."""

    def begin(self) -> list[str]:
        self.session.begin(f"{BEGIN}; {patience()}")
        [(schemas, self.one_stream, _)] = self.query(_FIRST)
        return schemas or ["public"]

    def _sole_reader(self) -> Reader:
        if not self._idle:
            self._idle.append(Reader(self.session, None))
        return self._idle[0]

    def _export(self) -> None:
        with self._lock:
            self.snapshot = self.snapshot or self.query("SELECT pg_export_snapshot()")[0][0]

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        """One that has joined the exported snapshot. Several threads may each have one."""
        with self._lock:
            reader = self._idle.pop() if self._idle else None
        reader = reader or Reader(self.session, self.snapshot)
        try:
            yield reader
        except BaseException:
            reader.close()
            raise
        self._idle.append(reader)

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        found = {row[0]: row for row in self.query(_TABLES, list(schemas), names is None, list(names or ()))}
        ids = "{" + ",".join(map(str, found)) + "}"
        filters = pg_reads.row_filters(self.query, f"{literal(ids)}::oid[]")
        tables = {
            id_: Table(is_partition=row[3], has_subtypes=row[7], row_filters=filters.get(id_))
            for id_, row in found.items()
        }
        numbered: dict[int, dict[int, str]] = defaultdict(dict)
        restricted = [id_ for id_, row in found.items() if not row[6]]
        for id_, number, name, native, nullable, readable in sorted(self.query(_COLUMNS, restricted, ids)):
            is_view, reachable = found[id_][4:6]
            column = Column(name, _type(native), None if is_view else nullable, 0, native)
            (tables[id_].columns if readable and reachable else tables[id_].hidden).append(column)
            numbered[id_][number] = name
        for id_, name, numbers, schema, parent, parent_columns in self.query(_KEYS, ids):
            columns = tuple(numbered[id_][number] for number in numbers)
            if parent is None:
                tables[id_].primary_key = columns
            else:
                tables[id_].foreign_keys.append(
                    ForeignKey(name, columns, schema, parent, tuple(parent_columns))
                )
        self._ids |= {row[1:3]: id_ for id_, row in found.items()}
        return {(found[id_][1], found[id_][2]): table for id_, table in tables.items()}

    def changes(self, name: Name, old: str | None, premises: Mapping[str, object]) -> pg_versions.Changes:
        """What `pg_versions.changes` finds in a table that `tables` has given. It takes one round trip."""
        scan = self._sole_reader().scan if self.one_stream else self._scan
        if self._ids[name] not in self._facts:
            ids = ",".join(str(id_) for id_ in self._ids.values() if id_ not in self._facts)
            self._facts |= pg_versions.facts_of(scan, f"'{{{ids}}}'::oid[]")
        facts = self._facts[self._ids[name]]
        if facts.bytes > _LONG_SCAN_BYTES and not self.one_stream:
            scan = self._long_scan
        return pg_versions.changes(scan, self.quote(*name), old, premises, facts)

    def _long_scan(self, sql: str) -> list[Any]:
        """While the server scans, all that it takes to fetch the changed rows gets ready."""

        def get_ready() -> None:
            importlib.import_module("hopcat_core.sources.conform")
            with self._reader():
                pass

        self._export()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(get_ready)  # the read itself says what is wrong, if that fails
            return self._scan(sql)

    def slices(self, name: Name) -> list[str]:
        """Conditions on the alias `s` that divide a table by its pages, after `changes`.

        There are none for a small table, or where the server would scan all of it for each.
        """
        facts = self._facts[self._ids[name]]
        scans_by_address = self.db.info.server_version >= 140000 and len(facts.files) == 1
        if facts.bytes < _SLICE_BYTES or not scans_by_address or self.one_stream:
            return []
        file = facts.files[0].partition(":")[0]
        [(size, page)] = self._scan(
            f"SELECT pg_relation_size({file}::oid), current_setting('block_size')::int"
        )
        edges = [f"'({first},0)'::tid" for first in range(0, size // page + 1, _SLICE_BYTES // page)]
        return [
            *(f"s.ctid >= {start} AND s.ctid < {end}" for start, end in pairwise(edges)),
            f"s.ctid >= {edges[-1]}",
        ]

    def _scan(self, sql: str) -> list[Any]:
        """The rows of a query on a table. It leaves no lock, and its failure leaves the snapshot usable."""
        undo = "ROLLBACK TO scan; RELEASE scan"
        try:
            cursor = self.db.execute(f"SAVEPOINT scan; SET LOCAL row_security = off; {sql}; {undo}")
        except Exception:
            with suppress(Exception):  # the connection may be lost
                self.db.execute(undo)
            raise
        while not cursor.description:
            cursor.nextset()
        return list(cursor.fetchall())

    def comments(self, schema: str) -> Iterable[tuple[str, str, str | None]]:
        return self.query(
            f"""SELECT c.relname, coalesce(a.attname, ''), d.description FROM pg_description d
            JOIN pg_class c ON d.classoid = 'pg_class'::regclass AND c.oid = d.objoid
            JOIN pg_namespace n ON n.oid = c.relnamespace
            LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.objsubid
            WHERE n.nspname = {literal(schema)}"""
        )

    def describe(self, sql: str) -> list[Column]:
        with self.db.transaction(force_rollback=True):  # frees the locks, and survives an error
            result = self.db.execute(f"{sql} LIMIT 0", binary=True).pgresult  # binary: one statement only
        places = range(result.nfields)
        [natives] = self.query(
            "SELECT " + ", ".join(f"format_type({result.ftype(i)}, {result.fmod(i)})" for i in places)
        )
        return [Column(result.fname(i).decode(), _type(natives[i]), None, 0, natives[i]) for i in places]

    def for_field(self, column: Column, field: Column) -> Column:
        """The column as a field reads it. The server makes a date text, as only it spells `infinity`."""
        spelled = field.type.kind == "text" and column.type.kind in ("date", "timestamp")
        return replace(column, type=TEXT) if spelled else column

    def expression(self, column: Column) -> str:
        type_ = column.type
        if column.native == "money":
            return f"{self.quote(column.name)}::numeric::text"
        if type_.kind in ("date", "timestamp"):
            return finite(f"{self.quote(column.name)}::{column.native}", type_)
        as_text = type_.kind in ("decimal", "uuid", "json", "other") or (type_.kind == "time" and type_.zoned)
        as_text |= type_.kind == "text"  # which drops the padding of char(n), as PostgreSQL's comparisons do
        return f"{self.quote(column.name)}::{'text' if as_text else column.native}"

    def may_be_respelled(self, column: Column) -> bool:
        return column.type.kind == "text" or column.native.endswith("citext")

    def _comparison(self, table: Name, key: ForeignKey, column: str) -> _Comparison:
        if table not in self._comparisons:
            rows = self.query(pg_reads.KEY_COMPARISONS.format(table=literal(self.quote(*table))))
            self._comparisons[table] = {row[:2]: _Comparison(*row[2:]) for row in rows}
        if (found := self._comparisons[table].get((key.name, column))) is None:
            raise pg_reads.replaced(".".join(table), self.connection.name)
        return found

    def is_loose(self, reference: Reference) -> bool:
        return self._comparison(reference.table, reference.key, reference.column.name).loose

    def key_match(self, table: Name, key: ForeignKey, column: str, parent: str, child: str) -> str:
        operator, type_, collation, _ = self._comparison(table, key, column)
        child = child if type_.startswith("any") or type_ == "record" else f"{child}::{type_}"
        return f"{parent} {operator} {child}" + (f" COLLATE {collation}" if collation else "")

    def key_value(self, sql: str) -> str:
        return f'{sql}::text COLLATE "default"'

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        secured = any(table.row_filters is not None for table in tables.values())
        if self.one_stream:
            try:
                yield from self._sole_reader().read(sql, row_security=secured)
            finally:
                self._sole_reader().reset()
        else:
            self._export()
            with self._reader() as reader:
                yield from reader.read(sql, row_security=secured)
                reader.reset()
        if secured:
            self._refuse_other_policies(tables)

    def _refuse_other_policies(self, tables: Mapping[Name, Table]) -> None:
        """A read is under the policies of its own moment, which only a later snapshot shows."""
        with Dialect(self.connection) as later:
            now = later.tables([schema for schema, _ in tables], [name for _, name in tables])
        for name, table in tables.items():
            if name not in now or set(now[name].row_filters or ()) != set(table.row_filters or ()):
                raise SourceError(
                    f"The row policies of {'.'.join(name)} on '{self.connection.name}' changed while its "
                    "database was being read. Run again."
                )

    def advice(self, error: Exception) -> str:
        if "row-level security" not in str(error):
            return ""
        return (
            "If the policy is new, run again: the gate names it. To accept the policies beneath a function "
            "or a model's own query, give the connection `on_connect: SET row_security = on`."
        )

    def __exit__(self, *_: object) -> None:
        for reader in self._idle:
            with suppress(Exception):  # its connection may be lost
                reader.close()
        super().__exit__()
