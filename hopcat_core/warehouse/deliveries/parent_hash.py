"""The hash key under which a satellite may have stored a delivered row, found without writing anything."""

from hopcat_core.base.sql import quote
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.vault import HubFeed, KeyFields, LinkFeed, OrphanPolicy
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql import keys


def parent_hash(engine: Engine, satellite: Satellite, feed: Feed, policy: OrphanPolicy) -> str:
    """A row that `quarantine` would set aside has the key that `pass` gives it."""
    parent, mapping, recipe = satellite.parent, satellite.feed, satellite.rules.recipe
    if isinstance(mapping, HubFeed):
        return feed.hash(engine, recipe, mapping.key)
    assert isinstance(parent, Link) and isinstance(mapping, LinkFeed)

    def end_hash(hub: Hub, key: KeyFields) -> str:
        rules = parent.rules
        hash_ = feed.hash(engine, rules.recipe, key)
        usable = [f"{hash_} IS NOT NULL"]
        if policy not in ("pass", "quarantine"):
            usable += [f"{feed.value(name).sql} IS NOT NULL" for column in key for name in column]
        stored = engine.stored(hub.target.schema, hub.physical) if policy == "sentinel" else None
        if stored and (column := stored.layout.column(hub.hash_key)):
            usable.append(f"{hash_} IN (SELECT {quote(column.name)} FROM {ddl.name_of(engine, hub)})")
        unknown = keys.ghost_hub_hash(engine, rules.recipe, rules.unknown, len(hub.key))
        return f"CASE WHEN {' AND '.join(usable)} THEN {hash_} ELSE {unknown} END"

    ends = (end_hash(end.hub, key) for end, key in zip(parent.ends, mapping.ends, strict=True))
    parts = [*(keys.hash_part(engine, recipe, end) for end in ends), *map(feed.part, mapping.dependents)]
    return keys.hash_key(engine, recipe, parts)
