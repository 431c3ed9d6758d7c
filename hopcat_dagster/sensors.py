"""Sensors that render the project's status. They never open a source or the warehouse."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import dagster as dg
import msgspec

from hopcat_core.base.files import digest
from hopcat_core.harvest import HarvestRun
from hopcat_core.ops import Ops, harvests, loads
from hopcat_core.status import ProjectStatus, alert
from hopcat_dagster import results
from hopcat_dagster.graph import CONTENT_CHECK, FRESHNESS_CHECK, GATE_CHECK, QUALITY_CHECK, Graph
from hopcat_dagster.links import check_page
from hopcat_dagster.mirror import AssetEvent, Mirror
from hopcat_dagster.resources import CatalogResource, OpsResource

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EVERY: dict[str, Any] = {"minimum_interval_seconds": 10, "default_status": dg.DefaultSensorStatus.RUNNING}
_RETRIES = 10


class Announcement(dg.Config):
    alert: str
    """As JSON."""


@dg.op(retry_policy=dg.RetryPolicy(max_retries=_RETRIES, delay=2, backoff=dg.Backoff.EXPONENTIAL))
def post_to_webhook(
    context: dg.OpExecutionContext, config: Announcement, hopcat_catalog: CatalogResource
) -> None:
    news = msgspec.json.decode(config.alert, type=alert.Alert)
    context.log.warning(str(news))
    try:
        if not alert.post(hopcat_catalog.project(), news):
            context.log.info("Set `notify: {webhook: URL}` in hopcat.yaml to have this sent to a chat.")
    except alert.RateLimited as error:
        raise dg.RetryRequested(_RETRIES, seconds_to_wait=error.seconds) from error


@dg.job(description="Tells of drift and holds that appeared or cleared. The drift sensor starts it.")
def announce_drift() -> None:
    post_to_webhook()


class _Cursor(msgspec.Struct):
    """How far a sensor has come.

    On the first tick only each group's latest harvest and load count. What came before is history, not
    news.
    """

    sequence: int | None = None
    """The sequence number of the last harvest that was dealt with."""
    loaded_at: datetime | None = None
    """When the last load that was dealt with ended."""
    mirrored: str = ""
    """A digest of the status that was last shown."""
    announced: alert.Known = {}

    @classmethod
    def of(cls, context: dg.SensorEvaluationContext) -> "_Cursor":
        return msgspec.json.decode(context.cursor or "{}", type=cls)

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def new_harvests(self, ops: Ops) -> Iterator[HarvestRun]:
        runs = harvests.runs_after(ops, self.sequence or 0)
        if self.sequence is None:
            latest = {run.resource_group_name: run for run in runs}.values()
            runs = sorted(latest, key=lambda run: run.sequence or 0)
        self.sequence = (runs[-1].sequence if runs else self.sequence) or 0
        return (harvests.read_run(ops, run) for run in runs)

    def new_loads(self, ops: Ops) -> list[loads.Load]:
        since = self.loaded_at or _EPOCH
        ended = [load for load in loads.latest_loads(ops, limit=200) if (load.finished_at or _EPOCH) > since]
        ended.sort(key=lambda load: load.finished_at or _EPOCH)
        first_time, self.loaded_at = self.loaded_at is None, ended[-1].finished_at if ended else since
        return list({load.group: load for load in ended}.values()) if first_time else ended


def project_sensors(graph: Graph, jobs: Mapping[str, Any]) -> list[dg.SensorDefinition]:
    waves = {name: jobs[f"{group.slug}_wave"] for name, group in graph.groups.items()}

    @dg.sensor(
        job=announce_drift, description="Announces drift and holds, when new and when cleared.", **_EVERY
    )
    def drift_sensor(
        context: dg.SensorEvaluationContext, hopcat_catalog: CatalogResource, hopcat_ops: OpsResource
    ) -> dg.SensorResult:
        cursor, requests = _Cursor.of(context), []
        with hopcat_ops.open(hopcat_catalog.project()) as ops:
            status = hopcat_catalog.status(ops)
        if news := alert.news(cursor.announced, status, lambda key: _explaining_page(graph, status, key)):
            announcement = Announcement(alert=msgspec.json.encode(news).decode())
            requests.append(dg.RunRequest(run_config=dg.RunConfig({post_to_webhook.name: announcement})))
        return dg.SensorResult(requests, cursor=str(cursor))

    @dg.sensor(jobs=list(waves.values()), description="Runs a wave once held tables can load.", **_EVERY)
    def catch_up_sensor(
        context: dg.SensorEvaluationContext, hopcat_catalog: CatalogResource, hopcat_ops: OpsResource
    ) -> dg.SensorResult:
        with hopcat_ops.open(hopcat_catalog.project()) as ops:
            for name in waves:
                _close_dead_load(context, ops, name)
            groups = hopcat_catalog.status(ops).groups
        due = {name: group.catch_up for name, group in groups.items() if group.catch_up and name in waves}
        return dg.SensorResult([dg.RunRequest(key, job_name=waves[name].name) for name, key in due.items()])

    @dg.sensor(description="Shows what changed outside Dagster: in checks, drift and history.", **_EVERY)
    def command_line_sensor(
        context: dg.SensorEvaluationContext, hopcat_catalog: CatalogResource, hopcat_ops: OpsResource
    ) -> dg.SensorResult:
        cursor = _Cursor.of(context)
        with hopcat_ops.open(hopcat_catalog.project()) as ops:
            events: list[AssetEvent] = list(_outside_dagster(graph, cursor, ops))
            mirror = Mirror(graph, hopcat_catalog, ops, context.instance)
            if (current := digest(mirror.status)) != cursor.mirrored:  # timelines are slow to read
                events += mirror.asset_events()
                cursor.mirrored = current
            events += list(mirror.check_events(events))
        return dg.SensorResult(asset_events=events, cursor=str(cursor))

    return [drift_sensor, catch_up_sensor, command_line_sensor]


def _explaining_page(graph: Graph, status: ProjectStatus, record_key: str) -> str:
    """The page of the contract's worst check; empty if the contract has no asset."""
    if record_key not in graph.contract_keys:
        return ""
    contract = status.contracts[record_key]
    checks = {
        GATE_CHECK: contract.schema,
        CONTENT_CHECK: contract.content,
        QUALITY_CHECK: contract.quality,
        FRESHNESS_CHECK: contract.freshness,
    }
    name = next(name for name, check in checks.items() if check and check.state == contract.state)
    return check_page(dg.AssetCheckKey(graph.contract_keys[record_key], name))


def _close_dead_load(context: dg.SensorEvaluationContext, ops: Ops, group: str) -> None:
    """Mark the group's latest load INTERRUPTED if its run has ended and left it RUNNING."""
    for load in loads.latest_loads(ops, group, limit=1):
        run = context.instance.get_run_by_id(load.execution_id) if load.status == "RUNNING" else None
        if run and run.is_finished and loads.latest_loads(ops, group, limit=1) == [load]:
            loads.finish_load(ops, load.load_id, "INTERRUPTED", [])


def _outside_dagster(graph: Graph, cursor: _Cursor, ops: Ops) -> Iterator[dg.AssetMaterialization]:
    for run in cursor.new_harvests(ops):
        if not run.workflow_execution_id and (group := graph.groups.get(run.resource_group_name)):
            note = f"From {run.workflow_name or 'the command line'}."
            yield dg.AssetMaterialization(group.harvest, note, results.of_harvest(run, ops))
    for load in cursor.new_loads(ops):
        if not load.execution_id and (group := graph.groups.get(load.group)):
            reads = loads.sources_read(ops, load.load_id)
            for result in loads.loaded_tables(ops, load.load_id):
                if result.status == "LOADED" and result.table in group.keys:
                    metadata = results.of_table(result, load.load_date)
                    metadata |= results.of_sources(group, result.table, reads)
                    yield dg.AssetMaterialization(
                        group.keys[result.table], "From the command line.", metadata
                    )
