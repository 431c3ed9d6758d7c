"""Starts a project. It is built in a temporary folder and moved in whole, so a failure leaves nothing."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.names import Names
from hopcat_core.base.secrets import remember
from hopcat_core.definitions import Definition, discover_tables
from hopcat_core.project import OPS, WAREHOUSE, Project
from hopcat_core.project.config import ProjectConfig
from hopcat_core.project.project import CONFIG_FILE
from hopcat_core.project.variables import REFERENCE, Variables
from hopcat_core.starter.drafting import Generated, NothingToDraft, generate_model
from hopcat_core.starter.editing import flow
from hopcat_core.starter.schemas import schema_line, write_schemas
from hopcat_core.workspace import HOP_CONFIG_FILE

_IGNORED = ("/data/", "/work/", ".env", ".env.*", ".lock", ".lock.holder")
_PASSWORDS = (r"^([\w+]+://[^:/]*:)(.+)(?=@[^@]*$)", r"(?i)([?&]password=)([^&]+)")
_FILE_URL = re.compile(r"(?i)((?:sqlite|duckdb)[\w+]*:///)([^?]+)(.*)", re.DOTALL)
_DEFAULTS = """\
  # warehouse: duckdb:///data/warehouse.duckdb     (the defaults)
  # ops: sqlite:///data/ops.sqlite
"""


@dataclass(frozen=True)
class Started:
    home: Path
    name: str
    contracts: list[str]
    model: Generated | None
    secrets: list[str]
    """The variables that were written to `.env`."""
    notes: list[str]


def init_project(
    directory: Path,
    sources: Sequence[tuple[str, str]] = (),
    *,
    name: str = "",
    schemas: Sequence[str] = (),
    delivery_type: str = "FULL_SNAPSHOT",
) -> Started:
    """With each (name, URL) in `sources`, also its contracts, a drafted vault and a group."""
    home = directory.resolve()
    name = name or re.sub(r"[^\w-]+", "_", home.name) or "project"
    _check(home, name, [connection for connection, _ in sources])
    secrets: dict[str, str] = {}
    known = Variables(home, {})
    urls = {
        connection: _without_password(connection, url.strip(), secrets, known) for connection, url in sources
    }
    with tempfile.TemporaryDirectory(prefix="hopcat") as folder:
        stage = Path(folder).resolve()
        connections = "".join(
            f"  {flow(connection)}: {_plain(_anchored(url, home))}\n" for connection, url in urls.items()
        )
        line = schema_line(home, home / CONFIG_FILE, "hopcat")
        (stage / CONFIG_FILE).write_bytes(
            f"{line}name: {flow(name)}\nconnections:\n{_DEFAULTS}{connections}".encode()
        )
        (stage / ".env").write_bytes(_text(home / ".env").encode() + _dotenv(secrets).encode())
        config = ProjectConfig(
            name=name, connections={connection: _anchored(url, None) for connection, url in urls.items()}
        )
        project = Project(stage, config, Variables(stage, {}))
        contracts, model, notes = _discover(project, schemas or [""], delivery_type), None, []
        try:
            model = generate_model(project) if contracts else None
        except NothingToDraft as error:
            notes.append(str(error))
        write_schemas(project)
        ignored = _text(home / ".gitignore")
        ignored += "".join(f"{pattern}\n" for pattern in _IGNORED if pattern not in ignored.splitlines())
        (stage / ".gitignore").write_bytes(ignored.encode())
        if secrets:
            (stage / ".env").chmod(0o600)
        else:
            (stage / ".env").unlink()
        _move(stage, home)
    return Started(home, name, contracts, model, list(secrets), notes)


def _check(home: Path, name: str, connections: list[str]) -> None:
    if (home / CONFIG_FILE).exists() or (home / HOP_CONFIG_FILE).exists():
        raise ProjectError(f"{home} is a project already. `hopcat catalog discover` adds sources to it.")
    if home.is_file():
        raise ProjectError(f"{home} is a file. Name a folder.")
    for given in (name, *connections):
        if not re.fullmatch(r"\w[\w -]{0,99}", given):
            raise ProjectError(f"'{given}' cannot be a name. Use letters, digits, _ and -.")
    for given, count in Counter(map(str.casefold, (WAREHOUSE, OPS, *connections))).items():
        if count > 1:
            raise ProjectError(f"The connection name '{given}' is taken. Give that source another.")


def _without_password(name: str, url: str, secrets: dict[str, str], known: Variables) -> str:
    """The URL with a variable in place of a literal password, which goes into `secrets`."""

    def moved(match: re.Match[str]) -> str:
        if REFERENCE.fullmatch(match[2]):
            return match[0]
        variable = re.sub(r"[^A-Z0-9]", "_", name.upper()) + "_PASSWORD"
        password = remember(unquote(match[2]))
        names = Names(secrets)
        free = names.claim(variable)
        while known.get(free) not in (None, password):
            free = names.claim(variable)
        secrets[free] = password
        return f"{match[1]}${{{free}}}"

    for pattern in _PASSWORDS:
        url = re.sub(pattern, moved, url)
    return url


def _anchored(url: str, home: Path | None) -> str:
    """A file's path starts at the working directory. It is written relative if it is inside `home`."""
    if not (match := _FILE_URL.fullmatch(url)) or REFERENCE.match(match[2]) or match[2] == ":memory:":
        return url
    path = Path(unquote(match[2])).expanduser().resolve()
    path = path.relative_to(home) if home and path.is_relative_to(home) else path
    return match[1] + re.sub("[%?]", lambda found: quote(found[0]), path.as_posix()) + match[3]


def _plain(url: str) -> str:
    return url if re.fullmatch(r"\w[^\s#]*[\w}]", url) else flow(url)


def _dotenv(secrets: dict[str, str]) -> str:
    escaped = {name: value.replace("\\", "\\\\").replace("'", "\\'") for name, value in secrets.items()}
    return "".join(f"{name}='{value}'\n" for name, value in escaped.items())


def _text(path: Path) -> str:
    """What a file holds already, ready for more lines."""
    try:
        text = path.read_bytes().decode() if path.exists() else ""
    except UnicodeDecodeError:
        raise ProjectError(f"Save {path} as UTF-8.") from None
    return text.removesuffix("\n") + "\n" if text else ""


def _discover(project: Project, schemas: Sequence[str], delivery_type: str) -> list[str]:
    """Where two places have a table of one name, their contracts start with what tells the places apart."""
    connections, settings = project.config.connections, Definition(delivery_type=delivery_type)
    places = [(name, schema) for name in connections for schema in dict.fromkeys(schemas)]
    tables = {
        (name, schema): {
            r.name.casefold() for r in discover_tables(project, name, schema=schema, write=False)
        }
        for name, schema in places
        if len(places) > 1
    }
    counts = Counter(table for own in tables.values() for table in own)
    found = []
    for name, schema in places:
        prefix = ""
        if any(counts[table] > 1 for table in tables.get((name, schema), ())):
            if len(connections) > 1:
                prefix += f"{name}_"
            if len(schemas) > 1:
                prefix += f"{schema}_"
        found += discover_tables(project, name, schema=schema, prefix=prefix, settings=settings)
    return [record.name for record in found]


def _move(stage: Path, home: Path) -> None:
    files = [path.relative_to(stage) for path in sorted(stage.rglob("*")) if path.is_file()]
    files = sorted((f for f in files if not f.name.endswith(".lock")), key=lambda f: (home / f).exists())
    for file in files:
        if (home / file).exists() and file.name not in (".env", ".gitignore"):
            raise ProjectError(f"{home / file} is in the way. Move it, or start in another folder.")
    made: list[Path] = []
    try:
        for file in files:
            made += (
                part for part in reversed([home / file, *(home / file).parents]) if not os.path.lexists(part)
            )
            (home / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(stage / file, home / file)
    except BaseException:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()
        raise
