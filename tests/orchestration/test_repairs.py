"""Each way out, taken by the link that a check offers, gives the right result."""

import pytest
from orchestration.on_call import OnCall, failure
from sources.helpers import login

from hopcat_dagster import CatalogResource

GATE, SATELLITE = "contract/customer:schema_gate", "dv/sat_customer:status"


def contract(home):
    return CatalogResource(project_dir=str(home)).models("sales").catalog.find("customer")


def rebuilt(columns):
    return (
        f"CREATE TABLE rebuilt ({columns})",
        "INSERT INTO rebuilt SELECT * FROM customer",
        "DROP TABLE customer",
        "ALTER TABLE rebuilt RENAME TO customer",
    )


def test_a_rename_is_offered_once_and_keeps_history(shop, home, hopcat, warehouse):
    crm, dagster = shop(warehouse=warehouse), OnCall(home)
    hopcat(home, "update")
    crm.sql("ALTER TABLE customer RENAME COLUMN email TO e_mail")
    hopcat(home, "update", exits=1)  # a look that is no harvest
    dagster.tick()
    assert dagster.check(GATE).metadata["fix"].value.count("--rename") == 1
    assert dagster.follow(GATE, "Accept the rename").success
    assert dagster.follow(SATELLITE, "Run the wave").success
    assert warehouse.sql("SELECT name, email FROM sat_customer ORDER BY 1") == [("Ann", "a@x"), ("Bo", None)]


def test_an_acknowledgement_needs_a_reason_and_keeps_the_contract(shop, home):
    shop().sql("ALTER TABLE customer DROP COLUMN fax")
    dagster = OnCall(home)
    dagster.launch("sales_wave")
    assert "Say in `comment` why" in failure(dagster.follow(GATE, "Acknowledge"))
    assert dagster.follow(GATE, "Acknowledge", comment="Nobody faxes.").success
    assert dagster.colour(GATE) == "green" and dagster.catch_ups() == ["sales_wave"]
    assert [known.comment for known in contract(home).acknowledgements] == ["Nobody faxes."]
    assert "fax" in contract(home).layout.names


def test_a_change_of_kind_needs_naming_and_is_converted_from_the_ui(shop, home, hopcat, warehouse):
    crm = shop(warehouse=warehouse)
    crm.sql("ALTER TABLE customer DROP email", "ALTER TABLE customer ADD email integer DEFAULT 7")
    hopcat(home, "harvest")
    hopcat(home, "apply", "--fields")
    hopcat(home, "update")
    crm.sql(*rebuilt("customer_id integer PRIMARY KEY, name varchar(20), fax text, email text"))
    crm.sql("UPDATE customer SET email = '007' WHERE name = 'Bo'")
    dagster, before = OnCall(home), contract(home)
    dagster.launch("sales_wave")
    assert "customer.email could rewrite history" in failure(dagster.launch("sales_accept_drift"))
    assert contract(home) == before
    assert dagster.follow(GATE, "Accept the change").success
    assert 'launch sales_wave with ddl: "convert"' in failure(dagster.launch("sales_wave"))
    assert dagster.follow(SATELLITE, "Convert").success
    stored = warehouse.sql("SELECT name, email FROM sat_customer ORDER BY name, load_date")
    assert stored == [("Ann", "7"), ("Bo", "7"), ("Bo", "007")]


def test_a_changed_key_needs_naming(shop, home):
    shop().sql(*rebuilt("customer_id integer, name varchar(20) PRIMARY KEY, email text, fax text"))
    dagster, before = OnCall(home), contract(home)
    dagster.launch("sales_harvest")
    assert "The primary key of customer changed" in failure(dagster.launch("sales_accept_drift"))
    assert contract(home) == before
    assert dagster.follow(GATE, "Accept the change").success
    assert contract(home).layout.primary_key == ("name",)


def test_the_accept_job_fails_when_a_source_was_unreachable(shop, home):
    crm, settings = shop(), home / "hopcat.yaml"
    settings.write_text(settings.read_text().replace(crm.url, f"{crm.url}.moved"))
    dagster = OnCall(home)
    assert dagster.launch("sales_harvest").success
    assert "could not look at customer, orders" in failure(dagster.launch("sales_accept_drift"))


def test_the_accept_job_never_writes_an_older_look_over_a_newer(shop, home):
    crm, dagster = shop(more="  same: {data_vault: [vault.yaml]}\n"), OnCall(home)
    dagster.launch("sales_harvest")
    crm.sql("ALTER TABLE customer ADD COLUMN nickname text")
    dagster.launch("same_harvest")
    assert dagster.launch("same_accept_drift").success and dagster.launch("sales_accept_drift").success
    assert "nickname" in contract(home).layout.names


def test_a_table_that_another_group_loaded_is_adopted_from_the_ui(shop, home, hopcat):
    shop()
    hopcat(home, "update")
    settings = home / "hopcat.yaml"
    (home / "moved.yaml").write_text((home / "vault.yaml").read_text())
    settings.write_text(settings.read_text() + "  other: {data_vault: [moved.yaml]}\n")
    hopcat(home, "update", "other", "--adopt", "sat_customer")
    dagster = OnCall(home)
    assert "launch sales_wave with adopt: " in failure(dagster.launch("sales_wave"))
    assert dagster.follow(SATELLITE, "Adopt").success
    assert dagster.colour(SATELLITE) == "green"


@pytest.mark.parametrize("allowed", [False, True])
def test_a_load_date_in_the_future_has_to_be_allowed(shop, home, allowed):
    shop()
    result = OnCall(home).launch("sales_wave", {"load_date": "2072-01-02", "allow_load_date": allowed})
    assert result.success == allowed == (home / "data/warehouse.duckdb").exists()
    assert allowed or "allow_load_date: true" in failure(result)


def test_a_delivery_that_deletes_too_much_is_confirmed_from_the_ui(shop, home, hopcat, warehouse):
    crm, model = shop(warehouse=warehouse), home / "vault.yaml"
    model.write_text(model.read_text().replace("[name, email]", "[name, email]\n    track_status: true"))
    hopcat(home, "catalog", "set", "customer", "--delivery-type", "FULL_SNAPSHOT")
    crm.sql(f"INSERT INTO customer (customer_id) VALUES {', '.join(f'({n})' for n in range(3, 51))}")
    hopcat(home, "update")
    crm.sql("DELETE FROM customer WHERE customer_id > 10")
    dagster, content = OnCall(home), "contract/customer:content_gate"
    assert 'launch sales_wave with confirm: ["customer"]' in failure(dagster.launch("sales_wave"))
    assert dagster.colour(content) == dagster.colour("dv/sts_customer:status") == "red"
    assert "40 of" in dagster.check(content).description and dagster.catch_ups() == []
    assert dagster.follow(content, "Confirm").success
    assert dagster.colour(content) == "green"
    assert warehouse.sql("SELECT count(*) FROM sts_customer WHERE record_status = 'DELETED'") == [(40,)]


def test_a_row_policy_is_accepted_from_the_ui(shop, home):
    crm, settings = shop(dialect="postgresql"), home / "hopcat.yaml"
    crm.sql(
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY", "CREATE POLICY low ON orders USING (order_id < 11)"
    )
    with login(crm, "SELECT ON ALL TABLES IN SCHEMA public") as reader:
        settings.write_text(settings.read_text().replace(crm.url, reader))
        dagster = OnCall(home)
        assert not dagster.launch("sales_wave").success
        assert dagster.follow("contract/orders:schema_gate", "Accept the row policy").success
        assert dagster.colour("contract/orders:schema_gate") == "green"
        assert dagster.catch_ups() == ["sales_wave"]


def test_a_possible_rename_is_dropped_only_when_told(shop, home):
    shop().sql("ALTER TABLE customer RENAME COLUMN email TO mail")
    dagster, named = OnCall(home), {"sources": ["customer"]}
    assert "`renames` or `drops`" in failure(dagster.launch("sales_accept_drift", named, "accept_drift"))
    assert dagster.launch("sales_accept_drift", named | {"drops": ["email"]}, "accept_drift").success
    assert contract(home).layout.names == ["customer_id", "name", "mail", "fax"]


def test_the_undo_job_takes_a_load_back_and_no_sensor_loads_it_again(shop, home, hopcat, warehouse):
    crm, dagster = shop(warehouse=warehouse), OnCall(home)
    hopcat(home, "update")
    crm.sql("INSERT INTO customer VALUES (3, 'Cy', NULL, NULL)")
    dagster.launch("sales_wave")
    assert dagster.launch("sales_undo", {"dry_run": True}, "undo").success
    assert warehouse.sql("SELECT count(*) FROM sat_customer") == [(3,)]
    assert dagster.launch("sales_undo").success
    assert warehouse.sql("SELECT count(*) FROM sat_customer") == [(2,)]
    assert dagster.metadata("dv/sat_customer")["dagster/row_count"] == 2
    assert dagster.colour(SATELLITE) == "amber" and dagster.catch_ups() == []
