"""A reference table holds its sources' rows as they are now. The first source that has a key wins.

stored          delivered       `mode: replace`    `mode: merge`
NO  Norway      NO  Norge       NO  Norge          NO  Norge
SE  Sweden      DK  Denmark     DK  Denmark        SE  Sweden
                                                   DK  Denmark
"""

from collections.abc import Sequence

from hopcat_core.models.kinds.reference import Reference
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.kinds.quarantine import quarantine
from hopcat_core.warehouse.sql.clauses import aliased, one_per, union


def load(load: Load[Reference]) -> None:
    table, engine, rules = load.table, load.engine, load.table.rules
    columns = Working(load, "k", (field.name for field in table.key + table.attributes))
    key = columns.only(i < len(table.key) for i, _ in enumerate(columns))
    replacing = table.mode == "replace"
    selects = []
    for place, mapping in enumerate(table.feeds):
        feed = load.feed(mapping.source)
        assert feed is not None
        values = columns.put(map(feed.value, mapping.fields))
        values |= {"rs": load.put(rules.record_source, feed.record_source(load.engine)), "place": str(place)}
        load.check(feed.relation)
        values["age"] = f"{len(feed.files)} - {feed.place}"
        keyless = " AND ".join(f"{feed.value(name).sql} IS NULL" for name in mapping.fields[: len(table.key)])
        given = {name: feed.value(name) for name in mapping.fields}
        quarantine(load, rules.quarantine_table, f"{feed.relation} WHERE {keyless}", given, "NULL_KEY", {})
        select = f"SELECT {aliased(values)} FROM {feed.relation} WHERE NOT ({keyless})"
        if replacing and not (table.allow_empty or load.empty or engine.first(select)):
            load.refuse_empty(feed.contract, feed.contract.name)
        selects.append(select)
        if replacing and feed.rejected and not load.empty:
            selects.append(
                _still_there(load, columns, feed.over(feed.rejected), mapping.fields[: len(table.key)], place)
            )
        outranks_others = place < len(table.feeds) - 1 and not (replacing or feed.contract.is_snapshot)
        if outranks_others and not feed.contract.indicator_field:
            selects.append(_given_before(load, columns, feed, place))

    without_repeats = one_per([*columns, "place", "age"], ["rs"], union(selects))
    distinct, _ = engine.scratch(f"SELECT {columns}, rs, place, age FROM {without_repeats} AS a")
    load.refuse_conflicts(distinct, [*key, "place", "age"], key.row(), "Mend the source, or extend the key.")
    row = columns.row() | {rules.record_source: "rs", rules.load_date: engine.literal(load.load_date)}
    rows, count = engine.scratch(load.select(row, f"FROM {one_per(key, ['place', 'age'], distinct)} AS n"))
    where = "" if replacing else load.within(distinct, key.names.values())
    differences = load.differences(rows, count, where, ignore=[rules.load_date])
    load.refuse_if_late(differences.exist)
    if replacing and differences.stale:
        load.refuse_taking_away(rows, list(key.names.values()), "`mode: merge` keeps them.")
    load.replace(rows, differences, where)


def _given_before(load: Load[Reference], columns: Working, feed: Feed, place: int) -> str:
    """The stored rows that a source of changes gave. They still outrank those of the sources after it."""
    source = load.column(load.table.rules.record_source)
    values = columns.stored() | {"rs": source, "place": str(place), "age": str(len(feed.files) + 1)}
    return f"SELECT {aliased(values)} FROM {load.name} WHERE {source} = {feed.record_source(load.engine).sql}"


def _still_there(
    load: Load[Reference], columns: Working, rejected: Feed, key: Sequence[str], place: int
) -> str:
    """The stored rows whose keys the source still has, in rows that were rejected. One without a key may be
    any."""
    given = (rejected.value(name).sql for name in key)
    stored = (load.column(field.name, "t") for field in load.table.key)
    same = " AND ".join(
        f"coalesce({new} = {old}, {new} IS NULL)" for new, old in zip(given, stored, strict=True)
    )
    values = columns.stored() | {"rs": load.column(load.table.rules.record_source), "place": str(place)}
    return f"""SELECT {aliased(values)}, {len(rejected.files) + 1} AS age FROM {load.name} AS t
        WHERE EXISTS (SELECT 1 FROM {rejected.relation} WHERE {same})"""
