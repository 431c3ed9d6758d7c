"""Hubs, links and reference tables."""

import hashlib
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from lab import day
from support import VAULT

UNKNOWN = "0" * 32


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def shop(lab, orders=((10, 1), (11, 3)), model=VAULT):
    lab.table(
        "customer",
        "customer_id integer PRIMARY KEY, name varchar(20), email text",
        [(1, "Ann", "a@x"), (2, "Bo", None)],
    )
    lab.table("orders", "order_id bigint PRIMARY KEY, customer_id integer", orders)
    lab.models(model)


def test_the_first_source_with_a_key_is_its_record_source(lab):
    shop(lab)
    assert lab.load(1) == {"hub_customer": 3, "hub_order": 2, "lnk_order_customer": 2, "sat_customer": 2}
    assert lab.rows("SELECT customer_id, * FROM hub_customer") == [
        (1, md5("1"), 1, "customer", day(1)),
        (2, md5("2"), 2, "customer", day(1)),
        (3, md5("3"), 3, "orders", day(1)),
    ]
    assert (md5(f"{md5('10')}||{md5('1')}"), md5("10"), md5("1"), "orders", day(1)) in lab.rows(
        "SELECT * FROM lnk_order_customer"
    )
    assert set(lab.load(1).values()) == set(lab.load(2).values()) == {0}
    own = ["hopcat_journal", "hopcat_journal_load", "hopcat_state"]
    assert [name for name in lab.names() if not name.startswith("hopcat_source")] == [
        *own,
        "hub_customer",
        "hub_order",
        "lnk_order_customer",
        "sat_customer",
    ]


def test_new_keys_at_an_old_load_date_are_refused(lab):
    shop(lab)
    lab.load(2)
    lab.fill("orders", [(12, 1)])
    for number in (1, 2):
        results = lab.attempt(number)
        assert "later load date" in results["hub_order"].message
        assert [each.status for each in results.values()] == ["LOADED", "FAILED", "SKIPPED", "LOADED"]
    assert lab.load(3)["hub_order"] == 1


def test_a_null_reference_points_at_the_unknown_row(lab):
    shop(lab, [(10, 1), (11, None), (12, None)])
    lab.load(1)
    lab.load(2)
    assert lab.rows("SELECT customer_id, record_source FROM hub_customer") == [
        (None, "UNKNOWN"),
        (1, "customer"),
        (2, "customer"),
    ]
    joined = """SELECT order_id, customer_hk FROM lnk_order_customer
        JOIN hub_order USING (order_hk) JOIN hub_customer USING (customer_hk)"""
    assert lab.rows(joined) == [(10, md5("1")), (11, UNKNOWN), (12, UNKNOWN)]


@pytest.mark.parametrize(
    ("policy", "linked", "customers", "reasons"),
    [
        ("infer", [md5("1"), md5("9"), UNKNOWN], ["INFERRED", "UNKNOWN", "customer", "customer"], []),
        ("sentinel", [md5("1"), UNKNOWN, UNKNOWN], ["UNKNOWN", "customer", "customer"], []),
        ("quarantine", [md5("1")], ["customer", "customer"], [("MISSING_PARENT", "9"), ("NULL_KEY", None)]),
    ],
)
def test_orphan_policies(lab, policy, linked, customers, reasons):
    shop(
        lab,
        [(10, 1), (11, 9), (12, None)],
        f"    orphans: {policy}" + VAULT.replace("[customer, orders]", "[customer]"),
    )
    lab.load(1)
    lab.load(2)
    rows = lab.rows("SELECT order_id, customer_hk FROM lnk_order_customer JOIN hub_order USING (order_hk)")
    assert [hash_ for _, hash_ in rows] == linked
    assert [name for (name,) in lab.rows("SELECT record_source FROM hub_customer")] == customers
    assert (lab.rows("SELECT reason, business_key FROM dv_orphan_quarantine") if reasons else []) == reasons


def test_unrelated_rows_do_not_become_versions_of_the_unknown_row(lab):
    lab.table("customer", "customer_id integer, name text, email text", [(None, "Ann", ""), (None, "Bo", "")])
    lab.table("orders", "order_id bigint, customer_id integer")
    lab.models("    orphans: sentinel" + VAULT)
    assert lab.load(1)["sat_customer"] == 0
    assert lab.rows("SELECT reason FROM dv_orphan_quarantine") == [("NULL_KEY",)] * 2


def test_the_fail_policy_shows_the_key(lab):
    shop(lab, [(11, 9)], "    orphans: fail" + VAULT.replace("[customer, orders]", "[customer]"))
    assert "(9), which hub_customer does not have" in lab.failure(1, "lnk_order_customer")


def test_roles_dependent_keys_and_a_link_satellite(lab):
    lab.table(
        "pay",
        "payer integer, payee integer, line integer, amount integer",
        [(1, 2, 1, 5), (1, 2, 2, 6), (2, 1, 1, 7)],
    )
    lab.models("""
        ghost_rows: [unknown, invalid]
        primary_keys: true
        foreign_keys: true
        load_cycle: cycle
        hubs: {hub_party: {key: id, sources: [{pay: payer}, {pay: payee}]}}
        links:
          lnk_pay:
            hubs: {payer: hub_party, payee: hub_party}
            dependent_keys: [line]
            sources: {pay: {payer: payer, payee: payee}}
        satellites: {sat_pay: {parent: lnk_pay, source: pay}}
    """)
    assert lab.load(1) == {"hub_party": 4, "lnk_pay": 5, "sat_pay": 3}
    lab.fill("pay", [(1, 2, 1, 8)])
    assert lab.load(2) == {"hub_party": 0, "lnk_pay": 0, "sat_pay": 1}
    assert lab.rows("""
        SELECT a.id, b.id, line, amount, s.cycle FROM sat_pay s JOIN lnk_pay l USING (pay_hk)
        JOIN hub_party a ON a.party_hk = payer_hk JOIN hub_party b ON b.party_hk = payee_hk
    """) == [(1, 2, 1, 5, 1), (1, 2, 1, 8, 2), (1, 2, 2, 6, 1), (2, 1, 1, 7, 1)]
    assert ("f" * 32,) * 3 in lab.rows("SELECT pay_hk, payer_hk, payee_hk FROM lnk_pay")
    if lab.dialect == "postgresql":
        assert lab.bag("SELECT contype FROM pg_constraint WHERE conrelid = 'lnk_pay'::regclass") == {
            ("p",): 1,
            ("f",): 2,
        }


def test_a_reference_table_follows_a_snapshot_but_not_an_empty_one(lab):
    lab.table(
        "country",
        "code varchar(2), name text",
        [("BE", "Belgium"), ("NL", "Holland")],
        delivery_type="FULL_SNAPSHOT",
    )
    model = "references: {ref_country: {key: code, sources: country}}"
    lab.models(model)
    lab.load(1)
    lab.load(2)
    assert lab.rows("SELECT code, load_date FROM ref_country") == [("BE", day(1)), ("NL", day(1))]
    lab.fill("country", [("NL", "Netherlands")] * 2)
    lab.load(3)
    lab.fill("country", [])
    assert "allow_empty" in lab.failure(4, "ref_country")
    assert lab.rows("SELECT code, name FROM ref_country") == [("NL", "Netherlands")]
    lab.models(model, config="tables: {ref_country: {allow_empty: true}}")
    lab.load(4)
    assert lab.rows("SELECT * FROM ref_country") == []


def test_a_reference_table_keeps_codes_that_a_source_of_changes_lacks(lab):
    lab.table("country", "code varchar(2), name text", [("BE", "Belgium"), ("NL", "Holland")])
    lab.models("references: {ref_country: {key: code, sources: country}}")
    lab.load(1)
    lab.fill("country", [("NL", "Netherlands")])
    lab.load(2)
    assert lab.rows("SELECT code, name FROM ref_country") == [("BE", "Belgium"), ("NL", "Netherlands")]
    lab.fill("country", [("NL", "a"), ("NL", "b")])
    assert "code = 'NL'" in lab.failure(3, "ref_country")


def test_only_sources_of_the_named_group_load(lab):
    shop(lab)
    lab.discover("orders", group="hourly")
    assert lab.load(1, source_group="hourly") == {"hub_customer": 2, "hub_order": 2, "lnk_order_customer": 2}


def test_values_are_stored_exactly(anywhere):
    lab = anywhere
    row = (
        4294967295,
        datetime(9999, 12, 31, 23, 59, 59, 999999),
        Decimal("0.000000000000000001"),
        0.1 + 0.2,
        date(1, 1, 1),
        "a'\"\\\n,ß",
        "",
        None,
        True,
    )
    columns = "u bigint, t timestamp, d decimal(38,18), f float8, y date, s text, e text, n text, b boolean"
    lab.table("odd", f"id integer, {columns}, g uuid, x bytea")
    lab.source.sql(
        f"INSERT INTO src.odd VALUES (1, 4294967295, '{row[1]}', {row[2]:f}, '{row[3]}', "
        f"'0001-01-01', 'a''\"\\\n,ß', '', NULL, TRUE, '{UUID(int=7)}', 'ab')"
    )
    lab.models(
        "hubs: {hub_odd: {key: id, sources: odd}}\nsatellites: {sat_odd: {parent: hub_odd, source: odd}}"
    )
    lab.load(1)
    assert lab.rows("SELECT u, t, d, f, y, s, e, n, b, g, x FROM sat_odd") == [(*row, UUID(int=7), b"ab")]
    assert lab.load(2)["sat_odd"] == 0


def test_a_foreign_key_with_a_null_part_points_at_nothing(lab):
    lab.table("store", "region text, number integer, PRIMARY KEY (region, number)", [("N", 1)])
    columns = "id integer, region text, number integer, FOREIGN KEY (region, number) REFERENCES src.store"
    lab.table("sale", columns, [(1, "N", 1), (2, "N", None), (3, None, 2)])
    lab.models("""
        hubs: {hub_store: {key: [region, number], sources: [store, sale]}, hub_sale: {key: id, sources: sale}}
        links: {lnk: {hubs: [hub_sale, hub_store], sources: sale}}
    """)
    lab.load(1)
    assert lab.rows("SELECT region, number FROM hub_store") == [(None, None), ("N", 1)]
    assert lab.bag("SELECT store_hk FROM lnk") == {(UNKNOWN,): 2, (md5("N||1"),): 1}


def test_an_inferred_key_has_the_number_of_its_run(lab):
    model = VAULT.replace("[customer, orders]", "[customer]") + "    orphans: infer\n    load_cycle: cycle\n"
    shop(lab, [(10, 1)], model)
    lab.load(1)
    lab.fill("orders", [(10, 1), (11, 3)])
    lab.load(2)
    assert lab.rows("SELECT customer_id, record_source, cycle FROM hub_customer") == [
        (1, "customer", 1),
        (2, "customer", 1),
        (3, "INFERRED", 2),
    ]


def test_a_source_indicator_may_be_a_variable(lab):
    shop(lab)
    lab.models(VAULT, config="variables: {SYSTEM: CRM}")
    lab.discover("customer", source_indicator="${SYSTEM}")
    contract = next(lab.home.rglob("orders.json"))  # as Hop writes it
    contract.write_text(contract.read_text().replace('Indicator": "orders"', 'Indicator": "${SYSTEM}-2"'))
    lab.load(1)
    assert lab.rows("SELECT DISTINCT record_source FROM hub_customer") == [("CRM",), ("CRM-2",)]
