"""A link gets each combination of hub keys once.

stored                         delivered              added
order 7, customer 1 (day 1)    order 7, customer 2    order 7, customer 2 (day 2)
order 8, customer 1 (day 1)    order 8, customer 1

It stores the hubs' hash keys, not the keys. No row ends: an effectivity satellite says which holds now.
"""

from hopcat_core.models.kinds.link import Link
from hopcat_core.models.vault import key_fields
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.collisions import refuse_collisions
from hopcat_core.warehouse.kinds.new_keys import Arrivals, append_new_keys
from hopcat_core.warehouse.kinds.parents import link_key
from hopcat_core.warehouse.kinds.respelled import refuse_respelled_dependents
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased


def load(load: Load[Link]) -> None:
    link, recipe = load.table, load.table.rules.recipe
    names = [*(end.column for end in link.ends), *(field.name for field in link.dependents)]
    key = Working(load, "k", names)
    feeds = filter(None, map(load.feed, link.sources))
    if load.state.facts and all(feed.changes and not feed.count for feed in feeds):
        return
    arrivals, can_collide = [], False
    for mapping in link.feeds:
        if feed := load.feed(mapping.source):
            parent = link_key(load, link, feed, mapping)
            values = key.put(part.value for part in parent.parts)
            values |= {
                "hk": parent.hash,
                "rs": load.put(link.rules.record_source, feed.record_source(load.engine)),
            }
            load.check(feed.relation)
            refuse_respelled_dependents(load, mapping, parent)
            unique = link.orphans == "pass" and feed.is_unique(recipe, key_fields(mapping))
            arrivals.append(Arrivals(values, parent.rows, feed.count, unique))
            can_collide |= keys.can_collide(recipe, parent.parts)
    if can_collide:
        for i, arriving in enumerate(arrivals):  # kept, so that they are hashed once
            rows, _ = load.engine.scratch(f"SELECT {aliased(arriving.values)} FROM {arriving.rows}")
            arrivals[i] = arriving._replace(values={name: name for name in arriving.values}, rows=rows)
        stored = keys.identity(load.engine, recipe, key.values())
        selects = [f"SELECT hk, {stored} AS stored, '' AS parts FROM {hashed.rows}" for hashed in arrivals]
        refuse_collisions(load, link, names, selects)
    append_new_keys(load, key, arrivals)
