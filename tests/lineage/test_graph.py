import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from bookshop import CONFIG, SOURCES, bookshop

from hopcat_core import load_group, open_project
from hopcat_core.catalog.stored import record_of
from hopcat_core.hop.lineage_records import lineage_records
from hopcat_core.lineage import Ref, build_lineage
from hopcat_core.lineage.picture import picture

CUSTOMER, ORDERS = "hop/books/sources/customer", "hop/books/sources/orders"


def reached(lineage, *what):
    return {each.name: (*each.columns, *["ROWS"] * each.rows) for each in lineage.impact(*what)}


@pytest.mark.parametrize(
    ("source", "field", "expected"),
    [
        (
            CUSTOMER,
            "NAME",
            {"sat_customer": ("name",), "customer_history": ("full_name",), "d_customer": ("full_name",)},
        ),
        (CUSTOMER, "email", {"sat_customer": ("email",), "customer_history": ("email",)}),
        (CUSTOMER, "fax", {}),
        (CUSTOMER, "added_today", {}),
        ("hop/books/sources/other", None, {}),
        (ORDERS, "amount", {"sat_order": ("amount",), "paid_orders": ("amount",), "f_sales": ("gross",)}),
        (
            ORDERS,
            "status",
            {"sat_order": ("status",), "paid_orders": ("status", "ROWS"), "f_sales": ("ROWS",)},
        ),
    ],
)
def test_impact(home, source, field, expected):
    assert reached(build_lineage(bookshop(home)), source, field) == expected


def test_a_business_key_reaches_all_that_is_joined_on_it(home):
    found = reached(build_lineage(bookshop(home)), CUSTOMER, "customer_id")
    assert set(found) == {
        "hub_customer",
        "lnk_order",
        "sat_customer",
        "customer_history",
        "d_customer",
        "f_sales",
    }
    assert found["lnk_order"] == ("customer_hk", "ROWS")
    assert found["f_sales"] == ("customer_key", "ROWS")


def test_a_whole_contract_reaches_every_table_made_from_it(home):
    models = bookshop(home)
    lineage = build_lineage(models)
    for key, record in models.sources.items():
        readers = models.with_downstream(t for t in models.tables if record.name in t.sources)
        assert [each.table for each in lineage.impact(key)] == [table.id for table in readers]


def test_types_are_worked_out_through_sql(home):
    models = bookshop(home)
    lineage = build_lineage(models)
    types = {c.name: str(c.type) for t in ("d_customer", "f_sales") for c in lineage.columns(models.table(t))}
    assert (types["full_name"], types["customer_id"]) == ("varchar(50)", "bigint")
    assert types["gross"].startswith("decimal")


def test_a_field_that_the_contract_lost_still_has_its_impact(home):
    columns = {name: type_ for name, type_ in SOURCES["customer"].items() if name != "city"}
    lineage = build_lineage(bookshop(home, sources=SOURCES | {"customer": columns}))
    assert reached(lineage, CUSTOMER, "city")["d_customer"] == ("city",)


@pytest.mark.parametrize("sql", ["select columns('a.*') from sat_order", "from sat_order ?? nonsense (("])
def test_sql_that_is_not_understood_is_assumed_to_use_everything(home, hopcat, sql):
    from bookshop import BUSINESS

    business = BUSINESS.split("    sql:")[0] + f"    sql: {json.dumps(sql)}\n"
    lineage = build_lineage(bookshop(home, {"business.yaml": business}))
    found = {each.name: each for each in lineage.impact(ORDERS, "status")}
    assert [each.assumed for each in found.values()] == [False, True, True]
    assert "gross" in found["f_sales"].columns
    assert "All that paid_orders reads is assumed to matter" in hopcat(home, "lineage", "f_sales.gross")


def test_sql_may_read_contracts_and_tables_outside_the_group(home):
    business = """
    tables:
      by_macro: {sql: "select fax from {{ source('customer') }}"}
      by_name: {sql: "select fax from customer", connection: crm}
      foreign: {sql: "select r.rate from finance.rates r"}
    """
    lineage = build_lineage(bookshop(home, {"business.yaml": business, "marts.yaml": "{}"}))
    assert reached(lineage, CUSTOMER, "fax") == {"by_macro": ("fax",), "by_name": ("fax",)}
    assert [lineage.label(e.source) for e in lineage.upstream(Ref("foreign", "rate"))] == [
        "finance.rates.rate"
    ]


def test_the_command_walks_both_ways(home, hopcat):
    bookshop(home)
    assert hopcat(home, "lineage", "customer_history.full_name").splitlines() == [
        "Upstream",
        "  customer_history.full_name",
        "  └─ sat_customer.name",
        "     └─ customer.name",
        "Downstream",
        "  customer_history.full_name",
        "  └─ d_customer.full_name",
    ]
    document = hopcat(home, "lineage", "customer.city", "--down", "--json")
    assert document["downstream"][-1]["to"] == {"table": "d_customer", "layer": "dm", "column": "city"}
    assert "Did you mean 'sat_customer.name'" in hopcat(home, "lineage", "sat_customer.nme", exits=2)


def test_a_vault_without_sql_does_not_import_sqlglot(home):
    bookshop(home, {"hopcat.yaml": CONFIG.split("    business_vault")[0]})
    code = (
        "import sys, hopcat_core as h, hopcat_core.lineage as l;"
        "l.build_lineage(h.load_group(h.open_project())); print('sqlglot' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=home, text=True) == "False\n"


def test_records_have_hops_shape_and_do_not_change_between_runs(home):
    def published():
        models = load_group(open_project(home))
        lineage = build_lineage(models)
        return {
            r.key: record_of(r) for model in models.models for r in lineage_records(models, lineage, model)
        }

    bookshop(home)
    first, second = published(), published()
    fields = json.loads(first["hop/books/lineage/bv/business/customer_history"].custom("fieldsJson"))
    (origin,) = next(each for each in fields if each["targetFieldName"] == "full_name")["contributions"]
    assert (origin["sourceKind"], origin["sourceFieldName"], origin["transform"]) == (
        "DV_TABLE",
        "name",
        "RENAME",
    )
    sources = json.loads(first["hop/books/lineage/dm/marts/f_sales"].custom("tableSourcesJson"))
    assert {"paid_orders", "lnk_order", "hub_customer"} <= {each["name"] for each in sources}
    assert first["hop/books/lineage/dv/vault/_snapshot"].custom("lineageTableCount") == "5"
    for key, record in first.items():
        if record.name == "_snapshot":
            a, b = (json.loads(each[key].custom("lineageSnapshotJson")) for each in (first, second))
            assert a | {"capturedAt": 0} == b | {"capturedAt": 0}
        else:
            assert record.custom_properties == second[key].custom_properties


def test_the_picture_keeps_names_as_text(home):
    business = 'tables: {"<img src=x>\\x01": {table: odd, from: sat_order}}'
    lineage = build_lineage(bookshop(home, {"business.yaml": business, "marts.yaml": "{}"}))
    texts = list(ElementTree.fromstring(picture(lineage, "sat_order")).itertext())
    assert {"orders", "hub_order", "sat_order", "<img src=x>\ufffd"} <= set(texts)


def test_retail_traces_an_address_to_its_dimension_and_through_a_composite_feed(corpus_project):
    lineage = build_lineage(load_group(open_project(corpus_project("retail-example"))))
    assert reached(lineage, "hop/retail-example/sources/E2E-customer-address", "address_line1") == {
        "sat_customer_address": ("address_line1",),
        "sat_customer": ("address_line1",),
        "customer_360_bv": ("cust_address",),
        "d_customer": ("cust_address",),
    }
    assert [each.name for each in lineage.nodes.values() if each.unresolved] == []
