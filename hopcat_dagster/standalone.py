"""The code location of one project, named by HOPCAT_PROJECT or found upward from the working directory."""

import os
from collections.abc import Callable
from pathlib import Path

import dagster as dg

from hopcat_core.wave import Event
from hopcat_dagster.definitions import build_definitions

PROJECT_VARIABLE = "HOPCAT_PROJECT"


def standalone(project_dir: str | Path, on_event: Callable[[Event], None] | None = None) -> dg.Definitions:
    """With the in-process executor, which saves seconds a run. Two executors cannot be merged."""
    executor = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(build_definitions(project_dir, on_event=on_event), executor)


@dg.definitions
def defs() -> dg.Definitions:
    return standalone(os.environ.get(PROJECT_VARIABLE, "."))
