"""The code location of one project, named by HOPCAT_PROJECT or found upward from the working directory."""

import os
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from hopcat_core.wave import Event
from hopcat_dagster.definitions import build_definitions

PROJECT_VARIABLE = "HOPCAT_PROJECT"
LENIENT_VARIABLE = "HOPCAT_SKIP_BROKEN_GROUPS"


def standalone(
    project_dir: str | Path, on_event: Callable[[Event], None] | None = None, *, skip_broken: bool = False
) -> dg.Definitions:
    """A project's definitions with the in-process executor, which saves seconds a run.

    `build_definitions` sets no executor, because definitions with two executors cannot be merged.
    """
    executor = dg.Definitions(executor=dg.in_process_executor)
    ours = build_definitions(project_dir, on_event=on_event, skip_broken=skip_broken)
    return dg.Definitions.merge(ours, executor)


@dg.definitions
def defs() -> dg.Definitions:
    return standalone(
        os.environ.get(PROJECT_VARIABLE, "."), skip_broken=bool(os.environ.get(LENIENT_VARIABLE))
    )
