"""`hopcat run` and `hopcat demo`."""

import socket

import dagster as dg
import duckdb
import pytest
from sqlalchemy import Engine, event

from hopcat_dagster import build_definitions
from hopcat_dagster.instance import clear_orphans


def count(home, query):
    with duckdb.connect(home / "data/warehouse.duckdb") as warehouse:
        return warehouse.sql(query).fetchall()


def files(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_a_wave_repeats_without_new_rows_and_stops_at_drift(shop, home, hopcat, dialect):
    crm = shop(dialect=dialect)
    assert [each["rows_added"] for each in hopcat(home, "run", "--json")["tables"]] == [2, 2, 2, 2]
    catalog = files(home / "catalog")
    assert {each["rows_added"] for each in hopcat(home, "run", "--json")["tables"]} == {0}
    crm.sql("ALTER TABLE customer DROP COLUMN email", "INSERT INTO orders VALUES (12, 1)")
    assert [each["change_kind"] for each in hopcat(home, "harvest", "--json")["changes"]] == ["REMOVED"]
    assert "sat_customer (email)" in hopcat(home, "run", exits=1)
    assert count(home, "SELECT count(*) FROM hub_order") == [(2,)]
    assert files(home / "catalog") == catalog
    with dg.DagsterInstance.from_config(str(home / "data/dagster")) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["FAILURE", "SUCCESS", "SUCCESS"]
        failed = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.RUN_FAILURE)
        assert failed[0].dagster_event.job_failure_data.error.stack == []


def test_a_run_makes_no_engine_for_each_event(shop, home, hopcat):
    """It fails when Dagster no longer connects through the methods that `event_log.py` replaces."""

    def note(connection):
        engines.append(connection.engine)

    shop()
    hopcat(home, "run")
    engines = []
    event.listen(Engine, "engine_connect", note)
    try:
        hopcat(home, "run")
    finally:
        event.remove(Engine, "engine_connect", note)
    assert len(set(engines)) < len(engines) / 4


@pytest.mark.parametrize("command", ["run", "update", "harvest", "gate"])
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("hopcat.yaml", "vault.yaml", "volt.yaml", "there is no file"),
        (
            "vault.yaml",
            "attributes",
            "atributes",
            "vault.yaml:16: unknown key 'atributes'. Did you mean 'attributes'?",
        ),
        ("hopcat.yaml", "sqlite:///", "sqlite:///${NOT_SET}", "The variable NOT_SET is not set"),
        ("hopcat.yaml", "groups:", "tables: {sat_custmer: {}}\ngroups:", "Did you mean 'sat_customer'?"),
        ("vault.yaml", "source: customer", "source: custmer", "vault.yaml:15: unknown source 'custmer'"),
    ],
)
def test_a_wrong_project_gives_one_message_and_changes_nothing(
    shop, home, hopcat, command, file, old, new, message
):
    shop()
    (home / file).write_text((home / file).read_text().replace(old, new))
    before = files(home)
    output = hopcat(home, command, exits=2)
    assert message in output and output.count("\n") == 1
    assert files(home) == before


def test_a_wrong_option_is_an_error_document_under_json(shop, home, hopcat):
    shop()
    assert "--nope" in hopcat(home, "history", "--nope", "--json", exits=2)["error"]


def test_an_unreachable_database_is_one_finding_and_loads_nothing(shop, home, hopcat):
    crm = shop()
    (home / "hopcat.yaml").write_text(
        (home / "hopcat.yaml").read_text().replace(crm.url, "postgresql://127.0.0.1:1/x")
    )
    assert hopcat(home, "update", exits=1).count("Cannot connect to 'crm'") == 1
    assert not (home / "data/warehouse.duckdb").exists()


def test_runs_whose_process_died_are_cleared(tmp_path):
    import filelock

    instance = dg.DagsterInstance.ephemeral()
    for name in ("dead.lock", "alive.lock", "elsewhere.lock", ""):
        tags = {"hopcat/lock": name} if name else {}
        instance.add_run(dg.DagsterRun(name or "launched", status=dg.DagsterRunStatus.STARTED, tags=tags))
    (tmp_path / "dead.lock").touch()

    def failed():
        return {run.job_name for run in instance.get_runs() if run.is_failure}

    with filelock.FileLock(tmp_path / "alive.lock"):
        clear_orphans(instance, tmp_path)
        assert failed() == {"dead.lock"}
        clear_orphans(instance, tmp_path, launched_too=True)
        assert failed() == {"dead.lock", "launched"}


@pytest.mark.slow
def test_the_demo(home, hopcat):
    days = hopcat(home, "demo", ".", "--json")["days"]
    assert [day["passed"] for day in days] == [True, True, False, True, True]
    assert not any(table["rows_added"] for table in days[4]["tables"])
    forgotten = "SELECT count(*), count(name), count(email), count(phone), count(city) FROM dim_customer"
    assert count(home, f"{forgotten} WHERE customer_id = 'web:11'") == [(2, 0, 0, 0, 2)]
    assert count(home, "SELECT count(*) FROM hub_customer WHERE customer_id IN ('web:1', 'store:1')") == [
        (2,)
    ]
    held = {each["table"] for each in days[2]["tables"] if each["status"] == "HELD"}
    assert held == {"sat_customer", "customer_history", "dim_customer", "fct_sales"}
    lines = f"'{home}/data/sources/order_lines/*.parquet'"
    expected = count(home, f"SELECT count(*), sum(quantity * unit_price) FROM {lines}")
    assert (
        count(home, "SELECT count(*), sum(amount) FROM fct_sales WHERE customer_key * product_key > 0")
        == expected
    )
    assert "--fresh" in hopcat(home, "demo", ".", exits=2)


def test_a_broken_group_stops_only_its_own_runs(shop, home, hopcat):
    shop(more="  mail: {data_vault: [mail.yaml]}\n")
    (home / "mail.yaml").write_text("hubs: [")
    hopcat(home, "run", "sales")
    assert count(home, "SELECT count(*) FROM sat_customer") == [(2,)]
    assert "mail.yaml" in hopcat(home, "run", "mail", exits=2)
    with pytest.raises(dg.Failure, match=r"mail\.yaml"):
        build_definitions(home, skip_broken=True).resolve_job_def("mail_wave").execute_in_process(
            {"ops": {"hopcat": {"config": {"load_date": ""}}}}
        )


def test_dev_refuses_a_port_that_is_in_use(shop, home, hopcat):
    shop()
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "is in use" in hopcat(home, "dev", "--port", other.getsockname()[1], exits=1)
