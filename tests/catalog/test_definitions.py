import json
from contextlib import suppress
from importlib.resources import files

import jsonschema
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from msgspec.structs import replace
from open_data_contract_standard.model import OpenDataContractStandard
from sources.helpers import look, rows, types_of
from support import crm_project, project_with, write

from hopcat_core import open_project
from hopcat_core.base.errors import HopcatError, ProjectError, SourceGone
from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Acknowledgement, QualityBinding, open_catalog
from hopcat_core.catalog.stored import record_of
from hopcat_core.definitions import Definition, OutputOptions, accepted, discover_tables, write_definitions
from hopcat_core.definitions.exchange import export_file, import_file

HEADER = "record_name,field_name,field_type,field_length\n"
EXAMPLE = f"""{HEADER}customer,customer_id,Integer,9
customer,name,String,100
order,order_id,Integer,9
order,amount,Number,12
"""
STREAM = {"record_key": "r", "name": "r", "field_name": "f", "field_type": "t"}


@pytest.fixture
def db(database):
    db = database("sqlite")
    db.sql(
        "CREATE TABLE customer (id integer PRIMARY KEY, name varchar(9), [=1+1] geography, no text)",
        "CREATE TABLE orders (id integer PRIMARY KEY, buyer integer NOT NULL REFERENCES customer)",
        "INSERT INTO customer (id, name) VALUES (1, 'Ann')",
    )
    return db


@pytest.fixture
def project(home, db):
    return crm_project(home, db.url)


def stored(project):
    return {record.name: record for record in open_catalog(project).records()}


def test_the_example_stream(home, project, hopcat):
    write(home, {"d.csv": EXAMPLE})
    status = hopcat(home, "catalog", "import", "d.csv", "--json")
    assert [
        (row["catalog_name"], row["field_count"], row["written_to_catalog"], row["field_name"])
        for row in status
    ] == [
        ("customer", 2, True, "customer_id"),
        ("order", 2, True, "order_id"),
    ]
    fields = hopcat(home, "catalog", "show", "order", "--json")["dvSource"]["fields"]
    assert [
        (f["name"], f["hopType"], f["sourceDataType"], f["length"], f["inputOptions"]) for f in fields
    ] == [
        ("order_id", 5, "Integer", "9", None),
        ("amount", 1, "Number", "12", None),
    ]


def test_the_migration_example_from_excel(home, project, hopcat):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet()
    for row in (
        ["Our dictionary"],
        ["namespace", "Name", "record_key", "Field name", "field_type", "field_length", "field_precision",
         "pk_position", "format", "decimal_symbol", "database_connection", "schema", "table",
         "delivery_type"],
        ["hop/x", "a", 1, "id", "integer", 9, 0, 1, None, None, "crm", "s", "t", "Full snapshot"],
        ["ignored", "ignored", 1, "price", "Number", 9.0, 2, 0, "0.00", ","],
        [None, "b", 2, "id", "varchar", 5],
    ):  # fmt: skip
        page.append(row)
    book.save(home / "d.xlsx")
    hopcat(
        home,
        "catalog",
        "import",
        "d.xlsx",
        "--connection",
        "other",
        "--group",
        "G",
        "--source-indicator",
        "CRM",
    )
    a, b = stored(project)["a"], stored(project)["b"]
    assert (a.key, a.is_snapshot, a.source_group, a.indicator) == ("hop/x/a", True, "G", "CRM")
    assert (a.table.connection, a.table.table, a.layout.primary_key) == (
        "crm",
        "t",
        ("id",),
    )
    assert (a.formats[a.layout.names[1]].format, a.formats[a.layout.names[1]].decimal_symbol) == ("0.00", ",")
    assert (b.key, b.is_snapshot, b.table.connection) == (
        "hop/shop/sources/b",
        False,
        "other",
    )
    assert types_of(b) == {"id": "varchar(5)"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("order,,String,1", "field name is empty"),
        (",x,String,1", "has no name"),
        ("order,x,Strng,1", "Did you mean 'String'"),
        ("order,AMOUNT,String,1", "repeated"),
        ("order,x,String,long", "not a whole number"),
        ("order,x,String,1,2", "more cells"),
        ("customer,x,String,1", "unsorted"),
        ("Order,x,String,1", "another spelling"),
    ],
)
def test_a_bad_row_gives_its_line_and_writes_nothing(home, project, hopcat, row, message):
    write(home, {"d.csv": f"{EXAMPLE}\n{row}\n"})
    output = hopcat(home, "catalog", "import", "d.csv", exits=2)
    assert "d.csv:7: " in output and message in output
    assert stored(project) == {}


@pytest.mark.parametrize("form", [list, pd.DataFrame, pa.Table.from_pylist])
def test_stream_options(project, form, monkeypatch):
    monkeypatch.setenv("SPACE", "hop/v")
    data = form([{"r": r, "f": f, "t": "String"} for r, f in ("ax", "by", "az")])
    options = {
        "columns": STREAM,
        "last_group_wins": True,
        "fixed": Definition(namespace="${SPACE}", record_type="view"),
    }
    status = write_definitions(
        project, OutputOptions(**options, write=False, status_names={"field_count": "n"}), data
    )
    assert [(row["f"], row["n"], row["written_to_catalog"]) for row in status] == [
        (f, 1, False) for f in "xyz"
    ]
    assert stored(project) == {}
    write_definitions(project, OutputOptions(**options), data)
    a = stored(project)["a"]
    assert (
        a.key,
        a.record_type,
        record_of(a).dv_source,
        [f.name for f in record_of(a).physical_table.fields],
    ) == (
        "hop/v/a",
        "VIEW",
        None,
        ["z"],
    )
    ungrouped = OutputOptions(columns={"field_name": "f", "field_type": "t"}, fixed=Definition(name="all"))
    assert [row["field_count"] for row in write_definitions(project, ungrouped, data)] == [3]
    with pytest.raises(ProjectError, match="Row 1: unknown delivery type 'x'"):
        write_definitions(project, OutputOptions(columns=STREAM | {"delivery_type": "f"}), data)


def test_fixed_and_per_row_discovery(project):
    fixed = Definition(name="c", connection="crm", table="customer", delivery_type="FULL_SNAPSHOT")
    assert write_definitions(project, OutputOptions(fixed=fixed)) == [
        {
            "field_count": 4,
            "written_to_catalog": True,
            "catalog_namespace": "hop/shop/sources",
            "catalog_name": "c",
        }
    ]
    each = {"fixed": Definition(connection="crm"), "columns": {"name": "t", "table": "t"}}
    data = [{"t": "orders"}, {"t": "nope"}]
    with pytest.raises(SourceGone):
        write_definitions(project, OutputOptions(**each), data)
    assert list(stored(project)) == ["c"]
    status = write_definitions(project, OutputOptions(**each, fail_on_no_fields=False), data)
    assert [(row["t"], row["field_count"], row["written_to_catalog"]) for row in status] == [
        ("orders", 2, True),
        ("nope", 0, False),
    ]


def test_rediscovery_keeps_what_it_did_not_discover(home, project, db, hopcat):
    [record] = discover_tables(
        project, "crm", tables=["cust*"], settings=Definition(name="CRM-c", delivery_type="Full snapshot")
    )
    record = replace(
        record, description="d", tags=("mine",), quality_rules=(QualityBinding(rule_id="r"),),
        acknowledgements=(Acknowledgement(issue_id="i"),), field_descriptions={"name": "Who"},
    )  # fmt: skip
    db.sql("ALTER TABLE customer RENAME name TO full_name")
    open_catalog(project).put(
        [record := accepted(record, look(project, record).layout, {"name": "full_name"})]
    )
    assert discover_tables(project, "crm", tables=["customer"]) == [record]

    db.sql("ALTER TABLE customer ADD name date", "ALTER TABLE customer DROP no")
    [change] = hopcat(home, "catalog", "refresh", "--json")
    assert (change["added"], change["removed"]) == (["name_new"], ["no"])
    new = stored(project)["CRM-c"]
    assert (new.description, new.tags, new.is_snapshot, new.field_descriptions["name"]) == (
        "d",
        ("mine",),
        True,
        "Who",
    )
    assert (new.quality_rules, new.acknowledgements) == (
        record.quality_rules,
        record.acknowledgements,
    )
    assert rows(project, new, ["name", "name_new"]) == [("Ann", None)]
    db.sql("DROP TABLE customer")
    hopcat(home, "catalog", "refresh", exits=1)
    assert stored(project)["CRM-c"] == new


def test_two_sources_do_not_take_one_name(home, project, db, hopcat):
    write(home, {"a/orders.csv": "x\n1\n", "b/orders.csv": "y\n1\n"})
    hopcat(home, "catalog", "discover", "--csv", "a/orders.csv")
    before = stored(project)
    assert before["orders"].files.folder == "${PROJECT_HOME}/a"
    for other in (["--csv", "b/orders.csv"], ["--connection", "crm"]):
        assert "needs another name" in hopcat(home, "catalog", "discover", *other, exits=2)
    assert stored(project) == before
    hopcat(home, "catalog", "discover", "--connection", "crm", "--prefix", "crm_")
    assert [row["name"] for row in hopcat(home, "catalog", "list", "--json")] == [
        "crm_customer",
        "crm_orders",
        "orders",
    ]
    assert hopcat(home, "catalog", "read", "orders", "--json") == [{"x": 1}]
    hopcat(home, "catalog", "discover", "--connection", "crm", "--table", "customer", "--name", "orders")
    assert rows(project, stored(project)["orders"], ["name"]) == [("Ann",)]


def test_named_catalogs_and_tags(home, db, hopcat):
    write(home, {
        "hopcat.yaml": f"""
            name: shop
            connections: {{crm: '{db.url}'}}
            catalogs: {{main: catalog, test: elsewhere}}
            groups: {{sales: {{data_vault: [v.yaml], catalog: test}}}}""",
        "v.yaml": "hubs: {hub_customer: {key: [id], sources: [customer]}}",
    })  # fmt: skip
    hopcat(home, "catalog", "discover", "--connection", "crm", "--catalog", "test")
    assert hopcat(home, "catalog", "list", "--json") == []
    hopcat(home, "catalog", "tag", "v1")
    assert "v1" in hopcat(home, "catalog", "versions", "--catalog", "test")
    assert [
        r["name"] for r in hopcat(home, "catalog", "list", "--catalog", "test", "--tag", "v1", "--json")
    ] == ["customer"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "yaml"])
def test_export_then_import_gives_the_same_catalog(project, corpus, tmp_path, suffix):
    records = discover_tables(project, "crm")
    for name in ("integration-tests", "retail-example")[: 1 if suffix == "xlsx" else 2]:
        records += [
            each for each in open_catalog(open_project(corpus / name)).records() if each.layout.columns
        ]
    export_file(project, records, path := tmp_path / f"out.{suffix}")
    other = project_with(tmp_path / "other", {"hopcat.yaml": "name: other"})
    import_file(other, path, OutputOptions())
    current = [replace(record_of(one), row_meta_xml=UNSET) for one in records]  # Hop only reads that
    assert list(map(record_of, open_catalog(other).records())) == sorted(current, key=lambda each: each.key)
    if suffix == "csv":
        assert ",=1+1" not in path.read_text()
    if suffix == "xlsx":
        assert {
            cell.data_type for row in openpyxl.load_workbook(path).active for cell in row if cell.value
        } == {"s"}


def test_odcs_is_valid_and_others_documents_import(home, project, hopcat):
    discover_tables(project, "crm")
    hopcat(home, "catalog", "export", home / "out.yaml")
    model = OpenDataContractStandard.from_file(str(home / "out.yaml"))
    assert [each.name for each in model.schema_] == ["customer", "orders"]
    schema = json.loads(files("open_data_contract_standard").joinpath("schema.json").read_text())
    jsonschema.validate(yaml.safe_load((home / "out.yaml").read_text()), schema)
    write(home, {"in.yaml": """
        apiVersion: v3.1.0
        schema:
          - name: lines
            physicalName: tbl
            description: null
            properties:
              - {name: no, logicalType: integer, primaryKey: true, required: true}
              - {name: sku, logicalType: string, logicalTypeOptions: {maxLength: 8},
                 relationships: [{to: item.sku}]}
              - {name: price, logicalType: number, physicalType: "NUMERIC(9,2)"}
    """})  # fmt: skip
    hopcat(home, "catalog", "import", "in.yaml", "--connection", "crm")
    record = stored(project)["lines"]
    assert types_of(record) == {"no": "bigint", "sku": "varchar(8)", "price": "decimal(9,2)"}
    layout = record.layout
    assert (layout.primary_key, layout.columns[0].nullable, layout.foreign_keys[0].parent_table) == (
        ("no",),
        False,
        "item",
    )
    assert (record.table.table, record.description) == ("tbl", "")


def test_odcs_with_nested_values_matches_its_parquet_file(home, project, hopcat):
    order = {"id": 1, "ship": {"city": "Gent", "at": {"lat": 1.5}}, "tags": ["a"], "lines": [{"n": 2}]}
    pq.write_table(pa.Table.from_pylist([order]), home / "orders.parquet")
    write(home, {"in.yaml": """
        apiVersion: v3.1.0
        schema:
          - name: orders
            properties:
              - {name: id, logicalType: integer}
              - name: ship
                logicalType: object
                properties:
                  - {name: city, logicalType: string, required: true}
                  - {name: at, logicalType: object, properties: [{name: lat, physicalType: double}]}
              - {name: tags, logicalType: array, items: {logicalType: string}}
              - name: lines
                logicalType: array
                items: {logicalType: object, properties: [{name: n, logicalType: integer}]}
    """})  # fmt: skip
    hopcat(home, "catalog", "import", "in.yaml", "--set", "path=orders.parquet")
    assert hopcat(home, "harvest", "--all", "--json")["changes"] == []
    assert rows(project, stored(project)["orders"]) == [(1, "Gent", 1.5, '["a"]', '[{"n":2}]')]


def test_a_source_models_feeds_keep_their_settings(corpus_project, hopcat):
    home = corpus_project("retail-example")
    catalog = open_catalog(open_project(home))
    [feed] = [each for each in catalog.sources() if each.kind == "COMPOSITE"]
    catalog.put([replace(feed, tags=["mine"], is_snapshot=True, layout=Layout(()))])
    hopcat(home, "catalog", "import", feed.location.file)
    new = catalog.find(feed.name)
    assert (new.tags, new.is_snapshot, new.layout.names) == (("mine",), True, feed.layout.names)


@settings(max_examples=120)
@given(
    st.sampled_from(
        [
            ("csv", HEADER),
            ("csv", ""),
            ("xlsx", "PK"),
            ("yaml", "apiVersion: v3\nschema:\n- name: t\n  properties: "),
        ]
    ),
    st.lists(
        st.sampled_from([*',,,\n"[]{}:&*/\0é9 ', "a", "String", "name: ", "varchar(", ")", ".."]), max_size=14
    ),
)
def test_any_file_imports_or_gives_a_clear_error(project, start, pieces):
    (path := project.home / f"fuzz.{start[0]}").write_text(start[1] + "".join(pieces))
    with suppress(HopcatError):
        assert all(row["field_count"] for row in import_file(project, path, OutputOptions()))
        assert all(record.layout.columns for record in stored(project).values())
