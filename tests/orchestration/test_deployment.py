"""The configuration in deploy/: three processes, with all history and the warehouse in PostgreSQL."""

import os
import shutil
import signal
from contextlib import ExitStack, closing
from pathlib import Path

import dagster as dg
import pytest
import yaml
from servers import asset_keys, eventually, free_port, graphql, running, statuses

LAUNCH = """mutation {launchRun(executionParams: {selector: {
    repositoryLocationName: "hopcat", repositoryName: "__repository__",
    jobName: "sales_wave"}}) {__typename}}"""


@pytest.mark.slow
def test_a_wave_through_separate_processes_and_a_lost_host(shop, home, database, tmp_path, monkeypatch):
    shop()
    warehouse, ops, history = (database("postgresql") for _ in range(3))
    connections = f"connections:\n  warehouse: {warehouse.url}\n  ops: {ops.url}"
    (home / "hopcat.yaml").write_text((home / "hopcat.yaml").read_text().replace("connections:", connections))
    deploy = shutil.copytree(Path(__file__).parents[2] / "deploy", tmp_path / "deploy")
    settings = yaml.safe_load((deploy / "dagster.yaml").read_text())
    launcher, monitoring = settings["run_launcher"]["config"], settings["run_monitoring"]
    assert launcher["lost_after_seconds"] + 2 * monitoring["poll_interval_seconds"] <= 180
    launcher["lost_after_seconds"], monitoring["poll_interval_seconds"] = 12, 1
    (deploy / "dagster.yaml").write_text(yaml.safe_dump(settings))
    code, web, log = free_port(), free_port(), tmp_path / "log"
    for name, value in {
        "DAGSTER_HOME": deploy,
        "DAGSTER_POSTGRES_URL": history.url.replace("://", "+psycopg2://"),
        "HOPCAT_PROJECT": home,
        "HOPCAT_CODE_HOST": "127.0.0.1",
        "HOPCAT_CODE_PORT": code,
    }.items():
        monkeypatch.setenv(name, str(value))
    dg.DagsterInstance.from_config(
        str(deploy)
    ).dispose()  # creates its tables, as `dagster instance migrate` does
    serve_code = f"dagster api grpc -h 127.0.0.1 -p {code} -m hopcat_dagster.standalone -a defs"
    with ExitStack() as stack:
        host = stack.enter_context(running(*serve_code.split(), log=log, cwd=deploy))
        eventually(lambda: "Started Dagster code server" in log.read_text())
        for command in (("dagster-webserver", "-h", "127.0.0.1", "-p", web), ("dagster-daemon", "run")):
            stack.enter_context(running(*command, log=log, cwd=deploy))
        eventually(lambda: "dv/sat_customer" in asset_keys(web))
        assert graphql(web, LAUNCH) == {"launchRun": {"__typename": "LaunchRunSuccess"}}
        assert eventually(lambda: {"SUCCESS", "FAILURE"} & set(statuses(web, "sales_wave"))) == {"SUCCESS"}
        assert warehouse.sql("SELECT count(*) FROM sat_customer") == [(2,)]
        harvests = ops.sql("SELECT workflow_execution_id FROM schema_harvest_run")
        assert harvests == history.sql("SELECT run_id FROM runs")

        blocker = stack.enter_context(closing(ops.connection.connect(write=True)))
        blocker.cursor().execute("BEGIN; LOCK schema_harvest_run IN EXCLUSIVE MODE")  # the next run waits
        graphql(web, LAUNCH)
        graphql(web, LAUNCH)
        eventually(lambda: statuses(web, "sales_wave") == ["SUCCESS", "STARTED", "QUEUED"])
        os.killpg(host.pid, signal.SIGKILL)
        eventually(lambda: statuses(web, "sales_wave")[1] == "FAILURE", seconds=60)
        eventually(lambda: statuses(web, "sales_wave")[2] != "QUEUED")
    assert not (home / "data").exists()
