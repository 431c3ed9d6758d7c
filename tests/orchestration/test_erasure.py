"""Personal data in Dagster: the tags, and the job `erase`."""

from lab import Lab
from planted import files_with, tables_with

from hopcat_core import open_project
from hopcat_dagster import build_definitions
from hopcat_dagster.instance import dagster_home, open_instance

PLANTED = "zq7planted"
VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"


def test_the_job_erases_a_value_from_the_tables_and_from_earlier_logs(home, database, hopcat):
    lab = Lab(home, database("duckdb"), database("duckdb"))
    lab.table("s", "id integer primary key, email text", [(1, PLANTED)])
    lab.models(VAULT, "tables: {t: {sql: 'SELECT CAST(email AS integer) AS n FROM sat_s'}}")
    hopcat(home, "run", exits=1)
    assert any(name.startswith("data/dagster/") for name in files_with(home, PLANTED))

    hopcat(
        home, "catalog", "set", "s", "--field", "email", "--personal", "--field-description", "To write to"
    )
    hopcat(home, "run", exits=1)
    definitions = build_definitions(home)
    tagged = {
        spec.key.path[-1]: spec for spec in definitions.resolve_all_asset_specs() if "personal" in spec.tags
    }
    assert tagged.keys() == {"s", "sat_s", "t"}
    columns = tagged["sat_s"].metadata["dagster/column_schema"].columns
    assert [column.name for column in columns if "personal" in column.tags] == ["email"]
    assert columns[1].description.startswith("To write to")

    config = {"ops": {"erase_keys": {"config": {"hub": "hub_s", "keys": ["1"]}}}}
    with open_instance(dagster_home(open_project(home))) as instance:
        assert definitions.resolve_job_def("erase").execute_in_process(config, instance).success
        assert all(instance.all_logs(run.run_id) for run in instance.get_runs())
    assert (tables_with(lab.warehouse, PLANTED), files_with(home, PLANTED)) == ([], [])
