"""What the UI shows of each asset before any run."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.errors import HopcatError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.secrets import redact
from hopcat_core.catalog import Record, layout_of
from hopcat_core.definitions.definition import location_of
from hopcat_core.lineage import Ref
from hopcat_core.lineage.picture import picture_markdown
from hopcat_core.models import Table
from hopcat_core.project import Project
from hopcat_dagster.graph import GATE_CHECK, Graph, GroupAssets

UNUSED = "unused_sources"
MAX_LINKS = 8
_ICONS = {"postgresql": "postgres"}


@lru_cache(maxsize=2**15)
def link(text: str, key: dg.AssetKey) -> markdown.Markup:
    return markdown.Markup(f"[{markdown.escape(text)}](/assets/{'/'.join(key.path)})")


def external_specs(graph: Graph) -> Iterator[dg.AssetSpec]:
    """Sources, and tables that something else loads."""
    for source, contract in {source: contract for contract, source in graph.sources.items()}.items():
        record = graph.contracts[contract]
        if source in graph.own_sources:
            yield dg.AssetSpec(
                source,
                description=markdown.escape(redact(location_of(record))),
                group_name=_group_name(graph, contract),
                kinds={_source_icon(graph.project, record)},
            )
    for key, (group, table) in graph.external.items():
        yield dg.AssetSpec(
            key, description="Loaded by something else.", group_name=group.slug, kinds={table.kind}
        )


def wave_specs(graph: Graph) -> Iterator[dg.AssetSpec]:
    """Each is skippable, since a held table is not materialized."""
    for key, record in graph.contracts.items():
        yield _contract(graph, key, record)
    for group in graph.groups.values():
        about = {
            group.harvest: (
                "The live sources, compared with their contracts and recorded.",
                list(group.contracts),
            ),
            group.drift: ("What differs between the sources and their contracts.", [group.harvest]),
        }
        for key, (description, deps) in about.items():
            yield dg.AssetSpec(key, deps=deps, description=description, group_name=group.slug, skippable=True)
        yield from (
            _table(group, key, table) for key, table in group.tables.items() if graph.owners[key] is group
        )


def check_specs(graph: Graph) -> Iterator[dg.AssetCheckSpec]:
    for key in graph.contracts.keys() & graph.owners.keys():
        yield dg.AssetCheckSpec(GATE_CHECK, asset=key, description="The source's drift allows a load.")
    for check in {check for group in graph.groups.values() for check in group.quality_checks}:
        yield dg.AssetCheckSpec(
            check.name, asset=check.asset_key, description="Its rows meet their quality rules."
        )


def _group_name(graph: Graph, key: dg.AssetKey) -> str:
    return graph.owners[key].slug if key in graph.owners else UNUSED


def _source_icon(project: Project, record: Record) -> str:
    if record.source.source_type == "DATABASE" and record.physical_table:
        return _engine_icon(project, record.physical_table.database_meta_name or "")
    return record.source.source_type.lower()


def _engine_icon(project: Project, connection: str) -> str:
    try:
        dialect = project.dialect(connection)
    except HopcatError:  # an icon is no reason to fail; the run reports it
        return "sql"
    return _ICONS.get(dialect, dialect)


def _contract(graph: Graph, key: dg.AssetKey, record: Record) -> dg.AssetSpec:
    users = [group for group in graph.groups.values() if key in group.contracts]
    notes = {}
    for field in record.fields:
        readers = {
            group.keys[edge.target.node]: group.lineage.nodes[edge.target.node].name
            for group in users
            for edge in group.lineage.outputs(Ref(record.key, field.name))
            if edge.target.node in group.keys
        }
        notes[field.name] = _note(
            field.description, "Read by", {link(name, each) for each, name in readers.items()}
        )
    reached = [
        (markdown.escape(group.models.name), each.layer.upper(), link(each.name, group.keys[each.table]))
        for group in users
        for each in group.lineage.impact(record.key)
    ]
    metadata: dict[str, Any] = {
        "dagster/column_schema": schema(layout_of(record), notes),
        "record": record.key,
        "delivery": record.source.delivery_type,
        "used by": dg.MetadataValue.md(
            markdown.table(("Group", "Layer", "Table"), reached) if reached else "Nothing."
        ),
    }
    return dg.AssetSpec(
        key,
        deps=[graph.sources[key]],
        description=markdown.escape(record.description or f"What {record.name} promises."),
        group_name=_group_name(graph, key),
        kinds={"contract"},
        metadata=metadata,
        skippable=True,
    )


def column_notes(group: GroupAssets, origins: Mapping[str, list[Ref]]) -> dict[str, str]:
    """For each column, links to where it comes from."""
    return {
        name: _note("", "From", {link(group.lineage.label(ref), group.keys[ref.node]) for ref in refs})
        for name, refs in origins.items()
    }


def origins_of(group: GroupAssets, table: Table) -> dict[str, list[Ref]]:
    lineage = group.lineage
    return {
        column.name: [
            edge.source
            for edge in lineage.inputs(Ref(table.id, column.name))
            if edge.how != "key" and edge.source.column and edge.source.node in group.keys
        ]
        for column in lineage.columns(table)
    }


def _note(description: str | None, lead: str, links: set[markdown.Markup]) -> str:
    more = f" and {len(links) - MAX_LINKS} more" * (len(links) > MAX_LINKS)
    listed = f"{lead} {', '.join(sorted(links)[:MAX_LINKS])}{more}" if links else ""
    return f"{markdown.escape(description)} {listed}".strip() if description else listed


def schema(layout: Layout, notes: Mapping[str, str]) -> dg.TableSchema:
    return dg.TableSchema(
        [dg.TableColumn(c.name, str(c.type), notes.get(c.name) or None) for c in layout.columns]
    )


@lru_cache
def _path(path: Path, home: Path) -> dg.PathMetadataValue:
    return dg.MetadataValue.path(path.relative_to(home) if path.is_relative_to(home) else path)


def _table(group: GroupAssets, key: dg.AssetKey, table: Table) -> dg.AssetSpec:
    models, model = group.models, group.models.model_of(table)
    assert model is not None
    planned = Layout(tuple(Column(each.name, each.type) for each in group.lineage.columns(table)))
    origins = origins_of(group, table)
    deps = {
        name: [dg.TableColumnDep(group.keys[ref.node], ref.column) for ref in dict.fromkeys(refs)]
        for name, refs in origins.items()
    }
    metadata: dict[str, Any] = {
        "dagster/column_schema": schema(planned, column_notes(group, origins)),
        "dagster/column_lineage": dg.TableColumnLineage(deps),
        "dagster/table_name": ".".join(filter(None, (table.target.schema, table.physical))),
        "model": _path(model.path, models.project.home),
    }
    if table.queries:
        metadata["query"] = dg.MetadataValue.md(markdown.code_block(redact(table.queries[0].sql), "sql"))
    about = table.description or f"{table.kind.capitalize()} of the model {model.name}."
    contracts = (models.contracts.record(name).key for name in table.sources)
    return dg.AssetSpec(
        key,
        deps=list(
            dict.fromkeys(group.keys[each] for each in (*contracts, *(t.id for t in models.upstream(table))))
        ),
        description=f"{markdown.escape(about)}\n\n{picture_markdown(group.lineage, table.id)}",
        group_name=group.slug,
        kinds={table.kind, _engine_icon(models.project, table.target.connection)},
        metadata=metadata,
        skippable=True,
    )
