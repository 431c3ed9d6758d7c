"""Files that overlap, come late, are cut off or are archived leave a table as their rows would."""

import pytest
from support import write
from warehouse.in_steps import SNAPSHOT, history, vault

from hopcat_core import open_project
from hopcat_core.definitions import Definition
from hopcat_core.definitions.discover import discover_source

pytestmark = pytest.mark.slow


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


def test_a_mirror_of_snapshot_files_has_the_last_one(lab):
    folder(lab, {"1.csv": "id,v\n1,10\n2,20\n", "2.csv": "id,v\n1,11\n"}, **SNAPSHOT)
    lab.models(dm="facts: {f: {source: s, mode: replace, degenerate: id, measures: v}}")
    lab.load(1)
    assert lab.rows("SELECT id, v FROM f") == [(1, 11)]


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
