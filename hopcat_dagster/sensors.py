"""Sensors that read the history in OPS. They never open a source or the warehouse."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import dagster as dg
import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import layout_of, open_catalog
from hopcat_core.exports import notify
from hopcat_core.gate.release import released, still_held
from hopcat_core.harvest import HarvestRun, Subject
from hopcat_core.harvest.compare import contract_fingerprint
from hopcat_core.ops import Ops, harvests, loads
from hopcat_dagster import results
from hopcat_dagster.graph import Graph
from hopcat_dagster.jobs import wave_job_name
from hopcat_dagster.resources import CatalogResource, OpsResource

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EVERY: dict[str, Any] = {"minimum_interval_seconds": 10, "default_status": dg.DefaultSensorStatus.RUNNING}


class Announcement(dg.Config):
    text: str


@dg.op(retry_policy=dg.RetryPolicy(max_retries=10, delay=2, backoff=dg.Backoff.EXPONENTIAL))
def post_to_webhook(
    context: dg.OpExecutionContext, config: Announcement, hopcat_catalog: CatalogResource
) -> None:
    context.log.warning(config.text)
    if not notify.post(hopcat_catalog.project(), config.text):
        context.log.info("Set `notify: {webhook: URL}` in hopcat.yaml to have this sent to a chat.")


@dg.job(description="Tells of drift that appeared or cleared. The drift sensor starts it.")
def announce_drift() -> None:
    post_to_webhook()


class _Cursor(msgspec.Struct):
    """At first, only each group's latest harvest and load count: what came before is history, not news."""

    sequence: int | None = None
    """Of the last harvest that was dealt with."""
    loaded_at: datetime | None = None
    """When the last load that was dealt with ended."""
    known: notify.Known = {}

    @classmethod
    def of(cls, context: dg.SensorEvaluationContext) -> "_Cursor":
        return msgspec.json.decode(context.cursor or "{}", type=cls)

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def new_harvests(self, ops: Ops) -> Iterator[HarvestRun]:
        runs = harvests.runs_after(ops, self.sequence or 0)
        if self.sequence is None:
            latest = {each.resource_group_name: each for each in runs}.values()
            runs = sorted(latest, key=lambda each: each.sequence or 0)
        self.sequence = (runs[-1].sequence if runs else self.sequence) or 0
        return (harvests.read_run(ops, each) for each in runs)

    def new_loads(self, ops: Ops) -> list[loads.Load]:
        since = self.loaded_at or _EPOCH
        ended = [each for each in loads.latest_loads(ops, limit=200) if (each.finished_at or _EPOCH) > since]
        ended.sort(key=lambda each: each.finished_at or _EPOCH)
        first_time, self.loaded_at = self.loaded_at is None, ended[-1].finished_at if ended else since
        return list({each.group: each for each in ended}.values()) if first_time else ended


def project_sensors(graph: Graph, wave_jobs: Sequence[Any]) -> list[dg.SensorDefinition]:
    project, groups = graph.project, graph.groups

    @dg.sensor(job=announce_drift, description="Announces new and cleared drift, once each.", **_EVERY)
    def drift_sensor(
        context: dg.SensorEvaluationContext, hopcat_catalog: CatalogResource, hopcat_ops: OpsResource
    ) -> dg.SensorResult:
        cursor, requests = _Cursor.of(context), []
        with hopcat_ops.open(project) as ops:
            for run in cursor.new_harvests(ops):
                if text := notify.news(
                    cursor.known,
                    _still_open(hopcat_catalog, run),
                    (group.lineage for group in groups.values()),
                ):
                    config = dg.RunConfig({post_to_webhook.name: Announcement(text=text)})
                    requests.append(dg.RunRequest(run_key=run.harvest_run_id, run_config=config))
        return dg.SensorResult(requests, cursor=str(cursor))

    @dg.sensor(jobs=wave_jobs, description="Runs a wave once the tables that drift held can load.", **_EVERY)
    def catch_up_sensor(
        context: dg.SensorEvaluationContext, hopcat_catalog: CatalogResource, hopcat_ops: OpsResource
    ) -> dg.SensorResult:
        requests = []
        with hopcat_ops.open(project) as ops:
            for name, group in groups.items():
                _close_dead_load(context, ops, name)
                held = still_held(ops, name)
                try:
                    free = held and released(hopcat_catalog.models(name), ops, held)
                except HopcatError as error:  # the repair is not finished
                    context.log.info(str(error))
                    continue
                if free:
                    requests.append(
                        dg.RunRequest(held[next(iter(free))].load_id, job_name=wave_job_name(group))
                    )
        return dg.SensorResult(requests)

    @dg.sensor(description="Adds harvests and updates from the command line to the history.", **_EVERY)
    def command_line_sensor(context: dg.SensorEvaluationContext, hopcat_ops: OpsResource) -> dg.SensorResult:
        cursor = _Cursor.of(context)
        with hopcat_ops.open(project) as ops:
            events = [
                dg.AssetMaterialization(key, "From the command line.", metadata)
                for key, metadata in _outside_dagster(graph, cursor, ops)
            ]
        return dg.SensorResult(asset_events=events, cursor=str(cursor))

    return [drift_sensor, catch_up_sensor, command_line_sensor]


def _close_dead_load(context: dg.SensorEvaluationContext, ops: Ops, group: str) -> None:
    """A run that was killed leaves its load RUNNING."""
    for load in loads.latest_loads(ops, group, limit=1):
        run = context.instance.get_run_by_id(load.execution_id) if load.status == "RUNNING" else None
        if run and run.is_finished and loads.latest_loads(ops, group, limit=1) == [load]:
            loads.finish_load(ops, load.load_id, "INTERRUPTED", [])


def _still_open(catalog: CatalogResource, run: HarvestRun) -> HarvestRun:
    """Without the sources whose drift has been accepted since."""
    project = catalog.project()

    def accepted(subject: Subject) -> bool:
        record = open_catalog(project, subject.catalog_connection).get(*subject.subject_key.rsplit("/", 1))
        return not record or contract_fingerprint(record, layout_of(record)) != subject.contract_fingerprint

    return replace(run, subjects=[each for each in run.subjects if each.in_sync or not accepted(each)])


def _outside_dagster(
    graph: Graph, cursor: _Cursor, ops: Ops
) -> Iterator[tuple[dg.AssetKey, results.Metadata]]:
    for run in cursor.new_harvests(ops):
        if not run.workflow_execution_id and (group := graph.groups.get(run.resource_group_name)):
            yield group.harvest, results.of_harvest(run, ops)
            yield group.drift, results.of_drift(run)
    for load in cursor.new_loads(ops):
        if not load.execution_id and (group := graph.groups.get(load.group)):
            for result in loads.loaded_tables(ops, load.load_id):
                if result.status == "LOADED" and result.table in group.keys:
                    yield group.keys[result.table], results.of_table(result, load.load_date)
