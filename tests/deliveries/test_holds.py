"""A hold loses nothing: after the repair, history is that of a run that was never held."""

import pytest
from lab import day

from hopcat_core import load_group, open_project
from hopcat_core.undo import undo
from hopcat_core.warehouse.deliveries import upkeep

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [city], track_status: true}}
"""
PLAIN = VAULT.replace(", track_status: true", "")
HISTORY = "SELECT id, city, s.load_date FROM hub_s JOIN sat_s s USING (s_hk)"
STATUS = "SELECT id, record_status, s.load_date FROM hub_s JOIN sts_s s USING (s_hk)"


def snapshot(cities, header="id,city"):
    return {"s.csv": "\n".join([header, *(f"{key},{city}" for key, city in cities.items())]) + "\n"}


def many(count, city="Oslo"):
    return dict.fromkeys(range(count), city)


def statuses(lab, number, **options):
    return {result.status for result in lab.attempt(number, **options).values()}


def test_two_held_days_of_a_daily_file_end_as_if_never_held(lab, twin, hopcat):
    days = [{1: "Oslo", 2: "Bern"}, {1: "Rome", 3: "Graz"}, {1: "Oslo", 2: "Bern"}, {1: "Linz", 2: "Bern"}]
    for project in (lab, twin):
        project.files(snapshot(days[0]), key=["id"], delivery_type="FULL_SNAPSHOT")
        project.table(
            "r", "id integer primary key, rank integer", [(1, 1), (2, 1)], delivery_type="FULL_SNAPSHOT"
        )
        project.table("sale", "n integer primary key, id integer", [])
        project.models(
            VAULT.replace("sources: s", "sources: [s, r], same_keys: true").replace(
                "satellites: {", "satellites: {sat_r: {parent: hub_s, source: r}, "
            ),
            "scd2: {person: {satellites: [sat_s, sat_r], status: sts_s}}",
            """
            dimensions:
              dim_p:
                sql: SELECT id, city, rank FROM person WHERE valid_to > '9000-01-01'
                key: id
                type: 2
                attributes: [city, rank]
              dim_v:
                sql: SELECT count(*) AS n, 1 AS id FROM sat_r WHERE EXISTS (SELECT 1 FROM sat_s)
                key: id
                type: 2
                attributes: [n]
            facts: {f: {source: sale, mode: append, dimensions: dim_p, degenerate: n}}
            """,
            group="gate: {hold: affected}",
        )
    for number, cities in enumerate(days, 1):
        twin.deliver(snapshot(cities))
        lab.deliver(snapshot(cities, "id,town" if number > 1 else "id,city"))
        for project in (lab, twin):
            project.fill("r", [(1, number), (2, 1)])
            project.fill("sale", [(number, 1)])
        twin.load(number)
        if number == len(days):
            hopcat(lab.home, "catalog", "refresh", "s", "--rename", "city=town")
        results = lab.attempt(number)
        assert results["sat_r"].status == "LOADED"
        assert results["sat_s"].status == results["f"].status == ("HELD" if number in (2, 3) else "LOADED")
    for query in (
        "SELECT id, load_date FROM hub_s",
        HISTORY,
        STATUS,
        "SELECT id, city, rank, valid_from, valid_to FROM person",
        "SELECT p_key, id, city, rank, valid_from, valid_to FROM dim_p",
        "SELECT n, valid_from FROM dim_v",
        "SELECT n, p_key FROM f",
    ):
        assert lab.rows(query) == twin.rows(query), query
    assert (3, "Graz", day(2)) in lab.rows(HISTORY)


def test_the_report_says_what_waits_and_undo_lets_it_wait_again(quick):
    quick.files(snapshot({1: "Oslo"}), key=["id"])
    quick.models(PLAIN)
    quick.load(1)
    for number, city in ((2, "Rome"), (3, "Graz")):
        quick.deliver(snapshot({1: city}))
        read = quick.sources(number, tables=("hub_s",))["s"]
    assert (read.waiting, read.waiting_since) == (2, day(2).isoformat())
    quick.deliver(snapshot({1: "Linz"}))
    assert quick.sources(4)["s"].waiting == 0
    loaded = quick.rows(HISTORY)
    assert loaded == [(1, "Graz", day(3)), (1, "Linz", day(4)), (1, "Oslo", day(1)), (1, "Rome", day(2))]
    undo(load_group(open_project(quick.home)))
    assert quick.rows(HISTORY) == [(1, "Oslo", day(1))]
    quick.load(4)
    assert quick.rows(HISTORY) == loaded


def test_a_field_that_a_delivery_lacks_is_unknown_and_not_null(lab):
    lab.files({"s.csv": "id,city,n\n1,Oslo,1\n"}, key=["id"])
    lab.models(PLAIN.replace("[city]", "[city, n]"))
    lab.load(1)
    lab.deliver({"s.csv": "id,n\n1,2\n2,2\n"})
    assert statuses(lab, 2) == {"HELD"}
    lab.deliver({"s.csv": "id,city,n\n2,Bern,2\n"})
    lab.load(3)
    assert lab.rows("SELECT id, s.load_date, city, n FROM hub_s JOIN sat_s s USING (s_hk)") == [
        (1, day(1), "Oslo", 1), (1, day(2), "Oslo", 2), (2, day(2), None, 2), (2, day(3), "Bern", 2),
    ]  # fmt: skip


def test_a_cut_snapshot_is_dropped_on_record_once_a_later_one_passes(lab):
    lab.files(snapshot(many(60)), key=["id"], delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT)
    lab.load(1)
    lab.deliver(snapshot(many(5) | {999: "Cu"}))
    assert statuses(lab, 2) == {"HELD"}
    lab.deliver(snapshot(many(60) | {0: "Rome"}))
    read = lab.sources(3)["s"]
    assert read.waiting == 0 and "2024-01-02" in read.message and "dropped" in read.message
    assert {status for _, status, _ in lab.rows(STATUS)} == {"ACTIVE"}
    assert [row for row in lab.rows(HISTORY) if row[2] != day(1)] == [(0, "Rome", day(3))]
    assert len(lab.rows("SELECT id FROM hub_s")) == 60


@pytest.mark.parametrize(("second", "deleted_on"), [(30, 2), (3, 3)])
def test_a_confirmed_purge_keeps_its_date_and_a_cut_file_before_it_stays_out(quick, second, deleted_on):
    quick.files(snapshot(many(90)), key=["id"], delivery_type="FULL_SNAPSHOT")
    quick.models(VAULT)
    quick.load(1)
    for number, cities in ((2, many(second)), (3, many(30) | {0: "Rome"})):
        quick.deliver(snapshot(cities))
        assert statuses(quick, number) == {"HELD"}
    quick.load(4, confirm=("s",))
    deletions = [(key, date) for key, status, date in quick.rows(STATUS) if status == "DELETED"]
    assert deletions == [(key, day(deleted_on)) for key in range(30, 90)]
    assert (0, "Rome", day(3)) in quick.rows(HISTORY)


@pytest.mark.parametrize("way_out", ["retyped", "sent again", "discarded"])
def test_a_bad_delivery_of_changes_waits(lab, hopcat, way_out):
    lab.files({"s.csv": "id,city\n1,10\n"}, key=["id"])
    lab.models(PLAIN)
    lab.load(1)
    lab.deliver(snapshot({2: 20, 3: "n/a"}))
    assert "'n/a'" in lab.failure(2, "sat_s") and "id" in lab.failure(2, "sat_s")
    lab.deliver(snapshot({4: 40}))
    assert "`hopcat update --discard s --load-date 2024-01-03T00:00:00`" in lab.failure(3, "sat_s")
    if way_out == "retyped":
        hopcat(lab.home, "catalog", "set", "s", "--field", "city", "--type", "text")
        lab.load(4, ddl="convert")
        expected = [(1, "10", day(1)), (2, "20", day(2)), (3, "n/a", day(2)), (4, "40", day(3))]
    elif way_out == "sent again":
        lab.deliver(snapshot({2: 20, 3: 30}))
        lab.load(4)
        expected = [(1, 10, day(1)), (2, 20, day(2)), (3, 30, day(4)), (4, 40, day(3))]
    else:
        assert "discarded" in lab.sources(4, discard=("s",))["s"].message
        expected = [(1, 10, day(1)), (4, 40, day(3))]
    assert lab.rows(HISTORY) == expected


@pytest.mark.parametrize("also_drifts", [False, True])
def test_a_snapshot_that_breaks_a_quality_rule_is_never_loaded(lab, also_drifts):
    lab.files({"s.csv": "id,city,n\n1,Oslo,1\n"}, key=["id"], delivery_type="FULL_SNAPSHOT")
    lab.models(
        VAULT.replace("[city]", "[city, n]"),
        group="quality: {sources: {s: [{column: city, values: [Oslo, Rome]}]}}",
    )
    lab.load(1)
    lab.deliver({"s.csv": "id,city\n1,Atlantis\n" if also_drifts else "id,city,n\n1,Atlantis,1\n"})
    assert statuses(lab, 2) == {"HELD"}
    lab.deliver({"s.csv": "id,city,n\n1,Rome,1\n"})
    assert "quality rule" in lab.sources(3)["s"].message
    assert lab.rows(HISTORY) == [(1, "Oslo", day(1)), (1, "Rome", day(3))]


@pytest.mark.parametrize("delivery_type", ["FULL_SNAPSHOT", "CHANGES_ONLY"])
def test_only_so_much_may_wait(quick, monkeypatch, delivery_type):
    monkeypatch.setattr(upkeep, "MOST_WAITING", 2)
    quick.files(snapshot({1: "c1"}), key=["id"], delivery_type=delivery_type)
    quick.models(PLAIN)
    quick.load(1)
    for number in (2, 3, 4):
        quick.deliver(snapshot({1: f"c{number}"}))
        *_, finished = quick.events(number, tables=("hub_s",))
    if delivery_type == "FULL_SNAPSHOT":
        assert finished.passed and "2024-01-02" in finished.sources[0].message
    else:
        assert "2 deliveries of s wait for sat_s" in finished.reasons[0]
    quick.attempt(5)
    quick.load(6)
    cities = ["c1", "c3", "c4"] if delivery_type == "FULL_SNAPSHOT" else ["c1", "c2", "c3", "c4"]
    assert [city for _, city, _ in quick.rows(HISTORY)] == cities


def test_rows_leave_the_copy_once_nothing_can_need_them(lab):
    lab.table("s", "id integer primary key, city text", [(1, "c0"), (2, "stays")])
    lab.models(PLAIN, config="keep_undo: {days: 0, loads: 1}")
    for number in range(1, 7):
        lab.fill("s", [(1, f"c{number}"), (2, "stays")])
        lab.load(number)
    [copy] = [name for name in lab.names() if name.startswith("hopcat_source")]
    assert {city for (city,) in lab.rows(f"SELECT c1 FROM {copy}")} <= {"c4", "c5", "c6", "stays"}
    undo(load_group(open_project(lab.home)))
    assert lab.load(6)["sat_s"] == 1


def test_a_discard_leaves_the_tables_that_took_the_delivery_in(lab):
    lab.table("s", "id integer, city text, zip text", [(1, "Oslo", "a")])
    lab.models(PLAIN.replace("[city]}", "[city]}, sat_zip: {parent: hub_s, source: s, attributes: zip}"))
    lab.load(1)
    lab.fill("s", [(1, "Rome", "b"), (1, "Rome", "c")])
    lab.failure(2, "sat_zip")
    lab.load(3, discard=("s",))
    lab.load(4, full_read=True)
    assert lab.rows(HISTORY) == [(1, "Oslo", day(1)), (1, "Rome", day(2))]
    assert lab.rows("SELECT zip FROM sat_zip") == [("a",)]


def test_the_only_delivery_can_be_discarded(lab):
    lab.table("s", "id integer, city text", [(1, "Oslo"), (1, "Rome")])
    lab.models(PLAIN)
    lab.failure(1, "sat_s")
    lab.load(2, discard=("s",))
    lab.load(3, full_read=True)
    assert lab.rows(HISTORY) == []
    lab.fill("s", [(1, "Rome")])
    lab.load(4)
    assert lab.rows(HISTORY) == [(1, "Rome", day(4))]


@pytest.mark.parametrize(
    ("then", "is_mended"),
    [
        pytest.param([(1, "old"), (5, "last")], False, id="a good row deleted with the bad ones"),
        pytest.param([(2, "x"), (3, "x"), (4, "good"), (5, "last")], True, id="corrected, old row gone"),
        pytest.param([(5, "last"), (6, "new")], False, id="rolled off but for one"),
    ],
)
def test_rows_that_roll_off_a_table_of_changes_are_not_taken_for_mended(lab, then, is_mended):
    lab.table("s", "id integer, city text", [(1, "old")])
    lab.models(PLAIN)
    lab.load(1)
    lab.fill("s", [(1, "old"), (2, "x"), (2, "y"), (3, "x"), (3, "y"), (4, "good"), (5, "last")])
    lab.failure(2, "sat_s")
    lab.fill("s", then)
    assert lab.attempt(3)["sat_s"].status == ("LOADED" if is_mended else "FAILED")
    assert (("good",) in lab.rows("SELECT city FROM sat_s")) == is_mended


def test_the_good_rows_beside_a_bad_value_keep_each_of_their_versions(quick):
    quick.files({"s.csv": "id,city\n1,10\n"}, key=["id"])
    quick.models(PLAIN)
    quick.load(1)
    for number, cities in ((2, {1: 11, 3: "bad"}), (3, {1: 12, 3: "bad"})):
        quick.deliver(snapshot(cities))
        quick.failure(number, "sat_s")
    quick.deliver(snapshot({1: 12, 3: 30}))
    assert "without its bad rows" in quick.sources(4)["s"].message
    assert quick.rows(HISTORY) == [(1, 10, day(1)), (1, 11, day(2)), (1, 12, day(3)), (3, 30, day(4))]


def test_an_undo_gives_a_discarded_delivery_back(quick):
    quick.table("s", "id integer, city text", [(1, "Oslo")], delivery_type="FULL_SNAPSHOT")
    quick.models(PLAIN)
    quick.source.sql("ALTER TABLE src.s RENAME city TO town")
    held = quick.events(2)[-1].load_id
    quick.attempt(3, discard=("s",))
    quick.source.sql("ALTER TABLE src.s RENAME town TO city")
    quick.load(4)
    undo(load_group(open_project(quick.home)), held)
    quick.load(4)
    assert quick.rows(HISTORY) == [(1, None, day(2)), (1, "Oslo", day(4))]


def test_a_hold_of_many_tables_lists_some_and_gives_the_way_out(quick, hopcat):
    quick.table("s", "id integer primary key, v text", [(1, None)])
    hubs = ", ".join(f"hub_{number}: {{key: id, sources: s}}" for number in range(25))
    quick.models(f"hubs: {{{hubs}}}", group="quality: {sources: {s: {not_null: [v]}}}")
    said = hopcat(quick.home, "update", exits=1)
    assert said.count(" HELD") == 20 and "And 5 more tables, held or skipped" in said
    assert said.count("Mend the data, or change the rule. Then: `hopcat update all`") == 1
    assert hopcat(quick.home, "status", "--all").count(" hub_24 ") >= 1
