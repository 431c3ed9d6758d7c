"""Events for the tables of a group: from the models, or as a wave loads them."""

import copy
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import partial

import msgspec

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.files import as_json, write_atomically
from hopcat_core.exports.openlineage.events import Events, Json, facet
from hopcat_core.exports.openlineage.sink import Sink, Summary
from hopcat_core.lineage import build_lineage
from hopcat_core.models import ModelSet
from hopcat_core.models.table import LAYERS
from hopcat_core.ops import now, open_ops
from hopcat_core.ops.loads import table_history
from hopcat_core.project.outputs import OpenLineageSettings
from hopcat_core.wave import Event, Finished, TableDone


def export_openlineage(
    models: ModelSet,
    settings: OpenLineageSettings,
    *,
    layers: Sequence[str] = tuple(LAYERS),
    metrics: bool = False,
) -> Summary:
    """One COMPLETE event for each table. With `metrics`, each also tells of the table's last good load."""
    if not settings.url and not settings.folder:
        settings = msgspec.structs.replace(settings, folder=str(models.project.work / "openlineage"))
    sink, lineage = Sink(models, settings), build_lineage(models)
    events, summary = Events(models, lineage, settings), sink.summary
    tables = [table for table in models.tables if table.managed and table.layer in layers]
    facets: dict[str, Json] = {
        table.id: {"hop_export": {"exportRunId": summary.export_run_id}} for table in tables
    }
    if metrics:
        with open_ops(models.project) as ops:
            for table in tables:
                history = table_history(ops, table.id)
                if good := [(load, loaded) for load, loaded in history if loaded.status == "LOADED"]:
                    load, loaded = good[0]
                    facets[table.id]["hop_ops"] = facet(
                        "Run", lastSuccessAt=load.finished_at, loadRunId=load.load_id,
                        pipelineName=table.name, durationMs=round(loaded.seconds * 1000),
                    )  # fmt: skip
    for event in [events.table(table, "COMPLETE", str(uuid.uuid4()), **facets[table.id]) for table in tables]:
        sink.send(event, event["job"]["name"])
    summary.warnings = [
        f"{node.name}: {node.unresolved}" for node in lineage.nodes.values() if node.unresolved
    ]
    if sink.folder:
        write_atomically(sink.folder / "export-summary.json", as_json(summary))
    return summary


def watch(models: ModelSet, settings: OpenLineageSettings, wave: Iterable[Event]) -> Iterator[Event]:
    """Pass a wave's events on, and emit one run for the wave and a child run for each table that it tries."""
    sink, events = Sink(models, settings), Events(models, build_lineage(models), settings)
    run_id, job = str(uuid.uuid4()), f"{models.name}/wave"
    parent = facet("ParentRun", run={"runId": run_id}, job={"namespace": events.namespace, "name": job})

    def send(make: Callable[[], Iterable[Json]]) -> None:
        try:
            for event in make():
                sink.send(event, f"{event['job']['name']}-{event['run']['runId']}-{event['eventType']}")
        except (HopcatError, OSError) as error:  # telling of a load must never stop it
            sink.summary.errors.append(str(error))

    send(lambda: [events.run("START", run_id, job, {})])
    state = "ABORT"
    try:
        for event in wave:
            if isinstance(event, TableDone) and event.result.status in ("LOADED", "FAILED"):
                send(partial(_load_events, events, event, parent))
            elif isinstance(event, Finished):
                state = "COMPLETE" if event.passed else "FAIL"
            yield event
    except Exception:
        state = "FAIL"
        raise
    finally:
        send(lambda: [events.run(state, run_id, job, {})])
        for message in dict.fromkeys(sink.summary.errors):
            logging.getLogger("hopcat").warning(message)


def _load_events(events: Events, done: TableDone, parent: Json) -> list[Json]:
    """The START and the COMPLETE or FAIL event of one table's load.

    The wave reports a load only when it ends, so START is dated back. The error's text is left out, since
    it may quote the data.
    """
    end = events.table(done.table, "COMPLETE" if done.ok else "FAIL", str(uuid.uuid4()), parent=parent)
    began = now() - timedelta(seconds=done.result.seconds + 0.001)
    start = copy.deepcopy(end) | {"eventType": "START", "eventTime": began.isoformat()}
    if done.ok:
        rows = done.result.rows_added + done.result.rows_changed
        end["outputs"][0]["outputFacets"] = {
            "outputStatistics": facet("OutputStatisticsOutputDataset", rowCount=rows)
        }
    else:
        message = "The load failed. `hopcat status` says why."
        end["run"]["facets"]["errorMessage"] = facet(
            "ErrorMessageRun", message=message, programmingLanguage="SQL"
        )
    return [start, end | {"eventTime": now().isoformat()}]
