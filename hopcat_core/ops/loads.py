"""The history of loads, and of each table in them."""

import uuid
from collections.abc import Sequence, Set
from datetime import datetime
from typing import Any, Literal

import msgspec

from hopcat_core.ops.store import Ops, OpsTable, batches, marks, now

LOAD = OpsTable(
    "hopcat_load",
    {"load_id": 64, "group": 255, "load_date": 64, "started_at": "ts", "finished_at": "ts", "status": 16,
     "execution_id": 64, "harvest_run_id": 64},
    ("load_id",),
    {"idx_hopcat_load_group": ("group", "started_at")},
)  # fmt: skip
LOADED_TABLE = OpsTable(
    "hopcat_load_table",
    {"load_id": 64, "position": "int", "table": 512, "layer": 8, "model": 255, "kind": 32, "status": 16,
     "rows_added": "int", "rows_changed": "int", "rows_removed": "int", "rows_quarantined": "int",
     "row_count": "int", "seconds": "float", "message": 4000},
    ("load_id", "position"),
    {"idx_hopcat_load_table_table": ("table",)},
)  # fmt: skip
HOLD = OpsTable(
    "hopcat_load_hold",
    {"load_id": 64, "position": "int", "held_by": 16, "held_for": 512},
    ("load_id", "position"),
)
SOURCE_READ = OpsTable(
    "hopcat_load_source",
    {"load_id": 64, "position": "int", "name": 512, "method": 32, "why": 4000, "rows_read": "int",
     "rows_changed": "int", "rows_rejected": "int", "has_news": "bool", "waiting": "int", "waiting_since": 64,
     "message": 4000},
    ("load_id", "position"),
)  # fmt: skip
HeldBy = Literal["", "drift", "warehouse", "quality", "content", "model"]
"""What kept a table from loading. `warehouse` is the gate too, for a finding about the warehouse itself."""
PREPARED = "PREPARED"
"""The status of a table of which only the DDL ran."""
UNDONE = "UNDONE"
"""The status of a load that was taken back, and of the tables that it had loaded."""
_RECENT_LOADS = 20


class Load(msgspec.Struct, frozen=True):
    load_id: str
    group: str
    load_date: datetime
    started_at: datetime
    finished_at: datetime | None
    status: str
    """RUNNING, INTERRUPTED, or what `finish_load` was given."""
    execution_id: str
    harvest_run_id: str


class LoadedTable(msgspec.Struct, frozen=True):
    table: str
    layer: str
    model: str
    kind: str
    status: str
    rows_added: int = 0
    rows_changed: int = 0
    rows_removed: int = 0
    rows_quarantined: int = 0
    row_count: int | None = None
    seconds: float = 0
    message: str = ""
    held_by: HeldBy = ""
    held_for: str = ""
    """The source whose delivery the content gate holds."""


class SourceRead(msgspec.Struct):
    """What one load read of one source, and what it left waiting."""

    name: str
    method: str
    """One of `sources.look.Method`, or "not read"."""
    why: str = ""
    """Why every row was read, or why none could be."""
    rows_read: int = 0
    rows_changed: int = 0
    """How many were new, changed or gone."""
    rows_rejected: int = 0
    """How many of the source's rows are set aside now, whichever look found them."""
    has_news: bool = False
    """Whether the look made a delivery."""
    waiting: int = 0
    """How many deliveries some table has yet to take in."""
    waiting_since: str = ""
    """The load date of the oldest, in ISO 8601."""
    message: str = ""
    """What was dropped or discarded, and what a reconciliation found."""


def start_load(
    ops: Ops, *, group: str, load_date: datetime, execution_id: str = "", harvest_run_id: str = ""
) -> str:
    """Record a load as RUNNING and return its id.

    The caller holds the warehouse's lock, so any other load of the group that is still RUNNING has died.
    """
    load = Load(str(uuid.uuid4()), group, load_date, now(), None, "RUNNING", execution_id, harvest_run_id)
    with ops.transaction():
        ops.create(LOAD, LOADED_TABLE, HOLD, SOURCE_READ)
        ops.execute(
            f"UPDATE {LOAD.name} SET status = 'INTERRUPTED' WHERE \"group\" = ? AND status = 'RUNNING'", group
        )
        ops.insert(LOAD, [LOAD.row(load, load_date=load_date.isoformat())])
    return load.load_id


def finish_load(
    ops: Ops, load_id: str, status: str, tables: Sequence[LoadedTable], sources: Sequence[SourceRead] = ()
) -> None:
    with ops.transaction():
        if sources:
            ops.insert(
                SOURCE_READ,
                (
                    SOURCE_READ.row(read, load_id=load_id, position=position)
                    for position, read in enumerate(sources)
                ),
            )
        ops.execute(
            f"UPDATE {LOAD.name} SET status = ?, finished_at = ? WHERE load_id = ?", status, now(), load_id
        )
        rows = (
            LOADED_TABLE.row(table, load_id=load_id, position=position)
            for position, table in enumerate(tables)
        )
        ops.insert(LOADED_TABLE, rows)
        if holds := [
            HOLD.row(table, load_id=load_id, position=position)
            for position, table in enumerate(tables)
            if table.held_by
        ]:
            ops.insert(HOLD, holds)


def record_failure(ops: Ops, group: str, tables: Sequence[LoadedTable], execution_id: str) -> None:
    """Record a load that could not open its warehouse, unless a load that is running may be why."""
    with ops.transaction():
        if all(load.status != "RUNNING" for load in latest_loads(ops, group, limit=1)):
            load_id = start_load(ops, group=group, load_date=now(), execution_id=execution_id)
            finish_load(ops, load_id, "FAILED", tables)


def mark_undone(ops: Ops, load_ids: Sequence[str]) -> None:
    if not ops.exists(LOAD):
        return
    with ops.transaction():
        for ids in batches(load_ids):
            ops.execute(f"UPDATE {LOAD.name} SET status = '{UNDONE}' WHERE load_id IN {marks(ids)}", *ids)
            ops.execute(
                f"UPDATE {LOADED_TABLE.name} SET status = '{UNDONE}' "
                f"WHERE status = 'LOADED' AND load_id IN {marks(ids)}",
                *ids,
            )


def latest_loads(ops: Ops, group: str | None = None, *, limit: int | None = 20) -> list[Load]:
    """The loads of one group or of all, newest first."""
    where = ('"group" = ?', group) if group else ("TRUE",)
    return loads_where(ops, *where, limit=limit)


def loads_where(ops: Ops, where: str, *values: object, limit: int | None = None) -> list[Load]:
    """The loads that meet a SQL condition, newest first."""
    return msgspec.convert(ops.select(LOAD, where, *values, order="started_at DESC", limit=limit), list[Load])


def loaded_tables(ops: Ops, load_id: str) -> list[LoadedTable]:
    """The result of each table in a load, in the order in which they were recorded."""
    return _results(ops, load_id, ops.select(LOADED_TABLE, "load_id = ?", load_id))


def sources_read(ops: Ops, load_id: str) -> list[SourceRead]:
    return msgspec.convert(ops.select(SOURCE_READ, "load_id = ?", load_id), list[SourceRead])


def _results(ops: Ops, load_id: str, rows: list[dict[str, Any]]) -> list[LoadedTable]:
    holds = {row["position"]: row for row in ops.select(HOLD, "load_id = ?", load_id)}
    return msgspec.convert([row | holds.get(row["position"], {}) for row in rows], list[LoadedTable])


def latest_results(
    ops: Ops, group: str, wanted: Set[str], *, loaded: bool = False
) -> dict[str, tuple[Load, LoadedTable]]:
    """Each wanted table's result in the last load that included it, or with `loaded` that loaded it.

    The recent loads nearly always cover every table. Only the rest are searched for in the whole history.
    """
    counts = "status = 'LOADED'" if loaded else f"status <> '{PREPARED}'"
    found: dict[str, tuple[Load, LoadedTable]] = {}

    def take(load: Load) -> None:
        rows = ops.select(LOADED_TABLE, f"load_id = ? AND {counts}", load.load_id)
        new = [row for row in rows if row["table"] in wanted and row["table"] not in found]
        found.update((result.table, (load, result)) for result in _results(ops, load.load_id, new))

    recent = latest_loads(ops, group, limit=_RECENT_LOADS)
    for load in recent:
        if len(found) < len(wanted):
            take(load)
    for names in batches(sorted(wanted - found.keys()) if len(recent) == _RECENT_LOADS else []):
        latest = _latest_of_tables(f'l."group" = ? AND t."table" IN {marks(names)} AND t.{counts}')
        for load in loads_where(ops, f"load_id IN ({latest})", group, *names):
            take(load)
    return found


def _latest_of_tables(where: str) -> str:
    """A query for the loads that are the latest of some table, among the results `t` of loads `l`."""
    return (
        'SELECT load_id FROM (SELECT l.load_id, row_number() OVER (PARTITION BY l."group", t."table" '
        f"ORDER BY l.started_at DESC) AS age FROM {LOADED_TABLE.name} t "
        f"JOIN {LOAD.name} l ON l.load_id = t.load_id WHERE {where}) results WHERE age = 1"
    )


def table_history(
    ops: Ops, table: str, *, group: str | None = None, limit: int = 20
) -> list[tuple[Load, LoadedTable]]:
    """The loads that a table was part of, newest first."""
    where, values = f'load_id IN (SELECT load_id FROM {LOADED_TABLE.name} WHERE "table" = ?)', [table]
    if group:
        where, values = f'{where} AND "group" = ?', [table, group]
    return [
        (load, result)
        for load in loads_where(ops, where, *values, limit=limit)
        for result in _results(
            ops, load.load_id, ops.select(LOADED_TABLE, 'load_id = ? AND "table" = ?', load.load_id, table)
        )
    ]


def table_ids(ops: Ops) -> list[str]:
    """The ids of all tables that were ever part of a load."""
    if not ops.exists(LOADED_TABLE):
        return []
    return [name for (name,) in ops.execute(f'SELECT DISTINCT "table" FROM {LOADED_TABLE.name}')]


def prune_loads(ops: Ops, before: datetime) -> int:
    """Delete the loads started before a moment. Returns how many.

    The latest of each group stays, and that of each table, which says whether the table is held.
    """
    if not ops.exists(LOAD):
        return 0
    superseded = (
        f'started_at < (SELECT max(started_at) FROM {LOAD.name} l WHERE l."group" = {LOAD.name}."group")'
    )
    needed = _latest_of_tables(f"t.status <> '{PREPARED}'")
    with ops.transaction():
        found = loads_where(ops, f"started_at < ? AND {superseded} AND load_id NOT IN ({needed})", before)
        for old in batches([load.load_id for load in found]):
            for table in (SOURCE_READ, HOLD, LOADED_TABLE, LOAD):
                ops.delete(table, f"load_id IN {marks(old)}", *old)
    return len(found)
