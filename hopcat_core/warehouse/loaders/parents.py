"""The hash key by which a link or satellite points at a hub, under the table's orphan policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal, quote, quote_all
from hopcat_core.models.vault import (
    Hub,
    HubFeed,
    KeyFields,
    Link,
    LinkFeed,
    OrphanPolicy,
    Satellite,
    VaultTable,
)
from hopcat_core.warehouse import keys
from hopcat_core.warehouse.feed import Feed
from hopcat_core.warehouse.keys import Part
from hopcat_core.warehouse.load import Load, aliased, numbered, one_per
from hopcat_core.warehouse.loaders import vault
from hopcat_core.warehouse.loaders.quarantine import quarantine
from hopcat_core.warehouse.values import Risk, as_text, convert, refuse_loss


@dataclass
class ParentKey:
    feed: Feed
    hash: str = ""
    parts: list[Part] = field(default_factory=list)
    """What a link's hash is made of."""
    joins: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)

    @property
    def rows(self) -> str:
        """The feed's rows that are to be loaded, to follow a FROM."""
        return " ".join((self.feed.relation, *self.joins, "WHERE", " AND ".join(self.conditions) or "TRUE"))


def parent_key(load: Load[VaultTable], satellite: Satellite, feed: Feed) -> ParentKey:
    if isinstance(satellite.parent, Link) and isinstance(satellite.feed, LinkFeed):
        return link_key(load, satellite.parent, feed, satellite.feed, satellite.parent.orphans)
    assert isinstance(satellite.parent, Hub) and isinstance(satellite.feed, HubFeed)
    key = ParentKey(feed)
    key.hash = _hub_hash(load, key, satellite.parent, satellite.feed.key, satellite.orphans, optional=False)
    return key


def link_key(
    load: Load[VaultTable], link: Link, feed: Feed, mapping: LinkFeed, policy: OrphanPolicy
) -> ParentKey:
    engine, recipe, key = load.engine, load.table.rules.recipe, ParentKey(feed)
    hashes = [feed.hashes[recipe, fields] for fields in mapping.ends]
    if link is not load.table:  # a satellite's row needs some key; a link's own would say nothing
        _divert(
            load,
            key,
            link,
            mapping.ends[0],
            " AND ".join(f"{each} IS NULL" for each in hashes),
            "NULL_KEY",
            policy,
        )
    for end, fields in zip(link.ends, mapping.ends, strict=True):
        key.parts.append(
            keys.hash_part(engine, recipe, _hub_hash(load, key, end.hub, fields, policy, optional=True))
        )
    key.parts += map(feed.part, mapping.dependents)
    key.hash = keys.hash_key(engine, recipe, key.parts)
    return key


def _hub_hash(
    load: Load[VaultTable],
    key: ParentKey,
    hub: Hub,
    fields: KeyFields,
    policy: OrphanPolicy,
    *,
    optional: bool,
) -> str:
    engine, feed, rules = load.engine, key.feed, load.table.rules
    hash_ = feed.hashes[rules.recipe, fields]
    if HubFeed(feed.record.name, fields) not in hub.feeds:
        vault.refuse_key_collisions(load, hub, [(feed, fields)])
    parts = [name for column in fields for name in column]
    never_null = bool(feed.unique) and all(
        name in feed.unique and feed.value(name).type.kind != "text" for name in parts
    )
    null = (
        f"({hash_} IS NULL"
        + "".join(f" OR {feed.value(name).sql} IS NULL" for name in parts if policy != "pass")
        + ")"
    )
    if policy == "pass" and never_null:
        return hash_
    missing = "FALSE"
    if policy != "pass":
        name, layout = load.read(hub)
        stored = quote("t", (layout.column(hub.hash_key) or hub).name)
        orphans, _ = engine.scratch(
            f"SELECT DISTINCT {hash_} AS hk FROM {feed.relation} LEFT JOIN {name} AS t ON {stored} = {hash_} "
            f"WHERE {stored} IS NULL AND NOT {null}"
        )
        key.joins.append(f"LEFT JOIN {orphans} ON {orphans}.hk = {hash_}")
        missing = f"({orphans}.hk IS NOT NULL AND NOT {null})"

    if policy == "fail":
        shown = keys.identity(engine, rules.recipe, [feed.value(name) for name in parts])
        if found := engine.first(f"SELECT {shown} FROM {key.rows} AND ({null} OR {missing})"):
            raise LoadError(
                f"{feed.record.name} has the key ({found[0]}), which {hub.name} does not have, and the orphan "
                "policy is `fail`. Load the hub's row first, or choose another policy."
            )
        return hash_
    if policy == "quarantine" or (policy == "pass" and not optional):
        _divert(load, key, hub, fields, null, "NULL_KEY", policy)
        if policy == "quarantine":
            _divert(load, key, hub, fields, missing, "MISSING_PARENT", policy)
        return hash_
    if policy == "infer":
        _infer(load, key, hub, fields, missing)
    replaced = f"{null} OR {missing}" if policy == "sentinel" else null
    unknown = keys.ghost_hub_hash(engine, rules.recipe, rules.unknown, len(hub.key))
    if hub.managed and engine.first(f"SELECT 1 FROM {key.rows} AND ({replaced})"):
        _add_to_hub(load, hub, vault.ghost_row(engine, hub, load.read(hub)[1], rules.unknown), "")
    return f"CASE WHEN {replaced} THEN {unknown} ELSE {hash_} END"


def _divert(
    load: Load[VaultTable],
    key: ParentKey,
    parent: Hub | Link,
    fields: KeyFields,
    condition: str,
    reason: str,
    policy: str,
) -> None:
    feed, rules = key.feed, load.table.rules
    if load.table.kind != "status":  # its satellite keeps them
        hash_ = feed.hashes[rules.recipe, fields]
        details = {
            "parent_table": literal(parent.name),
            "policy": literal(policy.upper()),
            "business_key": as_text(load.engine, feed.value(fields[0][0])),
            "parent_hash": load.engine.hex(hash_, binary=True) if rules.recipe.form == "binary" else hash_,
            "record_source": literal(feed.record.name),
        }
        quarantine(load, rules.quarantine_table, f"{key.rows} AND {condition}", feed.values, reason, details)
    key.conditions.append(f"NOT ({condition})")


def _infer(load: Load[VaultTable], key: ParentKey, hub: Hub, fields: KeyFields, missing: str) -> None:
    engine, feed, rules = load.engine, key.feed, hub.rules
    rows = f"{key.rows} AND {missing}"
    if not engine.first(f"SELECT 1 FROM {rows}"):
        return
    if not (hub.managed and hub.allow_inferred):
        raise LoadError(
            f"{feed.record.name} has keys that {hub.name} lacks, and that hub takes no inferred rows."
        )
    layout = load.read(hub)[1]
    values, risks = [], []
    for column, value in zip(hub.key, feed.stored_key(engine, rules.recipe, fields), strict=True):
        type_ = (layout.column(column.name) or value).type
        sql, loss = convert(engine, value, type_)
        values.append(sql)
        risks += [Risk(value, loss, f"{hub.name}.{column.name}, which is {type_}.", raises=True)] * bool(loss)
    refuse_loss(engine, feed.relation, risks)
    named = numbered("k", values)
    inferred = (
        f"(SELECT {aliased(named)}, {feed.hashes[load.table.rules.recipe, fields]} AS hk FROM {rows}) AS a"
    )
    row = dict(zip((column.name for column in hub.key), named, strict=True))
    row |= {hub.hash_key: "n.hk", rules.record_source: literal(rules.inferred_source)}
    row |= {rules.inferred_flag: "TRUE"} if rules.inferred_flag else {}
    _add_to_hub(load, hub, row, f"FROM {one_per(['hk'], named, inferred)} AS n")


def _add_to_hub(load: Load[VaultTable], hub: Hub, row: dict[str, str], source: str) -> None:
    """The one place where a load writes a table other than its own or the quarantine."""
    name, layout = load.read(hub)
    row = {hub.rules.load_date: literal(load.load_date), **row}
    columns: Sequence[str] = [(layout.column(each) or hub).name for each in row]
    hash_ = quote("t", columns[list(row).index(hub.hash_key)])
    load.engine.exclusive()
    absent = f"NOT EXISTS (SELECT 1 FROM {name} AS t WHERE {hash_} = {row[hub.hash_key]})"
    if load.engine.first(f"SELECT 1 {source} WHERE {absent}"):
        insert = f"INSERT INTO {name} ({quote_all(columns)})\nSELECT {', '.join(row.values())} {source} WHERE {absent}"
        load.states.grow(load.engine, name, insert, load.load_date)
