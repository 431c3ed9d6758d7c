"""Which assets a project has, and their keys. It is worked out from files alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from typing import get_args

import dagster as dg

from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import Contract, open_catalog
from hopcat_core.lineage import Lineage, build_lineage
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.descriptions import Descriptions
from hopcat_core.quality import Side, subjects
from hopcat_dagster.resources import CatalogResource
from hopcat_dagster.schedules import group_schedules

GATE_CHECK = "schema_gate"
QUALITY_CHECK = "quality"
CONTENT_CHECK = "content_gate"
FRESHNESS_CHECK = "freshness"
STATUS_CHECK = "status"
GROUP_TAG = "hopcat/group"
OP_NAME = "hopcat"


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_") or "unnamed"


@dataclass
class GroupAssets:
    models: ModelSet
    slug: str
    lineage: Lineage
    keys: dict[str, dg.AssetKey] = field(default_factory=dict)
    """The asset key of each of its tables and of all that they read, by table id or record key."""

    @property
    def harvest(self) -> dg.AssetKey:
        return dg.AssetKey([self.slug, "harvest"])

    @property
    def drift(self) -> dg.AssetKey:
        return dg.AssetKey([self.slug, "drift"])

    @property
    def warehouse(self) -> dg.AssetKey:
        return dg.AssetKey([self.slug, "warehouse"])

    @cached_property
    def descriptions(self) -> Descriptions:
        return Descriptions(self.models)

    @cached_property
    def contracts(self) -> dict[dg.AssetKey, Contract]:
        return {self.keys[key]: contract for key, contract in self.models.sources.items()}

    @cached_property
    def tables(self) -> dict[dg.AssetKey, Table]:
        """The tables that the group loads."""
        return {self.keys[table.id]: table for table in self.models.tables if table.managed}

    @cached_property
    def quality_checks(self) -> dict[dg.AssetCheckKey, Side]:
        return {
            dg.AssetCheckKey(self.keys[subject.key], QUALITY_CHECK): side
            for side in get_args(Side)
            for subject in subjects(self.models, side)
        }


class Graph:
    def __init__(
        self, catalog: CatalogResource, upstream: Mapping[str, dg.AssetKey], skip_broken: bool
    ) -> None:
        """`upstream` has, by contract name, an asset that takes the place of its source's."""
        self.project = project = catalog.project()
        self.dialect = cache(project.dialect)
        self._taken: set[str] = set()
        self.groups: dict[str, GroupAssets] = {}
        self.broken: dict[str, HopcatError] = {}
        """By name, why a group is left out."""
        self.slugs = {name: self._key(name).path[0] for name in project.config.groups}
        self.schedules: list[dg.ScheduleDefinition] = []
        for name, own in self.slugs.items():
            try:
                self.schedules += group_schedules(project, name, own)
                models = catalog.models(name)
                self.groups[name] = GroupAssets(models, own, build_lineage(models))
            except HopcatError as error:
                if not skip_broken:
                    raise
                self.broken[name] = error
        contracts = {
            key: contract for group in self.groups.values() for key, contract in group.models.sources.items()
        }
        contracts |= {
            contract.key: contract
            for contract in open_catalog(project, catalog.catalog).sources()
            if contract.key not in contracts
        }
        keys = {key: self._key("contract", contract.name) for key, contract in sorted(contracts.items())}
        self.contract_keys = keys
        """Each contract's asset key, by record key."""
        self.contracts = {keys[key]: contract for key, contract in contracts.items()}
        self.sources: dict[dg.AssetKey, dg.AssetKey] = {}
        """For each contract, the asset of what it describes."""
        places: dict[tuple[str, ...], dg.AssetKey] = {}
        for key, contract in self.contracts.items():
            place = _place(contract)
            if contract.name not in upstream and place not in places:
                places[place] = self._key("source", place[-1])
            self.sources[key] = upstream.get(contract.name) or places[place]
        self.own_sources = set(places.values())

        tables: dict[tuple[str, str], dg.AssetKey] = {}
        self.external: dict[dg.AssetKey, Table] = {}
        for group in self.groups.values():
            group.keys = {key: keys[key] for key in group.models.sources}
            for table in (
                related for own in group.models.tables for related in (*group.models.upstream(own), own)
            ):
                stored = table.target.connection.casefold(), table.id
                if stored not in tables:
                    tables[stored] = self._key(table.layer, table.physical)
                    self.external[tables[stored]] = table
                group.keys[table.id] = tables[stored]
        self.owners: dict[dg.AssetKey, GroupAssets] = {}
        """The first group that has each contract or loads each table."""
        for group in self.groups.values():
            self.owners = dict.fromkeys([*group.contracts, *group.tables], group) | self.owners
        self.external = {key: table for key, table in self.external.items() if key not in self.owners}

    @cached_property
    def checks(self) -> list[dg.AssetCheckKey]:
        """The checks that show the project's status."""
        found = {check for group in self.groups.values() for check in group.quality_checks}
        for key in self.owners:
            names = (GATE_CHECK, CONTENT_CHECK) if key in self.contracts else (STATUS_CHECK,)
            found.update(dg.AssetCheckKey(key, name) for name in names)
            if key in self.contracts and self.contracts[key].deliveries.expect_every:
                found.add(dg.AssetCheckKey(key, FRESHNESS_CHECK))
        return sorted(found, key=lambda check: (check.asset_key.path, check.name))

    def _key(self, *path: str) -> dg.AssetKey:
        """A new asset key.

        Dagster confuses `a-b` with `a_b`, so names are slugged, and numbered if they clash.
        """
        *prefix, name = path
        last, number = slug(name), 1
        while (joined := "__".join((*prefix, last)).casefold()) in self._taken:
            number += 1
            last = f"{slug(name)}_{number}"
        self._taken.add(joined)
        return dg.AssetKey([*prefix, last])

    def in_order(self) -> list[GroupAssets]:
        """The groups, each after those whose tables it reads; in the project's order if they form a cycle."""
        reads = {
            name: {
                self.owners[key].models.name
                for key in group.keys.values()
                if key in self.owners and key not in self.contracts
            }
            - {name}
            for name, group in self.groups.items()
        }
        try:
            return [self.groups[name] for name in TopologicalSorter(reads).static_order()]
        except CycleError:
            return list(self.groups.values())


def _place(contract: Contract) -> tuple[str, ...]:
    """What a contract describes, equal for two contracts on one table.

    Its last part names the source's asset, since the UI shows only the last part of a key.
    """
    if (at := contract.table).table:
        return at.connection, at.schema, at.table
    return (contract.name,)
