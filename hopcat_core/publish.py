"""Publishes a loaded model to the catalog: its tables' layouts, its lineage and its registry entry."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Catalog, Contract
from hopcat_core.hop.lineage_records import SNAPSHOT, lineage_records, table_namespace, traced_tables
from hopcat_core.hop.published import registry_entry, stale_tables, table_record, upsert
from hopcat_core.lineage import build_lineage
from hopcat_core.models import Model, ModelSet
from hopcat_core.models.layout import TargetColumn


def publish(
    models: ModelSet, loaded: Sequence[Model], layouts: Mapping[str, Layout], to: Catalog | None = None
) -> list[str]:
    """Returns the keys of the records that changed. The others keep their bytes, so git sees no change."""
    lineage = build_lineage(models)
    changed: list[Contract] = []
    for model in loaded:
        catalog, namespace = to or models.published_in(model), table_namespace(models.project, model)
        tables = {
            t: table_record(models.project, model, t, layouts[t.id]) for t in model.tables if t.id in layouts
        }
        with catalog.lock():
            *traces, snapshot = lineage_records(models, lineage, model)
            records = [
                _with_former_inputs(catalog, record, lineage.columns(table), snapshot.namespace)
                for table, record in tables.items()
            ]
            stale = list(stale_tables(catalog.records(namespace), model))
            changed += upsert(catalog, [*records, registry_entry(models.project, model)], stale)

            kept = {record.name for record in (*traces, snapshot)}
            stale = [record for record in catalog.records(snapshot.namespace) if record.name not in kept]
            if (news := upsert(catalog, traces, stale)) or not catalog.get(snapshot.namespace, SNAPSHOT):
                changed += [*news, *upsert(catalog, [snapshot], [])]
    return [record.key for record in changed]


def _with_former_inputs(
    catalog: Catalog, table: Contract, modelled: Sequence[TargetColumn], lineage_namespace: str
) -> Contract:
    """A column that has left its model leaves the lineage too. What it holds may be personal, so the table's
    record keeps what it was made from, where that had another name."""
    retired = set(map(str.casefold, table.layout.names)) - {column.name.casefold() for column in modelled}
    if not retired:
        return table
    before, trace = (catalog.get(namespace, table.name) for namespace in (table.namespace, lineage_namespace))
    _, inputs = traced_tables(filter(None, [trace])).get(table.name, ("", {}))
    found = {
        name: tuple(sorted(inputs[name])) for name in sorted(retired) if inputs.get(name, {name}) != {name}
    }
    return replace(table, former_inputs={**(before.former_inputs if before else {}), **found})
