"""A Data Vault model in YAML."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from msgspec import field, structs

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Document, Settings
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.table import Field
from hopcat_core.models.vault import (
    Algorithm,
    Hub,
    HubFeed,
    KeyFields,
    Link,
    LinkEnd,
    LinkFeed,
    OrphanPolicy,
    Recipe,
    Reference,
    ReferenceFeed,
    Satellite,
    Status,
    VaultRules,
    key_fields,
)
from hopcat_core.models.yaml.reader import (
    ModelFile,
    Reader,
    Renames,
    TableSpec,
    entries,
    fields,
    only_known,
    stem,
)
from hopcat_core.project import Project

KeyMap = dict[str, list[str]]


class HashSpec(Settings):
    style: Literal["safe", "hop"] = "safe"
    algorithm: Algorithm = "md5"
    form: Literal["hex", "string", "binary"] = "hex"
    casing: Literal["none", "upper", "lower"] = "none"
    trim: bool = False
    delimiter: str = "||"
    null: str = field(default="^^", name="placeholder")
    prefix: str = ""
    suffix: str = ""
    composed: bool = False


class VaultTableSpec(TableSpec):
    types: dict[str, str] = {}
    """SQL types of columns that should not take their source field's."""


class HubSpec(VaultTableSpec, kw_only=True):
    key: list[str]
    sources: list[str | KeyMap] | KeyMap = []
    """Contracts, each with its key fields if their names differ."""
    hash_key: str = ""
    allow_inferred: bool = True


class LinkSpec(VaultTableSpec, kw_only=True):
    hubs: Renames
    """Hubs, or `role: hub`."""
    sources: list[str | dict[str, KeyMap]] | dict[str, KeyMap] = []
    """Contracts, each with the fields of any role or dependent key that the hub does not map."""
    dependent_keys: list[str] = []
    hash_key: str = ""
    orphans: OrphanPolicy | None = None


class StatusSpec(Settings):
    table: str = ""
    column: str = "record_status"
    active: str = "ACTIVE"
    deleted: str = "DELETED"
    every_load: bool = False
    allow_empty: bool = False


class SatelliteSpec(VaultTableSpec, kw_only=True):
    parent: str
    source: str = ""
    attributes: Renames | None = None
    """By default every field of the source that is not part of a key."""
    key: list[str] | KeyMap = []
    """The parent's key fields, if the parent does not map this source."""
    driving_key: Renames = []
    untracked: list[str] = []
    """Attributes that are stored, but whose change makes no new row."""
    order_by: list[str] = []
    order_restarts: bool = False
    """`order_by` starts anew in each delivery, as a line number does."""
    store_record_source: bool = True
    track_status: bool | StatusSpec = False
    orphans: OrphanPolicy | None = None


class ReferenceSpec(VaultTableSpec, kw_only=True):
    key: Renames
    attributes: Renames | None = None
    sources: list[str] = []
    mode: Literal["replace", "merge"] | None = None
    """By default `replace` if every source is a full snapshot."""
    allow_empty: bool = False


class ColumnNames(Settings):
    load_date: str = "load_date"
    record_source: str = "record_source"
    load_end_date: str = ""
    inferred_flag: str = ""


class VaultFile(ModelFile):
    hash: HashSpec = field(default_factory=HashSpec)
    columns: ColumnNames = field(default_factory=ColumnNames)
    ghost_rows: list[Literal["unknown", "invalid"]] = []
    """Rows that every hub and link gets at once."""
    orphans: OrphanPolicy = "pass"
    quarantine_table: str = "dv_orphan_quarantine"
    hubs: dict[str, HubSpec] = {}
    links: dict[str, LinkSpec] = {}
    satellites: dict[str, SatelliteSpec] = {}
    references: dict[str, ReferenceSpec] = {}


class VaultReader(Reader):
    layer = "dv"

    def __init__(
        self, project: Project, document: Document[VaultFile], contracts: Contracts, scope: Scope
    ) -> None:
        super().__init__(project, document, contracts, scope)
        file, usual = document.value, VaultRules()
        self.rules = VaultRules(
            recipe=Recipe(**structs.asdict(file.hash)),
            unknown=replace(usual.unknown, always="unknown" in file.ghost_rows),
            invalid=replace(usual.invalid, always="invalid" in file.ghost_rows),
            quarantine_table=file.quarantine_table,
            **structs.asdict(file.columns),
        )
        self.offer("hubs", file.hubs, self._hub)
        self.offer("links", file.links, self._link)
        self.offer("satellites", file.satellites, self._satellite)
        self.offer("references", file.references, self._reference)
        for name, spec in file.satellites.items():
            if spec.track_status is not False:
                status = StatusSpec() if spec.track_status is True else spec.track_status
                table = status.table or f"sts_{stem(name, 'sat_')}"
                self.offer_one(
                    table, partial(self._status, table, name, status), "satellites", name, "track_status"
                )

    def _common(self, name: str, spec: VaultTableSpec, sources: list[str], *keys: str) -> dict[str, Any]:
        with self.at(*keys):
            if not spec.external and not all(sources or [""]):
                raise ProjectError(f"{name} needs a source.")
            for source in sources * (not spec.external):
                self.contracts.record(source)
        return self.common(name, spec) | {"rules": self.rules}

    def _hub(self, name: str, spec: HubSpec) -> Hub:
        only_known("column", spec.types, spec.key)
        feeds = tuple(
            HubFeed(s, _key(name, spec.key, mapped or spec.key)) for s, mapped in entries(spec.sources)
        )
        return Hub(
            **self._common(name, spec, [feed.source for feed in feeds], "hubs", name, "sources"),
            hash_key=spec.hash_key or f"{stem(name, 'hub_')}_hk",
            key=fields(list(spec.key), spec.types),
            feeds=feeds,
            allow_inferred=spec.allow_inferred,
        )

    def _link(self, name: str, spec: LinkSpec) -> Link:
        only_known("column", spec.types, spec.dependent_keys)
        ends = []
        with self.at("links", name, "hubs"):
            for role, hub_name in entries(spec.hubs):
                hub = self.find(hub_name or role, Hub)
                ends.append(LinkEnd(hub, f"{role}_hk" if hub_name else hub.hash_key))
        hash_key = f"{stem(name, 'lnk_', 'link_')}_hk"
        sources = entries(spec.sources)
        link = Link(
            **self._common(name, spec, [source for source, _ in sources], "links", name, "sources"),
            hash_key=spec.hash_key
            or (f"{name}_hk" if hash_key in [end.column for end in ends] else hash_key),
            ends=tuple(ends),
            dependents=fields(list(spec.dependent_keys), spec.types),
            feeds=(),
            orphans=spec.orphans or self.file.orphans,
        )
        return replace(
            link, feeds=tuple(_link_feed(link, source, mapped or {}) for source, mapped in sources)
        )

    def _satellite(self, name: str, spec: SatelliteSpec) -> Satellite:
        common = self._common(name, spec, [spec.source], "satellites", name, "source")
        with self.at("satellites", name, "parent"):
            parent: Hub | Link = self.find(spec.parent, Hub, Link)  # type: ignore[assignment]
        feed: HubFeed | LinkFeed
        if isinstance(parent, Hub) and isinstance(spec.key, list):
            feed = HubFeed(spec.source, _hub_key(parent, spec.source, spec.key))
        elif isinstance(parent, Link) and (isinstance(spec.key, dict) or not spec.key):
            mapped = spec.key if isinstance(spec.key, dict) else {}
            own = [each for each in parent.feeds if each.source == spec.source and not spec.key]
            feed = own[0] if len(own) == 1 else _link_feed(parent, spec.source, mapped)
        else:
            raise ProjectError("`key` is a list of fields under a hub, and a map of roles under a link.")
        driving_key = fields(spec.driving_key, spec.types)
        used = (*key_fields(feed), *(each.source for each in driving_key))
        named = self._rest(spec.source, used) if spec.attributes is None else spec.attributes
        attributes = fields(named, spec.types, spec.untracked)
        only_known("column", [*spec.types, *spec.untracked], [each.name for each in driving_key + attributes])
        return Satellite(
            **common,
            parent=parent,
            feed=feed,
            attributes=attributes,
            driving_key=driving_key,
            order_by=tuple(spec.order_by),
            order_restarts=spec.order_restarts,
            store_record_source=spec.store_record_source,
            orphans=spec.orphans or self.file.orphans,
        )

    def _rest(self, source: str, used: tuple[str, ...]) -> Renames:
        """The source's other fields. One named like a column of the vault's own gets a prefix."""
        taken = {
            name.casefold()
            for name in (*used, self.contracts.record(source).source.source_indicator_field or "")
        }
        own = {name.casefold() for name in structs.astuple(self.file.columns)}
        names = (name for name in self.contracts.layout(source).names if name.casefold() not in taken)
        return {f"source_{name}" if name.casefold() in own else name: name for name in names}

    def _status(self, name: str, of: str, spec: StatusSpec) -> Status:
        satellite = self.find(of, Satellite)
        settings = {key: value for key, value in structs.asdict(spec).items() if key != "table"}
        return Status(
            name=name,
            target=self.target,
            managed=satellite.managed,
            rules=self.rules,
            satellite=satellite,
            **settings,
        )

    def _reference(self, name: str, spec: ReferenceSpec) -> Reference:
        common = self._common(name, spec, spec.sources, "references", name, "sources")
        key = fields(spec.key, spec.types)
        named = spec.attributes
        if named is None and spec.sources:
            named = self._rest(spec.sources[0], tuple(f.source for f in key))
        attributes: tuple[Field, ...] = fields(named or [], spec.types)
        only_known("column", spec.types, [each.name for each in key + attributes])
        snapshots = spec.external or all(self.contracts.record(source).is_snapshot for source in spec.sources)
        return Reference(
            **common,
            key=key,
            attributes=attributes,
            feeds=tuple(
                ReferenceFeed(source, tuple(f.source for f in key + attributes)) for source in spec.sources
            ),
            mode=spec.mode or ("replace" if snapshots else "merge"),
            allow_empty=spec.allow_empty,
        )


def _key(hub: str, columns: list[str], mapped: list[str]) -> KeyFields:
    if len(mapped) == len(columns) > 0:
        return tuple((each,) for each in mapped)
    if len(columns) == 1:
        return (tuple(mapped),)
    raise ProjectError(f"{hub} has {len(columns)} key columns, but {len(mapped)} fields are given for them.")


def _hub_key(hub: Hub, source: str, mapped: list[str] | None) -> KeyFields:
    """The fields given; else those that the hub reads in this source; else the hub's own names."""
    names = [each.name for each in hub.key]
    own = [] if mapped else [feed.key for feed in hub.feeds if feed.source == source]
    if len(own) > 1:
        raise ProjectError(f"{hub.name} reads several keys from {source}. Say which one is meant here.")
    return own[0] if own else _key(hub.name, names, mapped or names)


def _link_feed(link: Link, source: str, mapped: KeyMap) -> LinkFeed:
    """An end is named in `mapped` by its role or by its hub."""
    names = [(end.column.removesuffix("_hk"), end.hub.name) for end in link.ends]
    dependents = [each.name for each in link.dependents]
    only_known("role", mapped, [*(name for pair in names for name in pair), *dependents])
    return LinkFeed(
        source,
        tuple(
            _hub_key(end.hub, source, mapped.get(role) or mapped.get(hub))
            for end, (role, hub) in zip(link.ends, names, strict=True)
        ),
        tuple((mapped.get(name) or [name])[0] for name in dependents),
    )
