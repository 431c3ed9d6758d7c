"""Hop's database connections as URLs.

Variables stay unexpanded in a URL, so a connection that is never opened needs no values for them.
"""

import re
from urllib.parse import quote

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.secrets import remember
from hopcat_core.hop.node import Node
from hopcat_core.project.config import ConnectionSettings, UnusableConnection
from hopcat_core.project.connections import FILE_DIALECTS
from hopcat_core.project.variables import REFERENCE, Variables

SEED_VARIABLE = "HOP_TWO_WAY_PASSWORD_ENCODER_SEED"
_SEED = "933910847463829827159347601486730416058"
_SCHEMES = {
    "postgresql": "postgresql", "mysql": "mysql", "mariadb": "mysql", "singlestore": "mysql",
    "duckdb": "duckdb", "sqlite": "sqlite", "snowflake": "snowflake",
    "mssql": "mssql+pymssql", "mssqlnative": "mssql+pymssql", "sqlserver": "mssql+pymssql",
}  # fmt: skip
_ENCRYPTED = re.compile(r"Encrypted(?: (-?[0-9a-fA-F]*))?")
_JDBC = re.compile(r"jdbc:(\w+):(?://([^/;?]*)/?)?([^;?]*)[;?]?(.*)", re.DOTALL)
_LIBPQ_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "options")


class HopVariables(Variables):
    """Variables that decode a value which Hop encrypted when it is used, wherever it is set."""

    def decoded(self, name: str, value: str) -> str:
        if name == SEED_VARIABLE or not _ENCRYPTED.fullmatch(value):
            return value
        return decrypted(value, self.get(SEED_VARIABLE), f"The Encrypted value of the variable {name}")


def decrypted(text: str, seed: str | None, what: str = "Its Encrypted password") -> str:
    """The password behind Hop's `Encrypted <hex>`; any other text as it is."""
    if not (match := _ENCRYPTED.fullmatch(text)):
        return text
    if not match[1]:
        return ""
    try:
        number = int(match[1], 16) ^ int(seed or _SEED)
        return remember(number.to_bytes(number.bit_length() // 8 + 1, signed=True).lstrip(b"\0").decode())
    except ValueError:
        raise ProjectError(f"{what} cannot be read. Check {SEED_VARIABLE}.") from None


def dialect(connection: Node) -> str:
    """The SQL dialect of a connection; empty if hopcat does not know its kind of database."""
    return _SCHEMES.get(str(connection.one("rdbms/*").element.tag).lower(), "").partition("+")[0]


def stored_name(connection: Node | None, name: str) -> str:
    """The name that the database gave to a table or column that Hop created."""
    if connection is None:
        return name.lower()
    attributes = connection.one("rdbms/*/attributes")
    quoted = attributes.flag("QUOTE_ALL_FIELDS") or not re.fullmatch(r"\w*", name)
    if attributes.flag("FORCE_IDENTIFIERS_TO_LOWERCASE") or (
        not quoted and dialect(connection) == "postgresql"
    ):
        return name.lower()
    if attributes.flag("FORCE_IDENTIFIERS_TO_UPPERCASE"):
        return name.upper()
    return name if quoted else name.lower()


def connection_settings(name: str, connection: Node) -> ConnectionSettings:
    """A Hop connection's settings. If hopcat cannot use them, the URL is the variable `<NAME>_URL`."""
    try:
        return _settings(connection.one("rdbms/*"))
    except ProjectError as error:
        variable = re.sub(r"\W", "_", name.upper()) + "_URL"
        return UnusableConnection(url=f"${{{variable}}}", variable=variable, reason=str(error))


def _settings(details: Node) -> ConnectionSettings:
    if details.flag("sshTunnelEnabled"):
        raise ProjectError("It uses an SSH tunnel, which hopcat does not open.")
    plugin, database = str(details.element.tag), details.raw("databaseName")
    server = ":".join(filter(None, (details.raw("hostname"), details.raw("port").removesuffix("-1"))))
    options = {
        str(option.element.tag).partition(".")[2].lower(): option.raw(".")
        for option in details.each("attributes/*")
        if str(option.element.tag).startswith(f"EXTRA_OPTION_{plugin}.")
    }
    if manual := details.raw("manualUrl"):
        if not (match := _JDBC.fullmatch(details.text("manualUrl") if REFERENCE.match(manual) else manual)):
            raise ProjectError("Its manualUrl is not of the form jdbc:driver://host/database.")
        plugin, server, database, query = match.groups("")
        options |= {key.lower(): value for key, value in re.findall(r"([^&;=]+)=([^&;]*)", query)}
    if (scheme := _SCHEMES.get(plugin.lower())) is None:
        raise ProjectError(f"hopcat does not know its driver, {plugin}.")
    if scheme in FILE_DIALECTS and database in ("", "memory", ":memory:"):
        raise ProjectError("Its database is in Hop's memory, not in a file.")
    if scheme in FILE_DIALECTS:
        url = f"{scheme}:///{_escaped(database, '/')}"
    else:
        seed = details.project.variables.get(SEED_VARIABLE)
        password = decrypted(options.get("password") or details.element.findtext("password", ""), seed)
        login = f"{_escaped(options.get('user') or details.raw('username'))}:{_escaped(password)}"
        url = f"{scheme}://{login}@{server}/{_escaped(database or options.get('databasename', ''))}"
        if details.raw("warehouse"):
            options["warehouse"] = details.raw("warehouse")
        if kept := _driver_options(scheme, options):
            url += "?" + "&".join(f"{key}={_escaped(value)}" for key, value in kept.items())
    return ConnectionSettings(
        url=url,
        schema=details.raw("attributes/PREFERRED_SCHEMA_NAME") or options.get("currentschema", ""),
        on_connect=details.raw("attributes/SQL_CONNECT"),
    )


def _driver_options(scheme: str, options: dict[str, str]) -> dict[str, str]:
    """JDBC options in the Python driver's words. Tuning is left out; a demand for TLS never is."""
    if scheme == "postgresql":
        tls = {"sslmode": "verify-full"} if options.get("ssl", "").lower() == "true" else {}
        return tls | {key: options[key] for key in _LIBPQ_OPTIONS if options.get(key)}
    if scheme == "mysql":
        asked = {
            options.get(key, "").lower().replace("-", "_") for key in ("sslmode", "usessl", "requiressl")
        }
        if asked & {"verify_identity", "verify_full"}:
            return {"ssl_verify_cert": "1", "ssl_verify_identity": "1"}
        return {"ssl_verify_cert": "1"} if asked & {"true", "required", "trust", "verify_ca"} else {}
    if scheme == "snowflake":
        return {key: options[key] for key in ("warehouse", "role", "schema") if options.get(key)}
    return {"encryption": "require"} if options.get("encrypt", "").lower() in ("true", "strict") else {}


def _escaped(text: str, safe: str = "") -> str:
    return quote(text, safe="${}" + safe)
