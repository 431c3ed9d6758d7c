"""From a source model's feeds to contracts, and back."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import by_name
from hopcat_core.catalog import Catalog, Contract, InSourceModel, open_catalog
from hopcat_core.catalog.fields import layout_of, with_layout
from hopcat_core.catalog.locations import in_words
from hopcat_core.catalog.record import DvSource, PhysicalTable, Record
from hopcat_core.catalog.record import Origin as RecordOrigin
from hopcat_core.catalog.stored import contract_of, record_of, stamped
from hopcat_core.hop.feed_shapes import Shapes
from hopcat_core.hop.hsm import read_source_model
from hopcat_core.hop.source_model import JsonFeed, ModelFeed, Origin, PipelineFeed, QueryFeed, TableFeed
from hopcat_core.project import Project


def feed_contracts(project: Project, path: Path) -> list[Contract]:
    """The feeds of a source model as contracts, with their type mappings applied. Nothing is stored."""
    shapes = Shapes(read_source_model(project, path))
    return [feed_contract(project, shapes, feed) for feed in shapes.model.feeds]


def feed_contract(project: Project, shapes: Shapes, feed: ModelFeed, *, mapped: bool = True) -> Contract:
    """The contract of one feed. Unless `mapped`, its fields are as declared, without type mappings."""
    model = shapes.model
    file = project.portable(model.path.resolve())
    table = None
    fields = (
        [feed.mapped(output.field) for output in shapes.of(feed).outputs] if mapped else list(feed.fields)
    )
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
    record = Record(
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
    return contract_of(record)


def store_feeds(catalog: Catalog, contracts: Iterable[Contract]) -> list[Contract]:
    """Write feeds' contracts to the catalog. An existing contract takes only the new location and fields."""
    with catalog.lock():
        merged = [_merged(new, catalog.get(new.namespace, new.name)) for new in contracts]
        catalog.put(merged)
    return merged


def _merged(new: Contract, old: Contract | None) -> Contract:
    if old is None:
        return stamped(new, None)
    if old.kind != new.kind:
        raise ProjectError(
            f"{old.name} is already the contract of a {old.kind} source "
            f"({in_words(old.location)}). Give the feed another name."
        )
    return stamped(contract_of(_merged_record(record_of(new), record_of(old))), old)


def _merged_record(new: Record, old: Record) -> Record:
    kept = ("source_indicator", "source_indicator_field", "group", "delivery_type", "fields")
    source = replace(new.source, **{key: value for key in kept if (value := getattr(old.source, key))})
    record = replace(
        old,
        description=old.description or new.description,
        physical_table=new.physical_table,
        custom_properties=old.custom_properties | new.custom_properties,
        dv_source=source,
    )
    record = with_layout(record, layout_of(new))
    for field, given in zip(record.fields, new.fields, strict=True):
        field.description = field.description or given.description
        field.input_options = given.input_options or field.input_options
    return record


def definition(contract: Contract) -> InSourceModel:
    """Where a contract's feed is defined. `file` is empty if the contract has no source model."""
    if isinstance(contract.location, InSourceModel):
        return contract.location
    return contract.mapped_by or InSourceModel(contract.kind)


class Definitions:
    """Finds the feed behind a contract, reading each source model once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._read: dict[str, Shapes] = {}

    def of(self, contract: Contract) -> tuple[Shapes, ModelFeed]:
        feed = definition(contract)
        if not (file := feed.file):
            raise ProjectError(
                f"{contract.name} names no source model. `hopcat catalog import FILE.hsm` mends it."
            )
        if file not in self._read:
            model = read_source_model(self.project, self.project.path(file, contract.name))
            self._read[file] = Shapes(model, self._catalog_of(contract))
        return self._read[file], self._read[file].model.feed(feed.feed, feed.kind)

    def _catalog_of(self, contract: Contract) -> Catalog:
        catalogs = [open_catalog(self.project, name) for name in self.project.catalog_names]
        return next(
            (catalog for catalog in catalogs if catalog.get(contract.namespace, contract.name) == contract),
            catalogs[0],
        )


def field_origins(definitions: Definitions, contract: Contract) -> dict[str | None, list[tuple[str, str]]]:
    """The source columns of each field of a feed's contract, as (contract name, column).

    The key None holds the columns that only join or filter.
    """
    shapes, feed = definitions.of(contract)

    def beneath(origin: Origin) -> Iterator[tuple[str, str]]:
        inner = shapes.model.feed(origin.feed)
        output = by_name(
            origin.column, ((candidate.field.name, candidate) for candidate in shapes.of(inner).outputs)
        )
        if output and shapes.of(inner).feeds:
            yield from (found for source in output.inputs for found in beneath(source))
        else:
            yield inner.contract, inner.mapped(output.field).name if output else origin.column

    outputs = [(output.field.name, output) for output in shapes.of(feed).outputs]
    origins: dict[str | None, list[Origin]] = {
        field.name: list(output.inputs)
        for field in contract.layout.columns
        if (output := by_name(field.physical, outputs))
    }
    origins[None] = [need for upstream in shapes.beneath(feed) for need in shapes.of(upstream).needs]
    return {
        name: list(dict.fromkeys(column for origin in inputs for column in beneath(origin)))
        for name, inputs in origins.items()
    }
