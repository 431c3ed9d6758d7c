"""Contracts that Hop wrote, which have sizes instead of exact types."""

import json

import pytest
from drift.helpers import harvest_all, kinds
from hop.helpers import create
from hop.test_retail import Retail
from support import crm_project

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import open_catalog
from hopcat_core.catalog.hop_types import HOP_TYPES
from hopcat_core.catalog.record import DvSource, PhysicalTable, Record, RecordField
from hopcat_core.catalog.stored import contract_of
from hopcat_core.harvest import HarvestOptions, apply_harvest, harvest, without_models
from hopcat_core.harvest.diff import Diff


def hop_field(name, text, **more):
    hop_type, length, precision, native = text.split("/")
    return RecordField(
        name=name, hop_type=HOP_TYPES.index(hop_type), length=length, precision=precision,
        source_data_type=native or hop_type, **more,
    )  # fmt: skip


def hop_contract(*fields):
    table = PhysicalTable(database_meta_name="crm", schema_name="", table_name="t")
    source = DvSource(fields=list(fields))
    record = Record(
        namespace="hop/shop/sources", name="t", type="DV_SOURCE", physical_table=table, dv_source=source
    )
    return contract_of(record)


@pytest.mark.parametrize(
    ("described", "live", "detail"),
    [
        ("Integer/9/0/int4", "integer", None),
        ("Integer/10/0/", "integer", None),
        ("Integer/15/0/", "bigint", None),
        ("Integer/19/0/int8", "bigint", None),
        ("Integer/4/0/", "smallint", None),
        ("Integer/2/0/TINYINT", "tinyint", None),
        ("Integer/10/0/INT UNSIGNED", "int unsigned", None),
        ("Integer/12/0/numeric", "numeric(12)", None),
        ("Integer/12/0/", "numeric(12)", None),
        ("Integer/5/0/", "numeric(5)", None),
        ("BigNumber/16/0/", "bigint unsigned", None),
        ("BigNumber///numeric", "numeric", None),
        ("Number/10/2/numeric", "numeric(10,2)", None),
        ("Number/8/2/", "numeric(10,2)", None),
        ("Number///", "double precision", None),
        ("BigNumber/17/17/float8", "double precision", None),
        ("String/50//varchar", "varchar(50)", None),
        ("String/5//bpchar", "char(5)", None),
        ("String/150//VARCHAR", "varchar(50)", None),
        ("String/200//VARCHAR", "varchar(50)", None),
        ("String/255//VARCHAR", "varchar(50)", None),
        ("String/2147483647//text", "text", None),
        ("String/65535//TEXT", "text", None),
        ("String///", "text", None),
        ("String/2147483647//uuid", "uuid", None),
        ("String/2147483647//_int4", "integer[]", None),
        ("Internet Address///inet", "inet", None),
        ("Timestamp/6/6/timestamp", "timestamp", None),
        ("Timestamp///", "timestamptz", None),
        ("Date///time", "time", None),
        ("Binary///bytea", "bytea", None),
        ("Integer/9/0/int4", "bigint", "expected length 9 → actual length 19"),
        ("String/50//varchar", "varchar(75)", "expected length 50 → actual length 75"),
        ("String/50//varchar", "varchar(150)", "expected length 50 → actual length 150"),
        ("String/50//varchar", "varchar(255)", "expected length 50 → actual length 255"),
        ("String/50//varchar", "text", "type expected varchar → actual text"),
        ("String///text", "varchar(50)", "type expected text → actual varchar(50)"),
        ("Number/10/2/numeric", "numeric(10,4)", "expected precision 2 → actual precision 4"),
        ("Number/10/2/numeric", "float8", "type expected numeric → actual float8"),
        ("Timestamp/6/6/timestamp", "date", "type expected timestamp → actual date"),
        ("Integer/9/0/", "varchar(9)", "type expected Integer → actual varchar(9)"),
    ],
)
def test_hops_ways_of_writing_a_size(described, live, detail):
    record = hop_contract(hop_field("c", described))
    layout = Layout((Column("C", parse_type(live), native=live),))
    changes = Diff(record, record.layout, "DATABASE", has_lengths=True).changes(layout)
    assert [change.actual_detail for change in changes] == [detail] * bool(detail)


def test_what_hop_does_not_record_is_compared_with_history(home, database):
    db = database("postgresql")
    db.sql("CREATE TABLE t (at timestamp, name varchar(100), n integer NOT NULL, code varchar(9))")
    project = crm_project(home, db.url)
    fields = {"at": "Timestamp///", "name": "String/255//", "n": "Integer/9/0/", "code": "String/5//"}
    open_catalog(project).put([hop_contract(*(hop_field(*each) for each in fields.items()))])
    assert kinds(harvest_all(project)) == [("CHANGED", "code")]
    db.sql(
        "ALTER TABLE t ALTER at TYPE timestamptz, ALTER name TYPE varchar(85), ALTER n DROP NOT NULL, "
        "ALTER code TYPE varchar(5)"
    )
    for _ in range(2):  # the second harvest has not forgotten
        run = harvest_all(project)
        assert [(c.field_name, c.direction) for c in run.changes] == [
            ("at", "changes kind"),
            ("name", "narrows"),
            ("n", "widens"),
        ]
    apply_harvest(project, run, fields=True)
    assert harvest_all(project).changes == []


def test_a_column_in_two_foreign_keys_is_no_drift(home, database):
    db = database("postgresql")
    db.sql(
        "CREATE TABLE p (a integer PRIMARY KEY)",
        "CREATE TABLE q (a integer, b integer, PRIMARY KEY (a, b))",
        "CREATE TABLE t (a integer CONSTRAINT one REFERENCES p, b integer, "
        "CONSTRAINT two FOREIGN KEY (a, b) REFERENCES q)",
    )
    stamps = [("a", "one", 1, "p"), ("b", "two", 2, "q")]
    fields = (
        hop_field(name, "Integer/9/0/", fk_constraint_name=key, fk_position=position,
                  fk_referenced_table=parent, fk_referenced_column=name)
        for name, key, position, parent in stamps
    )  # fmt: skip
    open_catalog(project := crm_project(home, db.url)).put([hop_contract(*fields)])
    assert harvest_all(project).changes == []


@pytest.mark.parametrize("dialect", ["postgresql", "duckdb", "sqlite"])
def test_the_corpus_contracts_match_their_tables_and_files(corpus, corpus_project, database, dialect):
    db, home = database(dialect), corpus_project("integration-tests")
    steps = (
        step for path in (corpus / "cases").glob("*.json") for step in json.loads(path.read_text())["steps"]
    )
    tables = {step["table"]: step["columns"] for step in steps if step["step"] == "load_table"}
    db.sql(*(create(quote(name), columns) for name, columns in tables.items()))
    models = without_models(crm_project(home, db.url, name="integration-tests"), "local-catalog")
    at_hand = [
        r.key for r in models.catalog.sources() if r.name.startswith("CRM") and "iceberg" not in r.name
    ]
    run = harvest(models, HarvestOptions(all_sources=True), only=at_hand)
    assert (run.status, run.changes) == ("SUCCESS", [])
    assert {subject.source_type for subject in run.subjects} == {"DATABASE", "CSV", "PARQUET"}


def test_drift_beneath_a_composite_feed(corpus_project, database, hopcat, monkeypatch):
    crm = database("postgresql")
    retail = Retail(corpus_project("retail-example"), crm, database("duckdb"), hopcat, monkeypatch)
    monkeypatch.setenv("WAVE", "initial")
    run = hopcat(retail.home, "harvest", "--json")
    assert (run["status"], run["changes"]) == ("SUCCESS", [])
    crm.sql("ALTER TABLE customer_contact DROP COLUMN email, ALTER phone TYPE text")
    changes = hopcat(retail.home, "harvest", "--json")["changes"]
    assert {(c["change_kind"], c["field_name"]) for c in changes if "all-customer" in c["subject_key"]} == {
        ("REMOVED", "email"),
        ("CHANGED", "phone"),
    }
