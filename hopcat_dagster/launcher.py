"""Dagster's default run launcher, with the health check that it lacks. `deploy/dagster.yaml` names it."""

import time
from collections.abc import Mapping
from typing import Any, Self

import dagster as dg
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus  # a launcher's API has no other path

from hopcat_dagster import heartbeat


class HeartbeatRunLauncher(dg.DefaultRunLauncher):
    """Reports a run as lost once its heartbeat has stood still. The daemon then fails it, and the queue
    moves on. The warehouse's own lock still keeps out a second wave, should the run be alive after all."""

    def __init__(self, inst_data: Any = None, lost_after_seconds: float = 120) -> None:
        super().__init__(inst_data)
        self.lost_after_seconds = lost_after_seconds
        self._last_beats: dict[str, tuple[str | None, float]] = {}
        """By run, its heartbeat and when this process first saw that value."""

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {"lost_after_seconds": dg.Field(float, is_required=False)}

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data, **config_value)

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        beat, now = run.tags.get(heartbeat.TAG), time.monotonic()
        if run.run_id not in self._last_beats or self._last_beats[run.run_id][0] != beat:
            self._last_beats[run.run_id] = beat, now
        silence = now - self._last_beats[run.run_id][1]
        if silence < self.lost_after_seconds or self._runs_other_steps(run):
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        del self._last_beats[run.run_id]
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND, f"No heartbeat for {silence:.0f} seconds")

    def _runs_other_steps(self, run: dg.DagsterRun) -> bool:
        """Only hopcat's steps have a heartbeat. A run that has begun no step at all is not excused."""
        if beat := run.tags.get(heartbeat.TAG):
            return beat == heartbeat.STOPPED
        started = self._instance.get_records_for_run(
            run.run_id, of_type=dg.DagsterEventType.STEP_START, limit=1
        )
        return bool(started.records)
