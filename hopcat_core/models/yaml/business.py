"""A Business Vault model in YAML."""

from datetime import datetime
from typing import Literal

from hopcat_core.base.dates import parse_moment
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Document
from hopcat_core.models.business import Pit, Scd2, Scd2Input, SqlTable
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.table import OPEN_END
from hopcat_core.models.vault import Satellite, Status
from hopcat_core.models.yaml.reader import (
    QuerySpec,
    Reader,
    Renames,
    SqlModelFile,
    TableSpec,
    entries,
    fields,
)
from hopcat_core.project import Project


class Scd2Spec(TableSpec, kw_only=True):
    satellites: list[str | dict[str, Renames]] | dict[str, Renames]
    """Satellites of one parent, each with the columns to take if not all."""
    time: str = ""
    """The satellites' column that orders history; by default their load date."""
    status: list[str] = []
    """Status tables. A deletion in the first ends a version; in another it empties that satellite's part."""
    build: Literal["incremental", "full"] = "incremental"
    business_key: bool = True
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"
    open_start: str = ""
    """A moment, or `first_known`: by default a key's first version starts when the key was first known."""
    open_end: str = str(OPEN_END)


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


class SqlSpec(QuerySpec):
    materialize: Literal["table", "view"] = "table"


class BusinessFile(SqlModelFile):
    scd2: dict[str, Scd2Spec] = {}
    pits: dict[str, PitSpec] = {}
    tables: dict[str, SqlSpec] = {}


class BusinessReader(Reader):
    layer = "bv"

    def __init__(
        self, project: Project, document: Document[BusinessFile], contracts: Contracts, scope: Scope
    ) -> None:
        super().__init__(project, document, contracts, scope)
        self.offer("scd2", document.value.scd2, self._scd2)
        self.offer("pits", document.value.pits, self._pit)
        self.offer("tables", document.value.tables, self._sql)

    def _satellites(self, name: str, names: list[str]) -> list[Satellite]:
        if not names:
            raise ProjectError(f"{name} needs a satellite.")
        return [self.find(each, Satellite) for each in names]

    def _scd2(self, name: str, spec: Scd2Spec) -> Scd2:
        chosen = entries(spec.satellites)
        satellites = self._satellites(name, [each for each, _ in chosen])
        inputs = tuple(
            Scd2Input(
                satellite,
                fields(_all_but(satellite, spec.time) if columns is None else columns, {}),
                spec.time or satellite.rules.load_date,
                satellite.name if len(satellites) > 1 else "",
            )
            for satellite, (_, columns) in zip(satellites, chosen, strict=True)
        )
        statuses = [self.find(each, Status) for each in spec.status]
        return Scd2(
            **self.common(name, spec),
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
        )

    def _pit(self, name: str, spec: PitSpec) -> Pit:
        satellites = self._satellites(name, spec.satellites)
        starts: dict[str, Literal["satellites", "parent"]] = {"satellites": "satellites", "parent": "parent"}
        return Pit(
            **self.common(name, spec),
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

    def _sql(self, name: str, spec: SqlSpec) -> SqlTable:
        return SqlTable(
            **self.common(name, spec), query=self.query(name, spec), view=spec.materialize == "view"
        )


def _all_but(satellite: Satellite, time: str) -> Renames:
    return [attribute.name for attribute in satellite.attributes if attribute.name != time]


def _open_start(text: str) -> datetime | Literal["first_known"] | None:
    if text == "first_known":
        return "first_known"
    return parse_moment(text) if text else None
