"""A session on PostgreSQL, straight or through a pooler such as PgBouncer.

A pooler may give each transaction another server session, and give that session to other clients afterwards.
So behind one, hopcat's settings and the connection's `on_connect` are sent inside each transaction that
`opening` begins. Work that needs more than that calls `require_own`.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from hopcat_core.base.errors import ProjectError, require
from hopcat_core.base.sql import literal, quote
from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, SqlSession

_FORMATS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "extra_float_digits": "1",
    "standard_conforming_strings": "on",
}
# A session idles while other tables load. Each limit is here with the version that brought it.
_IDLE_LIMITS = {
    "idle_in_transaction_session_timeout": 90600,
    "idle_session_timeout": 140000,
    "transaction_timeout": 170000,
}


class Session(SqlSession):
    is_pooled = False

    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        return _connected(_conninfo(connection))

    def _set_up(self) -> None:
        """A pooler makes up the process id that it tells its client, so there nothing is set."""
        direct = f"pg_backend_pid() = {self.driver.info.backend_pid}"
        self.is_pooled = not self.rows(f"{_setting(self._settings(), local=False)} WHERE {direct}")
        if not self.is_pooled:
            super()._set_up()

    def _settings(self) -> dict[str, str]:
        version = self.driver.info.server_version
        settings = _FORMATS | {name: "0" for name, since in _IDLE_LIMITS.items() if version >= since}
        settings["jit"] = "off"  # loading the compiler takes longer than it saves any of hopcat's statements
        if self.connection.schema:
            settings["search_path"] = f"{quote(self.connection.schema)},public"
        return settings

    def same_server(self) -> str:
        """The connection string of the server that answered, of several hosts. It holds the password."""
        info = self.driver.info
        return _conninfo(self.connection, host=info.host, hostaddr=info.hostaddr, port=info.port)

    def another(self) -> "Session":
        """One more session like this one, on the same server. It raises the driver's errors."""
        other = Session(self.connection, _connected(self.same_server()))
        other.is_pooled = self.is_pooled
        if not self.is_pooled:
            other._keep_settings()
        return other

    def opening(self, begin: str, **settings: str) -> list[str]:
        """The statements that set up a new connection to `same_server`, and `begin` its transaction."""
        set_up = [_setting(self._settings() | settings, local=self.is_pooled), self.connection.on_connect]
        return list(filter(None, [begin, *set_up] if self.is_pooled else [*set_up, begin]))

    def begin(self, statement: str) -> None:
        """Begin a transaction in which the settings hold."""
        for sql in self.opening(statement) if self.is_pooled else [statement]:
            self.run(sql)

    def _keep_settings(self) -> None:
        self.run(_setting(self._settings(), local=False))
        super()._set_up()

    def require_own(self, purpose: str) -> None:
        if not self.is_pooled:
            return
        if self._changes_hands():
            raise ProjectError(
                f"'{self.connection.name}' goes through a pooler, such as PgBouncer, in transaction or "
                f"statement mode, and {purpose} needs a session of its own. Point the connection at "
                "PostgreSQL itself, or at a pool with pool_mode = session."
            )
        self.is_pooled = False
        self._keep_settings()

    def _changes_hands(self) -> bool:
        """Whether two clients meet in one server process, or one client in two.

        The uneven turns also find a pool that hands out its sessions in a circle.
        """
        owners: dict[int, Session] = {}
        with closing(self.another()) as other:
            for session in (self, other, self, other, other, self):
                [(process,)] = session.rows("SELECT pg_backend_pid()")
                if owners.setdefault(process, session) is not session or len(owners) > 2:
                    return True
        return False

    def cancel(self) -> None:
        self.driver.cancel_safe()

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        with self.driver.transaction(force_rollback=True):
            self.run(f"SET LOCAL statement_timeout = {max(0, round(seconds * 1000))}")
            yield

    @contextmanager
    def recoverable(self) -> Iterator[None]:
        """The block may also end the transaction."""
        if not self._in_transaction():
            yield
            return
        self.run("SAVEPOINT hopcat")
        try:
            yield
        except Exception:
            self.run("ROLLBACK TO hopcat; RELEASE hopcat")
            raise
        if self._in_transaction():
            self.run("RELEASE hopcat")

    def _in_transaction(self) -> bool:
        return bool(self.driver.info.transaction_status.name == "INTRANS")

    def cause(self, error: BaseException) -> Cause:
        """The error may also be ADBC's, which often has no state."""
        state = getattr(error, "sqlstate", None) or ""
        hung_up = not state and "connection" in str(error).partition("\n")[0]
        if state.startswith(("08", "57")) or self.driver.closed or hung_up:
            return Cause.LOST
        if state.startswith(("40", "53", "55P03", "58")):
            return Cause.BUSY
        return {"42501": Cause.DENIED, "42P01": Cause.GONE}.get(state, Cause.WRONG)

    def _is_of_statement(self, error: Exception) -> bool:
        return (getattr(error, "sqlstate", None) or "").startswith(("0A", "25", "2B", "3D", "3F", "42", "55"))

    def _message(self, error: Exception) -> str:
        return super()._message(error).partition("\nQuery was:")[0]


def _connected(conninfo: str) -> Any:
    return require("psycopg", "postgres").connect(conninfo, autocommit=True, prepare_threshold=None)


def _conninfo(connection: Connection, **server: object) -> str:
    """libpq's keyword string. Settings are not in it, since a pooler refuses or drops them there."""
    keywords = {
        "host": connection.host, "port": connection.port, "dbname": connection.database,
        "user": connection.user, "password": connection.password,
        "connect_timeout": max(2, round(connection.timeout)), "application_name": "hopcat",
        **dict(connection.options), **server,
        "client_encoding": "UTF8",  # it holds every other encoding, and Arrow knows no other
    }  # fmt: skip
    escaped = {key: re.sub(r"(['\\])", r"\\\1", str(value)) for key, value in keywords.items() if value}
    return " ".join(f"{key}='{value}'" for key, value in escaped.items())


def _setting(settings: Mapping[str, str], *, local: bool) -> str:
    """A value is an E'' string, which reads the same whatever standard_conforming_strings was before."""
    values = {name: literal(value.replace("\\", "\\\\")) for name, value in settings.items()}
    return "SELECT " + ", ".join(f"set_config('{name}', E{text}, {local})" for name, text in values.items())
