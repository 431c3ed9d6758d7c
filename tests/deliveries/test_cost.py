"""A load costs what changed: in the rows that are read, and in the statements that are run."""

import time
from contextlib import closing, nullcontext

import pytest
from lab import Lab

from hopcat_core import load_group, open_project
from hopcat_core.sources.database import postgresql
from hopcat_core.sources.database.selection import Selection
from hopcat_core.undo import undo

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, track_status: true}}
"""
BUSINESS = """
scd2: {person: {satellites: [sat_s]}}
tables:
  total: {sql: "SELECT count(*) AS n FROM {{ source('s') }}"}
  seen: {materialize: view, sql: SELECT * FROM person}
  clocked: {sql: "SELECT count(*) AS n, current_date AS today FROM person"}
"""
MART = "dimensions: {dim_s: {sql: 'SELECT id, max(v) AS v FROM seen GROUP BY id', key: id, attributes: [v]}}"
RULES = "quality: {sources: {s: [{not_null: [v]}, {column: v, pattern: '[a-z]+'}]}}"


def busy_tables(lab, number):
    *_, finished = lab.events(number)
    assert finished.passed, finished.reasons
    return {done.table.name for done in finished.tables if done.sql}


@pytest.mark.usefixtures("undisturbed")
@pytest.mark.parametrize(
    ("warehouse", "source", "method"),
    [
        ("duckdb", "postgresql", "row versions"),
        ("postgresql", None, "row versions"),
        ("postgresql", "mysql", "checksums"),
    ],
)
def test_only_changes_are_read_whatever_reads_the_source(home, database, hopcat, warehouse, source, method):
    lab = Lab(home, database(warehouse), source and database(source))
    lab.table(
        "s",
        "id integer primary key, v varchar(9)",
        [(key, "a") for key in range(6000)],
        delivery_type="FULL_SNAPSHOT",
    )
    lab.models(VAULT, BUSINESS, MART, group=RULES)
    lab.load(1)
    lab.source.sql(
        f"UPDATE {lab.schema}.s SET v = 'b' WHERE id = 7", f"DELETE FROM {lab.schema}.s WHERE id = 8"
    )
    [read] = hopcat(home, "update", "--json", "--load-date", "2024-01-02")["sources"]
    assert (read["name"], read["method"], read["rows_changed"]) == ("s", method, 2) and read[
        "rows_read"
    ] < 100
    assert lab.rows("SELECT n FROM total") == [(5999,)]
    assert busy_tables(lab, 3) == {"clocked"}

    for _ in range(2):
        undo(load_group(open_project(home)))
    again = lab.sources(2)["s"]
    assert (again.method, again.rows_changed) == (method, 2) and again.rows_read < 100
    assert lab.rows("SELECT id, v FROM dim_s WHERE v = 'b'") == [(7, "b")]
    forced = lab.sources(4, full_read=True)["s"]
    assert (forced.rows_read, forced.rows_changed, forced.why) == (5999, 0, "it was asked for")


def test_unchanged_files_are_not_read_for_rules_or_sql(lab):
    lab.files({"1.csv": "id,v\n1,a\n", "2.csv": "id,v\n2,a\n"}, key=["id"], delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT, BUSINESS, MART, group=RULES)
    lab.load(1)
    lab.deliver({"2.csv": "id,v\n2,b\n3,c\n"})
    assert lab.sources(2)["s"].rows_read in (2, 3)  # a file that was written just now is read once more
    assert lab.rows("SELECT n FROM total") == [(3,)]
    lab.deliver({"2.csv": "id,v\n2,b\n3,7\n"})
    assert lab.attempt(3)["sat_s"].held_by == "quality"


def test_a_table_is_skipped_only_while_all_that_it_reads_is_the_same(quick):
    quick.table("s", "id integer primary key, v text", [(1, "a")], delivery_type="FULL_SNAPSHOT")
    quick.warehouse.sql("CREATE TABLE own AS SELECT 1 AS n")
    quick.models(VAULT, BUSINESS + "  outside: {sql: SELECT n FROM own}\n", MART)
    quick.load(1)
    assert busy_tables(quick, 2) == {"clocked", "outside"}
    quick.fill("s", [(1, "b")])
    assert busy_tables(quick, 3) == {"sat_s", "person", "total", "dim_s", "clocked", "outside"}
    quick.warehouse.sql("UPDATE dim_s SET v = 'wrong' WHERE id = 1")
    quick.load(4)
    assert quick.rows("SELECT v FROM dim_s WHERE id = 1") == [("b",)]


def test_a_fact_and_a_sql_table_can_ask_for_only_new_rows(lab):
    lab.table("s", "id integer primary key, v text", [(1, "a"), (2, "a")], delivery_type="FULL_SNAPSHOT")
    lab.models(
        VAULT,
        """
        tables:
          log: {only_new: [sat_s], sql: "SELECT id, v FROM {{ ref('sat_s') }} JOIN hub_s USING (s_hk)"}
          batches: {only_new: true, sql: "SELECT count(*) AS n FROM {{ source('s') }}"}
        """,
        "facts: {f: {source: s, only_new: true, mode: append, degenerate: v}}",
    )
    lab.load(1)
    lab.fill("s", [(2, "a"), (3, "a")])
    lab.load(2)
    lab.fill("s", [(2, "b"), (3, "a")])
    lab.load(3)
    assert set(lab.load(4).values()) == {0}
    assert lab.rows("SELECT id, v FROM log") == [(1, "a"), (2, "a"), (2, "b"), (3, "a")]
    assert lab.rows("SELECT n FROM batches") == [(1,), (1,), (2,)]
    assert lab.rows("SELECT v FROM f") == [("a",), ("a",), ("a",), ("b",)]


@pytest.mark.parametrize("second_file", ["new", "changed"])
def test_an_equal_sale_is_kept_when_its_fact_gains_a_column_and_a_file_is_archived(lab, second_file):
    fact = "facts: {f: {source: s, mode: append, measures: [%s]}}"
    lab.files({"1.csv": "v,w\n10,1\n", "2.csv": "v,w\n20,2\n"}, files="each")
    lab.models(dm=fact % "v")
    lab.load(1)
    lab.models(dm=fact % "v, w")
    lab.deliver({"1.csv": None})
    if second_file == "changed":
        lab.load(2)
        lab.deliver({"2.csv": "v,w\n20,2\n10,3\n"})
    else:
        lab.deliver({"3.csv": "v,w\n10,3\n"})
    lab.load(3)
    assert lab.rows("SELECT v, w FROM f") == [(10, None), (10, 3), (20, 2)]


@pytest.mark.parametrize("engine", ["duckdb", "postgresql"])
@pytest.mark.parametrize(
    ("type_", "key"),
    [("smallint", "i * 3 - 15000"), ("bigint", "i * i * i - 999"), ("bigint", f"i + {2**62}")],
)
@pytest.mark.usefixtures("undisturbed")
def test_few_deletions_are_found_by_ranges_of_an_integer_key(home, database, monkeypatch, engine, type_, key):
    monkeypatch.setattr(postgresql, "_SLICE_BYTES", 8192)
    read_all, keys = [], Selection.keys
    monkeypatch.setattr(Selection, "keys", lambda *given: read_all.append(True) or keys(*given))
    lab = Lab(home, database(engine), database("postgresql"))
    lab.table("s", f"id {type_} primary key, v varchar(9)", delivery_type="FULL_SNAPSHOT")
    lab.source.sql(f"INSERT INTO src.s SELECT {key}, 'a' FROM generate_series(1::bigint, 12000) i")
    lab.models(VAULT)
    lab.load(1)
    ids = [id_ for (id_,) in lab.source.sql("SELECT id FROM src.s ORDER BY id")]
    gone = [ids[0], ids[7], ids[8], ids[5000], ids[-1]]
    new = [id_ for id_ in (ids[0] - 1, ids[7] + 1, ids[-1] + 1) if id_ not in ids]  # one beside a deleted key
    lab.source.sql(
        f"DELETE FROM src.s WHERE id IN ({', '.join(map(str, gone))})",
        f"INSERT INTO src.s SELECT unnest(ARRAY{new}), 'b'",
        "CHECKPOINT",  # or the vacuum cannot yet mark the pages as visible to all
        "VACUUM src.s",
    )
    assert lab.sources(2)["s"].rows_changed == len(gone + new)
    deleted = "SELECT id FROM sts_s JOIN hub_s USING (s_hk) WHERE record_status = 'DELETED'"
    assert lab.rows(deleted) == [(id_,) for id_ in gone]
    assert bool(read_all) == (ids[0] > 2**61)


@pytest.mark.parametrize("dialect", ["sqlite", "sqlite in WAL mode", "duckdb"])
def test_the_tables_of_an_unchanged_file_are_not_read_but_its_views_are(home, database, hopcat, dialect):
    def read_after(*statements):
        db.sql(*statements)
        time.sleep(0.03)  # a write within one tick of the file's clock could go unseen, so it is read again
        return {read["name"]: read["rows_read"] for read in hopcat(home, "update", "--json")["sources"]}

    db = database(dialect.split()[0])
    db.sql(
        *(["PRAGMA journal_mode = wal"] if "WAL" in dialect else []),
        "CREATE TABLE s (id integer PRIMARY KEY, v text)",
        "CREATE VIEW w AS SELECT * FROM s",
    )
    config = f"name: shop\nconnections: {{crm: '{db.url}'}}\ngroups: {{all: {{data_vault: v.yaml}}}}"
    (home / "hopcat.yaml").write_text(config)
    hopcat(home, "catalog", "discover", "--connection", "crm")
    vault = "hubs: {h: {key: id, sources: [s, w]}}\nsatellites: {sat: {parent: h, source: s}}"
    (home / "v.yaml").write_text(vault)
    assert read_after("INSERT INTO s VALUES (1, 'a')") == {"s": 1, "w": 1}
    assert read_after() == {"s": 0, "w": 1}
    with closing(db.connection.connect(write=True)) if "WAL" in dialect else nullcontext() as other:
        if other:  # while it is open, a write stays in the log
            other.execute("SELECT * FROM s").fetchall()
        assert read_after("UPDATE s SET v = 'b'") == {"s": 1, "w": 1}
