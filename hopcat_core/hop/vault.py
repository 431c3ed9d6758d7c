"""A `.hdv` file: the raw Data Vault."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from hopcat_core.base import types
from hopcat_core.base.layout import by_name
from hopcat_core.base.types import DataType
from hopcat_core.catalog.hop_types import HOP_TYPES, from_hop
from hopcat_core.hop.node import Node
from hopcat_core.hop.reader import HopReader
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link, LinkEnd
from hopcat_core.models.kinds.reference import Reference, ReferenceFeed
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.table import Field, Table
from hopcat_core.models.vault import (
    DIGEST_BYTES,
    Algorithm,
    Ghost,
    HubFeed,
    KeyFields,
    LinkFeed,
    OrphanPolicy,
    Recipe,
    VaultRules,
)

ALGORITHMS: dict[str, Algorithm] = {name.upper(): name for name in DIGEST_BYTES}
_FORMS: dict[str, Literal["hex", "string", "binary"]] = {"HEX": "hex", "STRING": "string", "BINARY": "binary"}
_CASINGS: dict[str, Literal["none", "upper", "lower"]] = {"UPPER": "upper", "LOWER": "lower", "NONE": "none"}
_ORPHANS: dict[str, OrphanPolicy] = {
    "PASS": "pass", "INFER": "infer", "SENTINEL": "sentinel", "QUARANTINE": "quarantine", "FAIL": "fail",
}  # fmt: skip
_MODES: dict[str, Literal["replace", "merge"]] = {"FULL_REPLACE": "replace", "DELETE_INSERT": "merge"}


class VaultReader(HopReader):
    layer, family, aliases = "dv", "data-vault", ("LINKED_TABLE", "TABLE_REFERENCE")

    @cached_property
    def rules(self) -> VaultRules:
        config = self.config
        recipe = Recipe(
            style="hop",
            algorithm=self.choice(config, "hashAlgorithm", ALGORITHMS),
            form=self.choice(config, "hashKeyDataType", _FORMS),
            casing=self.choice(config, "hashContentCasing", _CASINGS),
            trim=config.flag("trimBusinessKeys"),
            delimiter=config.exact("businessKeyDelimiter", "||"),
            null=config.exact("nullPlaceholder", "^^"),
            prefix=config.exact("hashContentPrefix"),
            suffix=config.exact("hashContentSuffix"),
            composed=config.flag("hashUsesComposedBusinessKey"),
        )
        return VaultRules(
            recipe=recipe,
            load_date=self.column(config, "loadDateField", "LOAD_DATE"),
            load_end_date=self.column_if(config, "useLoadEndDate", "loadEndDateField", "LOAD_END_DATE"),
            record_source=self.column(config, "recordSourceField", "RECORD_SOURCE"),
            record_source_length=config.size("recordSourceFieldLength") or 100,
            unknown=self._ghost("unknown", "0"),
            invalid=self._ghost("invalid", "f"),
            inferred_source=config.text("inferredRecordSource", "INFERRED"),
            inferred_flag=self.column_if(config, "storeInferredFlag", "inferredFlagField", "is_inferred"),
            quarantine_table=self.column(config, "quarantineTable", "dv_orphan_quarantine"),
        )

    def _ghost(self, which: str, digit: str) -> Ghost:
        def hexadecimal(key: str) -> str:
            value = self.config.exact(key, digit * 32).strip().lower()
            if not re.fullmatch(r"(?:[0-9a-f]{2})*", value):
                self.refuse(self.config, f"{key} '{value}' is not pairs of hexadecimal digits.")
            return value

        return Ghost(
            hub_hash=hexadecimal(f"{which}HashKeyValue"),
            link_hash=hexadecimal(f"{which}LinkHashKeyValue"),
            record_source=self.config.exact(f"{which}RecordSource", which.upper()),
            key=self.config.exact(f"{which}BusinessKeyValue"),
            always=self.config.flag(f"generate{which.title()}Record"),
        )

    def build(self, node: Node) -> Table:
        builders = {
            "HUB": self._hub,
            "LINK": self._link,
            "SATELLITE": self._satellite,
            "REFERENCE": self._reference,
            **dict.fromkeys(self.aliases, self._linked),
        }
        return node.choice("tableType", builders)(node)

    def tables(self) -> list[Table]:
        tables = super().tables()
        statuses: list[Table] = []
        for table in tables:
            if isinstance(table, Satellite):
                node = self.nodes[table.name.casefold()]
                if node.flag("statusTrackingEnabled"):
                    statuses.append(self._status(node, table))
        return tables + statuses

    def _common(self, node: Node, parent: Hub | Link | None = None) -> dict[str, Any]:
        """The arguments that every vault table takes.

        A satellite inherits its parent's record source column.
        """
        usual = self.rules.record_source
        if parent and parent.target is self.target:
            usual = parent.rules.record_source
        return self.common(node) | {
            "managed": self.choice(node, "integrationMode", {"HOP_MANAGED": True, "EXTERNAL_READ": False}),
            "rules": replace(self.rules, record_source=self.column(node, "recordSourceFieldName", usual)),
        }

    def _orphans(self, node: Node) -> OrphanPolicy:
        inherited = self.choice(self.config, "orphanPolicy", _ORPHANS)
        return self.choice(node, "orphanPolicy", {"INHERIT": inherited} | _ORPHANS)

    def _linked(self, node: Node) -> Table:
        return self.referenced(node).table(node.text("referencedTableName", self.name_of(node)))

    def _field(self, node: Node, source: str = "", tracked: bool = True) -> Field:
        return Field(self.column(node, "name"), source or node.text("name"), self._type(node), tracked)

    def _type(self, node: Node) -> DataType | None:
        """A column's stated type; None where Hop, too, would take the size from the source field."""
        hop_type, length, precision = node.hop_type("dataType"), node.size("length"), node.size("precision")
        name = HOP_TYPES[hop_type]
        if name == "None" or (name in ("String", "Integer", "Number", "BigNumber") and not length):
            return None
        for rule in self._type_rules:
            if _admits(rule, node.text("name"), hop_type, length, precision):
                text = rule.text("targetSqlType").replace("{length}", str(length))
                mapped = types.parse_type(text.replace("{precision}", str(precision or 0)))
                if mapped.kind == "other":
                    self.refuse(rule, f"targetSqlType {text} in {rule.path.name} is not a type hopcat knows.")
                return mapped
        return types.TIMESTAMP if name == "Date" else from_hop(hop_type, length, precision)

    @cached_property
    def _type_rules(self) -> list[Node]:
        return [
            rule
            for mapping in self.library.metadata("target-type-mapping").values()
            if mapping.raw("targetDatabase").casefold() == self.target.connection.casefold()
            for rule in mapping.each("rule")
            if rule.flag("enabled") and rule.raw("targetSqlType")
        ]

    def _key(self, node: Node, tag: str) -> tuple[tuple[Field, ...], tuple[HubFeed, ...]]:
        """The key columns, and the fields that each source fills them from.

        Entries that share a name are one column, with one entry for each source.
        """
        columns = _key_columns(node, tag)
        sources = node.texts("recordSources/recordSource")
        listed = {"", *(source.casefold() for source in sources)}
        for entry in node.each(tag):
            if (source := entry.text("recordSourceName")).casefold() not in listed:
                self.refuse(
                    node, f"the key {entry.text('name')} maps {source}, which is not in recordSources."
                )

        def mapped(entries: list[Node], source: str) -> tuple[str, ...]:
            known = [(entry.text("recordSourceName"), entry) for entry in entries]
            entry = by_name(source, known) or by_name("", known)
            if entry is None:
                self.refuse(
                    node, f"the key {entries[0].text('name')} has no mapping for the source {source}."
                )
            return (entry and _source_fields(entry)) or (entries[0].text("name"),)

        feeds = (
            HubFeed(source, KeyFields(tuple(mapped(entries, source) for entries in columns)))
            for source in sources
        )
        return tuple(self._field(entries[0]) for entries in columns), tuple(feeds)

    def _hub(self, node: Node) -> Hub:
        key, feeds = self._key(node, "businessKeys")
        if not key:
            raise node.error("a hub needs a business key.")
        return Hub(
            **self._common(node),
            hash_key=self.column(node, "hashKeyFieldName", f"{key[0].source}_hk"),
            key=key,
            feeds=feeds,
            allow_inferred=node.flag("allowInferredInsert"),
            same_keys=True,
        )

    def _end(self, link: Node, name: str) -> LinkEnd:
        hub = self.expect(link, self.table(name), Hub)
        alias = self.node(name)
        if alias is None or alias.text("tableType").upper() not in self.aliases:
            return LinkEnd(hub, hub.hash_key)
        role = re.sub(r"(?i)^hub_", "", name) + "_hk"
        is_role = name.casefold() != hub.name.casefold()
        return LinkEnd(hub, self.column(alias, "hashKeyFieldName", role if is_role else hub.hash_key))

    def _link(self, node: Node) -> Link:
        names = node.texts("hubNames")
        ends = tuple(self._end(node, name) for name in names)
        dependents = tuple(
            self._field(entry, entry.text("sourceFieldName"))
            for entry in node.each("dependentChildKeys/dependentChildKey")
        )
        feeds = []
        for source in node.each("linkHubSources/linkHubSource"):
            hubs = [
                (mapping.text("hubName"), mapping)
                for mapping in source.each("hubSourceKeyFields/hubSourceKeyField")
            ]
            keys = (_end_key(end.hub, by_name(name, hubs)) for name, end in zip(names, ends, strict=True))
            feeds.append(
                LinkFeed(
                    source.text("source"), tuple(keys), tuple(dependent.source for dependent in dependents)
                )
            )
        return Link(
            **self._common(node),
            hash_key=self.column(node, "linkHashKeyFieldName", f"{self.name_of(node)}_LK"),
            ends=ends,
            dependents=dependents,
            feeds=tuple(feeds),
            orphans=self._orphans(node),
        )

    def _satellite(self, node: Node) -> Satellite:
        if bool(node.text("hub")) == bool(node.text("link")):
            raise node.error("a satellite needs one parent: a hub or a link.")
        parent_name, source = node.text("hub") or node.text("link"), node.text("recordSource")
        parent: Hub | Link = self.expect(node, self.table(parent_name), Hub, Link)  # type: ignore[assignment]
        renames = self._renames(parent_name, self.name_of(node), source)
        attributes = [
            self._field(
                entry,
                renames.get(entry.text("name").casefold(), ""),
                entry.flag("includeInChangeDataCapture"),
            )
            for entry in node.each("attributes")
        ]
        driving_key = []
        if node.text("drivingKey") and node.text("drivingKeySourceField"):
            name = self.column(node, "drivingKey")
            declared = next((attribute.type for attribute in attributes if attribute.name == name), None)
            driving_key = [Field(name, node.text("drivingKeySourceField"), declared)]
            attributes = [attribute for attribute in attributes if attribute.name != name]
        return Satellite(
            **self._common(node, parent),
            parent=parent,
            feed=self._hub_feed(node, parent) if isinstance(parent, Hub) else self._link_feed(node, parent),
            attributes=tuple(attributes),
            driving_key=tuple(driving_key),
            order_restarts=None,
            store_record_source=node.flag("storeRecordSource", absent=True),
            orphans=self._orphans(node) if isinstance(parent, Hub) else "pass",
        )

    def _renames(self, parent: str, satellite: str, source: str) -> dict[str, str]:
        """The source field of each attribute, as the parent link maps them."""
        link = self.node(parent)
        return {
            entry.text("attributeField").casefold(): entry.text("sourceFieldName")
            for mapping in (link.each("linkSatelliteSources/linkSatelliteSource") if link else ())
            if mapping.text("source").casefold() == source.casefold()
            for fields in mapping.each("satelliteSourceKeyFields/satelliteSourceKeyField")
            if fields.text("satelliteName").casefold() == satellite.casefold()
            for entry in fields.each("attributeSources/attributeSource")
        }

    def _hub_feed(self, node: Node, hub: Hub) -> HubFeed:
        key = _end_key(hub, None)
        given = node.texts("parentKeySourceFields/parentKeySourceField")
        if len(given) == (parts := len(key.names)):
            fields = iter(given)
            key = KeyFields(tuple(tuple(next(fields) for _ in column) for column in key))
        elif given:
            self.refuse(
                node, f"parentKeySourceFields has {len(given)} fields, but {hub.name} hashes {parts}."
            )
        return HubFeed(node.text("recordSource"), key)

    def _link_feed(self, node: Node, link: Link) -> LinkFeed:
        source = node.text("recordSource")
        if feed := by_name(source, ((feed.source, feed) for feed in link.feeds)):
            return feed
        if link.managed:
            self.refuse(node, f"its source {source} is not among the linkHubSources of {link.name}.")
        ends = tuple(_end_key(end.hub, None) for end in link.ends)
        return LinkFeed(source, ends, tuple(dependent.source for dependent in link.dependents))

    def _status(self, node: Node, satellite: Satellite) -> Status:
        name = node.text("statusTableName", f"sts_{satellite.parent.name}")
        return Status(
            name=name,
            physical_name=self.stored(name),
            target=self.target,
            managed=satellite.managed,
            rules=satellite.rules,
            satellite=satellite,
            column=self.column(node, "statusFieldName", "record_status"),
            active=node.text("activeStatusValue", "ACTIVE"),
            deleted=node.text("deletedStatusValue", "DELETED"),
            every_load=True,
        )

    def _reference(self, node: Node) -> Reference:
        key, feeds = self._key(node, "naturalKeys")
        if any(len(column) > 1 for feed in feeds for column in feed.key):
            self.refuse(node, "a composite natural key is not supported. Give each part a column.")
        attributes = tuple(map(self._field, node.each("attributes")))
        attribute_fields = tuple(attribute.source for attribute in attributes)
        return Reference(
            **self._common(node),
            key=key,
            attributes=attributes,
            feeds=tuple(
                ReferenceFeed(feed.source, (*(column[0] for column in feed.key), *attribute_fields))
                for feed in feeds
            ),
            mode=self.choice(node, "loadMode", _MODES),
        )


def _key_columns(node: Node, tag: str) -> list[list[Node]]:
    columns: dict[str, list[Node]] = {}
    for entry in node.each(tag):
        columns.setdefault(entry.text("name").casefold(), []).append(entry)
    return list(columns.values())


def _source_fields(node: Node) -> tuple[str, ...]:
    return node.texts("sourceFieldNames/sourceFieldName") or node.texts("sourceFieldName")


def _end_key(hub: Hub, mapping: Node | None) -> KeyFields:
    """The source fields of a hub's business key, as a link or satellite maps them.

    An unmapped column reads the field of its own name. An unmapped composite column reads its parts.
    """
    entries = mapping.each("businessKeySources/businessKeySource") if mapping else []
    mapped = [(entry.text("businessKeyField"), _source_fields(entry)) for entry in entries]
    composite = [
        next((feed.key[position] for feed in hub.feeds if len(feed.key[position]) > 1), ())
        for position in range(len(hub.key))
    ]
    columns = (
        by_name(column.source, mapped) or parts or (column.source,)
        for column, parts in zip(hub.key, composite, strict=True)
    )
    return KeyFields(tuple(columns))


def _admits(rule: Node, name: str, hop_type: int, length: int | None, precision: int | None) -> bool:
    """Whether a rule of a target type mapping applies to a column."""
    for what, size in (("Length", length), ("Precision", precision)):
        least, most = rule.size(f"matchMin{what}"), rule.size(f"matchMax{what}")
        if least is not None and (size is None or size < least):
            return False
        if most is not None and (size is None or size > most):
            return False
    absent = not (rule.flag("matchLengthAbsent") and length)
    return absent and rule.matches_type(hop_type) and rule.matches("matchFieldNamePattern", name)
