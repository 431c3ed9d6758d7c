"""Satellites and status tables."""

import json
from datetime import timedelta

from lab import day
from support import write
from warehouse.in_steps import vault

from hopcat_core import open_project
from hopcat_core.definitions import Definition
from hopcat_core.definitions.discover import discover_source

MICROSECOND = timedelta(microseconds=1)


def history(lab, columns="v", table="sat_s"):
    return [
        row[1:] for row in lab.rows(f"SELECT t.load_date, {columns} FROM {table} t JOIN hub_s USING (s_hk)")
    ]


def test_values_are_compared_exactly(lab):
    lab.table("s", "id integer, v text")
    lab.models(vault())
    lab.load_each("s", *([(1, v)] for v in (None, "", "", "a", "a ", "A ", "a")))
    assert history(lab) == [(None,), ("",), ("a",), ("a ",), ("A ",), ("a",)]


def test_empty_text_can_equal_null(lab):
    lab.table("s", "id integer, v text")
    lab.models(vault(header="empty_is_null: true"))
    lab.load_each("s", [(1, None)], [(1, "")], [(1, ""), (1, None)])
    assert history(lab) == [(None,)]


def test_repeats_collapse_and_conflicts_fail(lab):
    lab.table("s", "id integer, v text")
    lab.models(vault())
    lab.load_each("s", [(1, "a"), (1, "a")])
    lab.fill("s", [(1, "a"), (7, "b"), (7, "c"), (8, "d")])
    message = lab.failure(2, "sat_s")
    assert "id = '7'" in message and "order_by" in message
    assert history(lab) == [("a",)]


def test_declared_order_and_a_repeated_batch(lab):
    lab.table("s", "id integer, v text, n integer")
    lab.models(
        vault("attributes: v", "columns: {load_end_date: until}"), config="tables: {sat_s: {order_by: n}}"
    )
    batch = [(1, "A", 3), (1, "B", 1), (1, "B", 2)]
    lab.load_each("s", [(1, "A", 0)], batch)
    lab.load_each("s", batch, batch, start=2)
    assert history(lab, "v, t.load_date, until") == [
        ("A", day(1), day(2)),
        ("B", day(2), day(2) + MICROSECOND),
        ("A", day(2) + MICROSECOND, None),
    ]
    lab.fill("s", [(1, "X", 5), (1, "Y", 5)])
    assert "n = '5'" in lab.failure(4, "sat_s")


def test_a_growing_log_is_not_stored_twice(lab):
    lab.table("s", "id integer, v text, n integer")
    lab.models(vault("order_by: n"))
    log = [(1, "A", 1), (1, "B", 2), (1, "A", 3), (1, "C", 4)]
    lab.load_each("s", log[:2], log[:3], log)
    assert history(lab, "v, n") == [row[1:] for row in log]


def test_a_multi_active_set_grows_repeats_and_shrinks(lab):
    lab.table("s", "id integer, kind text, v text", delivery_type="FULL_SNAPSHOT")
    lab.models(vault("driving_key: kind, track_status: true"))
    both = [(1, "home", "1"), (1, None, "2")]
    lab.load_each("s", both[:1], both, both, both[:1])
    assert history(lab, "kind, v") == [("home", "1"), (None, "2")]
    assert history(lab, "kind, record_status", "sts_s") == [
        ("home", "ACTIVE"),
        (None, "ACTIVE"),
        (None, "DELETED"),
    ]


def test_one_deletion_and_one_revival(lab):
    lab.table("s", "id integer, v text", delivery_type="FULL_SNAPSHOT")
    lab.models(vault("track_status: true"))
    both = [(1, "a"), (2, "b")]
    lab.load_each("s", both, both[:1], both[:1], both)
    assert history(lab, "id, record_status, t.load_date, t.record_source", "sts_s")[1:] == [
        (2, "ACTIVE", day(1), "s"),
        (2, "DELETED", day(2), "s"),
        (2, "ACTIVE", day(4), "s"),
    ]
    lab.fill("s", [])
    assert "allow_empty" in lab.failure(5, "sts_s")
    lab.models(vault("track_status: {allow_empty: true}"))
    assert lab.load(5)["sts_s"] == 2


def test_status_rows_on_every_load(lab):
    lab.table("s", "id integer, v text", [(1, "a")], delivery_type="FULL_SNAPSHOT")
    lab.models(vault("track_status: {every_load: true}"))
    assert [lab.load(number)["sts_s"] for number in (1, 2, 2, 3)] == [1, 1, 0, 1]


def test_untracked_attributes_make_no_row(lab):
    lab.table("s", "id integer, v text, seen integer")
    lab.models(vault("untracked: seen"))
    lab.load_each("s", [(1, "a", 1)], [(1, "a", 2)], [(1, "b", 3)])
    assert history(lab, "v, seen") == [("a", 1), ("b", 3)]


def test_a_row_without_a_key_is_kept_once(lab):
    lab.table("s", "id integer, v text", [(1, "a"), (None, "lost?")])
    lab.models(vault())
    for number in (1, 2):
        assert lab.attempt(number, full_read=True)["sat_s"].rows_quarantined == 1
    [(table, reason, data)] = lab.rows("SELECT child_table, reason, row_data FROM dv_orphan_quarantine")
    assert (table, reason, json.loads(data)) == ("sat_s", "NULL_KEY", {"id": None, "v": "lost?"})
    assert lab.rows("SELECT id FROM hub_s") == [(1,)]


def test_changed_data_at_the_same_load_date_is_refused(lab):
    lab.table("s", "id integer, v text")
    lab.models(vault())
    lab.load_each("s", [(1, "a")])
    lab.fill("s", [(1, "b")])
    assert "later load date" in lab.failure(1, "sat_s")


def test_each_file_is_a_delivery_taken_once(lab):
    write(lab.home, {"in/1.csv": "id,v\n1,A\n2,X\n", "in/2.csv": "id,v\n1,B\n"})
    settings = Definition(
        name="s", source_type="CSV", path=str(lab.home / "in"), files="each", delivery_type="FULL_SNAPSHOT"
    )
    discover_source(open_project(lab.home), settings)
    lab.models(vault("track_status: true"))
    lab.load(1)
    write(lab.home, {"in/3.csv": "id,v\n1,A\n2,X\n"})
    lab.load(2)
    assert set(lab.load(3).values()) == {0}
    assert history(lab, "id, v") == [(1, "A"), (2, "X"), (1, "B"), (1, "A")]
    assert [status for id_, status in history(lab, "id, record_status", "sts_s") if id_ == 2] == [
        "ACTIVE",
        "DELETED",
        "ACTIVE",
    ]
    write(lab.home, {"in/0.csv": "id,v\n1,Z\n"})
    assert "0.csv" in lab.failure(4, "sat_s")


def test_deliveries_are_in_natural_order(lab):
    write(lab.home, {"in/d1.csv": "id,v\n1,A\n", "in/d2.csv": "id,v\n1,B\n"})
    settings = Definition(name="s", source_type="CSV", path=str(lab.home / "in"), files="each")
    discover_source(open_project(lab.home), settings)
    lab.models(vault())
    lab.load(1)
    write(lab.home, {"in/d10.csv": "id,v\n1,C\n"})
    lab.load(2)
    assert history(lab) == [("A",), ("B",), ("C",)]
    write(lab.home, {"in/d3.csv": "id,v\n1,D\n"})
    assert "comes before d10.csv" in lab.failure(3, "sat_s")
