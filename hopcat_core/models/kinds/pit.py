"""A point-in-time table has, for each key and snapshot, the load date of each satellite's current row."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Literal

from hopcat_core.base import types
from hopcat_core.base.dates import parse_moment
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite, one_parent, satellites_named
from hopcat_core.models.layout import Input, Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import TableSpec
from hopcat_core.models.table import (
    Findings,
    Table,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.business import BusinessReader


@dataclass(frozen=True, kw_only=True, eq=False)
class Pit(Table):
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

    @property
    def primary_key(self) -> tuple[str, ...]:
        return self.parent.hash_key, self.snapshot

    @property
    def mirrors(self) -> bool:
        return True

    @property
    def joined_on(self) -> list[Input]:
        return [Input(satellite, name) for satellite in self.satellites for name in satellite.grain]

    @property
    def recipe_of_rows(self) -> tuple[object, ...]:
        satellites = [satellite.id for satellite in self.satellites]
        return satellites, self.cadence, self.anchor, self.start, self.end, self.horizon_days

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        yield layouts.made(
            self, self.parent.hash_key, "parent key", [Input(self.parent, self.parent.hash_key)]
        )
        yield moment_column(self.snapshot)
        for satellite in self.satellites:
            inputs = [Input(satellite, satellite.rules.load_date, "derive")]
            yield layouts.made(
                self, satellite.physical + self.pointer_suffix, "attribute", inputs, types.TIMESTAMP
            )

    def faults(self, models: "ModelSet") -> Findings:
        yield from one_parent(self.satellites)
        for satellite in self.satellites:
            if satellite.driving_key:
                yield (
                    "error",
                    f"{satellite.name} has a driving key, so one pointer cannot reach all of a key's rows. "
                    "Take it out of the PIT, and read it as of a moment through an SCD2.",
                )
        if self.horizon_days < 0:
            yield "error", "Its horizon cannot be negative."
        if self.end and not isinstance(self.start, str) and self.start > self.end:
            yield "warning", "Its start is after its end, so it stays empty."


class PitSpec(TableSpec, kw_only=True):
    satellites: list[str]
    cadence: Literal["daily", "weekly", "monthly"] = "daily"
    anchor: Literal["end", "start"] = "end"
    start: str = "satellites"
    """A date, or `satellites` or `parent` for the day of their first load."""
    end: str = ""
    """A date; by default the wave's load date less `horizon_days`."""
    horizon_days: int = 1
    snapshot: str = "snapshot_date"
    pointer_suffix: str = "_ldts"


def read_pit(reader: "BusinessReader", name: str, spec: PitSpec) -> Pit:
    satellites = satellites_named(reader, name, spec.satellites)
    starts: dict[str, Literal["satellites", "parent"]] = {"satellites": "satellites", "parent": "parent"}
    return Pit(
        **reader.common(name, spec),
        parent=satellites[0].parent,
        satellites=tuple(satellites),
        snapshot=spec.snapshot,
        cadence=spec.cadence,
        anchor=spec.anchor,
        start=starts.get(spec.start) or parse_moment(spec.start).date(),
        end=parse_moment(spec.end).date() if spec.end else None,
        horizon_days=spec.horizon_days,
        pointer_suffix=spec.pointer_suffix,
    )
