"""Publishes a loaded model to the catalog: its tables' layouts, its lineage and its registry entry."""

from collections.abc import Mapping, Sequence

from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Catalog, Contract
from hopcat_core.hop.lineage_records import SNAPSHOT, lineage_records, table_namespace
from hopcat_core.hop.published import registry_entry, stale_tables, table_record, upsert
from hopcat_core.lineage import build_lineage
from hopcat_core.models import Model, ModelSet


def publish(
    models: ModelSet, loaded: Sequence[Model], layouts: Mapping[str, Layout], to: Catalog | None = None
) -> list[str]:
    """Returns the keys of the records that changed. The others keep their bytes, so git sees no change."""
    lineage = build_lineage(models)
    changed: list[Contract] = []
    for model in loaded:
        catalog, namespace = to or models.published_in(model), table_namespace(models.project, model)
        tables = [
            table_record(models.project, model, t, layouts[t.id]) for t in model.tables if t.id in layouts
        ]
        with catalog.lock():
            stale = list(stale_tables(catalog.records(namespace), model))
            changed += upsert(catalog, [*tables, registry_entry(models.project, model)], stale)

            *traces, snapshot = lineage_records(models, lineage, model)
            kept = {each.name for each in (*traces, snapshot)}
            stale = [each for each in catalog.records(snapshot.namespace) if each.name not in kept]
            if (news := upsert(catalog, traces, stale)) or not catalog.get(snapshot.namespace, SNAPSHOT):
                changed += [*news, *upsert(catalog, [snapshot], [])]
    return [record.key for record in changed]
