"""Look at a group's sources, compare them with their contracts, and record it. No contract is changed."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.files import write_atomically
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import Catalog, Contract, InDatabase, published_catalog
from hopcat_core.catalog.versions import read_version
from hopcat_core.harvest.compare import Comparison
from hopcat_core.harvest.report import harvest_report
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, given_or_open, harvests, now
from hopcat_core.ops.harvest_run import HOP_TABLES, WORKING, HarvestRun
from hopcat_core.project import Project
from hopcat_core.project.config import Group
from hopcat_core.project.controls import overridden
from hopcat_core.sources import Discovery
from hopcat_core.workspace import HOP_CONFIG_FILE, load_models

Discover = Callable[[Project, Sequence[Contract]], Mapping[str, Discovery]]
RUN_ID_VARIABLE = "DV_SCHEMA_HARVEST_RUN_ID"
ALL_SOURCES = "(all)"
"""The group name of a harvest of the whole catalog."""


@dataclass(frozen=True, kw_only=True)
class HarvestOptions:
    """The options of one harvest. An option that is None comes from the group's `harvest` settings."""

    all_sources: bool = False
    """Every source contract of the catalog, read by a model or not."""
    source_group: str = ""
    """Only the contracts of this record source group, such as `hourly`."""
    connection: str = ""
    """Only the database tables on this connection."""
    baseline: str | None = None
    history: bool | None = None
    history_database: str | None = None
    history_schema: str | None = None
    auto_create: bool | None = None
    publish: bool | None = None
    fail_on_persist_error: bool | None = None
    fail_on_discovery_errors: bool | None = None
    report: str | None = None
    run_id: str = ""
    """By default a new UUID."""
    workflow_name: str = "hopcat harvest"
    workflow_execution_id: str = ""


def without_models(project: Project, catalog: str | None = None) -> ModelSet:
    """A group to give `harvest` with `all_sources`, for a project that may have none."""
    return load_models(project, ALL_SOURCES, Group(), catalog=catalog)


def harvest(
    models: ModelSet,
    options: HarvestOptions = HarvestOptions(),
    *,
    ops: Ops | None = None,
    discover: Discover = sources.discover,
    only: Iterable[str] | None = None,
) -> HarvestRun:
    """Harvest the group's sources, or `only` those with these record keys.

    Drift and sources that cannot be looked at are results, not errors.
    """
    project, settings = models.project, overridden(models.group.harvest, options)
    if len(options.run_id) > 64:
        raise ProjectError("A harvest run id has at most 64 characters.")
    started, contracts = now(), _subjects(models, options, only)
    report = settings.report and project.path(settings.report, "the harvest report")
    baseline = read_version(models.catalog, settings.baseline) if settings.baseline else contracts
    place = (options.history_database, options.history_schema)
    comparison = Comparison(models, ops, *place)
    run = replace(
        comparison.run(contracts, baseline, discover(project, list(contracts.values()))),
        harvest_run_id=options.run_id or str(uuid.uuid4()),
        started_at=started,
        expected_baseline=f"VERSION:{settings.baseline.strip()}" if settings.baseline else WORKING,
        workflow_name=options.workflow_name,
        workflow_execution_id=options.workflow_execution_id,
        scope_summary=_scope(models, options, contracts),
    )
    run = replace(run, passed=not (run.error_count and settings.fail_on_discovery_errors))
    if report:  # so that a wrong path stores nothing
        (report.parent if report.suffix == ".md" else report).mkdir(parents=True, exist_ok=True)
    if settings.history:
        try:
            with given_or_open(ops, project, *place) as history:
                for_hop = (project.home / HOP_CONFIG_FILE).exists()
                run = harvests.store_run(
                    history, run, baseline, comparison.seen, create=settings.auto_create, for_hop=for_hop
                )
                if settings.publish:
                    _publish(project, published_catalog(project, models.catalog.name), history)
        except HopcatError as error:
            if settings.fail_on_persist_error:
                raise
            run = replace(run, notes=[*run.notes, f"The harvest is not stored. {error}"])
    if report:
        path = report if report.suffix == ".md" else report / f"schema-harvest-{now():%Y%m%d-%H%M%S-%f}.md"
        write_atomically(path, harvest_report(run).markdown())
        run = replace(run, notes=[*run.notes, f"The report is in {path}."])
    return run


def _subjects(models: ModelSet, options: HarvestOptions, only: Iterable[str] | None) -> dict[str, Contract]:
    project = models.project
    contracts = (
        {contract.key: contract for contract in models.catalog.sources()}
        if options.all_sources
        else models.sources
    )
    filters: list[tuple[str, str, Callable[[Contract], str]]] = [
        ("record source group", options.source_group, lambda contract: contract.source_group),
        (
            "source connection",
            options.connection,
            lambda contract: project.variables.expand(contract.connection),
        ),
    ]
    chosen = contracts if only is None else {key: contracts[key] for key in only if key in contracts}
    for what, wanted, value_of in filters:
        if wanted:
            known = {value_of(contract) for contract in contracts.values()} - {""}
            if wanted.casefold() not in map(str.casefold, known):
                raise ProjectError(unknown(what, wanted, known))
            chosen = {
                key: contract
                for key, contract in chosen.items()
                if value_of(contract).casefold() == wanted.casefold()
            }
    return chosen


def _scope(models: ModelSet, options: HarvestOptions, contracts: Mapping[str, Contract]) -> str:
    connections = {contract.connection.casefold() for contract in contracts.values()} - {""}
    filters = {"recordSourceGroup": options.source_group, "connection": options.connection}
    parts = {"group": models.name, "subjects": len(contracts), "dbPartitions": len(connections)}
    return "; ".join(f"{name}={value}" for name, value in (parts | filters).items() if value != "")


def _publish(project: Project, catalog: Catalog, ops: Ops) -> None:
    """Describe the history tables in the catalog, keeping what users added to their records."""
    namespace, contracts = project.namespace("operations"), []
    with catalog.lock():
        for table in HOP_TABLES:
            contract = catalog.get(namespace, table.name) or Contract(
                namespace=namespace,
                name=table.name,
                record_type="PHYSICAL_TABLE",
                tags=("operations", "schema-harvest"),
            )
            place = InDatabase(ops.connection.name, ops.schema or "", table.name)
            keys = {name: position for position, name in enumerate(table.key, 1)}
            columns = (
                Column(name, parse_type(table.sql_type(name)), key_position=keys.get(name, 0))
                for name in table.columns
            )
            contracts.append(replace(contract, location=place, layout=Layout(tuple(columns))))
        catalog.put(contracts)
