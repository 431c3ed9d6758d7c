"""A derived feed's rows. A join on one connection runs there; anything else runs in a DuckDB of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

import pyarrow as pa

from hopcat_core.base import personal
from hopcat_core.base.errors import SourceError
from hopcat_core.base.sql import quote
from hopcat_core.base.text import one_line
from hopcat_core.hop.feed_shapes import Shapes
from hopcat_core.hop.source_model import JsonFeed, ModelFeed, Origin, Pick, QueryFeed, TableFeed
from hopcat_core.project import Connection
from hopcat_core.sources import database
from hopcat_core.sources.arrow import BATCH_ROWS, schema_of
from hopcat_core.sources.database.session import Name, Table
from hopcat_core.sources.derived.jsonpath import json_select
from hopcat_core.sources.kinds import Rows, Session
from hopcat_core.sources.scratch import scratch_database

_Quote = Callable[..., str]


def feed_rows(
    session: Session,
    shapes: Shapes,
    feed: ModelFeed,
    names: Sequence[str],
    inner: Callable[[ModelFeed, list[str]], Rows],
) -> pa.RecordBatchReader:
    """The named outputs of a table, query or JSON feed.

    `inner` gives those of a JSON or pipeline feed that it reads, in their declared types.
    """
    shape = shapes.of(feed)
    tables = [table for table in shape.feeds or (feed,) if isinstance(table, TableFeed)]
    connections = {session.project.connection(table.connection) for table in tables}
    is_join = isinstance(feed, QueryFeed) and not feed.sql and len(tables) == len(shape.feeds)
    if isinstance(feed, TableFeed) or (is_join and len(connections) == 1):
        return _reader(_on_connection(session, shapes, feed, names, connections.pop()))
    if isinstance(feed, JsonFeed):
        sql = json_select(feed, quote(shape.feeds[0].name))
    else:
        assert isinstance(feed, QueryFeed)
        sql = feed.sql.rstrip("; \t\r\n") or _join(
            feed, feed.picks, quote, quote, lambda origin, alias: quote(alias, origin.column)
        )
    used = [*shape.needs, *(origin for output in shape.outputs for origin in output.inputs)]
    local = session.enter_context(scratch_database()).driver
    for input_feed in shape.feeds:
        own = {
            origin.column.casefold(): origin.column
            for origin in used
            if origin.feed.casefold() == input_feed.name.casefold()
        }
        spelled = {column.name.casefold(): column.name for column in shapes.columns(input_feed)}
        wanted = [spelled.get(key, name) for key, name in own.items()] or list(spelled.values())
        if isinstance(input_feed, TableFeed | QueryFeed):
            rows = feed_rows(session, shapes, input_feed, wanted, inner)
        else:
            rows = _reader(inner(input_feed, wanted))
        _copy(local, feed, input_feed.name, rows)
    outputs = ", ".join(quote(output.field.name) for output in shape.outputs)
    with _explained(feed):
        # Stored first, so that a bad document fails the read before any row of it is handed out.
        local.execute(f"CREATE TABLE hopcat_rows AS SELECT * FROM (\n{sql}\n) q({outputs})")
        return local.sql(f"SELECT {', '.join(map(quote, names))} FROM hopcat_rows").to_arrow_reader(
            BATCH_ROWS
        )


def stored_table(session: Session, feed: TableFeed) -> tuple[Name, Table | None]:
    """The table of a table feed, as the session's snapshot has it."""
    project = session.project
    source = database.shared(session, project.connection(feed.connection))
    schema, table = (project.variables.expand(text, feed.name) for text in (feed.schema, feed.table))
    with source.explained(feed.name):
        return session.shared(
            (TableFeed, source, schema, table),
            lambda: nullcontext(database.find_table(source, (schema.strip(), table))),
        )


def _on_connection(
    session: Session, shapes: Shapes, feed: ModelFeed, names: Sequence[str], connection: Connection
) -> Rows:
    source = database.shared(session, connection)
    quoted, speller, tables = source.quote, database.speller_for(source), {}

    def table_feed(name: str) -> TableFeed:
        table = shapes.model.feed(name)
        assert isinstance(table, TableFeed)
        return table

    def relation(name: str) -> str:
        real, found = stored_table(session, table_feed(name))
        if found:
            tables[real] = found
        renamed = shapes.renamed(table_feed(name)).items()
        again = "".join(f", {quoted('t', new)} AS {quoted(old)}" for old, new in renamed)
        stored = quoted(*real)
        return f"(SELECT {quoted('t')}.*{again} FROM {stored} {quoted('t')})" if renamed else stored

    def value(origin: Origin, alias: str) -> str:
        real, found = stored_table(session, table_feed(origin.feed))
        physical = shapes.renamed(table_feed(origin.feed)).get(origin.column, origin.column)
        column = found.column(physical) if found else None
        respelled = speller.column(real, found, column, quoted(alias)) if found and column else None
        return respelled or quoted(alias, origin.column)

    with source.explained(feed.name):
        if isinstance(feed, QueryFeed):
            sql = _join(feed, [pick for pick in feed.picks if pick.name in names], quoted, relation, value)
        else:
            columns = ", ".join(f"{value(Origin(feed.name, name), 't')} AS {quoted(name)}" for name in names)
            sql = f"SELECT {columns} FROM {relation(feed.name)} {quoted('t')}"
    return database.read_query(session, connection, sql, speller.parents | tables)


def _join(
    feed: QueryFeed,
    picks: Sequence[Pick],
    quoted: _Quote,
    relation: Callable[[str], str],
    value: Callable[[Origin, str], str],
) -> str:
    """The SQL that joins a feed's tables. `value` spells a picked column, given its table's alias."""
    aliases = feed.aliases

    def column(origin: Origin) -> str:
        return quoted(aliases[origin.feed.casefold()], origin.column)

    def table(name: str) -> str:
        return f"{relation(name)} {quoted(aliases[name.casefold()])}"

    columns = ", ".join(
        f"{value(pick.origin, aliases[pick.origin.feed.casefold()])} AS {quoted(pick.name)}" for pick in picks
    )
    sql = f"SELECT {columns} FROM {table(feed.driving)}"
    for join in feed.joins:
        on = (f"{column(left)} = {column(Origin(join.feed, right))}" for left, right in join.on)
        sql += f"\n{join.kind} JOIN {table(join.feed)} ON {' AND '.join(on)}"
    return f"{sql}\nWHERE {feed.where}" if feed.where else sql


def _reader(rows: Rows) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(schema_of(rows.columns), rows.batches)


def _copy(local: Any, feed: ModelFeed, name: str, rows: pa.RecordBatchReader) -> None:
    """Copy rows into DuckDB batch by batch, so that a source's error is not buried in DuckDB's."""
    statement = f"CREATE TABLE {quote(name)} AS"
    for batch in chain([pa.Table.from_batches([], rows.schema)], rows):
        with _explained(feed):
            local.register("hopcat_batch", batch.__arrow_c_stream__())  # a capsule needs no pandas
            local.execute(f"{statement} SELECT * FROM hopcat_batch")
        statement = f"INSERT INTO {quote(name)}"


@contextmanager
def _explained(feed: ModelFeed) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        cause = personal.said(error, one_line(str(error).partition("\n\nLINE")[0])[:400])
        raise SourceError(f"Cannot read the feed {feed.name}: {cause}.") from None
