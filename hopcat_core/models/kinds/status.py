"""A status table says whether each key of a satellite is in its source's latest snapshot."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import structs

from hopcat_core.base.types import DataType
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite, StatusSpec
from hopcat_core.models.layout import Input, Layouts, TargetColumn
from hopcat_core.models.table import (
    BuildOf,
    Findings,
    Meaning,
    Table,
)
from hopcat_core.models.vault import (
    KeyFields,
    KeyInput,
    VaultTable,
    key_fields,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.vault import VaultReader


@dataclass(frozen=True, kw_only=True, eq=False)
class Status(VaultTable):
    kind, rank = "status", 4
    takes_files_one_by_one = True
    records_deletions = True

    satellite: Satellite
    column: str = "record_status"
    active: str = "ACTIVE"
    deleted: str = "DELETED"
    every_load: bool = False
    allow_empty: bool = False

    @property
    def sources(self) -> tuple[str, ...]:
        return self.satellite.sources

    @property
    def parents(self) -> tuple[Table, ...]:
        return (self.satellite.parent,)

    @property
    def tracks(self) -> Satellite:
        return self.satellite

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (*self.satellite.grain, self.rules.load_date)

    @property
    def references(self) -> list[tuple[str, Hub | Link]]:
        return self.satellite.references

    @property
    def hub_keys(self) -> list[tuple[str, KeyFields]]:
        return self.satellite.hub_keys

    def covers(self, satellite: Satellite) -> bool:
        """Whether that satellite has the same keys from the same source as the one that it tracks."""
        own = self.satellite
        return (own.parent.id, own.feed, own.driving_fields) == (
            satellite.parent.id,
            satellite.feed,
            satellite.driving_fields,
        )

    def key_inputs(self) -> Iterator[KeyInput]:
        return self.satellite.key_inputs_for(self)

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return self.satellite.lookups

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        feed, text = self.satellite.feed, DataType("text", self.rules.record_source_length)
        inputs = (Input(feed.source, field, "derive") for field in key_fields(feed))
        status = layouts.made(self, self.column, "attribute", inputs, text)
        return self.satellite.history_columns(layouts, self, [status])

    def faults(self, models: "ModelSet") -> Findings:
        if self.active == self.deleted or not (self.active and self.deleted):
            yield "error", "Its active and deleted values must be two different texts."

    def misfits(self, models: "ModelSet") -> Findings:
        yield from super().misfits(models)
        contract = models.contracts[self.sources[0]]
        if not (contract.is_snapshot or contract.deliveries.operation):
            yield (
                "error",
                f"Status tracking needs the deliveryType of {self.sources[0]} to be FULL_SNAPSHOT, or a "
                "field that says which rows delete (`hopcat catalog set --operation`).",
            )

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield from self.satellite.meaning(models, build_of)
        yield "labels", f"{self.active}, {self.deleted}"


def read_status(reader: "VaultReader", name: str, of: str, spec: StatusSpec) -> Status:
    satellite = reader.find(of, Satellite)
    settings = {key: value for key, value in structs.asdict(spec).items() if key != "table"}
    return Status(
        name=name,
        target=reader.target,
        managed=satellite.managed,
        grants=satellite.grants,
        rules=reader.rules,
        satellite=satellite,
        **settings,
    )
