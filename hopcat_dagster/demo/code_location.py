"""What `dagster dev` opens from the repository's root: HOPCAT_PROJECT, else the demo."""

import os
from pathlib import Path

import dagster as dg

from hopcat_dagster.demo import play, write_project
from hopcat_dagster.standalone import PROJECT_VARIABLE, standalone


@dg.definitions
def defs() -> dg.Definitions:
    home = Path(os.environ.get(PROJECT_VARIABLE, "demo"))
    if not home.exists() and PROJECT_VARIABLE not in os.environ:
        write_project(home)
        next(play(home))
    return standalone(home)
