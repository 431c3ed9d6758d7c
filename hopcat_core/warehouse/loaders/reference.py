"""A reference table holds its sources' rows as they are now. The first source that has a key wins."""

from hopcat_core.base.sql import literal
from hopcat_core.models.vault import Reference
from hopcat_core.sources import DELIVERY
from hopcat_core.warehouse.load import Load
from hopcat_core.warehouse.working import Working, aliased, one_per, union


def load(load: Load[Reference]) -> None:
    table, engine, rules = load.table, load.engine, load.table.rules
    columns = Working(load, "k", (each.name for each in table.key + table.attributes))
    key = columns.only(i < len(table.key) for i, _ in enumerate(columns))
    replacing = table.mode == "replace"
    selects = []
    for place, each in enumerate(table.feeds):
        feed = load.feed(each.source)
        assert feed is not None
        values = columns.put(map(feed.value, each.fields))
        values |= {"rs": load.put(rules.record_source, feed.record_source), "place": str(place), "age": "0"}
        load.check(feed.relation)
        if feed.deliveries:
            ages = (f"WHEN {literal(name)} THEN {i}" for i, name in enumerate(reversed(feed.deliveries)))
            values["age"] = f"CASE {feed.value(DELIVERY).sql} {' '.join(ages)} END"
        select = f"SELECT {aliased(values)} FROM {feed.relation}" + f" WHERE {values['age']} = 0" * replacing
        if replacing and not (table.allow_empty or load.empty or engine.dry or engine.first(select)):
            load.refuse_empty(feed.record.name)
        selects.append(select)

    without_repeats = one_per([*columns, "place", "age"], ["rs"], union(selects))
    distinct, _ = engine.scratch(f"SELECT {columns}, rs, place, age FROM {without_repeats} AS a")
    load.refuse_conflicts(distinct, [*key, "place", "age"], key.row(), "Mend the source, or extend the key.")
    row = columns.row() | {rules.record_source: "rs", rules.load_date: literal(load.load_date)}
    rows, count = engine.scratch(load.select(row, f"FROM {one_per(key, ['place', 'age'], distinct)} AS n"))
    where = "" if replacing else load.within(distinct, key.names.values())
    differences = load.differences(rows, count, where, ignore=[rules.load_date])
    load.refuse_if_late(any(differences))
    load.replace(rows, differences, where)
