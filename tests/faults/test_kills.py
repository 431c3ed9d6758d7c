"""A wave or an undo that is killed at any moment, and run again, ends like one that was not."""

import os
import random
import re
import subprocess
import sys
import time

import pytest
from lab import Lab, day
from warehouse.every_kind import content

from hopcat_core import open_project
from hopcat_core.ops import loads, open_ops

KILLS = int(os.environ.get("HOPCAT_TEST_KILLS", "3"))
WAVE = """
import sys
from datetime import datetime
import duckdb, psycopg, sqlglot, pyarrow.compute
from hopcat_core import load_group, open_project
from hopcat_core.undo import undo
from hopcat_core.warehouse.deliveries import seen
from hopcat_core.wave import UpdateOptions, run_wave
seen.MIN_ROWS = 1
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


def run(lab, arguments, kill_after=None):
    """A wave of that load date, or an undo to that load. Returns its seconds and the events it got to."""
    command = [sys.executable, "-c", WAVE, lab.home, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        start = time.monotonic()
        if kill_after is not None:
            time.sleep(kill_after)
            process.kill()
        events = process.stdout.read().split()
    assert kill_after is not None or process.returncode == 0
    return time.monotonic() - start, events


def everything(lab):
    tables = content(lab)
    files = (path for path in (lab.home / "catalog").rglob("*") if path.is_file() and path.name != ".lock")
    records = {path.relative_to(lab.home): re.sub(r"\d{13}", "", path.read_text()) for path in files}
    return tables, records, [name for name in lab.names() if "hopcat_s" in name]


def history(lab):
    """Its loads, newest first."""
    with open_ops(open_project(lab.home)) as ops:
        return loads.latest_loads(ops, limit=None)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_killed_waves(tmp_path, database, dialect):
    labs = []
    for name in ("unbroken", "broken"):
        (tmp_path / name).mkdir()
        labs.append(
            Lab(tmp_path / name, database(dialect), database(dialect) if dialect == "duckdb" else None)
        )
        labs[-1].table("s", "id integer PRIMARY KEY, a text, b integer", delivery_type="FULL_SNAPSHOT")
        labs[-1].models(*MODELS)
    unbroken, broken = labs
    pick, number, killed = random.Random(dialect), 0, 0
    while killed < KILLS:
        number += 1
        rows = [(i, pick.choice([None, *"xyz"]), pick.randrange(2)) for i in pick.sample(range(300), 250)]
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
