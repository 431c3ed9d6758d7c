"""`hopcat undo` gives back every table as it was, and loading again gives the same rows."""

from datetime import timedelta

import pytest
from lab import day
from support import write
from warehouse import every_kind
from warehouse.every_kind import content

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import LoadError
from hopcat_core.definitions import Definition
from hopcat_core.definitions.discover import discover_source
from hopcat_core.ops import loads
from hopcat_core.undo import undo
from hopcat_core.warehouse.journal import undo as journal_undo

VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"
on_duckdb = pytest.mark.parametrize("lab", ["duckdb"], indirect=True)


def take_back(lab, to="", group=None):
    return undo(load_group(open_project(lab.home), group), to)


def load(lab, number):
    """Returns the load's id."""
    finished = lab.events(number)[-1]
    assert finished.passed, finished.reasons
    return finished.load_id


def simple(lab, *values, **settings):
    lab.table("s", "id integer primary key, v text")
    lab.models(VAULT, **settings)
    ids = []
    for number, value in enumerate(values, 1):
        lab.fill("s", [(1, value)])
        ids.append(load(lab, number))
    return ids


def test_every_kind_of_table_goes_back_and_loads_again(lab):
    every_kind.set_up(lab)
    after, ids = {0: {}}, {}
    for number in (1, 2, 3):
        every_kind.deliver(lab, number)
        ids[number], after[number] = load(lab, number), content(lab)
    take_back(lab)
    assert content(lab) == after[2]
    load(lab, 3)
    assert content(lab) == after[3]
    assert len(take_back(lab, to=ids[1][:8]).loads) == 2
    assert content(lab) == after[1]
    take_back(lab)
    assert content(lab) == {}
    assert not [name for name in lab.names() if name.startswith("hopcat_undo")]
    for number in (1, 2):
        every_kind.deliver(lab, number)
        load(lab, number)
        assert content(lab) == after[number]


def test_a_changed_model_goes_back_but_for_its_columns(lab):
    lab.table("s", "id integer, v varchar(5), w text", [(1, "a", "x")])
    view = "tables: {{latest: {{materialize: view, sql: 'SELECT {} FROM sat_s'}}}}"
    mart = "dimensions: {{dim_s: {{source: s, key: id, attributes: {}}}}}"
    lab.models(VAULT.replace("source: s}}", "source: s, attributes: v}}"), view.format("v"), mart.format("v"))
    load(lab, 1)
    lab.table("s", "id integer, v varchar(9), w text", [(1, "longer", "x")])
    lab.models(VAULT, view.format("w, v"), mart.format("[v, w], type: 2"))
    load(lab, 2)
    loaded = content(lab)
    take_back(lab)
    assert lab.rows("SELECT * FROM latest") == [("a",)]
    assert lab.rows("SELECT v, w FROM sat_s") == [("a", None)]
    assert lab.rows("SELECT v, w, version FROM dim_s WHERE id = 1") == [("a", None, None)]
    load(lab, 2)
    assert content(lab) == loaded


def test_changes_that_were_undone_are_read_again(apart):
    lab = apart
    simple(lab, "a", "b")
    take_back(lab)
    assert lab.load(3)["sat_s"] == 1


def test_files_are_taken_in_again_and_one_that_is_gone_is_named(lab):
    write(lab.home, {"in/1.csv": "id,v\n1,A\n"})
    settings = Definition(name="s", source_type="CSV", path=str(lab.home / "in"), files="each")
    discover_source(open_project(lab.home), settings)
    lab.models(VAULT)
    load(lab, 1)
    write(lab.home, {"in/2.csv": "id,v\n1,B\n", "in/3.csv": "id,v\n1,C\n"})
    load(lab, 2)
    (lab.home / "in/2.csv").unlink()
    assert take_back(lab).lost == ["s no longer has 2.csv as it was loaded."]
    load(lab, 3)
    assert lab.rows("SELECT v FROM sat_s") == [("A",), ("C",)]


def test_a_table_that_was_written_to_since_stops_the_whole_undo(lab, hopcat):
    simple(lab, "a", "b", dm="dimensions: {dim_s: {source: s, key: id, attributes: v}}")
    lab.warehouse.sql("DELETE FROM sat_s WHERE v = 'b'")
    before = content(lab)
    assert 'sat_s" has been written to since' in hopcat(lab.home, "undo", "--yes", exits=1)
    assert content(lab) == before


@on_duckdb
def test_it_shows_what_it_will_do_and_asks(lab, hopcat):
    simple(lab, "a", "b")
    shown = hopcat(lab.home, "undo", exits=1)
    assert "sat_s" in shown and "Nothing was undone" in shown and "s delivers only changes" in shown
    assert lab.rows("SELECT v FROM sat_s") == [("a",), ("b",)]
    done = hopcat(lab.home, "undo", "--yes", "--json")
    assert done["tables"] == [{"table": "sat_s", "rows_removed": 1, "rows_restored": 0, "is_view": False}]
    assert [load["status"] for load in hopcat(lab.home, "history", "loads", "--json")] == [
        "UNDONE",
        "SUCCESS",
    ]


@on_duckdb
def test_a_load_with_a_wrong_date_is_undone_and_the_right_one_is_taken(lab, hopcat):
    simple(lab, "a")
    lab.fill("s", [(1, "b")])
    hopcat(lab.home, "update", "--load-date", "2072-01-02", "--allow-load-date")
    hopcat(lab.home, "undo", "--yes")
    hopcat(lab.home, "update", "--load-date", "2024-01-02")
    assert lab.rows("SELECT load_date, v FROM sat_s") == [(day(1), "a"), (day(2), "b")]


@on_duckdb
def test_the_latest_load_counts_even_if_it_changed_nothing(lab):
    simple(lab, "a", "b", "b")
    assert take_back(lab).tables == []
    assert lab.rows("SELECT v FROM sat_s") == [("a",), ("b",)]


@on_duckdb
def test_an_undo_that_is_stopped_before_it_tells_ops_is_finished_and_goes_no_further(lab, monkeypatch):
    ids = simple(lab, "a", "b", "c")
    with monkeypatch.context() as patch:
        patch.setattr(loads, "mark_undone", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            take_back(lab)
    assert [load.load_id for load in take_back(lab).loads] == ids[2:]
    assert lab.rows("SELECT v FROM sat_s") == [("a",), ("b",)]


@on_duckdb
def test_loads_stay_for_seven_days_and_at_least_three_loads(lab, hopcat, monkeypatch):
    ids = simple(lab, *"abcde", dm="dimensions: {dim_s: {source: s, key: id, attributes: v}}")
    assert len(lab.rows("SELECT 1 FROM hopcat_journal_load")) == 5
    monkeypatch.setattr(journal_undo, "timedelta", lambda days: timedelta(days=days - 8))  # eight days later
    load(lab, 6)
    assert "not in the journal any more" in hopcat(lab.home, "undo", "--to", ids[0], "--yes", exits=1)
    hopcat(lab.home, "undo", "--to", ids[1], "--yes")
    assert lab.rows("SELECT v FROM dim_s WHERE id = 1") == [("b",)]
    assert "No load of all can be undone" in hopcat(lab.home, "undo", "--yes", exits=1)


@on_duckdb
def test_keep_undo_can_turn_the_journal_off(lab, hopcat):
    simple(lab, "a", "b", config="keep_undo: {days: 0, loads: 0}")
    assert "keep_undo" in hopcat(lab.home, "undo", "--yes", exits=1)


@pytest.mark.parametrize(("customer", "is_refused"), [(2, True), (1, False)])
def test_another_group_that_stands_on_the_rows_is_named(lab, hopcat, customer, is_refused):
    simple(lab, "a")
    lab.table("t", "id integer, w text", [(customer, "x")])
    write(lab.home, {"other.yaml": VAULT.replace("sat_s", "sat_t").replace(": s}", ": t}")})
    settings = (lab.home / "hopcat.yaml").read_text()
    write(
        lab.home, {"hopcat.yaml": settings.replace("groups: {", "groups: {other: {data_vault: other.yaml}, ")}
    )
    lab.fill("s", [(1, "a"), (2, "b")])
    hopcat(lab.home, "update", "all")
    hopcat(lab.home, "update", "other")
    if is_refused:
        message = hopcat(lab.home, "undo", "all", "--yes", exits=1)
        assert "made sat_t" in message
        hopcat(lab.home, *message.split("`")[1].split()[1:], "--yes")
    hopcat(lab.home, "undo", "all", "--yes")
    assert lab.rows("SELECT id FROM hub_s") == [(1,)]


@on_duckdb
def test_the_advice_reaches_past_a_later_load_of_the_other_group(lab, hopcat):
    simple(lab, "a")
    lab.table("t", "id integer, w text", [(1, "x")])
    write(lab.home, {"other.yaml": VAULT.replace("sat_s", "sat_t").replace(": s}", ": t}")})
    settings = (lab.home / "hopcat.yaml").read_text()
    write(
        lab.home, {"hopcat.yaml": settings.replace("groups: {", "groups: {other: {data_vault: other.yaml}, ")}
    )
    hopcat(lab.home, "update", "other")
    lab.fill("s", [(1, "a"), (2, "b")])
    lab.fill("t", [(2, "y")])
    for group in ("all", "other", "other"):
        hopcat(lab.home, "update", group)
    _, *advised = hopcat(lab.home, "undo", "all", "--yes", exits=1).split("`")[1].split()
    assert advised[-1] in hopcat(lab.home, "history", "loads")
    hopcat(lab.home, *advised, "--yes")
    hopcat(lab.home, "undo", "all", "--yes")
    assert lab.rows("SELECT id FROM hub_s") == [(1,)]


def overwritten(lab, *values):
    lab.table("s", "id integer, v text")
    lab.models(dm="dimensions: {d: {source: s, key: id, attributes: {v: type1}}}")
    for number, value in enumerate(values, 1):
        lab.fill("s", [(1, value)])
        load(lab, number)


@on_duckdb
def test_a_renamed_column_stops_it_until_it_has_its_name_again(lab):
    overwritten(lab, "a", "b")
    lab.warehouse.sql("ALTER TABLE d RENAME v TO w")
    with pytest.raises(LoadError, match="no column v any more"):
        take_back(lab)
    lab.warehouse.sql("ALTER TABLE d RENAME w TO v")
    take_back(lab)
    assert lab.rows("SELECT v FROM d WHERE id = 1") == [("a",)]


@on_duckdb
def test_text_does_not_go_back_into_a_column_of_numbers(lab):
    overwritten(lab, "007", "8")
    lab.table("s", "id integer, v integer", [(1, 8)])
    lab.load(3, ddl="convert")
    take_back(lab)
    with pytest.raises(LoadError, match="was text and is now integer"):
        take_back(lab)


@on_duckdb
def test_verify_asks_for_a_load_where_an_undone_one_left_columns(lab, hopcat):
    overwritten(lab, "a")
    lab.models(dm="dimensions: {d: {source: s, key: id, attributes: {v: type2}}}")
    load(lab, 2)
    take_back(lab)
    assert "no load has filled" in hopcat(lab.home, "verify")


@on_duckdb
def test_it_says_that_a_held_wave_is_passed_over(lab, hopcat):
    simple(lab, "a")
    lab.source.sql("DROP TABLE src.s")
    lab.models(VAULT, group="gate: {hold: wave}")
    hopcat(lab.home, "update", exits=1)
    assert "The 1 wave since then wrote nothing." in hopcat(lab.home, "undo", "--yes")


@on_duckdb
def test_the_delivery_that_a_held_wave_kept_is_a_step_of_its_own(lab, hopcat):
    simple(lab, "a")
    lab.source.sql("ALTER TABLE src.s DROP COLUMN v")
    lab.models(VAULT, group="gate: {hold: wave}")
    hopcat(lab.home, "update", exits=1)
    assert "in 0 tables. To go further back, undo again." in hopcat(lab.home, "undo", "--yes")
    assert "in 2 tables" in hopcat(lab.home, "undo", "--yes")


def test_a_view_loses_a_column_that_the_views_above_it_read_and_gets_it_back(lab):
    def views(column):
        queries = {"low": f"SELECT v AS {column} FROM sat_s", "mid": f"SELECT {column} FROM low"}
        queries["top"] = "SELECT * FROM mid"
        return str({"tables": {name: {"materialize": "view", "sql": sql} for name, sql in queries.items()}})

    lab.table("s", "id integer primary key, v text", [(1, "a")])
    lab.models(VAULT, views("pay"))
    load(lab, 1)
    lab.models(VAULT, views("wage"))
    load(lab, 2)
    assert lab.rows("SELECT wage FROM top") == [("a",)]
    take_back(lab)
    assert lab.rows("SELECT pay FROM top") == [("a",)]
    if lab.dialect == "postgresql":
        lab.warehouse.sql("CREATE VIEW report AS SELECT pay FROM top")
        assert "The view report stands on it" in lab.failure(3, "low")
        assert lab.rows("SELECT pay FROM report") == [("a",)]
