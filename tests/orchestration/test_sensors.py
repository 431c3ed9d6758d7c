"""Sensors, ticked by hand."""

from datetime import datetime

import msgspec
import pytest
from orchestration.on_call import OnCall, key
from servers import webhook

from hopcat_core.ops import loads, open_ops
from hopcat_core.status.webhook import Alert, Line
from hopcat_core.workspace import open_project

DROP, RESTORE = "ALTER TABLE customer DROP COLUMN {}", "ALTER TABLE customer ADD COLUMN {} text"


def test_new_and_cleared_drift_are_announced_once_each(shop, home, hopcat):
    crm, dagster = shop(), OnCall(home)

    def news(*statements):
        crm.sql("SELECT 1", *statements)
        hopcat(home, "harvest")
        dagster.reload()  # as after a restart: only the cursor lasts
        return [line for alert in dagster.alerts() for line in alert.lines]

    assert dagster.alerts() == [] == news()
    [first] = news(DROP.format("email"))
    assert "customer.email is gone" in first.text and "sat_customer" in first.text
    assert first.path == "/assets/contract/customer?view=checks&checkDetail=schema_gate"
    assert news() == []
    gone = [line.text for line in news("ALTER TABLE customer RENAME TO away")]
    assert "customer is gone" in gone[0] and not any("Cleared" in text for text in gone)
    back = [line.text for line in news("ALTER TABLE away RENAME TO customer")]
    assert len(back) == len(gone) and all(text.startswith("Cleared") and "email" not in text for text in back)
    assert [line.text for line in news(RESTORE.format("email"))] == ["Cleared: customer.email removed."]
    [again] = news(DROP.format("email"))
    assert "customer.email is gone" in again.text
    news(RESTORE.format("email"))
    crm.sql(DROP.format("fax"))
    hopcat(home, "harvest")
    hopcat(home, "apply", "--fields")
    assert dagster.alerts() == []  # accepted before anyone could be told


def test_an_alert_of_bad_quality_links_to_that_check(shop, home, hopcat):
    shop("quality: {sources: {customer: {not_null: email}}}")
    hopcat(home, "update", exits=1)
    [alert] = OnCall(home).alerts()
    assert [line.path for line in alert.lines] == [
        "/assets/contract/customer?view=checks&checkDetail=quality"
    ]


def announce(home, text):
    alert = msgspec.json.encode(Alert("shop", [Line(text)])).decode()
    return OnCall(home).launch("announce_drift", {"alert": alert}, "post_to_webhook")


def test_the_webhook_gets_plain_text_and_is_tried_again(shop, home, monkeypatch):
    shop(more="notify: {webhook: '${HOOK}'}")
    with webhook(failures=1) as (url, taken):
        monkeypatch.setenv("HOOK", url)
        result = announce(home, "<!channel> & more")
    assert taken == ["shop\n&lt;!channel&gt; &amp; more"]
    assert "hook-secret" not in repr(result.all_events)


def test_the_step_is_retried_after_as_long_as_the_webhook_asks(shop, home, monkeypatch):
    shop(more="notify: {webhook: '${HOOK}'}")
    monkeypatch.setattr("hopcat_core.status.webhook.MAX_WAIT", 0)
    with webhook(failures=1, retry_after=1) as (url, taken):
        monkeypatch.setenv("HOOK", url)
        result = announce(home, "news")
    retries = [event.event_specific_data for event in result.all_events if event.is_step_up_for_retry]
    assert [retry.seconds_to_wait for retry in retries] == [1] and taken == ["shop\nnews"]


@pytest.mark.parametrize("repair", ["revert", "accept", "acknowledge"])
def test_held_tables_catch_up_after_the_repair_and_not_before(shop, home, hopcat, repair):
    crm, dagster = shop(), OnCall(home)
    crm.sql(DROP.format("fax" if repair == "acknowledge" else "email"))
    assert not dagster.launch("sales_wave").success
    assert dagster.catch_ups() == []
    if repair == "revert":
        crm.sql(RESTORE.format("email"))
        hopcat(home, "harvest")
    elif repair == "accept":
        hopcat(home, "apply", "--fields")
        assert dagster.catch_ups() == []  # the model still reads the field
        (home / "vault.yaml").write_text((home / "vault.yaml").read_text().replace(", email", ""))
    else:
        hopcat(home, "gate", "--acknowledge", "customer.fax", "--comment", "unused")
    assert dagster.catch_ups() == ["sales_wave"]
    hopcat(home, "update")
    assert dagster.catch_ups() == []


def test_a_table_that_was_refused_alone_still_catches_up(shop, home):
    crm, dagster = shop("gate: {fail_on: warnings}"), OnCall(home)
    crm.sql(RESTORE.format("nickname"))
    assert not dagster.launch("sales_wave").success
    assert not dagster.materialize("dv/sat_customer").success
    assert dagster.catch_ups() == []
    assert dagster.launch("sales_accept_drift").success
    assert dagster.catch_ups() == ["sales_wave"]


def test_work_from_the_command_line_appears_in_history_once(shop, home, hopcat):
    shop()
    dagster = OnCall(home)
    assert dagster.tick().asset_events == []
    hopcat(home, "harvest")
    hopcat(home, "update", "--table", "hub_order")
    dagster.tick()
    assert dagster.metadata("dv/hub_order")["dagster/row_count"] == 2
    dagster.launch("sales_wave")
    dagster.tick()
    for asset in ("sales/harvest", "sales/drift", "dv/hub_order"):
        records = dagster.instance.fetch_materializations(key(asset), limit=9).records
        assert [bool(record.run_id) for record in records] == [True, False]
    assert dagster.tick().asset_events == []


def test_a_killed_run_does_not_keep_held_tables_waiting(shop, home, hopcat):
    shop().sql(DROP.format("fax"))
    hopcat(home, "update", exits=1)
    hopcat(home, "harvest")
    hopcat(home, "gate", "--acknowledge", "customer.fax", "--comment", "unused")
    dagster = OnCall(home)
    killed = dagster.instance.create_run_for_job(dagster.definitions.resolve_job_def("sales_tag_version"))
    with open_ops(open_project(home)) as ops:
        loads.start_load(ops, group="sales", load_date=datetime.now(), execution_id=killed.run_id)
    assert dagster.catch_ups() == []
    dagster.instance.report_run_failed(killed)
    assert dagster.catch_ups() == ["sales_wave"]
