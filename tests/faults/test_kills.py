"""A wave or an undo that is killed at any moment, and run again, ends like one that was not.

That goes for a wave that is held, and for one that catches up: a kill neither loses nor repeats a delivery.
"""

import itertools
import os
import random
import re
import subprocess
import sys
import time

import pytest
from lab import Lab, day
from warehouse.every_kind import content

from hopcat_core import load_group, open_project
from hopcat_core.harvest import apply_harvest, harvest
from hopcat_core.ops import loads, open_ops

KILLS = int(os.environ.get("HOPCAT_TEST_KILLS", "3"))
WAVE = """
import sys
from datetime import datetime
import duckdb, psycopg, sqlglot, pyarrow.compute
from hopcat_core import load_group, open_project
from hopcat_core.undo import undo
from hopcat_core.wave import UpdateOptions, run_wave
models = load_group(open_project(sys.argv[1]))
print(flush=True)
if sys.argv[2] == "undo":
    undo(models, sys.argv[3])
    sys.exit(print("Finished"))
for event in run_wave(models, UpdateOptions(load_date=datetime.fromisoformat(sys.argv[2]))):
    print(type(event).__name__, flush=True)
sys.exit(not event.passed)
"""
MODELS = (
    """
    columns: {load_end_date: until}
    hubs: {hub_s: {key: id, sources: s}, hub_a: {key: a, sources: s}}
    links: {lnk_sa: {hubs: [hub_s, hub_a], sources: s}}
    satellites:
      sat_s: {parent: hub_s, source: s, attributes: [a, b], track_status: true}
      sat_a: {parent: hub_a, source: s, attributes: b, order_by: id}
    """,
    "scd2: {history: {satellites: sat_s}}\npits: {pit: {satellites: sat_s}}",
    """
    dimensions: {dim_s: {from: history, key: id, type: 2, attributes: [a, b], effective: valid_from}}
    facts: {f: {from: history, dimensions: dim_s, degenerate: b, as_of: load_date, mode: append}}
    """,
)


def run(lab, arguments, kill_after=None, exits=0):
    """A wave of that load date, or an undo to that load. Returns its seconds and the events it got to."""
    command = [sys.executable, "-c", WAVE, lab.home, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        start = time.monotonic()
        if kill_after is not None:
            time.sleep(kill_after)
            process.kill()
        events = process.stdout.read().split()
    assert kill_after is not None or process.returncode == exits
    return time.monotonic() - start, events


def everything(lab):
    tables = content(lab)
    files = (path for path in (lab.home / "catalog").rglob("*") if path.is_file() and path.name != ".lock")
    records = {path.relative_to(lab.home): re.sub(r"\d{13}", "", path.read_text()) for path in files}
    own = [name for name in lab.names() if "hopcat_s" in name]
    return (
        tables,
        records,
        [re.sub("_[0-9a-f]{8}$", "", name) for name in own],
    )  # a copy's name ends at random


def history(lab):
    """Its loads, newest first."""
    with open_ops(open_project(lab.home)) as ops:
        return loads.latest_loads(ops, limit=None)


def two_labs(tmp_path, database, dialect):
    labs = []
    for name in ("unbroken", "broken"):
        (tmp_path / name).mkdir()
        labs.append(
            Lab(tmp_path / name, database(dialect), database(dialect) if dialect == "duckdb" else None)
        )
        labs[-1].table("s", "id integer PRIMARY KEY, a text, b integer", delivery_type="FULL_SNAPSHOT")
        labs[-1].models(*MODELS)
    return labs


def random_rows(pick):
    return [(i, pick.choice([None, *"xyz"]), pick.randrange(2)) for i in pick.sample(range(300), 250)]


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_killed_waves(tmp_path, database, dialect):
    unbroken, broken = labs = two_labs(tmp_path, database, dialect)
    pick, number, killed = random.Random(dialect), 0, 0
    while killed < KILLS:
        number += 1
        rows = random_rows(pick)
        for lab in labs:
            if number % 4 == 1:  # first loads too
                lab.reset()
            lab.fill("s", rows)
        before, earlier = content(unbroken), [history(lab)[:1] for lab in labs]
        load_date = [day(number).isoformat()]
        seconds, _ = run(unbroken, load_date)
        _, events = run(broken, load_date, kill_after=pick.uniform(0, seconds))
        killed += "Finished" not in events
        run(broken, load_date)
        assert everything(broken) == everything(unbroken)
        statuses = [load.status for load in history(broken)]
        assert statuses[0] == "SUCCESS" and set(statuses) <= {"SUCCESS", "INTERRUPTED", "UNDONE"}
        if "Started" in events and events.count("TableDone") < 10:
            assert statuses[1] == "INTERRUPTED"
        if number % 4 == 2:  # the killed wave goes too, and the next wave follows an undo
            unbroken_undo, broken_undo = (["undo", load.load_id] for (load,) in earlier)
            seconds, _ = run(unbroken, unbroken_undo)
            run(broken, broken_undo, kill_after=pick.uniform(0, seconds))
            run(broken, broken_undo)
            assert content(broken) == content(unbroken) == before
            assert history(broken)[0].status == "UNDONE"


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_killed_holds_and_catch_ups(tmp_path, database, dialect):
    """One lab is never held or killed. In the other, a renamed column holds two days, whose rows have left
    the source by the time that the third catches up."""
    unbroken, broken = labs = two_labs(tmp_path, database, dialect)
    pick, days, column, killed = random.Random(dialect), itertools.count(1), "b", 0

    def next_day():
        """Its load date, and the seconds that the unbroken lab took to load it."""
        rows, load_date = random_rows(pick), [day(next(days)).isoformat()]
        for lab in labs:
            lab.fill("s", rows)
        return load_date, run(unbroken, load_date)[0]

    run(broken, next_day()[0])
    while killed < KILLS:
        broken.source.sql(f"ALTER TABLE src.s RENAME {column} TO {column}x")
        column += "x"
        held_seconds, _ = run(broken, next_day()[0], exits=1)
        load_date, _ = next_day()
        run(broken, load_date, kill_after=pick.uniform(0, held_seconds))
        run(broken, load_date, exits=1)
        project = open_project(broken.home)
        apply_harvest(project, harvest(load_group(project)), fields=True, renames={"s.b": column})
        load_date, seconds = next_day()
        for _ in range(2):  # each wave gets further than the one before
            _, events = run(broken, load_date, kill_after=pick.uniform(0.3, 2) * seconds)
            killed += "Finished" not in events
        run(broken, load_date)
        assert content(broken) == content(unbroken)
