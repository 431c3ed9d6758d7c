"""However rows are split over loads, and in whatever order, a vault table ends as one load leaves it."""

from datetime import timedelta

import pytest
from lab import day
from warehouse.in_steps import SNAPSHOT, history, in_every_order, vault

pytestmark = pytest.mark.slow

MICROSECOND = timedelta(microseconds=1)


def test_a_log_that_comes_again_or_with_a_late_event(lab):
    lab.table("s", "id integer, v text, seq integer")
    lab.models(vault("order_by: seq", "columns: {load_end_date: until}"), "scd2: {h: {satellites: sat_s}}")
    log = [(1, "new", 1), (1, "paid", 2), (1, "packed", 3), (1, "shipped", 4)]
    lab.load_each("s", log[:1], [log[1], log[3]], log[:2], log, log)
    assert history(lab, "v, t.load_date, until") == [
        ("new", day(1), day(2)),
        ("paid", day(2), day(2) + MICROSECOND),
        ("packed", day(2) + MICROSECOND, day(2) + 2 * MICROSECOND),
        ("shipped", day(2) + 2 * MICROSECOND, None),
    ]
    assert [v for _, v in lab.rows("SELECT valid_from, v FROM h")] == ["new", "paid", "packed", "shipped"]


@pytest.mark.parametrize("attributes", ["attributes: v", "untracked: seq", "attributes: [v, seq]"])
def test_events_in_every_order(lab, attributes):
    lab.table("s", "id integer, v text, seq integer")
    lab.models(vault(f"order_by: seq, {attributes}"))
    batches, keys = in_every_order([("A", 1), ("B", 3), ("A", 5), ("C", 7)])
    lab.load_each("s", *batches, [row for batch in batches for row in batch])
    rows = lab.rows("SELECT id, t.load_date, v FROM sat_s t JOIN hub_s USING (s_hk)")
    assert [(id_, v) for id_, _, v in rows] == [(id_, v) for id_ in keys for v in "ABAC"]
    assert len({row[:2] for row in rows}) == len(rows)


def test_a_log_whose_satellite_gains_an_attribute_is_not_stored_again(lab):
    lab.table("s", "id integer, v text, w text, seq integer")
    lab.models(vault("order_by: seq, attributes: [v, seq]"))
    log = [(1, "A", "x", 1), (1, "B", "y", 2)]
    lab.load_each("s", log)
    lab.models(vault("order_by: seq"))
    lab.load_each("s", log, log, start=2)
    assert history(lab, "v, w") == [("A", None), ("B", None), ("B", "y")]


def test_rows_that_were_stored_without_their_order_are_recognized(lab):
    lab.table("s", "id integer, v text, seq integer", **SNAPSHOT)
    lab.models(vault("order_by: seq, attributes: v, order_restarts: true"))
    log = [(1, "A", 1), (1, "B", 2), (1, "A", 4), (1, "C", 5)]
    lab.load_each("s", log[:3])
    lab.models(vault("order_by: seq, attributes: v"))
    lab.load_each("s", log, [*log, (1, "X", 3)], start=2)
    assert history(lab) == list("ABXAC")


@pytest.mark.parametrize("settings", ["order_by: line", "order_by: line, attributes: v"])
def test_a_number_that_may_start_anew_is_refused_with_two_ways_out(lab, settings):
    lab.table("s", "id integer, v text, line integer")
    lab.models(vault(settings))
    lab.load_each("s", [(1, "A", 1), (1, "B", 2)])
    lab.fill("s", [(1, "C", 1)])
    setting = lab.failure(2, "sat_s").split("`")[1]
    lab.load(2, confirm=("s",))
    assert history(lab) == list("ACB")
    lab.models(vault(settings), config=setting)
    lab.load_each("s", [(1, "D", 1)], start=3)
    assert history(lab) == list("ACBD")


@pytest.mark.parametrize("key", ["", "primary key"])
def test_a_snapshot_whose_date_is_corrected_is_the_current_state(lab, key):
    lab.table("s", f"id integer {key}, v text, changed timestamp", **SNAPSHOT)
    lab.models(vault("order_by: changed"))
    states = [("A", day(1)), ("B", day(9)), ("C", day(3)), ("C", day(3)), ("D", day(4)), ("B", day(9))]
    lab.load_each("s", *([(1, *state)] for state in states))
    assert history(lab) == list("ABCDB")


def test_the_first_source_of_a_reference_wins_across_loads(lab):
    lab.table("a", "id integer, v text", [(1, "first")])
    lab.table("b", "id integer, v text")
    lab.models("references: {r: {key: id, sources: [a, b]}}")
    lab.load(1)
    lab.fill("a", [])
    lab.load_each("b", [(1, "second"), (2, "second")], start=2)
    assert lab.rows("SELECT id, v FROM r") == [(1, "first"), (2, "second")]


def test_a_row_that_is_now_set_aside_is_not_deleted(lab):
    def models(policy):
        lab.models(
            f"""
            hubs: {{hub_s: {{key: id, sources: known}}}}
            satellites: {{sat_s: {{parent: hub_s, source: s, track_status: true, orphans: {policy}}}}}
            """
        )

    lab.table("known", "id integer", [(1,), (2,)])
    lab.table("s", "id integer, v text", [(1, "a"), (2, "b"), (3, "orphan")], **SNAPSHOT)
    models("pass")
    lab.load(1)
    models("quarantine")
    lab.load_each("s", [(1, "a"), (3, "orphan")], start=2)
    assert lab.bag("SELECT record_status FROM sts_s") == {("ACTIVE",): 3, ("DELETED",): 1}


def test_a_row_stays_in_quarantine_once_when_one_of_its_parents_arrives(lab):
    lab.table("known", "id integer", [(1,)])
    lab.table("s", "buyer integer, payer integer", [(2, None)])
    lab.models(
        """
        hubs: {hub_p: {key: id, sources: known}}
        links:
          lnk:
            hubs: {buyer: hub_p, payer: hub_p}
            sources: {s: {buyer: buyer, payer: payer}}
            orphans: quarantine
        """
    )
    lab.load_each("known", [(1,)], [(2,)])
    assert lab.rows("SELECT reason FROM dv_orphan_quarantine") == [("NULL_KEY",)]


def test_events_that_empty_a_field_are_held_though_the_earlier_ones_come_again(lab):
    earlier = [(key, 1, "x") for key in range(30)]
    lab.table("s", "id integer, seq integer, v text")
    lab.models(vault("order_by: seq"))
    lab.load_each("s", earlier)
    lab.fill("s", [*earlier, *((key, 2, None) for key in range(30))])
    assert "empty v in 30 of the 30 rows" in lab.attempt(2)["sat_s"].message


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_a_driving_key_of_null_is_named_where_it_cannot_be_in_the_primary_key(lab):
    lab.table("s", "id integer, line integer, v text", [(1, None, "x")])
    lab.models(vault("driving_key: line", "primary_keys: true\n"))
    assert "line is NULL in some rows" in lab.failure(1, "sat_s")
