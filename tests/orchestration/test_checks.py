"""Checks, the drift asset and timelines show the project's status, whatever changed it."""

from orchestration.on_call import OnCall, failure, key
from support import write

GATE = "contract/customer:schema_gate"
TABLES = ("dv/hub_customer", "dv/hub_order", "dv/lnk_order_customer", "dv/sat_customer")
MAIL = """
    hubs: {hub_contact: {key: customer_id, sources: [customer]}}
    satellites: {sat_contact: {parent: hub_contact, source: customer, attributes: fax}}
"""


def test_a_second_groups_wave_leaves_the_first_groups_findings_standing(shop, home):
    mail = "  mail: {data_vault: [mail.yaml], quality: {sources: {customer: {not_null: name}}}}\n"
    write(home, {"mail.yaml": MAIL})
    crm, dagster = shop("quality: {sources: {customer: {not_null: email}}}", mail), OnCall(home)
    assert not dagster.launch("sales_wave").success
    assert dagster.launch("mail_wave").success
    assert dagster.colour("contract/customer:quality") == "red"
    assert "customer.email" in dagster.check("contract/customer:quality").description

    crm.sql("ALTER TABLE customer DROP COLUMN email")
    dagster.launch("sales_wave")
    dagster.launch("mail_wave")
    shown = dagster.check(GATE).description
    assert dagster.colour(GATE) == "red" and "sat_customer" in shown and "Nothing reads" not in shown
    assert "take the field out of the models" in shown
    assert "sat_customer" in dagster.metadata("mail/drift")["changes"]
    assert "sat_customer" in failure(dagster.launch("mail_accept_drift"))


def test_all_is_green_as_soon_as_the_accept_job_ends(shop, home):
    crm, dagster = shop(), OnCall(home)
    crm.sql("ALTER TABLE customer ADD COLUMN nickname text")
    dagster.launch("sales_harvest")
    assert dagster.colour(GATE) == "amber"
    assert dagster.metadata("sales/drift")["change count"] == 1
    assert "| open |" in dagster.metadata("contract/customer")["drift timeline"]
    assert dagster.launch("sales_accept_drift").success
    assert dagster.colour(GATE) == "green"
    assert dagster.metadata("sales/drift")["change count"] == 0
    assert "| contract changed |" in dagster.metadata("contract/customer")["drift timeline"]
    assert dagster.tick().asset_events == []


def test_checks_follow_the_terminal_within_a_tick(shop, home, hopcat, warehouse):
    crm, dagster = shop("gate: {hold: affected}", warehouse=warehouse), OnCall(home)

    def colours(*command, exits=0):
        hopcat(home, *command, exits=exits)
        dagster.tick()
        assert dagster.tick().asset_events == []
        return [dagster.colour(name) for name in (GATE, "dv/sat_customer:status", "dv/hub_order:status")]

    assert colours("update") == ["green", "green", "green"]
    crm.sql("ALTER TABLE customer RENAME COLUMN email TO mail")
    assert colours("update", exits=1) == ["red", "red", "green"]
    assert dagster.metadata("sales/drift")["blocking"] == 1
    assert colours("harvest") == ["red", "red", "green"]
    assert colours("apply", "--rename", "email=mail") == ["green", "amber", "green"]
    assert colours("update") == ["green", "green", "green"]
    crm.sql("ALTER TABLE customer DROP COLUMN fax")
    assert colours("harvest")[0] == "red"
    assert colours("gate", "--acknowledge", "customer.fax", "--comment", "unused")[0] == "green"
    assert "| acknowledged |" in dagster.metadata("contract/customer")["drift timeline"]


def test_each_held_table_says_what_changed_why_it_is_held_and_what_to_do(shop, home):
    shop("gate: {hold: wave}").sql("ALTER TABLE customer DROP COLUMN email")
    dagster = OnCall(home)
    result = dagster.launch("sales_wave")
    for table in TABLES:
        shown = dagster.check(f"{table}:status").description
        assert dagster.colour(f"{table}:status") == "red"
        assert "customer.email is gone from the source" in shown and "/guess/sales_accept_drift/" in shown
        assert ("depends on it" in shown) == (table == "dv/sat_customer")
    text = failure(result)
    assert text.count("customer.email is gone from the source") == 1 and "MAPPING_BROKEN:" not in text
    assert 'launch sales_accept_drift with sources: ["customer"]' in text
    data = result.get_step_failure_events()[0].step_failure_data
    assert data.error_source.value == "USER_CODE_ERROR"  # of which the UI prints only the cause's stack
    assert (data.error.cause.stack, data.error.cause.cause, data.error.cause.context) == ([], None, None)


def test_no_asset_of_a_loaded_group_counts_as_missing(shop, home):
    shop()
    dagster = OnCall(home)
    dagster.launch("sales_wave")
    assets = dagster.definitions.resolve_asset_graph().get_all_asset_keys()
    assert key("source/customer") in assets
    assert all(map(dagster.instance.get_latest_materialization_event, assets))


def test_checks_that_a_dead_run_never_answered_are_shown_again(shop, home):
    shop()
    dagster = OnCall(home)
    dagster.launch("sales_harvest")
    job = dagster.definitions.resolve_job_def("sales_harvest")
    dead = dagster.instance.create_run_for_job(job)
    dagster.tick()
    assert dagster.colour(GATE) == "grey"
    dagster.instance.report_run_failed(dead)
    dagster.tick()
    assert dagster.colour(GATE) == "green"


def test_a_group_that_breaks_shows_why_and_leaves_the_other_alone(shop, home, hopcat):
    write(home, {"mail.yaml": MAIL})
    shop(more="  mail: {data_vault: [mail.yaml]}\n")
    dagster = OnCall(home)
    hopcat(home, "update", "sales")
    write(home, {"mail.yaml": "hubs: ["})
    dagster.tick()
    assert (dagster.colour("dv/sat_contact:status"), dagster.colour("dv/sat_customer:status")) == (
        "red",
        "green",
    )
    assert "mail.yaml" in dagster.check("dv/sat_contact:status").description
    assert dagster.catch_ups() == []


def test_checks_show_what_a_run_found_when_history_is_off(shop, home):
    rules = "quality: {history: false, sources: {customer: {not_null: email}}}"
    crm, dagster = shop(f"harvest: {{history: false}}, {rules}"), OnCall(home)
    dagster.launch("sales_wave")
    assert (dagster.colour(GATE), dagster.colour("contract/customer:quality")) == ("green", "red")
    crm.sql("ALTER TABLE customer DROP COLUMN email")
    dagster.launch("sales_harvest")
    dagster.tick()
    assert dagster.colour(GATE) == "red" and "customer.email" in dagster.metadata("sales/drift")["changes"]
