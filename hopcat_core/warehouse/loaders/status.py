"""A status table records when a key leaves its source's snapshots, and when it is back."""

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal
from hopcat_core.models.vault import Status
from hopcat_core.warehouse.load import Load, aliased
from hopcat_core.warehouse.loaders.history import Grain, new_deliveries
from hopcat_core.warehouse.loaders.parents import parent_key


def load(load: Load[Status]) -> None:
    table, engine, rules, satellite = load.table, load.engine, load.table.rules, load.table.satellite
    feed = load.feed(satellite.feed.source)
    assert feed is not None
    if not feed.record.is_snapshot:
        raise LoadError(
            f"{feed.record.name} is not a FULL_SNAPSHOT, so a key's absence does not mean deletion."
        )
    snapshots, step = new_deliveries(load, feed) if feed.deliveries else ([feed.record.name], "0")
    if not snapshots:
        return
    grain, key = Grain(load, satellite), parent_key(load, satellite, feed)
    keeps_source = satellite.store_record_source
    values = grain.values(key.hash, feed) | {"step": step}
    values["rs"] = (
        load.put(rules.record_source, feed.record_source) if keeps_source else engine.cast("NULL", types.TEXT)
    )
    load.check(feed.relation)
    grouped = aliased(dict(zip(grain.names, grain.partition(), strict=True)))
    present, _ = engine.scratch(
        f"SELECT {grain}, step, min({engine.bytewise('rs')}) AS rs\n"
        f"FROM (SELECT {grouped}, step, rs FROM (SELECT {aliased(values)} FROM {key.rows}) AS b) AS b\n"
        f"WHERE step IS NOT NULL GROUP BY {grain}, step"
    )
    active, deleted = literal(table.active), literal(table.deleted)
    columns = {"status": table.column, "dated": rules.load_date} | (
        {"rs": rules.record_source} if keeps_source else {}
    )
    latest, _ = engine.scratch(
        f"SELECT * FROM {grain.stored(load.name, columns, 'row_number')} AS c WHERE back = 1"
    )

    delivered = {step for (step,) in engine.rows(f"SELECT DISTINCT step FROM {present}")}
    empty = [name for i, name in enumerate(snapshots) if i not in delivered]
    if (
        empty
        and not table.allow_empty
        and (delivered or engine.first(f"SELECT 1 FROM {latest} WHERE status = {active}"))
    ):
        load.refuse_empty(empty[0])

    def carried(now: str, stored: str) -> str:
        """A value as of the snapshot before."""
        window = f"OVER (PARTITION BY {grain.of('k')} ORDER BY numbers.n)"
        return f"coalesce(lag({now}) {window}, {stored})" if len(snapshots) > 1 else stored

    status = f"CASE WHEN p.g0 IS NULL THEN {deleted} ELSE {active} END"
    grid = f"""SELECT {grain.of("k")}, numbers.n AS step, {status} AS status, {carried(status, "c.status")} AS before,
               coalesce(p.rs, {carried("p.rs", "c.rs" if keeps_source else "p.rs")}) AS rs, c.dated
        FROM (SELECT {grain} FROM {present} UNION SELECT {grouped} FROM {latest} WHERE status = {active}) AS k
        CROSS JOIN {engine.numbers(len(snapshots))}
        LEFT JOIN {present} AS p ON {grain.join("k", "p")} AND p.step = numbers.n
        LEFT JOIN {latest} AS c ON {grain.join("k", "c")}"""
    wanted = f"status <> coalesce(before, {deleted})"
    if table.every_load:
        wanted += f" OR (status = {active} AND dated < {literal(load.load_date)})"
    row = {name: alias for alias, name in (grain.names | columns).items()}
    row[rules.load_date] = engine.plus(literal(load.load_date), "step", "microsecond")
    new = load.select(row, f"FROM ({grid}) AS n WHERE {wanted}")
    load.refuse_if_late(new)
    load.append(new)
