"""COMPOSITE, JSON and PIPELINE feeds of a source model, on real databases."""

import json
from datetime import datetime
from decimal import Decimal

import pytest
from hop.helpers import xml
from support import project_with, write

from hopcat_core import open_project, sources
from hopcat_core.base.errors import HopcatError
from hopcat_core.base.sql import literal
from hopcat_core.catalog import open_catalog
from hopcat_core.catalog.stored import record_of
from hopcat_core.hop.feed_contracts import Definitions, field_origins


def table(name, connection="crm", **columns):
    described = [
        {
            "name": each,
            "hopType": 5 if native == "int4" else 2,
            "sourceDataType": native.partition("(")[0],
            "length": 9 if native == "int4" else native.strip("varchtex()"),
            "primaryKeyPosition": int(each == "id"),
        }
        for each, native in columns.items()
    ]
    return {"name": name, "databaseName": connection, "tableName": name, "columns/column": described}


def pick(table, column, alias=""):
    return {"tableName": table, "columnName": column, "alias": alias}


def parsed(*fields, **settings):
    passed = {"name": "id", "passThrough": "Y", "hopType": "Integer", "length": 9}
    return {"name": "parsed", "parentSourceName": "customer", "jsonFieldName": "doc", **settings,
            "fields/field": [passed, *fields]}  # fmt: skip


JOINED = {
    "name": "joined",
    "drivingTableName": "customer",
    "joins/join": {"tableName": "customer_address"},
    "columns/column": [pick("customer", "id"), pick("customer_address", "city", "town")],
    "whereClause": "coalesce(customer_add.city, '') <> 'Rome'",
}


@pytest.fixture
def shop(home, database, hopcat):
    """`shop(…)` imports a source model over two tables, and returns the database of the second."""

    def make(dialect="sqlite", other=None, documents=("{}", None, None), settings="", **parts):
        crm = database(dialect)
        second = database(other) if other else crm
        rows = ", ".join(f"({number}, {literal(text)})" for number, text in enumerate(documents, 1))
        crm.sql(
            "CREATE TABLE customer (id integer PRIMARY KEY, doc text)", f"INSERT INTO customer VALUES {rows}"
        )
        second.sql(
            "CREATE TABLE customer_address (owner integer, city varchar(20))",
            "INSERT INTO customer_address VALUES (1, 'Oslo'), (3, 'Rome')",
        )
        model = {
            "tables/table": [
                table("customer", id="int4", doc="text"),
                table("customer_address", "erp", owner="int4", city="varchar(20)") | parts.get("address", {}),
            ],
            "relationships/relationship": {
                "childTableName": "customer_address", "child_columns/child_column": "owner",
                "parentTableName": "customer", "parent_columns/parent_column": "id",
            },
            "queries/query": parts.get("query", JOINED),
            "json-sources/json-source": parts.get("parsed", []),
            "pipeline-sources/pipeline-source": parts.get("pipeline", []),
        }  # fmt: skip
        config = f"name: p\nconnections: {{crm: '{crm.url}', erp: '{second.url}'}}\n{settings}"
        project_with(home, {"hopcat.yaml": config, "m.hsm": xml("source-model", model)})
        hopcat(home, "catalog", "import", home / "m.hsm")
        return second

    return make


def rows(home, name):
    project = open_project(home)
    with sources.Session(project) as session:
        batches = sources.read(session, open_catalog(project).find(name)).batches
        return sorted((tuple(row.values()) for batch in batches for row in batch.to_pylist()), key=str)


def drift(home, hopcat, name):
    run = hopcat(home, "harvest", "--all", "--json")
    subject = next(each for each in run["subjects"] if each["subject_key"].endswith(name))
    changes = [each for each in run["changes"] if each["subject_key"] == subject["subject_key"]]
    if subject["discovery_status"] != "OK":
        return subject["message"]
    return [(each["change_kind"], each["field_name"]) for each in changes]


@pytest.mark.parametrize(
    "dialects", [("sqlite",), ("duckdb",), ("postgresql",), ("mysql",), ("sqlite", "duckdb")]
)
def test_a_join_gives_the_same_rows_everywhere_and_no_drift(shop, home, hopcat, dialects):
    shop(*dialects)
    assert rows(home, "joined") == [(1, "Oslo"), (2, None)]
    assert drift(home, hopcat, "joined") == []


@pytest.mark.parametrize(("dialects", "more"), [(("postgresql",), ()), (("sqlite", "duckdb"), ("--fields",))])
def test_an_accepted_rename_carries_through_a_join(shop, home, hopcat, dialects, more):
    shop(*dialects).sql("ALTER TABLE customer_address RENAME city TO place")
    assert drift(home, hopcat, "joined") != []
    hopcat(home, "apply", "--rename", "city=place", *more)
    contract = next(home.rglob("customer_address.json"))  # a group may have its own name for it
    contract.with_stem("own").write_text(
        contract.read_text().replace('"name": "customer_address"', '"name": "own"')
    )
    contract.unlink()
    assert drift(home, hopcat, "joined") == []
    assert rows(home, "joined") == [(1, "Oslo"), (2, None)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("ALTER city TYPE varchar(30)", [("CHANGED", "town")]),
        ("ADD zip text", []),
        ("DROP owner", "customer_address.owner"),
        ("ALTER owner TYPE text", "customer_address.owner"),
        ("RENAME TO gone", "does not exist"),
    ],
)
def test_drift_beneath_a_join_is_seen(shop, home, hopcat, change, expected):
    shop("postgresql").sql(f"ALTER TABLE customer_address {change}")
    found = drift(home, hopcat, "joined")
    assert expected in found if isinstance(expected, str) else found == expected


def test_a_feed_is_not_overwritten_by_a_table(shop, home, hopcat):
    shop("sqlite")
    discover = (
        "catalog",
        "discover",
        "--connection",
        "crm",
        "--table",
        "customer_address",
        "--name",
        "joined",
    )
    assert "which its source model (.hsm) defines" in hopcat(home, *discover, exits=2)


def test_origins_include_join_and_filter_columns(shop, home):
    shop()
    project = open_project(home)
    assert field_origins(Definitions(project), open_catalog(project).find("joined")) == {
        "id": [("customer", "id")],
        "town": [("customer_address", "city")],
        None: [("customer", "id"), ("customer_address", "owner"), ("customer_address", "city")],
    }


def test_json_arrays_masks_and_exact_decimals(shop, home, hopcat):
    first = '{"on": "31.01.2024", "a b": " 1, \\"2\\" ", '
    first += '"items": [{"n": 1, "p": 0.12345678901234567891}, {"p": 2}]}'
    fields = [
        {"name": "on", "path": "$.on", "hopType": "Timestamp", "format": "dd.MM.yyyy"},
        {"name": "note", "path": "$['a b']", "hopType": "String", "trimType": "both"},
        {"name": "n", "path": "$.items[*].n", "hopType": "Integer"},
        {"name": "p", "path": "$.items[*].p", "hopType": "BigNumber", "length": 2, "precision": 20},
    ]
    crm = shop(documents=[first, '{"items": []}', ""], parsed=parsed(*fields))
    assert rows(home, "parsed") == [
        (1, datetime(2024, 1, 31), '1, "2"', 1, Decimal("0.12345678901234567891")),
        (1, datetime(2024, 1, 31), '1, "2"', None, 2),
        (2, None, None, None, None),
        (3, None, None, None, None),
    ]
    assert drift(home, hopcat, "parsed") == []
    crm.sql("ALTER TABLE customer DROP doc")
    assert "customer.doc" in drift(home, hopcat, "parsed")


@pytest.mark.parametrize(
    ("document", "path", "settings", "message"),
    [
        ('{"n": ', "$.n", {}, "Malformed JSON"),
        ('{"n": 1.5}', "$.n", {}, "column n holds '1.5'"),
        ("{}", "$.n", {"ignoreMissingPath": "N"}, r"lacks \$\.n"),
        ("{}", "$..n", {}, "not supported"),
    ],
)
def test_a_bad_document_fails_the_read(shop, home, document, path, settings, message):
    shop(documents=[document], parsed=parsed({"name": "n", "path": path, "hopType": "Integer"}, **settings))
    with pytest.raises(HopcatError, match=message):
        rows(home, "parsed")


def test_free_sql_reads_other_feeds_by_name(shop, home, hopcat):
    sql = (
        "SELECT a.city, sum(p.n) AS total FROM parsed p JOIN customer_address a ON a.owner = p.id GROUP BY 1"
    )
    shop(
        documents=['{"n": [1, 2]}'],
        parsed=parsed({"name": "n", "path": "$.n[*]", "hopType": "Integer"}),
        query={"name": "free", "generationMode": "FREE_SQL", "freeSql": sql},
    )
    assert rows(home, "free") == [("Oslo", 3)]
    assert drift(home, hopcat, "free") == []


def test_a_mapped_table_shows_no_false_drift_but_real_drift(shop, home, hopcat):
    rules = [
        {"enabled": True, "targetLength": "1"},
        {"enabled": True, "matchHopType": "Str", "matchLengthBelow": "21", "targetLength": "99"},
        {"enabled": True, "matchFieldNamePattern": "*", "targetHopType": 2, "targetLength": "12"},
    ]
    write(home, {"metadata/data-type-mapping/wide.json": json.dumps({"name": "wide", "rule": rules})})
    mappings = {
        "dataTypeMappingNames/dataTypeMappingName": ["missing", "wide"],
        "fieldTypeMappings/fieldTypeMapping": {"sourceFieldName": "city", "targetFieldName": "town"},
    }
    erp = shop("postgresql", address=mappings)
    fields = record_of(open_catalog(open_project(home)).find("customer_address")).fields
    assert [(each.name, each.hop_type, each.length) for each in fields] == [
        ("owner", 2, "12"),
        ("town", 2, "99"),
    ]
    assert rows(home, "customer_address") == [("1", "Oslo"), ("3", "Rome")]
    assert drift(home, hopcat, "customer_address") == []
    erp.sql("ALTER TABLE customer_address ALTER city TYPE varchar(200)")
    assert drift(home, hopcat, "customer_address") == [("CHANGED", "town")]


PIPELINE = {"name": "piped", "columns/column": [{"name": "n", "hopType": 5}, {"name": "s", "hopType": 2}]}


@pytest.mark.parametrize(
    "feed", ["file: rows.csv", "function: 'feeds.own:rows'", "function: 'feeds.own:tuples'"]
)
def test_a_pipeline_takes_its_rows_from_a_file_or_function(shop, home, hopcat, feed):
    code = "def rows():\n    yield {'s': 'a', 'n': '1'}\ndef tuples():\n    return [(1, 'a')]"
    write(home, {"rows.csv": "s,n\na,1\n", "feeds/own.py": code})
    shop(pipeline=PIPELINE, settings=f"feeds: {{piped: {{{feed}}}}}")
    assert rows(home, "piped") == [(1, "a")]
    assert drift(home, hopcat, "piped") == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [("", "Say where its rows come from"), ("feeds: {piped: {function: 'own:rows'}}", "ZeroDivisionError")],
)
def test_a_pipeline_without_rows_says_what_to_do(shop, home, settings, message):
    write(home, {"own.py": "def rows():\n    return 1 / 0"})
    shop(pipeline=PIPELINE, settings=settings)
    with pytest.raises(HopcatError, match=message):
        rows(home, "piped")
