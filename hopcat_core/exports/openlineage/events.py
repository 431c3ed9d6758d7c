"""Run events with their datasets and facets.

The events are plain dicts on purpose. The classes of `openlineage-python` would replace only the envelope,
not the mapping from the column graph. Importing any of them also loads all of that client's transports and
two HTTP libraries, which every wave that emits events would wait for.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from hopcat_core.base.secrets import redact
from hopcat_core.exports.openlineage.locations import Location, source_location, table_location
from hopcat_core.hop.lineage_records import table_type
from hopcat_core.lineage import Edge, Lineage, Node, Ref
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops import now
from hopcat_core.project.outputs import OpenLineageSettings

Json = dict[str, Any]
PRODUCER = "urn:hopcat"
_SPEC = "https://openlineage.io/spec"
_CORE = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs"
_VERSIONS = {
    "SchemaDataset": "1-2-0", "ColumnLineageDataset": "1-2-0", "DatasourceDataset": "1-0-1",
    "SymlinksDataset": "1-0-1", "OutputStatisticsOutputDataset": "1-0-2", "SQLJob": "1-1-0",
    "JobTypeJob": "2-0-4", "ParentRun": "1-2-0", "ErrorMessageRun": "1-0-1",
}  # fmt: skip


def facet(kind: str, /, **content: object) -> Json:
    """A facet with its producer and schema URL.

    `kind` is a standard facet, or `Run` or `Dataset` for hopcat's own.
    """
    version = _VERSIONS.get(kind)
    base = f"{_SPEC}/facets/{version}/{kind}Facet.json#/$defs" if version else _CORE
    return {"_producer": PRODUCER, "_schemaURL": f"{base}/{kind}Facet", **content}


class Events:
    def __init__(self, models: ModelSet, lineage: Lineage, settings: OpenLineageSettings) -> None:
        self.models, self.lineage, self.settings = models, lineage, settings
        project = models.project
        namespace = project.variables.shown(settings.job_namespace, "openlineage") or "hopcat"
        self.namespace = namespace if "/" in namespace else f"{namespace}/{project.name}"
        tables = (related for table in models.tables for related in (*models.upstream(table), table))
        self._tables = {table.id: table for table in tables}

    def run(self, state: str, run_id: str, job: str, facets: Mapping[str, Json]) -> Json:
        kind = facet("JobTypeJob", processingType="BATCH", integration="HOPCAT", jobType="JOB")
        return {
            "eventType": state,
            "eventTime": now().isoformat(),
            "producer": PRODUCER,
            "schemaURL": f"{_CORE}/RunEvent",
            "run": {"runId": run_id, "facets": dict(facets)},
            "job": {"namespace": self.namespace, "name": job, "facets": {"jobType": kind}},
            "inputs": [],
            "outputs": [],
        }

    def table(self, table: Table, state: str, run_id: str, **facets: Json) -> Json:
        model, project = self.models.model_of(table), self.models.project
        assert model is not None
        event = self.run(state, run_id, f"{table.layer}/{model.name}/{table.name}", facets)
        event["run"]["facets"]["hop_export"] = facet(
            "Run", modelLayer=table.layer.upper(), modelName=model.name, tableType=table_type(table),
            modelFilename=project.portable(model.path), logicalName=table.name, projectKey=project.name,
            physicalTableName=table.physical, targetDatabase=table.target.connection,
            resourceGroup=self.models.name, catalogConnection=self.models.catalog.name,
            **event["run"]["facets"].get("hop_export", {}),
        )  # fmt: skip
        if table.queries:
            event["job"]["facets"]["sql"] = facet("SQLJob", query=redact(table.queries[0].sql))
        inputs = {parent.id: self._dataset(parent, table) for parent in self.lineage.parents(table.id)}
        output = self._dataset(self.lineage.nodes[table.id], table)
        if self.settings.column_lineage:
            output["facets"]["columnLineage"] = self._columns(table, inputs)
        return event | {"inputs": list(inputs.values()), "outputs": [output]}

    def _dataset(self, node: Node, reader: Table) -> Json:
        project = self.models.project
        if table := self._tables.get(node.id):
            where = table_location(project, table.target.connection, table.target.schema, table.physical)
        elif node.layer == "source":
            where = source_location(project, self.models.contracts[node.id])
        else:
            schema, _, name = node.name.rpartition(".")
            connection = next(
                (query.connection for query in reader.queries if query.connection), reader.target.connection
            )
            where = table_location(project, connection, schema, name)
        uri = quote("file:///" if where.namespace == "file" else where.namespace, safe=":/[]")
        facets = {
            "schema": facet(
                "SchemaDataset",
                fields=[{"name": column.name, "type": str(column.type)} for column in node.columns.values()],
            ),
            "dataSource": facet("DatasourceDataset", name=where.namespace, uri=uri),
            "hop_location": facet(
                "Dataset", kind=node.kind.upper(), catalogKey=node.id if node.layer == "source" else None
            ),
        }
        if own := project.variables.shown(self.settings.dataset_namespace, "openlineage"):
            facets["symlinks"] = facet("SymlinksDataset", identifiers=[{**where._asdict(), "type": "TABLE"}])
            where = Location(own, where.name)
        return {**where._asdict(), "facets": facets}

    def _columns(self, table: Table, inputs: Mapping[str, Json]) -> Json:
        def fields(ref: Ref) -> list[Json]:
            found: dict[Ref, list[Json]] = {}
            for edge in self.lineage.inputs(ref):
                if edge.source.column and edge.source.node in inputs:
                    found.setdefault(edge.source, []).append(_transformation(edge))
            return [
                {
                    "namespace": inputs[node]["namespace"],
                    "name": inputs[node]["name"],
                    "field": column,
                    "transformations": how,
                }
                for (node, column), how in found.items()
            ]

        columns = {ref.column: fields(ref) for ref in self.lineage.refs(table.id)}
        made = {name: {"inputFields": found} for name, found in columns.items() if name and found}
        return facet("ColumnLineageDataset", fields=made, dataset=columns[""])


def _transformation(edge: Edge) -> Json:
    if edge.how in ("copy", "hash", "derive"):
        subtype = "IDENTITY" if edge.how == "copy" else "TRANSFORMATION"
        return {"type": "DIRECT", "subtype": subtype, "masking": edge.how == "hash"}
    if edge.how == "assumed":
        return {"type": "INDIRECT", "description": "assumed: the SQL could not be resolved"}
    return {"type": "INDIRECT", "subtype": "JOIN" if edge.how == "key" else "FILTER"}
