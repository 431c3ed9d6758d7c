"""Facts over several loads: none is lost, doubled or left pointing at the wrong member."""

from datetime import date

import pytest
from lab import day

pytestmark = pytest.mark.slow

SALES = "id integer, customer integer, sold timestamp, amount integer"
MART = """
    dimensions:
      dim_c: {{source: c, key: customer, type: 2, attributes: city, effective: since}}
      dim_date: {{calendar: {{start: 2024-01-01, end: {end}}}}}
    facts:
      f: {{{rows}, dimensions: [dim_c, {{sold: dim_date}}], measures: amount, {fact}}}
"""
CITIES = "SELECT amount, city FROM f JOIN dim_c USING (c_key)"


def model(lab, fact, rows="source: sales", end="2024-01-10", bv=""):
    lab.models(bv=bv, dm=MART.format(fact=fact, rows=rows, end=end))


def mart(lab, fact, **settings):
    lab.table("c", "customer integer, city text, since timestamp", [(1, "Oslo", day(1))])
    lab.table("sales", SALES, **settings)
    model(lab, fact)


@pytest.mark.parametrize("second", [[(4, 1, day(1), 4)], []])
def test_a_source_of_changes_never_takes_rows_away(lab, hopcat, second):
    mart(lab, "degenerate: id")
    lab.load_each("sales", [(n, 1, day(1), n) for n in (1, 2, 3)])
    lab.fill("sales", second)
    message = lab.failure(2, "f")
    assert "`mode: append` keeps them" in message
    model(lab, "degenerate: id, mode: append")
    lab.load(2)
    assert lab.rows("SELECT id FROM f") == [(1,), (2,), (3,), (4,)][: 3 + len(second)]
    model(lab, "degenerate: id")
    hopcat(lab.home, *message.split("`")[-2].split()[1:])
    lab.load(3)
    assert lab.rows("SELECT id FROM f") == [row[:1] for row in second]


@pytest.mark.parametrize(
    "models",
    [{"bv": "tables: {t: {source: s}}"}, {"dv": "references: {t: {key: id, sources: s, mode: replace}}"}],
)
def test_nor_from_any_other_table_that_is_replaced(lab, models):
    lab.table("s", "id integer", [(1,)])
    lab.models(**models)
    lab.load(1)
    lab.fill("s", [(1,), (2,)])
    lab.load(2)
    lab.fill("s", [(3,)])
    assert "would take away 2 rows" in lab.failure(3, "t")


@pytest.mark.parametrize("second", [[(1, 1, day(1), 120)], [(1, 1, day(1), 100), (1, 1, day(1), 120)]])
def test_append_has_one_row_for_a_grain(lab, second):
    mart(lab, "grain: id, mode: append")
    lab.load_each("sales", [(1, 1, day(1), 100)] * 2)
    lab.fill("sales", second)
    assert "id = '1'" in lab.failure(2, "f")
    model(lab, "grain: id, mode: merge")
    lab.load_each("sales", second[-1:], start=2)
    assert lab.rows("SELECT id, amount FROM f") == [(1, 120)]


@pytest.mark.parametrize("fact", ["mode: append", "grain: id, mode: append", "grain: id, mode: merge"])
@pytest.mark.parametrize("comes_again", [True, False])
def test_a_member_or_version_that_arrives_after_its_fact(lab, fact, comes_again):
    mart(lab, f"as_of: sold, {fact}")
    sales = [(1, 9, day(5), 10), (2, 1, day(5), 20), (3, 1, day(2), 30), (4, 8, day(5), 10)]
    lab.load_each("sales", sales)
    lab.fill("c", [(9, "Bern", day(1)), (1, "Rome", day(3))])
    lab.load_each("sales", *[sales if comes_again else []] * 2, start=2)
    assert lab.rows(CITIES) == [(10, None), (10, "Bern"), (20, "Rome"), (30, "Oslo")]


def test_a_sale_without_a_customer_is_not_taken_for_another(lab):
    mart(lab, "mode: append")
    lab.load_each("sales", [(1, None, day(1), 10)], [(2, 1, day(1), 10)], [(3, 7, day(1), 10)])
    assert lab.rows(CITIES) == [(10, None), (10, None), (10, "Oslo")]


@pytest.mark.parametrize("fact", ["mode: append", "grain: id, mode: append"])
def test_rows_that_came_another_way_are_not_doubled(lab, fact):
    mart(lab, fact)
    sales = [(1, 1, day(1), 10), (2, 9, day(1), 20), (3, 1, None, 30), (4, 1, day(20), 40)]
    lab.load_each("sales", sales)
    lab.warehouse.sql(
        *(f"DROP TABLE {name}" for name in lab.names() if name.startswith("hopcat_rows_f")),
        "UPDATE f SET sold_key = CASE amount WHEN 40 THEN 20240120 END WHERE sold_key = 0",
    )
    lab.fill("c", [(9, "Bern", day(1)), (1, "Rome", day(3))])
    lab.load_each("sales", sales, sales, start=2)
    assert lab.rows("SELECT amount, city, sold_key FROM f JOIN dim_c USING (c_key)") == [
        (10, "Oslo", 20240101),
        (20, "Bern", 20240101),
        (30, "Oslo", 0),
        (40, "Oslo", 0),
    ]


def test_a_row_that_is_deleted_by_hand_stays_away_until_it_comes_again(lab):
    mart(lab, "mode: append")
    sales = [(1, 1, day(1), 10), (2, 1, day(1), 20)]
    lab.load_each("sales", sales)
    lab.warehouse.sql("DELETE FROM f WHERE amount = 20")
    lab.load_each("sales", [], start=2)
    assert lab.rows(CITIES) == [(10, "Oslo")]
    lab.load_each("sales", sales, start=3)
    assert lab.rows(CITIES) == [(10, "Oslo"), (20, "Oslo")]


@pytest.mark.parametrize("fact", ["mode: replace", "mode: append"])
def test_a_date_that_the_calendar_lacks_gets_its_unknown_member(lab, fact):
    mart(lab, fact, delivery_type="FULL_SNAPSHOT")
    sales = [(1, 1, day(1), 10), (2, 1, None, 20), (3, 1, day(20), 30)]
    lab.load_each("sales", sales)
    days = "SELECT amount, full_date FROM f JOIN dim_date ON date_key = sold_key"
    assert lab.rows(days) == [(10, date(2024, 1, 1)), (20, None), (30, None)]
    model(lab, fact, end="2024-01-31")
    lab.load(2)
    assert lab.rows(days) == [(10, date(2024, 1, 1)), (20, None), (30, date(2024, 1, 20))]


def query(amount, rest=""):
    return (
        f"sql: \"SELECT s.id, customer, sold, {amount} AS amount FROM {{{{ source('sales') }}}} AS s {rest}\""
    )


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
@pytest.mark.parametrize("fact", ["mode: append", "grain: id, mode: merge"])
@pytest.mark.parametrize("through_a_table", [False, True])
def test_sql_that_gives_a_column_another_meaning_is_refused(lab, fact, through_a_table):
    def use(sql):
        if through_a_table:
            model(lab, fact, "from: t", bv=f"tables: {{t: {{{sql}}}}}")
        else:
            model(lab, fact, sql)

    mart(lab, fact, delivery_type="FULL_SNAPSHOT")
    use(query("amount"))
    lab.load_each("sales", [(1, 1, day(1), 500)])
    use(query("S.AMOUNT", "WHERE id > 0"))
    lab.load(2)
    use(query("amount // 100"))
    assert "its amount was 'amount' and is now 'amount // 100'" in lab.failure(3, "f")
    lab.warehouse.sql("UPDATE f SET amount = amount // 100")
    lab.load(3, adopt=("f",))
    assert lab.rows(CITIES) == [(5, "Oslo")]


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_a_variable_in_the_sql_is_no_change_of_meaning(lab, monkeypatch):
    mart(lab, "mode: append")
    model(lab, "mode: append", query("${TODAY}"))
    for number in (1, 2):
        monkeypatch.setenv("TODAY", str(number))
        lab.load_each("sales", [(1, 1, day(1), 0)], start=number)
    assert lab.rows("SELECT amount FROM f") == [(1,), (2,)]


@pytest.mark.parametrize(("fact", "counts"), [("degenerate: id", (2, 0, 2)), ("grain: id", (1, 1, 1))])
def test_a_deleted_and_an_added_fact_are_not_one_that_changed(lab, fact, counts):
    mart(lab, fact, delivery_type="FULL_SNAPSHOT")
    lab.load_each("sales", [(1, 1, day(1), 1), (2, 1, day(1), 2)])
    lab.fill("sales", [(2, 1, day(1), 7), (3, 1, day(1), 3)])
    result = lab.attempt(2)["f"]
    assert (result.rows_added, result.rows_changed, result.rows_removed) == counts


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_a_new_salt_is_a_change_of_meaning(lab, monkeypatch):
    mart(lab, "mode: append")
    model(lab, "mode: append", query("md5('${SALT_SECRET}' || amount)"))
    monkeypatch.setenv("SALT_SECRET", "first-salt")
    lab.load_each("sales", [(1, 1, day(1), 0)])
    monkeypatch.setenv("SALT_SECRET", "second-salt")
    message = lab.failure(2, "f")
    assert "secrets in its SQL" in message and "-salt" not in message


def noted(lab, roles, columns):
    """A fact without a grain. One without roles has no other reason to remember its rows."""
    dimensions = "dimensions: {dim_c: {source: c, key: customer}}"
    lab.models(
        dm=f"{dimensions}\nfacts: {{f: {{source: sales, {roles} degenerate: {columns}, mode: append}}}}"
    )


@pytest.mark.parametrize("roles", ["dimensions: dim_c,", ""])
def test_a_null_in_an_added_column_is_not_taken_for_an_unfilled_one(lab, roles):
    lab.table("c", "customer integer", [(1,)])
    lab.table("sales", "id integer, customer integer, note text")
    noted(lab, roles, "[id]")
    lab.load_each("sales", [(1, 1, "old"), (2, 1, "old"), (3, 1, None)])
    noted(lab, roles, "[id, note]")
    lab.load_each("sales", [(4, 1, None)], [(3, 1, None), (5, 1, None)], start=2)
    lab.load_each("sales", [(n, 1, "new") for n in (1, 3, 4, 5)], start=4)
    beside_a_null = [(n, note) for n in (3, 4, 5) for note in (None, "new")]
    assert lab.rows("SELECT id, note FROM f") == [(1, "new"), (2, None), *beside_a_null]


@pytest.mark.parametrize("roles", ["dimensions: dim_c,", ""])
def test_rows_that_lack_one_added_column_or_two_are_each_filled(lab, roles):
    lab.table("c", "customer integer", [(1,)])
    lab.table("sales", "id integer, customer integer, a text, b text")
    sales = [(1, 1, "x", "y"), (2, 1, None, "y"), (3, 1, None, None)]
    for columns, sale, number in zip(["[id]", "[id, a]", "[id, a, b]"], sales, (1, 2, 3), strict=True):
        noted(lab, roles, columns)
        lab.load_each("sales", [sale], start=number)
    lab.load_each("sales", [*sales[:1], (2, 1, "x", "y")], sales, start=4)
    filled = [(1, "x", "y"), (2, None, "y"), (2, "x", "y"), (3, None, None)]
    assert lab.rows("SELECT id, a, b FROM f") == filled
