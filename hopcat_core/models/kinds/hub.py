"""A hub holds each business key once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hopcat_core.base import types
from hopcat_core.base.errors import ProjectError
from hopcat_core.models.layout import Input, Layouts, TargetColumn, Transform, moment_column
from hopcat_core.models.spec import entries, fields, only_known, stem
from hopcat_core.models.systems import (
    NO_PREFIXES,
    Prefixes,
    key_owners,
    one_system,
    read_prefixes,
    system_of,
    ways_to_say,
)
from hopcat_core.models.table import (
    BuildOf,
    Field,
    Findings,
    Meaning,
    listed,
)
from hopcat_core.models.vault import (
    HubFeed,
    KeyFields,
    KeyInput,
    KeyMap,
    VaultTable,
    VaultTableSpec,
    key_fields,
)
from hopcat_core.project import WAREHOUSE

if TYPE_CHECKING:
    from hopcat_core.models.modelset import Contracts, ModelSet
    from hopcat_core.models.yaml.vault import VaultReader


@dataclass(frozen=True, kw_only=True, eq=False)
class Hub(VaultTable):
    kind, rank = "hub", 1

    hash_key: str
    key: tuple[Field, ...]
    """Each field's `source` is unused: `feeds` map them."""
    feeds: tuple[HubFeed, ...]
    allow_inferred: bool = True
    same_keys: bool = False
    """Equal keys from different systems are one thing."""
    prefixes: Prefixes = NO_PREFIXES

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(feed.source for feed in self.feeds))

    @property
    def primary_key(self) -> tuple[str, ...]:
        return (self.hash_key,)

    @property
    def columns_after_cycle(self) -> int:
        return 1 if self.rules.inferred_flag else 0

    @property
    def hub_keys(self) -> list[tuple[str, KeyFields]]:
        return [(feed.source, feed.key) for feed in self.feeds]

    def with_sources_of(self, other: "Hub") -> "Hub":
        """`other` is this hub as another model defines it."""
        feeds = dict.fromkeys(self.feeds + other.feeds) if other.managed else self.feeds
        named = tuple(dict.fromkeys(self.prefixes.named + other.prefixes.named))
        return replace(
            self,
            feeds=tuple(feeds),
            same_keys=self.same_keys or other.same_keys,
            prefixes=Prefixes(self.name, named),
            description=self.description or other.description,
            descriptions=self.descriptions + other.descriptions,
            grants=tuple(dict.fromkeys(self.grants + other.grants)),
            indexes=self.indexes + other.indexes,
        )

    def key_inputs(self) -> Iterator[KeyInput]:
        for feed in self.feeds:
            yield from self.key_inputs_in(feed)

    def key_inputs_in(self, feed: HubFeed) -> Iterator[KeyInput]:
        for column, names in zip(self.key, feed.key, strict=True):
            yield from (
                KeyInput(feed.source, name, self, column.name if len(names) == 1 else "") for name in names
            )

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return [tuple(field.name for field in self.key), (self.hash_key,)]

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        yield self.hash_column(layouts, self.hash_key, "hash key", self.feeds)
        for i, field in enumerate(self.key):
            is_prefixed = i == 0 and bool(self.prefixes.used)
            composite = is_prefixed or any(len(feed.key[i]) > 1 for feed in self.feeds)
            how: Transform = "derive" if composite else "copy"
            inputs = (Input(feed.source, part, how) for feed in self.feeds for part in feed.key[i])
            yield layouts.made(
                self, field.name, "key", inputs, field.type or (types.TEXT if composite else None)
            )
        yield self.record_source_column(
            layouts,
        )
        yield moment_column(self.rules.load_date)
        if self.rules.inferred_flag:
            yield TargetColumn(self.rules.inferred_flag, types.BOOLEAN)

    def faults(self, models: "ModelSet") -> Findings:
        if not self.key:
            yield "error", "It needs a key."
        if not self.feeds:
            yield "error", "It needs a source."
        recipe, parts = self.rules.recipe, max((len(key_fields(feed)) for feed in self.feeds), default=0)
        if recipe.style == "hop" and not recipe.delimiter and parts > 1:
            yield "warning", "With no key delimiter, (1, 23) and (12, 3) hash alike. Such keys stop the load."
        declared = self.key[0].type if self.key else None
        if self.prefixes.used and declared and declared.kind != "text":
            yield "error", f"A key with a prefix is text, so {self.key[0].name} cannot be {declared}."

    def misfits(self, models: "ModelSet") -> Findings:
        yield from super().misfits(models)
        for feed in self.feeds:
            yield from self.prefix_misfits(models, feed.source, feed.key)
        contracts = key_owners(models.contracts, self.feeds)
        if not (self.same_keys or self.prefixes.named or one_system(contracts)):
            systems = " and ".join(dict.fromkeys(str(system_of(contract)) for contract in contracts))
            yield "error", f"It gets keys from different systems: {systems}. {ways_to_say(contracts)}"

    def prefix_misfits(self, models: "ModelSet", source: str, key: KeyFields) -> Findings:
        """An error if a table hashes this hub's key with another prefix than the hub has for that source.

        That can happen because each model that defines the hub has its own prefixes.
        """
        whole = models.table(self.id) if models.model_of(self) else self
        assert isinstance(whole, Hub)
        if whole.prefixes.named and whole.prefixes.find(models.contracts, source, key.names) != key.prefix:
            yield (
                "error",
                f"Several models define {self.name}. Give {source} one key prefix in all of them.",
            )

    def refuses_inferred(self) -> Findings:
        """An error if this hub takes no inferred rows, for a table whose orphan policy is `infer`."""
        if not (self.managed and self.allow_inferred):
            yield "error", f"Its orphan policy infers keys, but {self.name} takes no inferred rows."

    @property
    def key_meaning(self) -> str:
        return self.hash_key.casefold()

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield "key", listed([field.name for field in self.key])
        for source, column in (
            (feed.source, parts) for feed in self.feeds for parts in feed.key if len(parts) > 1
        ):
            yield f"joined:{listed(sorted(column))} of {source}", listed(column)


class HubSpec(VaultTableSpec, kw_only=True):
    key: list[str]
    sources: list[str | KeyMap] | KeyMap = []
    """Contracts, each with its key fields if their names differ."""
    hash_key: str = ""
    allow_inferred: bool = True
    same_keys: bool = False
    """Equal keys from different systems are one thing."""
    key_prefixes: dict[str, str] = {}
    """For each connection, contract or `contract.field`, the text that goes before its keys."""


def read_hub(reader: "VaultReader", name: str, spec: HubSpec) -> Hub:
    only_known("column", spec.types, spec.key)
    feeds = tuple(
        HubFeed(source, _key(name, spec.key, mapped or spec.key)) for source, mapped in entries(spec.sources)
    )
    common = reader.vault_common(name, spec, [feed.source for feed in feeds], "hubs", name, "sources")
    with reader.at("hubs", name, "key_prefixes"):
        if spec.same_keys and spec.key_prefixes:
            raise ProjectError("take out `same_keys`, and give systems with the same keys one prefix.")
        connections = [*reader.project.config.connections, WAREHOUSE]
        prefixes = read_prefixes(name, spec.key_prefixes, reader.contracts, connections)
        if not spec.external:
            feeds = tuple(
                HubFeed(feed.source, prefixes.put_on(reader.contracts, feed.source, feed.key))
                for feed in feeds
            )
    return Hub(
        **common,
        hash_key=spec.hash_key or f"{stem(name, 'hub_')}_hk",
        key=fields(list(spec.key), spec.types),
        feeds=feeds,
        allow_inferred=spec.allow_inferred,
        same_keys=spec.same_keys,
        prefixes=prefixes,
    )


def _key(hub: str, columns: list[str], mapped: list[str]) -> KeyFields:
    if len(mapped) == len(columns) > 0:
        return KeyFields(tuple((field,) for field in mapped))
    if len(columns) == 1:
        return KeyFields((tuple(mapped),))
    raise ProjectError(f"{hub} has {len(columns)} key columns, but {len(mapped)} fields are given for them.")


def hub_key(contracts: "Contracts", hub: Hub, source: str, mapped: list[str] | None) -> KeyFields:
    """The fields given; else those that the hub reads in this source; else the hub's own names."""
    names = [field.name for field in hub.key]
    own = [] if mapped else [feed.key for feed in hub.feeds if feed.source == source]
    if len(own) > 1:
        raise ProjectError(f"{hub.name} reads several keys from {source}. Say which one is meant here.")
    key = own[0] if own else _key(hub.name, names, mapped or names)
    return hub.prefixes.put_on(contracts, source, key) if source else key
