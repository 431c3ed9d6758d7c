"""A status table over a feed of operations: a key is deleted by a row that says so, and active by any other.

    delivered              added
    1  seq 7  update       1  DELETED  (day 2 + 1 µs)
    1  seq 8  delete       1  ACTIVE   (day 2 + 2 µs)
    1  seq 9  insert

A `Memory` holds each key's last place in the order, so that an operation which comes again changes nothing.
"""

from hopcat_core.base.layout import Column
from hopcat_core.models.kinds.status import Status
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.kinds.history import History
from hopcat_core.warehouse.kinds.memory import Memory
from hopcat_core.warehouse.kinds.payload import order_spans_loads
from hopcat_core.warehouse.sql.clauses import aliased, layered, numbered, one_per, over, union
from hopcat_core.warehouse.sql.values import as_text, for_sql


def load(load: Load[Status], history: History) -> None:
    table, engine, feed, grain = load.table, load.engine, history.feed, history.grain
    satellite, key = table.satellite, grain.grouping()
    fields = for_sql(engine, feed.relation, map(feed.value, satellite.order_by))
    order = numbered("o", (engine.sortable(value.sql, value.type) for value in fields))
    shown = numbered("x", (as_text(engine, feed.value(name)) for name in satellite.grain_fields))
    deleted, active = map(engine.literal, (table.deleted, table.active))
    status = f"CASE WHEN {feed.deletes} THEN {deleted} ELSE {active} END"
    values = history.values | order | shown | {"place": feed.place, "status": status}
    delivered = f"(SELECT {aliased(values)} FROM {history.parent.rows})"
    distinct = one_per([*key, *order, "place", "status"], values, delivered)
    events, _ = engine.scratch(f"SELECT {', '.join(values)} FROM {distinct} AS e")
    advice = f"Name the field that orders them: `hopcat catalog set {feed.contract.name} --cursor FIELD`."
    load.refuse_conflicts(
        events, [*key, *order, "place"], dict(zip(satellite.grain_fields, shown, strict=True)), advice
    )

    terms = ["place", *(f"{alias} NULLS FIRST" for alias in order)]
    if order_spans_loads(satellite, feed.contract):
        terms = [*terms[1:], "place"]
        columns = grain.columns() | {
            alias: Column(f"hopcat_{alias}", value.type) for alias, value in zip(order, fields, strict=True)
        }
        events = _unheard(load, history, Memory(load, columns, satellite.order_by), events, list(order))

    known = load.among(satellite.parent.hash_key, f"SELECT g0 FROM {events}", feed.count)
    latest = (
        f"(SELECT * FROM {history.stored(known, {'status': load.column(table.column)})} AS c WHERE back = 1)"
    )
    in_order = over(key, *terms)
    steps = layered(events, {"step": f"row_number() {in_order} - 1", "before": f"lag(status) {in_order}"})
    row = grain.row("e.{}") | history.source.row("e.{}")
    row |= {table.column: "e.status", table.rules.load_date: history.moment("e.step")}
    new = load.select(
        row,
        f"""FROM {steps} AS e LEFT JOIN {latest} AS c ON {grain.join("e", "c")}
        WHERE e.status IS DISTINCT FROM coalesce(e.before, c.status)""",
    )
    load.refuse_if_late(new)
    load.append(new)


def _unheard(load: Load[Status], history: History, memory: Memory, events: str, order: list[str]) -> str:
    """The events that come after their key's last known one. The memory then has the new last."""
    grain, engine, listed = history.grain, load.engine, ", ".join(order)
    both = union(
        [
            f"SELECT {grain}, {listed}, 1 AS is_known FROM {memory.rows} AS m",
            f"SELECT {grain}, {listed}, 0 FROM {events}",
        ]
    )
    latest_first = [*(f"{alias} DESC NULLS LAST" for alias in order), "is_known DESC"]
    known_since = f"max(is_known) {over(grain.grouping(), *latest_first)}"
    later = f"(SELECT * FROM {layered(both, {'is_old': known_since})} AS e WHERE is_old = 0)"
    same = " AND ".join(f"e.{alias} IS NOT DISTINCT FROM n.{alias}" for alias in order)
    unheard, count = engine.scratch(
        f"""SELECT * FROM {events} AS e
        WHERE EXISTS (SELECT 1 FROM {later} AS n WHERE {grain.join("e", "n")} AND {same})"""
    )
    if count:
        keys = f"(SELECT {aliased(numbered('k', grain))} FROM {unheard})"
        memory.replace(
            one_per(grain.grouping(), latest_first[:-1], unheard), load.within(keys, grain.names.values())
        )
    return unheard
