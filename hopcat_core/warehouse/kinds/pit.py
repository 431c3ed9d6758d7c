"""A point-in-time table crosses every key with every snapshot, and points at each satellite's row as of then.

satellite            key    snapshot         pointer
1  Oslo  (day 1)     1      end of day 1     day 1
1  Rome  (day 3)     1      end of day 2     day 1
2  Bern  (day 3)     1      end of day 3     day 3
                     2      end of day 1     NULL
                     2      end of day 2     NULL
                     2      end of day 3     day 3
"""

from datetime import date, datetime, timedelta

from hopcat_core.models.kinds.pit import Pit
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.kinds.growth import Growth
from hopcat_core.warehouse.sql.clauses import layered, over, union


def load(load: Load[Pit]) -> None:
    table, engine, parent = load.table, load.engine, load.table.parent
    growth = Growth(load, [parent, *table.satellites])
    start = table.start if isinstance(table.start, date) else _first_day(load)
    stored_key, stored_moment = load.column(parent.hash_key, "t"), load.column(table.snapshot, "t")
    extremes = f"SELECT min({stored_moment}), max({stored_moment}) FROM {load.name} AS t"
    span = engine.first(extremes) if growth.is_known else None
    end = load.load_date.date() - timedelta(table.horizon_days)
    if span:  # a late row reaches every snapshot that is stored
        end = max(end, date(*span[1].timetuple()[:3]))
    end = table.end or end
    if start is None or start > end:
        load.sync(load.select({}, f"WHERE {engine.false}"))
        return

    # Only new snapshots, those that late rows reach, and new keys are built again.
    stale, new_keys = engine.true, ""
    if span:
        stale = f"({{0}} NOT BETWEEN {engine.literal(span[0])} AND {engine.literal(span[1])}"
        for grown, rows in growth.grown.items():
            if grown is parent:
                new_keys, _ = engine.scratch(f"SELECT DISTINCT {_hash(load, parent)} AS hk FROM {rows}")
            elif earliest := engine.first(f"SELECT min({_dated(load, grown)}) FROM {rows}"):
                stale += f" OR {{0}} >= {engine.literal(earliest[0])}"
        stale += ")"
    snapshots = _snapshots(engine, table, start, end)
    every_key = f"(SELECT DISTINCT {_hash(load, parent)} AS hk FROM {load.read(parent)[0]})"
    parts = [(every_key, stale.format("t"))]
    if new_keys:
        parts.append((new_keys, f"NOT {stale.format('t')}"))
    grid = union(
        f"SELECT hk, t FROM {keys} AS p CROSS JOIN (SELECT t FROM {snapshots} AS d WHERE {when}) AS d"
        for keys, when in parts
    )

    row, joins = {parent.hash_key: "g.hk", table.snapshot: "g.t"}, ""
    for i, satellite in enumerate(table.satellites):
        loads = f"""(SELECT DISTINCT {_hash(load, satellite)} AS hk, {_dated(load, satellite)} AS t
            FROM {load.read(satellite)[0]})"""
        spans = layered(
            loads, {"until": f"coalesce(lead(t) {over(['hk'], 't')}, {engine.literal(datetime.max)})"}
        )
        joins += f"\nLEFT JOIN {spans} AS s{i} ON s{i}.hk = g.hk AND s{i}.t <= g.t AND g.t < s{i}.until"
        row[satellite.physical + table.pointer_suffix] = f"s{i}.t"
    rebuilt = stale.format(stored_moment)
    if new_keys:
        rebuilt += f" OR {stored_key} IN (SELECT hk FROM {new_keys})"
    select = load.select(row, f"FROM {grid} AS g{joins}\nWHERE g.hk IS NOT NULL")
    load.sync(select, f"({rebuilt})")


def _hash(load: Load[Pit], of: VaultTable) -> str:
    return load.read_column(of, load.table.parent.hash_key).sql


def _dated(load: Load[Pit], of: VaultTable) -> str:
    return load.read_column(of, of.rules.load_date).sql


def _snapshots(engine: Engine, table: Pit, start: date, end: date) -> str:
    """A relation of the snapshots' moments, `t`. Weeks start on Monday."""
    day = engine.plus(engine.literal(datetime.combine(start, datetime.min.time())), "n", "day")
    period = engine.plus(day, "1", "day") if table.anchor == "end" else day
    moment = engine.plus(period, "-1000000", "microsecond") if table.anchor == "end" else day
    part = {"weekly": "isodow", "monthly": "day"}.get(table.cadence)
    starts_period = f"{engine.date_part(part, period)} = 1" if part else engine.true
    return f"(SELECT {moment} AS t FROM {engine.numbers((end - start).days + 1)} WHERE {starts_period})"


def _first_day(load: Load[Pit]) -> date | None:
    table = load.table
    firsts = union(
        f"SELECT min({_dated(load, origin)}) AS t FROM {load.read(origin)[0]}"
        for origin in ((table.parent,) if table.start == "parent" else table.satellites)
    )
    rehearsed = (load.load_date - timedelta(table.horizon_days),)  # a rehearsal's queries return nothing
    (first,) = load.engine.first(f"SELECT min(t) FROM {firsts} AS f") or rehearsed
    return first.date() if first else None
