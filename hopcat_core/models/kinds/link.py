"""A link holds each combination of hub keys once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError
from hopcat_core.models.kinds.hub import Hub, hub_key
from hopcat_core.models.layout import Input, Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import Renames, TableSpec, entries, fields, only_known, stem
from hopcat_core.models.table import (
    BuildOf,
    Field,
    Findings,
    Meaning,
    Table,
    listed,
    repeated,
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
    from hopcat_core.models.modelset import Contracts, ModelSet
    from hopcat_core.models.yaml.vault import VaultReader


@dataclass(frozen=True)
class LinkEnd:
    hub: Hub
    column: str

    @property
    def names(self) -> tuple[str, str]:
        """A model calls it by its role, or by its hub."""
        return self.column.removesuffix("_hk"), self.hub.name


@dataclass(frozen=True, kw_only=True, eq=False)
class Link(VaultTable):
    kind, rank = "link", 2

    hash_key: str
    ends: tuple[LinkEnd, ...]
    dependents: tuple[Field, ...] = ()
    feeds: tuple[LinkFeed, ...]
    orphans: OrphanPolicy = "pass"

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(feed.source for feed in self.feeds))

    @property
    def parents(self) -> tuple[Table, ...]:
        return tuple(end.hub for end in self.ends)

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (self.hash_key,)

    @property
    def references(self) -> list[tuple[str, "Hub | Link"]]:
        return [(end.column, end.hub) for end in self.ends]

    @property
    def hub_keys(self) -> list[tuple[str, KeyFields]]:
        return [(feed.source, key) for feed in self.feeds for key in feed.ends]

    def key_inputs(self) -> Iterator[KeyInput]:
        for feed in self.feeds:
            yield from self.key_inputs_in(feed)

    def key_inputs_in(self, feed: LinkFeed) -> Iterator[KeyInput]:
        for end, key in zip(self.ends, feed.ends, strict=True):
            yield from end.hub.key_inputs_in(HubFeed(feed.source, key))
        for column, name in zip(self.dependents, feed.dependents, strict=True):
            yield KeyInput(feed.source, name, self, column.name)

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return [(end.column,) for end in self.ends]

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        yield self.hash_column(layouts, self.hash_key, "hash key", self.feeds)
        for i, end in enumerate(self.ends):
            yield self.hash_column(
                layouts, end.column, "parent key", [HubFeed(feed.source, feed.ends[i]) for feed in self.feeds]
            )
        for i, field in enumerate(self.dependents):
            yield layouts.made(
                self,
                field.name,
                "key",
                (Input(feed.source, feed.dependents[i]) for feed in self.feeds),
                field.type,
            )
        yield self.record_source_column(
            layouts,
        )
        yield moment_column(self.rules.load_date)

    def faults(self, models: "ModelSet") -> Findings:
        if len(self.ends) < 2 and not (self.ends and self.dependents):
            yield "error", "A link needs two hubs, or one hub and a dependent key."
        if not self.feeds:
            yield "error", "It needs a source."
        for name in repeated(end.column for end in self.ends):
            yield "error", f"Two of its hubs share the column {name}. Give each a role."

    def misfits(self, models: "ModelSet") -> Findings:
        yield from super().misfits(models)
        for end in self.ends if self.orphans == "infer" else ():
            yield from end.hub.refuses_inferred()
        for feed in self.feeds:
            yield from self.prefix_misfits(models, feed)

    def prefix_misfits(self, models: "ModelSet", feed: LinkFeed) -> Findings:
        for end, key in zip(self.ends, feed.ends, strict=True):
            yield from end.hub.prefix_misfits(models, feed.source, key)

    @property
    def key_meaning(self) -> str:
        return listed([*(end.hub.hash_key for end in self.ends), *(field.name for field in self.dependents)])

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield "key", self.key_meaning
        count = Counter(feed.source for feed in self.feeds)
        for feed in (feed for feed in self.feeds if count[feed.source] == 1):
            yield f"fields:{feed.source}", listed(key_fields(feed))


class EffectivitySpec(TableSpec):
    source: str = ""
    """One of the link's, if it has several."""
    order_by: list[str] = []
    order_restarts: bool = False
    allow_empty: bool = False


class LinkSpec(VaultTableSpec, kw_only=True):
    hubs: Renames
    """Hubs, or `role: hub`."""
    sources: list[str | dict[str, KeyMap]] | dict[str, KeyMap] = []
    """Contracts, each with the fields of any role or dependent key that the hub does not map."""
    dependent_keys: list[str] = []
    hash_key: str = ""
    orphans: OrphanPolicy | None = None
    driving_hub: str = ""
    """A hub or role whose keys have one partner at a time. The link then gets effectivity satellites."""
    effectivity: list[EffectivitySpec] = []


def read_link(reader: "VaultReader", name: str, spec: LinkSpec) -> Link:
    only_known("column", spec.types, spec.dependent_keys)
    if spec.effectivity and not spec.driving_hub:
        raise ProjectError(f"{name} needs a `driving_hub` for its `effectivity`.")
    with reader.at("links", name, "hubs"):
        ends, hash_key = read_ends(reader, name, spec.hubs)
    sources = entries(spec.sources)
    link = Link(
        **reader.vault_common(name, spec, [source for source, _ in sources], "links", name, "sources"),
        hash_key=spec.hash_key or hash_key,
        ends=ends,
        dependents=fields(list(spec.dependent_keys), spec.types),
        feeds=(),
        orphans=spec.orphans or reader.file.orphans,
    )
    feeds = (link_feed(reader.contracts, link, source, mapped or {}) for source, mapped in sources)
    return replace(link, feeds=tuple(feeds))


def read_ends(reader: "VaultReader", link: str, hubs: Renames) -> tuple[tuple[LinkEnd, ...], str]:
    """A link's ends, and the default name of its hash key."""
    ends = []
    for role, hub_name in entries(hubs):
        hub = reader.find(hub_name or role, Hub)
        ends.append(LinkEnd(hub, f"{role}_hk" if hub_name else hub.hash_key))
    hash_key = f"{stem(link, 'lnk_', 'link_')}_hk"
    return tuple(ends), f"{link}_hk" if hash_key in [end.column for end in ends] else hash_key


def link_feed(contracts: "Contracts", link: Link, source: str, mapped: KeyMap) -> LinkFeed:
    """An end is named in `mapped` by its role or by its hub."""
    names = [end.names for end in link.ends]
    dependents = [field.name for field in link.dependents]
    only_known("role", mapped, [*(name for pair in names for name in pair), *dependents])
    return LinkFeed(
        source,
        tuple(
            hub_key(contracts, end.hub, source, mapped.get(role) or mapped.get(hub))
            for end, (role, hub) in zip(link.ends, names, strict=True)
        ),
        tuple((mapped.get(name) or [name])[0] for name in dependents),
    )
