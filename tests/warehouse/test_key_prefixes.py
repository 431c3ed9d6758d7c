"""A hub that two systems feed says whether their keys mean the same things."""

import re
from hashlib import md5

import pytest
from lab import Lab
from support import write

from hopcat_core import load_group, open_project
from hopcat_core.definitions.discover import discover_tables
from hopcat_core.models.check import check_models

STAFF = """
    hubs:
      hub_staff: {key: staff_id, sources: [staff, {employee: employee_id}], %s}
"""
APART = "key_prefixes: {rental: r, trade: t, twin.staff_id: r}"
VAULT = """
      hub_sale: {key: sale_id, sources: sale}
    links:
      lnk_sale_staff: {hubs: [hub_sale, hub_staff], sources: {sale: {hub_staff: seller}}, orphans: infer}
      lnk_same:
        hubs: [{rental: hub_staff}, {trade: hub_staff}]
        sources: {twin: {rental: staff_id, trade: employee_id}}
    satellites:
      sat_staff: {parent: hub_staff, source: staff, track_status: true}
      sat_employee: {parent: hub_staff, source: employee}
      sat_sale: {parent: lnk_sale_staff, source: sale, attributes: amount}
"""
HISTORY = "scd2: {people: {satellites: [sat_staff, sat_employee]}}"
MART = """
    dimensions: {dim_staff: {from: people, key: staff_id, effective: valid_from, attributes: [name, title]}}
    facts: {fct: {%s, dimensions: {dim_staff: {dimension: dim_staff, key: seller}}, measures: amount}}
"""
PREFIXED_SALES = (
    """sql: "SELECT 't:' || CAST(seller AS varchar) AS seller, amount FROM {{ source('sale') }}\""""
)


class Firm:
    """The systems `rental` and `trade`, used through the command line."""

    def __init__(self, home, database, hopcat, warehouse):
        self.home, self._hopcat, self.warehouse, self.days = home, hopcat, warehouse, 0
        self.rental, self.trade = database("sqlite"), database("sqlite")
        self.rental.sql(
            "CREATE TABLE staff (staff_id integer PRIMARY KEY, name text)",
            "INSERT INTO staff VALUES (1, 'Ann'), (2, 'Bo')",
            "CREATE TABLE shelf (aisle text, place integer)",
            "INSERT INTO shelf VALUES (' a', 1), (NULL, 2), (NULL, NULL)",
        )
        self.trade.sql(
            "CREATE TABLE employee (employee_id integer PRIMARY KEY, title text)",
            "INSERT INTO employee VALUES (1, 'clerk')",
            "CREATE TABLE sale (sale_id integer PRIMARY KEY, seller integer, amount integer)",
            "INSERT INTO sale VALUES (10, 1, 5), (11, 7, 6), (12, NULL, 7)",
            "CREATE TABLE twin (staff_id integer, employee_id integer)",
            "INSERT INTO twin VALUES (2, 1)",
            "CREATE TABLE rack (aisle text, place integer)",
            "INSERT INTO rack VALUES ('A', 1), (NULL, 2)",
        )
        self.models()
        for name in ("rental", "trade"):
            self.run("catalog", "discover", "--connection", name, "--delivery-type", "FULL_SNAPSHOT")

    def models(self, dv="", bv="", dm="", more=""):
        layers = {"data_vault": dv, "business_vault": bv, "dimensional": dm}
        listed = ", ".join(f"{layer}: {layer}.yaml" for layer, text in layers.items() if text)
        urls = f"rental: '{self.rental.url}', trade: '{self.trade.url}', warehouse: '{self.warehouse.url}'"
        settings = f"name: firm\nconnections: {{{urls}}}\ngroups: {{all: {{{listed}}}, {more}}}"
        write(self.home, {"hopcat.yaml": settings} | {f"{name}.yaml": text for name, text in layers.items()})

    def run(self, *args, exits=0):
        return " ".join(self._hopcat(self.home, *args, exits=exits).split())

    def update(self, *args, exits=0):
        self.days += 1
        return self.run("update", *args, f"--load-date=2024-01-{self.days:02}", exits=exits)

    def rows(self, query):
        return sorted(self.warehouse.sql(query), key=repr)


@pytest.fixture(params=["duckdb", "postgresql"])
def firm(request, home, database, hopcat):
    return Firm(home, database, hopcat, database(request.param))


@pytest.fixture
def offline(home, database, hopcat):
    return Firm(home, database, hopcat, database("duckdb"))


def test_each_system_keeps_its_keys_in_every_layer(firm):
    firm.models(STAFF % APART + VAULT, HISTORY, MART % PREFIXED_SALES)
    firm.update()
    assert firm.rows("SELECT staff_id, staff_hk FROM hub_staff WHERE staff_id IS NOT NULL") == [
        (key, md5(key.encode()).hexdigest()) for key in ("r:1", "r:2", "t:1", "t:7")
    ]
    sold = "sat_sale JOIN lnk_sale_staff USING (sale_staff_hk) JOIN hub_staff USING (staff_hk)"
    assert firm.rows(f"SELECT amount, staff_id FROM {sold}") == [(5, "t:1"), (6, "t:7"), (7, None)]
    assert firm.rows(
        """SELECT a.staff_id, b.staff_id FROM lnk_same
        JOIN hub_staff a ON a.staff_hk = rental_hk JOIN hub_staff b ON b.staff_hk = trade_hk"""
    ) == [("r:2", "t:1")]
    assert firm.rows("SELECT amount, staff_id, name, title FROM fct JOIN dim_staff USING (staff_key)") == [
        (5, "t:1", None, "clerk"), (6, None, None, None), (7, None, None, None),
    ]  # fmt: skip

    firm.rental.sql("DELETE FROM staff WHERE staff_id = 1")
    firm.update()
    gone = "SELECT staff_id FROM sts_staff JOIN hub_staff USING (staff_hk) WHERE record_status = 'DELETED'"
    assert firm.rows(gone) == [("r:1",)]
    assert "no findings" in firm.run("verify", "--sources")


def test_a_key_of_several_parts_keeps_its_system_though_the_first_is_null(firm):
    firm.models("""
        hash: {trim: true, casing: upper}
        hubs:
          hub_a: {key: [aisle, place], sources: [shelf, rack], key_prefixes: {shelf: r, rack: t}}
          hub_b:
            key: spot
            sources: {shelf: [aisle, place], rack: [aisle, place]}
            key_prefixes: {shelf: x, rack: x}
    """)
    firm.update()
    assert firm.rows("SELECT aisle, place FROM hub_a") == [("r:^^", 2), ("r:a", 1), ("t:A", 1), ("t:^^", 2)]
    assert firm.rows("SELECT count(*), max(spot) FROM hub_b WHERE spot LIKE '%1'") == [(1, "x:a||1")]
    assert "no findings" in firm.run("verify", "--sources")


def test_a_second_system_joins_a_loaded_hub_and_the_first_keeps_its_hash_keys(firm):
    first = "satellites: {sat_staff: {parent: hub_staff, source: staff}}"
    firm.models(f"hubs: {{hub_staff: {{key: staff_id, sources: staff}}}}\n{first}")
    firm.update()
    before = firm.rows("SELECT * FROM sat_staff")
    firm.models(STAFF % "key_prefixes: {rental: r, trade: t}" + f"    {first}")
    assert "keys of staff with no prefix, and they now get the prefix 'r'" in firm.run("plan", exits=1)
    firm.models(STAFF % "key_prefixes: {rental: '', trade: t}" + f"    {first}")
    assert "--ddl convert" in firm.update(exits=1)
    firm.update("--ddl", "convert")
    assert firm.rows("SELECT staff_id FROM hub_staff") == [("1",), ("2",), ("t:1",)]
    assert firm.rows("SELECT * FROM sat_staff") == before
    firm.run("undo", "--yes")
    assert firm.rows("SELECT staff_id FROM hub_staff") == [("1",), ("2",)]

    firm.update()
    firm.models(STAFF % "same_keys: true" + f"    {first}")
    assert "keys of employee with the prefix 't', and they now get no prefix" in firm.update(exits=1)


def test_keys_that_were_merged_are_parted_only_by_starting_anew(offline):
    firm, mart = offline, MART.partition("    facts")[0]
    satellites = "    satellites:" + VAULT.partition("satellites:")[2].partition("      sat_sale")[0]
    firm.models(STAFF % "same_keys: true" + satellites, HISTORY, mart)
    firm.update()
    assert firm.rows("SELECT staff_id, name, title FROM people") == [(1, "Ann", "clerk"), (2, "Bo", None)]
    firm.models(STAFF % APART + satellites, HISTORY, mart)
    every_table = "hub_staff, sat_staff, sat_employee, sts_staff, people, dim_staff"
    assert f"drop or rename {every_table}" in firm.update("--ddl", "convert", exits=1)
    firm.warehouse.sql("DROP TABLE hub_staff")
    assert firm.update("--ddl", "convert", exits=1).count("with no prefix, and they now get") >= 3
    firm.warehouse.sql(*(f"DROP TABLE {name}" for name in every_table.split(", ")[1:-1]))
    assert "members with no prefix" in firm.update("--ddl", "convert", exits=1)
    firm.warehouse.sql("DROP TABLE dim_staff")
    firm.update()
    assert firm.rows("SELECT staff_id FROM dim_staff WHERE staff_key > 0") == [("r:1",), ("r:2",), ("t:1",)]


def test_a_key_without_a_prefix_cannot_pass_for_one_with(offline):
    offline.rental.sql("INSERT INTO shelf VALUES ('t:A', 1)")
    offline.models("hubs: {h: {key: aisle, sources: [shelf, rack], key_prefixes: {shelf: '', rack: t}}}")
    assert "shelf.aisle has no key prefix in h, and holds a key that starts" in offline.update(exits=1)


def test_a_system_that_feeds_the_hub_from_another_group_counts_too(offline):
    other = "hubs: {hub_staff: {key: staff_id, sources: {employee: employee_id}, %s}}"
    offline.models(
        "hubs: {hub_staff: {key: staff_id, sources: staff}}", more="other: {data_vault: other.yaml}"
    )
    write(offline.home, {"other.yaml": other % ""})
    offline.update("all")
    assert "has keys from rental, and would now get those of trade" in offline.update("other", exits=1)
    write(offline.home, {"other.yaml": other % "key_prefixes: {employee: new}"})
    offline.update("other", "--ddl", "convert")
    offline.update("all")
    assert offline.rows("SELECT staff_id FROM hub_staff") == [("1",), ("2",), ("new:1",)]


def test_the_model_check_says_what_is_wrong(offline):
    by_vault = 'sql: "SELECT staff_id AS seller, amount FROM sat_sale, hub_staff"'
    from_source = MART.replace("from: people", "source: employee").replace(
        "key: staff_id", "key: employee_id"
    )
    from_source = from_source.replace(", effective: valid_from", "").replace("name, ", "")
    offline.models(STAFF % "")
    refusal = offline.update(exits=1)
    assert "It gets keys from different systems: rental and trade" in refusal
    offline.models(STAFF % re.search("`(key_prefixes: .*?)`", refusal)[1])
    offline.update()
    assert offline.rows("SELECT staff_id FROM hub_staff") == [("employee:1",), ("staff:1",), ("staff:2",)]
    cases = [
        ("key_prefixes: {rental: r}", "", "does not say which system's keys employee.employee_id holds"),
        ("key_prefixes: {rentl: r}", "", "unknown connection or contract 'rentl'"),
        ("key_prefixes: {twin.staf_id: r}", "", "twin has an unknown field 'staf_id'"),
        ("key_prefixes: {rental: 'r:', trade: t}", "", "may have only letters"),
        ("key_prefixes: {rental: r, trade: R}", "", "differ only in case"),
        (f"{APART}, same_keys: true", "", "take out `same_keys`"),
        (f"{APART}, types: {{staff_id: integer}}", "", "A key with a prefix is text"),
        (APART, MART % "source: sale", "by sale.seller, which lacks the key prefix of hub_staff"),
        (APART, from_source % by_vault, "whose key is employee.employee_id, which lacks the key prefix"),
    ]
    for said, mart, expected in cases:
        offline.models(STAFF % said + VAULT, HISTORY, mart)
        is_readable = "lacks" in expected or "is text" in expected
        assert expected in offline.run("model", "check", exits=1 if is_readable else 2), said
    offline.models(STAFF % APART + VAULT, HISTORY, MART % by_vault)
    offline.run("model", "check")


@pytest.mark.parametrize("dialect", ["postgresql"])
def test_two_schemas_or_folders_are_two_systems_unless_a_foreign_key_joins_them(dialect, home, database):
    lab = Lab(home, database(dialect))
    lab.table("a", "id integer PRIMARY KEY")
    lab.table("b", "id integer")
    lab.source.sql(
        "CREATE SCHEMA other",
        "CREATE TABLE other.c (id integer)",
        "CREATE TABLE other.d (id integer REFERENCES src.a)",
    )
    discover_tables(open_project(home), "crm", schema="other")
    for name in "ef":
        lab.files({"1.csv": "id\n1\n"}, name)
    pairs = ["ab", "ac", "ad", "ae", "ef"]
    lab.models(f"hubs: {{{', '.join(f'{a}{b}: {{key: id, sources: [{a}, {b}]}}' for a, b in pairs)}}}")
    assert [problem.table for problem in check_models(load_group(open_project(home)))] == ["ac", "ae", "ef"]
