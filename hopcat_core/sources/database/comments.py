"""The comments that a database has on its tables and columns."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from hopcat_core.base.errors import SourceError
from hopcat_core.catalog import Contract
from hopcat_core.project import Project
from hopcat_core.sources import database
from hopcat_core.sources.database.session import Database, Name
from hopcat_core.sources.kinds import Comments


def comments(project: Project, contracts: Sequence[Contract]) -> dict[str, Comments]:
    """The comments on tables and their columns, by record key, with one query for each schema.

    A source whose comments cannot be read is left out.
    """
    by_connection: dict[str, dict[str, Name]] = {}
    for contract in contracts:
        with suppress(SourceError):
            connection, name = database.location_of(project, contract)
            by_connection.setdefault(connection, {})[contract.key] = name
    found: dict[str, Comments] = {}
    for connection, wanted in by_connection.items():
        if project.dialect(connection) != "sqlite":  # it has none
            with suppress(SourceError):
                found |= database.started(project.connection(connection), partial(_read, wanted=wanted))()
    return found


def _read(source: Database, wanted: dict[str, Name]) -> dict[str, Comments]:
    real = {
        name: place
        for name, (place, table) in database.find_tables(source, [*wanted.values()]).items()
        if table
    }
    by_table: dict[Name, Comments] = {place: {} for place in real.values()}
    for schema in {schema for schema, _ in by_table}:
        for table, column, text in source.comments(schema):
            if text and (schema, table) in by_table:
                by_table[schema, table][column] = text
    return {key: by_table[real[name]] for key, name in wanted.items() if name in real}
