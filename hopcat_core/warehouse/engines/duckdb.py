"""DuckDB, the default warehouse."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hopcat_core.base.errors import HopcatError, LoadError
from hopcat_core.base.files import locked, write_atomically
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import literal, quote
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.models.vault import Algorithm
from hopcat_core.project.sessions.duckdb import Session, rewrite, unambiguous
from hopcat_core.sources import Rows
from hopcat_core.sources.database.duckdb import selected
from hopcat_core.sources.database.session import Batches
from hopcat_core.warehouse.engines.engine import Engine, Stored

_CREATE_VIEW = re.compile(r'^CREATE VIEW (?:"[^"]*"|[^"])+? AS ')
_VIEW_COMMENTS = """
WITH views AS (FROM duckdb_views() WHERE database_name = current_database() AND NOT internal)
SELECT schema_name, view_name, '', comment FROM views WHERE comment <> ''
UNION ALL SELECT schema_name, table_name, column_name, comment FROM duckdb_columns()
WHERE comment <> '' AND table_oid IN (SELECT view_oid FROM views)"""


class DuckDB(Engine):
    session: Session
    _epoch: str | None = None
    _is_purged = False

    @contextmanager
    def open(self, *, write: bool) -> Iterator[None]:
        path = Path(self.connection.database)
        with ExitStack() as stack:
            if write and self.locks:
                stack.enter_context(locked(Path(f"{path}.lock"), f"The warehouse {path}"))
                stack.callback(self._rewrite_if_purged, path)
            if write or path.exists():
                self.session = Session.open(self.connection, write=write)
            else:  # to a reader, a warehouse that does not exist yet is an empty one
                self.session = Session.open(replace(self.connection, database=":memory:"), write=True)
            stack.callback(self.session.close)
            self._lookups = stack.enter_context(self.session.driver.cursor())
            self._look("SET preserve_insertion_order = false")
            if write and (schema := self.connection.schema):
                self.ensure_schema(schema)
                self.session.use_schema()
            if write and self.locks:
                stack.enter_context(self._sealed(path))
            elif not write:
                self._epoch = self._sealed_epoch(path)
            yield

    @contextmanager
    def _sealed(self, path: Path) -> Iterator[None]:
        """Only one process can write the file. If it is as hopcat left it, nobody else has."""
        self._epoch = self._sealed_epoch(path) or os.urandom(8).hex()
        _seal_of(path).unlink(missing_ok=True)
        yield
        with suppress(LoadError, OSError):
            self._look("CHECKPOINT")
            if self._is_alone():
                write_atomically(_seal_of(path), f"{self._epoch}\n{_mark_of(path)}")

    def _sealed_epoch(self, path: Path) -> str | None:
        if not (path.exists() and _seal_of(path).exists()):
            return None
        epoch, _, mark = _seal_of(path).read_text().partition("\n")
        return epoch if mark == _mark_of(path) and self._is_alone() else None

    def purge(self, tables: Sequence[str]) -> None:
        """Free blocks keep their bytes, so the whole file is written anew. A file beside it says so."""
        self._is_purged = True
        Path(f"{self.connection.database}.purge").touch()

    def _rewrite_if_purged(self, path: Path) -> None:
        """Once the session is closed. A wave thus finishes the work of an erasure that was killed."""
        if not (wanted := Path(f"{path}.purge")).exists():
            return
        epoch, _, mark = (
            _seal_of(path).read_text().partition("\n") if _seal_of(path).exists() else ("", "", "")
        )
        is_sealed = mark == _mark_of(path)
        with suppress(*(() if self._is_purged else [HopcatError])):
            rewrite(self.connection)
            if is_sealed:
                write_atomically(_seal_of(path), f"{epoch}\n{_mark_of(path)}")
            wanted.unlink()

    def _is_alone(self) -> bool:
        """This process may hold other sessions on the file."""
        return bool(self._ask("FROM duckdb_connection_count()") == [(2,)])

    def _batches(self, query: str, columns: Sequence[Column]) -> Batches:
        from hopcat_core.sources.arrow import BATCH_ROWS

        result = self.session.driver.sql(f"SELECT {', '.join(map(selected, columns))} FROM (\n{query}\n)")
        with result.to_arrow_reader(BATCH_ROWS) as reader:
            yield from reader

    def stage(self, query: str) -> tuple[str, int]:
        name = self._name("stage")
        return name, self.execute(f"CREATE TEMPORARY TABLE {name} AS\n{query}")

    def ingest(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str = ""
    ) -> tuple[str, int]:
        return self.ingest_through(rows, columns, origin, "SELECT * FROM {} AS s".format)

    def ingest_through(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str, query: Callable[[str], str]
    ) -> tuple[str, int]:
        """Stage a query over the rows in one statement, which works while the source is still being read."""
        import duckdb
        import pyarrow as pa

        from hopcat_core.sources.arrow import arrow_type

        failures: list[HopcatError] = []
        schema = pa.schema(
            [(name, arrow_type(column.type)) for (name, _), column in zip(columns, rows.columns, strict=True)]
        )

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for batch in rows.batches:
                    yield batch.rename_columns(schema.names).cast(schema)
            except HopcatError as error:  # DuckDB would bury it in an error of its own
                failures.append(error)
                raise

        # As a capsule, the stream is read without importing pyarrow.dataset and pandas.
        self.session.driver.register(
            "hopcat_batches", pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__()
        )
        try:
            casts = ", ".join(f"{self.cast(name, type_)} AS {name}" for name, type_ in columns)
            return self.stage(query(f"(SELECT {casts} FROM hopcat_batches)"))
        except LoadError as error:
            raise (failures or [error])[0] from None
        finally:
            with suppress(duckdb.TransactionException):  # the rollback takes it away
                self.session.driver.unregister("hopcat_batches")

    def transaction(self, *, snapshot: bool = False) -> Any:
        # Nobody else can write while the file is open, and one failed read must not undo the others.
        return ExitStack() if snapshot else super().transaction()

    def table(self, schema: str, name: str) -> str:
        return quote(*unambiguous(self.connection, schema or self.connection.schema, name))

    def _schema_name(self, schema: str) -> str:
        return quote(*unambiguous(self.connection, schema))

    def stored(self, schema: str, name: str) -> Stored | None:
        import duckdb

        table = self.table(schema, name)
        try:  # on a session of its own, since an error would end the load's transaction
            columns = self._lookups.execute(f"DESCRIBE {table}").fetchall() if self._is_table(table) else None
        except duckdb.BinderException:  # a view over something that is gone
            return Stored(Layout(()), view=True)
        if columns is None:
            return None
        try:
            self._lookups.execute(f"SELECT 1 FROM pragma_storage_info({literal(table)}) LIMIT 0")
        except duckdb.CatalogException:
            return Stored(_layout(columns), view=True)
        return Stored(_layout(columns, [row[0] for row in columns if row[3] == "PRI"]))

    def survey(self) -> dict[str, Stored]:
        """The tables without a primary key, whose columns say all there is to say."""
        found = self._ask(
            """SELECT schema_name, table_name, list([column_name, data_type] ORDER BY column_index)
            FROM duckdb_columns() WHERE database_name = current_database()
              AND table_oid IN (SELECT table_oid FROM duckdb_tables() WHERE NOT has_primary_key)
            GROUP BY ALL"""
        )
        tables = {self.table(schema, name): Stored(_layout(columns)) for schema, name, columns in found}
        if not self.connection.schema:
            tables |= {
                quote(name): tables[self.table(schema, name)] for schema, name, _ in found if schema == "main"
            }
        return tables

    def _is_table(self, table: str) -> bool:
        """Asked first, because DESCRIBE takes a name that is no table for a file's."""
        import duckdb

        try:
            self._lookups.execute(f"SELECT 1 FROM pragma_table_info({literal(table)}) LIMIT 0")
        except duckdb.CatalogException:
            return False
        return True

    def describe(self, query: str) -> Layout:
        return _layout(self._ask(f"DESCRIBE SELECT * FROM (\n{query}\n)"))

    def view_query(self, schema: str, name: str) -> str | None:
        schema = literal(schema or self.connection.schema or "main")
        found = self._ask(
            f"""SELECT sql FROM duckdb_views() WHERE database_name = current_database()
            AND lower(schema_name) = lower({schema}) AND lower(view_name) = lower({literal(name)})"""
        )
        return _CREATE_VIEW.sub("", found[0][0]).rstrip("; \n") if found else None

    def define_view(self, view: str, query: str) -> None:
        """Replacing a view takes its comments away, so they are given again."""
        texts = {}
        for schema, name, column, text in self.rows(_VIEW_COMMENTS) if self._is_table(view) else ():
            names = (self.table(schema, name), quote(name) if schema == "main" else "")
            if view.casefold() in map(str.casefold, names):
                texts[column] = text
        super().define_view(view, query)
        if texts:
            columns = ["", *(name for name, *_ in self.rows(f"DESCRIBE {view}"))]
            self.comment(view, {name: texts[name] for name in columns if name in texts}, is_view=True)

    def token(self, table: str) -> str | None:
        return self._epoch

    def sql_type(self, type_: DataType) -> str:
        return "VARCHAR" if type_.kind == "text" else super().sql_type(type_)

    def hash_type(self, type_: DataType) -> str:
        """DuckDB's own choice packs hashes a little tighter, but takes twice as long to write them."""
        old = "FROM duckdb_databases() WHERE tags['storage_version'] < 'v1.2'"  # such files lack zstd
        return self.sql_type(type_) + ("" if self._ask(old) else " USING COMPRESSION zstd")

    def bytewise(self, text: str) -> str:
        return f'({text}) COLLATE "binary"'

    def let(self, value: str, body: Callable[[str], str]) -> str:
        name = self._name("v")
        return f"list_transform([{value}], lambda {name}: {body(name)})[1]"

    def digest(self, algorithm: Algorithm, value: str, *, binary: bool = False) -> str:
        if algorithm == "sha512":
            return self.session.batch_function("hopcat_sha512", value if binary else f"encode({value})")
        return f"{algorithm}({value})"

    def row_hash(self, columns: Sequence[tuple[str, DataType]]) -> str:
        return f"hash(hash({', '.join(sql for sql, _ in columns)}))"

    def case(self, text: str, upper: bool) -> str:
        return self.session.case(text, upper)

    def trim(self, text: str) -> str:
        return rf"regexp_replace({text}, '^[\x00-\x20]+|[\x00-\x20]+$', '', 'g')"

    def hex(self, value: str, *, binary: bool) -> str:
        return f"lower(hex({value}))"

    def unhex(self, text: str) -> str:
        return f"unhex({text})"

    def hex_byte(self, pair: str) -> str:
        return f"CAST('0x' || {pair} AS INTEGER)"

    def timestamp_text(self, moment: str) -> str:
        return f"strftime({moment}, '%Y-%m-%d %H:%M:%S.%f')"

    def json_member(self, text: str, name: str) -> str:
        pointer = "/" + name.replace("~", "~0").replace("/", "~1")
        return f"json_extract_string({text}, {literal(pointer)})"

    def json_object(self, pairs: Sequence[tuple[str, str]]) -> str:
        return (
            f"CAST(json_object({', '.join(f'{literal(name)}, {value}' for name, value in pairs)}) AS VARCHAR)"
        )


def _layout(described: list[tuple[Any, ...]], keys: Sequence[str] = ()) -> Layout:
    """A layout from the rows of DESCRIBE.

    Only a table has `keys`. DESCRIBE also marks them in a view or query, whose joins may repeat them.
    """
    return Layout(
        tuple(
            Column(
                name,
                parse_type(type_),
                key_position=keys.index(name) + 1 if name in keys else 0,
                native=type_,
            )
            for name, type_, *_ in described
        )
    )


def _seal_of(path: Path) -> Path:
    return Path(f"{path}.seal")


def _mark_of(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {Path(f'{path}.wal').exists()}"
