"""Crosses every key with every snapshot, and points at each satellite's row as of then."""

from datetime import date, datetime, timedelta

from hopcat_core.base.sql import literal
from hopcat_core.models.business import Pit
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.load import Load
from hopcat_core.warehouse.loaders.marks import Marks


def load(load: Load[Pit]) -> None:
    table, engine, parent = load.table, load.engine, load.table.parent
    marks = Marks(load, [parent, *table.satellites])
    start = table.start if isinstance(table.start, date) else _first_day(load)
    end = table.end or load.load_date.date() - timedelta(table.horizon_days)
    if start is None or start > end:
        return
    day = engine.plus(literal(datetime.combine(start, datetime.min.time())), "n", "day")
    edge = engine.plus(day, "1", "day") if table.anchor == "end" else day  # the day on which a period starts
    cadence = {
        "daily": "TRUE",
        "weekly": f"{engine.date_part('isodow', edge)} = 1",
        "monthly": f"{engine.date_part('day', edge)} = 1",
    }
    moment = engine.plus(edge, "-1000000", "microsecond") if table.anchor == "end" else day
    snapshots = (
        f"SELECT {moment} AS at_ FROM {engine.numbers((end - start).days + 1)} WHERE {cadence[table.cadence]}"
    )

    def hash_of(of: VaultTable) -> str:
        return load.read_column(of, parent.hash_key).sql

    def dated(of: VaultTable) -> str:
        return load.read_column(of, of.rules.load_date).sql

    def stale(key: str, moment: str) -> str:
        """The rows to build again: all in range, or only new snapshots, new keys, and what late rows affect."""
        in_range = f"{moment} >= {literal(start)} AND {moment} < {literal(end + timedelta(1))}"
        return f"{in_range} AND ({' OR '.join(each.format(key=key, moment=moment) for each in reasons)})"

    reasons = ["TRUE"]
    if marks.valid:
        first, last = engine.first(
            f"SELECT min({load.column(table.snapshot)}), max({load.column(table.snapshot)}) FROM {load.name}"
        ) or (None, None)
        reasons = [f"{{moment}} NOT BETWEEN {literal(first)} AND {literal(last)}"]
        for grown, rows in marks.grown.items():
            if grown is parent:
                reasons.append(
                    f"{{key}} IN (SELECT k0 FROM {engine.scratch(f'SELECT {hash_of(parent)} AS k0 FROM {rows}')[0]})"
                )
            else:
                (earliest,) = engine.first(f"SELECT min({dated(grown)}) FROM {rows}") or (None,)
                reasons.append(f"{{moment}} >= {literal(earliest)}")
        if parent not in marks.grown:  # so that the cross join is only over the snapshots that matter
            snapshots = f"SELECT * FROM ({snapshots}) AS d WHERE {stale('', 'at_')}"

    row, joins = {parent.hash_key: "p.hk", table.snapshot: "d.at_"}, ""
    for i, satellite in enumerate(table.satellites):
        loads = f"SELECT DISTINCT {hash_of(satellite)} AS hk, {dated(satellite)} AS t FROM {load.read(satellite)[0]}"
        joins += (
            f"\nLEFT JOIN (SELECT hk, t, lead(t) OVER (PARTITION BY hk ORDER BY t) AS until FROM ({loads}) AS l) AS s{i} "
            f"ON s{i}.hk = p.hk AND s{i}.t <= d.at_ AND d.at_ < coalesce(s{i}.until, {literal(datetime.max)})"
        )
        row[satellite.physical + table.pointer_suffix] = f"s{i}.t"
    keys = f"SELECT DISTINCT {hash_of(parent)} AS hk FROM {load.read(parent)[0]} WHERE {hash_of(parent)} IS NOT NULL"
    rest = f"FROM ({keys}) AS p CROSS JOIN ({snapshots}) AS d{joins}\nWHERE {stale('p.hk', 'd.at_')}"
    load.sync(
        load.select(row, rest), stale(load.column(parent.hash_key, "t"), load.column(table.snapshot, "t"))
    )
    marks.save()


def _first_day(load: Load[Pit]) -> date | None:
    table = load.table
    firsts = [
        load.engine.first(
            f"SELECT min({load.read_column(each, each.rules.load_date).sql}) FROM {load.read(each)[0]}"
        )
        or (load.load_date - timedelta(table.horizon_days),)  # a dry run
        for each in ((table.parent,) if table.start == "parent" else table.satellites)
    ]
    return min((first.date() for (first,) in firsts if first), default=None)
