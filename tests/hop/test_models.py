"""Hop's model files as model objects."""

import json
import shutil
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from hop.helpers import xml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from hopcat_core import open_project
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.hop.feed_contracts import feed_contracts
from hopcat_core.hop.models import read_hop_model
from hopcat_core.models.check import check_models
from hopcat_core.models.table import LAYERS
from hopcat_core.project.config import Group
from hopcat_core.workspace import layer_of, load_models

ROOTS = {"hdv": "data-vault-model", "hbv": "business-vault-model", "hdm": "dimensional-model"}
HUB = {"name": "Hub_A", "tableType": "HUB", "businessKeys": {"name": "ID"}, "recordSources/recordSource": "a"}
SATELLITE = {
    "name": "sat_a",
    "tableType": "SATELLITE",
    "hub": "hub_a",
    "recordSource": "a",
    "attributes": {"name": "X"},
}
DIMENSION = {
    "name": "dim_a",
    "tableType": "DIMENSION",
    "sourceSql": "SELECT 1",
    "natural_keys/natural_key/fieldName": "id",
}


def model(home, name, tables, **settings):
    write(home, {name: xml(ROOTS[name[-3:]], {**settings, "tables/table": tables})})
    return read_hop_model(open_project(home), home / name)


def tables_of(corpus, project, path):
    found = read_hop_model(open_project(corpus / project), corpus / project / path)
    return {table.name: table for table in found.tables}


def test_defaults_are_hops(hop_home):
    hub, satellite, status = model(
        hop_home, "m.hdv", [HUB, SATELLITE | {"statusTrackingEnabled": "yes"}]
    ).tables
    recipe = hub.rules.recipe
    assert (recipe.style, recipe.casing, recipe.delimiter, recipe.null, recipe.trim) == (
        "hop",
        "upper",
        "||",
        "^^",
        False,
    )
    assert (hub.physical, hub.hash_key, hub.rules.load_date) == ("hub_a", "id_hk", "load_date")
    assert (hub.target.local_time, hub.target.empty_is_null, hub.rules.unknown.always) == (True, True, False)
    assert [(each.name, each.source, each.tracked) for each in satellite.attributes] == [("x", "X", False)]
    assert (status.physical, status.every_load, satellite.store_record_source) == ("sts_hub_a", True, True)


def test_a_blank_delimiter_is_kept(hop_home):
    (hub,) = model(
        hop_home, "m.hdv", [HUB], configuration={"businessKeyDelimiter": " ", "nullPlaceholder": ""}
    ).tables
    assert (hub.rules.recipe.delimiter, hub.rules.recipe.null) == (" ", "")


@pytest.mark.parametrize(
    ("plugin", "flags", "stored"),
    [
        ("POSTGRESQL", ["QUOTE_ALL_FIELDS"], "Hub_A"),
        ("POSTGRESQL", ["QUOTE_ALL_FIELDS", "FORCE_IDENTIFIERS_TO_UPPERCASE"], "HUB_A"),
        ("POSTGRESQL", ["FORCE_IDENTIFIERS_TO_UPPERCASE"], "hub_a"),
        ("DuckDB", ["FORCE_IDENTIFIERS_TO_UPPERCASE"], "HUB_A"),
    ],
)
def test_names_are_as_the_database_stored_them(hop_home, plugin, flags, stored):
    connection = {"name": "V", "rdbms": {plugin: {"attributes": dict.fromkeys(flags, "Y")}}}
    write(hop_home, {"metadata/rdbms/V.json": json.dumps(connection)})
    assert model(hop_home, "m.hdv", [HUB], configuration={"targetDatabase": "V"}).tables[0].physical == stored


@pytest.mark.parametrize(
    ("name", "table", "settings", "named"),
    [
        ("m.hdv", HUB, {"configuration": {"hashAlgorithm": "SHA3"}}, "hashAlgorithm SHA3"),
        ("m.hdv", HUB, {"configuration": {"unknownHashKeyValue": "xyz"}}, "unknownHashKeyValue"),
        ("m.hdv", HUB, {"configurationName": "gone"}, "configurationName 'gone'"),
        (
            "m.hdv",
            HUB | {"integrationMode": "CUSTOM_PIPELINES"},
            {},
            "Hub_A: integrationMode CUSTOM_PIPELINES",
        ),
        (
            "m.hdv",
            HUB | {"businessKeys": {"name": "id", "recordSourceName": "b"}},
            {},
            "no mapping for the source a",
        ),
        ("m.hdv", {"name": "r", "tableType": "REFERENCE", "loadMode": "MERGE"}, {}, "loadMode MERGE"),
        (
            "m.hbv",
            {"name": "s", "tableType": "SCD2", "derivatives/derivative/dvTableName": "sat_a"},
            {"dataVaultModelPath": "v.hdv"},
            "includeHashKey",
        ),
        ("m.hdm", DIMENSION | {"outriggers/outrigger/foreignKeyColumn": "x"}, {}, "outriggers"),
        (
            "m.hdm",
            DIMENSION | {"attributes/attribute": {"fieldName": "x", "scdUpdatePolicy": "TYPE6"}},
            {},
            "TYPE6",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(hop_home, name, table, settings, named):
    model(hop_home, "v.hdv", [HUB, SATELLITE])
    assert named in " ".join(model(hop_home, name, [table], **settings).refusals)


def test_files_may_point_at_each_other_but_aliases_may_not(hop_home):
    def alias(name, target, file):
        return {
            "name": name,
            "tableType": "LINKED_TABLE",
            "referencedTableName": target,
            "referencedModelFilename": file,
        }

    link = {"name": "lnk", "tableType": "LINK", "hubNames": ["hub_a", "hub_buyer"]}
    model(hop_home, "b.hdv", [HUB | {"name": "hub_b"}])
    a = model(hop_home, "a.hdv", [HUB, alias("hub_buyer", "hub_b", "b.hdv"), link])
    assert [(end.hub.name, end.column) for end in a.tables[1].ends] == [
        ("Hub_A", "id_hk"),
        ("hub_b", "buyer_hk"),
    ]
    assert len(model(hop_home, "b.hdv", [HUB | {"name": "hub_b"}, alias("x", "hub_a", "a.hdv")]).tables) == 1
    with pytest.raises(ProjectError, match="each other"):
        model(hop_home, "b.hdv", [alias("hub_b", "hub_buyer", "a.hdv")])


def test_macros_sources_and_schemas_in_business_sql(hop_home):
    library = {
        "enabled": True,
        "variable": [{"name": "n", "value": "7"}],
        "macro": [{"name": "one", "jinjaSource": "1"}],
    }
    write(hop_home, {"metadata/jinja-macro-library/a.json": json.dumps(library)})
    first = {
        "name": "A", "tableType": "BUSINESS_TABLE", "schemaName": "Mart",
        "sqlQuery": "SELECT {{ one() }}, {{ var('n') }} FROM {{ source('s', 'T') }};",
        "sql_sources/sql_source": {"sourceName": "s", "tableName": "t", "schemaName": "raw"},
    }  # fmt: skip
    second = {"name": "b", "tableType": "BUSINESS_TABLE", "sqlQuery": "FROM {{ ref('m', 'a') }}"}
    found = [table.query.sql for table in model(hop_home, "m.hbv", [first, second]).tables]
    assert found == ['SELECT 1, 7 FROM "raw"."t"', 'FROM "mart"."a"']


def test_role_rules_of_retail(corpus):
    facts = {}
    for name in ("orders", "inventory"):
        facts |= tables_of(corpus, "retail-example", f"models/retail-f-{name}.hdm")
    assert [(role.column, role.how) for role in facts["f_orders"].roles][:3] == [
        ("order_hk", "copy"),
        ("customer_hk", "lookup"),
        ("order_date_key", "date_key"),
    ]
    assert facts["f_pit_inventory"].roles[0].how == "date_key"  # even with forceDimensionLookup
    assert facts["f_orders"].mode is None


@pytest.mark.parametrize(
    ("dimension", "role", "how"),
    [
        ({}, {"foreignKeyColumn": "id"}, "copy"),
        ({}, {"foreignKeyColumn": "id", "forceDimensionLookup": "Y"}, "lookup"),
        ({}, {}, "lookup"),
        (
            {"surrogateKeyStrategy": "USE_SOURCE_FIELD", "surrogateKeyField": "hk"},
            {"sourceFieldName": "HK"},
            "copy",
        ),
    ],
)
def test_a_role_copies_what_is_already_the_key(hop_home, dimension, role, how):
    fact = {"name": "f", "tableType": "FACT", "sourceSql": "SELECT 1"}
    fact["dimension_roles/dimension_role"] = role | {"dimensionTableName": "dim_a"}
    assert model(hop_home, "m.hdm", [DIMENSION | dimension, fact]).tables[1].roles[0].how == how


def test_hybrids_bridges_and_accumulating_snapshots(corpus):
    tables = tables_of(corpus, "integration-tests", "tests/basic/extended-catalog.hdm")
    assert [each.policy for each in tables["dim_patient"].attributes] == ["type1", "type2", "type1_version"]
    assert [(a.policy, a.previous) for a in tables["dim_customer"].attributes][1] == ("type3", "city_prev")
    assert (tables["dim_customer"].surrogate, tables["dim_product"].surrogate) == ("dim_key", "")
    merged = {name: table.grain for name, table in tables.items() if getattr(table, "mode", "") == "merge"}
    assert merged == {
        "bridge_customer_product": ("customer_key", "product_key"),
        "fact_order_lifecycle": ("order_id",),
    }


@pytest.mark.parametrize(
    "text",
    [
        '<!DOCTYPE a [<!ENTITY b "c">]><data-vault-model/>',
        "<source-model/>",
        "",
        "<data-vault-model>" + "<a>" * 99 + "</a>" * 99 + "</data-vault-model>",
    ],
)
def test_what_is_not_a_model_is_named(hop_home, text):
    write(hop_home, {"m.hdv": text})
    with pytest.raises(ProjectError, match=r"m\.hdv"):
        read_hop_model(open_project(hop_home), hop_home / "m.hdv")


@pytest.fixture(scope="module")
def retail(corpus, tmp_path_factory):
    home = tmp_path_factory.mktemp("fuzz") / "retail-example"
    return open_project(shutil.copytree(corpus / "retail-example", home, copy_function=shutil.copyfile))


@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_model_gives_a_clear_error_or_a_model(retail, data):
    path = data.draw(st.sampled_from(sorted((retail.home / "models").iterdir())))
    original = path.read_bytes()
    root = ElementTree.fromstring(original)
    random = data.draw(st.randoms(use_true_random=False))
    pairs = [(parent, child) for parent in root.iter() for child in parent]
    for parent, child in random.sample(pairs, random.randint(1, 12)):
        child.text = random.choice(["", "-1", "Y", "${NO}", "x'\"(", "9" * 30, random.choice(pairs)[1].text])
        if random.random() < 0.4:
            parent.remove(child)
    path.write_bytes(ElementTree.tostring(root))
    try:
        with suppress(HopcatError):
            if path.suffix == ".hsm":
                assert feed_contracts(retail, path) is not None
            else:
                models = load_models(retail, "g", Group(**{LAYERS[layer_of(path)]: [str(path)]}))
                assert all(problem.message for problem in check_models(models))
    finally:
        path.write_bytes(original)
