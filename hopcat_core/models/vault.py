"""Raw Data Vault tables."""

from dataclasses import dataclass
from typing import Literal

from hopcat_core.models.table import Field, Table

Algorithm = Literal["md5", "sha1", "sha256", "sha512"]
OrphanPolicy = Literal["pass", "infer", "sentinel", "quarantine", "fail"]
KeyFields = tuple[tuple[str, ...], ...]
"""For each column of a hub's key, its source fields. Several fields make a composite column."""

DIGEST_BYTES: dict[Algorithm, int] = {"md5": 16, "sha1": 20, "sha256": 32, "sha512": 64}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How key parts become a hash key. The defaults keep case and cannot confuse parts or nulls."""

    style: Literal["safe", "hop"] = "safe"
    """`safe` escapes the delimiter and placeholder inside parts. `hop` escapes nothing, drops empty
    parts and spells values as Java does."""
    algorithm: Algorithm = "md5"
    form: Literal["hex", "string", "binary"] = "hex"
    casing: Literal["none", "upper", "lower"] = "none"
    trim: bool = False
    delimiter: str = "||"
    null: str = "^^"
    prefix: str = ""
    suffix: str = ""
    composed: bool = False
    """Hash a composite key's stored value instead of its parts."""


@dataclass(frozen=True, kw_only=True)
class Ghost:
    """The unknown or the invalid row of hubs and links."""

    hub_hash: str
    """Hexadecimal; empty to compute it from `key`."""
    link_hash: str
    record_source: str
    key: str = ""
    always: bool = False
    """Otherwise a hub gets its unknown row when a link first needs it."""


@dataclass(frozen=True, kw_only=True)
class VaultRules:
    recipe: Recipe = Recipe()
    load_date: str = "load_date"
    load_end_date: str = ""
    record_source: str = "record_source"
    record_source_length: int | None = None
    unknown: Ghost = Ghost(hub_hash="00", link_hash="00", record_source="UNKNOWN")
    invalid: Ghost = Ghost(hub_hash="f" * 32, link_hash="f" * 32, record_source="INVALID")
    inferred_source: str = "INFERRED"
    inferred_flag: str = ""
    quarantine_table: str = "dv_orphan_quarantine"


@dataclass(frozen=True, kw_only=True, eq=False)
class VaultTable(Table):
    layer = "dv"

    rules: VaultRules = VaultRules()
    """The model's rules, with this table's own name for the record source column."""


@dataclass(frozen=True)
class HubFeed:
    source: str
    key: KeyFields


@dataclass(frozen=True, kw_only=True, eq=False)
class Hub(VaultTable):
    kind, rank = "hub", 1

    hash_key: str
    key: tuple[Field, ...]
    """Each field's `source` is unused: `feeds` map them."""
    feeds: tuple[HubFeed, ...]
    allow_inferred: bool = True

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(feed.source for feed in self.feeds))


@dataclass(frozen=True)
class LinkEnd:
    hub: Hub
    column: str


@dataclass(frozen=True)
class LinkFeed:
    source: str
    ends: tuple[KeyFields, ...]
    dependents: tuple[str, ...] = ()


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Satellite(VaultTable):
    kind, rank = "satellite", 3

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


@dataclass(frozen=True, kw_only=True, eq=False)
class Status(VaultTable):
    """Whether each key of a satellite is in its source's latest snapshot."""

    kind, rank = "status", 4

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


@dataclass(frozen=True)
class ReferenceFeed:
    source: str
    fields: tuple[str, ...]
    """The source field of each key column, then of each attribute."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Reference(VaultTable):
    kind = "reference"

    key: tuple[Field, ...]
    attributes: tuple[Field, ...]
    feeds: tuple[ReferenceFeed, ...]
    mode: Literal["replace", "merge"] = "replace"
    """`merge` keeps the keys that the sources lack."""
    allow_empty: bool = False

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(feed.source for feed in self.feeds))


def key_fields(feed: HubFeed | LinkFeed) -> tuple[str, ...]:
    """Every source field that goes into the feed's hash key."""
    if isinstance(feed, HubFeed):
        return tuple(field for column in feed.key for field in column)
    return (*(field for end in feed.ends for column in end for field in column), *feed.dependents)
