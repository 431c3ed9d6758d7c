"""Business Vault tables."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from hopcat_core.models.table import OPEN_END, Field, Query, Table
from hopcat_core.models.vault import Hub, Link, Satellite, Status


@dataclass(frozen=True)
class Scd2Input:
    satellite: Satellite
    columns: tuple[Field, ...]
    time: str
    """The satellite's column that orders its history."""
    label: str = ""
    """Its name in the record source column; empty for the record source that the satellite stores."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Scd2(Table):
    """The history of one or more satellites of one parent, as versions with validity intervals."""

    kind, layer = "scd2", "bv"

    inputs: tuple[Scd2Input, ...]
    time: str = "load_date"
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    open_start: datetime | Literal["first_known"] | None = None
    """When a key's first version starts. None is `first_known`, unless the stored versions start in 1900."""
    open_end: datetime = OPEN_END
    incremental: bool = True
    business_key: bool = True
    """Carry the hub's key columns."""
    status: Status | None = None
    """Ends a key's last version when this table says that it is deleted."""
    part_statuses: tuple[Status, ...] = ()
    """Each empties the columns of its own satellite, while it says that a key is deleted there."""

    @property
    def parent(self) -> Hub | Link:
        return self.inputs[0].satellite.parent

    @property
    def hub(self) -> Hub | None:
        """The hub whose key columns it carries."""
        return self.parent if self.business_key and isinstance(self.parent, Hub) else None

    @property
    def parents(self) -> tuple[Table, ...]:
        satellites = (each.satellite for each in self.inputs)
        return tuple(filter(None, (*satellites, self.hub, self.status, *self.part_statuses)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Pit(Table):
    """For each key and snapshot, the load date of the row that was current in each satellite."""

    kind, layer, rank = "pit", "bv", 1

    parent: Hub | Link
    satellites: tuple[Satellite, ...]
    snapshot: str = "snapshot_date"
    cadence: Literal["daily", "weekly", "monthly"] = "daily"
    anchor: Literal["end", "start"] = "end"
    start: date | Literal["satellites", "parent"] = "satellites"
    """A day, or the tables whose first load date is the first day."""
    end: date | None = None
    """None for the wave's load date less `horizon_days`."""
    horizon_days: int = 1
    pointer_suffix: str = "_ldts"

    @property
    def parents(self) -> tuple[Table, ...]:
        return (self.parent, *self.satellites)


@dataclass(frozen=True, kw_only=True, eq=False)
class SqlTable(Table):
    kind, layer, rank = "sql", "bv", 2

    query: Query
    view: bool = False

    @property
    def queries(self) -> tuple[Query, ...]:
        return (self.query,)
