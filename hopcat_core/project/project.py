"""An opened project."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.base.names import spelling
from hopcat_core.project.config import (
    ConnectionSettings,
    Group,
    ProjectConfig,
    TableSettings,
    UnusableConnection,
)
from hopcat_core.project.connections import Connection, parse_url
from hopcat_core.project.environments import Environment
from hopcat_core.project.variables import Variables

WAREHOUSE = "warehouse"
OPS = "ops"
CONFIG_FILE = "hopcat.yaml"
DAGSTER_HOME_VARIABLE = "HOPCAT_DAGSTER_HOME"
_DEFAULT_CONNECTIONS = {WAREHOUSE: "duckdb:///{}/warehouse.duckdb", OPS: "sqlite:///{}/ops.sqlite"}
_DEFAULT_CATALOGS = {"local-catalog": "catalog"}


@dataclass(frozen=True, eq=False)
class Project:
    home: Path
    config: ProjectConfig
    variables: Variables
    environment: Environment = field(default_factory=Environment)
    """`config` and `variables` are as it overrides them."""
    _dialects: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def data(self) -> Path:
        """The folder for what is worth a backup. Each environment has its own."""
        name = self.environment.name
        return self.home / "data" / "environments" / name if name else self.home / "data"

    @property
    def dagster_home(self) -> Path:
        given = self.variables.get(DAGSTER_HOME_VARIABLE)
        return self.path(given) if given else self.data / "dagster"

    @property
    def work(self) -> Path:
        """The folder for what can be made again."""
        return self.home / "work"

    @property
    def metadata_folders(self) -> list[Path]:
        """Where metadata in Hop's layout (`<kind>/<name>.json`) is kept. New objects go in the first."""
        folders = self.variables.get("HOP_METADATA_FOLDER") or "metadata"
        return [self.home / folder.strip() for folder in folders.split(",")]

    def namespace(self, *segments: str) -> str:
        return "/".join(("hop", self.name, *segments))

    def path(self, text: str, where: str = "") -> Path:
        """A path from a project file: variables are filled in, and a relative one starts at the project."""
        if "\0" in (text := self.variables.expand(text, where)):
            raise ProjectError(f"The path {text!r} cannot name a file.")
        return self.home / Path(text.replace("\\", "/")).expanduser()

    def portable(self, path: Path) -> str:
        """How to write a path in a contract, so that it holds in any checkout and in Hop."""
        home = self.home.parts
        if path.parts[: len(home)] == home:
            return "/".join(("${PROJECT_HOME}", *path.parts[len(home) :]))
        return str(path)

    def table_settings(self, name: str) -> TableSettings:
        return by_name(name, self.config.tables.items()) or TableSettings()

    def _connection_settings(self, name: str) -> tuple[str, ConnectionSettings]:
        name = self.variables.expand(name, "a connection name")
        data = self.data.relative_to(self.home).as_posix()
        defaults = ((key, url.format(data)) for key, url in _DEFAULT_CONNECTIONS.items())
        known = [*self.config.connections.items(), *defaults]
        found = by_name(name.casefold(), ((key.casefold(), (key, value)) for key, value in known))
        if found is None:
            message = unknown("connection", name, dict(known))
            raise ProjectError(f"{message} Connections are listed in {CONFIG_FILE}.")
        name, settings = found
        if isinstance(settings, UnusableConnection) and self.variables.get(settings.variable) is None:
            raise ProjectError(
                f"The connection '{name}' cannot be used as Hop has it. {settings.reason} "
                f"Give it a URL in the variable {settings.variable}, or under `connections` in {CONFIG_FILE}."
            )
        return name, ConnectionSettings(url=settings) if isinstance(settings, str) else settings

    def dialect(self, connection: str) -> str:
        """A connection's dialect. Unlike `connection`, it needs no password to be set."""
        if connection not in self._dialects:
            name, settings = self._connection_settings(connection)
            scheme = self.variables.expand(settings.url.strip().partition("://")[0], f"connection '{name}'")
            self._dialects[connection] = Connection(name, scheme.partition("://")[0]).dialect
        return self._dialects[connection]

    def connection(self, name: str) -> Connection:
        name, settings = self._connection_settings(name)
        if not 0 < settings.timeout <= 86_400:
            raise ProjectError(f"The timeout of connection '{name}' must be above 0, and at most a day.")
        return replace(
            parse_url(name, settings.url, self.variables, self.home),
            schema=self.variables.expand(settings.schema, f"connection '{name}'"),
            on_connect=self.variables.expand(settings.on_connect, f"connection '{name}'"),
            timeout=settings.timeout,
        )

    @property
    def catalog_names(self) -> list[str]:
        return list(self.config.catalogs or _DEFAULT_CATALOGS)

    def catalog_folder(self, name: str | None = None) -> tuple[str, Path]:
        """The name and folder of a catalog, by default the first."""
        catalogs = self.config.catalogs or _DEFAULT_CATALOGS
        name = self.variables.expand(name or next(iter(catalogs)), "a catalog name")
        found = spelling(name, catalogs)
        if found is None:
            raise ProjectError(unknown("catalog", name, catalogs))
        return found, self.path(catalogs[found], f"catalog '{found}'")

    def group(self, name: str | None = None) -> tuple[str, Group]:
        """A group and its name. The name may be left out when there is one group."""
        groups = self.config.groups
        if not groups:
            raise ProjectError(
                "This project has no group yet. Run `hopcat model generate` or `hopcat model add`."
            )
        if not name and len(groups) > 1:
            raise ProjectError(f"Name a group: {', '.join(groups)}.")
        found = spelling(name or next(iter(groups)), groups)
        if found is None:
            raise ProjectError(unknown("group", name or "", groups))
        return found, groups[found]
