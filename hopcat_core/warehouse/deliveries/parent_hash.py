"""The hash key under which a satellite may have stored a delivered row, found without writing anything."""

from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.vault import HubFeed, KeyFields, LinkFeed, OrphanPolicy
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql import keys


def parent_hash(engine: Engine, satellite: Satellite, feed: Feed, policy: OrphanPolicy) -> str:
    """A row that `quarantine` would set aside has the key that `pass` gives it."""
    parent, mapping, recipe = satellite.parent, satellite.feed, satellite.rules.recipe

    def is_kept(hub: Hub, key: KeyFields) -> str:
        """The condition that the policy lets a row keep its key in that hub."""
        hash_ = feed.hash(engine, recipe, key)
        usable = [f"{hash_} IS NOT NULL"]
        if policy not in ("pass", "quarantine"):
            usable += [f"{feed.value(name).sql} IS NOT NULL" for column in key for name in column]
        stored = engine.stored(hub.target.schema, hub.physical) if policy == "sentinel" else None
        if stored and (column := stored.layout.column(hub.hash_key)):
            usable.append(f"{hash_} IN (SELECT {engine.quote(column.name)} FROM {ddl.name_of(engine, hub)})")
        return " AND ".join(usable)

    def end_hash(hub: Hub, key: KeyFields) -> str:
        unknown = keys.ghost_hub_hash(engine, recipe, satellite.rules.unknown, len(hub.key))
        return f"CASE WHEN {is_kept(hub, key)} THEN {feed.hash(engine, recipe, key)} ELSE {unknown} END"

    if isinstance(parent, Hub):
        assert isinstance(mapping, HubFeed)
        replaced = f"{feed.relation} WHERE NOT ({is_kept(parent, mapping.key)})"
        if policy in ("infer", "sentinel") and engine.count(replaced) == 1:  # several are set aside
            return end_hash(parent, mapping.key)
        return feed.hash(engine, recipe, mapping.key)
    assert isinstance(mapping, LinkFeed)
    ends = (end_hash(end.hub, key) for end, key in zip(parent.ends, mapping.ends, strict=True))
    parts = [*(keys.hash_part(engine, recipe, end) for end in ends), *map(feed.part, mapping.dependents)]
    return keys.hash_key(engine, recipe, parts)
