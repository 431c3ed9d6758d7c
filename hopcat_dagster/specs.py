"""What the UI shows of each asset before any run."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.errors import HopcatError
from hopcat_core.base.secrets import redact
from hopcat_core.catalog import Contract, InFunction, InQuery
from hopcat_core.catalog.deliveries import delivery_texts
from hopcat_core.catalog.locations import in_words
from hopcat_core.lineage.picture import picture_markdown
from hopcat_core.models import Table
from hopcat_dagster.columns import PERSONAL_TAG, ColumnLinks
from hopcat_dagster.graph import (
    CONTENT_CHECK,
    FRESHNESS_CHECK,
    GATE_CHECK,
    QUALITY_CHECK,
    STATUS_CHECK,
    Graph,
)
from hopcat_dagster.links import link

UNUSED = "unused_sources"
EXTERNAL = "external_tables"
"""In a group of their own, since the UI counts them as missing."""
_ICONS = {"postgresql": "postgres"}
_CHECKS = {
    GATE_CHECK: "Passes when the source matches its contract, for every group that reads it.",
    CONTENT_CHECK: "Passes unless a delivery is held for deleting or emptying much, or rows are rejected.",
    FRESHNESS_CHECK: "Passes when the source has had news as often as its contract expects.",
    QUALITY_CHECK: "Passes when the rows meet the quality rules of every group.",
    STATUS_CHECK: "Passes when nothing holds the table, and its last load went well.",
}


def external_specs(graph: Graph) -> Iterator[dg.AssetSpec]:
    """Sources, tables that something else loads, and each group's warehouse as a whole."""
    for source, contract in {source: contract for contract, source in graph.sources.items()}.items():
        record = graph.contracts[contract]
        if source in graph.own_sources:
            yield dg.AssetSpec(
                source,
                description=markdown.escape(redact(in_words(record.location))),
                group_name=_group_name(graph, contract),
                kinds={_source_icon(graph, record)},
            )
    for key, table in graph.external.items():
        yield dg.AssetSpec(
            key, description="Loaded by something else.", group_name=EXTERNAL, kinds={table.kind}
        )
    for group in graph.groups.values():
        yield dg.AssetSpec(
            group.warehouse, description="The group's tables as a whole.", group_name=group.slug
        )


def wave_specs(graph: Graph, links: ColumnLinks) -> Iterator[dg.AssetSpec]:
    """The specs of the wave's assets. Each is skippable, since a held table is not materialized."""
    for key, contract in graph.contracts.items():
        yield _contract(graph, links, key, contract)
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
            _table(graph, links, key, table)
            for key, table in group.tables.items()
            if graph.owners[key] is group
        )


def check_specs(graph: Graph) -> Iterator[dg.AssetCheckSpec]:
    for check in graph.checks:
        yield dg.AssetCheckSpec(check.name, asset=check.asset_key, description=_CHECKS[check.name])


def _group_name(graph: Graph, key: dg.AssetKey) -> str:
    return graph.owners[key].slug if key in graph.owners else UNUSED


def _tags(links: ColumnLinks, key: dg.AssetKey) -> dict[str, str]:
    return {PERSONAL_TAG: ""} if links.personal(key) else {}


def _source_icon(graph: Graph, contract: Contract) -> str:
    if contract.connection:
        return _engine_icon(graph, contract.connection)
    return "python" if isinstance(contract.location, InFunction) else contract.kind.lower()


def _engine_icon(graph: Graph, connection: str) -> str:
    try:
        dialect = graph.dialect(connection)
    except HopcatError:  # an icon is no reason to fail; the run reports it
        return "sql"
    return _ICONS.get(dialect, dialect)


def _contract(graph: Graph, links: ColumnLinks, key: dg.AssetKey, contract: Contract) -> dg.AssetSpec:
    users = [group for group in graph.groups.values() if key in group.contracts]
    reached = [
        (markdown.escape(group.models.name), reach.layer.upper(), link(reach.name, group.keys[reach.table]))
        for group in users
        for reach in group.lineage.impact(contract.key)
    ]
    metadata: dict[str, Any] = {
        "dagster/column_schema": links.schema(key, contract.layout.columns, contract.field_descriptions),
        "record": contract.key,
        "delivery": contract.delivery_type,
        **{name.replace("_", " "): text for name, text in delivery_texts(contract.deliveries).items()},
        "used by": dg.MetadataValue.md(
            markdown.table(("Group", "Layer", "Table"), reached) if reached else "Nothing."
        ),
    }
    if contract.has_expressions:
        lines = [f"{name} = {sql}" for name, sql in contract.derived.items()]
        lines += [f"WHERE {contract.where}"] if contract.where else []
        metadata["expressions"] = dg.MetadataValue.md(markdown.code_block("\n".join(lines), "sql"))
    if isinstance(at := contract.location, InQuery) and not at.is_file:
        metadata["query"] = dg.MetadataValue.md(markdown.code_block(redact(at.query), "sql"))
    return dg.AssetSpec(
        key,
        deps=[graph.sources[key]],
        description=markdown.escape(contract.description or f"What {contract.name} promises."),
        group_name=_group_name(graph, key),
        kinds={"contract"},
        tags=_tags(links, key),
        metadata=metadata,
        skippable=True,
    )


@lru_cache
def _path(path: Path, home: Path) -> dg.PathMetadataValue:
    return dg.MetadataValue.path(path.relative_to(home) if path.is_relative_to(home) else path)


def _table(graph: Graph, links: ColumnLinks, key: dg.AssetKey, table: Table) -> dg.AssetSpec:
    group = graph.owners[key]
    models, model = group.models, group.models.model_of(table)
    assert model is not None
    columns = group.lineage.columns(table)
    described = {column.name: group.descriptions.of_column(table, column.name) for column in columns}
    metadata: dict[str, Any] = {
        "dagster/column_schema": links.schema(key, columns, described),
        "lineage": dg.MetadataValue.md(picture_markdown(group.lineage, table.id)),
        "dagster/table_name": ".".join(filter(None, (table.target.schema, table.physical))),
        "model": _path(model.path, models.project.home),
    }
    if table.queries:
        metadata["query"] = dg.MetadataValue.md(markdown.code_block(redact(table.queries[0].sql), "sql"))
    about = group.descriptions.of_table(table) or f"{table.kind.capitalize()} of the model {model.name}."
    contracts = (models.contracts[name].key for name in table.sources)
    return dg.AssetSpec(
        key,
        deps=list(
            dict.fromkeys(
                group.keys[node] for node in (*contracts, *(parent.id for parent in models.upstream(table)))
            )
        ),
        description=markdown.escape(about),
        group_name=group.slug,
        kinds={table.kind, _engine_icon(graph, table.target.connection)},
        tags=_tags(links, key),
        metadata=metadata,
        skippable=True,
    )
