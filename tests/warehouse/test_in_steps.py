"""However rows are split over loads, and in whatever order they come, a table ends as one load leaves it."""

from datetime import datetime, timedelta
from itertools import permutations

import pytest
from lab import day
from support import write

from hopcat_core import open_project
from hopcat_core.definitions import Definition
from hopcat_core.definitions.discover import discover_source

pytestmark = pytest.mark.slow

SNAPSHOT = {"delivery_type": "FULL_SNAPSHOT"}
MICROSECOND = timedelta(microseconds=1)


def deliver(lab, table, *batches, start=1):
    for number, rows in enumerate(batches, start):
        lab.fill(table, rows)
        lab.load(number)


def vault(settings="", header=""):
    hubs = "hubs: {hub_s: {key: id, sources: s}}"
    return f"{header}\n{hubs}\nsatellites: {{sat_s: {{parent: hub_s, source: s, {settings}}}}}"


def history(lab, columns="v", id_=1):
    query = f"SELECT t.load_date, {columns} FROM sat_s t JOIN hub_s USING (s_hk) WHERE id = {id_}"
    return [row[1] if len(row) == 2 else row[1:] for row in lab.rows(query)]


def in_every_order(events):
    """Batches in which key n gets the events in their nth order."""
    orders = list(permutations(events))
    return [[(n, *order[i]) for n, order in enumerate(orders)] for i in range(len(events))], range(
        len(orders)
    )


# Satellites


def test_a_log_that_comes_again_or_with_a_late_event(lab):
    lab.table("s", "id integer, v text, seq integer")
    lab.models(vault("order_by: seq", "columns: {load_end_date: until}"), "scd2: {h: {satellites: sat_s}}")
    log = [(1, "new", 1), (1, "paid", 2), (1, "packed", 3), (1, "shipped", 4)]
    deliver(lab, "s", log[:1], [log[1], log[3]], log[:2], log, log)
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
    deliver(lab, "s", *batches, [row for batch in batches for row in batch])
    rows = lab.rows("SELECT id, t.load_date, v FROM sat_s t JOIN hub_s USING (s_hk)")
    assert [(id_, v) for id_, _, v in rows] == [(id_, v) for id_ in keys for v in "ABAC"]
    assert len({row[:2] for row in rows}) == len(rows)


def test_a_log_whose_satellite_gains_an_attribute_is_not_stored_again(lab):
    lab.table("s", "id integer, v text, w text, seq integer")
    lab.models(vault("order_by: seq, attributes: [v, seq]"))
    log = [(1, "A", "x", 1), (1, "B", "y", 2)]
    deliver(lab, "s", log)
    lab.models(vault("order_by: seq"))
    deliver(lab, "s", log, log, start=2)
    assert history(lab, "v, w") == [("A", None), ("B", None), ("B", "y")]


def test_rows_that_were_stored_without_their_order_are_recognized(lab):
    lab.table("s", "id integer, v text, seq integer", **SNAPSHOT)
    lab.models(vault("order_by: seq, attributes: v, order_restarts: true"))
    log = [(1, "A", 1), (1, "B", 2), (1, "A", 4), (1, "C", 5)]
    deliver(lab, "s", log[:3])
    lab.models(vault("order_by: seq, attributes: v"))
    deliver(lab, "s", log, [*log, (1, "X", 3)], start=2)
    assert history(lab) == list("ABXAC")


@pytest.mark.parametrize("settings", ["order_by: line", "order_by: line, attributes: v"])
def test_a_number_that_may_start_anew_is_refused_with_two_ways_out(lab, settings):
    lab.table("s", "id integer, v text, line integer")
    lab.models(vault(settings))
    deliver(lab, "s", [(1, "A", 1), (1, "B", 2)])
    lab.fill("s", [(1, "C", 1)])
    setting = lab.failure(2, "sat_s").split("`")[1]
    lab.load(2, confirm=("s",))
    assert history(lab) == list("ACB")
    lab.models(vault(settings), config=setting)
    deliver(lab, "s", [(1, "D", 1)], start=3)
    assert history(lab) == list("ACBD")


@pytest.mark.parametrize("key", ["", "primary key"])
def test_a_snapshot_whose_date_is_corrected_is_the_current_state(lab, key):
    lab.table("s", f"id integer {key}, v text, changed timestamp", **SNAPSHOT)
    lab.models(vault("order_by: changed"))
    states = [("A", day(1)), ("B", day(9)), ("C", day(3)), ("C", day(3)), ("D", day(4)), ("B", day(9))]
    deliver(lab, "s", *([(1, *state)] for state in states))
    assert history(lab) == list("ABCDB")


def folder(lab, files, mode="each", **settings):
    write(lab.home, {f"in/{name}": text for name, text in files.items()})
    settings = Definition(name="s", source_type="CSV", path=str(lab.home / "in"), files=mode, **settings)
    discover_source(open_project(lab.home), settings)


def test_files_that_repeat_the_stored_values_are_news(lab):
    folder(lab, {"1.csv": "id,v\n1,A\n", "2.csv": "id,v\n1,B\n"})
    lab.models(vault())
    lab.load(1)
    write(lab.home, {"in/3.csv": "id,v\n1,A\n", "in/4.csv": "id,v\n1,B\n"})
    lab.load(2)
    assert history(lab) == list("ABAB")


def test_files_that_overlap_give_each_event_once(lab):
    folder(lab, {"1.csv": "id,v,seq\n1,A,1\n1,B,2\n", "2.csv": "id,v,seq\n1,A,1\n1,B,2\n1,C,3\n"})
    lab.models(vault("order_by: seq"))
    lab.load(1)
    assert history(lab) == list("ABC")


@pytest.mark.parametrize(
    ("way_out", "versions"), [("discard it", "AC"), ("empty the tables", "ABC"), ("rename it", "ACB")]
)
def test_each_way_out_for_a_late_file(lab, hopcat, way_out, versions):
    folder(lab, {"03-01.csv": "id,v\n1,A\n", "03-31.csv": "id,v\n1,C\n2,X\n"}, **SNAPSHOT)
    lab.models(vault("track_status: true"), "scd2: {h: {satellites: sat_s, status: sts_s}}")
    lab.load(1)
    write(lab.home, {"in/03-15.csv": "id,v\n1,B\n2,X\n"})
    results = lab.attempt(2)
    commands = {name: results[name].message.split("`")[1::2] for name in ("sat_s", "sts_s")}
    if way_out == "discard it":
        hopcat(lab.home, "update", "--load-date=2024-01-03", *commands["sat_s"][0].split())
    elif way_out == "rename it":
        (lab.home / "in/03-15.csv").rename(lab.home / "in/04-15.csv")
    else:
        lab.warehouse.sql(*(named[1] for named in commands.values()))
    lab.load(4)
    assert lab.rows("SELECT id, v FROM h WHERE valid_to > '9999-01-01'") == [(1, versions[-1]), (2, "X")]
    assert history(lab) == list(versions)


def test_a_late_file_is_noticed_after_the_later_one_was_archived(lab):
    folder(lab, {"03-31.csv": "id,v\n1,C\n"})
    lab.models(vault())
    lab.load(1)
    (lab.home / "in/03-31.csv").unlink()
    write(lab.home, {"in/03-15.csv": "id,v\n1,B\n"})
    assert "put back 03-31.csv" in lab.failure(2, "sat_s")


def test_the_first_source_of_a_reference_wins_across_loads(lab):
    lab.table("a", "id integer, v text", [(1, "first")])
    lab.table("b", "id integer, v text")
    lab.models("references: {r: {key: id, sources: [a, b]}}")
    lab.load(1)
    lab.fill("a", [])
    deliver(lab, "b", [(1, "second"), (2, "second")], start=2)
    assert lab.rows("SELECT id, v FROM r") == [(1, "first"), (2, "second")]


# Dimensions


def dimension(settings):
    return f"dimensions: {{dim_c: {{source: c, key: id, {settings}}}}}\n"


@pytest.mark.parametrize("settings", [{}, SNAPSHOT])
def test_a_dimension_with_effective_in_every_order(lab, settings):
    lab.table("c", "id integer, city text, name text, tier text, since timestamp", **settings)
    lab.models(dm=dimension("attributes: {city: type2, name: type1, tier: type3}, effective: since"))
    batches, keys = in_every_order(
        [("A", "An", "x", day(1)), ("B", "Bo", "y", day(3)), ("A", "Ann", "z", day(5))]
    )
    deliver(lab, "c", *batches, batches[0])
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
    deliver(lab, "c", [(1, "new", day(5))], [(1, "old", day(1))])
    assert lab.rows("SELECT name FROM dim_c WHERE id = 1") == [("new",)]
    deliver(lab, "c", [(1, "newer", day(6))], start=3)
    assert lab.rows("SELECT name FROM dim_c WHERE id = 1") == [("newer",)]


def test_a_snapshot_of_a_history_corrects_a_date(lab):
    lab.table("c", "id integer, city text, since timestamp", **SNAPSHOT)
    lab.models(dm=dimension("type: 2, attributes: city, effective: since"))
    deliver(lab, "c", *([(1, "A", day(1)), (1, "B", day(moved))] for moved in (3, 5)))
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
    deliver(lab, "s", [(1, "first")], [(1, "bad")])
    lab.warehouse.sql("DELETE FROM sat_s WHERE v = 'bad'")
    lab.fill("sales", [])
    deliver(lab, "s", [(1, mended)], start=again)
    versions = [(day(1), "first"), (day(again), mended)][: 1 if mended == "first" else 2]
    assert lab.rows("SELECT valid_from, v FROM h") == versions
    assert lab.rows("SELECT valid_from, v FROM dim_c WHERE id = 1") == versions
    assert lab.rows("SELECT v FROM f JOIN dim_c USING (c_key)") == [(mended,)]
    deliver(lab, "s", [(2, "other")], start=4)
    assert lab.rows("SELECT c_key FROM dim_c WHERE id = 2") == [(3,)]


def test_an_scd2_sees_a_satellite_row_that_is_edited(lab):
    lab.table("s", "id integer, v text")
    lab.models(vault(), "scd2: {h: {satellites: sat_s}}")
    deliver(lab, "s", [(1, "typo")], [(1, "b")])
    lab.warehouse.sql("UPDATE sat_s SET v = 'a' WHERE v = 'typo'")
    lab.load(3)
    assert lab.rows("SELECT v FROM h") == [("a",), ("b",)]


def test_a_first_version_starts_when_its_key_was_first_known(lab):
    lab.table("s", "id integer, v integer")
    lab.models(vault(), "scd2: {h: {satellites: sat_s}, old: {satellites: sat_s, open_start: 1900-01-01}}")
    deliver(lab, "s", [(1, 10)])
    deliver(lab, "s", [(2, 500)], start=10)
    assert lab.rows("SELECT valid_from, v FROM h") == [(day(1), 10), (day(10), 500)]
    assert lab.rows("SELECT DISTINCT valid_from FROM old") == [(datetime(1900, 1, 1),)]


def test_versions_that_start_in_1900_stay_so_until_the_model_says_otherwise(lab):
    lab.table("s", "id integer, v integer")
    mart = "dimensions: {dim_c: {from: h, key: id, type: 2, attributes: v, effective: valid_from}}"
    lab.models(vault(), "scd2: {h: {satellites: sat_s, open_start: 1900-01-01}}", mart)
    deliver(lab, "s", [(1, 10)])
    lab.warehouse.sql("DELETE FROM hopcat_state")
    lab.models(vault(), "scd2: {h: {satellites: sat_s}}", mart)
    deliver(lab, "s", [(2, 500)], start=2)
    assert lab.rows("SELECT DISTINCT valid_from FROM h") == [(datetime(1900, 1, 1),)]
    lab.models(vault(), "scd2: {h: {satellites: sat_s, open_start: first_known}}", mart)
    lab.load(3)
    assert lab.rows("SELECT c_key, id, valid_from FROM dim_c WHERE c_key > 0") == [
        (1, 1, day(1)),
        (2, 2, day(2)),
    ]


def test_a_mirror_of_snapshot_files_has_the_last_one(lab):
    folder(lab, {"1.csv": "id,v\n1,10\n2,20\n", "2.csv": "id,v\n1,11\n"}, **SNAPSHOT)
    lab.models(dm="facts: {f: {source: s, mode: replace, degenerate: id, measures: v}}")
    lab.load(1)
    assert lab.rows("SELECT id, v FROM f") == [(1, 11)]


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
    deliver(lab, "s", [(1, "a"), (3, "orphan")], start=2)
    assert lab.bag("SELECT record_status FROM sts_s") == {("ACTIVE",): 3, ("DELETED",): 1}


def test_a_snapshot_file_that_is_cut_off_does_not_empty_its_mirror(lab):
    folder(lab, {"1.csv": "id,v\n" + "".join(f"{i},1\n" for i in range(50))}, **SNAPSHOT)
    lab.models(dm="facts: {f: {source: s, mode: replace, degenerate: id, measures: v}}")
    lab.load(1)
    write(lab.home, {"in/2.csv": "id,v\n1,1\n"})
    assert lab.attempt(2)["f"].status == "HELD"


@pytest.mark.parametrize("is_archived", [False, True])
def test_an_equal_sale_in_a_new_file_is_another_sale(lab, is_archived):
    sale = "id,sold,v\n1,2024-01-02,10\n"
    folder(lab, {"1.csv": sale})
    fact = "f: {source: s, mode: append, dimensions: {date_key: {dimension: d, key: sold}}, measures: v}"
    lab.models(
        dm=f"dimensions: {{d: {{calendar: {{start: 2024-01-01, end: 2024-01-09}}}}}}\nfacts: {{{fact}}}"
    )
    lab.load(1)
    if is_archived:
        (lab.home / "in/1.csv").unlink()
    write(lab.home, {"in/2.csv": sale})
    assert [lab.load(number)["f"] for number in (2, 3)] == [1, 0]
    assert [row[:2] for row in lab.rows("SELECT * FROM f")] == [(20240102, 10)] * 2


def test_an_older_file_does_not_stand_in_for_the_latest_unasked(lab):
    folder(lab, {"9.csv": "id,v\n1,old\n", "10.csv": "id,v\n1,new\n"}, "latest")
    lab.models(vault())
    lab.load(1)
    (lab.home / "in/10.csv").unlink()
    result = lab.attempt(2)["sat_s"]
    assert result.status == "HELD" and "back from 10.csv to the older file 9.csv" in result.message
    lab.load(2, confirm=("s",))
    lab.load(3)
    assert history(lab) == ["new", "old"]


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
    deliver(lab, "known", [(1,)], [(2,)])
    assert lab.rows("SELECT reason FROM dv_orphan_quarantine") == [("NULL_KEY",)]


def test_events_that_empty_a_field_are_held_though_the_earlier_ones_come_again(lab):
    earlier = [(key, 1, "x") for key in range(30)]
    lab.table("s", "id integer, seq integer, v text")
    lab.models(vault("order_by: seq"))
    deliver(lab, "s", earlier)
    lab.fill("s", [*earlier, *((key, 2, None) for key in range(30))])
    assert "empty v in 30 of the 30 rows" in lab.attempt(2)["sat_s"].message


@pytest.mark.parametrize("lab", ["postgresql"], indirect=True)
def test_a_driving_key_of_null_is_named_where_it_cannot_be_in_the_primary_key(lab):
    lab.table("s", "id integer, line integer, v text", [(1, None, "x")])
    lab.models(vault("driving_key: line", "primary_keys: true\n"))
    assert "line is NULL in some rows" in lab.failure(1, "sat_s")


@pytest.mark.parametrize("grain", ["", "grain: id, "])
def test_a_fact_that_was_away_when_a_column_was_added_is_not_doubled(lab, grain):
    fact = "facts: {{f: {{source: s, mode: append, {}degenerate: [{}]}}}}"
    lab.table("s", "id integer, v text")
    lab.models(dm=fact.format(grain, "id"))
    deliver(lab, "s", [(1, "a")])
    lab.models(dm=fact.format(grain, "id, v"))
    deliver(lab, "s", [(2, "b")], [(1, "a")], start=2)
    assert lab.rows("SELECT id, v FROM f") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("rows", ["source: s", "sql: \"SELECT id, v FROM {{ source('s') }}\""])
@pytest.mark.parametrize("at_once", [False, True])
def test_an_append_fact_has_a_row_of_several_snapshots_once(lab, rows, at_once):
    folder(lab, {"1.csv": "id,v\n1,10\n2,20\n"}, **SNAPSHOT)
    lab.models(dm=f"facts: {{f: {{{rows}, mode: append, degenerate: [id], measures: [v]}}}}")
    if not at_once:
        lab.load(1)
    write(lab.home, {"in/2.csv": "id,v\n1,10\n3,30\n", "in/3.csv": "id,v\n1,10\n4,40\n"})
    lab.load(2)
    lab.load(3)
    assert lab.rows("SELECT id, v FROM f") == [(1, 10), (2, 20), (3, 30), (4, 40)]
