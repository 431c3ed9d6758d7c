"""Store harvests, read them back, and prune them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import digest
from hopcat_core.base.layout import Column, ForeignKey, Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.hop_types import HOP_TYPES, from_hop, hop_size, hop_type_id, to_hop
from hopcat_core.catalog.stored import field_texts
from hopcat_core.ops import harvest_run as tables
from hopcat_core.ops import repeats
from hopcat_core.ops.harvest_run import Change, FirstSeen, HarvestRun, RunSummary, Seen, Subject
from hopcat_core.ops.looks import LOOK, Look, of_harvest, renew_looks, store_looks, stored_looks
from hopcat_core.ops.store import Ops, OpsError, OpsTable, batches, marks

T = TypeVar("T")
_NEWEST = "finished_at DESC NULLS LAST, started_at DESC"
_RECENT_RUNS = 50
_TYPES = dict(enumerate(HOP_TYPES))


def store_run(
    ops: Ops,
    run: HarvestRun,
    baseline: Mapping[str, Contract],
    seen: FirstSeen,
    *,
    create: bool = True,
    for_hop: bool = False,
) -> HarvestRun:
    """Store a run in one transaction and return it with its sequence number. A stored run never changes.

    `for_hop` stores it in full, even if it only repeats an earlier one.
    """
    run_id = run.harvest_run_id
    with ops.transaction():
        if create:
            ops.create(*tables.HOP_TABLES, *tables.OWN_TABLES, tables.FINDINGS, LOOK)
        elif missing := [table.name for table in tables.HOP_TABLES if not ops.exists(table)]:
            raise OpsError(
                f"'{ops.connection.name}' has no table {missing[0]}. Harvest once with --auto-create."
            )
        if ops.select(tables.RUN, "harvest_run_id = ?", run_id):
            note = f"The run {run_id} is stored already and stays as it is; this harvest is not stored."
            return msgspec.structs.replace(run, notes=[*run.notes, note])
        findings, has_own_tables = repeats.findings_of(run), all(map(ops.exists, tables.OWN_TABLES))
        earlier = repeats.latest_with(ops, findings) if has_own_tables and not for_hop else None
        ops.insert(tables.RUN, [tables.RUN.row(run)])
        ops.insert(
            tables.CHANGE, (tables.CHANGE.row(change, harvest_run_id=run_id) for change in run.changes)
        )
        if not earlier:
            ops.insert(
                tables.SUBJECT,
                (tables.SUBJECT.row(subject, harvest_run_id=run_id) for subject in run.subjects),
            )
            ops.insert(tables.FIELD, _field_rows(run, baseline))
            ops.insert(tables.FK, _key_rows(run))
        if ops.exists(LOOK):
            renewed = renew_looks(ops, earlier[0], run) if earlier else set()
            others = [subject for subject in run.subjects if subject.subject_key not in renewed]
            store_looks(ops, of_harvest(msgspec.structs.replace(run, subjects=others), baseline))
        if not has_own_tables:
            return run
        if not earlier:
            _store_layouts(ops, run)
        if ops.exists(tables.FINDINGS):
            ops.insert(tables.FINDINGS, [(run_id, findings, earlier[1] if earlier else run_id)])
        return _store_beside(ops, run, seen)


def contract_fields(contract: Contract) -> list[tuple[Any, ...]]:
    """A contract's fields, as the columns of `schema_harvest_field` from `field_name` on."""
    return [(name, _TYPES.get(type_id), *rest) for name, type_id, *rest in field_texts(contract)]


def _live_fields(layout: Layout) -> Iterator[tuple[Any, ...]]:
    for column in layout.columns:
        hop_type, length, precision = to_hop(column.type)
        native = column.native or str(column.type)
        yield column.name, HOP_TYPES[hop_type], length, precision, column.key_position, native


def _field_rows(run: HarvestRun, baseline: Mapping[str, Contract]) -> Iterator[tuple[Any, ...]]:
    def unique(fields: Iterable[tuple[Any, ...]]) -> Iterable[tuple[Any, ...]]:
        return {field[0][:255]: field for field in fields}.values()  # the name is part of the table's key

    for key in (subject.subject_key for subject in run.subjects if subject.discovery_status == "OK"):
        expected, live = unique(contract_fields(baseline[key])), run.layouts[key]
        discovered = expected if live is run.expected[key] else unique(_live_fields(live))
        for role, fields in (("DISCOVERED", discovered), ("EXPECTED", expected)):
            start = (run.harvest_run_id, key, role)
            yield from [start + field for field in fields]


def _key_rows(run: HarvestRun) -> Iterator[tuple[Any, ...]]:
    for subject in run.subjects:
        key, schema, table = subject.subject_key, subject.schema_name, subject.table_name
        for role, layouts in (("DISCOVERED", run.layouts), ("EXPECTED", run.expected)):
            rows = {}
            for foreign_key in layouts[key].foreign_keys if subject.discovery_status == "OK" else ():
                child = (schema, table, ",".join(foreign_key.columns))
                parent = (
                    foreign_key.parent_schema,
                    foreign_key.parent_table,
                    ",".join(foreign_key.parent_columns),
                )
                name = foreign_key.name or f"{_key_end(*child)}->{_key_end(*parent)}"
                rows[name[:255]] = (run.harvest_run_id, key, role, name, *child, *parent)
            yield from rows.values()


def _key_end(schema: str | None, table: str | None, columns: str) -> str:
    """One end of a foreign key, for the name of a key that has none."""
    return f"{schema or ''}.{table}:{columns}"


def _store_layouts(ops: Ops, run: HarvestRun) -> None:
    """Layouts are stored once under their digest, however many runs find them."""
    contents: dict[str, object] = {}

    def kept(value: object) -> str | None:
        if value is None:
            return None
        contents[name := digest(value)] = value
        return name

    run_id, rows = run.harvest_run_id, []
    for subject in run.subjects:
        key = subject.subject_key
        expected, live = run.expected.get(key), run.layouts.get(key)
        expected_digest = kept(expected)
        layouts = (expected_digest, expected_digest if live is expected else kept(live))
        rows.append(
            (run_id, key, subject.cause, subject.contract_fingerprint, *layouts, kept(run.odd_files.get(key)))
        )
    ops.insert(tables.SUBJECT_MORE, rows)
    for some in batches(list(contents)):
        for (name,) in ops.execute(
            f"SELECT digest FROM {tables.LAYOUT.name} WHERE digest IN {marks(some)}", *some
        ):
            del contents[name]
    ops.insert(
        tables.LAYOUT, ((name, msgspec.json.encode(content).decode()) for name, content in contents.items())
    )


def _store_beside(ops: Ops, run: HarvestRun, seen: FirstSeen) -> HarvestRun:
    run_id = run.harvest_run_id
    ops.insert(
        tables.CHANGE_MORE, (tables.CHANGE_MORE.row(change, harvest_run_id=run_id) for change in run.changes)
    )
    known = first_seen(ops) if seen else {}
    ops.insert(tables.FIRST_SEEN, ((*key, *column) for key, column in seen.items() if key not in known))
    run = msgspec.structs.replace(run, sequence=last_sequence(ops) + 1)
    ops.insert(tables.RUN_MORE, [tables.RUN_MORE.row(run)])
    return run


def _select_in(ops: Ops, table: OpsTable, column: str, values: Sequence[str]) -> dict[str, dict[str, Any]]:
    found = (ops.select(table, f"{column} IN {marks(some)}", *some) for some in batches(values))
    return {row[column]: row for rows in found for row in rows}


def _as_struct(type_: type[T], row: Mapping[str, Any], more: Mapping[str, Any] | None) -> T:
    """A row of Hop's table and of hopcat's beside it, as a struct. A NULL takes the struct's default."""
    try:
        return msgspec.convert(
            {name: value for name, value in {**row, **(more or {})}.items() if value is not None}, type_
        )
    except msgspec.ValidationError as error:
        raise OpsError(f"The harvest {row['harvest_run_id']} is damaged: {error}. Harvest again.") from error


def first_seen(ops: Ops) -> FirstSeen:
    return {
        (row["subject_key"], row["described_as"]): Seen(row["type"], row["nullable"], row["field_id"])
        for row in ops.select(tables.FIRST_SEEN)
    }


def last_sequence(ops: Ops) -> int:
    """The sequence number of the latest stored run; 0 before the first."""
    rows = ops.select(tables.RUN_MORE, order="sequence DESC", limit=1)
    return int(rows[0]["sequence"]) if rows else 0


def _summaries(ops: Ops, where: str, *values: object, limit: int | None = None) -> list[RunSummary]:
    rows = ops.select(tables.RUN, where, *values, order=_NEWEST, limit=limit)
    more = _select_in(ops, tables.RUN_MORE, "harvest_run_id", [row["harvest_run_id"] for row in rows])
    return [_as_struct(RunSummary, row, more.get(row["harvest_run_id"])) for row in rows]


def list_runs(ops: Ops, group: str | None = None, *, limit: int | None = 20) -> list[RunSummary]:
    """The stored runs, newest first, whatever their status."""
    where = ("resource_group_name = ?", group) if group else ("TRUE",)
    return _summaries(ops, *where, limit=limit)


def runs_after(ops: Ops, sequence: int) -> list[RunSummary]:
    """The runs that hopcat stored after that one, oldest first. A cursor over these misses none."""
    if not ops.exists(tables.RUN_MORE):
        return []
    later = f"harvest_run_id IN (SELECT harvest_run_id FROM {tables.RUN_MORE.name} WHERE sequence > ?)"
    return sorted(_summaries(ops, later, sequence), key=lambda run: run.sequence or 0)


def find_run(ops: Ops, run_id: str | None = None, group: str | None = None) -> RunSummary:
    """The run with this id, or this start of an id; without one, the latest."""
    if not run_id:
        found = list_runs(ops, group, limit=1)
    elif not (found := _summaries(ops, "harvest_run_id = ?", run_id)):
        found = _summaries(ops, f"substr(harvest_run_id, 1, {len(run_id)}) = ?", run_id, limit=2)
    if len(found) > 1:
        raise ProjectError(f"Several harvests have an id that starts with '{run_id}'. Give more of it.")
    if not found and run_id:
        raise ProjectError(f"'{ops.connection.name}' has no harvest '{run_id}'. `hopcat history` lists them.")
    if not found:
        raise ProjectError(f"There is no harvest{f' of {group}' if group else ''} yet. Run `hopcat harvest`.")
    return found[0]


def read_run(ops: Ops, summary: RunSummary, subject_key: str | None = None) -> HarvestRun:
    """A run with its subjects, changes and layouts; with `subject_key`, those of that subject alone."""
    of_run = ("harvest_run_id = ?", summary.harvest_run_id)
    where, own = (f"{of_run[0]} AND subject_key = ?", [subject_key]) if subject_key else (of_run[0], [])
    scope = (where, repeats.holder_of(ops, summary.harvest_run_id), *own)
    more = {row["subject_key"]: row for row in ops.select(tables.SUBJECT_MORE, *scope)}
    subjects = [
        _as_struct(Subject, row, more.get(row["subject_key"])) for row in ops.select(tables.SUBJECT, *scope)
    ]
    extra = {row["change_seq"]: row for row in ops.select(tables.CHANGE_MORE, *of_run)}
    changed = ops.select(tables.CHANGE, where, summary.harvest_run_id, *own)
    changes = [_as_struct(Change, row, extra.get(row["change_seq"])) for row in changed]

    def stored(column: str, type_: type[T]) -> dict[str, T]:
        names = {key: row[column] for key, row in more.items() if row[column]}
        rows = _select_in(ops, tables.LAYOUT, "digest", list(set(names.values())))
        return {key: msgspec.json.decode(rows[name]["content"], type=type_) for key, name in names.items()}

    if more:
        expected, layouts = stored("expected_layout", Layout), stored("discovered_layout", Layout)
    else:
        expected, layouts = (_hop_layouts(ops, role, *scope) for role in ("EXPECTED", "DISCOVERED"))
    return HarvestRun(
        **msgspec.structs.asdict(summary),
        subjects=subjects,
        changes=changes,
        expected=expected,
        layouts=layouts,
        odd_files=stored("odd_files", dict[str, Layout]),
    )


def latest_looks(
    ops: Ops, wanted: Set[tuple[str, str]], runs: int | None = _RECENT_RUNS
) -> dict[tuple[str, str], Look]:
    """The latest look at each wanted source that has one, by catalog and record key.

    Hop and hopcat 0.1.0 store a harvest without its looks, so the last `runs` harvests are searched too.
    """
    found = {source: look for source, look in stored_looks(ops).items() if source in wanted}
    for summary in list_runs(ops, limit=runs):
        if not (moment := summary.finished_at):
            continue
        behind = {source for source in wanted if source not in found or found[source].looked_at < moment}
        if not behind:
            break
        query = f"SELECT subject_key FROM {tables.SUBJECT.name} WHERE harvest_run_id = ?"
        holder = repeats.holder_of(ops, summary.harvest_run_id)
        if {key for (key,) in ops.execute(query, holder)} & {key for _, key in behind}:
            looks = {look.subject_key: look for look in of_harvest(read_run(ops, summary), {})}
            for catalog, key in behind:
                if key in looks and (looks[key].catalog == catalog or summary.sequence is None):
                    found[catalog, key] = looks[key]
    return found


def hop_column(
    name: str,
    hop_type: str | None,
    length: str | None,
    precision: str | None,
    key: int | None,
    native: str | None,
) -> Column:
    """The column that a row of `schema_harvest_field` describes."""
    type_ = from_hop(hop_type_id(hop_type or "") or 0, hop_size(length), hop_size(precision), native or "")
    return Column(name, type_, key_position=key or 0, native=native or "", exact=False)


def _hop_layouts(ops: Ops, role: str, where: str, *values: object) -> dict[str, Layout]:
    """Layouts from Hop's tables alone, which keep no column order."""
    columns: dict[str, list[Column]] = {}
    keys: dict[str, list[ForeignKey]] = {}
    for row in ops.select(tables.FIELD, f"{where} AND field_role = ?", *values, role):
        columns.setdefault(row["subject_key"], []).append(hop_column(*list(row.values())[3:]))
    for row in ops.select(tables.FK, f"{where} AND field_role = ?", *values, role):
        child, parent = (
            tuple((row[column] or "").split(",")) for column in ("child_columns", "parent_columns")
        )
        name = "" if "->" in row["constraint_name"] else row["constraint_name"]
        key = ForeignKey(name, child, row["parent_schema"] or "", row["parent_table"] or "", parent)
        keys.setdefault(row["subject_key"], []).append(key)
    return {key: Layout(tuple(found), tuple(keys.get(key, ()))) for key, found in columns.items()}


def subject_history(ops: Ops, subject_key: str) -> list[tuple[RunSummary, Subject, list[Change]]]:
    """A subject in every run that has it, oldest first."""
    # Going through the runs lets the primary keys find the rows, so history needs no index of its own.
    scope = (
        f"harvest_run_id IN (SELECT harvest_run_id FROM {tables.RUN.name}) AND subject_key = ?",
        subject_key,
    )
    rows = {row["harvest_run_id"]: row for row in ops.select(tables.SUBJECT, *scope)}
    more = {row["harvest_run_id"]: row for row in ops.select(tables.SUBJECT_MORE, *scope)}
    keys = "harvest_run_id, change_seq"
    own = f"({keys}) IN (SELECT {keys} FROM {tables.CHANGE.name} WHERE {scope[0]})"
    extra = {
        (row["harvest_run_id"], row["change_seq"]): row
        for row in ops.select(tables.CHANGE_MORE, own, subject_key)
    }
    changes: dict[str, list[Change]] = {}
    for row in ops.select(tables.CHANGE, *scope):
        run_id = row["harvest_run_id"]
        changes.setdefault(run_id, []).append(_as_struct(Change, row, extra.get((run_id, row["change_seq"]))))
    holders = repeats.holders(ops)
    return [
        (run, _as_struct(Subject, rows[holder], more.get(holder)), changes.get(run.harvest_run_id, []))
        for run in reversed(list_runs(ops, limit=None))
        if (holder := holders.get(run.harvest_run_id, run.harvest_run_id)) in rows
    ]


def prune_runs(ops: Ops, before: datetime) -> int:
    """Delete the runs that finished before a moment. Returns how many.

    Each group's latest run stays. So does a run that holds a source's latest look, since suggested fixes
    name that run.
    """
    if not ops.exists(tables.RUN):
        return 0
    with ops.transaction():
        runs, last = list_runs(ops, limit=None), last_sequence(ops)
        latest = {run.resource_group_name: run for run in reversed(runs)}.values()
        named = {row["harvest_run_id"] for row in ops.select(LOOK)}
        old = [
            run.harvest_run_id
            for run in runs
            if run.finished_at and run.finished_at < before and run not in latest and run.sequence != last
            if run.harvest_run_id not in named
        ]
        repeats.hand_over(ops, set(old))
        beside = (tables.RUN_MORE, tables.SUBJECT_MORE, tables.CHANGE_MORE, tables.FINDINGS)
        for table in (*tables.HOP_TABLES, *beside):
            for some in batches(old):
                ops.delete(table, f"harvest_run_id IN {marks(some)}", *some)
        used = (
            f"SELECT {column} FROM {tables.SUBJECT_MORE.name}"
            for column in ("expected_layout", "discovered_layout", "odd_files")
        )
        unused = " EXCEPT ".join((f"SELECT digest FROM {tables.LAYOUT.name}", *used))
        ops.delete(tables.LAYOUT, f"digest IN ({unused})")
    return len(old)
