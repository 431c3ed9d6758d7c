"""A hub gets each key once, from the first source that delivers it."""

from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.vault import key_fields
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.collisions import refuse_key_collisions
from hopcat_core.warehouse.kinds.new_keys import Arrivals, append_new_keys
from hopcat_core.warehouse.kinds.respelled import refuse_respelled_keys


def load(load: Load[Hub]) -> None:
    hub, recipe = load.table, load.table.rules.recipe
    key = Working(load, "k", (column.name for column in hub.key))
    feeds = [(feed, each) for each in hub.feeds if (feed := load.feed(each.source))]
    arrivals = []
    for feed, each in feeds:
        hash_ = feed.hashes[recipe, each.key]
        values = key.put(feed.stored_key(load.engine, recipe, each.key))
        values |= {"hk": hash_, "rs": load.put(hub.rules.record_source, feed.record_source)}
        load.check(feed.relation)
        rows = f"{feed.relation} WHERE {hash_} IS NOT NULL"
        arrivals.append(Arrivals(values, rows, feed.count, feed.is_unique(recipe, key_fields(each))))
    keyed = [(feed, each.key) for feed, each in feeds]
    refuse_respelled_keys(load, keyed)
    refuse_key_collisions(load, hub, keyed)
    append_new_keys(load, key, arrivals)
