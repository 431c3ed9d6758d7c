"""Assets, checks and jobs, run in this process."""

import re

import dagster as dg
import duckdb
import pytest
from orchestration.on_call import QUIET, OnCall, failure, key
from support import write

from hopcat_core.base.errors import ProjectError
from hopcat_core.definitions import Definition
from hopcat_dagster import (
    CatalogResource,
    DiscoveryResource,
    HopcatComponent,
    build_definitions,
    data_set_asset,
    data_set_check,
    dictionary_asset,
    discovery_asset,
)

TABLES = {"dv/hub_customer", "dv/hub_order", "dv/lnk_order_customer", "dv/sat_customer"}


def run(definitions, job="sales_wave", only=None, config=None, op="hopcat"):
    found = definitions.resolve_implicit_global_asset_job_def() if only else definitions.resolve_job_def(job)
    keys = only and list(map(key, only))
    run_config = QUIET | ({"ops": {op: {"config": config}}} if config else {})
    return found.execute_in_process(run_config, raise_on_error=False, asset_selection=keys)


def made(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        each.asset_key.to_user_string(): {k: v.value for k, v in each.metadata.items()} for each in events
    }


def checks(result):
    found = result.get_asset_check_evaluations()
    return {f"{c.asset_key.to_user_string()}:{c.check_name}": c.passed or c.severity.value for c in found}


def parents(definitions, asset):
    node = definitions.resolve_asset_graph().get(key(asset))
    return {each.to_user_string() for each in node.parent_keys}


def test_the_graph_is_built_from_files_alone(shop, home):
    shop("schedules: {harvest: '*/5 * * * *', wave: '0 5 * * *', time_zone: Europe/Oslo}")
    settings = (home / "hopcat.yaml").read_text()
    (home / "hopcat.yaml").write_text(settings.replace("sqlite:///", "postgresql://u:${UNSET}@127.0.0.1:1"))
    definitions = build_definitions(home)
    dg.Definitions.validate_loadable(definitions)
    assert parents(definitions, "contract/customer") == {"source/customer"}
    assert parents(definitions, "dv/sat_customer") == {"contract/customer", "dv/hub_customer"}
    assert parents(definitions, "sales/drift") == {"sales/harvest"}
    assert {
        (each.job_name, each.cron_schedule, each.execution_timezone) for each in definitions.schedules
    } == {
        ("sales_harvest", "*/5 * * * *", "Europe/Oslo"),
        ("sales_wave", "0 5 * * *", "Europe/Oslo"),
    }
    assert not (home / "data").exists()


def test_a_wave_shows_columns_rows_and_sql(shop, home, warehouse):
    rules = "quality: {sources: {customer: {not_null: name}}, targets: {sat_customer: {not_null: email}}}"
    shop(rules, warehouse=warehouse)
    result = run(build_definitions(home), config={"load_date": "2024-03-01"})
    assets = made(result)
    assert result.success
    assert set(assets) == {"contract/customer", "contract/orders", "sales/harvest", "sales/drift", *TABLES}
    satellite = assets["dv/sat_customer"]
    assert (satellite["dagster/row_count"], satellite["rows added"], satellite["load date"]) == (
        2,
        2,
        "2024-03-01 00:00:00",
    )
    assert re.search(r'INSERT INTO ("\w+"\.)?"sat_customer"', satellite["sql"])
    columns = {each.name: each.description for each in satellite["dagster/column_schema"].columns}
    assert columns["email"] == "From [customer.email](/assets/contract/customer)"
    assert checks(result) == {
        "contract/customer:schema_gate": True,
        "contract/orders:schema_gate": True,
        "contract/customer:quality": True,
        "dv/sat_customer:quality": "WARN",
    }


@pytest.mark.parametrize(("hold", "free"), [("wave", set()), ("affected", TABLES - {"dv/sat_customer"})])
def test_no_selection_loads_past_the_gate(shop, home, hold, free):
    shop(f"gate: {{hold: {hold}}}").sql("ALTER TABLE customer DROP COLUMN email")
    definitions = build_definitions(home)
    observed = run(definitions, "sales_harvest")
    assert observed.success and "email" in made(observed)["sales/drift"]["changes"]
    result = run(definitions)
    assert set(made(result)) & TABLES == free
    assert "customer.email" in failure(result)
    assert checks(result) == {"contract/customer:schema_gate": "ERROR", "contract/orders:schema_gate": True}
    assert {table for table in TABLES if run(definitions, only=[table]).success} == free


def test_bad_quality_stops_a_table_however_it_is_selected(shop, home):
    shop("quality: {sources: {customer: {not_null: email}}}")
    definitions = build_definitions(home)
    assert "customer.email" in failure(run(definitions, only=["dv/sat_customer"]))
    alone = run(definitions, only=["contract/customer"])
    assert alone.success
    assert checks(alone) == {
        "contract/customer:schema_gate": True,
        "contract/customer:content_gate": True,
        "contract/customer:quality": "ERROR",
    }


def test_the_repair_jobs_and_a_baseline(shop, home, hopcat):
    crm = shop()
    definitions = build_definitions(home)
    assert run(definitions, "sales_tag_version", config={"tag": "v1"}, op="tag_catalog").success
    crm.sql("ALTER TABLE customer RENAME COLUMN email TO mail")
    assert not run(definitions).success
    assert run(
        definitions, "sales_accept_drift", config={"renames": {"email": "mail"}}, op="accept_drift"
    ).success
    assert run(definitions).success
    assert (
        "email"
        in made(run(definitions, "sales_harvest", config={"baseline": "v1"}))["sales/drift"]["changes"]
    )
    assert "unknown" in failure(run(definitions, config={"baseline": "v2"}))


def test_two_groups_share_a_source_and_a_table(shop, home):
    shop(more="  mail-room: {data_vault: [mail.yaml]}\n")
    write(home, {"mail.yaml": """
        hubs: {hub_customer: {key: customer_id, external: true}}
        satellites:
          a-b: {parent: hub_customer, source: customer, attributes: fax}
          a_b: {parent: hub_customer, source: customer, attributes: {"<img src=x>": name}}
    """})  # fmt: skip
    definitions = build_definitions(home)
    everything = definitions.resolve_implicit_global_asset_job_def().execute_in_process(QUIET)
    assert set(made(everything)) >= {"dv/a_b", "dv/a_b_2", "mail_room/drift", *TABLES}
    assert set(made(run(definitions, "mail_room_wave"))) & TABLES == set()
    assert "<img" not in definitions.resolve_asset_graph().get(dg.AssetKey(["dv", "a_b_2"])).description


def test_in_someone_elses_code_location_with_swapped_resources(shop, home):
    crm, looks = shop(), []

    class Counting(DiscoveryResource):
        def discover(self, project, records):
            looks.append(sorted(each.name for each in records))
            return super().discover(project, records)

    @dg.asset
    def ingest():
        crm.sql("INSERT INTO customer VALUES (3, 'Cy', NULL, NULL)")

    @dg.asset(deps=[["dv", "hub_customer"]])
    def report():
        with duckdb.connect(home / "data/warehouse.duckdb") as warehouse:
            return warehouse.sql("SELECT count(*) FROM hub_customer").fetchall()[0][0]

    ours = build_definitions(home, upstream={"customer": "ingest"}, discovery=Counting())
    definitions = dg.Definitions.merge(ours, dg.Definitions(assets=[ingest, report]))
    result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(QUIET)
    assert result.output_for_node("report") == 3
    assert looks == [["customer", "orders"]]
    with pytest.raises(ProjectError, match="Did you mean 'customer'"):
        build_definitions(home, upstream={"custmer": "ingest"})


def test_the_component(shop, home):
    shop()
    component = HopcatComponent.from_attributes_dict(
        attributes={"project_dir": str(home), "upstream": {"orders": "raw/orders"}}
    )
    definitions = component.build_defs(dg.ComponentTree.for_test().load_context)
    assert parents(definitions, "contract/orders") == {"raw/orders"}


def test_factories(shop, home, hopcat):
    crm = shop()
    crm.sql("CREATE TABLE supplier (id integer)")
    write(home, {"dictionary.csv": "record_name,field_name,field_type\nplanned,id,Integer\n"})
    ours = [
        discovery_asset("suppliers", Definition(connection="crm"), tables=["supp*"]),
        dictionary_asset("dictionary", "dictionary.csv"),
        data_set_asset("golden", table="sat_customer"),
    ]
    golden = data_set_check("golden", "dv/sat_customer", ignore=["load_date"])
    definitions = dg.Definitions.merge(
        build_definitions(home), dg.Definitions(assets=ours, asset_checks=[golden])
    )
    hopcat(home, "update")
    assert run(definitions, only=["suppliers", "dictionary", "dataset/golden"]).success
    names = {record.name for record in CatalogResource(project_dir=str(home)).models().catalog.sources()}
    assert names == {"customer", "orders", "supplier", "planned"}
    assert checks(run(definitions, only=["dv/sat_customer"]))["dv/sat_customer:matches_golden"] is True
    crm.sql("UPDATE customer SET name = 'Anne' WHERE customer_id = 1")
    assert checks(run(definitions, only=["dv/sat_customer"]))["dv/sat_customer:matches_golden"] == "ERROR"


def test_the_accept_job_drops_a_field_in_use_only_when_told_to(shop, home):
    shop().sql("ALTER TABLE customer RENAME COLUMN email TO mail")
    definitions, catalog = build_definitions(home), CatalogResource(project_dir=str(home)).models().catalog
    run(definitions, "sales_harvest")
    assert "email still feeds sat_customer" in failure(run(definitions, "sales_accept_drift"))
    assert "email" in catalog.find("customer").layout.names
    assert run(
        definitions,
        "sales_accept_drift",
        config={"sources": ["customer"], "drops": ["email"]},
        op="accept_drift",
    ).success
    assert "email" not in catalog.find("customer").layout.names


def test_a_harvest_keeps_the_gate_check_true_and_leaves_other_checks_standing(shop, home):
    crm, instance = shop(), dg.DagsterInstance.ephemeral()
    job = build_definitions(home).resolve_job_def("sales_harvest")

    def harvest():
        result = job.execute_in_process(QUIET, instance)
        contracts = {asset for asset in made(result) if asset.startswith("contract/")}
        return contracts, checks(result)["contract/customer:schema_gate"]

    assert harvest() == ({"contract/customer", "contract/orders"}, True)
    crm.sql("ALTER TABLE customer DROP COLUMN email")
    assert harvest() == ({"contract/customer"}, "ERROR")
    assert harvest() == (set(), "ERROR")
    crm.sql("ALTER TABLE customer ADD COLUMN email text")
    assert harvest() == ({"contract/customer"}, True)


def test_checks_that_a_held_wave_never_reached_are_warnings(shop, home):
    shop("quality: {targets: {sat_customer: {not_null: name}}}").sql("ALTER TABLE customer DROP COLUMN email")
    assert checks(run(build_definitions(home)))["dv/sat_customer:quality"] == "WARN"


def test_a_column_links_to_all_that_it_comes_from_and_reaches_in_every_group(shop, home):
    marts = "  marts: {dimensional: [marts.yaml], data_vault: [vault.yaml]}\n"
    shop(more=marts + "  mail: {data_vault: [mail.yaml]}\n")
    copies = [f"copy_{number}" for number in range(10)]
    write(home, {
        "mail.yaml": "hubs: {hub_customer: {key: customer_id, external: true}}\nsatellites:\n" + "".join(
            f"  {name}: {{parent: hub_customer, source: customer, attributes: email}}\n" for name in copies
        ),
        "marts.yaml": """
            dimensions:
              dim_customer:
                sql: SELECT customer_id, lower(email) AS contact
                  FROM hub_customer JOIN sat_customer USING (customer_hk) WHERE name <> ''
                key: [customer_id]
                attributes: [contact]
        """,
    })  # fmt: skip
    graph = build_definitions(home).resolve_asset_graph()

    def links(asset, column):
        columns = graph.get(key(asset)).metadata["dagster/column_schema"].columns
        [note] = (known.description for known in columns if known.name == column)
        return {
            line.split()[0]: dict(re.findall(r"\[([^]]+)\]\(/assets/([^)]+)\)", line))
            for line in (note or "").split("\n\n")
            if line
        }

    source, satellite = {"customer.email": "contract/customer"}, {"sat_customer.email": "dv/sat_customer"}
    contact = {"dim_customer.contact": "dm/dim_customer"}
    mailed = {f"{name}.email": f"dv/{name}" for name in copies}
    assert links("contract/customer", "email") == {"Reaches": satellite | contact | mailed}
    assert links("dv/sat_customer", "email") == {"From": source, "Reaches": contact}
    assert links("dm/dim_customer", "contact") == {"From": satellite | source}
    assert links("contract/customer", "name")["Reaches"]["dim_customer (rows)"] == "dm/dim_customer"
    assert links("contract/customer", "fax") == {}


def test_descriptions_read_as_plain_text_in_the_asset_list(shop, home):
    shop()
    node = build_definitions(home).resolve_asset_graph().get(key("dv/sat_customer"))
    assert node.description == "Satellite of the model vault."
    assert node.metadata["lineage"].value.startswith("![lineage](data:image/svg+xml")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("wave: 'at five'", "`groups.sales.schedules`: `wave: at five` is not a cron expression"),
        ("harvest: '0 5 * * *', time_zone: Mars/Base", "`time_zone: Mars/Base` is unknown"),
    ],
)
def test_a_bad_schedule_is_named(shop, home, settings, message):
    shop(f"schedules: {{{settings}}}")
    with pytest.raises(ProjectError, match=re.escape(message)):
        build_definitions(home)


def test_a_step_lists_its_assets_no_more_often_for_more_results(shop, home, monkeypatch):
    """It fails when Dagster renames the method that `assets.py` wraps, or lists assets in another way."""
    from dagster._core.execution.context.system import StepExecutionContext

    shop()
    calls, listing = [], StepExecutionContext.get_output_asset_keys
    monkeypatch.setattr(
        StepExecutionContext, "get_output_asset_keys", lambda s: calls.append(1) or listing(s)
    )
    results = len(made(run(build_definitions(home))))
    with_patch = len(calls)
    monkeypatch.setattr("hopcat_dagster.assets._list_outputs_once", lambda context: None)
    assert run(build_definitions(home)).success
    assert with_patch <= 2 and len(calls) - with_patch >= results == 8


def test_verify_is_a_check_of_the_warehouse(shop, home, hopcat, warehouse):
    shop(warehouse=warehouse)
    hopcat(home, "update")
    dagster = OnCall(home)
    job = dagster.definitions.resolve_implicit_global_asset_job_def().get_subset(
        asset_selection=set(), asset_check_selection={dg.AssetCheckKey(key("sales/warehouse"), "verify")}
    )
    job.execute_in_process(QUIET, dagster.instance)
    assert dagster.colour("sales/warehouse:verify") == "green"
    warehouse.sql("DELETE FROM hub_order WHERE order_id = 10")
    job.execute_in_process(QUIET, dagster.instance)
    assert dagster.colour("sales/warehouse:verify") == "red"
    assert (
        "(/assets/dv/lnk_order_customer)"
        in dagster.check("sales/warehouse:verify").metadata["findings"].value
    )
