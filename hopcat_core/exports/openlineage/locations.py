"""Where a source or table is, under OpenLineage's standard names, so that other tools mean the same one."""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from hopcat_core.catalog import Contract, InFiles, InIceberg
from hopcat_core.project import Project
from hopcat_core.project.connections import FILE_DIALECTS

_SCHEMES = {"postgresql": "postgres"}
_PORTS = {"postgresql": 5432, "mysql": 3306, "trino": 8080, "mssql": 1433}
_SCHEMAS = {"postgresql": "public", "duckdb": "main", "mssql": "dbo"}


class Location(NamedTuple):
    namespace: str
    name: str


def table_location(project: Project, connection_name: str, schema: str, table: str) -> Location:
    connection = project.connection(connection_name)
    dialect, database = connection.dialect, connection.database
    schema = schema or connection.schema or _SCHEMAS.get(dialect, "")
    if dialect in FILE_DIALECTS:
        return Location(f"{dialect}://{database}", table if dialect == "sqlite" else f"{schema}.{table}")
    if dialect == "mysql":
        database, schema = schema or database, ""
    elif "/" in database:  # Trino's catalog/schema
        database, _, default = database.partition("/")
        schema = schema or default
    port = connection.port or _PORTS.get(dialect)
    server = f"{connection.host or 'localhost'}{f':{port}' if port else ''}"
    return Location(
        f"{_SCHEMES.get(dialect, dialect)}://{server}", ".".join(filter(None, (database, schema, table)))
    )


def source_location(project: Project, contract: Contract) -> Location:
    """A source's location. A feed that is derived from other feeds is located in the project itself."""

    def expanded(text: str | None) -> str:
        return project.variables.shown(text or "", contract.name)

    table, iceberg, files = contract.table, contract.location, contract.files
    if table.connection:
        return table_location(project, table.connection, expanded(table.schema), expanded(table.table))
    if isinstance(iceberg, InIceberg):
        uri = urlsplit(expanded(iceberg.catalog_uri))
        catalog = f"{uri.scheme}://{uri.netloc.rpartition('@')[2]}{uri.path}"
        return Location(catalog, f"{expanded(iceberg.namespace)}.{expanded(iceberg.table)}")
    if files.single_file or files.folder:
        path = expanded(files.single_file or _file_or_folder(files))
        if "://" in path and (uri := urlsplit(path)).scheme != "file":
            return Location(f"{uri.scheme}://{uri.netloc.rpartition('@')[2]}", uri.path.strip("/"))
        return Location(
            "file", str(project.home / Path(path.removeprefix("file://").replace("\\", "/")).expanduser())
        )
    return Location(f"hopcat://{project.name}", contract.name)


def _file_or_folder(files: InFiles) -> str:
    """The folder, with the mask unless that takes all files of a type: two feeds may share a folder."""
    folder, mask = files.folder, files.include_mask or ".*"
    name = mask.removeprefix("(?i)").strip("^$").replace(".*", "*").replace("\\", "")
    return folder if name.startswith("*") else f"{folder.rstrip('/')}/{name}"
