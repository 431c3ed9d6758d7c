"""What holds for a table holds for a feed that is made from it."""

import json
import shlex

import pytest
from hop.helpers import xml
from hop.test_feeds import parsed, pick, rows, table
from sources.helpers import login
from support import crm_project, write

from hopcat_core.base.errors import Forbidden
from hopcat_core.base.sql import literal


def import_model(home, hopcat, url, **parts):
    model = {
        "tables/table": [
            table("customer", id="varchar(9)", doc="text"),
            table("orders", id="int4", buyer="varchar(9)"),
        ],
        "relationships/relationship": {
            "childTableName": "orders", "child_columns/child_column": "buyer",
            "parentTableName": "customer", "parent_columns/parent_column": "id",
        },
        "queries/query": {
            "name": "joined", "drivingTableName": "orders", "joins/join": {"tableName": "customer"},
            "columns/column": [pick("orders", "id"), pick("orders", "buyer"), pick("customer", "doc")],
        },
        **parts,
    }  # fmt: skip
    crm_project(home, url)
    write(home, {"m.hsm": xml("source-model", model)})
    hopcat(home, "catalog", "import", home / "m.hsm")


def tables(key="varchar(9)"):
    return (
        f"CREATE TABLE customer (id {key} PRIMARY KEY, doc text)",
        f"CREATE TABLE orders (id int PRIMARY KEY, buyer {key}, "
        "FOREIGN KEY (buyer) REFERENCES customer (id))",
        "INSERT INTO customer VALUES ('abc', 'Ann')",
    )


@pytest.mark.parametrize(
    ("dialect", "key"),
    [("mysql", "varchar(9)"), ("sqlite", "varchar(9) COLLATE NOCASE"), ("postgresql", "citext")],
)
def test_a_join_gives_a_foreign_key_in_its_parents_spelling(home, database, hopcat, dialect, key):
    db = database(dialect)
    db.sql("CREATE EXTENSION citext" if key == "citext" else "SELECT 1")
    db.sql(*tables(key), "INSERT INTO orders VALUES (1, 'ABC')")
    import_model(home, hopcat, db.url)
    assert rows(home, "joined") == [(1, "abc", "Ann")]


def test_a_policy_on_any_of_its_tables_needs_the_feeds_own_acceptance(home, database, hopcat):
    db = database("postgresql")
    db.sql(*tables(), "INSERT INTO orders VALUES (1, 'abc'), (2, 'abc')")
    db.sql("ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY first ON orders USING (id = 1)")
    with login(db, "SELECT ON ALL TABLES IN SCHEMA public") as url:
        import_model(home, hopcat, url)

        def cause():
            subjects = hopcat(home, "harvest", "--all", "--json")["subjects"]
            return next(subject["cause"] for subject in subjects if subject["subject_key"].endswith("joined"))

        assert cause() == "filtered"
        with pytest.raises(Forbidden, match="policy first on orders") as refusal:
            rows(home, "joined")
        hopcat(home, *shlex.split(str(refusal.value).split("`")[1])[1:])
        assert (cause(), rows(home, "joined")) == ("", [(1, "abc", "Ann")])


def test_a_refresh_does_not_drop_a_feeds_field_that_was_renamed_beneath(home, database, hopcat):
    db = database("sqlite")
    db.sql(*tables(), "INSERT INTO orders VALUES (1, 'abc')")
    import_model(home, hopcat, db.url)
    db.sql("ALTER TABLE customer RENAME doc TO docs")
    message = hopcat(home, "catalog", "refresh", exits=1)
    hopcat(home, *shlex.split(message.split("`")[1])[1:])
    hopcat(home, "catalog", "refresh")
    assert rows(home, "joined") == [(1, "abc", "Ann")]


def test_a_json_value_is_spelled_as_it_is_alone(home, database, hopcat):
    db = database("sqlite")
    db.sql(*tables())
    feed = parsed({"name": "k", "path": "$.k", "hopType": "String"})
    feed["fields/field"] = feed["fields/field"][1:]
    import_model(home, hopcat, db.url, **{"json-sources/json-source": feed})

    def spelled(*values):
        documents = (f"({place}, {literal(json.dumps({'k': value}))})" for place, value in enumerate(values))
        db.sql("DELETE FROM customer", f"INSERT INTO customer VALUES {', '.join(documents)}")
        return set(rows(home, "parsed"))

    values = (4000123412341234, 2.5, "z", True)
    assert spelled(*values) == set().union(*map(spelled, values))
    assert ("4000123412341234",) in spelled(*values)
