"""A hub gets each key once, from the first source that delivers it.

stored            crm delivers    shop delivers    added
1  crm (day 1)    1               2                2  crm  (day 2)
                  2               3                3  shop (day 2)

Each row also has the hash key of its key. A key that leaves its sources stays.
"""

from dataclasses import replace

from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.vault import key_fields
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.collisions import refuse_key_collisions
from hopcat_core.warehouse.kinds.new_keys import Arrivals, append_new_keys
from hopcat_core.warehouse.kinds.respelled import Keys, refuse_respelled_keys, without_prefix


def load(load: Load[Hub]) -> None:
    hub, recipe = load.table, load.table.rules.recipe
    key = Working(load, "k", (column.name for column in hub.key))
    feeds = [(feed, mapping) for mapping in hub.feeds if (feed := load.feed(mapping.source))]
    if load.state.facts and all(feed.changes and not feed.count for feed, _ in feeds):
        return
    stored = Keys(
        load.name, [load.read_column(hub, column.name) for column in hub.key], load.column(hub.hash_key)
    )
    arrivals = []
    for feed, mapping in feeds:
        hash_ = feed.hashes[recipe, mapping.key]
        delivered = feed.stored_key(load.engine, recipe, mapping.key)
        values = key.put(delivered)
        values |= {"hk": hash_, "rs": load.put(hub.rules.record_source, feed.record_source(load.engine))}
        load.check(feed.relation)
        labels = [f"{feed.contract.name}.{column[0]}" for column in mapping.key]
        bare = feed.stored_key(load.engine, recipe, replace(mapping.key, prefix=""))
        earlier = without_prefix(load.engine, stored, mapping.key.prefix)
        refuse_respelled_keys(load, labels, Keys(feed.relation, bare, hash_), earlier)
        rows = f"{feed.relation} WHERE {hash_} IS NOT NULL"
        arrivals.append(Arrivals(values, rows, feed.count, feed.is_unique(recipe, key_fields(mapping))))
    refuse_key_collisions(load, hub, [(feed, mapping.key) for feed, mapping in feeds])
    append_new_keys(load, key, arrivals)
