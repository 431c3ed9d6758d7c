"""The options after a URL's `?`, as each driver takes them. An option is honoured or an error."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any

from hopcat_core.base.errors import ProjectError, require, unknown
from hopcat_core.base.names import flag

Options = tuple[tuple[str, str], ...]

OWN_DRIVERS = ("sqlite", "duckdb", "postgresql", "mysql", "trino")
_PATHS = {
    "postgresql": ("sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir", "passfile"),
    "mysql": ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "read_default_file"),
    "trino": ("ca_file", "cert", "key"),
}
_TRANSPORT = re.compile(
    r"ssl(?!cert$|key$|_cert$|_key$).*|.*_timeout|keepalives.*|(fallback_)?application_name|program_name"
    r"|gssencmode|channel_binding|client_encoding|charset|password|passfile|max_allowed_packet"
    r"|http_scheme|ca_file|verify|source|client_tags|iceberg_catalog"
)
"""Options that have no say in which tables and rows a session sees."""
_MYSQL_TEXTS = (
    "host", "user", "password", "database", "unix_socket", "charset", "collation", "sql_mode", "init_command",
    "read_default_file", "read_default_group", "bind_address", "program_name",
    "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher",
)  # fmt: skip
_MYSQL_NUMBERS = (
    "port", "connect_timeout", "read_timeout", "write_timeout", "max_allowed_packet", "client_flag",
)  # fmt: skip
_MYSQL_FLAGS = (
    "ssl", "ssl_disabled", "ssl_check_hostname", "ssl_verify_cert", "ssl_verify_identity", "local_infile",
    "binary_prefix", "use_unicode", "autocommit",
)  # fmt: skip
_TRINO_TEXTS = ("http_scheme", "ca_file", "source", "access_token", "cert", "key", "iceberg_catalog")
_TRINO_JSON = ("session_properties", "roles", "http_headers", "extra_credential", "client_tags", "verify")


def normalized(where: str, dialect: str, options: Iterable[tuple[str, str]], home: Path) -> Options:
    """Each option once, and each file's path from the project. Other dialects take them as they are."""
    if dialect not in OWN_DRIVERS:
        return tuple(options)
    found: dict[str, str] = {}
    hosts: list[tuple[str, str]] = []
    for key, value in options:
        if dialect == "postgresql" and key == "host":  # SQLAlchemy's `host=a:5432&host=b:5433`
            address = re.fullmatch(r"([^:/]+):(\d+)", value)
            hosts.append((address[1], address[2]) if address else (value, ""))
        elif found.setdefault(key, value) != value:
            raise ProjectError(f"The URL of {where} has the option {key} twice. Keep one.")
    if hosts:
        found["host"] = ",".join(host for host, _ in hosts)
    if any(port for _, port in hosts):
        found["port"] = ",".join(port or found.get("port", "") for _, port in hosts)
    for key in _PATHS.get(dialect, ()):
        if found.get(key) and (key, found[key]) != ("sslrootcert", "system"):
            found[key] = str(home / expanduser(found[key]))  # noqa: PTH111 - it never raises
    return tuple(found.items())


def choosing(dialect: str, options: Options) -> Options:
    """The options that may choose the server, database, user, role or search path. An unknown one may."""
    if dialect in ("sqlite", "duckdb"):  # the file is all that there is to choose
        return ()
    return tuple(sorted(pair for pair in options if not _TRANSPORT.fullmatch(pair[0])))


def _typed(
    name: str, options: Options, kinds: Iterable[tuple[Collection[str], Callable[[str], object]]]
) -> dict[str, Any]:
    """`kinds` are the known options, each group with what reads its values."""
    readers = {key: read for keys, read in kinds for key in keys}
    found = {}
    for key, text in options:
        if key not in readers:
            raise ProjectError(f"The URL of connection '{name}' has an {unknown('option', key, readers)}")
        try:
            found[key] = readers[key](text)
        except (ValueError, ProjectError):
            expected = {int: "a whole number", float: "a number", json.loads: "JSON", _flag: "true or false"}
            raise ProjectError(
                f"In the URL of connection '{name}', {key} must be {expected[readers[key]]}."
            ) from None
    return found


def _flag(text: str) -> bool:
    return flag("option", text)


def for_sqlite(name: str, options: Options) -> dict[str, Any]:
    """SQLite's options in a URL: `timeout`, and the parameters of its own URIs."""
    texts = ("mode", "cache", "vfs", "immutable", "nolock", "psow")
    found = _typed(
        name, options, ((texts, str), (("timeout",), float), (("uri", "check_same_thread"), _flag))
    )
    # The file is always opened by URI, and a session is used by one thread at a time.
    return {key: value for key, value in found.items() if key not in ("uri", "check_same_thread")}


def for_mysql(name: str, options: Options) -> dict[str, Any]:
    """Arguments for PyMySQL. Text always travels as utf8mb4, which holds every other character set."""
    found = _typed(name, options, ((_MYSQL_TEXTS, str), (_MYSQL_NUMBERS, int), (_MYSQL_FLAGS, _flag)))
    charset = found.get("charset", "utf8mb4")
    if charset == "binary" or not require("pymysql.charset", "mysql").charset_by_name(charset):
        raise ProjectError(f"In the URL of connection '{name}', charset must name a character set for text.")
    for key in ("use_unicode", "autocommit"):
        if not found.pop(key, True):
            raise ProjectError(f"hopcat cannot work with {key} off. Take it out of the URL of '{name}'.")
    found["charset"] = "utf8mb4"
    if "collation" in found:
        found["collation"] = re.sub(r"^utf8(mb3)?_", "utf8mb4_", found["collation"])
    tls = {key: found.pop(key) for key in list(found) if key.startswith("ssl")}
    return found | _mysql_tls(name, tls)


def _mysql_tls(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """PyMySQL's arguments for the TLS options of a URL.

    As in SQLAlchemy, naming an authority checks the server's certificate and its host name.
    """
    wanted = any(value for key, value in given.items() if key != "ssl_disabled")
    if given.get("ssl_disabled") or given.get("ssl") is False:
        if wanted:
            raise ProjectError(f"The URL of connection '{name}' both turns TLS off and sets it up. Keep one.")
        return {"ssl_disabled": True}
    if not wanted:
        return {}
    import ssl

    authority = given.get("ssl_ca") or given.get("ssl_capath")
    by_name = given.get("ssl_verify_identity", given.get("ssl_check_hostname"))
    verifies = bool(by_name or given.get("ssl_verify_cert", authority))
    try:
        context = ssl.create_default_context(cafile=given.get("ssl_ca"), capath=given.get("ssl_capath"))
        if "ssl_cert" in given or "ssl_key" in given:
            certificate = given.get("ssl_cert", given.get("ssl_key"))
            context.load_cert_chain(certificate, given.get("ssl_key"), given.get("ssl_key_password", ""))
        if "ssl_cipher" in given:
            context.set_ciphers(given["ssl_cipher"])
    except OSError as error:
        files = ", ".join(given[key] for key in ("ssl_ca", "ssl_cert", "ssl_key") if key in given)
        raise ProjectError(
            f"Connection '{name}' cannot set up TLS ({files or 'ssl_cipher'}): {error}."
        ) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes for itself fail it
    # `ssl_verify_cert` alone is MySQL's VERIFY_CA.
    context.check_hostname = verifies and (by_name if by_name is not None else "ssl_verify_cert" not in given)
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    return {"ssl": context}


def for_trino(name: str, options: Options) -> dict[str, Any]:
    """Trino's options in a URL: those of its SQLAlchemy dialect, `http_scheme` and `ca_file`."""
    found = _typed(name, options, ((_TRINO_TEXTS, str), (_TRINO_JSON, json.loads)))
    found.pop("iceberg_catalog", None)  # the engine's
    if ("cert" in found) != ("key" in found):
        raise ProjectError(f"In the URL of connection '{name}', cert and key go together.")
    if "ca_file" in found:
        found["verify"] = found.pop("ca_file")
    return found
