"""A session runs statements, cancels them, limits their time, and tells what a driver's error means.

    with closing(open_session(connection)) as session, session.explained(my_error), session.time_limit(5):
        [(count,)] = session.rows("SELECT count(*) FROM orders")

Statements raise the driver's own errors. `explained` turns those into hopcat's, so it also covers work that
goes to the `driver` directly, such as a bulk copy.
"""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, Self

from hopcat_core.base import personal
from hopcat_core.base.errors import Forbidden, HopcatError, Unreachable
from hopcat_core.project.connections import FILE_DIALECTS, Connection

_REFUSED_LOGIN = re.compile(
    r"(?i)authentication|denied|error 40[13]|no password|role .* does not exist|name and password"
)


class Cause(Enum):
    """Why a statement failed."""

    DENIED = auto()
    """The login lacks a privilege."""
    GONE = auto()
    """There is no such table."""
    LOST = auto()
    """No answer came: the connection dropped, or the statement was cancelled or ran out of time."""
    BUSY = auto()
    """The server lacked memory, disk or a lock."""
    WRONG = auto()
    """The statement or its rows are at fault."""


class Result(NamedTuple):
    written: int
    """How many rows the statement inserted, updated or deleted."""
    rows: list[tuple[Any, ...]]


class SqlSession(ABC):
    """One open connection, in autocommit mode and in UTC."""

    def __init__(self, connection: Connection, driver: Any) -> None:
        self.connection, self.driver = connection, driver

    @classmethod
    def open(cls, connection: Connection, *, write: bool = False) -> Self:
        if connection.dialect in FILE_DIALECTS:
            if write:
                Path(connection.database).parent.mkdir(parents=True, exist_ok=True)
            elif not Path(connection.database).is_file():
                raise Unreachable(f"Connection '{connection.name}': there is no file {connection.database}.")
        try:
            session = cls(connection, cls._connect(connection, write))
            session._set_up()
        except HopcatError:
            raise
        except Exception as error:  # each driver has errors of its own
            raise _not_connected(connection, error) from None
        return session

    @classmethod
    @abstractmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        """The driver's connection."""

    def _set_up(self) -> None:
        if self.connection.on_connect:
            self.run(self.connection.on_connect)

    def require_own(self, purpose: str) -> None:  # noqa: B027 - most sessions are
        """Raise unless settings and locks last from one transaction to the next."""

    def close(self) -> None:
        with suppress(Exception):  # a dropped connection has already been reported
            self.driver.close()

    # Statements

    def _cursor(self) -> Any:
        return self.driver.cursor()

    def run(self, sql: str, *parameters: object) -> Result:
        """Parameters are marked as the driver marks them. Without any, the SQL goes as it is."""
        cursor = self._cursor()
        if parameters:
            cursor.execute(sql, parameters)
        else:
            cursor.execute(sql)
        rows = list(cursor.fetchall()) if cursor.description else []
        return Result(max(cursor.rowcount, 0), rows)

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self.run(sql, *parameters).rows

    def cancel(self) -> None:  # noqa: B027 - not every driver can
        """Stop the running statement, from another thread."""

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Stop a query of this block that takes longer; 0 is never. The session stays usable."""
        timer = threading.Timer(seconds, self.cancel)
        if seconds > 0:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def recoverable(self) -> AbstractContextManager[object]:
        """An error in this block does not end the transaction around it."""
        return nullcontext()

    # Errors

    @abstractmethod
    def cause(self, error: BaseException) -> Cause: ...

    def _message(self, error: Exception) -> str:
        """An error's text, without the driver's quotation of the statement."""
        return str(error).partition("\nLINE ")[0]

    def _is_of_statement(self, error: Exception) -> bool:
        """Whether the error is certain to be about the SQL itself, and so quotes no value of a row."""
        return False

    @contextmanager
    def explained(self, as_error: Callable[[Cause, str, Exception], HopcatError]) -> Iterator[None]:
        """Raise `as_error(cause, message, error)` in place of a driver's error. The message is one line."""
        try:
            yield
        except HopcatError:
            raise
        except Exception as error:  # each driver has errors of its own
            cause, message = self.cause(error), " ".join(self._message(error).split())
            if cause is Cause.WRONG and not self._is_of_statement(error):
                message = personal.said(error, message)
            raise as_error(cause, message, error) from None


def _not_connected(connection: Connection, error: Exception) -> HopcatError:
    cause = " ".join(str(error).split()).rstrip(".")
    start = f"Cannot connect to '{connection.name}' ({connection.address}): {cause}."
    if _REFUSED_LOGIN.search(cause):
        return Forbidden(f"{start} Check its user and password.")
    return Unreachable(f"{start} Check that it is running, and its URL.")
