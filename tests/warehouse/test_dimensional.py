"""Dimensions and facts."""

from datetime import date, datetime, timedelta

import pytest
from lab import day
from warehouse.in_steps import dimension

END = datetime(9999, 12, 31, 23, 59, 59)


def test_type_1_overwrites_and_keeps_its_keys(lab):
    lab.table("c", "id text, name text")
    lab.models(dm=dimension("attributes: name"))
    lab.load_each("c", [("b", "Bo")], [("a", "Ann"), ("b", "Bob")], [("a", "Ann")])
    assert lab.rows("SELECT * FROM dim_c") == [
        (0, None, None, day(1)),
        (1, "b", "Bob", day(2)),
        (2, "a", "Ann", day(2)),
    ]


def test_a_hybrid_of_types_1_2_and_3(lab):
    lab.table("c", "id integer, city text, name text, tier text")
    lab.models(dm=dimension("attributes: {city: type2, name: type1, tier: type3}"))
    lab.load_each(
        "c",
        [(1, "Oslo", "An", "a")],
        [(1, "Oslo", "An", "b")],
        [(1, "Rome", "Ann", "b")],
        [(1, "Rome", "Ann", "c")],
    )
    assert lab.rows(
        "SELECT c_key, version, valid_from, valid_to, is_current, city, name, tier, tier_prev FROM dim_c"
    )[1:] == [
        (1, 1, day(1), day(3), False, "Oslo", "Ann", "b", "a"),
        (2, 2, day(3), END, True, "Rome", "Ann", "c", "b"),
    ]


def test_a_late_row_takes_its_place_in_history(lab):
    lab.table("c", "id integer, city text, since date")
    lab.models(dm=dimension("type: 2, attributes: city, effective: since"))
    lab.load_each("c", [(1, "A", date(2020, 1, 1)), (1, "C", date(2022, 1, 1))], [(1, "B", date(2021, 1, 1))])
    assert lab.rows("SELECT version, c_key, city, valid_to FROM dim_c WHERE id = 1") == [
        (1, 1, "A", datetime(2021, 1, 1)),
        (2, 3, "B", datetime(2022, 1, 1)),
        (3, 2, "C", END),
    ]


def test_ambiguous_rows_need_an_order(lab):
    lab.table("c", "id integer, city text, n integer", [(1, "Z", 1), (1, "A", 2), (None, "nowhere", 0)])
    lab.models(dm=dimension("attributes: city"))
    assert "id = '1'" in lab.failure(1, "dim_c")
    lab.models(dm=dimension("attributes: city"), config="tables: {dim_c: {order_by: n}}")
    assert lab.attempt(1)["dim_c"].rows_quarantined == 1
    assert lab.rows("SELECT city FROM dim_c WHERE id = 1") == [("A",)]


def test_a_column_that_leaves_the_model_keeps_its_values(lab):
    lab.table("c", "id integer, city text, name text")
    lab.models(dm=dimension("type: 2, attributes: [city, name]"))
    lab.load_each("c", [(1, "Oslo", "Ann")])
    lab.models(dm=dimension("type: 2, attributes: city"))
    lab.load_each("c", [(1, "Rome", "Ann")], start=2)
    assert lab.rows("SELECT city, name FROM dim_c WHERE id = 1") == [("Oslo", "Ann"), ("Rome", None)]


STAR = """
    dimensions:
      dim_c: {source: c, key: id, type: 2, attributes: city}
      dim_date:
        calendar: {start: 2023-12-30, end: 2024-01-10, fields: {us_week: w, label: "EEE d MMM ''yy"}}
    junk_dimensions: {dim_flags: {fields: [gift]}}
    range_dimensions: {size: {bands: {small: {to: 10}, large: {from: 10}}}}
    facts:
      f:
        source: sales
        dimensions:
          - buyer: {dimension: dim_c, key: customer}
          - sold: dim_date
          - dim_flags
          - size: {key: amount}
        degenerate: [id]
        measures: [amount]
"""


def star(lab, fact="", **sales):
    lab.table("c", "id integer, city text", [(1, "Oslo")])
    lab.table("sales", "id integer, customer bigint, sold timestamp, gift boolean, amount integer", **sales)
    lab.models(dm=STAR + "".join(f"        {line}\n" for line in fact.split(";")))


def test_lookups_find_the_version_of_the_day(lab):
    star(lab, "as_of: sold")
    lab.load(2)
    lab.fill("c", [(1, "Rome")])
    lab.load_each(
        "sales",
        [
            (1, 1, day(1), True, 9),
            (2, 1, day(5), None, 10),
            (3, 7, day(4), None, None),
            (4, None, None, True, 0),
        ],
        start=5,
    )
    assert lab.rows("""
        SELECT f.id, buyer_key, city, sold_key, gift, size FROM f
        JOIN dim_c ON c_key = buyer_key JOIN dim_flags USING (flags_key)
    """) == [
        (1, 1, "Oslo", 20240101, True, "small"),
        (2, 2, "Rome", 20240105, None, "large"),
        (3, 0, None, 20240104, None, "unknown"),
        (4, 0, None, 0, True, "small"),
    ]
    again = lab.attempt(6)
    assert {(each.rows_added, each.rows_changed) for each in again.values()} == {(0, 0)}
    assert "dim_c lacks, for buyer_key: 1." in again["f"].message


def test_the_calendar(lab):
    star(lab)
    lab.load(1)
    days = [date(2023, 12, 30) + timedelta(n) for n in range(12)]
    assert lab.rows(
        "SELECT date_key, full_date, month_name, day_of_week, iso_week, is_weekend, label FROM dim_date"
    ) == [
        (
            int(f"{d:%Y%m%d}"),
            d,
            f"{d:%B}",
            d.isoweekday(),
            d.isocalendar().week,
            d.weekday() > 4,
            f"{d:%a} {d.day} {d:%b '%y}",
        )
        for d in days
    ]
    assert [week for _, week in lab.rows("SELECT date_key, us_week FROM dim_date")] == [52] + [1] * 7 + [
        2
    ] * 4


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        ("", [(2, 7), (3, 1)]),
        ("mode: merge;grain: id", [(1, 5), (2, 7), (3, 1)]),
        ("mode: append", [(1, 5), (2, 6), (2, 7), (3, 1)]),
    ],
)
def test_fact_modes(lab, fact, expected):
    star(lab, fact, delivery_type="FULL_SNAPSHOT")
    second = [(2, 1, day(1), None, 7), (3, 1, day(1), None, 1)]
    lab.load_each("sales", [(1, 1, day(1), None, 5), (2, 1, day(1), None, 6)], second, second)
    assert lab.rows("SELECT id, amount FROM f") == expected
    assert not [name for name in lab.names() if "backup" in name]


def test_append_never_doubles_a_fact_whose_member_changed_or_arrived(lab):
    star(lab, "mode: append")
    sales = [(1, 1, day(1), None, 5)] * 2 + [(2, 9, day(1), None, 6)]
    lab.load_each("sales", sales)
    lab.fill("c", [(1, "Rome"), (9, "Bern")])
    assert lab.load(2)["f"] == 0
    lab.load_each("sales", [*sales, sales[0]], start=3)
    cities = lab.rows("SELECT f.id, city FROM f JOIN dim_c ON c_key = buyer_key")
    assert cities == [(1, "Oslo"), (1, "Oslo"), (1, "Rome"), (2, "Bern")]


@pytest.mark.parametrize("first", [1, 5])
def test_append_adds_the_version_of_the_sale_that_is_new(lab, first):
    lab.table("c", "id integer, city text", [(1, "Oslo")])
    lab.table("sales", "id integer, sold timestamp")
    fact = "facts: {f: {source: sales, dimensions: dim_c, as_of: sold, mode: append}}"
    lab.models(dm=dimension("type: 2, attributes: city") + fact)
    lab.load_each("c", [(1, "Oslo")], [(1, "Rome")])
    lab.load_each("sales", [(1, day(first))], [(1, day(1)), (1, day(5))], start=6)
    assert lab.rows("SELECT city FROM f JOIN dim_c USING (c_key)") == [("Oslo",), ("Rome",)]


def test_append_does_not_take_another_sale_for_one_with_an_unknown_member(lab):
    lab.table("c", "id integer", [(1,), (2,)])
    lab.table("sales", "buyer integer, seller integer, amount integer")
    roles = "{buyer_key: {dimension: dim_c, key: buyer}, seller_key: {dimension: dim_c, key: seller}}"
    lab.models(
        dm=dimension("")
        + f"facts: {{f: {{source: sales, dimensions: {roles}, measures: amount, mode: append}}}}"
    )
    lab.load_each("sales", [(9, 1, 5)], [(1, 2, 5)])
    assert lab.rows("SELECT * FROM f") == [(0, 1, 5), (1, 2, 5)]


@pytest.mark.parametrize("fact", ["", "mode: merge;grain: id", "mode: append"])
def test_an_earlier_load_date_is_refused_only_with_changed_data(lab, fact):
    star(lab, fact)
    lab.load_each("sales", [(1, 1, day(1), None, 5)], start=5)
    assert set(lab.load(2).values()) == {0}
    lab.fill("sales", [(1, 1, day(1), None, 6)])
    assert "not after the table's latest" in lab.failure(5, "f")
    assert lab.rows("SELECT amount FROM f") == [(5,)]


@pytest.mark.parametrize(("rows", "names"), [([(1, "Ann")], [None, "Ann"]), ([(0, "Zero")], ["Zero"])])
def test_a_dimension_without_a_surrogate_has_one_member_0(lab, rows, names):
    lab.table("c", "id integer, name text", rows)
    lab.models(dm=dimension("surrogate: '', attributes: name"))
    lab.load_each("c", rows, rows)
    assert [name for _, name in lab.rows("SELECT id, name FROM dim_c")] == names


def test_the_first_replace_of_rows_that_came_another_way_keeps_a_backup(lab):
    star(lab, "mode: append", delivery_type="FULL_SNAPSHOT")
    lab.load_each("sales", [(1, 1, day(1), None, 5)], [(2, 1, day(1), None, 6)])
    lab.models(dm=STAR)
    lab.load(3)
    assert lab.rows("SELECT id FROM f") == [(2,)]
    assert lab.rows("SELECT id FROM f_backup_20240103000000") == [(1,), (2,)]


def test_a_grain_is_unique(lab):
    star(lab, "mode: merge;grain: id")
    lab.fill("sales", [(1, 1, day(1), None, 5), (1, 1, day(1), None, 6)])
    assert "id = '1'" in lab.failure(1, "f")


def test_a_bridge_and_a_query_on_another_connection(anywhere):
    lab = anywhere
    lab.table("c", "id integer, weight float8", [(1, 0.5), (2, 0.5)])
    lab.models(
        dm=dimension("")
        + "bridges: {b: {connection: crm, sql: SELECT * FROM src.c, dimensions: dim_c, measures: weight}}"
    )
    lab.load(1)
    assert lab.rows("SELECT * FROM b") == [(1, 0.5), (2, 0.5)]


VERSIONS = "SELECT c_key, id, version, valid_from, valid_to, is_current, a FROM dim_c"


def test_members_keep_their_keys_when_a_dimension_gets_versions(lab):
    lab.table("c", "id integer, a text")
    lab.models(dm=dimension("attributes: a"))
    lab.load_each("c", [(1, "x"), (2, "y"), (3, "z")])
    lab.models(dm=dimension("attributes: a, type: 2"))
    lab.load_each("c", [(1, "x"), (2, "new")], [(1, "x"), (2, "new")], start=2)
    assert lab.rows(VERSIONS) == [
        (0, None, 1, datetime(1900, 1, 1), END, True, None),
        (1, 1, 1, day(1), END, True, "x"),
        (2, 2, 1, day(1), day(2), False, "y"),
        (3, 3, 1, day(1), END, True, "z"),
        (4, 2, 2, day(2), END, True, "new"),
    ]


def test_a_dimension_that_gets_versions_takes_the_history_that_its_source_has(lab):
    lab.table("c", "id integer, a text, b text, since timestamp")
    lab.models(dm=dimension("attributes: b, effective: since"))
    lab.load_each("c", [(1, "x", "", day(1)), (1, "y", "", day(2))], start=5)
    lab.models(dm=dimension("attributes: {b: type1, a: type2}, effective: since"))
    lab.load(6)
    assert lab.rows(VERSIONS)[1:] == [
        (1, 1, 2, day(2), END, True, "y"),
        (2, 1, 1, day(1), day(2), False, "x"),
    ]


def test_a_dimension_does_not_lose_its_versions_unasked(lab):
    lab.table("c", "id integer, a text, b text")
    lab.models(dm=dimension("attributes: {a: type1, b: type2}"))
    lab.load_each("c", [(1, "x", "old")], [(1, "x", "new")])
    lab.fill("c", [(1, "x", "new"), (2, "y", "new")])
    lab.models(dm=dimension("attributes: a"))
    assert "type: 2" in lab.failure(3, "dim_c")
    lab.models(dm=dimension("attributes: {a: type1}, type: 2"))
    lab.load(3)
    assert lab.rows("SELECT c_key, id, is_current, b FROM dim_c")[1:] == [
        (1, 1, False, "old"),
        (2, 1, True, "new"),
        (3, 2, True, None),
    ]


def test_an_attribute_that_becomes_type_1_is_overwritten_at_once(lab):
    lab.table("c", "id integer, a text, b text")
    lab.models(dm=dimension("attributes: [a, b], type: 2"))
    lab.load_each("c", [(1, "old", "")], [(1, "new", "")])
    lab.models(dm=dimension("attributes: {a: type1, b: type2}"))
    lab.load(3)
    assert lab.rows("SELECT c_key, a FROM dim_c WHERE id = 1") == [(1, "new"), (2, "new")]
