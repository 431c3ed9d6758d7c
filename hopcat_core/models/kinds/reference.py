"""A reference table holds codes and their attributes as they are now, with no hash key and no history."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hopcat_core.models.layout import Input, Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import Renames, fields, only_known
from hopcat_core.models.table import (
    Field,
    Findings,
)
from hopcat_core.models.vault import (
    VaultTable,
    VaultTableSpec,
)

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.vault import VaultReader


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

    @property
    def primary_key(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.key)

    @property
    def mirrors(self) -> bool:
        return self.mode == "replace"

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        return [self.primary_key]

    @property
    def describes(self) -> str:
        return self.sources[0] if len(self.sources) == 1 else ""

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        for i, field in enumerate(self.key + self.attributes):
            inputs = (Input(feed.source, feed.fields[i]) for feed in self.feeds)
            yield layouts.made(
                self, field.name, "key" if i < len(self.key) else "attribute", inputs, field.type
            )
        yield moment_column(self.rules.load_date)
        yield self.record_source_column(
            layouts,
        )

    def faults(self, models: "ModelSet") -> Findings:
        if not self.key:
            yield "error", "It needs a key."
        if not self.feeds:
            yield "error", "It needs a source."


class ReferenceSpec(VaultTableSpec, kw_only=True):
    key: Renames
    attributes: Renames | None = None
    sources: list[str] = []
    mode: Literal["replace", "merge"] | None = None
    """By default `replace` if every source is a full snapshot."""
    allow_empty: bool = False


def read_reference(reader: "VaultReader", name: str, spec: ReferenceSpec) -> Reference:
    common = reader.vault_common(name, spec, spec.sources, "references", name, "sources")
    key = fields(spec.key, spec.types)
    named = spec.attributes
    if named is None and spec.sources:
        named = reader.other_fields(spec.sources[0], tuple(field.source for field in key))
    attributes: tuple[Field, ...] = fields(named or [], spec.types)
    only_known("column", spec.types, [field.name for field in key + attributes])
    snapshots = spec.external or all(reader.contracts[source].is_snapshot for source in spec.sources)
    return Reference(
        **common,
        key=key,
        attributes=attributes,
        feeds=tuple(
            ReferenceFeed(source, tuple(field.source for field in key + attributes))
            for source in spec.sources
        ),
        mode=spec.mode or ("replace" if snapshots else "merge"),
        allow_empty=spec.allow_empty,
    )
