"""Whatever fails around a wave, the result is right or the error is clear, and nothing is lost."""

import json
import os
import resource
import subprocess
import sys
import threading

import pytest
from lab import day
from servers import BIN
from support import write

from hopcat_core import load_group, open_project
from hopcat_core.sources.files import file as source_file
from hopcat_core.wave import Checked, Started, TableDone, UpdateOptions, update

VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"
STORED = "SELECT id, v FROM sat_s JOIN hub_s USING (s_hk)"


@pytest.fixture
def loaded(lab):
    lab.table("s", "id integer, v text", [(1, "a")])
    lab.models(VAULT)
    lab.load(1)
    lab.fill("s", [(1, "a"), (2, "b")])
    return lab


def interrupted(lab, at, act):
    """An update during which something happens. Returns each table's result."""
    for event in update(load_group(open_project(lab.home)), UpdateOptions(load_date=day(2))):
        if isinstance(event, at):
            act()
    return {each.table.name: each.result for each in event.tables}


def command(lab, *args, **options):
    return subprocess.Popen(
        [BIN / "hopcat", "-C", lab.home, *args],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def test_the_source_goes_down_while_it_is_read(loaded):
    dies = "CASE WHEN i < 200000 THEN 'x' ELSE CAST(pg_terminate_backend(pg_backend_pid()) AS text) END"
    loaded.source.sql(
        "ALTER TABLE src.s RENAME TO kept",
        f"CREATE VIEW src.s AS SELECT i AS id, {dies} AS v FROM generate_series(1, 300000) AS i",
    )
    assert "crm" in loaded.failure(2, "hub_s")
    assert loaded.rows(STORED) == [(1, "a")]
    loaded.source.sql("DROP VIEW src.s", "ALTER TABLE src.kept RENAME TO s")
    assert loaded.load(2) == {"hub_s": 1, "sat_s": 1}


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_the_warehouse_goes_down_midway(loaded):
    everyone = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
    loaded.models(VAULT, f'tables: {{t: {{sql: "{everyone}"}}, u: {{from: sat_s}}}}')
    results = loaded.attempt(2)
    assert [each.status for each in results.values()] == ["LOADED", "LOADED", "FAILED", "FAILED"]
    assert "'warehouse' says" in results["t"].message
    loaded.models(VAULT, "tables: {u: {from: sat_s}}")
    assert loaded.load(3) == {"hub_s": 0, "sat_s": 0, "u": 2}
    names = [name for name in loaded.names() if not name.startswith("hopcat_source_")]
    assert names == ["hopcat_journal", "hopcat_journal_load", "hopcat_state", "hub_s", "sat_s", "u"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE src.s DROP COLUMN v", "v"),
        ("ALTER TABLE src.s ALTER id TYPE text USING 'n' || id", "'n1'"),
        ("DROP TABLE src.s", "does not exist"),
    ],
)
def test_the_source_changes_shape_between_gate_and_load(loaded, change, cause):
    results = interrupted(loaded, Checked, lambda: loaded.source.sql(change))
    assert cause in results["hub_s"].message
    assert loaded.rows(STORED) == [(1, "a")]


def test_all_tables_see_one_moment_of_the_source(loaded):
    for event in update(load_group(open_project(loaded.home)), UpdateOptions(load_date=day(2))):
        if isinstance(event, TableDone):
            loaded.source.sql("INSERT INTO src.s SELECT max(id) + 1, 'late' FROM src.s")
    assert loaded.rows("SELECT count(*) FROM sat_s") == loaded.rows("SELECT count(*) FROM hub_s") == [(2,)]


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_the_disk_fills(loaded):
    loaded.source.sql("INSERT INTO src.s SELECT i, md5(CAST(i AS text)) FROM generate_series(3, 150000) AS i")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

    full = command(loaded, "update", preexec_fn=small_disk)
    output = full.communicate()[0]
    assert full.returncode == 1 and "File too large" in output and "Traceback" not in output
    assert loaded.rows(STORED) == [(1, "a")]
    assert command(loaded, "update").wait() == 0
    assert loaded.rows(f"SELECT count(*), count(DISTINCT id) FROM ({STORED})") == [(150000, 150000)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file has a writer")
def test_a_file_that_is_still_being_written_deletes_nothing(lab, hopcat, monkeypatch):
    write(lab.home, {"s.csv": "id,v\n1,a\n2,b\n"})
    hopcat(lab.home, "catalog", "discover", "--csv", lab.home / "s.csv", "--delivery-type", "FULL_SNAPSHOT")
    lab.models(VAULT.replace("source: s}", "source: s, track_status: true}"))
    lab.load(1)
    with (lab.home / "s.csv").open("w") as file:
        print("id,v\n1,a", file=file, flush=True)
        with monkeypatch.context() as patch:
            patch.setattr(source_file, "WRITER_SECONDS", 0)
            assert "still being written" in hopcat(lab.home, "update", exits=1)
        threading.Timer(0.5, lambda: (file.write("2,b\n3,c\n"), file.close())).start()
        assert lab.load(2) == {"hub_s": 1, "sat_s": 1, "sts_s": 1}


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_a_reader_of_the_duckdb_file_is_waited_for_and_named(loaded, hopcat, monkeypatch):
    path = loaded.warehouse.connection.database
    holds = f"import duckdb; c = duckdb.connect({path!r}, read_only=True); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", holds], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as reader:
        reader.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setenv("HOPCAT_LOCK_TIMEOUT", "0.2")
            assert f"PID {reader.pid}" in hopcat(loaded.home, "update", exits=1)
        threading.Timer(0.5, reader.kill).start()
        assert loaded.load(2)["sat_s"] == 1


def test_a_second_wave_names_the_one_it_waited_for(loaded, monkeypatch):
    monkeypatch.setenv("HOPCAT_LOCK_TIMEOUT", "0.2")
    outputs = []
    results = interrupted(loaded, Started, lambda: outputs.append(command(loaded, "update").communicate()[0]))
    assert f"process {os.getpid()} on" in outputs[0]
    assert results["sat_s"].rows_added == 1


def test_two_waves_and_a_harvest_start_at_once(lab):
    lab.table("s", "id integer, v text", [(i, "a") for i in range(500)])
    lab.models(VAULT)
    processes = [command(lab, name, "--json") for name in ("update", "update", "harvest")]
    first, second, harvested = (json.loads(each.communicate()[0]) for each in processes)
    assert sorted(each["tables"][1]["rows_added"] for each in (first, second)) == [0, 500]
    assert harvested["status"] == "SUCCESS"


def test_ops_is_down(loaded, hopcat):
    settings = loaded.home / "hopcat.yaml"
    settings.write_text(settings.read_text().replace("{crm:", "{ops: 'postgresql://127.0.0.1:1/ops', crm:"))
    for name in ("harvest", "update"):
        assert "Cannot connect to 'ops'" in hopcat(loaded.home, name, exits=1)
    assert loaded.rows(STORED) == [(1, "a")]
    hopcat(loaded.home, "gate")
