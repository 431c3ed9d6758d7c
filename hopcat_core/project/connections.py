"""Connection URLs. `sessions/` opens them."""

import re
from dataclasses import dataclass, field
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import digest
from hopcat_core.base.secrets import remember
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
        """The driver's DB-API connection, for code that needs no more of a session."""
        from hopcat_core.project.sessions import open_session

        driver = open_session(self, write=write).driver
        return driver if self.dialect in url_options.OWN_DRIVERS else driver.connection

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
