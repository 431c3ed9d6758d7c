"""What each dialect provides: one read-only session that sees one moment of a database."""

import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from hopcat_core.base.errors import Forbidden, HopcatError, SourceError, SourceGone, Unreachable
from hopcat_core.base.layout import Column, ForeignKey, Layout, by_name
from hopcat_core.base.sql import quote
from hopcat_core.base.text import one_line
from hopcat_core.project import Connection
from hopcat_core.project.connections import FILE_DIALECTS
from hopcat_core.project.sessions import Cause, SqlSession, open_session

if TYPE_CHECKING:
    import pyarrow as pa

_BULK_VALUES = 2_000_000
_ERRORS: dict[Cause, type[SourceError]] = {
    Cause.DENIED: Forbidden,
    Cause.GONE: SourceGone,
    Cause.LOST: Unreachable,
}

Batches = Generator["pa.RecordBatch", None, None]
Name = tuple[str, str]
"""Schema and table."""


@dataclass
class Table:
    """A table or view as a dialect's catalog queries find it."""

    columns: list[Column] = field(default_factory=list)
    primary_key: Sequence[str] = ()
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    hidden: list[Column] = field(default_factory=list)
    """Columns that this login may not read."""
    is_partition: bool = False
    is_stored: bool = False
    """Its rows are in the database's file, unlike those of a view, which may read anything."""
    has_subtypes: bool = False
    """Tables inherit from it whose rows are their own, and not this table's."""
    row_filters: tuple[str, ...] | None = None
    """What hides rows from this login. None where no row security applies."""

    def column(self, name: str) -> Column | None:
        return by_name(name, ((column.name, column) for column in self.columns))

    def layout(self) -> Layout:
        """The layout of the readable columns. A key that is only partly readable is left out."""
        columns = {column.name: column for column in self.columns}
        if all(name in columns for name in self.primary_key):
            for position, name in enumerate(self.primary_key, 1):
                columns[name] = replace(columns[name], key_position=position)
        keys = [key for key in self.foreign_keys if all(name in columns for name in key.columns)]
        keys.sort(key=lambda key: (key.name, key.columns, key.parent_table))
        return Layout(tuple(columns.values()), tuple(keys))


class Reference(NamedTuple):
    """One column of a foreign key, and the column that it points at."""

    table: Name
    key: ForeignKey
    column: Column
    parent: Name
    target: Column


class Database(ABC):
    session: SqlSession
    """Open inside a `with`."""
    one_stream = False
    """True where a new statement would cut short the result that is being read."""
    stamp = ""
    """Equal for two sessions on a file only if they see the same rows. Empty where that is not known."""
    first_match = ""
    """Ends a subquery for a parent's key, where a foreign key can match several rows."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.opened = time.time()
        """Not later than the snapshot."""
        self._reads = ExitStack()

    @abstractmethod
    def begin(self) -> list[str]:
        """Take the snapshot. Returns the schemas in which a bare table name is looked for."""

    @abstractmethod
    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        """At least the tables of these schemas and names, whatever their case; None for all names."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """The columns of a query."""

    @property
    def db(self) -> Any:
        """The driver's own connection."""
        return self.session.driver

    def quote(self, *parts: str) -> str:
        return quote(*parts)

    def relation(self, name: Name, table: Table) -> str:
        """What follows FROM to read the table's own rows."""
        return f"ONLY {self.quote(*name)}" if table.has_subtypes else self.quote(*name)

    def expression(self, column: Column) -> str:
        """How to select a column so that its values arrive whole."""
        return self.quote(column.name)

    def for_field(self, column: Column, field: Column) -> Column:
        """The column with the type in which it is best selected for a contract's field."""
        return column

    def enforced(self, column: Column) -> Column:
        """The column with the type that its values are sure to have."""
        return column

    def may_be_respelled(self, column: Column) -> bool:
        """Whether a foreign key in this column could match a parent that is spelled otherwise."""
        return False

    def is_loose(self, reference: Reference) -> bool:
        """Whether this foreign key does match other spellings, in a column that `may_be_respelled`."""
        return True

    def key_match(self, table: Name, key: ForeignKey, column: str, parent: str, child: str) -> str:
        """SQL that compares the values `parent` and `child` as the foreign key does in that column."""
        return f"{parent} = {child}"

    def key_value(self, sql: str) -> str:
        """A key's value in a type that parent and child share."""
        return sql

    def denies(self, name: Name, column: str = "") -> bool:
        """Whether a table or column that the catalog does not show is only kept from this login."""
        return False

    def advice(self, error: Exception) -> str:
        """What to do about a driver's error, where the dialect knows."""
        return ""

    def limited(self, sql: str, limit: int) -> str:
        return f"{sql} LIMIT {limit:d}"

    def comments(self, schema: str) -> Iterable[tuple[str, str, str | None]]:
        """Table, column and comment. The column is empty for a table's own."""
        return ()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.session.rows(sql, *parameters)

    @abstractmethod
    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        """All rows of a query, or an error. `tables` are those that it is known to read."""

    def reading(self, sql: str, tables: Mapping[Name, Table]) -> closing[Batches]:
        """The `batches`. A read that fails or is abandoned keeps no lock on the source past this session."""
        batches = self.batches(sql, tables)
        self._reads.callback(batches.close)
        return closing(batches)

    def explained(self, what: str) -> AbstractContextManager[None]:
        def as_error(cause: Cause, message: str, error: Exception) -> SourceError:
            text = f"Cannot read {what} on '{self.connection.name}': {one_line(message)}."
            return _ERRORS.get(cause, SourceError)(f"{text} {self.advice(error)}".strip())

        return self.session.explained(as_error)

    def _stamp_now(self) -> str:
        """A stamp of the database's files. Empty if it has none, or a further write might not show."""
        if self.connection.dialect not in FILE_DIALECTS or self.connection.on_connect:
            return ""
        from hopcat_core.sources.files.file import File

        path, stamps = self.connection.database, []
        for name in (path, f"{path}-wal", f"{path}.wal"):
            with suppress(FileNotFoundError):
                if name == path or Path(name).stat().st_size:  # a reader may make an empty log
                    if (version := File(name, name).version()).is_young:
                        return ""
                    stamps.append(version.stamp)
        return " ".join(stamps)

    def __enter__(self) -> "Database":
        before = self._stamp_now()
        self.session = open_session(self.connection)
        try:
            with self.explained("the tables"):
                found = self.begin()
        except HopcatError:
            self.__exit__()
            raise
        self.stamp = before if before == self._stamp_now() else ""
        self.default_schemas = [self.connection.schema] if self.connection.schema else found
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # a dropped connection has already been reported
            self._reads.close()
        self.session.close()


def fetched(cursor: Any) -> "Iterator[pa.RecordBatch]":
    import pyarrow as pa

    from hopcat_core.sources.arrow import array_of

    count = 0
    while rows := cursor.fetchmany(20_000):
        count += len(rows) * len(rows[0])
        arrays = [
            array_of(values, bulk=count > _BULK_VALUES, verbatim=True) for values in zip(*rows, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, [str(i) for i in range(len(arrays))])


def spooled(batches: "Iterable[pa.RecordBatch]", schema: "pa.Schema") -> "Iterator[pa.RecordBatch]":
    """Reads all batches into a temporary file before it yields the first."""
    import pyarrow as pa

    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        file.seek(0)
        yield from pa.ipc.open_stream(file)
