"""One subsettable asset for the whole project, so that no selection can skip the gate.

A selection becomes the parts of `waves.run_parts`, and the wave's events become Dagster's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

import dagster as dg

from hopcat_core.base.dates import parse_moment
from hopcat_core.base.errors import HopcatError
from hopcat_core.base.progress import listening
from hopcat_core.exports.openlineage import observed
from hopcat_core.gate import GateOptions
from hopcat_core.harvest import HarvestOptions, HarvestRun
from hopcat_core.ops import Ops
from hopcat_core.ops.loads import SourceRead
from hopcat_core.wave import (
    Checked,
    DoubtfulLoadDate,
    Event,
    Finished,
    Received,
    Started,
    TableDone,
    UpdateOptions,
)
from hopcat_core.waves import GroupPart, run_parts
from hopcat_dagster import results, specs
from hopcat_dagster.checks import as_result
from hopcat_dagster.columns import ColumnLinks, column_lineage
from hopcat_dagster.failure import failure_text
from hopcat_dagster.graph import GATE_CHECK, GROUP_TAG, OP_NAME, QUALITY_CHECK, Graph, GroupAssets
from hopcat_dagster.launchpad import WaveConfig, in_launchpad_terms
from hopcat_dagster.mirror import DATA_VERSION, Mirror
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.resources import CatalogResource, DiscoveryResource, OpsResource

Result = dg.MaterializeResult[Any] | dg.AssetCheckResult | dg.AssetObservation


def wave_assets(graph: Graph, on_event: Callable[[Event], None] | None) -> dg.AssetsDefinition:
    links = ColumnLinks(graph)

    @dg.multi_asset(
        name=OP_NAME,
        specs=list(specs.wave_specs(graph, links)),
        check_specs=list(specs.check_specs(graph)),
        can_subset=True,
        pool="hopcat",
    )
    def assets(
        context: dg.AssetExecutionContext,
        config: WaveConfig,
        hopcat_catalog: CatalogResource,
        hopcat_discovery: DiscoveryResource,
        hopcat_ops: OpsResource,
    ) -> Iterator[Result]:
        _list_outputs_once(context)
        with (
            plain_errors(),
            listening(lambda line, _: context.log.info(line)),
            hopcat_ops.open(hopcat_catalog.project()) as ops,
        ):
            tell = on_event or (lambda _: None)
            run = _Run(graph, links, context, config, hopcat_catalog, hopcat_discovery, ops, tell)
            yield from run.results()

    return assets


def _list_outputs_once(context: dg.AssetExecutionContext) -> None:
    """Dagster lists a step's assets anew for each result, so a run would take time cubic in its tables.

    The method is not public. A test counts its calls, and fails if this no longer spares them.
    """
    step: Any = context.get_step_execution_context()
    step.get_output_asset_keys = cache(step.get_output_asset_keys)


@dataclass
class _Run:
    graph: Graph
    links: ColumnLinks
    context: dg.AssetExecutionContext
    config: WaveConfig
    catalog: CatalogResource
    discovery: DiscoveryResource
    ops: Ops
    tell: Callable[[Event], None]
    parts: list[GroupPart] = field(default_factory=list)
    harvests: list[HarvestRun] = field(default_factory=list)
    unfinished: dict[str, Finished] = field(default_factory=dict)
    """By group, the waves that did not pass."""
    load_date: datetime | None = None
    reads: list[SourceRead] = field(default_factory=list)
    """The source reads of the group that is loading."""
    contracts_shown: bool = False

    def __post_init__(self) -> None:
        self.selected = self.context.selected_asset_keys
        self.checks = self.context.selected_asset_check_keys

    def results(self) -> Iterator[Result]:
        """Run the wave and yield its results.

        However the wave ends, each selected check is answered, since an unanswered one would show as an
        error.
        """
        stop: HopcatError | None = None
        try:
            self.parts = list(self._parts())
            for part, event in self._events():
                self.tell(event)
                yield from self._translated(self.graph.groups[part.models.name], event)
        except DoubtfulLoadDate as error:
            stop = HopcatError(in_launchpad_terms(str(error)))
        except HopcatError as error:
            stop = error
        yield from self._contracts()
        mirror = self._mirror()
        yield from self._harvests_and_drift(mirror)
        yield from (as_result(mirror.checks.evaluation(check)) for check in self.checks)
        for name in self.unfinished:  # so that the run's own page has the links
            state = mirror.warehouse(self.graph.groups[name])
            yield dg.AssetObservation(state.asset_key, metadata=state.metadata)
        mirror.report(leaving=self.selected)
        failures = [
            failure_text(self.graph, mirror.status, name, wave) for name, wave in self.unfinished.items()
        ]
        failures += (
            f"The harvest could not look at {run.error_count} of its sources."
            for run in self.harvests
            if not run.passed
        )
        if failures:
            raise HopcatError("\n\n".join([*failures, str(stop or "")]).strip())
        if stop:
            raise stop

    def _parts(self) -> Iterator[GroupPart]:
        """The groups that take part. A job's own group is the only one; else each asset's first group."""
        named = self.graph.groups.get(self.context.run.tags.get(GROUP_TAG, ""))
        for group in [named] if named else self.graph.in_order():
            ids = {
                key: node for node, key in group.keys.items() if named or self.graph.owners.get(key) is group
            }
            tables = [ids[key] for key in group.tables if key in ids and key in self.selected]
            look, measure = (
                [
                    ids[check.asset_key]
                    for check in self.checks
                    if check.name == name and check.asset_key in ids
                ]
                for name in (GATE_CHECK, QUALITY_CHECK)
            )
            harvest = group.harvest in self.selected
            if harvest or tables or look or measure:
                whole = tables and len(tables) == len(group.tables)
                yield GroupPart(
                    self.catalog.models(group.models.name), harvest, None if whole else tables, look, measure
                )

    def _events(self) -> Iterator[tuple[GroupPart, Event]]:
        config, run_id = self.config, self.context.run.run_id
        options = UpdateOptions(
            load_date=parse_moment(config.load_date) if config.load_date else None,
            allow_load_date=config.allow_load_date,
            confirm=tuple(config.confirm),
            discard=tuple(config.discard),
            full_read=config.full_read,
            adopt=tuple(config.adopt),
            ddl=config.ddl,
            source_group=config.source_group,
            execution_id=run_id,
        )
        harvest_options = HarvestOptions(
            source_group=config.source_group,
            connection=config.connection,
            baseline=config.baseline or None,
            workflow_name=self.context.job_name,
            workflow_execution_id=run_id,
        )
        return run_parts(
            self.parts,
            options,
            harvest_options=harvest_options,
            gate_options=GateOptions(baseline=config.baseline or None),
            ops=self.ops,
            discover=self.discovery.discover,
            watch=observed,
        )

    def _translated(self, group: GroupAssets, event: Event) -> Iterator[Result]:
        match event:
            case HarvestRun():
                self.harvests.append(event)
            case Checked():
                self.context.log.info("Locking the warehouse. This waits for any other wave.")
            case Started():
                self.load_date = event.load_date
            case Received():
                self.reads = event.sources
            case TableDone(table=table, layout=layout) if (
                layout and group.keys.get(table.id) in self.selected
            ):
                yield from self._contracts()
                metadata = results.of_table(event.result, self.load_date, event.sql)
                metadata |= results.of_sources(group, table.id, self.reads)
                metadata["dagster/column_schema"] = self.links.schema(group.keys[table.id], layout.columns)
                metadata["dagster/column_lineage"] = column_lineage(group, table)
                yield dg.MaterializeResult(asset_key=group.keys[table.id], metadata=metadata)
            case Finished(passed=False):
                self.unfinished[group.models.name] = event

    def _mirror(self) -> Mirror:
        opened = [part.models for part in self.parts]
        return Mirror(self.graph, self.catalog, self.ops, self.context.instance, opened)

    def _contracts(self) -> Iterator[Result]:
        """Materialize the selected contracts once, before anything that depends on them, as Dagster
        demands."""
        if self.contracts_shown:
            return
        self.contracts_shown, mirror = True, self._mirror()
        events = list(mirror.contracts(key for key in self.graph.contracts if key in self.selected))
        only_watching = self.harvests and all(part.tables == [] for part in self.parts)
        for event in mirror.unshown(events) if only_watching else events:
            version = dg.DataVersion((event.tags or {})[DATA_VERSION])
            yield dg.MaterializeResult(
                asset_key=event.asset_key, data_version=version, metadata=event.metadata
            )

    def _harvests_and_drift(self, mirror: Mirror) -> Iterator[Result]:
        for run in self.harvests:
            key = self.graph.groups[run.resource_group_name].harvest
            yield dg.MaterializeResult(asset_key=key, metadata=results.of_harvest(run, self.ops))
        for group in self.graph.groups.values():
            if group.drift in self.selected:
                yield dg.MaterializeResult(asset_key=group.drift, metadata=mirror.drift(group).metadata)
