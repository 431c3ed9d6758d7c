"""Connection URLs, and opening them.

SQLite, DuckDB, PostgreSQL and MySQL open through their own drivers, which start several times faster
than SQLAlchemy. Any other URL goes to SQLAlchemy.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlencode

from hopcat_core.base.errors import Forbidden, HopcatError, ProjectError, Unreachable, require
from hopcat_core.base.files import digest, lock_timeout
from hopcat_core.base.secrets import remember
from hopcat_core.base.sql import literal, quote
from hopcat_core.project import url_options
from hopcat_core.project.variables import REFERENCE, Variables

if TYPE_CHECKING:
    import sqlalchemy

_URL = re.compile(
    r"(?P<scheme>[\w+]+)://(?:(?P<user>[^:/]*)(?::(?P<password>(?:(?!=[\w+]+://).)*))?@)?"
    r"(?P<server>[^/?]*)(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_DIALECTS = {"postgres": "postgresql", "mariadb": "mysql"}
FILE_DIALECTS = ("sqlite", "duckdb")
_NAMED_SERVERS = ("service", "read_default_file", "read_default_group")
"""Options that take the server from a settings file."""


@dataclass(frozen=True)
class Connection:
    name: str
    scheme: str
    user: str = ""
    password: str = field(default="", repr=False)
    host: str = ""
    port: int | None = None
    database: str = ""
    """An absolute path for SQLite and DuckDB."""
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    schema: str = ""
    """The schema of tables that name none; empty for the database's default."""
    on_connect: str = ""
    timeout: float = 30

    @property
    def dialect(self) -> str:
        base = self.scheme.partition("+")[0].lower()
        return _DIALECTS.get(base, base)

    @property
    def address(self) -> str:
        """Where it points, without credentials. Equal for two connections to one database."""
        if self.dialect in FILE_DIALECTS:
            return f"{self.dialect}:///{self.database}"
        options = dict(self.options)  # to the drivers, an option overrides the URL's own part
        host = options.get("unix_socket") or options.get("hostaddr") or options.get("host") or self.host
        port = options.get("port") or self.port
        database = options.get("dbname") or options.get("database") or self.database
        if self.dialect == "trino":  # its default schema follows its catalog
            database = database.partition("/")[0]
        named = "&".join(f"{key}={options[key]}" for key in _NAMED_SERVERS if options.get(key))
        return f"{self.dialect}://{host}{f':{port}' if port else ''}/{database}{'?' if named else ''}{named}"

    @property
    def login(self) -> str:
        """Equal for two connections that see the same tables and rows, as the same user and role."""
        options = dict(url_options.choosing(self.dialect, self.options))
        user = options.pop("user", "") or self.user
        rest = tuple(
            pair for pair in options.items() if pair[0] not in ("host", "port", "dbname", "database")
        )
        return digest((self.address, user, rest, self.on_connect))

    @property
    def place(self) -> tuple[str, str]:
        """Equal for two connections on which a bare name means the same table. It starts with the address."""
        default = self.database.partition("/")[2] if self.dialect == "trino" else ""
        return self.address, f"{self.schema or default} {self.login}"

    def connect(self, *, write: bool = False) -> Any:
        """A DB-API connection in autocommit mode. A database file is created only with `write`."""
        if self.dialect in FILE_DIALECTS:
            if write:
                Path(self.database).parent.mkdir(parents=True, exist_ok=True)
            elif not Path(self.database).is_file():
                raise Unreachable(f"Connection '{self.name}': there is no file {self.database}.")
        try:
            session = _OPENERS.get(self.dialect, _other)(self, write)
            if self.on_connect:
                (session if self.dialect == "duckdb" else session.cursor()).execute(self.on_connect)
        except HopcatError:
            raise
        except Exception as error:  # each driver has errors of its own
            raise self.failure(error) from None
        return session

    def failure(self, error: Exception) -> HopcatError:
        """What a driver's error at connecting means to a user."""
        cause = " ".join(str(error).split())
        denied = re.search(
            r"(?i)authentication|denied|error 40[13]|no password|role .* does not exist", cause
        )
        advice = "Check its user and password." if denied else "Check that it is running, and its URL."
        kind = Forbidden if denied else Unreachable
        return kind(f"Cannot connect to '{self.name}' ({self.address}): {cause.rstrip('.')}. {advice}")

    def sqlalchemy_engine(self) -> "sqlalchemy.Engine":
        import sqlalchemy

        url = sqlalchemy.URL.create(
            self.scheme, self.user or None, self.password or None, self.host or None,
            self.port, self.database or None,
        ).update_query_pairs(self.options)  # fmt: skip
        try:
            return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            raise ProjectError(
                f"Connection '{self.name}' needs a driver for {self.scheme} that is not installed: {error}."
            ) from None

    def libpq(self) -> str:
        """The keyword connection string of a PostgreSQL connection. It holds the password."""
        settings = {
            "host": self.host, "port": self.port, "dbname": self.database, "user": self.user,
            "password": self.password, "connect_timeout": max(2, round(self.timeout)),
            "application_name": "hopcat", **dict(self.options),
            "client_encoding": "UTF8",  # it holds every other encoding, and Arrow knows no other
        }  # fmt: skip
        options = "-cTimeZone=UTC -cDateStyle=ISO -cextra_float_digits=1 -cstandard_conforming_strings=on"
        if self.schema:
            options += " -csearch_path=" + re.sub(r"([\\ ])", r"\\\1", quote(self.schema)) + ",public"
        settings["options"] = f"{settings.get('options', '')} {options}"
        escaped = {key: re.sub(r"(['\\])", r"\\\1", str(value)) for key, value in settings.items() if value}
        return " ".join(f"{key}='{value}'" for key, value in escaped.items())


def parse_url(name: str, url: str, variables: Variables, home: Path) -> Connection:
    """The URL is split before its variables are filled in, so their values need no escaping."""
    where = f"connection '{name}'"
    url = url.strip()
    if whole := REFERENCE.match(url):
        url = variables.expand(whole[0], where) + url[whole.end() :]
    match = _URL.fullmatch(url)
    if match is None:
        raise ProjectError(
            f"The URL of {where} is not of the form postgresql://user:password@host/database "
            "or sqlite:///path/to/file."
        )
    scheme, user, password, server, database = (
        variables.expand(unquote(match[part] or ""), where)
        for part in ("scheme", "user", "password", "server", "database")
    )
    pairs = parse_qsl(match["query"] or "", keep_blank_values=True)
    if blank := [key for key, value in pairs if not value and key not in ("password", "sql_mode")]:
        raise ProjectError(f"In the URL of {where}, the option {blank[0]} has no value.")
    expanded = ((key, variables.expand(value, where)) for key, value in pairs)
    options = url_options.normalized(where, Connection(name, scheme).dialect, expanded, home)
    address = re.fullmatch(r"\[?(.*?)\]?(?::(\d*))?", server)
    assert address is not None
    if scheme.partition("+")[0].lower() in FILE_DIALECTS:
        if server or database in ("", ":memory:") or "\0" in database:
            raise ProjectError(f"The URL of {where} must name a file, as in {scheme}:///data/file.db.")
        database = str((home / expanduser(database)).resolve())  # noqa: PTH111 - it never raises
    port = int(address[2]) if address[2] else None
    return Connection(name, scheme, user, remember(password), address[1], port, database, options)


def _sqlite(connection: Connection, write: bool) -> Any:
    import sqlite3

    options = url_options.for_sqlite(connection.name, connection.options)
    timeout = options.pop("timeout", connection.timeout)
    uri = f"{Path(connection.database).as_uri()}?{urlencode(options if write else options | {'mode': 'ro'})}"
    return sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False)


def _duckdb(connection: Connection, write: bool) -> Any:
    import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, **dict(connection.options)}
    deadline = time.monotonic() + (lock_timeout() if write else connection.timeout)
    while True:
        try:
            session = duckdb.connect(connection.database, read_only=not write, config=config)
        except duckdb.ConnectionException:
            if write:
                raise
            return _duckdb(connection, write=True)  # this process is loading the file; share its handle
        except duckdb.IOException as error:
            if "Could not set lock" not in str(error):
                raise
            if time.monotonic() > deadline:  # DuckDB's message names the holder
                holder = str(error).partition(". See also")[0]
                raise Unreachable(
                    f"'{connection.name}' is in use; close it there and try again. {holder}"
                ) from None
            time.sleep(0.1)
        else:
            session.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            with suppress(duckdb.CatalogException):  # a warehouse's schema is made by its first load
                session.execute(f"SET search_path = {literal(quote(connection.schema or 'main') + ',main')}")
            return session


def _postgresql(connection: Connection, write: bool) -> Any:
    psycopg = require("psycopg", "postgres")
    return psycopg.connect(connection.libpq(), autocommit=True, prepare_threshold=None)


def _mysql(connection: Connection, write: bool) -> Any:
    settings = {
        "host": connection.host or None, "port": connection.port or 0, "user": connection.user or None,
        "password": connection.password, "database": connection.database or None,
        "connect_timeout": connection.timeout, **url_options.for_mysql(connection.name, connection.options),
    }  # fmt: skip
    settings["password"] = str(settings["password"]).encode()  # PyMySQL would take text for Latin-1
    session = require("pymysql", "mysql").connect(autocommit=True, **settings)
    session.cursor().execute("SET time_zone = '+00:00'")
    return session


def _other(connection: Connection, write: bool) -> Any:
    return connection.sqlalchemy_engine().raw_connection()


_OPENERS: dict[str, Callable[[Connection, bool], Any]] = {
    "sqlite": _sqlite,
    "duckdb": _duckdb,
    "postgresql": _postgresql,
    "mysql": _mysql,
}
