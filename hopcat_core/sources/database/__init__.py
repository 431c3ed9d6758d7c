"""Tables, views and queries on a connection."""

import importlib
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from hopcat_core.base.errors import Forbidden, HopcatError, ProjectError, SourceError, SourceGone, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.names import matching, spelling
from hopcat_core.catalog import Contract, row_filter
from hopcat_core.catalog.conversions import converted_layout
from hopcat_core.project import Connection, Project
from hopcat_core.sources.database.key_spelling import Speller
from hopcat_core.sources.database.selection import ALIAS, Selection, converted_rows
from hopcat_core.sources.database.session import Database, Name, Table
from hopcat_core.sources.kinds import (
    Discovery,
    Rows,
    Session,
    bind,
    in_background,
    match_columns,
    with_declared_lengths,
)

if TYPE_CHECKING:
    from hopcat_core.sources.look import Copy, Look

T = TypeVar("T")
_DIALECTS = ("postgresql", "mysql", "sqlite", "duckdb", "trino")
_Wanted = tuple[Name, Contract | None]


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    """The live layout of each table, by record key. Each connection gets one session, all at once."""
    found: dict[str, Discovery] = {}
    by_connection: dict[str, dict[str, _Wanted]] = {}
    for contract in contracts:
        try:
            connection, name = location_of(project, contract)
            by_connection.setdefault(connection, {})[contract.key] = name, contract
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
    work: dict[Connection, dict[str, _Wanted]] = {}
    for connection, wanted in by_connection.items():
        work.setdefault(project.connection(connection), {}).update(wanted)
    looks = [(wanted, started(server, partial(_layouts, wanted=wanted))) for server, wanted in work.items()]
    for wanted, result in looks:
        try:
            found |= result()
        except SourceError as error:
            found |= dict.fromkeys(wanted, Discovery(error=error))
    return found


def layouts(connection: Connection, tables: Iterable[Name]) -> dict[Name, Discovery]:
    """The live layouts of tables, by the (schema, table) asked for. Raises if there is no connecting."""
    wanted: dict[Name, _Wanted] = {name: (name, None) for name in tables}
    return started(connection, partial(_layouts, wanted=wanted))()


def list_tables(
    connection: Connection, schema: str = "", globs: Sequence[str] = ()
) -> tuple[dict[str, Discovery], str]:
    """The tables and views of a schema whose names match a glob, by name; and the default schema.

    A partition is part of its parent, and is listed only when it is named in full.
    """

    def listed(database: Database) -> tuple[dict[str, Discovery], str]:
        chosen = schema or database.default_schemas[0]
        tables = database.tables([chosen], None)
        chosen = spelling(chosen, (found_in for found_in, _ in tables)) or chosen
        inside = {name: table for (found_in, name), table in sorted(tables.items()) if found_in == chosen}
        if not inside:
            raise SourceGone(
                f"The schema '{chosen}' of '{connection.name}' has no tables, or is not there. "
                "--schema names another."
            )
        whole = [name for name, table in inside.items() if not table.is_partition]
        names: set[str] = set()
        for glob in globs or ["*"]:
            if not (matched := [glob] if glob in inside else matching(glob, whole)):
                raise ProjectError(f"'{connection.name}': {unknown('table', glob, inside)}")
            names.update(matched)
        found = {name: _judge(database, (chosen, name), inside[name], None) for name in sorted(names)}
        return found, database.default_schemas[0]

    return started(connection, listed)()


def locate(
    session: Session, contract: Contract, columns: Sequence[Column] = ()
) -> tuple[Database, str, Layout]:
    """The session's database that holds a record's table, the table's quoted name, and its live layout."""
    database, name, table = _located(session, contract, columns)
    return database, database.relation(name, table), table.layout()


def _located(session: Session, contract: Contract, columns: Sequence[Column]) -> tuple[Database, Name, Table]:
    connection, asked = location_of(session.project, contract)
    database = shared(session, session.project.connection(connection))
    with database.explained(contract.name):
        name, table = _described(session, database, asked)
        _judge(database, name, table, contract, columns).required()
    assert table is not None
    return database, name, table


def expect(session: Session, contracts: Iterable[Contract]) -> None:
    """Say which sources the session will read, so that each database's tables are described all at once."""
    for contract in contracts:
        with suppress(HopcatError):  # it is no table, or its read will say what is wrong
            connection, name = location_of(session.project, contract)
            _expected(session, session.project.connection(connection)).waiting.append(name)


@dataclass
class _Expected:
    waiting: list[Name] = field(default_factory=list)
    described: dict[Name, tuple[Name, Table | None]] = field(default_factory=dict)


def _expected(session: Session, connection: Connection) -> _Expected:
    return session.shared((_Expected, replace(connection, name="")), lambda: nullcontext(_Expected()))


def _described(session: Session, database: Database, name: Name) -> tuple[Name, Table | None]:
    expected = _expected(session, database.connection)
    if names := expected.waiting:
        expected.waiting = []
        found = find_tables(database, names)
        expected.described |= {real: (real, table) for real, table in found.values() if table} | found
    return expected.described.get(name) or find_table(database, name)


def find_table(database: Database, name: Name) -> tuple[Name, Table | None]:
    """A table's real name, and its description if it is there."""
    return find_tables(database, [name])[name]


def refuse_filtered(contract: Contract, tables: Iterable[Table]) -> None:
    """Raise if rows of these tables are hidden in a way that the contract does not accept."""
    description = row_filter.described(text for table in tables for text in table.row_filters or ())
    if row_filter.unaccepted(contract, description):
        raise Forbidden(
            f"{contract.name}: {description}. Give the login all rows, or accept that with "
            f"`{shlex.join(row_filter.acceptance(contract, description))}`."
        )


def read(session: Session, contract: Contract, columns: Sequence[Column], limit: int | None = None) -> Rows:
    return _selection(session, contract, columns).rows(limit=limit)


def look(session: Session, contract: Contract, columns: Sequence[Column], copy: "Copy | None") -> "Look":
    """What may have changed since the copy was made. `columns` should have the key and any cursor."""
    from hopcat_core.sources.database import changes

    return changes.look(_selection(session, contract, columns), copy)


def _selection(session: Session, contract: Contract, columns: Sequence[Column]) -> Selection:
    database, name, table = _located(session, contract, columns)
    refuse_filtered(contract, [table])
    live = bind(contract.name, columns, table.layout().columns, contract.layout.columns)
    live = [database.for_field(found, own) for found, own in zip(live, columns, strict=True)]
    speller, alias = Speller(database, cache(partial(_described, session, database))), database.quote(ALIAS)
    with database.explained(contract.name):
        values = [speller.column(name, table, found, alias) or database.expression(found) for found in live]
    return Selection(database, contract, name, table, columns, live, values, speller.parents)


def speller_for(database: Database) -> Speller:
    return Speller(database, cache(partial(find_table, database)))


def read_query(session: Session, connection: Connection, sql: str, tables: Mapping[Name, Table] = {}) -> Rows:
    """The rows of a SELECT, from the snapshot that the session has of that database.

    `tables` are those that it is known to read, and whose row filters are accepted.
    """
    database = shared(session, connection)
    sql = f"SELECT * FROM (\n{sql.strip().rstrip(';')}\n) q"
    with database.explained("the query"):
        live = database.describe(sql)
    sql = f"SELECT {', '.join(map(database.expression, live))} FROM ({sql}) q"
    source = Contract(namespace="", name=f"The query on '{connection.name}'")
    return converted_rows(database, source, [sql], tables, live, live, Counter())


def _open(connection: Connection) -> Database:
    module = connection.dialect if connection.dialect in _DIALECTS else "other"
    database: Database = importlib.import_module(f"{__name__}.{module}").Dialect(connection)
    return database


def shared(session: Session, connection: Connection) -> Database:
    """The session's one snapshot of that database."""
    return session.shared(replace(connection, name=""), lambda: _open(connection))


def started(connection: Connection, work: Callable[[Database], T]) -> Callable[[], T]:
    """Begin a look in a session of its own, and return what waits for its result."""
    database = _open(connection)

    def run() -> T:
        with database, database.explained("the tables"):
            return work(database)

    late = (
        f"'{connection.name}' ({connection.address}) gave no answer in time. "
        f"Check the server, or raise the connection's timeout of {connection.timeout:g} s."
    )
    return in_background(run, 2 * connection.timeout, late)  # once to connect and once to look


def location_of(project: Project, contract: Contract) -> tuple[str, Name]:
    at = contract.table
    if not (at.connection and at.table):
        raise SourceError(f"{contract.name} names no connection and table. Add them to its physicalTable.")
    schema, name = (project.variables.expand(text, contract.name) for text in (at.schema, at.table))
    return at.connection, (schema.strip(), name)


def _layouts(database: Database, wanted: dict[T, _Wanted]) -> dict[T, Discovery]:
    found = find_tables(database, [name for name, _ in wanted.values()])
    return {
        key: as_declared(database.connection, _judge(database, *found[name], contract), contract)
        for key, (name, contract) in wanted.items()
    }


def as_declared(connection: Connection, found: Discovery, contract: Contract | None) -> Discovery:
    """A table's live layout with the conversions that its contract declares.

    DuckDB keeps no lengths, so there the contract's lengths stand.
    """
    if not (contract and found.layout):
        return found
    if connection.dialect == "duckdb":
        found = replace(found, layout=with_declared_lengths(found.layout, contract.layout))
    return replace(found, layout=converted_layout(contract, found.required()))


def find_tables(database: Database, names: Sequence[Name]) -> dict[Name, tuple[Name, Table | None]]:
    """Each table under its real name. Names that differ in case count when there is no exact one."""

    def search_path(schema: str) -> Sequence[str]:
        if database.connection.dialect == "sqlite":
            return ["main"]
        return [schema] if schema else database.default_schemas

    paths = {schema: search_path(schema) for schema, _ in names}
    schemas = sorted({schema for path in paths.values() for schema in path})
    tables = database.tables(schemas, sorted({table for _, table in names}))
    loose = {(schema.casefold(), table.casefold()): (schema, table) for schema, table in tables}
    found = {}
    for schema, table in names:
        exact = [(searched, table) for searched in paths[schema]]
        candidates = (
            *exact,
            *(loose.get((searched.casefold(), table.casefold())) for searched in paths[schema]),
        )
        real = next((name for name in candidates if name and name in tables), exact[0])
        found[schema, table] = real, tables.get(real)
    return found


def _judge(
    database: Database,
    name: Name,
    table: Table | None,
    contract: Contract | None,
    needed: Sequence[Column] = (),
) -> Discovery:
    """Tells what is gone from what is only out of this login's sight."""
    where = f"{'.'.join(filter(None, name))} on '{database.connection.name}'"
    if table is None and not database.denies(name):
        return Discovery(error=SourceGone(f"The table {where} does not exist."), schema=name[0])
    if table is None or (table.hidden and not table.columns):
        return Discovery(error=Forbidden(f"Reading {where} is not permitted. Grant SELECT."), schema=name[0])
    readable = {column.name for column in table.columns}
    if contract and (table.hidden or not set(contract.layout.names) <= readable):
        own = contract.layout.columns
        seen, hidden = match_columns(own, table.columns), match_columns(own, table.hidden)
        missing = (column for column in needed or own if column.name not in seen)
        denied = [
            column.physical
            for column in missing
            if column.name in hidden or database.denies(name, column.physical)
        ]
        if denied:
            message = f"Reading {', '.join(denied)} of {where} is not permitted. Grant SELECT."
            return Discovery(error=Forbidden(message), schema=name[0])
    return Discovery(table.layout(), schema=name[0], row_filters=table.row_filters or ())
