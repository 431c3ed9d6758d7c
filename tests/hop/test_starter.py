"""`hopcat init` and `hopcat model`."""

import json
from contextlib import suppress
from dataclasses import replace

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from support import project_with, write

from hopcat_core import load_group, open_project
from hopcat_core.base.layout import Column, ForeignKey, Layout
from hopcat_core.base.types import INTEGER
from hopcat_core.catalog import Contract, InDatabase, open_catalog
from hopcat_core.models.check import check_models
from hopcat_core.starter import generate_model
from hopcat_core.starter.drafting import NothingToDraft

AWKWARD = """
CREATE TABLE "Customer" (id integer PRIMARY KEY, "FullName" varchar(50), "select" varchar(9), load_date date);
CREATE TABLE employee (id integer PRIMARY KEY, boss_id integer, mentor_id integer,
  FOREIGN KEY (boss_id) REFERENCES employee (id), FOREIGN KEY (mentor_id) REFERENCES employee (id));
CREATE TABLE badge (id integer PRIMARY KEY, colour varchar(9), FOREIGN KEY (id) REFERENCES employee (id));
CREATE TABLE product (maker varchar(5), code varchar(5), PRIMARY KEY (maker, code));
CREATE TABLE "order" (id integer PRIMARY KEY, bill_to integer, ship_to integer,
  code varchar(5), maker varchar(5),
  FOREIGN KEY (bill_to) REFERENCES "Customer" (id), FOREIGN KEY (ship_to) REFERENCES "Customer" (id),
  FOREIGN KEY (maker, code) REFERENCES product (maker, code));
CREATE TABLE visit (who integer, whom integer, "Day" date, minutes integer, PRIMARY KEY (who, whom, "Day"),
  FOREIGN KEY (who) REFERENCES employee (id), FOREIGN KEY (whom) REFERENCES "Customer" (id));
CREATE TABLE audit (message varchar(9));
INSERT INTO "Customer" VALUES (1, 'Ann', 'x', '2020-01-02'), (2, 'Bob', NULL, NULL);
INSERT INTO employee VALUES (1, NULL, NULL);
INSERT INTO employee VALUES (2, 1, NULL);
INSERT INTO badge VALUES (2, 'red');
INSERT INTO product VALUES ('m', 'c');
INSERT INTO "order" VALUES (1, 1, 2, 'c', 'm'), (2, 2, NULL, NULL, NULL);
INSERT INTO visit VALUES (1, 2, '2024-01-01', 5), (1, 2, '2024-01-02', 6)
"""


@pytest.fixture
def shop(home, database, hopcat):
    source = database("sqlite")
    source.sql(*AWKWARD.split(";"))
    hopcat(home, "init", home, "--source", f"crm={source.url}")
    return home


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql", "mysql"])
def test_an_awkward_database_loads_with_no_editing(dialect, home, database, hopcat):
    source = database(dialect)
    source.sql(*(AWKWARD.replace('"', "`") if dialect == "mysql" else AWKWARD).split(";"))
    assert "audit: it has no primary key" in hopcat(
        home, "init", home / "shop", "--source", f"crm={source.url}"
    )
    hopcat(home / "shop", "update")
    vault = type(source)(f"duckdb:///{home}/shop/data/warehouse.duckdb").sql

    def pairs(link, child, role, parent, key="id"):
        return vault(
            f"SELECT c.id, p.{key} FROM {link} l JOIN hub_{child} c ON c.{child}_hk = l.{child}_hk "
            f"JOIN hub_{parent} p ON p.{parent}_hk = l.{role}_hk ORDER BY 1"
        )

    assert pairs("lnk_order_bill_to", "order", "bill_to", "customer") == [(1, 1), (2, 2)]
    assert pairs("lnk_order_ship_to", "order", "ship_to", "customer") == [(1, 2), (2, None)]
    assert pairs("lnk_order_product", "order", "product", "product", "maker") == [(1, "m"), (2, None)]
    assert pairs("lnk_employee_boss", "employee", "boss", "employee") == [(1, None), (2, 1)]
    assert pairs("lnk_employee_mentor", "employee", "mentor", "employee") == [(1, None), (2, None)]
    assert vault("SELECT id, colour FROM sat_badge JOIN hub_employee USING (employee_hk)") == [(2, "red")]
    assert vault("SELECT full_name FROM sat_customer WHERE source_load_date = '2020-01-02'") == [("Ann",)]
    assert vault("SELECT day(day), minutes FROM lnk_visit JOIN sat_visit USING (visit_hk) ORDER BY 1") == [
        (1, 5),
        (2, 6),
    ]
    if dialect == "sqlite":
        assert {table["rows_added"] for table in hopcat(home / "shop", "update", "--json")["tables"]} == {0}


def test_a_password_moves_to_dotenv(home, database, hopcat):
    source = database("postgresql")
    source.sql("CREATE TABLE t (id integer PRIMARY KEY)")
    if source.connection.password:
        url, password = source.url, source.connection.password
    else:  # the server takes any
        url, password = source.url.replace("@", ":it's%20a@\\b$1@"), "it's a@\\b$1"
    write(home, {".gitignore": "mine", ".env": "A=1"})
    hopcat(home, "init", home, "--source", f"my-crm={url}")
    assert ":${MY_CRM_PASSWORD}@" in (home / "hopcat.yaml").read_text()
    project = open_project(home)
    assert (project.connection("my-crm").password, project.variables.get("A")) == (password, "1")
    assert {"mine", ".env", "/data/", "/work/"} <= set((home / ".gitignore").read_text().split())


def test_a_relative_path_starts_at_the_working_directory_and_names_may_repeat(
    home, database, hopcat, monkeypatch
):
    a, b = database("sqlite"), database("sqlite")
    for each in (a, b):
        each.sql("CREATE TABLE t (id integer PRIMARY KEY)")
    monkeypatch.chdir(home.parent)
    sources = ["--source", f"a=sqlite:///{a.url.rpartition('/')[2]}", "--source", f"b={b.url}"]
    assert hopcat(home, "init", "new/shop", *sources, "--json")["model"]["hubs"] == ["hub_a_t", "hub_b_t"]
    assert open_project("new/shop").connection("a").database == a.connection.database


@pytest.mark.parametrize(
    ("source", "exits"),
    [("crm=sqlite:///gone.db", 1), ("crm=nonsense", 2), ("crm", 2), ("ops=sqlite:///a.db", 2)],
)
def test_a_failed_init_leaves_nothing(home, hopcat, source, exits):
    hopcat(home, "init", home / "a/b", "--source", source, exits=exits)
    assert list(home.iterdir()) == []


def test_a_project_is_not_started_twice(home, hopcat):
    hopcat(home, "init", home)
    assert "a project already" in hopcat(home, "init", home, exits=2)


def test_an_edited_model_is_never_overwritten(shop, hopcat):
    path = shop / "models/vault.yaml"
    hopcat(shop, "model", "generate", "--source", "emp*")
    path.write_text(edited := path.read_text() + "# mine\n")
    assert "your own edits" in hopcat(shop, "model", "generate", exits=2)
    result = hopcat(shop, "model", "generate", "--output", "models/more.yaml", "--json")
    assert "employee: another model of the group reads it." in result["skipped"]
    assert path.read_text() == edited
    assert hopcat(shop, "model", "check", "--json") == {"passed": True, "problems": []}


def test_check_exits_1_on_an_error(shop, hopcat):
    path = shop / "models/vault.yaml"
    path.write_text(path.read_text().replace("[colour]", "[color]"))
    assert "Did you mean 'colour'" in hopcat(shop, "model", "check", exits=1)


def test_the_files_fit_the_schemas_that_they_name(shop):
    for path in (shop / "hopcat.yaml", shop / "models/vault.yaml"):
        text = path.read_text()
        schema = json.loads((path.parent / text.splitlines()[0].partition("$schema=")[2]).read_text())
        validator = jsonschema.Draft202012Validator(schema)
        assert validator.is_valid(yaml.safe_load(text)) and not validator.is_valid({"hbus": {}})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "groups:\n  g:\n    data_vault: [b.yaml]\n"),
        ("groups:   # none\n", "groups: {g: {data_vault: [b.yaml]}}   # none\n"),
        ("groups: {g: {data_vault: [ a.yaml ]}}", "groups: {g: {data_vault: [ a.yaml, b.yaml ]}}"),
        ("groups:\n G:\n   data_vault: a.yaml\n", "groups:\n G:\n   data_vault: [a.yaml, b.yaml]\n"),
        ("groups:\r\n  g:\r\n    data_vault:\r\n    - 'a.yaml'  # é\r\n\r\n# end",
         "groups:\r\n  g:\r\n    data_vault:\r\n    - 'a.yaml'  # é\r\n    - b.yaml\r\n\r\n# end\r\n"),
        ("groups:\n  g:\n    description: |\n      x\ntables: {}\n",
         "groups:\n  g:\n    description: |\n      x\n    data_vault: [b.yaml]\ntables: {}\n"),
    ],
)  # fmt: skip
def test_add_keeps_comments_and_layout(home, hopcat, before, after):
    write(home, {"a.yaml": "hubs: {}", "b.yaml": "hubs: {}"})
    (home / "hopcat.yaml").write_bytes(f"name:   p  # mine\n{before}".encode())
    for _ in range(2):
        hopcat(home, "model", "add", "b.yaml", "--group", "g")
        assert (home / "hopcat.yaml").read_bytes().decode() == f"name:   p  # mine\n{after}"


def test_add_in_a_hop_project_keeps_hops_list(corpus_project, hopcat):
    home = corpus_project("retail-example")
    write(
        home, {"own.yaml": "tables: {t: {sql: SELECT 1 AS n}}\nconnection: Vault", "bad.yaml": "tables: [1"}
    )
    hopcat(home, "model", "add", "bad.yaml", exits=2)
    assert not (home / "hopcat.yaml").exists()
    hopcat(home, "model", "add", "own.yaml")
    assert [model.layer for model in load_group(open_project(home)).models].count("bv") == 4


def test_a_draft_from_a_source_model(corpus_project, hopcat):
    home = corpus_project("retail-example")
    result = hopcat(
        home, "model", "generate", "--from", "models/source-tables-crm.hsm", "--group", "new", "--json"
    )
    assert result["hubs"] == [
        "hub_customer",
        "hub_order",
        "hub_product",
        "hub_warehouse",
        "hub_e2e_order_shipment_event",
    ]
    assert {"lnk_order_line", "lnk_warehouse_product", "lnk_order_header_customer"} < set(result["links"])
    assert {"sat_customer_demo", "sat_all_customer_info"} < set(result["satellites"])
    assert hopcat(home, "model", "check", "new", "--offline", "--json")["problems"] == []


NAMES = st.sampled_from(
    ["id", "a", "A b", "aB", "a_id", "a_hk", "load_date", "no", "hub_a", "a_2", "é" * 40, "?"]
)


@settings(max_examples=50)
@given(data=st.data())
def test_any_keys_give_a_sound_model(tmp_path_factory, data):
    def some(names, most):
        return data.draw(st.lists(names, min_size=1, max_size=most, unique=True))

    project = project_with(tmp_path_factory.mktemp("draft"), {"hopcat.yaml": "name: p"})
    tables = {name: some(NAMES, 5) for name in some(NAMES, 4)}
    keys = {name: columns[: data.draw(st.integers(0, 3))] for name, columns in tables.items()}
    records = []
    for name, columns in tables.items():
        parents = data.draw(st.lists(st.sampled_from(list(tables)), max_size=4))
        references = tuple(
            ForeignKey(
                f"fk{i}", tuple(data.draw(st.permutations(columns))[: len(keys[p])]), "", p, tuple(keys[p])
            )
            for i, p in enumerate(parents)
            if 0 < len(keys[p]) <= len(columns)
        )
        fields = (Column(each, INTEGER, None, i * (each in keys[name])) for i, each in enumerate(columns, 1))
        record = Contract(namespace="hop/p/sources", name=name, location=InDatabase("crm", table=name))
        records.append(structs.replace(record, layout=Layout(tuple(fields), references)))
    open_catalog(project).put(records)
    with suppress(NothingToDraft):
        generate_model(project)
        models = load_group(open_project(project.home))
        assert check_models(models) == []
        assert {each.name for each in models.sources.values()} == {name for name, key in keys.items() if key}


def test_a_later_draft_links_to_the_hubs_that_are_there(home, database, hopcat):
    source, warehouse = database("sqlite"), f"duckdb:///{home}/data/warehouse.duckdb"
    source.sql("CREATE TABLE staff (id integer PRIMARY KEY)", "INSERT INTO staff VALUES (1), (2)")
    hopcat(home, "init", home, "--source", f"crm={source.url}", "--delivery-type", "FULL_SNAPSHOT")
    vault = home / "models/vault.yaml"
    vault.write_text(f"hash: {{algorithm: sha256, placeholder: '~'}}\n{vault.read_text()}")
    source.sql(
        "CREATE TABLE cover (staff_id int REFERENCES staff, by_id int REFERENCES staff, "
        "PRIMARY KEY (staff_id, by_id))",
        "INSERT INTO cover VALUES (1, 2), (2, 1)",
    )
    hopcat(home, "catalog", "discover", "--connection", "crm", "--delivery-type", "FULL_SNAPSHOT")
    drafted = hopcat(home, "model", "generate", "--output", home / "more.yaml", "--json")
    assert (drafted["hubs"], drafted["links"]) == ([], ["lnk_cover"])
    hopcat(home, "update")
    source.sql("DELETE FROM cover WHERE staff_id = 2")
    hopcat(home, "update")
    assert replace(source, url=warehouse).sql(
        "SELECT s.id, b.id FROM sts_cover JOIN lnk_cover l USING (cover_hk) "
        "JOIN hub_staff s USING (staff_hk) JOIN hub_staff b ON b.staff_hk = l.by_hk "
        "WHERE record_status = 'DELETED'"
    ) == [(2, 1)]


def test_a_project_starts_from_several_schemas(home, database, hopcat):
    source = database("postgresql")
    source.sql(
        "CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.staff (id int PRIMARY KEY)",
        "CREATE TABLE b.staff (id int PRIMARY KEY, other int REFERENCES a.staff)",
    )
    start = ("init", home, "--source", f"crm={source.url}")
    assert "--schema" in hopcat(home, *start, exits=1)
    started = hopcat(home, *start, "--schema", "a", "--schema", "b", "--json")
    assert started["contracts"] == ["a_staff", "b_staff"]
    assert started["model"]["links"] == ["lnk_b_staff_a_staff"]
