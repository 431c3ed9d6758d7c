"""What a look at a MySQL table reads."""

import pytest
from changes.plain_copy import copied
from msgspec.structs import replace
from sources.helpers import login
from support import crm_project

from hopcat_core import sources
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import BIGINT
from hopcat_core.sources.database import mysql_checksums
from hopcat_core.sources.look import Parts, Whole

KEYS = {
    "dense": ("id int", "seq"),
    "negative": ("id int", "CAST(seq AS SIGNED) - 1000"),
    "unsigned": ("id bigint unsigned", "~0 - seq"),
    "bunched": ("id bigint", "IF(seq = 1, 1 << 60, seq)"),
    "text": ("id varchar(32)", "md5(seq)"),
}


@pytest.fixture(autouse=True)
def _no_table_is_tiny(monkeypatch):
    monkeypatch.setattr(mysql_checksums, "_TINY_ROWS", 0)


def test_a_tiny_table_that_has_changed_is_read_whole(crm, monkeypatch):
    monkeypatch.setattr(mysql_checksums, "_TINY_ROWS", 2000)
    db, project, contracts = crm("mysql", *orders())
    copy = copied(project, contracts["t"])
    db.sql("UPDATE t SET v = 1 WHERE n = 7")
    assert copy.update() and copy.look.scope == Whole()
    assert copy.update() and copy.look.rows is None


def orders(key="dense", name="t"):
    declared, value = KEYS[key]
    return (
        f"CREATE TABLE {name} ({declared} PRIMARY KEY, n int, v int)",
        f"INSERT INTO {name} SELECT {value}, seq, 0 FROM seq_1_to_2000",
    )


def test_few_rows_are_read_for_few_changes_whatever_the_key(crm, monkeypatch):
    monkeypatch.setattr(mysql_checksums, "_MAX_RANGES", 3)
    monkeypatch.setattr(mysql_checksums, "_BRANCHES", 2)
    monkeypatch.setattr(mysql_checksums, "_PARTS_A_STATEMENT", 4)
    db, project, contracts = crm("mysql", *(sql for key in KEYS for sql in orders(key, f"t_{key}")))
    for name, contract in contracts.items():
        copy = copied(project, contract)
        db.sql(
            f"UPDATE {name} SET v = 1 WHERE n IN (1, 500, 969, 1031)", f"DELETE FROM {name} WHERE n = 2000"
        )
        assert copy.update()
        assert 4 <= len(copy.read) <= 5 * 48, name
        assert copy.update()
        assert (copy.look.scope, copy.look.rows, copy.look.is_keyed) == (Parts(()), None, True)


CHANGES = [
    ("varchar(9)", "'a', 'x'", "'A', 'x'"),
    ("varchar(9)", "'a', 'x'", "'a ', 'x'"),
    ("varchar(9)", "'a,1', 'b'", "'a', '1,b'"),
    ("varchar(9)", "NULL, 'a'", "'a', NULL"),
    ("varchar(9)", "NULL, ''", "'', ''"),
    ("varchar(9)", "NULL, ''", "'n', ''"),
    ("varchar(9) CHARSET latin1", "'é', 'x'", "'è', 'x'"),
    ("int", "NULL, 1", "1, NULL"),
    ("int", "1, 23", "12, 3"),
    ("float", "1.0000001, 0", "1.0000002, 0"),
    ("double", "1.2345678901234567e-300, 0", "1.234567890123457e-300, 0"),
    ("timestamp(6) NULL", "'2024-01-01', NULL", "'2024-01-01 00:00:00.000001', NULL"),
    ("varbinary(9)", "x'ff', ''", "x'fe', ''"),
    ("bit(9)", "256, 0", "0, 0"),
    ("longtext", "repeat('a', 9e6), repeat('a', 9e6)", "repeat('a', 9e6), repeat('A', 9e6)"),
    ("uuid", "NULL, NULL", "uuid(), NULL"),
    ("point", "point(1, 2), NULL", "point(2, 1), NULL"),
]


def test_no_change_to_a_value_is_too_small(crm):
    tables = [
        sql
        for place, (type_, old, _) in enumerate(CHANGES)
        for sql in (
            f"CREATE TABLE t{place} (id int PRIMARY KEY, a {type_}, b {type_}, c char(1) CHARSET utf16)",
            f"INSERT INTO t{place} VALUES (1, {old}, 'c')",
        )
    ]
    db, project, contracts = crm("mysql", *tables)
    for place, (type_, _, new) in enumerate(CHANGES):
        copy = copied(project, contracts[f"t{place}"])
        assert copy.update()
        assert not copy.read, type_
        db.sql(f"REPLACE INTO t{place} VALUES (1, {new}, 'c')")
        assert copy.update()
        assert copy.changed == 1, (type_, new)


def test_rows_that_exchange_values_and_bytes_in_another_character_set_are_changes(crm, home):
    db, _, contracts = crm(
        "mysql",
        "CREATE TABLE t (id int PRIMARY KEY, v varchar(9) CHARSET latin1)",
        "INSERT INTO t VALUES (1, 'é'), (2, 'b')",
    )
    with login(db, "SELECT ON t") as url:
        copy = copied(crm_project(home, url), contracts["t"])
        db.sql("UPDATE t SET v = IF(id = 1, 'b', 'é')")
        assert copy.update()
        db.sql("ALTER TABLE t MODIFY v varbinary(9)", "ALTER TABLE t MODIFY v varchar(9) CHARSET cp1251")
        assert copy.update()
        assert ((2, "й") in copy.values(), copy.look.method) == (True, "checksums")


def test_a_key_that_is_respelled_in_its_parent_and_an_exchanged_partition_are_changes(crm):
    db, project, contracts = crm(
        "mysql",
        "CREATE TABLE parent (id varchar(9) PRIMARY KEY)",
        "CREATE TABLE child (id int PRIMARY KEY, p varchar(9), FOREIGN KEY (p) REFERENCES parent (id))",
        "INSERT INTO parent VALUES ('abc')",
        "INSERT INTO child VALUES (1, 'ABC')",
        *orders(),
        "CREATE TABLE spare LIKE t",
        "INSERT INTO spare VALUES (5, 5, 5)",
        "ALTER TABLE t PARTITION BY RANGE (id) "
        "(PARTITION a VALUES LESS THAN (9), PARTITION b VALUES LESS THAN MAXVALUE)",
    )
    child, parted = (copied(project, contracts[name]) for name in ("child", "t"))
    db.sql(
        "SET foreign_key_checks = 0",
        "UPDATE parent SET id = 'Abc'",
        "ALTER TABLE t EXCHANGE PARTITION a WITH TABLE spare",
    )
    assert child.update()
    assert list(child.values()) == [(1, "Abc")]
    assert parted.update()
    assert 0 < len(parted.read) < 32


@pytest.mark.parametrize(("key", "scopes"), [("dense", [Whole, Parts]), ("text", [Whole, Whole, Parts])])
def test_a_table_whose_parts_have_mostly_changed_is_read_whole(crm, monkeypatch, key, scopes):
    monkeypatch.setattr(mysql_checksums, "_SMALL_ROWS", 100)
    db, project, contracts = crm("mysql", *orders(key))
    copy = copied(project, contracts["t"])
    db.sql("UPDATE t SET v = 1 WHERE n % 5 = 0")
    for scope in scopes:
        assert copy.update()
        assert isinstance(copy.look.scope, scope)


def test_parts_are_chosen_anew_for_a_table_that_has_outgrown_them(crm):
    create, fill = orders("text")
    db, project, contracts = crm("mysql", create)
    copy = copied(project, contracts["t"])
    db.sql(fill)
    assert copy.update()
    assert copy.update()
    assert "outgrown" in copy.look.why
    db.sql("DELETE FROM t WHERE n = 1")
    assert copy.update()
    assert len(copy.read) < 64


def test_summary_and_rows_of_all_tables_are_of_one_snapshot(crm):
    db, project, contracts = crm("mysql", *orders(), *orders(name="u"))
    first, second = (copied(project, contracts[name]) for name in "tu")
    db.sql("UPDATE t SET v = 1 WHERE id = 1")
    with sources.Session(project) as session:
        first.take(session, meanwhile=lambda: db.sql("UPDATE t SET v = 2", "UPDATE u SET v = 2"))
        second.take(session)
    assert {row["v"] for row in first.held} == {0, 1}
    assert second.read == []


def test_a_zero_date_is_null_and_counted(crm):
    _, project, contracts = crm(
        "mysql",
        "SET sql_mode = ''",
        "CREATE TABLE t (id int PRIMARY KEY, d date NOT NULL, at timestamp NULL)",
        "INSERT INTO t VALUES (1, 0, 0), (2, 0, NULL)",
    )
    copy = copied(project, contracts["t"])
    assert set(copy.values()) == {(1, None, None), (2, None, None)}
    assert copy.look.notes() == [
        "t.d: 0000-00-00 was read as NULL in 2 of the rows read.",
        "t.at: 0000-00-00 was read as NULL in 1 of the rows read.",
    ]


def test_a_small_table_that_is_unchanged_needs_no_summary(crm, monkeypatch):
    db, project, contracts = crm("mysql", *orders())
    copy = copied(project, contracts["t"])
    for change in ("UPDATE t SET v = 1 WHERE id = 9", "UPDATE t SET v = 0", "DELETE FROM t WHERE id < 99"):
        db.sql(change)
        assert copy.update()
        with monkeypatch.context() as patched:
            patched.setattr(copy, "differing", lambda summary: pytest.fail("a summary was sent"))
            assert copy.update()


def test_a_key_that_two_rows_can_share_once_it_is_read_is_not_said_to_be_enforced(crm):
    _, project, contracts = crm(
        "mysql", "CREATE TABLE t (id varchar(9) PRIMARY KEY)", "INSERT INTO t VALUES ('1'), ('01')"
    )
    as_number = Layout((Column("id", BIGINT, key_position=1),))
    copy = copied(project, replace(contracts["t"], layout=as_number))
    assert (copy.values(), copy.look.is_keyed) == ({(1,): 2}, False)
