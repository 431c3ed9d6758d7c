"""Publishes a loaded model to the catalog: its tables' layouts, its lineage and its registry entry."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Catalog, Record, with_layout
from hopcat_core.catalog.record import Origin, PhysicalTable, Property, now_ms
from hopcat_core.lineage import build_lineage
from hopcat_core.lineage.records import lineage_records, table_namespace, table_type
from hopcat_core.models import Model, ModelSet, Table
from hopcat_core.project import Project

_MODEL_TYPES = {"dv": "DATA_VAULT_MODEL", "bv": "BUSINESS_VAULT_MODEL", "dm": "DIMENSIONAL_MODEL"}
_RECORD_TYPES = {
    "hub": "DV_HUB", "link": "DV_LINK", "satellite": "DV_SATELLITE", "status": "DV_SATELLITE",
    "reference": "DV_REFERENCE", "dimension": "DIM_TABLE", "junk": "DIM_TABLE", "fact": "FACT_TABLE",
}  # fmt: skip
_SNAPSHOT = "_snapshot"


def publish(
    models: ModelSet, loaded: Sequence[Model], layouts: Mapping[str, Layout], to: Catalog | None = None
) -> list[str]:
    """Returns the keys of the records that changed. The others keep their bytes, so git sees no change."""
    lineage = build_lineage(models)
    changed: list[Record] = []
    for model in loaded:
        catalog, namespace = to or models.published_in(model), table_namespace(models.project, model)
        tables = [_table(models.project, model, t, layouts[t.id]) for t in model.tables if t.id in layouts]
        with catalog.lock():
            stale = list(_stale(catalog.records(namespace), model))
            changed += _upsert(catalog, [*tables, _registry(models.project, model)], stale)

            *traces, snapshot = lineage_records(models, lineage, model)
            kept = {each.name for each in (*traces, snapshot)}
            stale = [each for each in catalog.records(snapshot.namespace) if each.name not in kept]
            if (news := _upsert(catalog, traces, stale)) or not catalog.get(snapshot.namespace, _SNAPSHOT):
                changed += [*news, *_upsert(catalog, [snapshot], [])]
    return [record.key for record in changed]


def _upsert(catalog: Catalog, records: Iterable[Record], stale: list[Record]) -> list[Record]:
    """What people added to a record stays."""
    changed = []
    for record in records:
        if old := catalog.get(record.namespace, record.name):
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
            if (
                replace(record, origin=record.origin and replace(record.origin, updated_at=before.updated_at))
                == old
            ):
                continue
        changed.append(record)
    catalog.put(changed)
    catalog.delete(stale)
    return changed + stale


def _stale(records: Iterable[Record], model: Model) -> Iterator[Record]:
    """Hop also publishes a model's aliases, which name a table of another model."""
    names = {name.casefold() for table in model.visible() for name in (table.name, table.physical)}
    for record in records:
        stored = (record.physical_table and record.physical_table.table_name) or record.name
        own = record.origin and record.origin.model_name == model.name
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


def _table(project: Project, model: Model, table: Table, layout: Layout) -> Record:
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
    places = {name.casefold(): i for i, name in enumerate(table.primary_key, 1)}
    columns = (Column(c.name, c.type, key_position=places.get(c.name.casefold(), 0)) for c in layout.columns)
    return with_layout(record, Layout(tuple(columns)))


def _registry(project: Project, model: Model) -> Record:
    properties = {
        "fileExtension": model.path.suffix.removeprefix("."),
        "tableNamespace": table_namespace(project, model),
        "modelKind": model.layer.upper(),
    }
    return Record(
        namespace=project.namespace("models-registry", model.layer),
        name=model.name,
        type=f"{model.layer.upper()}_MODEL",
        description=model.description or None,
        origin=_origin(project, model, model.name),
        tags=["MODEL_REGISTRY", _MODEL_TYPES[model.layer]],
        custom_properties={name: Property(value=value) for name, value in properties.items()},
    )
