"""Rows that a contract sets aside for a bad value. Each is kept once, with the reason, in `hopcat_rejected`,
and its key keeps the row that it had."""

from hopcat_core.base import types
from hopcat_core.catalog import Contract
from hopcat_core.models import Target
from hopcat_core.models.layout import TargetColumn
from hopcat_core.models.vault import Recipe
from hopcat_core.sources.look import FAULT, Whole
from hopcat_core.warehouse.deliveries.copies import CopyRows, there_at
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.deliveries.reading import Arrival
from hopcat_core.warehouse.journal.inbox import Copy
from hopcat_core.warehouse.journal.writer import SideTable, Writer
from hopcat_core.warehouse.options import Clock
from hopcat_core.warehouse.sql.clauses import aliased, union
from hopcat_core.warehouse.sql.keys import Part, hash_key
from hopcat_core.warehouse.sql.values import Value, as_text

REJECTED = "hopcat_rejected"
_TEXTS = ("source", "reason", "row_data")
_COLUMNS = (TargetColumn("load_date", types.TIMESTAMP), *(TargetColumn(name, types.TEXT) for name in _TEXTS))


def keep_rejected(writer: Writer, contract: Contract, copy: CopyRows, rows: str, clock: Clock) -> None:
    """`rows` is a relation with the copy's columns, of which some are rejected."""
    engine, rejected = writer.engine, f"{rows} AS s WHERE {copy.is_rejected}"
    target = Target(connection=engine.connection.name)
    site = writer.side_table(SideTable(name=REJECTED, target=target), _COLUMNS)
    data = engine.json_object(
        [(kept.name, as_text(engine, copy.value(column))) for column, kept in copy.fields.items()]
    )
    source = engine.cast(engine.literal(contract.name), types.TEXT)
    same = " AND ".join(f"k.{name} = n.{name}" for name in _TEXTS)
    new = f"""SELECT {engine.literal(clock.of(target))} AS load_date, n.*
        FROM (SELECT DISTINCT {source} AS source, {FAULT} AS reason, {data} AS row_data FROM {rejected}) AS n
        WHERE NOT EXISTS (SELECT 1 FROM {writer.name(site.table)} AS k WHERE {same})"""
    writer.append(site, [column.name for column in _COLUMNS], new)


def unmended_keys(source: Source, copy: CopyRows, arrival: Arrival) -> list[str]:
    """`Inbox.unmended` after a look. A key stays in it until a look has a good row for it."""
    engine, key = source.engine, source.contract.layout.primary_key
    values = [copy.value(column) for column, kept in copy.fields.items() if kept.name in key]
    if arrival.method not in ("cursor", "position") or FAULT not in arrival.marks or not values:
        return []
    before = [] if isinstance(arrival.scope, Whole) else source.inbox.unmended
    digest = as_text(engine, Value(hash_key(engine, Recipe(), list(map(Part, values))), types.TEXT))
    was_bad = f"{digest} IN ({', '.join(map(engine.literal, before))})" if before else engine.false
    rows = f"{arrival.rows} AS s WHERE {copy.is_rejected} OR {was_bad}"
    is_rejected = {row[0]: row[1] for row in engine.rows(f"SELECT {digest}, {copy.is_rejected} FROM {rows}")}
    return sorted(own for own in {*before, *is_rejected} if own and is_rejected.get(own, True))


def with_earlier_rows(source: Source, copy: Copy, rows: str) -> str:
    """The rows of a new copy, with each rejected one replaced by the last good row of its key.

    A field that the earlier copy lacks comes from the rejected row. A change of type leaves all as they are.
    """
    engine, deliveries = source.engine, source.inbox.deliveries
    sound = (delivery for delivery in deliveries if not (delivery.faults or delivery.is_discarded))
    earlier = max(sound, key=lambda delivery: delivery.number, default=None)
    if not (earlier and earlier.key and FAULT in copy.marks):
        return rows
    old, new = source.rows(earlier), CopyRows(copy, rows)
    had = {(kept.name, kept.type): column for column, kept in old.fields.items()}
    names = {kept.name for kept in old.fields.values()}
    shared = {column: kept for column, kept in new.fields.items() if kept.name in names}
    key = [column for column, kept in shared.items() if kept.name in earlier.key]
    rejected = f"(SELECT * FROM {rows} AS r WHERE {new.is_rejected})"
    fits = len(key) == len(earlier.key) and all((kept.name, kept.type) in had for kept in shared.values())
    if not (fits and engine.first(f"SELECT 1 FROM {rejected} AS r")):
        return rows
    before = {column: f"o.{had[kept.name, kept.type]}" for column, kept in shared.items()}
    values = {column: f"n.{column}" for column in new.columns} | {
        column: f"CASE WHEN {before[key[0]]} IS NULL THEN n.{column} ELSE {value} END"
        for column, value in (before | {FAULT: "NULL"}).items()
    }
    same = " AND ".join(f"n.{column} = {before[column]}" for column in key)
    return union(
        [
            f"SELECT {', '.join(new.columns)} FROM {rows} AS r WHERE NOT ({new.is_rejected})",
            f"""SELECT {aliased(values)} FROM {rejected} AS n
            LEFT JOIN {old.where(there_at(earlier.number), old.is_good)} AS o ON {same}""",
        ]
    )
