"""A hub gets each key once, from the first source that delivers it."""

from hopcat_core.base.sql import literal
from hopcat_core.models.vault import Hub, key_fields
from hopcat_core.warehouse.load import Load, aliased, numbered
from hopcat_core.warehouse.loaders import vault


def load(load: Load[Hub]) -> None:
    hub, rules = load.table, load.table.rules
    feeds = [(feed, each) for each in hub.feeds if (feed := load.feed(each.source))]
    selects = []
    for place, (feed, each) in enumerate(feeds):
        hash_ = feed.hashes[rules.recipe, each.key]
        stored = feed.stored_key(load.engine, rules.recipe, each.key)
        values = numbered(
            "k", (load.put(column.name, value) for column, value in zip(hub.key, stored, strict=True))
        )
        values |= {"hk": hash_, "rs": load.put(rules.record_source, feed.record_source), "place": str(place)}
        load.check(feed.relation)
        unique = feed.is_unique(rules.recipe, key_fields(each))
        selects.append(
            f"SELECT {'DISTINCT ' * (not unique)}{aliased(values)} FROM {feed.relation} WHERE {hash_} IS NOT NULL"
        )
    vault.refuse_key_collisions(load, hub, [(feed, each.key) for feed, each in feeds])

    columns = {column.name: f"k{i}" for i, column in enumerate(hub.key)}
    vault.append_new_keys(
        load,
        selects,
        count=sum(feed.count for feed, _ in feeds),
        unique=len(feeds) == 1 and unique,
        columns=columns,
        constants={rules.inferred_flag: literal(False)} if rules.inferred_flag else {},
    )
