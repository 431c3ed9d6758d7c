"""Sensors, ticked by hand."""

from datetime import datetime

import dagster as dg
import pytest
from servers import webhook

from hopcat_core.ops import loads, open_ops
from hopcat_core.workspace import open_project
from hopcat_dagster import build_definitions

DROP, RESTORE = "ALTER TABLE customer DROP COLUMN {}", "ALTER TABLE customer ADD COLUMN {} text"


@pytest.fixture
def tick(home):
    """Each tick loads the definitions anew, as after a restart. Only the cursor lasts."""
    cursors = {}

    def evaluate(name):
        definitions = build_definitions(home)
        with dg.build_sensor_context(
            cursor=cursors.get(name), definitions=definitions, resources=definitions.resources
        ) as context:
            result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        cursors[name] = result.cursor
        return result

    return evaluate


def test_new_and_cleared_drift_are_announced_once_each(shop, home, hopcat, tick):
    crm = shop()

    def news(*statements, options=()):
        crm.sql("SELECT 1", *statements)
        hopcat(home, "harvest", *options)
        return [
            each.run_config["ops"]["post_to_webhook"]["config"]["text"]
            for each in tick("drift_sensor").run_requests
        ]

    assert tick("drift_sensor").run_requests == [] == news()
    [first] = news(DROP.format("email"))
    assert "New, blocking: customer.email removed" in first and "sat_customer (email)" in first
    assert news() == []
    [gone] = news("ALTER TABLE customer RENAME TO away")
    assert "customer is gone" in gone and "Cleared" not in gone
    [back] = news("ALTER TABLE away RENAME TO customer")
    assert "Cleared: customer is gone." in back and "email" not in back
    assert news(RESTORE.format("email")) == ["Drift in sales\nCleared: customer.email removed."]
    assert news(DROP.format("email")) == [first]
    crm.sql(DROP.format("fax"))
    hopcat(home, "harvest")
    hopcat(home, "apply", "--fields")
    assert tick("drift_sensor").run_requests == []  # accepted before anyone could be told


def test_the_webhook_gets_plain_text_and_is_tried_again(shop, home, monkeypatch):
    shop(more="notify: {webhook: '${HOOK}'}")
    with webhook(failures=1) as (url, taken):
        monkeypatch.setenv("HOOK", url)
        config = {"ops": {"post_to_webhook": {"config": {"text": "<!channel> & more"}}}}
        result = build_definitions(home).resolve_job_def("announce_drift").execute_in_process(config)
    assert taken == ["&lt;!channel&gt; &amp; more"]
    assert "hook-secret" not in repr(result.all_events)


@pytest.mark.parametrize("repair", ["revert", "accept", "acknowledge"])
def test_held_tables_catch_up_after_the_repair_and_not_before(shop, home, hopcat, tick, repair):
    crm = shop()
    crm.sql(DROP.format("fax" if repair == "acknowledge" else "email"))
    assert (
        not build_definitions(home)
        .resolve_job_def("sales_wave")
        .execute_in_process(raise_on_error=False)
        .success
    )
    assert tick("catch_up_sensor").run_requests == []
    if repair == "revert":
        crm.sql(RESTORE.format("email"))
        hopcat(home, "harvest")
    elif repair == "accept":
        hopcat(home, "apply", "--fields")
        assert tick("catch_up_sensor").run_requests == []  # the model still reads the field
        (home / "vault.yaml").write_text((home / "vault.yaml").read_text().replace(", email", ""))
    else:
        hopcat(home, "gate", "--acknowledge", "customer.fax", "--comment", "unused")
    assert [each.job_name for each in tick("catch_up_sensor").run_requests] == ["sales_wave"]
    hopcat(home, "update")
    assert tick("catch_up_sensor").run_requests == []


def test_work_from_the_command_line_appears_in_history_once(shop, home, hopcat, tick):
    shop()
    assert tick("command_line_sensor").asset_events == []
    hopcat(home, "harvest")
    hopcat(home, "update", "--table", "hub_order")
    build_definitions(home).resolve_job_def("sales_wave").execute_in_process()
    events = tick("command_line_sensor").asset_events
    assert [each.asset_key.to_user_string() for each in events] == [
        "sales/harvest",
        "sales/drift",
        "dv/hub_order",
    ]
    assert events[-1].metadata["dagster/row_count"].value == 2
    assert tick("command_line_sensor").asset_events == []


def test_a_killed_run_does_not_keep_held_tables_waiting(shop, home, hopcat):
    shop().sql(DROP.format("fax"))
    hopcat(home, "update", exits=1)
    hopcat(home, "harvest")
    hopcat(home, "gate", "--acknowledge", "customer.fax", "--comment", "unused")
    definitions, instance = build_definitions(home), dg.DagsterInstance.ephemeral()
    killed = instance.create_run_for_job(definitions.resolve_job_def("sales_tag_version"))
    with open_ops(open_project(home)) as ops:
        loads.start_load(ops, group="sales", load_date=datetime.now(), execution_id=killed.run_id)

    def requests():
        with dg.build_sensor_context(instance, definitions=definitions, resources=definitions.resources) as c:
            return len(definitions.resolve_sensor_def("catch_up_sensor").evaluate_tick(c).run_requests)

    assert requests() == 0
    instance.report_run_failed(killed)
    assert requests() == 1
