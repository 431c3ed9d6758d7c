"""What an engine supplies: types, bulk ingest, transactions and a few functions.

Loads are written once, in the SQL that all engines share. The defaults here are the standard spelling.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from msgspec import structs

from hopcat_core.base import types
from hopcat_core.base.errors import HopcatError, LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.sql import literal, quote
from hopcat_core.base.types import DataType
from hopcat_core.models.vault import Algorithm
from hopcat_core.project import Connection
from hopcat_core.sources import Rows

_serial = itertools.count()


@dataclass(frozen=True)
class Stored:
    """A table as the database has it. The layout has a primary key only where the engine enforces it."""

    layout: Layout
    view: bool = False


class Concealed(NamedTuple):
    """SQL that holds a secret."""

    shown: str
    real: str
    secrets: str
    """Their names."""

    def refusal(self, connection: str, kind: str) -> LoadError:
        """In place of the database's own message, which may quote any part of the SQL."""
        return LoadError(
            f"'{connection}' refuses its query ({kind}). The message is not shown, since it may quote the "
            f"value of {self.secrets}. To see it, run the SQL of `hopcat update --dry-run` with that value."
        )


class Engine(ABC):
    workers: ClassVar[int] = 1
    """How many tables it gains from loading side by side."""
    max_digits: ClassVar[int | None] = 38
    has_views: ClassVar[bool] = True
    has_constraints: ClassVar[bool] = False
    converts_on_request: ClassVar[bool] = False
    """Whether a column changes kind only if the ALTER says how."""
    has_tokens: ClassVar[bool] = True
    """Whether `watch`, `token` and `keep` work."""
    stages_unwritten: ClassVar[bool] = True
    """Whether `stage` and `ingest` work in a session that was not opened to write."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.session: Any = None
        self.locks = True
        """Off when this wave already holds the database's lock, for another schema."""
        self.log: list[str] = []
        self._scratch: list[str] = []
        self._concealed: dict[str, Concealed] = {}

    @property
    def dialect(self) -> str:
        return self.connection.dialect

    @property
    def ledger(self) -> "Engine":
        """The session that keeps hopcat's state. It commits when this one does."""
        return self

    def own_name(self, name: str) -> str:
        """The name of a ledger table that this warehouse shares with no other."""
        return name

    # Sessions

    @abstractmethod
    def open(self, *, write: bool) -> AbstractContextManager[None]:
        """Connect. With `write`, first wait until no other wave is loading this database."""

    def worker(self) -> AbstractContextManager["Engine"]:
        """Another session under this one's lock."""
        return nullcontext(self)

    def cancel(self) -> None:  # noqa: B027
        """Stop the running statement, from another thread."""

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[None]:
        """All or nothing; its scratch tables end with it. With `snapshot`, it sees one moment throughout."""
        self._begin(snapshot)
        try:
            yield
            for name in self._scratch:
                self._run(f"DROP TABLE {name}")
            self._run("COMMIT")
        except BaseException:
            with suppress(LoadError):
                self._run("ROLLBACK")
            raise
        finally:
            self._scratch.clear()

    def _begin(self, snapshot: bool) -> None:
        self._run("BEGIN")

    def exclusive(self) -> None:  # noqa: B027
        """Until this transaction ends, no other worker passes here."""

    # Statements

    @abstractmethod
    def _send(self, sql: str) -> tuple[int, list[tuple[Any, ...]]]:
        """The number of rows written, and the rows returned."""

    def _run(self, sql: str) -> tuple[int, list[tuple[Any, ...]]]:
        """A statement of a load. A rehearsal leaves these out."""
        return self._look(sql)

    def _look(self, sql: str) -> tuple[int, list[tuple[Any, ...]]]:
        """Runs in a rehearsal too, so it must only read."""
        with self._sending(sql) as real:
            return self._send(real)

    def conceal(self, sql: Concealed) -> str:
        """A mark to write in statements. The log gets the shown SQL for it, and the database the real."""
        self._concealed[mark := f"\0{len(self._concealed)}\0"] = sql
        return mark

    def shown(self, sql: str) -> str:
        for mark, concealed in self._concealed.items():
            sql = sql.replace(mark, concealed.shown)
        return sql

    @contextmanager
    def _sending(self, sql: str) -> Iterator[str]:
        """Yields the statement for the database. This is the only place where it has a secret's value."""
        used = {mark: concealed for mark, concealed in self._concealed.items() if mark in sql}
        for mark, concealed in used.items():
            sql = sql.replace(mark, concealed.real)
        try:
            with self._errors():
                yield sql
        except LoadError as error:
            if not used:
                raise
            kind = type(error.__cause__).__name__
            raise next(iter(used.values())).refusal(self.connection.name, kind) from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except HopcatError:
            raise
        except Exception as error:  # each driver has errors of its own
            cause = " ".join(str(error).partition("\nLINE ")[0].split())
            raise LoadError(f"'{self.connection.name}' says: {cause}") from error

    def execute(self, sql: str) -> int:
        """Run a statement of a load. Returns the number of rows that it wrote."""
        self.log.append(self.shown(sql))
        return self._run(sql)[0]

    def quietly(self, sql: str) -> int:
        """Run a statement that is bookkeeping, and so is not shown as part of a load."""
        return self._run(sql)[0]

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(sql)[1]

    def first(self, sql: str) -> tuple[Any, ...] | None:
        return next(iter(self.rows(f"{sql} LIMIT 1")), None)

    def has_rows(self, table: str) -> bool:
        return bool(self._look(f"SELECT 1 FROM {table} LIMIT 1")[1])

    def count(self, relation: str) -> int:
        return int((self.first(f"SELECT count(*) FROM {relation}") or [0])[0])

    def scratch(self, query: str) -> tuple[str, int]:
        """Keep a query's rows until the transaction ends. Returns the table and its row count."""
        name = self._name("work")
        count = self.execute(f"CREATE TEMPORARY TABLE {name} AS\n{query}")
        self._scratch.append(name)
        return name, count

    @abstractmethod
    def stage(self, query: str) -> tuple[str, int]:
        """Like `scratch`, but for every worker and until the engine closes."""

    @abstractmethod
    def ingest(
        self, rows: Rows, columns: Sequence[tuple[str, DataType]], origin: str = ""
    ) -> tuple[str, int]:
        """Stage Arrow batches under these column names and types. `origin` names them in a message."""

    def release(self, staged: str) -> None:  # noqa: B027
        """Nothing reads this staged table any more."""

    def replace(self, table: str, columns: str, query: str, where: str = "") -> None:
        """Swap the rows of `table` (as `t`) that meet `where`, by default all, for those of `query`."""
        self.execute(f"DELETE FROM {table} AS t{where and ' WHERE ' + where}")
        self.execute(f"INSERT INTO {table} ({columns})\n{query}")

    def _name(self, purpose: str) -> str:
        return f"hopcat_{purpose}_{next(_serial)}"

    # Tables

    def table(self, schema: str, name: str) -> str:
        """Its SQL name. Unqualified, it could mean a table further down the search path."""
        return quote(schema or self.connection.schema, name)

    @abstractmethod
    def stored(self, schema: str, name: str) -> Stored | None: ...

    def survey(self) -> dict[str, Stored]:
        """Many tables at once by SQL name, where that is quicker than `stored`. Any may be left out."""
        return {}

    @abstractmethod
    def describe(self, query: str) -> Layout:
        """The columns that a query would return."""

    def source_table(self, connection: Connection, schema: str, name: str) -> tuple[str, Layout] | None:
        """A source's SQL name and live layout, if this engine can read it in place."""
        own = self.connection
        if connection.login != own.login:
            return None
        schema = schema or connection.schema
        found = self.stored(schema, name) if schema or not own.schema else None
        if found is None:
            return None
        # A cast would cut nanoseconds in silence, so a source is copied out, and checked, if one is read.
        exact = [
            c
            for c in found.layout.columns
            if c.type.kind not in ("time", "timestamp") or (c.type.size or 0) <= 6
        ]
        keyed = {column.name for column in exact}.issuperset(found.layout.primary_key)
        columns = exact if keyed else (structs.replace(column, key_position=0) for column in exact)
        return self.table(schema, name), Layout(tuple(columns))

    def iceberg_table(
        self, catalog: Connection, namespace: str, name: str, snapshot: str, branch: str
    ) -> tuple[str, Layout] | None:
        """As `source_table`, for a table in an Iceberg SQL catalog."""
        return None

    def ensure_schema(self, schema: str) -> None:
        known = f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {literal(schema)}"
        if schema and not (self.session and self._look(known)[1]):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")

    def widening(self, table: str, column: str, old: DataType, new: DataType) -> list[str]:
        """The statements that change a column's type."""
        change = f"ALTER TABLE {table} ALTER COLUMN {quote(column)} SET DATA TYPE {self.sql_type(new)}"
        return [f"{change} USING {self.cast(quote(column), new)}" if self.converts_on_request else change]

    def altering(self, table: str) -> AbstractContextManager[None]:
        """Lets a table's columns change although views read them."""
        return nullcontext()

    def blocker(self, table: str, columns: Sequence[str]) -> str:
        """Why these columns cannot change their type, with the way out; empty if they can."""
        return ""

    def view_query(self, schema: str, name: str) -> str | None:
        """The query of a view as the database has it; None if there is no such view."""
        return None

    def define_view(self, view: str, query: str) -> None:
        self.execute(f"CREATE OR REPLACE VIEW {view} AS\n{query}")

    def analyze(self, table: str) -> None:  # noqa: B027
        """Tell the planner about a table that has just been filled."""

    # Noticing other writers

    def watch(self, table: str) -> None:  # noqa: B027
        """Make `token` work for this table."""

    def token(self, table: str) -> str | None:
        """Stays the same only while nothing but hopcat changes the table. None if that cannot be known."""
        return None

    def keep(self, staged: str, name: str, without: Sequence[str]) -> None:
        """Turn a staged table, less some columns, into a lasting one of that bare name."""
        raise NotImplementedError

    # Types

    def storable(self, type_: DataType, *, native: bool = False) -> DataType:
        """The type of the column that stores such values. `native` keeps types that hopcat does not know."""
        match type_.kind:
            case "integer":
                wide = (types.SMALLINT, types.INTEGER, types.BIGINT)
                return next((each for each in wide if types.holds(each, type_)), DataType("decimal", 20))
            case "decimal" if self.max_digits and type_.size is None:
                return DataType("decimal", self.max_digits, 20)
            case "decimal" if self.max_digits and type_.size and type_.size > self.max_digits:
                return DataType("decimal", self.max_digits, min(type_.scale, 20))
            case "decimal" if type_.size and not 0 <= type_.scale <= type_.size:
                return self.storable(types.DECIMAL)
            case "time" | "timestamp":
                return types.TEXT if type_.kind == "time" and type_.zoned else replace(type_, size=6)
            case "binary":
                return types.BLOB
            case "json" | "other" if not native or type_.name.strip('"').lower() in ("null", "unknown"):
                return types.TEXT
            case "text" if not 0 < (type_.size or 0) <= 10_000_000:
                return types.TEXT
        return replace(type_, unsigned=False, fixed=False)

    def sql_type(self, type_: DataType) -> str:
        if type_.kind == "float":
            return "REAL" if type_.size == 32 else "DOUBLE PRECISION"
        return type_.name or ("VARCHAR" if type_ == types.TEXT else str(type_).upper())

    def hash_type(self, type_: DataType) -> str:
        """The definition of a column of hash keys."""
        return self.sql_type(type_)

    def cast(self, sql: str, type_: DataType) -> str:
        return f"CAST({sql} AS {self.sql_type(type_)})"

    # Functions. Each takes and returns SQL.

    def match(self, a: str, b: str, type_: DataType) -> str:
        """Equality in which NULL matches NULL, and which a join can hash on."""
        return f"{a} IS NOT DISTINCT FROM {b}"

    def bytewise(self, text: str) -> str:
        """Text that sorts by its bytes, whatever the database's locale."""
        return text

    def sortable(self, value: str, type_: DataType) -> str:
        return self.bytewise(value) if type_.kind == "text" else value

    @abstractmethod
    def let(self, value: str, body: Callable[[str], str]) -> str:
        """`body` of a value that is computed once."""

    @abstractmethod
    def digest(self, algorithm: Algorithm, value: str, *, binary: bool = False) -> str:
        """The lower-case hexadecimal digest of text as UTF-8, or of bytes."""

    @abstractmethod
    def row_hash(self, columns: Sequence[tuple[str, DataType]]) -> str:
        """A cheap 64-bit hash of a row's values, NULLs included, whose `sum` cannot overflow.

        It is not linear in the values, so the sum also changes when two rows exchange one. It may differ
        between versions of the engine.
        """

    @abstractmethod
    def case(self, text: str, upper: bool) -> str:
        """Unicode's full case mapping, under no locale: `ß` becomes `SS`."""

    @abstractmethod
    def trim(self, text: str) -> str:
        """Without the characters up to U+0020 at either end."""

    @abstractmethod
    def hex(self, value: str, *, binary: bool) -> str:
        """Bytes, or text as UTF-8, in lower-case hexadecimal."""

    @abstractmethod
    def unhex(self, text: str) -> str: ...

    @abstractmethod
    def hex_byte(self, pair: str) -> str:
        """The number that two hexadecimal digits spell."""

    def float_text(self, number: str) -> str:
        """The shortest digits that read back as this float, plain or with an exponent."""
        return f"CAST({number} AS VARCHAR)"

    @abstractmethod
    def timestamp_text(self, moment: str) -> str:
        """`2024-01-31 23:59:59.000000`"""

    def at_zone(self, moment: str, zone: str) -> str:
        """The wall-clock time of a zoned timestamp."""
        return f"({moment} AT TIME ZONE {literal(zone)})"

    def plus(self, moment: str, amount: str, unit: str) -> str:
        """`unit` is microsecond, day or month."""
        return f"({moment} + ({amount}) * INTERVAL '1 {unit}')"

    def day_count(self, later: str, earlier: str) -> str:
        return f"(CAST({later} AS DATE) - CAST({earlier} AS DATE))"

    def date_part(self, part: str, day: str) -> str:
        """`part` is year, quarter, month, day, doy, week (ISO), isoyear or isodow."""
        return f"CAST(EXTRACT({part} FROM {day}) AS INTEGER)"

    def numbers(self, count: int) -> str:
        """A relation whose column `n` runs from 0 to `count` - 1."""
        return f"generate_series(0, {count - 1}) AS numbers (n)"

    def joined(self, text: str) -> str:
        """The aggregate of the distinct values, sorted and joined by comma and space."""
        text = self.bytewise(self.cast(text, types.TEXT))
        return f"string_agg(DISTINCT {text}, ', ' ORDER BY {text})"

    @abstractmethod
    def json_object(self, pairs: Sequence[tuple[str, str]]) -> str:
        """Named values as JSON text."""
