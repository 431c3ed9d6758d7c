"""Drafts a Data Vault from primary and foreign keys. Only keys decide: equal names never merge tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hopcat_core.base.names import Names
from hopcat_core.base.sql import POSTGRESQL_SYSTEM_COLUMNS
from hopcat_core.models.generate_keys import Entity, Reference
from hopcat_core.models.systems import are_one

MAX_NAME_BYTES = 54
"""Leaves room, within PostgreSQL's 63, for a prefix, a number and `_hk`."""
_STANDARD = ("load_date", "record_source", *POSTGRESQL_SYSTEM_COLUMNS)


@dataclass
class Draft:
    """The sections of a vault model in YAML, and what is not in them."""

    hubs: dict[str, dict[str, Any]] = field(default_factory=dict)
    links: dict[str, dict[str, Any]] = field(default_factory=dict)
    satellites: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})", "_", name)
    plain = re.sub(r"[\W_]+", "_", words.lower()).strip("_") or "x"
    return plain.encode()[:MAX_NAME_BYTES].decode(errors="ignore").rstrip("_")


def _columns(fields: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """Each stored name with its source field. One that the vault or an engine needs gets a prefix."""
    own = {*_STANDARD, *reserved}
    names = Names(own)
    columns = {}
    for source_field in fields:
        name = snake_case(source_field)
        columns[names.claim(f"source_{name}" if name in own else name)] = source_field
    return columns


def draft_vault(
    entities: Sequence[Entity], taken: Iterable[str] = (), hubs: Mapping[Entity, str] = {}
) -> Draft:
    """`taken` names tables that exist already, and `hubs` the hub of each entity that has one."""
    return _Drafter(entities, taken, hubs).draft


class _Drafter:
    def __init__(self, entities: Sequence[Entity], taken: Iterable[str], hubs: Mapping[Entity, str]) -> None:
        self.draft, self.names = Draft(), Names(taken)
        self.elsewhere, self.foreign = {modelled.name: modelled for modelled in hubs}, set(hubs.values())
        self.entities = {keyed.name: keyed for keyed in entities if keyed.key}
        for entity in entities:
            if not entity.key:
                self.draft.skipped.append(
                    f"{entity.name}: it has no primary key. `hopcat catalog set --key` declares one."
                )
        self.references = {name: self._usable(keyed) for name, keyed in self.entities.items()}
        self.extends: dict[str, Reference] = {}
        """A table whose whole key points at another describes the same thing, and shares its hub."""
        for name, entity in self.entities.items():
            for reference in self.references[name]:
                if set(reference.columns) == set(entity.key) and self._root(reference.parent, ())[0] != name:
                    self.extends.setdefault(name, reference)
        parents = {foreign_key.parent for own in self.references.values() for foreign_key in own}
        self.hubs = {
            name: self._hub(entity)
            for name, entity in self.entities.items()
            if name not in self.extends and (name in parents or not self._link_ends(entity))
        }
        with_hub = dict.fromkeys((*self.hubs, *self.extends))
        self.hubs |= {modelled.name: hub for modelled, hub in hubs.items()}
        self.feeds: dict[str, list[tuple[str, list[str]]]] = {hub: [] for hub in self.hubs.values()}
        for entity in (self.entities[name] for name in with_hub):
            self._feed(entity, self._own(entity))
        for entity in self.entities.values():
            for end in self.references[entity.name] if entity.name in with_hub else self._link_ends(entity):
                self._feed(entity, end)
        for entity in self.entities.values():
            draft = self._describe if entity.name in with_hub else self._link_table
            draft(entity)
        for name, hub in self.draft.hubs.items():
            hub["sources"] = [
                source if fields == hub["key"] else {source: list(fields)}
                for source, fields in self.feeds[name]
            ]
            if not are_one(filter(None, (self.entities[source].system for source, _ in self.feeds[name]))):
                hub["same_keys"] = True  # only a declared relationship makes a source feed another's hub

    def _usable(self, entity: Entity) -> list[Reference]:
        """An entity's foreign keys that point at a primary key, with their columns in that key's order."""
        found = []
        for reference in entity.references:
            parent, skip = self.entities.get(reference.parent) or self.elsewhere.get(reference.parent), ""
            if parent is None:
                skip = f"{reference.parent} is not in this draft"
            elif sorted(map(str.casefold, reference.parent_columns)) != sorted(map(str.casefold, parent.key)):
                skip = f"it does not point at the primary key of {reference.parent}"
            else:
                own = dict(zip(map(str.casefold, reference.parent_columns), reference.columns, strict=True))
                found.append(
                    Reference(tuple(own[name.casefold()] for name in parent.key), parent.name, parent.key)
                )
            if skip:
                self.draft.skipped.append(
                    f"The link for {entity.name}({', '.join(reference.columns)}): {skip}."
                )
        return [usable for usable in dict.fromkeys(found) if usable != self._own(entity)]

    def _own(self, entity: Entity) -> Reference:
        return Reference(entity.key, entity.name, entity.key)

    def _root(self, name: str, fields: Sequence[str]) -> tuple[str, list[str]]:
        """The table that owns the hub of `name`, and `fields` in the order of its key."""
        while step := self.extends.get(name):
            own = dict(zip(self.entities[name].key, fields, strict=False))
            name, fields = step.parent, [own[column] for column in step.columns if own]
        return name, list(fields)

    def _end(self, reference: Reference) -> tuple[str, list[str]]:
        name, fields = self._root(reference.parent, reference.columns)
        return self.hubs[name], fields

    def _link_ends(self, entity: Entity) -> list[Reference]:
        """The foreign keys of a table whose key is made of two or more of them."""
        inside = [
            reference
            for reference in self.references[entity.name]
            if set(reference.columns) < set(entity.key)
        ]
        return inside if len({frozenset(reference.columns) for reference in inside}) > 1 else []

    def _hub(self, entity: Entity) -> str:
        name = self.names.claim("hub_" + re.sub(r"^hub_|_hub$|_header$", "", snake_case(entity.name)))
        self.draft.hubs[name] = {"key": list(_columns(entity.key, [f"{name[4:]}_hk"]))}
        return name

    def _feed(self, entity: Entity, reference: Reference) -> None:
        """A child feeds its parents' hubs too, so that no link points at a key that the hub lacks."""
        hub, fields = self._end(reference)
        if (entity.name, fields) not in (sources := self.feeds[hub]):
            sources.append((entity.name, fields))

    def _is_ambiguous(self, hub: str, entity: Entity) -> bool:
        return sum(source == entity.name for source, _ in self.feeds[hub]) > 1

    def _needs_mapping(self, hub: str, entity: Entity) -> bool:
        return hub in self.foreign or self._is_ambiguous(hub, entity)

    def _describe(self, entity: Entity) -> None:
        hub, fields = own = self._end(self._own(entity))
        self._satellite(entity, hub, {"key": fields} if self._needs_mapping(hub, entity) else {})
        for reference in self.references[entity.name]:
            if (end := self._end(reference)) != own:
                label = _role(end[1]) if self._is_ambiguous(end[0], entity) else _stem(end[0])
                self._link(entity, f"{snake_case(entity.name)}_{label}", [own, end], [])

    def _link_table(self, entity: Entity) -> None:
        ends = self._link_ends(entity)
        rest = [name for name in entity.key if not any(name in end.columns for end in ends)]
        self._satellite(entity, self._link(entity, entity.name, list(map(self._end, ends)), rest), {})
        for reference in self.references[entity.name]:
            if reference not in ends:
                where = f"{entity.name}({', '.join(reference.columns)})"
                self.draft.skipped.append(f"The link for {where}: {entity.name} is a link itself.")

    def _link(self, entity: Entity, stem: str, ends: Sequence[tuple[str, list[str]]], rest: list[str]) -> str:
        name = self.names.claim(f"lnk_{snake_case(stem)}")
        plain = [
            (hub, fields)
            for hub, fields in ends
            if not self._is_ambiguous(hub, entity) or fields == self._key_in(hub, entity)
        ]
        roles = Names([name, *(_stem(hub) for hub, _ in plain)])
        hubs: list[object] = []
        mapped: dict[str, list[str]] = {}
        columns = [f"{name}_hk", f"{_stem(name)}_hk"]
        for hub, fields in ends:
            role = _stem(hub) if (hub, fields) in plain else roles.claim(_role(fields))
            hubs.append(hub if role == _stem(hub) else {role: hub})
            columns.append(f"{role}_hk")
            if self._needs_mapping(hub, entity):
                mapped[hub if role == _stem(hub) and hub in self.foreign else role] = list(fields)
        dependents = _columns(rest, columns)
        mapped |= {column: [source] for column, source in dependents.items() if column != source}
        link = {
            "hubs": hubs,
            "dependent_keys": list(dependents),
            "sources": [{entity.name: mapped} if mapped else entity.name],
        }
        self.draft.links[name] = {key: value for key, value in link.items() if value}
        return name

    def _key_in(self, hub: str, entity: Entity) -> list[str]:
        """The table's own key, if it belongs to this hub."""
        name, fields = self._root(entity.name, entity.key)
        return fields if self.hubs.get(name) == hub else []

    def _satellite(self, entity: Entity, parent: str, settings: dict[str, Any]) -> None:
        """Draft a satellite. It keeps foreign keys: a link alone cannot tell which reference holds now."""
        rest = (name for name in entity.fields if name not in entity.key)
        columns = _columns(rest, [f"{parent}_hk", f"{_stem(parent)}_hk"])
        if columns or entity.is_snapshot:
            self.draft.satellites[self.names.claim(f"sat_{snake_case(entity.name)}")] = {
                "parent": parent,
                "source": entity.name,
                **settings,
                "attributes": [
                    name if name == source else {name: source} for name, source in columns.items()
                ],
                **({"track_status": True} if entity.is_snapshot else {}),
            }


def _stem(table: str) -> str:
    return re.sub("^(hub|lnk)_", "", table)


def _role(fields: Sequence[str]) -> str:
    return snake_case("_".join(re.sub(r"_(id|key|code|no)$", "", snake_case(name)) for name in fields))
