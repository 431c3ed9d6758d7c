"""The one lasting Dagster history that `hopcat run` and `hopcat dev` share."""

import sys
import uuid
import warnings
from collections.abc import Callable
from pathlib import Path

import dagster as dg
import filelock

from hopcat_core.base.files import locked, write_atomically
from hopcat_core.project import Project
from hopcat_core.wave import Event, Finished, UpdateOptions
from hopcat_dagster.event_log import lasting_connections
from hopcat_dagster.graph import GROUP_TAG, OP_NAME
from hopcat_dagster.refusal import Refused
from hopcat_dagster.standalone import standalone

warnings.filterwarnings("ignore", category=dg.BetaWarning, module="dagster")  # of its own inner calls
_LOCK_TAG = "hopcat/lock"
_ACTIVE = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def dagster_home(project: Project) -> Path:
    """The project's Dagster home, set up on first use. Its `dagster.yaml` is then the user's to edit."""
    home = project.dagster_home
    if not (home / "dagster.yaml").exists():
        write_atomically(home / "dagster.yaml", Path(__file__).with_name("dagster.yaml").read_bytes())
    return home


def open_instance(home: Path) -> dg.DagsterInstance:
    with locked(home / "setup.lock", "Dagster's history"):  # two first uses would both create its tables
        return dg.DagsterInstance.from_config(str(home))


def clear_orphans(instance: dg.DagsterInstance, home: Path, *, launched_too: bool = False) -> None:
    """Fail the runs whose process has died, which would block the queue for good.

    A `hopcat run` holds a lock while it lives. With `launched_too`, no UI is running, so its runs are dead.
    """
    for run in instance.get_runs(dg.RunsFilter(statuses=_ACTIVE)):
        if name := run.tags.get(_LOCK_TAG):
            path = home / Path(name).name
            if not path.exists() or not _is_free(path):  # a missing file is on another host
                continue
            path.unlink(missing_ok=True)
        elif not launched_too:
            continue
        instance.report_run_failed(run, "Its process ended before the run did.")


def _is_free(path: Path) -> bool:
    try:
        with filelock.FileLock(path, blocking=False):
            return True
    except filelock.Timeout:
        return False


def run_in_dagster(
    project: Project, group: str, options: UpdateOptions, on_event: Callable[[Event], None]
) -> tuple[str, bool]:
    """Run a group's wave job in this process. Returns the run's id and whether it succeeded."""
    finished: list[Finished] = []

    def listen(event: Event) -> None:
        if isinstance(event, Finished):
            finished.append(event)
            if not event.passed:  # the run is about to fail by design, and Dagster would log a stack for it
                sys.tracebacklimit = 0
        on_event(event)

    definitions = standalone(project.home, listen, skip_broken=True)
    name = next(
        candidate.name
        for candidate in definitions.jobs or ()
        if candidate.name.endswith("_wave") and candidate.tags and candidate.tags.get(GROUP_TAG) == group
    )
    wave = {
        "load_date": options.load_date.isoformat() if options.load_date else "",
        "allow_load_date": options.allow_load_date,
        "confirm": list(options.confirm),
        "discard": list(options.discard),
        "full_read": options.full_read,
    }
    config = {
        "ops": {OP_NAME: {"config": wave}},
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    home, run_id = dagster_home(project), str(uuid.uuid4())
    lock = home / f"run-{run_id}.lock"
    with open_instance(home) as instance, filelock.FileLock(lock), lasting_connections(instance):
        clear_orphans(instance, home)
        try:
            job = definitions.resolve_job_def(name)
            job.execute_in_process(
                config, instance, run_id=run_id, tags={GROUP_TAG: group, _LOCK_TAG: lock.name}
            )
        except Refused as refusal:
            if not finished:  # otherwise the wave's own events say why
                raise refusal.error from None
            return run_id, False
        finally:
            vars(sys).pop("tracebacklimit", None)
            lock.unlink(missing_ok=True)
    return run_id, True
