"""Where the rows for a data set come from."""

import pyarrow as pa
from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.errors import ProjectError
from hopcat_core.catalog import Contract, InDatabase, open_catalog
from hopcat_core.datasets.personal import personal_columns
from hopcat_core.project import WAREHOUSE, Project
from hopcat_core.sources import database
from hopcat_core.sources.arrow import schema_of
from hopcat_core.workspace import load_group


def rows_from(
    project: Project, *, source: str = "", table: str = "", query: str = "", connection: str = ""
) -> pa.Table:
    """The rows of a source, a table or a query. A table's are sorted, so that its file stays the same.

    Without `connection`, a table is a model's or else the warehouse's, and a query runs on the warehouse.
    Personal columns are empty.
    """
    if sum(map(bool, (source, table, query))) != 1:
        raise ProjectError("Say where the rows come from: one of --source, --table and --query.")
    with sources.Session(project) as session:
        if source:
            rows = sources.read(session, open_catalog(project).find(source))
        elif query:
            rows = database.read_query(session, project.connection(connection or WAREHOUSE), query)
        else:
            contract = Contract(namespace="", name=table, location=_place(project, table, connection))
            contract = replace(contract, layout=database.locate(session, contract)[2])
            rows = database.read(session, contract, contract.layout.columns)
        schema = schema_of(rows.columns)
        found = pa.Table.from_batches([batch.select(schema.names) for batch in rows.batches], schema)
    origin = {"source": source, "table": table, "query": query, "connection": connection}
    hidden = personal_columns(project, schema.names, **origin)
    for place, field in enumerate(schema):
        if field.name in hidden:
            found = found.set_column(place, field, pa.nulls(len(found), field.type))
    return found.sort_by([(place, "ascending") for place in range(len(schema))]) if table else found


def _place(project: Project, name: str, connection: str) -> InDatabase:
    for group in () if connection else project.config.groups:
        for table in load_group(project, group).tables:
            if name.casefold() in (table.name.casefold(), table.physical.casefold()):
                target = table.target
                return InDatabase(target.connection, target.schema, table.physical)
    schema, _, last = name.rpartition(".")
    return InDatabase(connection or WAREHOUSE, schema, last)
