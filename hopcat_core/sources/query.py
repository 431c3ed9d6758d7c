"""The rows of a SELECT on a connection, read from the same snapshot as that connection's tables.

The database describes the query, so in most dialects its discovery reads no row. With a cursor, the
query becomes a subquery: `SELECT ... FROM (the query) s WHERE s.changed_at >= ...`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.base.files import read_project_file
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract, InQuery
from hopcat_core.models import sqltext
from hopcat_core.models.table import repeated
from hopcat_core.project import Project
from hopcat_core.sources import database
from hopcat_core.sources.database.selection import Selection
from hopcat_core.sources.database.session import Database, Name, Table
from hopcat_core.sources.kinds import Discovery, Rows, Session, bind
from hopcat_core.sources.look import Copy, Look


@dataclass(frozen=True, kw_only=True)
class _QuerySelection(Selection):
    sql: str

    @property
    def relation(self) -> str:
        return f"(\n{self.sql}\n)"

    def premises(self) -> dict[str, object]:
        return {"the query changed": self.sql} | super().premises()

    @property
    def tables(self) -> Mapping[Name, Table]:
        return {}


def query_text(project: Project, contract: Contract) -> str:
    """The contract's SQL as it was written, with its variables. Raises unless it is one SELECT."""
    assert isinstance(contract.location, InQuery)
    at = contract.location
    if not (at.connection and at.query):
        raise ProjectError(
            f"{contract.name} needs a connection and a query. `hopcat catalog set` gives them."
        )
    sql = at.query
    if at.is_file:
        sql = read_project_file(project.path(sql, contract.name)).decode("utf-8-sig", "replace")
    try:
        sqltext.parse(sql, project.dialect(at.connection))
    except ProjectError:
        raise ProjectError(f"The query of {contract.name} must be one SELECT.") from None
    return sql.strip().rstrip(";")


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    """Each in a session of its own, since a query that fails may spoil its transaction."""
    found = {}
    for contract in contracts:
        connection = project.connection(contract.connection)
        try:
            sql = project.variables.expand(query_text(project, contract), contract.name)
        except ProjectError as error:  # the other sources can still be looked at
            found[contract.key] = Discovery(error=SourceError(str(error)))
            continue
        try:
            columns = database.started(connection, lambda source: _described(source, contract, sql))()  # noqa: B023
            found[contract.key] = database.as_declared(connection, Discovery(Layout(columns)), contract)
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
    return found


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    return _selection(session, contract, columns).rows()


def look(session: Session, contract: Contract, columns: Sequence[Column], copy: Copy | None) -> Look:
    from hopcat_core.sources.database import changes

    return changes.look(_selection(session, contract, columns), copy)


def _described(source: Database, contract: Contract, sql: str) -> tuple[Column, ...]:
    """A query's columns. No database says reliably which can be null, so that is left unknown."""
    with source.explained(f"the query of {contract.name}"):
        columns = source.describe(f"SELECT * FROM (\n{sql}\n) q")
    if twice := repeated(column.name for column in columns):
        raise SourceError(
            f"The query of {contract.name} has two columns named {twice[0]}. Rename one with AS."
        )
    return tuple(replace(column, nullable=None) for column in columns)


def _selection(session: Session, contract: Contract, columns: Sequence[Column]) -> Selection:
    project = session.project
    sql = project.variables.expand(query_text(project, contract), contract.name)
    source = database.shared(session, project.connection(contract.connection))
    table = Table(list(_described(source, contract, sql)))
    live = bind(contract.name, columns, table.columns, contract.layout.columns)
    live = [source.for_field(found, own) for found, own in zip(live, columns, strict=True)]
    values = list(map(source.expression, live))
    return _QuerySelection(source, contract, ("", ""), table, columns, live, values, {}, sql=sql)
