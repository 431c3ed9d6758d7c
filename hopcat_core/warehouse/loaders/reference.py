"""A reference table holds its sources' rows as they are now. Of several sources, the first with a key wins."""

from hopcat_core.base.sql import literal
from hopcat_core.models.vault import Reference
from hopcat_core.sources import DELIVERY
from hopcat_core.warehouse.load import Load, aliased, numbered, one_per


def load(load: Load[Reference]) -> None:
    table, engine, rules = load.table, load.engine, load.table.rules
    names = numbered("k", (each.name for each in table.key)) | numbered(
        "a", (each.name for each in table.attributes)
    )
    key = list(names)[: len(table.key)]
    selects = []
    for place, each in enumerate(table.feeds):
        feed = load.feed(each.source)
        assert feed is not None
        values = {
            a: load.put(name, feed.value(field))
            for (a, name), field in zip(names.items(), each.fields, strict=True)
        }
        values |= {"rs": load.put(rules.record_source, feed.record_source), "place": str(place), "age": "0"}
        load.check(feed.relation)
        where = ""
        if feed.deliveries:
            ages = " ".join(
                f"WHEN {literal(name)} THEN {i}" for i, name in enumerate(reversed(feed.deliveries))
            )
            values["age"] = f"CASE {feed.value(DELIVERY).sql} {ages} END"
            where = f" WHERE {values['age']} = 0" * (table.mode == "replace")
        selects.append(f"SELECT {aliased(values)} FROM {feed.relation}{where}")
        losing = table.mode == "replace" and not table.allow_empty and not load.empty and not engine.dry
        if losing and not engine.first(selects[-1]):
            load.refuse_empty(feed.record.name)

    arriving = "(" + "\nUNION ALL\n".join(selects) + ") AS a"
    distinct, _ = engine.scratch(
        f"SELECT {', '.join(names)}, rs, place, age FROM {one_per([*names, 'place', 'age'], ['rs'], arriving)} AS a"
    )
    load.refuse_conflicts(
        distinct, [*key, "place", "age"], {names[k]: k for k in key}, "Mend the source, or extend the key."
    )
    row = {name: alias for alias, name in names.items()} | {
        rules.record_source: "rs",
        rules.load_date: literal(load.load_date),
    }
    rows, count = engine.scratch(load.select(row, f"FROM {one_per(key, ['place', 'age'], distinct)} AS n"))
    where = load.within(distinct, [each.name for each in table.key]) if table.mode == "merge" else ""
    differences = load.differences(rows, count, where, ignore=[rules.load_date])
    load.refuse_if_late(any(differences))
    load.replace(rows, differences, where)
