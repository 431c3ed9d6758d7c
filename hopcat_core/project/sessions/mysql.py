"""A session on MySQL or MariaDB."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hopcat_core.base.errors import require
from hopcat_core.project import url_options
from hopcat_core.project.connections import Connection
from hopcat_core.project.sessions.session import Cause, SqlSession

# A snapshot idles while other tables load, and a result waits while the warehouse takes it in. A server's
# default for sql_select_limit would cut a result short without a word. Only MariaDB reads the last part.
_SETTINGS = """
SET time_zone = '+00:00', sql_select_limit = 18446744073709551615,
    wait_timeout = 86400, net_write_timeout = 3600
    /*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */
"""
_CODES = {
    Cause.DENIED: (1044, 1142, 1143),
    Cause.GONE: (1049, 1146),
    Cause.LOST: (0, 1053, 1317, 1927, 1969, 2006, 2013, 2055, 3024, 4031),
    Cause.BUSY: (1021, 1037, 1038, 1041, 1114, 1205, 1213),
}


class Session(SqlSession):
    @classmethod
    def _connect(cls, connection: Connection, write: bool) -> Any:
        settings = {
            "host": connection.host or None, "port": connection.port or 0, "user": connection.user or None,
            "password": connection.password, "database": connection.database or None,
            "connect_timeout": connection.timeout,
            **url_options.for_mysql(connection.name, connection.options),
        }  # fmt: skip
        settings["password"] = str(settings["password"]).encode()  # PyMySQL would take text for Latin-1
        return require("pymysql", "mysql").connect(autocommit=True, **settings)

    def _set_up(self) -> None:
        self.run(_SETTINGS)
        super()._set_up()

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        if "mariadb" in self.driver.get_server_info().lower():
            name, limit = "max_statement_time", f"{max(0, seconds):f}"
        else:
            name, limit = "max_execution_time", str(max(0, round(seconds * 1000)))
        [(before,)] = self.rows(f"SELECT @@{name}")
        self.run(f"SET {name} = {limit}")
        try:
            yield
        finally:
            with suppress(self.driver.Error):  # the connection is gone, which the block has reported
                self.run(f"SET {name} = {before}")

    def cause(self, error: BaseException) -> Cause:
        code = error.args[0] if error.args else None
        return next((cause for cause, codes in _CODES.items() if code in codes), Cause.WRONG)

    def _is_of_statement(self, error: Exception) -> bool:
        return bool(error.args) and error.args[0] in (1052, 1054, 1064, 1305)  # wrong names, wrong syntax
