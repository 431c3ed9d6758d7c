"""Reverses one write of a load. Later writes to the table must have been reversed already."""

from collections.abc import Iterable

from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.text import counted
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.entries import Appended, Changed, Copied, Filled, Received, Viewed, Write
from hopcat_core.warehouse.journal.inbox import CAME, WENT
from hopcat_core.warehouse.sql.changes import COUNT
from hopcat_core.warehouse.sql.clauses import aliased, layered, over
from hopcat_core.warehouse.sql.values import Value, convert


def reverse(engine: Engine, write: Write) -> None:
    """A table that has been dropped since has nothing to reverse."""
    name, stored = engine.table(*write.place), engine.stored(*write.place)
    if stored is None:
        return
    match write:
        case Filled():
            _expect(name, write.added, engine.count(name))
            engine.execute(f"DELETE FROM {name}")
        case Appended():
            _expect_columns(name, stored.layout, filter(None, (write.column, write.end_column)))
            _expect(name, write.added, engine.execute(f"DELETE FROM {name} WHERE {appended(engine, write)}"))
            if end := engine.quote(write.end_column):
                engine.execute(f"UPDATE {name} SET {end} = NULL WHERE {end} = {engine.literal(write.since)}")
        case Changed():
            _swap_back(engine, name, stored.layout, write)
        case Viewed(query=None):
            engine.execute(f"DROP VIEW {name}")
        case Viewed(query=str(query)):
            engine.define_views({name: query} | {engine.table(*at): text for at, text in write.readers})
        case Received(is_first=False):
            engine.execute(f"DELETE FROM {name} WHERE {CAME} >= {write.number}")
            engine.execute(f"UPDATE {name} SET {WENT} = NULL WHERE {WENT} >= {write.number}")
        case Copied() | Received():
            engine.drop(name)


def appended(engine: Engine, write: Appended, alias: str = "") -> str:
    """The condition that a row is one of those that the write added."""
    since, until = map(engine.literal, (write.since, write.until))
    return f"{engine.quote(alias, write.column)} BETWEEN {since} AND {until}"


def _expect(name: str, added: int, found: int) -> None:
    if found != added:
        raise LoadError(
            f"{name} has been written to since: the load added {counted(added, 'row')}, and it has "
            f"{found:,} of those now. Nothing was undone. Put them back as the load left them, or repair the "
            "table by hand."
        )


def _expect_columns(name: str, layout: Layout, written: Iterable[str]) -> None:
    if gone := next((column for column in written if not layout.column(column)), None):
        raise LoadError(
            f"{name} has no column {gone} any more, which the load wrote. Nothing was undone. Give the "
            "column its name back, or add it again, and repeat the undo."
        )


def _refuse_converted(engine: Engine, name: str, rows: str, before: Column, now: Column) -> None:
    """The text 007 cannot go back into a column that holds numbers now."""
    if now.type.kind in (before.type.kind, "text"):
        return
    value = Value(engine.quote(before.name), before.type)
    loss = engine.true if before.type.kind == "text" else convert(engine, value, now.type)[1]
    if loss and engine.first(
        f"SELECT 1 FROM {rows} AND {COUNT} < 0 AND {value.sql} IS NOT NULL AND ({loss})"
    ):
        raise LoadError(
            f"{name}.{now.name} was {before.type} and is now {now.type}, so its earlier values cannot come "
            "back as they were. Nothing was undone. Loads from before that change cannot be taken back."
        )


def _swap_back(engine: Engine, name: str, layout: Layout, write: Changed) -> None:
    """Take out the rows that came, and put back those that went. A column may have been widened since."""
    if (kept := engine.stored(*write.kept)) is None:
        raise LoadError(f"{engine.table(*write.kept)} held what it takes to undo {name}, and is gone.")
    _expect_columns(name, layout, write.columns)
    marked = f"{engine.table(*write.kept)} WHERE hopcat_mark = {engine.literal(write.mark)}"
    for column in layout.columns:
        if before := kept.layout.column(column.name):
            _refuse_converted(engine, name, marked, before, column)
    shared = [column for column in layout.columns if kept.layout.column(column.name)]

    def then(column: Column) -> str:
        return engine.cast(engine.quote(column.name) if column in shared else "NULL", column.type)

    values = aliased({engine.quote(column.name): then(column) for column in layout.columns})
    changes, _ = engine.scratch(f"SELECT {values}, {COUNT} FROM {marked}")
    given = [column for column in shared if column.name in write.columns]
    key, listed = engine.quote_all(column.name for column in given), engine.quote_all(layout.names)
    same = " AND ".join(
        engine.match(engine.quote("t", compared.name), engine.quote("c", compared.name), compared.type)
        for compared in given
    )
    came, _ = engine.scratch(
        f"SELECT {key}, sum({COUNT}) AS {COUNT} FROM {changes} WHERE {COUNT} > 0 GROUP BY {key}"
    )
    is_like = f"EXISTS (SELECT 1 FROM {came} AS c WHERE {same})"
    alike, _ = engine.scratch(f"SELECT * FROM {name} AS t WHERE {is_like}")  # a join may sort the whole table
    twins = f"(SELECT t.*, c.{COUNT} FROM {alike} AS t JOIN {came} AS c ON {same})"
    numbered, _ = engine.scratch(
        f"SELECT * FROM {layered(twins, {'hopcat_nth': f'row_number() {over([key])}'})} AS t"
    )
    _expect(name, write.added, engine.count(f"{numbered} WHERE hopcat_nth <= {COUNT}"))
    (most,) = engine.first(f"SELECT max(-{COUNT}) FROM {changes}") or (0,)
    rows, _ = engine.scratch(
        f"""SELECT {listed} FROM {numbered} WHERE hopcat_nth > {COUNT}
        UNION ALL SELECT {engine.quote_all(layout.names, "c")} FROM {changes} AS c
        JOIN {engine.numbers(max(int(most or 0), 1))} ON numbers.n < -c.{COUNT}"""
    )
    engine.replace(name, layout.names, f"SELECT {listed} FROM {rows}", is_like)
