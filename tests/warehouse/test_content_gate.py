"""A delivery that would delete or empty too much is held, until it is mended or confirmed."""

import pytest
from lab import day
from support import write

from hopcat_core import open_project
from hopcat_core.definitions import Definition
from hopcat_core.definitions.discover import discover_source

VAULT = """
    hubs: {hub_s: {key: id, sources: s}}
    satellites: {sat_s: {parent: hub_s, source: s, track_status: true}}
"""
SNAPSHOT = {"delivery_type": "FULL_SNAPSHOT"}


def people(ids, value="v"):
    return [(id_, value and f"{value}{id_}") for id_ in ids]


def held(lab, number, **options):
    """Why the wave is held. No table may have changed."""
    before = {
        name: lab.bag(f"SELECT * FROM {name}") for name in lab.names() if not name.startswith("hopcat_")
    }
    results = lab.attempt(number, **options).values()
    assert {result.status for result in results} == {"HELD"}, [result.message for result in results]
    assert before == {name: lab.bag(f"SELECT * FROM {name}") for name in before}
    return next(iter(results)).message


def csv_source(lab, contents, **settings):
    write(lab.home, {f"in/{name}": csv(rows) for name, rows in contents.items()})
    settings = Definition(name="s", source_type="CSV", path=str(lab.home / "in"), **SNAPSHOT, **settings)
    discover_source(open_project(lab.home), settings)


def csv(rows):
    return "id,v\n" + "".join(f"{id_},{value or ''}\n" for id_, value in rows)


def test_a_file_that_is_cut_off_is_held_until_it_is_whole(lab):
    csv_source(lab, {"s.csv": people(range(1000), "value")})
    lab.models(VAULT)
    lab.load(1)
    write(lab.home, {"in/s.csv": csv(people(range(50), "value"))[:-4]})
    assert "delete 950 of the 1,000 live rows of sts_s" in held(lab, 2)
    assert "delete 950" in held(lab, 2, tables=("sat_s",))
    write(lab.home, {"in/s.csv": csv(people(range(1000), "value"))})
    assert set(lab.load(3).values()) == {0}


def test_the_command_that_it_suggests_lets_the_delivery_through(lab, hopcat):
    lab.table("s", "id integer, v text", people(range(60)), **SNAPSHOT)
    lab.models(VAULT)
    lab.load(1)
    lab.fill("s", people(range(30)))
    hopcat(lab.home, *held(lab, 2).split("`")[1].split()[1:])
    assert lab.rows("SELECT count(*) FROM sts_s WHERE record_status = 'DELETED'") == [(30,)]
    hopcat(lab.home, "update")


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
@pytest.mark.parametrize(
    ("had", "now", "is_held"),
    [(60, range(40), False), (60, range(39), True), (20, range(1), False), (30, range(30, 60), True)],
)
def test_more_than_a_third_and_at_least_twenty(lab, had, now, is_held):
    lab.table("s", "id integer, v text", people(range(had)), **SNAPSHOT)
    lab.models(VAULT)
    lab.load(1)
    lab.fill("s", people(now))
    assert (lab.attempt(2)["sts_s"].status == "HELD") == is_held


def test_keys_that_were_deleted_before_do_not_count_again(lab):
    lab.table("s", "id integer, v text", **SNAPSHOT)
    lab.models(VAULT)
    for number, size in enumerate((100, 70, 50, 35), 1):
        lab.fill("s", people(range(size)))
        lab.load(number)


@pytest.mark.parametrize("anywhere", ["duckdb", "postgresql", "duckdb-postgresql"], indirect=True)
def test_an_emptied_field_is_held_whether_tables_get_all_rows_or_the_changed(anywhere):
    lab = anywhere
    lab.table("s", "id integer primary key, v text", people(range(100)))
    lab.models(VAULT.replace(", track_status: true", ""))
    lab.load(1)
    lab.fill("s", people(range(30), None) + people(range(30, 100)))
    assert lab.load(2)["sat_s"] == 30
    lab.fill("s", people(range(60), None) + people(range(60, 99), "") + people(range(99, 200)))
    assert "empty v in 69 of the 70 rows of sat_s that had a value" in held(lab, 3)
    assert lab.load(3, confirm=("s",))["sat_s"] == 169


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_a_contract_sets_its_own_limits(lab, hopcat):
    lab.table("s", "id integer, v text", people(range(10)), **SNAPSHOT)
    lab.models(VAULT)
    hopcat(lab.home, "catalog", "set", "s", "--max-deleted", "10%", "--min-rows", "1")
    lab.load(1)
    lab.fill("s", people(range(8)))
    assert "delete 2 of the 10" in held(lab, 2)


def test_a_confirmation_with_nothing_to_confirm_says_so(lab):
    lab.table("s", "id integer, v text", people(range(10)), **SNAPSHOT)
    lab.models(VAULT)
    said = [lab.sources(number, confirm=("s",))["s"].message for number in (1, 2)]
    assert said == ["", "It has no new or waiting delivery to confirm."]


def test_each_file_is_compared_with_the_one_before(lab):
    whole = people(range(60))
    csv_source(lab, {"1.csv": whole}, files="each")
    lab.models(VAULT)
    lab.load(1)
    write(lab.home, {"in/2.csv": csv(whole[:5])})
    assert "delete 55 of the 60 live rows of sts_s (in 2.csv)" in held(lab, 2)
    write(lab.home, {"in/3.csv": csv(people(range(60), None))})
    assert "(in 3.csv)" in held(lab, 3)
    write(lab.home, {"in/4.csv": csv(whole)})
    dropped = lab.sources(4)["s"].message
    assert "2.csv is dropped" in dropped and "3.csv is dropped" in dropped
    assert set(lab.load(5).values()) == {0}
    assert lab.rows("SELECT count(*) FROM sat_s UNION ALL SELECT count(*) FROM sts_s") == [(60,), (60,)]


OTHER_TABLES = {
    "reference": {"dv": "references: {t: {key: id, attributes: v, sources: s}}"},
    "two-source reference": {"dv": "references: {t: {key: id, attributes: v, sources: [s, other]}}"},
    "fact": {"dm": "facts: {t: {source: s, degenerate: [id, v]}}"},
    "SQL table": {"bv": "tables: {t: {sql: \"SELECT id, upper(v) AS v FROM {{ source('s') }} AS s\"}}"},
    "link": {
        "dv": """
            hubs: {hub_s: {key: id, sources: s}, hub_v: {key: v, sources: s}}
            links: {lnk: {hubs: [hub_s, hub_v], sources: s}}
            satellites: {sat: {parent: lnk, source: s, attributes: [], track_status: true}}
        """
    },
}


@pytest.mark.parametrize("kind", OTHER_TABLES)
def test_every_table_that_would_lose_rows_or_values(lab, kind):
    lab.table("s", "id integer, v text, unread text", [(*row, "x") for row in people(range(60))], **SNAPSHOT)
    lab.table("other", "id integer, v text, unread text", [(99, "v", "x")], **SNAPSHOT)
    lab.models(**OTHER_TABLES[kind])
    lab.load(1)
    lab.fill("s", [(*row, "x") for row in people(range(10))])
    assert "delete 50 of the 60" in held(lab, 2)
    lab.fill("s", [(*row, "x") for row in people(range(60), None)])
    assert "empty v in 60 of the 60" in held(lab, 2)
    lab.fill("s", [(*row, None) for row in people(range(60))])
    lab.load(2)


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_hold_affected_loads_what_the_source_does_not_reach(lab):
    lab.table("s", "id integer, v text", people(range(60)), **SNAPSHOT)
    lab.table("other", "id integer", [(1,)])
    lab.models(
        VAULT.replace("hubs: {", "hubs: {hub_o: {key: id, sources: other}, "),
        "scd2: {h: {satellites: sat_s}}",
        group="gate: {hold: affected}",
    )
    lab.load(1)
    lab.fill("s", [])
    lab.fill("other", [(2,)])
    statuses = {name: result.status for name, result in lab.attempt(2).items()}
    assert statuses == {"hub_o": "LOADED"} | dict.fromkeys(("hub_s", "sat_s", "sts_s", "h"), "HELD")
    lab.load(3, confirm=("s",))
    assert lab.rows("SELECT DISTINCT load_date FROM sts_s WHERE record_status = 'DELETED'") == [(day(2),)]
