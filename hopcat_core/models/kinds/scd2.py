"""An SCD2 table holds the history of one parent's satellites, as versions with validity intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from hopcat_core.base import types
from hopcat_core.base.dates import parse_moment
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite, one_parent, satellites_named
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.layout import Input, Layouts, TargetColumn
from hopcat_core.models.spec import Renames, TableSpec, entries, fields
from hopcat_core.models.table import (
    OPEN_END,
    Field,
    Findings,
    Table,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.business import BusinessReader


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
    ends_with_all: bool = False
    """Instead, each status table empties its source's columns, and a key ends when none has it any more."""

    @property
    def parent(self) -> Hub | Link:
        return self.inputs[0].satellite.parent

    @property
    def hub(self) -> Hub | None:
        """The hub whose key columns it carries."""
        return self.parent if self.business_key and isinstance(self.parent, Hub) else None

    @property
    def parents(self) -> tuple[Table, ...]:
        satellites = (part.satellite for part in self.inputs)
        return tuple(filter(None, (*satellites, self.hub, self.status, *self.part_statuses)))

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (*self.inputs[0].satellite.grain, self.valid_from)

    @property
    def statuses(self) -> tuple[Status, ...]:
        return (self.status, *self.part_statuses) if self.status else ()

    @property
    def endings(self) -> tuple[Status, ...]:
        """The status tables that decide whether a key has ended."""
        return self.statuses if self.ends_with_all else self.statuses[:1]

    def emptying(self, satellite: Satellite) -> list[Status]:
        """The status tables whose deletions empty that satellite's columns."""
        if self.ends_with_all:
            return [status for status in self.statuses if status.covers(satellite)]
        return [status for status in self.part_statuses if status.satellite.id == satellite.id]

    @property
    def row_inputs(self) -> list[Input]:
        return [Input(status, status.column, "derive") for status in self.statuses]

    @property
    def recipe_of_rows(self) -> tuple[object, ...]:
        inputs = [(part.satellite.id, part.columns, part.time) for part in self.inputs]
        return (
            inputs,
            [status.id for status in self.statuses],
            self.open_start,
            self.open_end,
            self.business_key,
            *(["all"] if self.ends_with_all else []),
        )

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return self.hub.lookups if self.hub else [(self.parent.hash_key,)]

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        satellites = [part.satellite for part in self.inputs]
        hash_key, *driving = satellites[0].grain
        yield layouts.made(
            self, hash_key, "parent key", (Input(satellite, hash_key) for satellite in satellites)
        )
        if self.hub:
            yield from layouts.copied(
                self, self.hub, "key", (Field(field.name, field.name) for field in self.hub.key)
            )
        for i, name in enumerate(driving):
            yield layouts.made(
                self,
                name,
                "key",
                (Input(satellite, satellite.driving_key[i].name) for satellite in satellites),
            )
        for part in self.inputs:
            yield from layouts.copied(self, part.satellite, "attribute", part.columns)
        yield TargetColumn(satellites[0].rules.record_source, types.TEXT)
        times = [Input(taken.satellite, taken.time, "derive") for taken in self.inputs]
        for name in (self.time, self.valid_from, self.valid_to):
            yield layouts.made(self, name, "technical", times, types.TIMESTAMP)

    def faults(self, models: "ModelSet") -> Findings:
        yield from one_parent(taken.satellite for taken in self.inputs)
        if len({len(taken.satellite.driving_key) for taken in self.inputs}) > 1:
            yield "error", "Either all of its satellites have a driving key, or none."
        for taken in self.inputs:
            if not taken.columns:
                yield "error", f"It takes no column from {taken.satellite.name}. Map one, or leave it out."
        for status in self.endings:
            if status.satellite.parent.id != self.parent.id:
                yield "error", f"{status.name} does not track {self.parent.name}."
            elif len(status.satellite.grain) != len(self.inputs[0].satellite.grain):
                yield "error", f"{status.name} has another driving key than its satellites."
        if self.ends_with_all and not self.statuses:
            yield "error", "`ends: all` needs the status tables of its satellites, under `status`."
        for part in self.inputs if self.ends_with_all and self.statuses else ():
            if not self.emptying(part.satellite):
                source = part.satellite.feed.source
                yield "warning", f"Its `status` does not track {source}, so a key may end while it is there."
        for status in () if self.ends_with_all else self.part_statuses:
            if status.satellite.id not in (other.satellite.id for other in self.inputs):
                yield (
                    "error",
                    f"{status.name} tracks {status.satellite.name}, which is not among its satellites.",
                )
        if isinstance(self.open_start, datetime) and self.open_start >= self.open_end:
            yield "error", "Its open start must be before its open end."


class Scd2Spec(TableSpec, kw_only=True):
    satellites: list[str | dict[str, Renames]] | dict[str, Renames]
    """Satellites of one parent, each with the columns to take if not all."""
    time: str = ""
    """The satellites' column that orders history; by default their load date."""
    status: list[str] = []
    """Status tables. A deletion in the first ends a version; in another it empties that satellite's part."""
    ends: Literal["first", "all"] | None = None
    """With `all`, a key ends when it is gone from all of them: the default if their prefixes differ."""
    build: Literal["incremental", "full"] = "incremental"
    business_key: bool = True
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    open_start: str = ""
    """A moment, or `first_known`: by default a key's first version starts when the key was first known."""
    open_end: str = str(OPEN_END)


def read_scd2(reader: "BusinessReader", name: str, spec: Scd2Spec) -> Scd2:
    chosen = entries(spec.satellites)
    satellites = satellites_named(reader, name, [satellite for satellite, _ in chosen])
    inputs = tuple(
        Scd2Input(
            satellite,
            fields(_all_but(satellite, spec.time) if columns is None else columns, {}),
            spec.time or satellite.rules.load_date,
            satellite.name if len(satellites) > 1 else "",
        )
        for satellite, (_, columns) in zip(satellites, chosen, strict=True)
    )
    statuses = [reader.find(status, Status) for status in spec.status]
    prefixes = {tuple(key.prefix for _, key in status.hub_keys) for status in statuses}
    return Scd2(
        **reader.common(name, spec),
        inputs=inputs,
        time=inputs[0].time,
        valid_from=spec.valid_from,
        valid_to=spec.valid_to,
        open_start=_open_start(spec.open_start),
        open_end=parse_moment(spec.open_end),
        incremental=spec.build == "incremental",
        business_key=spec.business_key,
        status=statuses[0] if statuses else None,
        part_statuses=tuple(statuses[1:]),
        ends_with_all=spec.ends == "all" if spec.ends else len(prefixes) > 1,
    )


def _all_but(satellite: Satellite, time: str) -> Renames:
    return [attribute.name for attribute in satellite.attributes if attribute.name != time]


def _open_start(text: str) -> datetime | Literal["first_known"] | None:
    if text == "first_known":
        return "first_known"
    return parse_moment(text) if text else None
