"""However rows are split over loads, an SCD2, dimension or fact ends as one load leaves it."""

from datetime import datetime

import pytest
from lab import day
from warehouse.in_steps import SNAPSHOT, dimension, in_every_order, vault

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("settings", [{}, SNAPSHOT])
def test_a_dimension_with_effective_in_every_order(lab, settings):
    lab.table("c", "id integer, city text, name text, tier text, since timestamp", **settings)
    lab.models(dm=dimension("attributes: {city: type2, name: type1, tier: type3}, effective: since"))
    batches, keys = in_every_order(
        [("A", "An", "x", day(1)), ("B", "Bo", "y", day(3)), ("A", "Ann", "z", day(5))]
    )
    lab.load_each("c", *batches, batches[0])
    versions = [
        (day(1), "A", "Ann", "x", None),
        (day(3), "B", "Ann", "y", "x"),
        (day(5), "A", "Ann", "z", "y"),
    ]
    assert lab.rows("SELECT id, valid_from, city, name, tier, tier_prev FROM dim_c WHERE c_key > 0") == [
        (id_, *version) for id_ in keys for version in versions
    ]


@pytest.mark.parametrize("order", ["effective", "order_by"])
def test_a_late_row_does_not_overwrite_a_type_1_dimension(lab, order):
    lab.table("c", "id integer, name text, since timestamp")
    lab.models(dm=dimension(f"attributes: name, {order}: since"))
    lab.load_each("c", [(1, "new", day(5))], [(1, "old", day(1))])
    assert lab.rows("SELECT name FROM dim_c WHERE id = 1") == [("new",)]
    lab.load_each("c", [(1, "newer", day(6))], start=3)
    assert lab.rows("SELECT name FROM dim_c WHERE id = 1") == [("newer",)]


def test_a_snapshot_of_a_history_corrects_a_date(lab):
    lab.table("c", "id integer, city text, since timestamp", **SNAPSHOT)
    lab.models(dm=dimension("type: 2, attributes: city, effective: since"))
    lab.load_each("c", *([(1, "A", day(1)), (1, "B", day(moved))] for moved in (3, 5)))
    assert lab.rows("SELECT c_key, city, valid_from FROM dim_c WHERE id = 1") == [
        (1, "A", day(1)),
        (2, "B", day(5)),
    ]


@pytest.mark.parametrize(("again", "mended"), [(2, "good"), (3, "good"), (3, "first")])
def test_a_day_that_is_deleted_by_hand_and_loaded_again(lab, again, mended):
    lab.table("s", "id integer, v text")
    lab.table("sales", "id integer, sold timestamp", [(1, day(9))])
    lab.models(
        vault(),
        "scd2: {h: {satellites: sat_s}}",
        """
        dimensions: {dim_c: {from: h, key: id, type: 2, attributes: v, effective: valid_from}}
        facts: {f: {source: sales, dimensions: dim_c, as_of: sold, mode: append}}
        """,
    )
    lab.load_each("s", [(1, "first")], [(1, "bad")])
    lab.warehouse.sql("DELETE FROM sat_s WHERE v = 'bad'")
    lab.fill("sales", [])
    lab.load_each("s", [(1, mended)], start=again)
    versions = [(day(1), "first"), (day(again), mended)][: 1 if mended == "first" else 2]
    assert lab.rows("SELECT valid_from, v FROM h") == versions
    assert lab.rows("SELECT valid_from, v FROM dim_c WHERE id = 1") == versions
    assert lab.rows("SELECT v FROM f JOIN dim_c USING (c_key)") == [(mended,)]
    lab.load_each("s", [(2, "other")], start=4)
    assert lab.rows("SELECT c_key FROM dim_c WHERE id = 2") == [(3,)]


def test_an_scd2_sees_a_satellite_row_that_is_edited(lab):
    lab.table("s", "id integer, v text")
    lab.models(vault(), "scd2: {h: {satellites: sat_s}}")
    lab.load_each("s", [(1, "typo")], [(1, "b")])
    lab.warehouse.sql("UPDATE sat_s SET v = 'a' WHERE v = 'typo'")
    lab.load(3)
    assert lab.rows("SELECT v FROM h") == [("a",), ("b",)]


def test_a_first_version_starts_when_its_key_was_first_known(lab):
    lab.table("s", "id integer, v integer")
    lab.models(vault(), "scd2: {h: {satellites: sat_s}, old: {satellites: sat_s, open_start: 1900-01-01}}")
    lab.load_each("s", [(1, 10)])
    lab.load_each("s", [(2, 500)], start=10)
    assert lab.rows("SELECT valid_from, v FROM h") == [(day(1), 10), (day(10), 500)]
    assert lab.rows("SELECT DISTINCT valid_from FROM old") == [(datetime(1900, 1, 1),)]


def test_versions_that_start_in_1900_stay_so_until_the_model_says_otherwise(lab):
    lab.table("s", "id integer, v integer")
    mart = "dimensions: {dim_c: {from: h, key: id, type: 2, attributes: v, effective: valid_from}}"
    lab.models(vault(), "scd2: {h: {satellites: sat_s, open_start: 1900-01-01}}", mart)
    lab.load_each("s", [(1, 10)])
    lab.warehouse.sql("DELETE FROM hopcat_state")
    lab.models(vault(), "scd2: {h: {satellites: sat_s}}", mart)
    lab.load_each("s", [(2, 500)], start=2)
    assert lab.rows("SELECT DISTINCT valid_from FROM h") == [(datetime(1900, 1, 1),)]
    lab.models(vault(), "scd2: {h: {satellites: sat_s, open_start: first_known}}", mart)
    lab.load(3)
    assert lab.rows("SELECT c_key, id, valid_from FROM dim_c WHERE c_key > 0") == [
        (1, 1, day(1)),
        (2, 2, day(2)),
    ]


def test_a_fact_keeps_a_day_that_its_calendar_no_longer_spans(lab):
    def models(start):
        fact = "f: {source: s, mode: append, dimensions: {date_key: {dimension: d, key: sold}}, measures: v}"
        lab.models(
            dm=f"dimensions: {{d: {{calendar: {{start: {start}, end: 2024-01-09}}}}}}\nfacts: {{{fact}}}"
        )

    lab.table("s", "sold date, v integer", [(day(1).date(), 5)])
    models("2024-01-01")
    lab.load(1)
    models("2024-01-05")
    lab.load(2)
    assert lab.rows("SELECT * FROM f")[0][:2] == (20240101, 5)


@pytest.mark.parametrize("grain", ["", "grain: id, "])
def test_a_fact_that_was_away_when_a_column_was_added_is_not_doubled(lab, grain):
    fact = "facts: {{f: {{source: s, mode: append, {}degenerate: [{}]}}}}"
    lab.table("s", "id integer, v text")
    lab.models(dm=fact.format(grain, "id"))
    lab.load_each("s", [(1, "a")])
    lab.models(dm=fact.format(grain, "id, v"))
    lab.load_each("s", [(2, "b")], [(1, "a")], start=2)
    assert lab.rows("SELECT id, v FROM f") == [(1, "a"), (2, "b")]
