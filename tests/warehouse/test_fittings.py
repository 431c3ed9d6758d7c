"""Grants, indexes and comments are as the models say, through every rebuild and undo."""

import re
import uuid

import pytest
from lab import Lab
from msgspec import structs

from hopcat_core import load_group, open_project
from hopcat_core.catalog import open_catalog
from hopcat_core.models.check import check_models
from hopcat_core.undo import undo

VAULT = """
    hubs: {hub_c: {key: id, sources: c}, hub_city: {key: city, sources: c}}
    links: {lnk: {hubs: [hub_c, hub_city], sources: c, driving_hub: hub_c}}
    satellites: {sat_c: {parent: hub_c, source: c, track_status: true, %s}}
"""
BUSINESS = """
    scd2: {h: {satellites: {sat_c: [name, {town: city}]}}}
    current_views: {c_now: {hub: hub_c}}
    tables:
      v:
        materialize: view
        sql: WITH x AS (SELECT * FROM h) SELECT %s, town AS place, upper(town) AS loud FROM x
"""
MART = "dimensions: {dim_c: {from: h, key: id, effective: valid_from, attributes: [town]}}"
COLUMNS = "id integer PRIMARY KEY, name varchar(9), city text"
COMMENTS = {
    "duckdb": """SELECT table_name, column_name, comment FROM duckdb_columns() WHERE NOT internal
        UNION ALL SELECT table_name, '', comment FROM duckdb_tables()
        UNION ALL SELECT view_name, '', comment FROM duckdb_views() WHERE NOT internal""",
    "postgresql": """SELECT relname::text, coalesce(attname::text, ''), description FROM pg_description
        JOIN pg_class c ON c.oid = objoid AND relnamespace = 'public'::regnamespace
        LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid""",
    "trino": """SELECT table_name, column_name, comment FROM information_schema.columns
        WHERE table_schema = current_schema UNION ALL SELECT table_name, '', comment
        FROM system.metadata.table_comments
        WHERE catalog_name = current_catalog AND schema_name = current_schema""",
}
ODD = 'The buyer\'s \\ 100% "own"."name"; -- ø'


def describe(lab, description, **fields):
    catalog = open_catalog(open_project(lab.home))
    catalog.put([structs.replace(catalog.find("c"), description=description, field_descriptions=fields)])


def comments(lab):
    rows = lab.warehouse.sql(COMMENTS[lab.dialect])
    return {f"{table}.{column}".rstrip("."): text for table, column, text in rows if text}


def steps(lab, number):
    """Those of a plan, other than loading."""
    tables = lab.events(number, dry_run=True)[-1].tables
    return {
        t.table.name: words for t in tables if (words := [str(s) for s in t.steps if str(s) != "load it"])
    }


def test_descriptions_flow_from_the_contract_to_every_copy(lab):
    lab.table("c", COLUMNS, [(1, "Ann", "Oslo")], delivery_type="FULL_SNAPSHOT")
    describe(lab, "Customers", name=ODD, city="Home")
    lab.models(VAULT % "descriptions: {city: Billing}", BUSINESS % "name", MART)
    lab.load(1)
    expected = {"sat_c": "Customers", "hub_city.city": "Home"}
    expected |= dict.fromkeys(["sat_c.name", "h.name", "c_now.name", "v.name"], ODD)
    expected |= dict.fromkeys(["sat_c.city", "h.town", "c_now.city", "v.place", "dim_c.town"], "Billing")
    assert comments(lab) == expected
    assert steps(lab, 2) == {}

    lab.models(VAULT % "descriptions: {city: Billing}", BUSINESS % "name, id", MART)
    lab.load(2)
    undo(load_group(open_project(lab.home)))
    assert comments(lab) == expected

    describe(lab, "", name="Name")
    lab.models(VAULT % "", BUSINESS % "name", MART)
    assert steps(lab, 3)["sat_c"] == ["write 3 comments"]
    assert not any(lab.load(3).values())
    assert comments(lab) == dict.fromkeys(["sat_c.name", "h.name", "c_now.name", "v.name"], "Name")


@pytest.fixture(params=["postgresql"])
def server(request, home, database):
    """With a role of its own."""
    lab = Lab(home, database(request.param))
    lab.role = f"Hopcat test {uuid.uuid4().hex[:8]}"
    lab.warehouse.sql(f'CREATE ROLE "{lab.role}"')
    yield lab
    lab.warehouse.sql(f'DROP OWNED BY "{lab.role}"', f'DROP ROLE "{lab.role}"')


def readable(lab):
    query = f"""SELECT relname::text FROM pg_class
        WHERE relnamespace::regnamespace::text IN ('public', 'mart')
        AND relkind IN ('r', 'v') AND has_table_privilege('{lab.role}', oid, 'SELECT')"""
    return [name for (name,) in lab.rows(query)]


def indexes(lab, table):
    found = lab.rows(f"SELECT indexdef FROM pg_indexes WHERE tablename = '{table}'")
    return sorted(re.sub(r".*\(| text_pattern_ops|\)", "", text) for (text,) in found)


def test_grants_last_through_rebuilds_and_undo_and_go_with_the_model(server):
    lab, grants = server, f"grants: ['{server.role}']"
    lab.table("c", COLUMNS, [(1, "Ann", "Oslo")], delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT % "grants: nobody_at_all")
    assert "role nobody_at_all, which 'warehouse' does not have" in lab.failure(1, "sat_c")
    business = f"    {grants}{BUSINESS}".replace("scd2: {h: {", "scd2: {h: {grants: [], ")
    lab.models(VAULT % grants, business % "name", f"schema: mart\n{grants}\n{MART}")
    lab.load(2)
    granted = ["c_now", "dim_c", "sat_c", "sts_c", "v"]
    assert readable(lab) == granted
    assert lab.warehouse.sql(f'SET ROLE "{lab.role}"', "SELECT max(town) FROM mart.dim_c") == [("Oslo",)]

    lab.table(
        "c", COLUMNS.replace("9", "30"), [(1, "Annabella Maria", "Oslo")], delivery_type="FULL_SNAPSHOT"
    )
    lab.models(VAULT % grants, business % "id, name", f"schema: mart\n{grants}\n{MART}")
    lab.warehouse.sql("DROP TABLE mart.dim_c", f'REVOKE ALL ON sts_c FROM "{lab.role}"')
    lab.load(3)
    assert readable(lab) == granted
    lab.models(f"    {grants}{VAULT % ''}", business % "id, name")
    lab.load(4)
    for _ in range(2):
        undo(load_group(open_project(lab.home)))
    assert set(readable(lab)) >= {*granted, "hub_c", "eff_lnk"}

    lab.warehouse.sql(f'GRANT SELECT ON h TO "{lab.role}"')
    lab.models(VAULT % "", BUSINESS % "name", f"schema: mart\n{MART}")
    assert f"no longer let {lab.role} read it" in lab.failure(5, "hub_c", ddl="fail")
    lab.load(6)
    assert readable(lab) == ["h"]


def test_one_key_is_found_without_a_scan(server):
    lab = server
    lab.table("c", COLUMNS, delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT % "indexes: [name, [city, name]]", BUSINESS % "name", MART)
    lab.load(1)
    assert indexes(lab, "sat_c") == [] and steps(lab, 2) == {}
    long_key = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n)"
    lab.warehouse.sql(
        "INSERT INTO src.c SELECT n, n, n FROM generate_series(1, 3000) n",
        f"INSERT INTO src.c VALUES (0, '', {long_key})",
    )
    assert "index row" in lab.failure(2, "sat_c")  # no B-tree holds that city, but its hub's index does
    lab.models(VAULT % "indexes: [name, [c_hk, load_date]]", BUSINESS % "name", MART)
    lab.load(3)
    assert indexes(lab, "sat_c") == ["c_hk, load_date", "name"]
    for query in (
        "SELECT * FROM c_now WHERE id = 7",
        "SELECT * FROM hub_city JOIN lnk USING (city_hk) JOIN hub_c USING (c_hk) WHERE city = '7'",
        "SELECT * FROM hub_c JOIN eff_lnk USING (c_hk) WHERE id = 7",
        "SELECT * FROM h WHERE id = 7",
        "SELECT * FROM dim_c WHERE id = 7",
    ):
        assert "Seq Scan" not in str(lab.warehouse.sql("ANALYZE", f"EXPLAIN {query}")), query

    undo(load_group(open_project(lab.home)))
    lab.warehouse.sql("CREATE INDEX own ON sat_c (city) WHERE city = ''", "ALTER TABLE hub_c RENAME TO old")
    lab.models(VAULT % "indexes: load_date", BUSINESS % "name", MART)
    lab.load(4)
    assert indexes(lab, "hub_c") == indexes(lab, "old") == ["c_hk", "id"]
    assert indexes(lab, "sat_c") == ["c_hk", "city = ''::text", "load_date"]
    lab.models("    key_indexes: false" + VAULT % "", BUSINESS % "name", MART)
    assert steps(lab, 5)["hub_city"] in (
        ["drop the index on (city)", "drop the index on (city_hk)"],
        ["drop the index on (city_hk)", "drop the index on (city)"],
    )
    lab.load(5)
    assert indexes(lab, "hub_c") == [] and len(indexes(lab, "sat_c")) == 1


def test_a_column_that_is_not_there_is_named(home, database):
    lab = Lab(home, database("duckdb"))
    lab.table("c", COLUMNS, delivery_type="FULL_SNAPSHOT")
    view = BUSINESS.replace("materialize: view", "materialize: view\n        indexes: name")
    lab.models(VAULT % "indexes: nme, descriptions: {cty: x}", view % "name")
    assert [
        problem.message.partition(".")[0] for problem in check_models(load_group(open_project(home)))
    ] == [
        "Its `indexes` have an unknown column 'nme'",
        "Its `descriptions` have an unknown column 'cty'",
        "A view keeps no rows, so it cannot have `indexes`",
    ]
    lab.models(VAULT % "", "tables: {t: {sql: SELECT * FROM sat_c, indexes: nme}}")
    assert "unknown column 'nme'" in lab.failure(1, "t")
