"""A transaction table is a non-historized link: one row for each event, with its hubs and its attributes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from hopcat_core.base.errors import ProjectError
from hopcat_core.models.kinds.link import Link, link_feed, read_ends
from hopcat_core.models.layout import Layouts, TargetColumn
from hopcat_core.models.spec import Renames, fields, only_known
from hopcat_core.models.table import Field, Findings
from hopcat_core.models.vault import KeyMap, OrphanPolicy, VaultTableSpec, key_fields

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.vault import VaultReader

Corrections = Literal["fail", "quarantine"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Transaction(Link):
    """A link with one feed and with attributes, whose `dependents` alone identify a transaction."""

    kind = "transaction"

    attributes: tuple[Field, ...] = ()
    corrections: Corrections = "fail"
    """What becomes of a row that gives a stored transaction other values."""

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return [*super().lookups, tuple(field.name for field in self.dependents)]

    @property
    def describes(self) -> str:
        return self.feeds[0].source

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        *keys, record_source, load_date = super().lay_out(layouts)
        yield from keys
        yield from layouts.copied(self, self.feeds[0].source, "attribute", self.attributes)
        yield from (record_source, load_date)

    def faults(self, models: "ModelSet") -> Findings:
        if self.ends:
            yield from super().faults(models)
        else:
            yield "error", "It needs a hub."


class TransactionSpec(VaultTableSpec, kw_only=True):
    hubs: Renames
    """Hubs, or `role: hub`."""
    source: str = ""
    hub_keys: KeyMap = {}
    """The fields of any role or hub that the hub does not map."""
    key: Renames = []
    """The fields that identify a transaction; by default the source's primary key."""
    attributes: Renames | None = None
    """By default every field of the source that is not part of a key."""
    corrections: Corrections = "fail"
    hash_key: str = ""
    orphans: OrphanPolicy | None = None


def read_transaction(reader: "VaultReader", name: str, spec: TransactionSpec) -> Transaction:
    common = reader.vault_common(name, spec, [spec.source], "transactions", name, "source")
    own_key = () if spec.key or spec.external else reader.contracts[spec.source].layout.primary_key
    if not (key := fields(spec.key or list(own_key), spec.types)):
        raise ProjectError(f"{name} needs a `key`: the fields that tell one transaction from another.")
    with reader.at("transactions", name, "hubs"):
        ends, hash_key = read_ends(reader, name, spec.hubs)
    table = Transaction(
        **common,
        hash_key=spec.hash_key or hash_key,
        ends=ends,
        dependents=key,
        feeds=(),
        orphans=spec.orphans or reader.file.orphans,
        corrections=spec.corrections,
    )
    only_known("role", spec.hub_keys, [name for end in ends for name in end.names])
    feed = link_feed(reader.contracts, table, spec.source, spec.hub_keys)
    feed = replace(feed, dependents=tuple(field.source for field in key))
    named = spec.attributes
    if named is None and not spec.external:
        settings = reader.contracts[spec.source].deliveries
        of_the_feed = (settings.operation, settings.cursor) if settings.operation else ()
        named = reader.other_fields(spec.source, (*key_fields(feed), *of_the_feed))
    attributes = fields(named or [], spec.types)
    only_known("column", spec.types, [field.name for field in key + attributes])
    return replace(table, feeds=(feed,), attributes=attributes)
