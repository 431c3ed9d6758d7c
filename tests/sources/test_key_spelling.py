"""A key that the source takes for one thing is one thing, and a value's spelling is its own."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from itertools import permutations

import pandas as pd
import pyarrow as pa
import pytest
from sources.helpers import login, rows, stored, typed
from support import crm_project

from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT, TIMESTAMP
from hopcat_core.sources.arrow import to_arrow
from hopcat_core.sources.convert import convert

NONDETERMINISTIC = "CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
CITEXT = "CREATE SCHEMA x; CREATE EXTENSION citext SCHEMA x"  # off the search path
# What comes first, the key's type, and the spellings of the parents `abc` and `é` that the source accepts.
SOURCES = {
    "mysql": ("mysql", "DO 0", "varchar(9)", ["ABC", "abc ", "E"]),
    "citext": ("postgresql", CITEXT, "x.citext", ["ABC", "Abc", "É"]),
    "icu": ("postgresql", NONDETERMINISTIC, "text COLLATE ci", ["ABC", "ábc", "E"]),
    "nocase": ("sqlite", "PRAGMA foreign_keys = on", "text COLLATE NOCASE", ["ABC", "Abc", "é"]),
}  # fmt: skip


def shop(first, type_, spellings):
    a, b, e = spellings
    return (
        first,
        f"CREATE TABLE customer (id {type_} PRIMARY KEY, name text, boss {type_}, "
        "FOREIGN KEY (boss) REFERENCES customer (id))",
        f"CREATE TABLE orders (id int PRIMARY KEY, customer_id {type_}, "
        "FOREIGN KEY (customer_id) REFERENCES customer (id))",
        f"CREATE TABLE account (owner {type_}, n int, kind text, PRIMARY KEY (owner, n), "
        "FOREIGN KEY (owner) REFERENCES customer (id))",
        f"CREATE TABLE payment (id int PRIMARY KEY, n int, payer {type_}, "
        "FOREIGN KEY (payer, n) REFERENCES account (owner, n))",
        f"INSERT INTO customer VALUES ('abc', 'Ann', NULL), ('é', 'Eve', '{a}')",
        f"INSERT INTO orders VALUES (1, '{a}'), (2, '{b}'), (3, '{e}'), (4, NULL)",
        f"INSERT INTO account VALUES ('{a}', 1, 'cash')",
        f"INSERT INTO payment VALUES (1, 1, '{b}'), (2, NULL, 'nobody')",
    )


def assert_one_customer_each(home):
    hub = "SELECT id FROM hub_customer WHERE record_source IN ('customer', 'orders', 'account')"
    assert stored(home, hub) == [("abc",), ("é",)]
    orders = "hub_orders o JOIN lnk_orders_customer USING (orders_hk) JOIN sat_customer s USING (customer_hk)"
    assert stored(home, f"SELECT o.id, s.name FROM {orders} WHERE o.id > 0") == [
        (1, "Ann"), (2, "Ann"), (3, "Eve")
    ]  # fmt: skip
    payments = (
        "hub_payment p JOIN lnk_payment_account USING (payment_hk) JOIN sat_account a USING (account_hk) "
        "JOIN lnk_account_customer USING (account_hk) JOIN sat_customer s USING (customer_hk)"
    )
    assert stored(home, f"SELECT p.id, a.kind, s.name FROM {payments} WHERE p.id > 0") == [(1, "cash", "Ann")]


@pytest.mark.parametrize("source", SOURCES)
def test_a_customer_is_reached_by_all_its_orders(home, database, hopcat, source):
    dialect, *rest = SOURCES[source]
    db = database(dialect)
    db.sql(*shop(*rest))
    hopcat(home, "init", home, "--source", f"crm={db.url}")
    hopcat(home, "update")
    assert_one_customer_each(home)
    read = hopcat(home, "catalog", "read", "customer", "--field", "boss", "--json")
    assert {row["boss"] for row in read} == {None, "abc"}
    assert {row["payer"] for row in hopcat(home, "catalog", "read", "payment", "--json")} == {"abc", "nobody"}


@pytest.mark.parametrize("source", ["citext", "icu"])
def test_so_it_is_in_the_warehouses_own_database(home, database, hopcat, source):
    dialect, *rest = SOURCES[source]
    db = database(dialect)
    db.sql(*shop(*rest))
    hopcat(home, "init", home, "--source", f"crm={db.url}")
    config = home / "hopcat.yaml"
    config.write_text(config.read_text().replace("connections:\n", f"connections:\n  warehouse: {db.url}\n"))
    hopcat(home, "update")
    assert_one_customer_each(home)


def test_rows_are_neither_doubled_nor_lost_for_their_parents_sake(crm, home):
    db, project, records = crm(
        "mysql",
        "CREATE TABLE tag (name varchar(9), KEY (name))",
        "CREATE TABLE item (id int, tag varchar(9), FOREIGN KEY (tag) REFERENCES tag (name))",
        "INSERT INTO tag VALUES ('red'), ('red')",
        "SET foreign_key_checks = 0",
        "INSERT INTO item VALUES (1, 'RED'), (2, 'Orphan')",
    )
    assert sorted(rows(project, records["item"])) == [(1, "red"), (2, "Orphan")]
    with login(db, "SELECT ON item") as url:
        assert sorted(rows(crm_project(home, url), records["item"])) == [(1, "RED"), (2, "Orphan")]


@pytest.mark.parametrize(
    ("dialect", "parent", "child", "values", "expected"),
    [
        ("sqlite", "integer", "text", ("1", "'01'"), "1"),
        ("sqlite", "", "", ("4000123412341234", "4000123412341234.0"), "4000123412341234"),
        ("sqlite", "text COLLATE RTRIM", "text", ("'a'", "'a  '"), "a"),
        ("postgresql", "char(4)", "varchar(4)", ("'a'", "'a '"), "a"),
    ],
)
def test_a_foreign_key_of_another_type_takes_its_parents_spelling(
    crm, dialect, parent, child, values, expected
):
    _, project, records = crm(
        dialect,
        "PRAGMA foreign_keys = on" if dialect == "sqlite" else "SELECT",
        f"CREATE TABLE parent (id {parent} PRIMARY KEY)",
        f"CREATE TABLE child (ref {child} REFERENCES parent)",
        "INSERT INTO parent VALUES ({})".format(*values),
        f"INSERT INTO child VALUES ({values[1]})",
    )
    assert rows(project, records["child"]) == [(expected,)]


def test_a_sqlite_value_is_spelled_as_it_is_alone(crm):
    spellings = {
        "4000123412341234": "4000123412341234",
        "2.5": "2.5",
        "3.0": "3",
        "x'6162'": "ab",
        "'z'": "z",
    }
    db, project, records = crm("sqlite", "CREATE TABLE t (k)")
    for together in (*permutations(spellings, 2), *zip(spellings), tuple(spellings)):
        db.sql("DELETE FROM t", f"INSERT INTO t VALUES (NULL), {', '.join(f'({v})' for v in together)}")
        assert rows(project, records["t"]) == [(None,), *((spellings[value],) for value in together)]
    db.sql("DELETE FROM t", "INSERT INTO t VALUES (x'00ff'), (7)")
    assert rows(project, typed(records["t"], k="blob")) == [(b"\0\xff",), (b"7",)]


def as_text(table):
    return convert("feed", Column("k", TEXT), table["k"].combine_chunks()).to_pylist()


def test_a_python_value_is_spelled_as_it_is_alone():
    noon = datetime(2024, 1, 1, 12)
    values = [
        4000123412341234, 2**70, 2.5, 1.0, True, Decimal("1.5"), Decimal("2.25"), b"ab", "z", {"a": 1}, noon,
        noon.replace(tzinfo=UTC), noon.replace(tzinfo=timezone(timedelta(hours=2))), noon.date(),
    ]  # fmt: skip

    def spelled(*some):
        return as_text(to_arrow([{"k": value} for value in some], texts=["k"]))

    for a, b in permutations(values, 2):
        assert spelled(a, b) == spelled(a) + spelled(b)
    frame = pd.DataFrame({"k": [4000123412341234, None]})
    assert as_text(to_arrow(frame, texts=["k"])) == ["4000123412341234", None]


def test_moments_with_and_without_a_zone_read_side_by_side():
    text = pa.array(["2024-01-01 12:00:00+02:00", None, "2024-01-01 12:00:00"])
    assert convert("feed", Column("at", TIMESTAMP), text).to_pylist() == [
        datetime(2024, 1, 1, 10), None, datetime(2024, 1, 1, 12)
    ]  # fmt: skip
