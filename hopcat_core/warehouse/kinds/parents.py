"""The hash key by which a link or satellite points at a hub, under the table's orphan policy."""

from dataclasses import dataclass, field

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.vault import HubFeed, KeyFields, LinkFeed, OrphanPolicy, VaultTable
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.journal.writer import Site
from hopcat_core.warehouse.kinds.collisions import refuse_key_collisions
from hopcat_core.warehouse.kinds.new_keys import ghost_row
from hopcat_core.warehouse.kinds.quarantine import quarantine
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, numbered, one_per
from hopcat_core.warehouse.sql.keys import Part
from hopcat_core.warehouse.sql.values import Risk, as_text, convert, refuse_loss


def parent_key(load: Load[VaultTable], satellite: Satellite, feed: Feed) -> "ParentKey":
    if isinstance(satellite.parent, Link) and isinstance(satellite.feed, LinkFeed):
        return link_key(load, satellite.parent, feed, satellite.feed)
    assert isinstance(satellite.parent, Hub) and isinstance(satellite.feed, HubFeed)
    key = ParentKey(load, feed, satellite.orphans)
    key.hash = key.resolve(satellite.parent, satellite.feed.key, optional=False)
    return key


def link_key(load: Load[VaultTable], link: Link, feed: Feed, mapping: LinkFeed) -> "ParentKey":
    engine, recipe, key = load.engine, load.table.rules.recipe, ParentKey(load, feed, link.orphans)
    if link is not load.table:  # a satellite's row needs some key
        keyless = " AND ".join(f"{feed.hashes[recipe, fields]} IS NULL" for fields in mapping.ends)
        key.divert(link, mapping.ends[0], keyless, "NULL_KEY")
    ends = list(zip(link.ends, mapping.ends, strict=True))
    if link.orphans == "quarantine":  # first, so that a row keeps its reason when a parent arrives
        for end, fields in ends:
            key.divert(end.hub, fields, key.lacks_a_part(fields), "NULL_KEY")
    for end, fields in ends:
        key.parts.append(keys.hash_part(engine, recipe, key.resolve(end.hub, fields, optional=True)))
    key.parts += map(feed.part, mapping.dependents)
    key.hash = keys.hash_key(engine, recipe, key.parts)
    return key


@dataclass
class ParentKey:
    load: Load[VaultTable]
    feed: Feed
    policy: OrphanPolicy
    hash: str = ""
    parts: list[Part] = field(default_factory=list)
    """What a link's hash is made of."""
    joins: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)

    @property
    def rows(self) -> str:
        """The feed's rows that are to be loaded, to follow a FROM."""
        return " ".join(
            (self.feed.relation, *self.joins, "WHERE", " AND ".join(self.conditions) or self.load.engine.true)
        )

    def resolve(self, hub: Hub, fields: KeyFields, *, optional: bool) -> str:
        """The hash key for one hub. Where the reference is not `optional`, a row without one is set aside."""
        load, feed, policy = self.load, self.feed, self.policy
        engine, rules = load.engine, load.table.rules
        hash_ = feed.hashes[rules.recipe, fields]
        if HubFeed(feed.contract.name, fields) not in hub.feeds:  # otherwise the hub's own load has looked
            refuse_key_collisions(load, hub, [(feed, fields)])
        names = [name for column in fields for name in column]
        parts = [feed.value(name) for name in names]
        null, missing = f"{hash_} IS NULL", engine.false
        if policy != "pass":
            null = self.lacks_a_part(fields)
            missing = self._missing(hub, hash_, null)
        elif feed.unique.issuperset(names) and all(part.type.kind != "text" for part in parts):
            return hash_  # never NULL

        if policy == "fail":
            shown = keys.identity(engine, rules.recipe, parts)
            if found := engine.first(f"SELECT {shown} FROM {self.rows} AND ({null} OR {missing})"):
                key = personal.shown(found[0], *names)
                raise LoadError(
                    f"{feed.contract.name} has the key ({key}), which {hub.name} does not have, and "
                    "the orphan policy is `fail`. Mend the row, load the hub first, or choose another policy."
                )
            return hash_
        if policy == "quarantine" or (policy == "pass" and not optional):
            if not optional:  # `link_key` has done it for a link
                self.divert(hub, fields, null, "NULL_KEY")
            if policy == "quarantine":
                self.divert(hub, fields, missing, "MISSING_PARENT")
            return hash_
        if policy == "infer":
            self._infer(hub, fields, f"{self.rows} AND {missing}")
        replaced = f"{null} OR {missing}" if policy == "sentinel" else null
        if not optional and engine.count(f"{self.rows} AND ({replaced})") > 1:
            # As versions of the unknown row, unrelated things would contradict each other.
            self.divert(hub, fields, null, "NULL_KEY")
            self.divert(hub, fields, replaced, "MISSING_PARENT")
            return hash_
        unknown = ghost_row(engine, hub, load.read(hub)[1], rules.unknown)
        points_at_hub = not optional or isinstance(load.table, Link)  # a link's satellite points at the link
        if points_at_hub and hub.managed and engine.first(f"SELECT 1 FROM {self.rows} AND ({replaced})"):
            self._add_to(hub, unknown, "")
        return f"CASE WHEN {replaced} THEN {unknown[hub.hash_key]} ELSE {hash_} END"

    def lacks_a_part(self, fields: KeyFields) -> str:
        """The condition that a row has no key, or only a part of one."""
        hash_ = self.feed.hashes[self.load.table.rules.recipe, fields]
        parts = (self.feed.value(name).sql for column in fields for name in column)
        return f"({' OR '.join(f'{value} IS NULL' for value in (hash_, *parts))})"

    def _missing(self, hub: Hub, hash_: str, null: str) -> str:
        """The condition that a row's key is not in the hub."""
        stored = f"t.{self.load.read_column(hub, hub.hash_key).sql}"
        orphans, _ = self.load.engine.scratch(
            f"""SELECT DISTINCT {hash_} AS hk FROM {self.feed.relation}
            LEFT JOIN {self.load.read(hub)[0]} AS t ON {stored} = {hash_} WHERE {stored} IS NULL"""
        )
        self.joins.append(f"LEFT JOIN {orphans} ON {orphans}.hk = {hash_}")
        return f"({orphans}.hk IS NOT NULL AND NOT {null})"

    def divert(self, parent: Hub | Link, fields: KeyFields, condition: str, reason: str) -> None:
        load, feed, rules = self.load, self.feed, self.load.table.rules
        if load.table.kind != "status":  # its satellite keeps them
            hash_ = feed.hashes[rules.recipe, fields]
            details = {
                "parent_table": load.engine.literal(parent.name),
                "policy": load.engine.literal(self.policy.upper()),
                "business_key": as_text(load.engine, feed.value(fields[0][0])),
                "parent_hash": load.engine.hex(hash_, binary=True)
                if rules.recipe.form == "binary"
                else hash_,
                "record_source": load.engine.literal(feed.contract.name),
            }
            rows = f"{self.rows} AND ({condition})"
            quarantine(load, rules.quarantine_table, rows, feed.values, reason, details)
        self.conditions.append(f"NOT ({condition})")

    def _infer(self, hub: Hub, fields: KeyFields, rows: str) -> None:
        engine, feed, rules = self.load.engine, self.feed, hub.rules
        if not engine.first(f"SELECT 1 FROM {rows}"):
            return
        if not (hub.managed and hub.allow_inferred):
            raise LoadError(
                f"{feed.contract.name} has keys that {hub.name} lacks, and it takes no inferred rows."
            )
        values = []
        for column, value in zip(hub.key, feed.stored_key(engine, rules.recipe, fields), strict=True):
            stored = self.load.read_column(hub, column.name)
            sql, loss = convert(engine, value, stored.type)
            if loss:
                refuse_loss(
                    engine, feed.relation, [Risk(value, loss, f"{stored.label}, {stored.type}.", True)]
                )
            values.append(sql)
        key = numbered("k", values)
        inferred = f"(SELECT {aliased(key)}, {feed.hashes[rules.recipe, fields]} AS hk FROM {rows})"
        row = dict(zip((column.name for column in hub.key), key, strict=True))
        row |= {hub.hash_key: "n.hk", rules.record_source: engine.literal(rules.inferred_source)}
        row |= {rules.inferred_flag: engine.true} if rules.inferred_flag else {}
        self._add_to(hub, row, f"FROM {one_per(['hk'], key, inferred)} AS n")

    def _add_to(self, hub: Hub, row: dict[str, str], source: str) -> None:
        """Give the hub the rows that it lacks, during the load of this link or satellite."""
        load, (name, layout) = self.load, self.load.read(hub)
        row = {hub.rules.load_date: load.engine.literal(load.load_date), **row}
        if hub.target.cycle_column and load.cycle is not None:
            row[hub.target.cycle_column] = str(load.cycle)
        values = {load.read_column(hub, column).sql: sql for column, sql in row.items()}
        hash_key = load.read_column(hub, hub.hash_key).sql
        known = f"SELECT 1 FROM {name} AS t WHERE t.{hash_key} = {row[hub.hash_key]}"
        new = f"SELECT {aliased(values)} {source} WHERE NOT EXISTS ({known})"
        load.engine.exclusive()
        if load.engine.first(new):
            names = [column.name for column in map(layout.column, row) if column]
            load.writer.grow(Site(hub, layout), names, new, load.load_date)
