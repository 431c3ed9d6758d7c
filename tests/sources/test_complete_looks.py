"""A read gives all rows of its source, or fails: whatever is swapped, truncated or cut off meanwhile."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from sources.helpers import login, rows, tuples
from support import crm_project, write

from hopcat_core import sources
from hopcat_core.base.errors import SourceError
from hopcat_core.definitions import Definition, discover_source

ALL_ROWS = [(1,), (2,), (11,)]
FILL = "INSERT INTO {} VALUES (1), (2), (11)"
POSTGRES = (
    "CREATE TABLE earlier AS SELECT 1 AS id",
    "CREATE TABLE t (id int)",
    "CREATE TABLE spare (id int)",
    "CREATE TABLE p (id int) PARTITION BY RANGE (id)",
    "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10)",
    "CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20)",
    "CREATE TABLE doc (id int); CREATE TABLE memo () INHERITS (doc)",
    "CREATE VIEW v AS TABLE t; CREATE VIEW pv AS TABLE p",
    "CREATE SCHEMA next; CREATE TABLE next.t (id int)",
    *map(FILL.format, ("t", "p", "memo")),
)
LOW = "INSERT INTO spare VALUES (1), (2)"
ATTACH = "ALTER TABLE p ATTACH PARTITION spare FOR VALUES FROM (0) TO (10)"
NEW = "CREATE TABLE new AS TABLE t"


def read_after(project, records, name, change):
    """The rows of a table, read after another one and a change in between."""
    with sources.Session(project) as session:
        tuples(sources.read(session, records["earlier"]).batches)
        change()
        return sorted(tuples(sources.read(session, records[name]).batches))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("t", f"{FILL.format('spare')}; ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t"),
        ("t", f"{NEW}; DROP TABLE t CASCADE; ALTER TABLE new RENAME TO t"),
        ("t", f"{FILL.format('next.t')}; ALTER SCHEMA public RENAME TO old; "
              "ALTER SCHEMA next RENAME TO public"),
        ("t", "ALTER TABLE t ADD id2 int; UPDATE t SET id2 = id; ALTER TABLE t RENAME id TO old; "
              "ALTER TABLE t RENAME id2 TO id"),
        ("v", f"TRUNCATE t; {FILL.format('t')}"),
        ("v", f"{FILL.format('spare')}; CREATE OR REPLACE VIEW v AS TABLE spare"),
        ("p", f"{LOW}; ALTER TABLE p DETACH PARTITION p1; {ATTACH}"),
        ("pv", f"{LOW}; DROP TABLE p1; {ATTACH}"),
        ("p", "DROP TABLE p1; CREATE TABLE p3 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1), (2)"),
        ("doc", f"{FILL.format('spare')}; ALTER TABLE memo NO INHERIT doc; ALTER TABLE spare INHERIT doc"),
    ],
)  # fmt: skip
def test_what_postgresql_swaps_after_the_snapshot_is_not_read(crm, name, change):
    db, project, records = crm("postgresql", *POSTGRES)
    with pytest.raises(SourceError, match="Run again"):
        read_after(project, records, name, lambda: db.sql(change))
    assert sorted(rows(project, records[name])) == ALL_ROWS


@pytest.fixture
def long_transaction(database):
    """It keeps every later transaction of the server above the horizon of new snapshots."""
    with database("postgresql").connection.connect(write=True) as session:
        session.execute("BEGIN; SELECT pg_current_xact_id()")
        yield


def test_harmless_changes_stop_no_postgresql_read(long_transaction, crm):
    db, project, records = crm("postgresql", *POSTGRES, "BEGIN; ALTER TABLE p DETACH PARTITION p1; ROLLBACK")
    changes = (
        "CREATE TABLE p3 PARTITION OF p DEFAULT; INSERT INTO p VALUES (99); CREATE INDEX ON p (id)",
        "GRANT SELECT, UPDATE (id) ON p TO PUBLIC; ALTER TABLE p ADD more int; ANALYZE p; TRUNCATE t",
    )
    assert read_after(project, records, "pv", lambda: db.sql(*changes)) == ALL_ROWS


MYSQL = (
    "CREATE TABLE earlier AS SELECT 1 AS id",
    *(f"CREATE TABLE {name} (id int)" for name in ("t", "spare", "u", "u2", "w", "w2", "low")),
    "CREATE TABLE x (m int)",
    "CREATE TABLE p (id int) PARTITION BY RANGE (id) "
    "(PARTITION p1 VALUES LESS THAN (10), PARTITION p2 VALUES LESS THAN (20))",
    "CREATE VIEW inner_u AS SELECT * FROM u",
    "CREATE VIEW v AS SELECT * FROM inner_u",
    "CREATE VIEW wv AS SELECT * FROM w",
    "CREATE TABLE y (n int)",
    "CREATE VIEW yv AS SELECT * FROM y",
    *map(FILL.format, "tuwxyp"),
)


def test_what_mysql_swaps_after_the_snapshot_is_read_whole_or_not_at_all(crm, home):
    db, project, records = crm("mysql", *MYSQL)

    def swap(table, spare):
        return lambda: db.sql(FILL.format(spare), f"RENAME TABLE {table} TO old_{table}, {spare} TO {table}")

    def exchange():
        db.sql("INSERT INTO low VALUES (1), (2)", "ALTER TABLE p EXCHANGE PARTITION p1 WITH TABLE low")

    assert read_after(project, records, "t", swap("t", "spare")) == ALL_ROWS
    assert read_after(project, records, "v", swap("u", "u2")) == ALL_ROWS
    assert read_after(project, records, "p", exchange) == ALL_ROWS
    with pytest.raises(SourceError, match="Run again"):
        read_after(project, records, "x", lambda: db.sql("TRUNCATE x", FILL.format("x")))
    assert read_after(project, records, "yv", lambda: db.sql("DELETE FROM y")) == ALL_ROWS  # one snapshot
    with login(db, "SELECT ON earlier", "SELECT, SHOW VIEW ON wv") as url:  # it cannot see the table
        assert read_after(crm_project(home, url), records, "wv", swap("w", "w2")) == ALL_ROWS


def test_a_sqlite_file_may_be_renamed_over_but_not_overwritten(crm, database):
    tables = ("CREATE TABLE earlier AS SELECT 1 AS id", "CREATE TABLE t (id int)")
    db, project, records = crm("sqlite", *tables, FILL.format("t"))
    path, other = db.connection.database, database("sqlite")
    other.sql(*tables)
    empty, full = other.connection.database, shutil.copy(path, f"{path}.full")
    with pytest.raises(SourceError, match="overwritten while it was read"):
        read_after(project, records, "t", lambda: shutil.copy(empty, path))
    shutil.copy(full, path)
    assert read_after(project, records, "t", lambda: Path(empty).replace(path)) == ALL_ROWS


@pytest.fixture
def folder(home):
    write(home, {"in/1.csv": "id,v\n1,a\n", "in/2.csv": "id,v\n2,b\n"})
    project = crm_project(home)
    return project, discover_source(project, Definition(path="in", delivery_type="FULL_SNAPSHOT"))


@pytest.mark.parametrize(
    "change", [{"in/1.csv": "id,v\n2,b\n"}, {"in/2.csv": "v,id\n7,2\n"}, {"in/3.csv": "id,v\n3,c\n"}]
)
def test_a_folder_that_changes_during_its_read_is_no_snapshot(home, folder, change):
    project, record = folder
    with sources.Session(project) as session:
        batches = sources.read(session, record).batches
        assert tuples([next(batches)]) == [(1, "a")]
        write(home, change)
        with pytest.raises(SourceError, match="Run again"):
            tuples(batches)


def test_a_file_is_looked_at_only_once_its_writer_is_done(home, folder, monkeypatch):
    project, record = folder
    with closing((home / "in/2.csv").open("w")) as writer:
        writer.write("id,v\n")
        writer.flush()

        def finish(_):
            if not writer.closed:
                writer.seek(0)
                writer.write("v,id\n7,2\n")
                writer.close()

        monkeypatch.setattr("hopcat_core.sources.files.file.time.sleep", finish)
        assert rows(project, record) == [(1, "a"), (2, "7")]


@pytest.mark.parametrize(
    "end", [b"3", b'3,"cut', b'3,"cut\noff\n', b'3,"a""', b"3,caf\xc3", b'"3', b"3,c\n\0\0\0\0\0\0"]
)
def test_a_file_that_is_visibly_cut_off_is_refused(home, folder, end):
    project, record = folder
    (home / "in/2.csv").write_bytes(b"id,v\n" + b"2,b\n" * 5000 + end)
    with pytest.raises(SourceError, match=r"2\.csv"):
        rows(project, record, ["id"])


def test_a_read_that_ends_early_leaves_no_lock(crm):
    db, project, records = crm("postgresql", *POSTGRES)
    with sources.Session(project) as session:
        abandoned = sources.read(session, records["t"]).batches
        assert len(next(abandoned)) == 3
    db.sql("SET lock_timeout = '5s'", "TRUNCATE t")
