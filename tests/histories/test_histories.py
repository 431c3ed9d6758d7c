"""Random histories go through hopcat and through a plain Python model, and the two agree after every load.

    HOPCAT_TEST_HISTORIES=2000 pytest tests/histories -n 2 --basetemp /dev/shm/histories
    HOPCAT_TEST_HISTORIES=1 HOPCAT_TEST_FIRST_HISTORY=17 pytest tests/histories -s

The second command tells the story of seed 17. If that history fails, it is first made as small as it can be.

| To add | Draw it in | Say what it must do in |
|---|---|---|
| a table kind or setting | `random_extras.py`, so that each seed keeps its steps | `plain/` |
| a way for rows to arrive | `sources.py` | `plain/deliveries.py`, and `plain/turns.py` for when they load |
| a command or an accident | `random_histories.py` | `steps.py`, which calls `real.py` and `plain/wave.py` |
"""

import os
import shutil
from dataclasses import replace
from functools import cache

import pytest
from histories.plain.wave import Wave
from histories.random_extras import with_extras
from histories.random_histories import random_history
from histories.real import Real
from histories.shrink import shrunk

from hopcat_core.sources.database import session

FIRST = int(os.environ.get("HOPCAT_TEST_FIRST_HISTORY", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HOPCAT_TEST_HISTORIES", "12")))
BATCHES = [SEEDS[start : start + 20] for start in range(0, len(SEEDS), 20)]


@pytest.fixture
def failure_of(tmp_path, database):
    """`failure_of(history)` plays a history. It returns None, or the number of steps played and the error."""
    home = tmp_path / "history"

    @cache
    def server_database(role):
        return database("postgresql")

    def empty_database(engine, role):
        if engine == "duckdb":
            return replace(database("duckdb"), url=f"duckdb:///{home / role}.duckdb?threads=1")
        server_database(role).sql("DROP SCHEMA IF EXISTS src, public CASCADE", "CREATE SCHEMA public")
        return server_database(role)

    def play(history):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        warehouse = empty_database(history.warehouse, "warehouse")
        sources = warehouse if history.sources_in == "in place" else empty_database(history.sources_in, "crm")
        real, plain = Real(history, home, warehouse, sources), Wave(history)
        with pytest.MonkeyPatch.context() as patch:
            if history.bulk:
                patch.setattr(session, "_BULK_VALUES", 1)
            for number, step in enumerate(history.steps, 1):
                try:
                    step.run(real, plain)
                except Exception as error:
                    return number, error
        return None

    return play


def headline(error):
    return f"{type(error).__name__}: {error}".partition("\n")[0].partition(" (")[0]


@pytest.mark.parametrize("seeds", BATCHES, ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}")
def test_histories_agree_with_the_plain_model(failure_of, seeds):
    failures = {}
    for seed in seeds:
        history = with_extras(random_history(seed), seed)
        failure = failure_of(history)
        if failure and len(SEEDS) == 1:
            history = smallest(replace(history, steps=history.steps[: failure[0]]), failure[1], failure_of)
            failure = failure_of(history)
        if len(SEEDS) == 1:
            print(history)
        if failure:
            print(f"seed {seed}, step {failure[0]}: {type(failure[1]).__name__}: {failure[1]}", flush=True)
            failures[seed] = failure[1]
    if failures:
        raise AssertionError(f"These seeds fail: {list(failures)}") from next(iter(failures.values()))


def smallest(history, error, failure_of):
    def fails_alike(candidate):
        failure = failure_of(candidate)
        return bool(failure) and headline(failure[1]) == headline(error)

    return shrunk(history, fails_alike)


RARE_CASES = {
    "an emptied key": 112,
    "a discard under drift": 159,
    "a rejected row under a new field": 170,
    "a column that returns to an SCD2": 171,
    "a fact that waits for its dimension": 276,
    "two deliveries of one moment": 318,
    "a fact under a SQL table that fails": 322,
    "a fact under a SQL table that has a delivery discarded": 381,
    "a satellite that looks for a key that another infers": 572,
    "a deletion beside a rejected row of a new key": 602,
    "a dimension that gains a column after its dated files": 817,
    "a satellite that is behind its status table after a discard": 994,
    "an undone load that only quarantined rows": 1188,
    "an undone catch-up of a table with two sources": 1308,
}


@pytest.mark.slow
@pytest.mark.parametrize("case", RARE_CASES)
def test_histories_that_reach_rare_cases(failure_of, case):
    assert failure_of(random_history(RARE_CASES[case])) is None
