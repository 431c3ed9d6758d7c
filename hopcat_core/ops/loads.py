"""The history of loads, and of each table in them."""

import uuid
from collections.abc import Iterable, Set
from datetime import datetime

import msgspec

from hopcat_core.ops.store import Ops, OpsTable, now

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


def start_load(
    ops: Ops, *, group: str, load_date: datetime, execution_id: str = "", harvest_run_id: str = ""
) -> str:
    """Record a load as RUNNING and return its id.

    The caller holds the warehouse's lock, so any other load of the group that is still RUNNING has died.
    """
    load = Load(str(uuid.uuid4()), group, load_date, now(), None, "RUNNING", execution_id, harvest_run_id)
    with ops.transaction():
        ops.create(LOAD, LOADED_TABLE)
        ops.execute(
            f"UPDATE {LOAD.name} SET status = 'INTERRUPTED' WHERE \"group\" = ? AND status = 'RUNNING'", group
        )
        ops.insert(LOAD, [LOAD.row(load, load_date=load_date.isoformat())])
    return load.load_id


def finish_load(ops: Ops, load_id: str, status: str, tables: Iterable[LoadedTable]) -> None:
    with ops.transaction():
        ops.execute(
            f"UPDATE {LOAD.name} SET status = ?, finished_at = ? WHERE load_id = ?", status, now(), load_id
        )
        rows = (LOADED_TABLE.row(table, load_id=load_id, position=i) for i, table in enumerate(tables))
        ops.insert(LOADED_TABLE, rows)


def latest_loads(ops: Ops, group: str | None = None, *, limit: int | None = 20) -> list[Load]:
    """Newest first."""
    where = ('"group" = ?', group) if group else ("TRUE",)
    return msgspec.convert(ops.select(LOAD, *where, order="started_at DESC", limit=limit), list[Load])


def loaded_tables(ops: Ops, load_id: str) -> list[LoadedTable]:
    """In the order they were given."""
    return msgspec.convert(ops.select(LOADED_TABLE, "load_id = ?", load_id), list[LoadedTable])


def latest_results(
    ops: Ops, loads: Iterable[Load], wanted: Set[str] | None = None, *, ignoring: str = ""
) -> dict[str, tuple[Load, LoadedTable]]:
    """How each table last fared in these loads, which are newest first. It stops once it has all `wanted`."""
    found: dict[str, tuple[Load, LoadedTable]] = {}
    for load in loads:
        if wanted is not None and wanted <= found.keys():
            break
        for each in loaded_tables(ops, load.load_id):
            if each.status != ignoring:
                found.setdefault(each.table, (load, each))
    return found


def table_history(ops: Ops, table: str, *, limit: int = 20) -> list[tuple[Load, LoadedTable]]:
    """The loads that a table was part of, newest first."""
    with_table = f'load_id IN (SELECT load_id FROM {LOADED_TABLE.name} WHERE "table" = ?)'
    loads = msgspec.convert(
        ops.select(LOAD, with_table, table, order="started_at DESC", limit=limit), list[Load]
    )
    return [
        (load, msgspec.convert(row, LoadedTable))
        for load in loads
        for row in ops.select(LOADED_TABLE, 'load_id = ? AND "table" = ?', load.load_id, table)
    ]


def prune_loads(ops: Ops, before: datetime) -> int:
    """Delete the loads started before a moment, except each group's latest. Returns how many."""
    if not ops.exists(LOAD):
        return 0
    old = (
        f"load_id IN (SELECT load_id FROM {LOAD.name} l WHERE started_at < ? AND started_at < "
        f'(SELECT max(started_at) FROM {LOAD.name} WHERE "group" = l."group"))'
    )
    with ops.transaction():
        count = len(ops.select(LOAD, old, before))
        ops.delete(LOADED_TABLE, old, before)
        ops.delete(LOAD, old, before)
    return count
