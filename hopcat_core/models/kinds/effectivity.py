"""An effectivity satellite says which of a link's rows holds for each key of its driving hub, and when.

It is a satellite of that hub. Its attributes are the hash keys of the link and of the link's other hubs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from msgspec import structs

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import EffectivitySpec, Link, LinkEnd, LinkSpec
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.layout import Layouts, TargetColumn, moment_column
from hopcat_core.models.spec import entries, stem
from hopcat_core.models.table import BuildOf, Field, Findings, Meaning, Table, listed
from hopcat_core.models.vault import HubFeed, KeyFields, LinkFeed, VaultTable, key_fields

if TYPE_CHECKING:
    from hopcat_core.models.modelset import ModelSet
    from hopcat_core.models.yaml.vault import VaultReader


@dataclass(frozen=True, kw_only=True, eq=False)
class Effectivity(Satellite):
    kind, rank = "effectivity", 4
    records_deletions = True

    link: Link
    mapping: LinkFeed
    """Where the link's key is in the source."""
    driver: LinkEnd
    allow_empty: bool = False

    @property
    def driving_hub_key(self) -> KeyFields:
        return self.mapping.ends[self.link.ends.index(self.driver)]

    @property
    def partners(self) -> list[tuple[LinkEnd, KeyFields]]:
        """The link's other ends, each with its fields."""
        ends = zip(self.link.ends, self.mapping.ends, strict=True)
        return [(end, key) for end, key in ends if end is not self.driver]

    @property
    def parents(self) -> tuple[Table, ...]:
        return self.parent, self.link

    @property
    def references(self) -> list[tuple[str, Hub | Link]]:
        """The columns that point at its hub, the link and the partners' hubs.

        There are none where the link may wait for a hub's key: this table follows its source, and so is
        ahead.
        """
        if self.link.orphans in ("sentinel", "quarantine"):
            return []
        partners = ((end.column, end.hub) for end, _ in self.partners)
        return [*super().references, (self.link.hash_key, self.link), *partners]

    @property
    def hub_keys(self) -> list[tuple[str, KeyFields]]:
        return [(self.mapping.source, key) for key in self.mapping.ends]

    @property
    def describes(self) -> str:
        return ""

    def lay_out(self, layouts: Layouts) -> Iterator[TargetColumn]:
        columns = [self.hash_column(layouts, self.link.hash_key, "parent key", [self.mapping])]
        for attribute, (_, key) in zip(self.attributes[1:], self.partners, strict=True):
            feed = HubFeed(self.mapping.source, key)
            columns.append(self.hash_column(layouts, attribute.name, "parent key", [feed]))
        yield from self.history_columns(layouts, self, columns)
        yield moment_column(self.rules.load_end_date)

    def faults(self, models: "ModelSet") -> Findings:
        if not self.partners:
            yield "error", f"{self.link.name} needs a hub besides its driving hub."

    def misfits(self, models: "ModelSet") -> Findings:
        return VaultTable.misfits(self, models)  # the link speaks of its own sources

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        yield "parent", self.link.key_meaning
        yield "driving", listed([self.driver.column, *(field.name for field in self.driving_key)])
        yield "source", models.contracts[self.mapping.source].name.casefold()
        yield f"fields:{self.mapping.source}", listed(key_fields(self.mapping))


def effectivities_of(link: str, spec: LinkSpec) -> list[tuple[str, EffectivitySpec]]:
    """Each with its name. By default there is one for each of the link's sources."""
    if not spec.driving_hub:
        return []
    sources = dict.fromkeys(source for source, _ in entries(spec.sources))
    specs = spec.effectivity or [EffectivitySpec(source=source) for source in sources]
    name = f"eff_{stem(link, 'lnk_', 'link_')}"
    return [(own.table or (f"{name}_{own.source}" if i else name), own) for i, own in enumerate(specs)]


def read_effectivity(
    reader: "VaultReader", name: str, of: str, driving_hub: str, spec: EffectivitySpec
) -> Effectivity:
    link = reader.find(of, Link)
    driver, mapping = _driver(link, driving_hub), _mapping(link, spec.source)
    partners = [end.column for end in link.ends if end is not driver]
    grants = list(link.grants) if spec.grants is None else spec.grants
    return Effectivity(
        **reader.common(
            name, structs.replace(spec, external=spec.external or not link.managed, grants=grants)
        ),
        rules=replace(reader.rules, load_end_date=reader.rules.load_end_date or "load_end_date"),
        parent=driver.hub,
        feed=HubFeed(mapping.source, mapping.ends[link.ends.index(driver)]),
        driving_key=tuple(
            replace(field, source=source)
            for field, source in zip(link.dependents, mapping.dependents, strict=True)
        ),
        attributes=tuple(Field(column, "") for column in (link.hash_key, *partners)),
        order_by=tuple(spec.order_by),
        order_restarts=spec.order_restarts,
        link=link,
        mapping=mapping,
        driver=driver,
        allow_empty=spec.allow_empty,
    )


def _driver(link: Link, name: str) -> LinkEnd:
    found = [end for end in link.ends if name.casefold() in map(str.casefold, end.names)]
    if not found:
        raise ProjectError(unknown("hub or role", name, [name for end in link.ends for name in end.names]))
    if len(found) > 1:
        roles = " or ".join(end.names[0] for end in found)
        raise ProjectError(f"{link.name} has {name} twice. Name the role that drives it: {roles}.")
    (driver,) = found
    if any(end is not driver and end.column == driver.hub.hash_key for end in link.ends):
        raise ProjectError(f"{link.name} has {driver.hub.name} twice. Give each a role.")
    return driver


def _mapping(link: Link, source: str) -> LinkFeed:
    found = [feed for feed in link.feeds if source.casefold() in ("", feed.source.casefold())]
    if not found:
        raise ProjectError(f"{link.name} has an {unknown('source', source, link.sources)}")
    if len({feed.source for feed in found}) > 1:
        raise ProjectError(f"{link.name} has several sources. Give each `effectivity` its `source`.")
    if len(found) > 1:
        raise ProjectError(f"{link.name} reads two relationships from {found[0].source}. Make it two links.")
    return found[0]
