"""Gives a table only what has changed since the delivery that it last took in.

That is right for a table on which a row, once taken in, can have no further effect, and only while the table
is provably as hopcat left it. Any other gets all rows, from the copy. A fact or SQL table can ask for new
rows too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hopcat_core.base.errors import LoadError
from hopcat_core.base.text import first_few
from hopcat_core.models import Table
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.vault import key_fields
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.copies import CopyRows, came_between, there_at, went_between
from hopcat_core.warehouse.deliveries.feed import Changes, Feed
from hopcat_core.warehouse.deliveries.inbox import Source, Staged
from hopcat_core.warehouse.deliveries.request import names_for
from hopcat_core.warehouse.deliveries.turns import Portion
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import State

if TYPE_CHECKING:
    from hopcat_core.warehouse.deliveries.stage import Stage


def takes_any_row_once(table: Table) -> bool:
    """Whether what a row does to the table depends on no other table."""
    match table:
        case Hub():
            return True
        case Link():
            return table.orphans == "pass"
        case Satellite():
            return table.policy == "pass"
        case Status():
            return table.satellite.policy == "pass" and not table.every_load
    return False


def _can_follow(table: Table, feed: Feed) -> bool:
    if not takes_any_row_once(table):
        return False
    satellite = table.satellite if isinstance(table, Status) else table
    if not isinstance(satellite, Satellite):
        return True
    recipe, key, driving = satellite.rules.recipe, key_fields(satellite.feed), satellite.driving_fields
    if satellite.order_by and not feed.contract.is_snapshot:  # each event is taken in once, in its place
        return satellite.order_restarts is False and feed.is_unique(recipe, key, driving + satellite.order_by)
    if feed.contract.deliveries.operation or (isinstance(table, Satellite) and table.order_by):
        return False
    grain = {name.casefold() for name in satellite.grain_fields}
    is_by_grain = not table.records_deletions or grain == set(map(str.casefold, feed.unique))
    return is_by_grain and feed.is_unique(recipe, key, driving)


def _came_and_went(source: Source, copy: CopyRows, span: tuple[int, int]) -> list[str]:
    """The relations of the good rows that came, and that went, from one delivery to a later one."""
    if not (source.moved and source.moved.span == span):
        return [copy.where(between(*span), copy.is_good) for between in (came_between, went_between)]
    return [
        f"(SELECT {', '.join(copy.columns)} FROM {rows} AS r WHERE {copy.is_good})"
        if rows
        else copy.where(source.engine.false)
        for rows in (source.moved.came, source.moved.went)
    ]


def _same(engine: Engine, copy: CopyRows, columns: Sequence[str], unique: Iterable[str]) -> str:
    """The join of `n` and `o` on these columns. A unique key among them has no NULL, and is faster."""
    key = set(map(copy.column, unique))
    if key and key <= set(columns):
        tests = (
            f"n.{column} {'=' if column in key else 'IS NOT DISTINCT FROM'} o.{column}" for column in columns
        )
    else:
        tests = (engine.match(f"n.{column}", f"o.{column}", copy.fields[column].type) for column in columns)
    return " AND ".join(tests)


def changes(stage: "Stage", table: Table, portion: Portion, state: State, whole: Feed) -> Feed | None:
    """The rows that differ in a field that the table reads. None if the table must get all."""
    source, delivery, engine = portion.source, portion.delivery, stage.engine
    since = source.taken_by(table)
    if not (
        state.facts
        and since
        and state.facts.inputs.get(source.name) == since.id
        and _can_follow(table, whole)
    ):
        return None
    if portion.parts is not None:  # a part that is due is taken whole, and the others have been
        nothing = Changes("", "", 0, 0, since.inside)
        return (
            None
            if portion.is_news
            else replace(
                stage.staged(source, whole.where(engine.false), "none", delivery.copy), changes=nothing
            )
        )
    if (since.copy, since.unique) != (delivery.copy, delivery.unique) or since.number > delivery.number:
        return None
    if table.records_deletions and (since.has_rejects or delivery.has_rejects):
        return None
    copy, span = source.rows(delivery), (since.number, delivery.number)
    came, went = (
        stage.staged(source, whole.over(rows), name, *span)
        for name, rows in zip(("came", "went"), _came_and_went(source, copy, span), strict=True)
    )

    def unlike(rows: Feed, others: Feed, fields: list[str]) -> tuple[str, int]:
        """The rows whose values in these fields none of the others has."""
        if not (rows.count and others.count):
            return rows.table, rows.count
        found = filter(None, map(source.contract.layout.column, fields))
        columns = sorted({column for field in found if (column := copy.column_for(field))})
        what = "unlike", rows.table, *columns
        if what not in source.staged:
            twins = f"SELECT 1 FROM {others.table} AS o WHERE {_same(engine, copy, columns, whole.unique)}"
            query = f"SELECT n.* FROM {rows.table} AS n WHERE NOT EXISTS ({twins})"
            source.staged[what] = Staged(*engine.stage(query), {})
        return source.staged[what].table, source.staged[what].count

    key = sorted(whole.unique)
    read = [field.name for field in stage.fields_read(table, source.contract)]
    by_key = isinstance(table, Status) and source.contract.is_snapshot
    rows, count = unlike(came, went, key if by_key else read)
    is_keyed = isinstance(table, Satellite | Status)
    gone, gone_count = unlike(went, came, key) if is_keyed else ("", 0)
    new_keys = unlike(came, went, key)[1] if is_keyed else 0
    if isinstance(table, Status) and not by_key:  # every operation counts
        rows, count, gone_count = came.table, came.count, 0
    found = Changes(went.table, gone, gone_count, new_keys, since.inside, had_every_key=state.facts.complete)
    return replace(came, table=rows, count=count, changes=found)


def are_new_parts(table: Table, portion: Portion, state: State) -> bool:
    """Whether the table is known to have taken in nothing of the portion's parts."""
    if portion.parts is None or not parts.takes_by_part(table, portion.source.contract):
        return False
    if parts.restates(table, portion.source.contract):
        return False
    taken = parts.Taken(table, portion.source.contract, state).digests
    return bool(taken) and not (taken.keys() & portion.parts.keys())


def new_rows(
    stage: "Stage", table: Table, portion: Portion, state: State, whole: Feed, *, confirmed: bool
) -> Feed | None:
    """For a table that keeps its rows, those that it has not had. None if it is to get all, and tell them
    itself."""
    source, delivery, contract = portion.source, portion.delivery, portion.source.contract
    by_part = portion.parts is not None and parts.takes_by_part(table, contract)
    asks = any(name.casefold() in table.only_new for name in names_for(stage.models, table, contract))
    if not (asks or (by_part and isinstance(table, Fact) and table.mode == "append")):
        return None
    if whole.is_new or (by_part and parts.restates(table, contract)):
        return None
    since, copy = source.taken_by(table), source.rows(delivery)
    is_comparable = since is not None and since.copy == delivery.copy and since.number <= delivery.number
    if by_part:
        taken = parts.Taken(table, contract, state).digests
        changed = {name: part for name, part in (portion.parts or {}).items() if name in taken}
        if not (changed and portion.is_news):
            return None
        had = (since and since.parts) or {}
        if not (
            since
            and is_comparable
            and all(name in had and had[name].digest == taken[name] for name in changed)
        ):
            if confirmed or (isinstance(table, Fact) and table.grain):
                return None
            raise LoadError(
                f"{contract.name}: {first_few(list(changed), 3)} has changed since it was loaded, and so "
                "have the fields that are read, so its new rows cannot be told from the old. Put it back as "
                f"it was, and the new rows in a file of their own. Or, with `--confirm {contract.name}`, a "
                "row that equals a stored one is taken for that one."
            )
        now, before = (
            whole.table,
            copy.where(
                there_at(since.number), parts.condition(stage.engine, source, copy, changed), copy.is_good
            ),
        )
    elif since and is_comparable and state.takes_new:
        now, before = _came_and_went(source, copy, (since.number, delivery.number))
    else:
        return None
    read = {copy.column_for(field) for field in stage.fields_read(table, contract)} | set(
        copy.copy.marks[:1] if by_part else ()
    )
    read |= set(map(copy.column, delivery.key))
    listed = ", ".join(column for column in copy.columns if column in read)
    rows, count = stage.engine.stage(
        f"SELECT {listed} FROM {now} AS n EXCEPT ALL SELECT {listed} FROM {before} AS o"
    )
    return replace(whole, table=rows, count=count, is_new=True)
