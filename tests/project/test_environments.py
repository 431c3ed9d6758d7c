"""One project, loaded into several warehouses."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest
from support import write
from two_groups import CONFIG, TwoGroups

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import ProjectError
from hopcat_core.project.environments import Environment
from hopcat_core.status import project_status

ENVIRONMENTS = """
environments:
  dev: {}
  prod: {connections: {CRM: "sqlite:///live.sqlite"}}
"""


@pytest.fixture
def shop(home, hopcat):
    shop = TwoGroups(home, hopcat)
    shutil.copy(home / "crm.sqlite", home / "live.sqlite")
    live(shop, "INSERT INTO customer VALUES (2, 'Bo', NULL, NULL)")
    write(home, {"hopcat.yaml": CONFIG + ENVIRONMENTS})
    return shop


def live(shop, statement):
    with closing(sqlite3.connect(shop.home / "live.sqlite")) as db:
        db.executescript(statement)


def callers(folder):
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as db:
        return [name for (name,) in db.execute("SELECT name FROM sat_caller ORDER BY 1").fetchall()]


def tracked(home):
    files = (path for path in home.rglob("*") if path.is_file() and not path.name.startswith(".lock"))
    return {
        path: path.read_bytes() for path in files if path.relative_to(home).parts[0] not in ("data", "work")
    }


def test_each_has_its_own_warehouse_and_history_however_it_is_named(shop, monkeypatch):
    shop("update", "care", "--env", "PROD")
    assert "HOPCAT_ENV" not in os.environ
    assert shop("--env", "dev", "history", "loads", "--json") == [] == shop("history", "loads", "--json")
    monkeypatch.setenv("HOPCAT_ENV", "dev")
    shop("update", "care")
    assert "shop (prod)" in shop("status", "--env", "prod")
    data = shop.home / "data/environments"
    assert (callers(data / "prod"), callers(data / "dev")) == (["Ann", "Bo"], ["Ann"])
    assert [path.name for path in (shop.home / "data").iterdir()] == ["environments"]


def test_a_wave_in_dagster_runs_in_the_environment(shop):
    shop("run", "care", "--env", "prod")
    assert [path.name for path in (shop.home / "data").iterdir()] == ["environments"]
    assert callers(shop.home / "data/environments/prod") == ["Ann", "Bo"]
    assert (shop.home / "data/environments/prod/dagster/dagster.yaml").exists()


def test_only_one_environment_writes_what_git_tracks(shop):
    shop.edit("hopcat.yaml", "prod: {", "prod: {publish: true, ")
    shop("update", "care", "--env", "prod")
    assert any(path.name == "sat_caller.json" for path in tracked(shop.home))
    shop.edit("care.yaml", "attributes: [name]", "attributes: [name, email]")
    before = tracked(shop.home)
    for option in (["--env", "dev"], []):
        assert shop("update", "care", "--json", *option)["published"]
        shop("harvest", "care", "--publish", *option)
    assert tracked(shop.home) == before

    def lineage_drift(name):
        report = shop("gate", "care", "--target-models", "--json", "--env", name)
        return [finding["kind"] for finding in report["findings"]]

    assert (lineage_drift("dev"), lineage_drift("prod")) == ([], ["LINEAGE_FIELD_ADDED"])


def test_a_suggested_command_runs_in_the_environment_that_it_is_for(shop):
    live(shop, "ALTER TABLE customer RENAME COLUMN email TO e_mail")
    assert "hopcat harvest sales --env prod && hopcat apply sales --env prod" in shop(
        "update", "sales", "--env", "prod", exits=1
    )
    for state in ("HELD", "READY"):
        table = project_status(open_project(shop.home, "prod")).groups["sales"].tables["sat_customer"]
        assert table.state == state
        shop.follow(table.fixes[0].command)
    assert project_status(open_project(shop.home, "prod")).groups["sales"].state == "OK"
    assert "`hopcat harvest --env dev`" in shop("history", "show", "--env", "dev", exits=2)


def test_a_plan_is_made_against_the_environment_and_writes_nothing(shop, tmp_path):
    shop("update", "care", "--env", "prod")
    shop.edit("care.yaml", "attributes: [name]", "attributes: [name, email]")
    before = tracked(shop.home)
    shop("plan", "care", "--env", "prod", "--report", tmp_path / "plan.md")
    assert "email" in (text := (tmp_path / "plan.md").read_text()) and "hub" not in text
    assert "hub_caller" in shop("plan", "care", "--env", "dev")
    assert tracked(shop.home) == before and not (shop.home / "data/environments/dev").exists()


def test_the_option_goes_before_the_others_and_outside_quotes():
    advice = Environment("prod").advice(
        "If hopcat is right: `hopcat update 'a --b' --confirm c`, not `hopcat.yaml`."
    )
    assert advice == "If hopcat is right: `hopcat update 'a --b' --env prod --confirm c`, not `hopcat.yaml`."
    assert Environment("prod").advice(advice) == advice


def test_where_a_variable_comes_from(home, monkeypatch):
    settings = """
        name: shop
        variables: {A: project, B: project, C: project, D: project, E: "in ${HOPCAT_ENV}"}
        environments: {prod: {variables: {A: prod, B: prod, C: prod}}}
        """
    write(
        home,
        {"hopcat.yaml": settings, ".env": "HOPCAT_ENV=prod\nC=common\nD=common", ".env.prod": "A=own\nB=own"},
    )
    monkeypatch.setenv("A", "process")
    assert list(map(open_project(home).variables.get, "ABCDE")) == [
        "process",
        "own",
        "prod",
        "common",
        "in prod",
    ]


EDW = "postgresql://u:${UNSET_PASSWORD}@localhost/edw"
SAME_EDW = {"url": "postgresql://v@127.0.0.1:5432/edw", "schema": "public"}
DEV_FILE = "duckdb:///data/environments/dev/warehouse.duckdb"


@pytest.mark.parametrize(
    ("top", "prod", "message"),
    [
        ({"warehouse": EDW}, {}, "and the project without --env would share a warehouse"),
        ({"warehouse": EDW}, {"warehouse": SAME_EDW}, "share a warehouse"),
        ({}, {"warehouse": DEV_FILE}, "'prod' and the environment 'dev' would share"),
        ({"ops": "sqlite:///data/ops.sqlite"}, {}, "would share their history"),
        ({}, {"crn": "sqlite:///live.sqlite"}, "Did you mean 'crm'"),
    ],
)  # fmt: skip
def test_sharing_is_refused(shop, top, prod, message):
    shop.edit(
        "hopcat.yaml", "connections:\n", "connections:\n" + "".join(f"  {k}: {v}\n" for k, v in top.items())
    )
    shop.edit("hopcat.yaml", '{CRM: "sqlite:///live.sqlite"}', json.dumps(prod))
    assert message in shop("update", "care", "--env", "prod", exits=2)
    assert not (shop.home / "data").exists()


def test_schemas_of_one_database_are_apart_unless_a_model_names_one(shop, database):
    edw = database("postgresql")
    shop.edit(
        "hopcat.yaml",
        "connections:\n",
        f"connections:\n  warehouse: {{url: '{edw.url}', schema: '${{HOPCAT_ENV}}'}}\n",
    )
    shop.edit("hopcat.yaml", "environments:", "default_environment: dev\nenvironments:")
    shop("update", "care")
    shop("update", "care", "--env", "prod")
    assert edw.sql(
        "SELECT (SELECT count(*) FROM dev.sat_caller), (SELECT count(*) FROM prod.sat_caller)"
    ) == [(1, 2)]
    shop.edit("care.yaml", "hubs:", "schema: desk\nhubs:")
    assert "would share the table hub_caller" in shop("update", "care", exits=2)
    shop.edit("care.yaml", "schema: desk", "schema: desk_${HOPCAT_ENV}")
    shop("update", "care")
    assert edw.sql("SELECT name FROM desk_dev.sat_caller") == [("Ann",)]


@pytest.mark.parametrize(
    ("settings", "name", "message"),
    [
        ("environments: {prod: {}}", "prd", "Did you mean 'prod'"),
        ("", "prod", "There are none yet"),
        ("environments: {prod: {}}\ndefault_environment: dev", None, "unknown environment 'dev'"),
        ("environments: {../x: {}}", None, "needs a name of letters"),
        ("environments: {a: {publish: true}, b: {publish: true}}", "a", "Keep `publish: true` on one"),
        ("variables: {HOPCAT_DAGSTER_HOME: d}\nenvironments: {a: {}}", "a", "would share Dagster's history"),
    ],
)
def test_wrong_settings_are_explained(home, settings, name, message):
    write(home, {"hopcat.yaml": f"name: shop\n{settings}"})
    with pytest.raises(ProjectError, match=message):
        open_project(home, name)


def test_a_hop_project_takes_each_environments_file(corpus_project):
    home = corpus_project("retail-example")
    local = json.loads((home / "environments/local-docker-postgres.json").read_text())
    local["variables"][0] |= {"name": "DB_HOST", "value": "edw.example"}
    settings = """
        default_environment: local
        environments:
          local: {environment: [environments/local-docker-postgres.json]}
          prod: {environment: [environments/prod.json], connections: {crm: "sqlite:///crm.sqlite"}}
        """
    write(home, {"hopcat.yaml": settings, "environments/prod.json": json.dumps(local)})
    prod = load_group(open_project(home, "prod")).project
    assert (prod.connection("Vault").host, prod.connection("CRM").dialect) == ("edw.example", "sqlite")
    assert open_project(home).connection("Vault").host == "localhost"
    write(
        home,
        {
            "hopcat.yaml": settings.replace(
                "prod.json]", "local-docker-postgres.json], variables: {DB_OPS_NAME: b}"
            )
        },
    )
    with pytest.raises(ProjectError, match="would share a warehouse"):
        load_group(open_project(home, "prod"))
