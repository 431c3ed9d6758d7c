"""What `hopcat.yaml` may hold. A Hop project's metadata is read into the same types."""

from typing import Annotated, Literal

from msgspec import Meta, field

from hopcat_core.base.yamlfile import Settings
from hopcat_core.project.controls import GateSettings, HarvestSettings
from hopcat_core.project.outputs import NotifySettings, OpenLineageSettings
from hopcat_core.project.quality import QualitySettings

FactMode = Literal["replace", "merge", "append"]


class ConnectionSettings(Settings):
    url: str
    schema: str = ""
    """The schema of tables that name none."""
    on_connect: str = ""
    """SQL to run in each new session."""
    timeout: float = 30
    """Seconds to wait for a connection, and for a look at its tables."""


class UnusableConnection(ConnectionSettings):
    """A connection of Hop's that hopcat cannot follow, unless a variable gives it a URL."""

    variable: str = ""
    reason: str = ""


class Schedules(Settings):
    """Cron expressions."""

    harvest: str = ""
    wave: str = ""
    time_zone: str = "UTC"


class Group(Settings):
    """A resource definition group: the models that load as one wave."""

    description: str = ""
    data_vault: list[str] = []
    business_vault: list[str] = []
    dimensional: list[str] = []
    catalog: str = ""
    business_process_catalog: str = ""
    preview_row_limit: int = 10
    detailed_type_checking: bool = True
    forbid_personal: list[str] = []
    """The layers (dv, bv, dm) and tables that may hold no personal field. A name may be a glob."""
    harvest: HarvestSettings = field(default_factory=HarvestSettings)
    gate: GateSettings = field(default_factory=GateSettings)
    quality: QualitySettings = field(default_factory=QualitySettings)
    schedules: Schedules = field(default_factory=Schedules)


class TableSettings(Settings):
    """Answers for one table that its model leaves open."""

    order_by: list[str] = []
    """Source columns that order several rows for one key."""
    order_restarts: bool | None = None
    """That order starts anew in each delivery, as a line number does."""
    mode: FactMode | None = None
    grain: list[str] = []
    allow_empty: bool | None = None
    """Let an empty delivery delete everything."""


class PipelineRows(Settings):
    """Where the rows of a PIPELINE source come from."""

    file: str = ""
    """A CSV or Parquet file."""
    function: str = ""
    """`module:function`, found from the project folder. It returns Arrow, pandas or plain rows."""


class KeepUndo(Settings):
    """A load can be undone while it is within either limit. With both at 0, no journal is kept."""

    days: Annotated[float, Meta(ge=0, le=36_500)] = 7
    loads: Annotated[int, Meta(ge=0)] = 3

    @property
    def is_on(self) -> bool:
        return bool(self.days or self.loads)


class EnvironmentSettings(Settings):
    """What one environment overrides, by name."""

    variables: dict[str, str] = {}
    connections: dict[str, str | ConnectionSettings] = {}
    environment: list[str] = []
    """Hop environment files, in place of the project's."""
    publish: bool = False
    """Its loads publish layouts and lineage to the catalog. Those of the others go to their data folder."""


class ProjectConfig(Settings):
    name: str = ""
    """The project part of catalog namespaces."""
    description: str = ""
    variables: dict[str, str] = {}
    environment: list[str] = []
    """Hop environment files to take variables from."""
    connections: dict[str, str | ConnectionSettings] = {}
    environments: dict[str, EnvironmentSettings] = {}
    default_environment: str = ""
    """The one that a command runs in without --env or HOPCAT_ENV."""
    catalogs: dict[str, str] = {}
    """Catalog folders by name. The first is the default."""
    groups: dict[str, Group] = {}
    tables: dict[str, TableSettings] = {}
    feeds: dict[str, PipelineRows] = {}
    keep_undo: KeepUndo = field(default_factory=KeepUndo)
    notify: NotifySettings = field(default_factory=NotifySettings)
    openlineage: OpenLineageSettings = field(default_factory=OpenLineageSettings)
