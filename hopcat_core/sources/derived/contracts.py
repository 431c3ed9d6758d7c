"""From a source model's feeds to contracts, and back."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import by_name
from hopcat_core.catalog import Catalog, Record, open_catalog
from hopcat_core.catalog.record import DvSource, PhysicalTable
from hopcat_core.catalog.record import Origin as RecordOrigin
from hopcat_core.hop.hsm import read_source_model
from hopcat_core.models.source_model import Feed, JsonFeed, Origin, PipelineFeed, QueryFeed, TableFeed
from hopcat_core.project import Project
from hopcat_core.sources.derived.shape import Shapes


def feed_records(project: Project, path: Path) -> list[Record]:
    """The feeds of a source model as contracts, with their type mappings applied. Nothing is stored."""
    shapes = Shapes(read_source_model(project, path))
    return [feed_record(project, shapes, feed) for feed in shapes.model.feeds]


def feed_record(project: Project, shapes: Shapes, feed: Feed) -> Record:
    model, file, table = shapes.model, project.portable(shapes.model.path.resolve()), None
    fields = [feed.mapped(each.field) for each in shapes.of(feed).outputs]
    source = DvSource(source_type=feed.source_type, source_indicator=feed.contract, fields=fields)
    match feed:
        case TableFeed():
            table = PhysicalTable(
                database_meta_name=feed.connection, schema_name=feed.schema, table_name=feed.table
            )
        case QueryFeed():
            source = replace(
                source, composite_source_model_filename=file, composite_source_query_name=feed.name
            )
        case JsonFeed():
            source = replace(source, json_source_model_filename=file, json_source_name=feed.name)
        case PipelineFeed():
            source = replace(
                source,
                pipeline_filename=feed.pipeline,
                pipeline_transform_name=feed.transform,
                pipeline_run_configuration=feed.run_configuration,
                pipeline_source_model_filename=file,
                pipeline_source_name=feed.name,
            )
    return Record(
        namespace=model.namespace or project.namespace("sources"),
        name=feed.contract,
        type="DV_SOURCE",
        description=feed.description or None,
        origin=RecordOrigin(
            model_type="SOURCE_MODEL",
            model_name=model.name,
            model_filename=file,
            model_element_name=feed.name,
        ),
        physical_table=table,
        tags=["DV Source", source.delivery_type],
        dv_source=source,
    )


def definition(record: Record) -> tuple[str, str]:
    """The source model file and the name of the feed that a contract comes from. Either may be empty."""
    source, origin = record.source, record.origin or RecordOrigin()
    file, name = {
        "COMPOSITE": (source.composite_source_model_filename, source.composite_source_query_name),
        "JSON": (source.json_source_model_filename, source.json_source_name),
        "PIPELINE": (source.pipeline_source_model_filename, source.pipeline_source_name),
    }.get(source.source_type, (None, None))
    if not file and (origin.model_filename or "").lower().endswith(".hsm"):
        file = origin.model_filename
    return file or "", name or origin.model_element_name or record.name


class Definitions:
    """Finds the feed behind a contract, reading each source model once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._read: dict[str, Shapes] = {}

    def of(self, record: Record) -> tuple[Shapes, Feed]:
        file, name = definition(record)
        if not file:
            raise ProjectError(
                f"{record.name} names no source model. `hopcat catalog import FILE.hsm` mends it."
            )
        if file not in self._read:
            model = read_source_model(self.project, self.project.path(file, record.name))
            self._read[file] = Shapes(model, self._catalog_of(record))
        return self._read[file], self._read[file].model.feed(name, record.source.source_type)

    def _catalog_of(self, record: Record) -> Catalog:
        catalogs = [open_catalog(self.project, name) for name in self.project.catalog_names]
        return next((c for c in catalogs if c.get(record.namespace, record.name) == record), catalogs[0])


def field_origins(definitions: Definitions, record: Record) -> dict[str | None, list[tuple[str, str]]]:
    """The contract name and column that each field is made from. Under None: what only joins or filters."""
    shapes, feed = definitions.of(record)

    def beneath(origin: Origin) -> Iterator[tuple[str, str]]:
        inner = shapes.model.feed(origin.feed)
        output = by_name(origin.column, ((each.field.name, each) for each in shapes.of(inner).outputs))
        if output and shapes.of(inner).feeds:
            yield from (found for each in output.inputs for found in beneath(each))
        else:
            yield inner.contract, inner.mapped(output.field).name if output else origin.column

    outputs = [(each.field.name, each) for each in shapes.of(feed).outputs]
    origins: dict[str | None, list[Origin]] = {
        field.name: list(output.inputs)
        for field in record.fields
        if (output := by_name(field.source_stream_name or field.name, outputs))
    }
    origins[None] = [need for each in shapes.beneath(feed) for need in shapes.of(each).needs]
    return {
        name: list(dict.fromkeys(f for each in own for f in beneath(each))) for name, own in origins.items()
    }
