"""Models that have catalogs, schemas and groups of their own."""

import duckdb
import pytest
from support import write

HUB = "catalog: {0}\nschema: s_{0}\nhubs: {{hub_c: {{key: id, sources: {1}}}}}"


@pytest.fixture
def two(home, hopcat):
    """The models a and b each have a `hub_c`, from a catalog that has both `c` and `d`."""
    groups = "{g: {data_vault: [a.yaml, b.yaml]}, later: {business_vault: bv.yaml}}"
    write(home, {"hopcat.yaml": f"name: p\ncatalogs: {{main: main, a: a, b: b}}\ngroups: {groups}"})
    write(home, {"a.yaml": HUB.format("a", "c"), "b.yaml": HUB.format("b", "d"), "bv.yaml": "tables: {}"})
    for catalog in "ab":
        write(home, {f"{catalog}.csv": f"id\nfrom {catalog}\n"})
        for name in "cd":
            hopcat(
                home,
                "catalog",
                "discover",
                "--csv",
                home / f"{catalog}.csv",
                "--name",
                name,
                "--catalog",
                catalog,
            )
    return home


def ids(home, table):
    with duckdb.connect(home / "data/warehouse.duckdb") as warehouse:
        return [id_ for (id_,) in warehouse.sql(f"SELECT id FROM {table}").fetchall()]


def test_each_model_reads_from_and_is_published_to_its_own_catalog(two, hopcat):
    hopcat(two, "update", "g")
    assert (ids(two, "s_a.hub_c"), ids(two, "s_b.hub_c")) == (["from a"], ["from b"])
    registered = {
        path.relative_to(two).parts[0]: path.stem for path in two.glob("*/hop/p/models-registry/dv/*")
    }
    assert registered == {"a": "a", "b": "b"}
    assert [each["catalog_connection"] for each in hopcat(two, "harvest", "g", "--json")["subjects"]] == [
        "a",
        "b",
    ]


def test_two_different_contracts_of_one_name_are_refused(two, hopcat):
    write(two, {"b.yaml": HUB.format("b", "c")})
    assert "The models a and b read different contracts named c" in hopcat(two, "update", "g", exits=2)


@pytest.mark.parametrize("query", ["from: b.hub_c", "sql: \"SELECT id FROM {{ ref('B', 'hub_c') }}\""])
def test_a_table_is_taken_from_the_model_that_is_named(two, hopcat, query):
    write(two, {"bv.yaml": f"tables: {{t: {{{query}}}}}"})
    hopcat(two, "update", "g", "--model", two / "bv.yaml", "--model", "b")
    assert ids(two, "t") == ["from b"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("'hub_c'", "Write a.hub_c or b.hub_c"),
        ("'nobody', 'hub_c'", "unknown model 'nobody'"),
        ("'a', 'hub_d'", "the model a has an unknown table 'hub_d'"),
    ],
)
def test_a_reference_in_doubt_is_refused(two, hopcat, names, cause):
    write(two, {"bv.yaml": f'tables: {{t: {{sql: "SELECT id FROM {{{{ ref({names}) }}}}"}}}}'})
    assert cause in hopcat(two, "update", "g", "--model", two / "bv.yaml", exits=2)


def test_a_published_model_of_another_group_can_be_read(two, hopcat):
    write(two, {"bv.yaml": "tables: {t: {sql: \"SELECT id FROM {{ ref('b', 'hub_c') }}\"}}"})
    assert "must have been loaded" in hopcat(two, "update", "later", exits=2)
    hopcat(two, "update", "g")
    hopcat(two, "update", "later")
    assert ids(two, "t") == ["from b"]


@pytest.mark.parametrize("kind", ["current_views: {now: {hub: hub_c}}", "scd2: {now: {satellites: [sat_c]}}"])
def test_a_table_of_another_group_may_stand_on_that_groups_vault(home, hopcat, kind):
    groups = "{g: {data_vault: v.yaml, business_vault: b.yaml}, later: {business_vault: m.yaml}}"
    write(
        home,
        {
            "hopcat.yaml": f"name: p\ngroups: {groups}",
            "c.csv": "id,name\nx,Ann\n",
            "v.yaml": "hubs: {hub_c: {key: id, sources: c}}\nsatellites: {sat_c: {parent: hub_c, source: c}}",
            "b.yaml": kind,
            "m.yaml": "tables: {t: {sql: \"SELECT name AS id FROM {{ ref('b', 'now') }}\"}}",
        },
    )
    hopcat(home, "catalog", "discover", "--file", home / "c.csv")
    hopcat(home, "update", "g")
    hopcat(home, "update", "later")
    assert ids(home, "t") == ["Ann"]
