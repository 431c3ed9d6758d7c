"""A satellite holds the history of a hub's or link's attributes, from one source."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Settings
from hopcat_core.models.kinds.hub import Hub, hub_key
from hopcat_core.models.kinds.link import Link, link_feed
from hopcat_core.models.layout import Input, Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import Renames, fields, only_known
from hopcat_core.models.table import (
    BuildOf,
    Field,
    Findings,
    Meaning,
    Table,
    listed,
)
from hopcat_core.models.vault import (
    HubFeed,
    KeyFields,
    KeyInput,
    KeyMap,
    LinkFeed,
    OrphanPolicy,
    VaultTable,
    VaultTableSpec,
    key_fields,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.reader import Reader
    from hopcat_core.models.yaml.vault import VaultReader


@dataclass(frozen=True, kw_only=True, eq=False)
class Satellite(VaultTable):
    kind, rank = "satellite", 3
    takes_files_one_by_one = True

    parent: Hub | Link
    feed: HubFeed | LinkFeed
    """The source, and where the parent's key is in it."""
    attributes: tuple[Field, ...]
    driving_key: tuple[Field, ...] = ()
    """Makes it multi-active: each value has a history of its own."""
    order_by: tuple[str, ...] = ()
    order_restarts: bool | None = False
    """`order_by` orders rows only within one delivery, as a line number does. None for Hop's satellites, in
    which a later load comes later: there, only an order that starts with a date holds across loads."""
    store_record_source: bool = True
    orphans: OrphanPolicy = "pass"

    @property
    def policy(self) -> OrphanPolicy:
        """The orphan policy that its rows load under. A link's satellites go by the link's."""
        return self.parent.orphans if isinstance(self.parent, Link) else self.orphans

    @property
    def driving_fields(self) -> tuple[str, ...]:
        return tuple(field.source for field in self.driving_key)

    @property
    def grain_fields(self) -> tuple[str, ...]:
        """The source fields of its parent's key and its driving key."""
        return key_fields(self.feed) + self.driving_fields

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.feed.source,)

    @property
    def parents(self) -> tuple[Table, ...]:
        return (self.parent,)

    @property
    def grain(self) -> tuple[str, ...]:
        """The columns whose values have a history of their own."""
        return (self.parent.hash_key, *(field.name for field in self.driving_key))

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (*self.grain, self.rules.load_date)

    @property
    def row_inputs(self) -> list[Input]:
        return [Input(self.feed.source, name, "derive") for name in self.order_by]

    @property
    def references(self) -> list[tuple[str, Hub | Link]]:
        return [(self.parent.hash_key, self.parent)]

    @property
    def hub_keys(self) -> list[tuple[str, KeyFields]]:
        feed = self.feed
        return [(feed.source, key) for key in ([feed.key] if isinstance(feed, HubFeed) else feed.ends)]

    def key_inputs(self) -> Iterator[KeyInput]:
        return self.key_inputs_for(self)

    def key_inputs_for(self, holder: VaultTable) -> Iterator[KeyInput]:
        """`holder` is a table with this satellite's grain."""
        match self.parent, self.feed:
            case Hub() as hub, HubFeed() as hub_feed:
                yield from hub.key_inputs_in(hub_feed)
            case Link() as link, LinkFeed() as mapping:
                yield from link.key_inputs_in(mapping)
        for field in self.driving_key:
            yield KeyInput(self.feed.source, field.source, holder, field.name)

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return [(self.parent.hash_key,)]

    @property
    def describes(self) -> str:
        return self.feed.source

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        attributes = layouts.copied(self, self.feed.source, "attribute", self.attributes)
        yield from self.history_columns(layouts, self, attributes)
        if self.rules.load_end_date:
            yield moment_column(self.rules.load_end_date)

    def history_columns(
        self, layouts: Layouts, table: VaultTable, payload: Iterable[TargetColumn]
    ) -> Iterator[TargetColumn]:
        """The columns of a table that keeps a history of `payload` at this satellite's grain."""
        yield table.hash_column(layouts, self.parent.hash_key, "parent key", [self.feed])
        yield from layouts.copied(table, self.feed.source, "key", self.driving_key)
        yield from payload
        if self.store_record_source:
            yield table.record_source_column(layouts)
        yield moment_column(table.rules.load_date)

    def faults(self, models: "ModelSet") -> Findings:
        if not self.feed.source:
            yield "error", "It needs a source."
        if self.attributes and not any(attribute.tracked for attribute in self.attributes):
            yield "warning", "No attribute is tracked, so a change never adds a row."

    def misfits(self, models: "ModelSet") -> Findings:
        yield from super().misfits(models)
        parent, source = self.parent, self.feed.source
        if not (self.attributes or self.driving_key or models.tracker_of(self)):
            yield "error", "It needs an attribute, or `track_status`."
        if parent.managed and source.casefold() not in map(str.casefold, parent.sources):
            references = (set(key.columns) for key in models.contracts[source].layout.foreign_keys)
            if set(key_fields(self.feed)) not in references:
                yield "warning", f"{source} does not feed {parent.name}, so its keys may be missing there."
        if self.orphans == "infer" and isinstance(parent, Hub):
            yield from parent.refuses_inferred()
        match parent, self.feed:
            case Hub() as hub, HubFeed(key=key):
                yield from hub.prefix_misfits(models, source, key)
            case Link() as link, LinkFeed() as mapping:
                yield from link.prefix_misfits(models, mapping)

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield "parent", self.parent.key_meaning
        yield f"fields:{self.feed.source}", listed(key_fields(self.feed))
        yield "driving", listed([field.name for field in self.driving_key])


def one_parent(satellites: Iterable[Satellite]) -> Findings:
    if len(parents := {satellite.parent.id: satellite.parent.name for satellite in satellites}) > 1:
        yield "error", f"Its satellites must share a parent, but belong to {' and '.join(parents.values())}."


def satellites_named(reader: "Reader", table: str, names: list[str]) -> list[Satellite]:
    if not names:
        raise ProjectError(f"{table} needs a satellite.")
    return [reader.find(name, Satellite) for name in names]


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


def read_satellite(reader: "VaultReader", name: str, spec: SatelliteSpec) -> Satellite:
    common = reader.vault_common(name, spec, [spec.source], "satellites", name, "source")
    with reader.at("satellites", name, "parent"):
        parent: Hub | Link = reader.find(spec.parent, Hub, Link)  # type: ignore[assignment]
    feed: HubFeed | LinkFeed
    if isinstance(parent, Hub) and isinstance(spec.key, list):
        feed = HubFeed(spec.source, hub_key(reader.contracts, parent, spec.source, spec.key))
    elif isinstance(parent, Link) and (isinstance(spec.key, dict) or not spec.key):
        mapped = spec.key if isinstance(spec.key, dict) else {}
        own = [candidate for candidate in parent.feeds if candidate.source == spec.source and not spec.key]
        feed = own[0] if len(own) == 1 else link_feed(reader.contracts, parent, spec.source, mapped)
    else:
        raise ProjectError("`key` is a list of fields under a hub, and a map of roles under a link.")
    driving_key = fields(spec.driving_key, spec.types)
    used = (*key_fields(feed), *(field.source for field in driving_key))
    named = reader.other_fields(spec.source, used) if spec.attributes is None else spec.attributes
    attributes = fields(named, spec.types, spec.untracked)
    only_known("column", [*spec.types, *spec.untracked], [field.name for field in driving_key + attributes])
    return Satellite(
        **common,
        parent=parent,
        feed=feed,
        attributes=attributes,
        driving_key=driving_key,
        order_by=tuple(spec.order_by),
        order_restarts=spec.order_restarts,
        store_record_source=spec.store_record_source,
        orphans=spec.orphans or reader.file.orphans,
    )
