"""The records in which Hop finds a loaded model: its tables' layouts and its registry entry."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Catalog, Contract
from hopcat_core.catalog.fields import with_layout
from hopcat_core.catalog.record import Origin, PhysicalTable, Property, Record, now_ms
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.hop.lineage_records import table_namespace, table_type
from hopcat_core.models import Model, Table
from hopcat_core.project import Project

_MODEL_TYPES = {"dv": "DATA_VAULT_MODEL", "bv": "BUSINESS_VAULT_MODEL", "dm": "DIMENSIONAL_MODEL"}
_RECORD_TYPES = {
    "hub": "DV_HUB", "link": "DV_LINK", "satellite": "DV_SATELLITE", "status": "DV_SATELLITE",
    "transaction": "DV_LINK", "effectivity": "DV_SATELLITE",
    "reference": "DV_REFERENCE", "dimension": "DIM_TABLE", "junk": "DIM_TABLE", "fact": "FACT_TABLE",
}  # fmt: skip


def upsert(catalog: Catalog, published: Iterable[Contract], stale: list[Contract]) -> list[Contract]:
    """Write the records that differ, delete the stale ones, and return both. What people added stays."""
    changed = []
    for record in map(record_of, published):
        if stored := catalog.get(record.namespace, record.name):
            old = record_of(stored)
            assert record.origin is not None
            before = old.origin or record.origin
            notes = {field.name: field.description for field in old.fields}
            for field in record.fields:
                field.description = notes.get(field.name)
            record = replace(
                record,
                description=record.description or old.description,
                tags=list(dict.fromkeys(record.tags + old.tags)),
                glossary_terms=old.glossary_terms,
                quality_rules=old.quality_rules,
                validation_acknowledgements=old.validation_acknowledgements,
                custom_properties=old.custom_properties | record.custom_properties,
                origin=replace(record.origin, created_at=before.created_at),
            )
            untouched = record.origin and replace(record.origin, updated_at=before.updated_at)
            if replace(record, origin=untouched) == old:  # only the timestamp differs
                continue
        changed.append(contract_of(record))
    catalog.put(changed)
    catalog.delete(stale)
    return changed + stale


def stale_tables(records: Iterable[Contract], model: Model) -> Iterator[Contract]:
    """The records that a model published for tables that it no longer has.

    An alias of another model's table counts as one of its tables, since Hop publishes aliases too.
    """
    names = {name.casefold() for table in model.visible() for name in (table.name, table.physical)}
    for record in records:
        stored = record.table.table or record.name
        own = (origin := record_of(record).origin) and origin.model_name == model.name
        if own and not names & {record.name.casefold(), stored.casefold()}:
            yield record


def _origin(project: Project, model: Model, element: str) -> Origin:
    now = now_ms()
    return Origin(
        model_type=_MODEL_TYPES[model.layer],
        model_name=model.name,
        model_filename=project.portable(model.path),
        model_element_name=element,
        hop_project=project.name,
        created_at=now,
        updated_at=now,
    )


def table_record(project: Project, model: Model, table: Table, layout: Layout) -> Contract:
    bridge = getattr(table, "fact_kind", "") == "bridge"
    record = Record(
        namespace=table_namespace(project, model),
        name=table.name,
        type="DIM_TABLE" if bridge else _RECORD_TYPES.get(table.kind, "BV_TABLE"),
        description=table.description or None,
        origin=_origin(project, model, table.name),
        physical_table=PhysicalTable(
            database_meta_name=table.target.connection,
            schema_name=table.target.schema,
            table_name=table.physical,
        ),
        tags=[f"{model.layer.upper()} {'BRIDGE' if bridge else table_type(table)}", model.name],
    )
    places = {name.casefold(): position for position, name in enumerate(table.primary_key, 1)}
    columns = (
        Column(column.name, column.type, key_position=places.get(column.name.casefold(), 0))
        for column in layout.columns
    )
    return contract_of(with_layout(record, Layout(tuple(columns))))


def registry_entry(project: Project, model: Model) -> Contract:
    properties = {
        "fileExtension": model.path.suffix.removeprefix("."),
        "tableNamespace": table_namespace(project, model),
        "modelKind": model.layer.upper(),
    }
    record = Record(
        namespace=project.namespace("models-registry", model.layer),
        name=model.name,
        type=f"{model.layer.upper()}_MODEL",
        description=model.description or None,
        origin=_origin(project, model, model.name),
        tags=["MODEL_REGISTRY", _MODEL_TYPES[model.layer]],
        custom_properties={name: Property(value=value) for name, value in properties.items()},
    )
    return contract_of(record)
