"""A connection that joins a PostgreSQL snapshot, and reads queries as Arrow through ADBC."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from hopcat_core.base.errors import require
from hopcat_core.base.files import lock_timeout
from hopcat_core.base.sql import literal
from hopcat_core.project.sessions.postgresql import Session
from hopcat_core.sources.database import pg_reads

if TYPE_CHECKING:
    import pyarrow as pa

BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


def patience() -> str:
    """The statement that limits how long a transaction waits for a lock."""
    return f"SET LOCAL lock_timeout = {lock_timeout() * 1000:.0f}"


class Reader(ExitStack):
    """An ADBC session that reads one query after another, within one snapshot.

    Row security is off, so a new policy is an error, not a filter.
    """

    def __init__(self, holder: Session, snapshot: str | None) -> None:
        """Joins the exported `snapshot`, or takes its own if there is none."""
        super().__init__()
        self._name = holder.connection.name
        self._adbc = require("adbc_driver_manager", "postgres")
        try:
            server = self.enter_context(
                require("adbc_driver_postgresql", "postgres").connect(holder.same_server())
            )
            self._session = self.enter_context(self._adbc.AdbcConnection(server))
            joining = f"SET TRANSACTION SNAPSHOT {literal(snapshot)}" if snapshot else "SELECT"
            for command in holder.opening(f"{BEGIN}; {joining}; {patience()}", row_security="off"):
                self._run(command)
            self._run("SAVEPOINT unlocked")
        except BaseException:
            self.close()
            raise

    def read(self, sql: str, *, row_security: bool) -> "Iterator[pa.RecordBatch]":
        """All rows of a query, or an error. `reset` must follow."""
        if row_security:
            self._run("SET LOCAL row_security = on")
        yield from self._stream(sql)
        pg_reads.refuse_replaced(self._rows, self._name)

    def scan(self, sql: str) -> list[Any]:
        """The few rows of a query that no row policy may filter."""
        try:
            self._run("SET LOCAL row_security = off")
            return self._rows(sql)
        finally:
            self.reset()

    def reset(self) -> None:
        """Give up the locks, the settings and any failure of the last query."""
        self._run("ROLLBACK TO unlocked")

    def _run(self, command: str) -> None:
        with closing(self._adbc.AdbcStatement(self._session)) as statement:
            statement.set_sql_query(command)
            statement.execute_update()

    def _stream(self, sql: str) -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa

        with closing(self._adbc.AdbcStatement(self._session)) as statement:
            statement.set_sql_query(sql)
            handle, _ = statement.execute_query()
            with pa.RecordBatchReader._import_from_c(handle.address) as reader:
                yield from reader

    def _rows(self, sql: str) -> list[Any]:
        batches = ([column.to_pylist() for column in batch.columns] for batch in self._stream(sql))
        return [row for columns in batches for row in zip(*columns, strict=True)]
