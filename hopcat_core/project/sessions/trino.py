"""A session on Trino. Its URL names a catalog, and perhaps a schema."""

from contextlib import suppress
from typing import Any

from hopcat_core.base.errors import ProjectError, require
from hopcat_core.base.secrets import remember
from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, Result, SqlSession
from hopcat_core.project.url_options import for_trino

_BY_NAME = {
    "PERMISSION_DENIED": Cause.DENIED,
    **dict.fromkeys(("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND"), Cause.GONE),
    **dict.fromkeys(
        ("USER_CANCELED", "ABANDONED_QUERY", "ADMINISTRATIVELY_KILLED", "ADMINISTRATIVELY_PREEMPTED"),
        Cause.LOST,
    ),
}
_CLUSTERS_FAULT = ("INSUFFICIENT_RESOURCES", "INTERNAL_ERROR", "EXTERNAL")


def home_of(connection: Connection) -> tuple[str, str]:
    """The catalog and default schema of a connection."""
    catalog, _, schema = connection.database.partition("/")
    return catalog.lower(), (connection.schema or schema).lower()


class Session(SqlSession):
    _running: Any = None

    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        trino, (catalog, schema) = require("trino", "trino"), home_of(connection)
        options: dict[str, Any] = {"source": "hopcat", **for_trino(connection.name, connection.options)}
        if not (catalog and connection.user):
            raise ProjectError(
                f"The URL of connection '{connection.name}' needs a user and a catalog, "
                "as in trino://user@host:8080/catalog/schema."
            )
        logins = []
        if connection.password:
            logins.append(trino.auth.BasicAuthentication(connection.user, connection.password))
        if "access_token" in options:
            logins.append(trino.auth.JWTAuthentication(remember(options.pop("access_token"))))
        if "cert" in options:
            logins.append(trino.auth.CertificateAuthentication(options.pop("cert"), options.pop("key")))
        if len(logins) > 1 or (logins and options.get("http_scheme", "https") != "https"):
            raise ProjectError(
                f"The URL of connection '{connection.name}' takes one of a password, access_token and cert, "
                "and each needs https."
            )
        if logins:
            options |= {"auth": logins[0], "http_scheme": "https"}
        options["http_headers"] = {"X-Trino-Language": "en-US", **options.get("http_headers", {})}
        return trino.dbapi.connect(
            connection.host, connection.port, connection.user, catalog=catalog, schema=schema or None,
            request_timeout=connection.timeout, timezone="UTC", **options,
        )  # fmt: skip

    def _set_up(self) -> None:
        """The client connects only for a statement. This one needs no worker."""
        self.run(self.connection.on_connect or "RESET SESSION query_priority")

    def run(self, sql: str, *parameters: object) -> Result:
        self._running = cursor = self.driver.cursor()
        try:
            rows = cursor.execute(sql, parameters or None).fetchall()
        except KeyboardInterrupt:
            self.cancel()
            raise
        return Result(max(cursor.rowcount, 0), list(map(tuple, rows)))

    def cancel(self) -> None:
        with suppress(Exception):  # the query has ended, or the coordinator is gone
            self._running.cancel()

    def cause(self, error: BaseException) -> Cause:
        errors = require("trino", "trino").exceptions
        if not isinstance(error, errors.TrinoQueryError):
            is_lost = isinstance(error, errors.OperationalError | errors.HttpError | OSError)
            return Cause.LOST if is_lost else Cause.WRONG
        otherwise = Cause.BUSY if error.error_type in _CLUSTERS_FAULT else Cause.WRONG
        return _BY_NAME.get(error.error_name, otherwise)

    def _message(self, error: Exception) -> str:
        return str(getattr(error, "message", error))

    def _is_of_statement(self, error: Exception) -> bool:
        return self._message(error).startswith("line ")
