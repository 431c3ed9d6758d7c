"""Refuses environments that would write to the same warehouse or history.

A password is seldom set for every environment, so an unset variable stands for a value of its own here.
A connection that still cannot be read is left out: that environment cannot run on this machine.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.names import spelling
from hopcat_core.models import ModelSet
from hopcat_core.ops import open_ops
from hopcat_core.project import OPS, WAREHOUSE, Connection, Project

_USUAL_SCHEMAS = {"postgresql": "public", "duckdb": "main"}
_USUAL_PORTS = {"postgresql": ":5432/", "mysql": ":3306/"}


def refuse_unknown_connections(project: Project, unnamed: Project) -> None:
    """A misspelt override would leave the environment on another's database."""
    environments = project.config.environments
    known = [*unnamed.config.connections, WAREHOUSE, OPS]
    for name in environments[project.environment.name].connections if project.environment.name else ():
        in_all = all(spelling(name, own.connections) for own in environments.values())
        if spelling(name, known) is None and not (in_all and project.config.default_environment):
            raise ProjectError(
                f"hopcat.yaml, in {project.environment}: {unknown('connection', name, known)} "
                "An environment overrides the connections that the project has."
            )


def refuse_shared_history(project: Project, others: Sequence[Project]) -> None:
    def history(of: Project) -> str:
        with open_ops(of) as ops:  # it connects on first use only
            return _place(ops.connection, ops.schema)

    _refuse_same(project, others, history, "their history", f"`connections: {{{OPS}: …}}`")
    _refuse_same(project, others, lambda of: str(of.dagster_home), "Dagster's history", "HOPCAT_DAGSTER_HOME")


def refuse_shared_warehouse(
    models: ModelSet, others: Sequence[Project], models_in: Callable[[Project], ModelSet]
) -> None:
    """Two schemas of one database are two warehouses, unless the models put a table in a third."""
    project, tables = models.project, [table for table in models.tables if table.managed]
    for name in sorted({table.target.connection for table in tables}):

        def home(of: Project, name: str = name) -> str:
            return _place(connection := of.connection(name), connection.schema)

        setting = f"`connections: {{{name}: …}}`, with another database or `schema`"
        _refuse_same(project, others, home, "a warehouse", setting)
    if not any(table.target.schema for table in tables):
        return
    for other in others:
        shared: set[str] = set()
        with suppress(ProjectError):
            if _databases(models, project) & _databases(models, other):
                shared = _table_places(models) & _table_places(models_in(_lenient(other)))
        if shared:
            raise ProjectError(
                f"{_both(project, other)} would share the table {min(shared)}. Put a variable in its model's "
                "`schema`, such as ${HOPCAT_ENV}, or give one of them another database."
            )


def _refuse_same(
    project: Project, others: Sequence[Project], place_of: Callable[[Project], str], what: str, setting: str
) -> None:
    def place(of: Project) -> str | None:
        try:
            return place_of(_lenient(of))
        except ProjectError:
            return None

    if own := place(project):
        for other in (other for other in others if place(other) == own):
            unnamed = not (project.environment.name and other.environment.name)
            default = " Or set `default_environment`, so that none is unnamed." if unnamed else ""
            raise ProjectError(
                f"{_both(project, other)} would share {what}, {own}. Give each its own {setting}.{default}"
            )


def _both(project: Project, other: Project) -> str:
    return f"T{str(project.environment)[1:]} and {other.environment}"


def _lenient(project: Project) -> Project:
    return replace(project, variables=project.variables.lenient())


def _database(connection: Connection) -> str:
    address = connection.address.replace("://127.0.0.1", "://localhost")
    return (
        address.replace(_USUAL_PORTS[connection.dialect], "/")
        if connection.dialect in _USUAL_PORTS
        else address
    )


def _place(connection: Connection, schema: str) -> str:
    if connection.dialect == "trino":
        schema = schema or connection.database.partition("/")[2]
    schema = "" if schema == _USUAL_SCHEMAS.get(connection.dialect) else schema
    return f"{_database(connection)}, schema {schema}" if schema else _database(connection)


def _databases(models: ModelSet, of: Project) -> set[str]:
    names = {table.target.connection for table in models.tables if table.managed}
    return {_database(_lenient(of).connection(name)) for name in names}


def _table_places(models: ModelSet) -> set[str]:
    tables, project = [table for table in models.tables if table.managed], _lenient(models.project)
    connections = {name: project.connection(name) for name in {table.target.connection for table in tables}}
    return {
        f"{table.physical} in {_place(connection, table.target.schema or connection.schema)}"
        for table in tables
        for connection in [connections[table.target.connection]]
    }
