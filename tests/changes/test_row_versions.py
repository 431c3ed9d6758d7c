"""What a look at a PostgreSQL table reads, and when it reads everything."""

import subprocess
import sys
from contextlib import closing

import pytest
from changes.plain_copy import copied
from sources.helpers import login
from support import crm_project

from hopcat_core import sources
from hopcat_core.base.errors import SourceError
from hopcat_core.sources.database import pg_versions, postgresql
from hopcat_core.sources.look import Whole

pytestmark = pytest.mark.usefixtures("undisturbed")
TABLE = (
    "CREATE TABLE t (id int PRIMARY KEY, v text)",
    "INSERT INTO t SELECT i, 'a' FROM generate_series(1, 99) i",
)
ANOTHER_TRANSACTION = "SELECT pg_current_xact_id()"
"""Without one, a look does not scan the table at all."""


@pytest.fixture
def table(crm):
    db, project, contracts = crm("postgresql", *TABLE)
    return db, copied(project, contracts["t"])


def ids(copy):
    return sorted(row["id"] for row in copy.read)


@pytest.mark.parametrize(("limit", "value"), [("ADDRESSES", 1), ("ADDRESSES", 9), ("ADDRESSED_BYTES", -1)])
def test_only_written_rows_are_read_and_keys_only_after_a_deletion(table, monkeypatch, limit, value):
    monkeypatch.setattr(pg_versions, f"_MAX_{limit}", value)
    db, copy = table
    db.sql("UPDATE t SET v = 'b' WHERE id = 7", "INSERT INTO t VALUES (100)", "VACUUM FREEZE t")
    assert copy.update()
    assert (ids(copy), copy.read_keys) == ([7, 100], False)
    db.sql("DELETE FROM t WHERE id = 8", "INSERT INTO t VALUES (101)")
    assert copy.update()
    assert (ids(copy), copy.read_keys) == ([101], True)
    assert copy.update()
    assert (copy.look.rows, copy.read_keys) == (None, False)


@pytest.mark.parametrize("setting", ["track_counts = on", "track_counts = off", "enable_seqscan = off"])
def test_a_scan_counts_the_rows_of_all_partitions_under_any_setting(crm, setting):
    db, project, contracts = crm(
        "postgresql",
        "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY HASH (id)",
        *(f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)),
        TABLE[1],
    )
    db.sql(f"ALTER DATABASE {db.connection.database} SET {setting}")
    copy = copied(project, contracts["t"])
    db.sql("DELETE FROM t WHERE id < 10", "UPDATE t SET v = 'b' WHERE id > 90")
    with sources.Session(project) as session:
        assert copy.full_read(session)  # which the counter of rows also counts
        copy.take(session)
    assert (copy.look.scope.total, ids(copy), copy.rows) == (90, list(range(91, 100)), 90)


def test_an_open_transaction_is_read_when_it_commits_and_holds_nothing_up_before(table):
    db, copy = table
    with closing(db.connection.connect(write=True)) as slow:
        slow.execute("BEGIN; SAVEPOINT a; UPDATE t SET v = 'late' WHERE id = 1; RELEASE a")
        db.sql("UPDATE t SET v = 'b' WHERE id = 2")
        assert copy.update()
        assert ids(copy) == [2]
        assert copy.update()
        assert ids(copy) == []
        slow.execute("COMMIT")
    assert copy.update()
    assert 1 in ids(copy)


def test_a_look_that_finds_nothing_imports_neither_arrow_nor_adbc(table, home):
    db, copy = table
    db.sql(ANOTHER_TRANSACTION)
    script = f"""
import sys, types
from hopcat_core import open_project, sources
from hopcat_core.definitions import discover_tables
project = open_project({str(home)!r})
[contract] = discover_tables(project, "crm")
with sources.Session(project) as session:
    copy = types.SimpleNamespace(position={copy.position!r})
    look = sources.database.look(session, contract, contract.layout.columns, copy)
print(look.rows, look.scope.total, {{"pyarrow", "adbc_driver_manager"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "None 99 set()\n"


@pytest.mark.parametrize(
    ("type_", "value", "change", "why"),
    [
        ("moods", "{calm}", "ALTER TYPE mood RENAME VALUE 'calm' TO 'glad'", "an enum"),
        ("pair", "(1,calm)", "ALTER TYPE mood RENAME VALUE 'calm' TO 'glad'", "an enum"),
        ("pair", "(1,calm)", "ALTER TYPE pair ADD ATTRIBUTE more int", "a composite type"),
        ("int", "1", "ALTER TABLE t DROP v, ADD v int DEFAULT 2", "columns changed"),
        ("int", "1", "ALTER TABLE t ALTER v TYPE int USING v + 1", "rewritten"),
        ("regclass", "other", "ALTER TABLE other RENAME TO renamed", "names from the catalog"),
        ("interval", "1 day", "ALTER DATABASE {} SET IntervalStyle = iso_8601", "settings changed"),
    ],
)
def test_what_changes_values_without_writing_rows_is_a_doubt(crm, type_, value, change, why):
    db, project, contracts = crm(
        "postgresql",
        "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN moods AS mood[]",
        "CREATE TYPE pair AS (n int, m mood)",
        f"CREATE TABLE other (id int); CREATE TABLE t (id int PRIMARY KEY, v {type_})",
        f"INSERT INTO t VALUES (1, '{value}')",
    )
    copy = copied(project, contracts["t"])
    before = copy.values()
    db.sql(change.format(db.connection.database))
    assert copy.update()
    assert copy.values() != before
    assert why in copy.look.why


def test_tables_whose_row_versions_would_miss_a_change_are_read_in_full(crm):
    _, project, contracts = crm(
        "postgresql",
        *TABLE,
        "CREATE VIEW v AS TABLE t; CREATE TABLE keyless AS TABLE t",
        "CREATE TABLE doc (id int PRIMARY KEY); CREATE TABLE memo () INHERITS (doc)",
        "CREATE TABLE code (id char(3) PRIMARY KEY)",
        "CREATE TABLE child (id int PRIMARY KEY, c text REFERENCES code)",
    )
    methods = {name: copied(project, contract).look.method for name, contract in contracts.items()}
    assert {name for name, method in methods.items() if method == "row versions"} == {"t", "code"}


def test_a_login_needs_only_select_and_a_new_policy_is_never_a_deletion(crm, home):
    db, _, contracts = crm("postgresql", *TABLE)
    with login(db, "SELECT (id, v) ON t") as url:
        assert "only some columns" in copied(crm_project(home, url), contracts["t"]).look.why
    with login(db, "SELECT ON t") as url:
        copy = copied(crm_project(home, url), contracts["t"])
        assert copy.update()
        assert copy.look.rows is None
        db.sql(ANOTHER_TRANSACTION)
        with sources.Session(copy.project) as session:
            assert copy.full_read(session)  # which takes the snapshot
            db.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
            with pytest.raises(SourceError, match="row-level security"):
                copy.take(session)
        with pytest.raises(SourceError, match="no policy that shows this login a row"):
            copy.update()


@pytest.mark.parametrize(
    "change", ["TRUNCATE t", "ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t", "DROP TABLE t"]
)
def test_a_swap_after_the_snapshot_fails_that_look_alone(crm, change):
    spare = "CREATE TABLE spare (LIKE t INCLUDING ALL); INSERT INTO spare TABLE t"
    db, project, contracts = crm("postgresql", *TABLE, spare, "CREATE TABLE u (id int PRIMARY KEY)")
    copy, other = (copied(project, contracts[name]) for name in "tu")
    db.sql(ANOTHER_TRANSACTION)
    with sources.Session(project) as session:
        other.take(session)
        db.sql("SET lock_timeout = '5s'", "BEGIN; LOCK u; COMMIT", change)
        with pytest.raises(SourceError, match=r"Run again|does not exist"):
            copy.take(session)
        other.take(session)
        assert not isinstance(other.look.scope, Whole)


@pytest.mark.parametrize("key", ["id", "name", "id, code"])
def test_the_keys_of_a_large_table_are_read_slice_by_slice(crm, home, monkeypatch, key):
    monkeypatch.setattr(postgresql, "_SLICE_BYTES", 8192)
    db, project, contracts = crm(
        "postgresql",
        f"CREATE TABLE t (id bigint, name varchar(20), code uuid, PRIMARY KEY ({key}))",
        "INSERT INTO t SELECT i, 'n,\"' || i, md5(i::text)::uuid FROM generate_series(1, 1000) i",
        "ANALYZE t",
    )
    copy = copied(project, contracts["t"])
    db.sql("DELETE FROM t WHERE id % 97 = 0 OR id BETWEEN 200 AND 600")  # whole pages, too
    assert copy.update() and copy.read_keys
