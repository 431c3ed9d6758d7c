"""A link gets each combination of hub keys once."""

from hopcat_core.models.vault import Link, key_fields
from hopcat_core.warehouse import keys
from hopcat_core.warehouse.load import Load, aliased, numbered
from hopcat_core.warehouse.loaders import vault
from hopcat_core.warehouse.loaders.parents import link_key
from hopcat_core.warehouse.values import Value


def load(load: Load[Link]) -> None:
    link, engine, recipe = load.table, load.engine, load.table.rules.recipe
    feeds = [(feed, each) for each in link.feeds if (feed := load.feed(each.source))]
    names = [*(end.column for end in link.ends), *(field.name for field in link.dependents)]
    selects, can_collide = [], False
    for place, (feed, each) in enumerate(feeds):
        key = link_key(load, link, feed, each, link.orphans)
        ends = [part.value.sql for part in key.parts[: len(link.ends)]]
        dependents = (
            load.put(f.name, feed.value(name))
            for f, name in zip(link.dependents, each.dependents, strict=True)
        )
        values = numbered("k", (*ends, *dependents))
        values |= {
            "hk": key.hash,
            "rs": load.put(link.rules.record_source, feed.record_source),
            "place": str(place),
        }
        load.check(feed.relation)
        selects.append(f"SELECT {aliased(values)} FROM {key.rows}")
        can_collide |= keys.can_collide(recipe, key.parts)

    if can_collide:
        rows, _ = engine.scratch("\nUNION ALL\n".join(selects))
        selects = [f"SELECT * FROM {rows}"]
        values_ = [Value(f"k{i}", load.stored(name).type) for i, name in enumerate(names)]
        arriving = f"SELECT hk, {keys.identity(engine, recipe, values_)} AS stored, '' AS parts FROM {rows}"
        vault.refuse_collisions(load, link, names, [arriving])
    feed, each = feeds[0]
    vault.append_new_keys(
        load,
        selects,
        count=sum(feed.count for feed, _ in feeds),
        unique=len(feeds) == 1 and link.orphans == "pass" and feed.is_unique(recipe, key_fields(each)),
        columns={name: f"k{i}" for i, name in enumerate(names)},
    )
