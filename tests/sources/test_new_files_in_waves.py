"""JSON and Excel sources from discovery to Dagster."""

import json

import dagster as dg
import openpyxl
import pytest
from sources.helpers import stored
from support import crm_project

from hopcat_core import open_project
from hopcat_core.base import progress
from hopcat_core.catalog import open_catalog
from hopcat_dagster import build_definitions


def save(path, *records):
    if path.suffix == ".json":
        path.write_text(json.dumps({"data": records}))
        return
    flat = [{"id": r["id"], **{f"to.{key}": value for key, value in r["to"].items()}} for r in records]
    book = openpyxl.Workbook()
    for line in (["People"], [], list(flat[0]), *(list(record.values()) for record in flat)):
        book.active.append(line)
    book.save(path)


@pytest.fixture(params=["json", "xlsx"])
def people(request, home, hopcat):
    """The path of each day's file, of which the first is there."""
    crm_project(home)
    (home / "people").mkdir()
    days = [home / f"people/2024-01-0{day}.{request.param}" for day in (1, 2, 3)]
    save(days[0], {"id": 1, "to": {"city": "Gent"}})
    hopcat(home, "catalog", "discover", "--file", home / "people", "--key=id", "--as-of=yyyy-MM-dd")
    hopcat(home, "model", "generate")
    return days


def test_it_loads_what_changed_drifts_and_has_lineage(home, hopcat, people):
    def rows_read():
        [source] = hopcat(home, "update", "--json")["sources"]
        return source["method"], source["rows_read"]

    assert (rows_read(), rows_read()) == (("files", 1), ("files", 0))
    save(people[1], {"id": 1, "to": {"city": "Köln"}})
    assert rows_read() == ("files", 1)
    history = stored(home, "SELECT day(load_date), to_city FROM sat_people")
    assert history == [(1, "Gent"), (2, "Köln")]
    assert "sat_people" in hopcat(home, "lineage", "people.to.city", "--down")
    save(people[2], {"id": 1, "to": {"town": "Köln"}})
    assert "to.city" in hopcat(home, "gate", exits=1)


def test_its_contract_is_stored_for_hop_and_survives_an_export(home, hopcat, people):
    before = open_catalog(open_project(home)).find("people")
    [path] = (home / "catalog").rglob("people.json")
    assert json.loads(path.read_text())["dvSource"]["sourceType"] == "PIPELINE"
    hopcat(home, "catalog", "export", home / "d.csv")
    path.unlink()
    hopcat(home, "catalog", "import", home / "d.csv")
    after = open_catalog(open_project(home)).find("people")
    assert (after.location, after.layout) == (before.location, before.layout)


@pytest.mark.slow
def test_it_is_an_asset_whose_long_read_shows_in_the_runs_log(home, people, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    definitions, instance = build_definitions(home), dg.DagsterInstance.ephemeral()
    [job] = (job for job in definitions.resolve_all_job_defs() if job.name.endswith("_wave"))
    done = job.execute_in_process(instance=instance)
    made = {event.asset_key.path[-1] for event in done.get_asset_materialization_events()}
    assert {"people", "sat_people"} <= made
    assert any("people: 1 row read" in entry.user_message for entry in instance.all_logs(done.run_id))
