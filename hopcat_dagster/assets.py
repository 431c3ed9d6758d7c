"""One subsettable asset for the whole project, so that no selection can skip the gate."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import dagster as dg
from msgspec.structs import replace
from pydantic import Field

from hopcat_core.base.dates import parse_moment
from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import layout_of, open_catalog
from hopcat_core.exports.load_report import summary
from hopcat_core.exports.openlineage import observed
from hopcat_core.gate import GateOptions, GateReport, gate
from hopcat_core.harvest import HarvestOptions, HarvestRun, harvest
from hopcat_core.harvest.compare import contract_fingerprint
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, harvests
from hopcat_core.quality import QualityReport, Side, measure
from hopcat_core.wave import Checked, Event, Finished, Started, TableDone, UpdateOptions, Wave
from hopcat_dagster import results, specs
from hopcat_dagster.graph import GATE_CHECK, QUALITY_CHECK, Graph, GroupAssets
from hopcat_dagster.resources import CatalogResource, DiscoveryResource, OpsResource, plain_errors

OP_NAME = "hopcat"
GROUP_TAG = "hopcat/group"
Result = dg.MaterializeResult[Any] | dg.AssetCheckResult


class WaveConfig(dg.Config):
    load_date: str = Field("", description="Such as 2024-01-31 or 2024-01-31 23:00. By default now.")
    source_group: str = Field("", description="Harvest and load only the sources with this group tag.")
    connection: str = Field("", description="Harvest only the tables on this connection.")
    baseline: str = Field("", description="A catalog version to compare the sources with.")


def wave_assets(graph: Graph, on_event: Callable[[Event], None] | None) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=OP_NAME,
        specs=list(specs.wave_specs(graph)),
        check_specs=sorted(specs.check_specs(graph), key=lambda spec: spec.key.to_user_string()),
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
        with plain_errors(), hopcat_ops.open(hopcat_catalog.project()) as ops:
            tell = on_event or (lambda _: None)
            yield from _Run(graph, context, config, hopcat_catalog, hopcat_discovery, ops, tell).results()

    return assets


def _list_outputs_once(context: dg.AssetExecutionContext) -> None:
    """Dagster lists a step's assets anew for each result, so a run would take time cubic in its tables."""
    with suppress(AttributeError):  # the method is not public, and only speed depends on it
        step: Any = context.get_step_execution_context()
        step.get_output_asset_keys = cache(step.get_output_asset_keys)


@dataclass
class _Part:
    """One group's share of a run."""

    group: GroupAssets
    models: ModelSet
    tables: list[dg.AssetKey]
    harvest: HarvestRun | None = None


@dataclass
class _Run:
    graph: Graph
    context: dg.AssetExecutionContext
    config: WaveConfig
    catalog: CatalogResource
    discovery: DiscoveryResource
    ops: Ops
    tell: Callable[[Event], None]
    failures: list[str] = field(default_factory=list)
    reports: dict[tuple[dg.AssetCheckKey, str], list[Any]] = field(default_factory=lambda: defaultdict(list))
    """By check and its subject, the reports that bear on it."""

    def __post_init__(self) -> None:
        self.selected = self.context.selected_asset_keys
        self.checks = self.context.selected_asset_check_keys
        self.load_date = parse_moment(self.config.load_date) if self.config.load_date else None
        self.parts = list(self._parts())

    def _parts(self) -> Iterator[_Part]:
        """The groups that take part, each with the tables that it is to load."""
        named = self.graph.groups.get(self.context.run.tags.get(GROUP_TAG, ""))
        wanted = {*self.selected, *(check.asset_key for check in self.checks)}
        for group in [named] if named else self.graph.in_order():
            own = {key for key in wanted if named or self.graph.owners.get(key) is group}
            if own & {*group.contracts, *group.tables} or wanted & {group.harvest, group.drift}:
                tables = [key for key in group.tables if key in own and key in self.selected]
                yield _Part(group, self.catalog.models(group.models.name), tables)

    def results(self) -> Iterator[Result]:
        """In the order of the graph, which Dagster demands."""
        for part in self.parts:
            self._harvest(part)
        yield from self._contracts()
        for part in self.parts:
            yield from self._harvest_results(part)
            if part.tables:
                yield from self._wave(part)
        for part in self.parts:
            self._remaining_checks(part)
        for (check, subject), reports in self.reports.items():
            if check in self.checks:
                render = results.gate_result if check.name == GATE_CHECK else results.quality_result
                yield render(check, subject, reports)
        if self.failures:
            for check in self._unanswered():
                yield results.not_evaluated(check)
            raise HopcatError("\n".join(dict.fromkeys(self.failures)))

    def _harvest(self, part: _Part) -> None:
        if part.group.harvest in self.selected:
            options = HarvestOptions(
                source_group=self.config.source_group,
                connection=self.config.connection,
                baseline=self.config.baseline or None,
                workflow_name=self.context.job_name,
                workflow_execution_id=self.context.run.run_id,
            )
            part.harvest = harvest(part.models, options, ops=self.ops, discover=self.discovery.discover)
            self.tell(part.harvest)
            if not part.harvest.passed:
                self.failures.append(
                    f"The harvest could not look at {part.harvest.error_count} of its sources."
                )

    def _contracts(self) -> Iterator[Result]:
        parts = {key: part for part in self.parts for key in part.group.contracts}
        unused = open_catalog(self.graph.project, self.catalog.catalog)
        keys = [key for key in self.graph.contracts if key in self.selected]
        watching = any(part.harvest for part in self.parts) and not any(part.tables for part in self.parts)
        shown = self.context.instance.get_latest_materialization_events(keys) if watching else {}
        for key in keys:
            part, known = parts.get(key), self.graph.contracts[key]
            record = part.models.contracts.record(known.key) if part else unused.find(known.key)
            version = contract_fingerprint(record, layout_of(record))
            metadata = results.of_contract(record.key, self.ops)
            if not results.is_shown(shown.get(key), version, metadata):  # a new event blanks its checks
                yield dg.MaterializeResult(
                    asset_key=key, data_version=dg.DataVersion(version), metadata=metadata
                )

    def _harvest_results(self, part: _Part) -> Iterator[Result]:
        if part.harvest:
            yield dg.MaterializeResult(
                asset_key=part.group.harvest, metadata=results.of_harvest(part.harvest, self.ops)
            )
        if part.group.drift in self.selected:
            run = part.harvest or harvests.read_run(
                self.ops, harvests.find_run(self.ops, None, part.models.name)
            )
            yield dg.MaterializeResult(asset_key=part.group.drift, metadata=results.of_drift(run))

    def _wave(self, part: _Part) -> Iterator[Result]:
        config, group = self.config, part.group
        options = UpdateOptions(
            load_date=self.load_date,
            tables=()
            if len(part.tables) == len(group.tables)
            else tuple(group.tables[key].id for key in part.tables),
            source_group=config.source_group,
            execution_id=self.context.run.run_id,
        )
        wave = Wave(part.models, options, self._gate_options, self.ops, self.discovery.discover)
        partial = config.source_group or config.connection  # such a harvest may vouch for too little
        whole = None if partial else part.harvest
        load_date, reasons = self.load_date, list[str]()
        for event in observed(part.models, wave.update(whole, quality=True)):
            self.tell(event)
            match event:
                case GateReport():
                    self._note(part, event)
                    reasons += (f"{each.severity} {each}" for each in event.findings if event.fails(each))
                case QualityReport():
                    self._note(part, event)
                    reasons += results.quality_failures(event)
                case Checked():
                    self.context.log.info("Locking the warehouse. This waits for any other wave.")
                    reasons += (
                        f"{p.table or p.model}: {p.message}" for p in event.problems if p.severity == "error"
                    )
                case Started():
                    load_date = event.load_date
                case TableDone(table=table, layout=layout) if (
                    layout and group.keys.get(table.id) in self.selected
                ):
                    metadata = results.of_table(event.result, load_date, event.sql)
                    notes = specs.column_notes(group, specs.origins_of(group, table))
                    metadata["dagster/column_schema"] = specs.schema(layout, notes)
                    yield dg.MaterializeResult(asset_key=group.keys[table.id], metadata=metadata)
                case TableDone(result=result) if result.status == "FAILED":
                    reasons.append(f"{event.table.name}: {result.message}")
                case Finished(passed=False):
                    names = ", ".join(each.table.name for each in event.tables if not each.ok)
                    self.failures += (*reasons, summary(event) + f" Not loaded: {names}." * bool(names))

    @property
    def _gate_options(self) -> GateOptions:
        return GateOptions(baseline=self.config.baseline or None)

    def _note(self, part: _Part, report: GateReport | QualityReport) -> None:
        if isinstance(report, GateReport):
            name, subjects = GATE_CHECK, report.sources
        else:
            name, subjects = QUALITY_CHECK, [each.subject_key for each in report.subjects]
        for subject in subjects:
            if key := part.group.keys.get(subject):
                self.reports[dg.AssetCheckKey(key, name), subject].append(report)

    def _unanswered(self) -> set[dg.AssetCheckKey]:
        return set(self.checks) - {check for check, _ in self.reports}

    def _remaining_checks(self, part: _Part) -> None:
        """Checks that were asked for with no load. They report, and fail no run."""
        if part.tables:
            return
        group, waiting = part.group, self._unanswered()
        if any(dg.AssetCheckKey(key, GATE_CHECK) in waiting for key in group.contracts):
            discover = self.discovery.discover
            report = gate(
                part.models, self._gate_options, harvest=part.harvest, ops=self.ops, discover=discover
            )
            if part.harvest:  # it may have looked at some sources only
                seen = {each.subject_key for each in part.harvest.subjects}
                report = replace(report, sources=[key for key in report.sources if key in seen])
            self._note(part, report)
        sides: dict[Side, dict[dg.AssetKey, Any]] = {"source": group.contracts, "target": group.tables}
        for side, known in sides.items():
            own = (check for check, of in group.quality_checks.items() if of == side and check in waiting)
            if names := [known[check.asset_key].name for check in own]:
                self._note(part, measure(part.models, side, only=names, ops=self.ops, ad_hoc=True))
