"""Trino: any one of its catalogs. It knows no keys, and its tables share no snapshot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from hopcat_core.base.errors import Forbidden, ProjectError, SourceError, SourceGone, Unreachable, require
from hopcat_core.base.layout import Column
from hopcat_core.base.secrets import remember
from hopcat_core.base.sql import literal, quote
from hopcat_core.base.types import DataType, parse_type
from hopcat_core.project import Connection
from hopcat_core.project.url_options import for_trino
from hopcat_core.sources.database.session import Batches, Database, Name, Table, fetched

_COLUMNS = """
SELECT table_schema, table_name, column_name, data_type, is_nullable
FROM information_schema.columns WHERE {} ORDER BY ordinal_position
"""
_KINDS = {"PERMISSION_DENIED": Forbidden, "TABLE_NOT_FOUND": SourceGone, "SCHEMA_NOT_FOUND": SourceGone}


def home_of(connection: Connection) -> tuple[str, str]:
    """Its catalog and default schema."""
    catalog, _, schema = connection.database.partition("/")
    return catalog.lower(), (connection.schema or schema).lower()


def connect(connection: Connection) -> Any:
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
    try:
        options["http_headers"] = {"X-Trino-Language": "en-US", **options.get("http_headers", {})}
        session = trino.dbapi.connect(
            connection.host, connection.port, connection.user, catalog=catalog, schema=schema or None,
            request_timeout=connection.timeout, timezone="UTC", **options,
        )  # fmt: skip
        # The client connects only for a statement. This one needs no worker.
        session.cursor().execute(connection.on_connect or "RESET SESSION query_priority").fetchall()
    except Exception as error:  # the client passes on those of requests
        raise connection.failure(error) from None
    return session


def describe(session: Any, sql: str) -> list[Column]:
    cursor = session.cursor()
    cursor.execute(f"SELECT * FROM (\n{sql}\n) LIMIT 0").fetchall()
    return [Column(name, parse_type(native), None, 0, native) for name, native, *_ in cursor.description]


def is_plain(type_: DataType) -> bool:
    """Whether Iceberg has a type that holds such values as they are."""
    if type_.kind in ("time", "timestamp"):
        return (type_.size or 0) <= 6 and not (type_.kind == "time" and type_.zoned)
    return type_.kind not in ("json", "other")


def selected(column: Column) -> str:
    """As text where the client would not give the values whole."""
    name, type_ = quote(column.name), column.type
    if column.native.startswith(("array", "map", "row")):
        return f"CASE WHEN {name} IS NOT NULL THEN json_format(CAST({name} AS JSON)) END"
    if type_.kind == "timestamp" and type_.zoned:
        return f"to_iso8601({name} AT TIME ZONE 'UTC')"
    as_it_is = type_.kind == "json" or (is_plain(type_) and type_.kind != "uuid")
    return name if as_it_is else f"CAST({name} AS VARCHAR)"


class Dialect(Database):
    one_stream = True  # Trino abandons a result that is left unread for a while

    def connect(self) -> Any:
        return connect(self.connection)

    def begin(self) -> list[str]:
        return [home_of(self.connection)[1] or "default"]

    def tables(self, schemas: Sequence[str], names: Sequence[str] | None) -> dict[Name, Table]:
        where = " AND ".join(
            f"{column} IN ({', '.join(literal(each.lower()) for each in values)})"
            for column, values in (("table_schema", schemas), ("table_name", names))
            if values
        )
        tables: dict[Name, Table] = defaultdict(Table)
        for schema, table, name, native, nullable in self.query(_COLUMNS.format(where)):
            tables[schema, table].columns.append(
                Column(name, parse_type(native), nullable == "YES", 0, native)
            )
        return dict(tables)

    def denies(self, name: Name, column: str = "") -> bool:
        """The listing also leaves out a table that Trino fails to open, which raises here."""
        try:
            self.describe(f"SELECT {self.quote(column) or 1} FROM {self.quote(*name)}")
        except require("trino", "trino").exceptions.TrinoUserError as error:
            if error.error_name not in (*_KINDS, "COLUMN_NOT_FOUND"):
                raise
            return self.error_kind(error) is Forbidden
        return False

    def describe(self, sql: str) -> list[Column]:
        return describe(self.db, sql)

    def expression(self, column: Column) -> str:
        return selected(column)

    def batches(self, sql: str, tables: Mapping[Name, Table]) -> Batches:
        with closing(self.db.cursor()) as cursor:
            yield from fetched(cursor.execute(sql))

    def error_kind(self, error: Exception) -> type[SourceError]:
        if isinstance(error, require("trino", "trino").exceptions.OperationalError):
            return Unreachable
        return _KINDS.get(getattr(error, "error_name", ""), SourceError)
