"""A run's sign of life, by which `HeartbeatRunLauncher` tells that its host is lost."""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

TAG = ".dagster/hopcat_heartbeat"
"""The UI hides tags with this prefix. Its value changes with each beat, so no two clocks are compared."""
STOPPED = "stopped"
SECONDS = 5.0


@contextmanager
def beating(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Changes the run's tag from a thread, however long the block waits for a lock or a query."""
    done = threading.Event()

    def write(value: str) -> None:
        try:
            instance.add_run_tags(run_id, {TAG: value})
        except Exception:  # the history's database may be back in time for the next beat
            logging.getLogger(__name__).warning("A heartbeat was not recorded.", exc_info=True)

    def beat() -> None:
        while not done.wait(SECONDS):
            write(uuid.uuid4().hex)

    write(uuid.uuid4().hex)
    thread = threading.Thread(target=beat, name="hopcat heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        write(STOPPED)
