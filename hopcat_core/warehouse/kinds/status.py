"""A status table records when a key leaves its source, and when it is back.

    stored                 snapshot      added
    1  ACTIVE   (day 1)    2             1  DELETED  (day 3)
    2  DELETED  (day 2)    3             2  ACTIVE   (day 3)
                                         3  ACTIVE   (day 3)

In a feed of operations, each row says so itself; see `status_operations.py`.
"""

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.status import Status
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.kinds import status_operations
from hopcat_core.warehouse.kinds.history import History
from hopcat_core.warehouse.kinds.respelled import refuse_respelled_driving_key
from hopcat_core.warehouse.sql.clauses import aliased


def load(load: Load[Status]) -> None:
    history = History(load, load.table.satellite)
    feed = history.feed
    if not (feed.contract.is_snapshot or feed.deletes):
        raise LoadError(f"{feed.contract.name} is not a FULL_SNAPSHOT, so absence does not mean deletion.")
    if feed.is_idle or (feed.changes and not (feed.count or feed.changes.gone_count)):
        return
    load.check(feed.relation)
    refuse_respelled_driving_key(load, load.table.satellite, history.parent)
    if feed.deletes:
        status_operations.load(load, history)
    else:
        _from_snapshot(load, history)


def _from_snapshot(load: Load[Status], history: History) -> None:
    table, engine, feed, grain = load.table, load.engine, history.feed, history.grain
    active, deleted = engine.literal(table.active), engine.literal(table.deleted)
    grouped = dict(zip(grain, grain.grouping(), strict=True))
    sources = history.source.each(f"min({engine.bytewise('{}')})")
    rows = f"(SELECT {aliased(history.values)} FROM {history.parent.rows})"
    present, count = rows, feed.count
    if not (load.empty and history.is_one_row_a_key):
        present, count = engine.scratch(
            f"SELECT {aliased(grouped | sources)} FROM {rows} AS b GROUP BY {', '.join(grouped.values())}"
        )
    known, may_go = load.name, history.not_set_aside()
    if changes := feed.changes:  # only the keys that are new or gone are at stake
        gone, _ = engine.scratch(f"SELECT {aliased(history.values)} FROM {changes.gone} AS s")
        at_stake = f"SELECT g0 FROM {present} UNION ALL SELECT g0 FROM {gone}"
        known = load.among(table.satellite.parent.hash_key, at_stake, count + changes.gone_count)
        may_go = f"EXISTS (SELECT 1 FROM {gone} AS o WHERE {grain.join('k', 'o')})"
        count += changes.had - changes.gone_count
    stored = history.stored(known, {"status": load.column(table.column)} | history.source.stored())
    if changes and load.state.facts and load.state.facts.has_one_source:
        # The keys that have gone were active and the new ones were not, so the table need not be read.
        stored = f"(SELECT *, {active} AS status, 1 AS back FROM {gone} WHERE g0 IS NOT NULL)"
    latest, _ = engine.scratch(f"SELECT * FROM {stored} AS c WHERE back = 1")
    missed = "" if changes else _missed(load, history, present, latest)

    anyone = f"SELECT 1 FROM {latest} WHERE status = {active}"
    anyone += f" UNION ALL SELECT 1 FROM {missed}" if missed else ""
    if not (count or table.allow_empty) and engine.first(anyone):
        load.refuse_empty(feed.contract, next(iter(feed.files), feed.contract.name))

    def select(status: str, rest: str) -> str:
        row = grain.row("k.{}") | history.source.row("k.{}")
        return load.select(
            row | {table.column: status, table.rules.load_date: engine.literal(load.load_date)}, rest
        )

    is_news = f"c.status IS DISTINCT FROM {active}"
    if table.every_load:
        is_news += f" OR c.dated < {engine.literal(load.load_date)}"
    come = select(
        active, f"FROM {present} AS k LEFT JOIN {latest} AS c ON {grain.join('k', 'c')} WHERE {is_news}"
    )
    absent = f"LEFT JOIN {present} AS p ON {grain.join('k', 'p')} WHERE p.g0 IS NULL"
    selects = [come]
    if not load.empty:
        selects.append(select(deleted, f"FROM {latest} AS k {absent} AND k.status = {active} AND {may_go}"))
    load.refuse_if_late(" UNION ALL ".join(selects))
    if missed:
        selects.append(select(deleted, f"FROM {missed} AS k WHERE {may_go}"))
    load.append(*selects)


def _missed(load: Load[Status], history: History, present: str, latest: str) -> str:
    """The keys that came and went while the satellite was loaded without its status table."""
    satellite, grain, engine = load.table.satellite, history.grain, load.engine
    if not engine.stored(satellite.target.schema, satellite.physical):
        return ""
    keys = {alias: load.read_column(satellite, name).sql for alias, name in grain.names.items()}
    dated = load.read_column(satellite, satellite.rules.load_date).sql
    source = load.read(satellite)[1].column(satellite.rules.record_source)
    sources = history.source.each(f"min({engine.quote(source.name)})" if source else "NULL")
    since = f"AND {dated} >= {engine.literal(load.extent[1])}" if load.extent[1] else ""
    earlier = f"""SELECT {aliased(keys | sources)} FROM {load.read(satellite)[0]}
        WHERE {dated} < {engine.literal(load.load_date)} {since} GROUP BY {", ".join(keys.values())}"""
    absent = f"""LEFT JOIN {present} AS p ON {grain.join("k", "p")}
        LEFT JOIN {latest} AS c ON {grain.join("k", "c")} WHERE p.g0 IS NULL AND c.g0 IS NULL"""
    return engine.scratch(f"SELECT k.* FROM ({earlier}) AS k {absent}")[0]
