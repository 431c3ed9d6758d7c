"""A status table records when a key leaves its source's snapshots, and when it is back."""

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal, quote
from hopcat_core.models.kinds.status import Status
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.deliveries.parent_hash import parent_hash
from hopcat_core.warehouse.kinds.history import History
from hopcat_core.warehouse.sql.clauses import aliased, over


def load(load: Load[Status]) -> None:
    table, engine, history = load.table, load.engine, History(load, load.table.satellite)
    feed, grain, snapshots = history.feed, history.grain, history.deliveries
    if not feed.record.is_snapshot:
        raise LoadError(f"{feed.record.name} is not a FULL_SNAPSHOT, so absence does not mean deletion.")
    if not snapshots:
        return
    load.check(feed.relation)
    active, deleted = literal(table.active), literal(table.deleted)
    grouped = dict(zip(grain, grain.grouping(), strict=True))
    sources = history.source.each(f"min({engine.bytewise('{}')})")
    present, _ = engine.scratch(
        f"""SELECT {aliased(grouped | sources)}, step
        FROM (SELECT {aliased(history.values)}, {history.place} AS step FROM {history.parent.rows}) AS b
        GROUP BY {", ".join(grouped.values())}, step"""
    )
    stored = history.stored(load.name, {"status": load.column(table.column)} | history.source.stored())
    latest, _ = engine.scratch(f"SELECT * FROM {stored} AS c WHERE back = 1")
    may_go = _not_set_aside(load, history)

    delivered = {step for (step,) in engine.rows(f"SELECT DISTINCT step FROM {present}")}
    empty = [name for i, name in enumerate(snapshots) if i not in delivered]
    missed = _missed(load, history, present, latest)
    anyone = f"SELECT 1 FROM {latest} WHERE status = {active}"
    anyone += f" UNION ALL SELECT 1 FROM {missed}" if missed else ""
    if empty and not table.allow_empty and (delivered or engine.first(anyone)):
        load.refuse_empty(feed.record, empty[0])

    def carried(now: str, stored: str) -> str:
        """A value as of the snapshot before."""
        before = f"lag({now}) {over(grain.each('k.{}').values(), 'numbers.n')}"
        return f"coalesce({before}, {stored})" if len(snapshots) > 1 else stored

    status = f"CASE WHEN p.g0 IS NULL THEN {deleted} ELSE {active} END"
    values = grain.each("k.{}") | history.source.each(f"coalesce(p.{{0}}, {carried('p.{0}', 'c.{0}')})")
    values |= {
        "step": "numbers.n",
        "status": status,
        "before": carried(status, "c.status"),
        "dated": "c.dated",
    }
    grid = f"""SELECT {aliased(values)}
        FROM (SELECT {grain} FROM {present}
              UNION SELECT {aliased(grouped)} FROM {latest} AS k
              WHERE status = {active} AND {may_go}) AS k
        CROSS JOIN {engine.numbers(len(snapshots))}
        LEFT JOIN {present} AS p ON {grain.join("k", "p")} AND p.step = numbers.n
        LEFT JOIN {latest} AS c ON {grain.join("k", "c")}"""
    wanted = f"status <> coalesce(before, {deleted})"
    if table.every_load:
        wanted += f" OR (status = {active} AND dated < {literal(load.load_date)})"
    row = grain.row() | history.source.row()
    row |= {table.column: "status", table.rules.load_date: history.moment("step")}
    new = load.select(row, f"FROM ({grid}) AS n WHERE {wanted}")
    load.refuse_if_late(new)
    row |= {table.column: deleted, table.rules.load_date: literal(load.load_date)}
    load.append(new, *[load.select(row, f"FROM {missed} AS k WHERE {may_go}")] * bool(missed))


def _not_set_aside(load: Load[Status], history: History) -> str:
    """The condition that the stored key `k` is not an orphan of the last snapshot, and so may go."""
    satellite = load.table.satellite
    if satellite.policy not in ("quarantine", "sentinel"):
        return "TRUE"
    as_given = history.grain_with(parent_hash(load.engine, satellite, history.feed, "pass"))
    last = f"{history.feed.relation} WHERE {history.place} = {len(history.deliveries) - 1}"
    given, _ = load.engine.scratch(f"SELECT {aliased(as_given)} FROM {last}")
    return f"NOT EXISTS (SELECT 1 FROM {given} AS o WHERE {history.grain.join('k', 'o')})"


def _missed(load: Load[Status], history: History, present: str, latest: str) -> str:
    """The keys that came and went while the satellite was loaded without its status table."""
    satellite, grain, engine = load.table.satellite, history.grain, load.engine
    if not engine.stored(satellite.target.schema, satellite.physical):
        return ""
    keys = {alias: load.read_column(satellite, name).sql for alias, name in grain.names.items()}
    dated = load.read_column(satellite, satellite.rules.load_date).sql
    source = load.read(satellite)[1].column(satellite.rules.record_source)
    sources = history.source.each(f"min({quote(source.name)})" if source else "NULL")
    since = f"AND {dated} >= {literal(load.extent[1])}" if load.extent[1] else ""
    earlier = f"""SELECT {aliased(keys | sources)} FROM {load.read(satellite)[0]}
        WHERE {dated} < {literal(load.load_date)} {since} GROUP BY {", ".join(keys.values())}"""
    absent = f"""LEFT JOIN {present} AS p ON {grain.join("k", "p")}
        LEFT JOIN {latest} AS c ON {grain.join("k", "c")} WHERE p.g0 IS NULL AND c.g0 IS NULL"""
    return engine.scratch(f"SELECT k.* FROM ({earlier}) AS k {absent}")[0]
