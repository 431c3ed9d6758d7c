"""Assets that write contracts and data sets. They use the resources that `build_definitions` gives."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from hopcat_core import datasets, definitions
from hopcat_core.base import markdown
from hopcat_core.definitions import Definition, OutputOptions
from hopcat_core.definitions.exchange import import_file
from hopcat_dagster.graph import slug
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.resources import CatalogResource

Result = dg.MaterializeResult[Any]


def _written(names: Sequence[str]) -> Result:
    listed = markdown.table(["Contract"], ([name] for name in names[:200]))
    return dg.MaterializeResult(metadata={"contracts": len(names), "written": dg.MetadataValue.md(listed)})


def discovery_asset(
    name: str, definition: Definition, *, tables: Sequence[str] = (), **asset_options: Any
) -> dg.AssetsDefinition:
    """Writes the contract of one source. If `definition` names only a connection, then of all its tables,
    or of those that match the globs `tables`. Running it accepts those sources as they are."""

    def discover(hopcat_catalog: CatalogResource) -> Result:
        project, catalog = hopcat_catalog.project(), hopcat_catalog.catalog
        with plain_errors():
            if definition.connection and not definition.table:
                contracts = definitions.discover_tables(
                    project,
                    definition.connection,
                    schema=definition.schema,
                    tables=tables,
                    catalog=catalog,
                    settings=definition,
                )
            else:
                contracts = [definitions.discover_source(project, definition, catalog=catalog)]
        return _written([contract.key for contract in contracts])

    asset: dg.AssetsDefinition = dg.asset(name=name, **asset_options)(discover)
    return asset


def dictionary_asset(
    name: str, path: str, options: OutputOptions | None = None, **asset_options: Any
) -> dg.AssetsDefinition:
    """Imports a data dictionary, ODCS document or source model. `path` starts at the project."""

    def import_(hopcat_catalog: CatalogResource) -> Result:
        project, given = hopcat_catalog.project(), options or OutputOptions(catalog=hopcat_catalog.catalog)
        with plain_errors():
            statuses = import_file(project, project.path(path), given)
        return _written([status[given.status_columns[-1]] for status in statuses])

    asset: dg.AssetsDefinition = dg.asset(name=name, **asset_options)(import_)
    return asset


def data_set_asset(
    name: str, *, source: str = "", table: str = "", query: str = "", **asset_options: Any
) -> dg.AssetsDefinition:
    """Writes the data set `name` from a source, a warehouse table or a query."""

    def write(hopcat_catalog: CatalogResource) -> Result:
        project = hopcat_catalog.project()
        with plain_errors():
            rows = datasets.rows_from(project, source=source, table=table, query=query)
            datasets.write_data_set(project, name, rows)
        return dg.MaterializeResult(metadata={"dagster/row_count": rows.num_rows})

    asset: dg.AssetsDefinition = dg.asset(**{"key": ["dataset", slug(name)], **asset_options})(write)
    return asset


def data_set_check(
    name: str, asset: dg.AssetKey | str, *, query: str = "", ignore: Sequence[str] = ()
) -> dg.AssetChecksDefinition:
    """Checks a table's asset against the golden data set `name`; with `query`, that query's rows."""
    key = dg.AssetKey.from_user_string(asset) if isinstance(asset, str) else asset

    @dg.asset_check(asset=key, name=f"matches_{slug(name)}")
    def check(hopcat_catalog: CatalogResource) -> dg.AssetCheckResult:
        project = hopcat_catalog.project()
        with plain_errors():
            rows = datasets.rows_from(project, table="" if query else key.path[-1], query=query)
            difference = datasets.check_data_set(project, name, rows, ignore=ignore)
        shown = dg.MetadataValue.md(markdown.code_block(str(difference), "diff"))
        return dg.AssetCheckResult(passed=difference.matches, metadata={"difference": shown})

    return check
