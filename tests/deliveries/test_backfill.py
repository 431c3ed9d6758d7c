"""Dated deliveries load as real history, in whatever order they come."""

from datetime import datetime
from itertools import permutations

import pytest

from hopcat_core import load_group, open_project
from hopcat_core.undo import undo

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [city], track_status: true}}
"""
BUSINESS = "scd2: {person: {satellites: [sat_s], status: sts_s}}"
MART = "dimensions: {dim_s: {source: s, key: id, type: 2, attributes: [city]}}"
JAN, FEB, MAR = datetime(2020, 1, 31), datetime(2020, 2, 29), datetime(2020, 3, 31)
MONTHS = {JAN: {1: "Oslo", 2: "Bern"}, FEB: {1: "Rome", 3: "Graz"}, MAR: {1: "Oslo", 2: "Bern", 3: "Graz"}}
EXPECTED = {
    "SELECT id, load_date FROM hub_s": [(1, JAN), (2, JAN), (3, FEB)],
    "SELECT id, s.load_date, city FROM hub_s JOIN sat_s s USING (s_hk)": [
        (1, JAN, "Oslo"), (1, FEB, "Rome"), (1, MAR, "Oslo"), (2, JAN, "Bern"), (3, FEB, "Graz"),
    ],
    "SELECT id, s.load_date, record_status FROM hub_s JOIN sts_s s USING (s_hk)": [
        (1, JAN, "ACTIVE"), (2, JAN, "ACTIVE"), (2, FEB, "DELETED"), (2, MAR, "ACTIVE"), (3, FEB, "ACTIVE"),
    ],
    "SELECT id, valid_from, city FROM person": [
        (1, JAN, "Oslo"), (1, FEB, "Rome"), (1, MAR, "Oslo"),
        (2, JAN, "Bern"), (2, MAR, "Bern"), (3, FEB, "Graz"),
    ],
    "SELECT id, valid_from, version, city FROM dim_s WHERE s_key > 0": [
        (1, JAN, 1, "Oslo"), (1, FEB, 2, "Rome"), (1, MAR, 3, "Oslo"),
        (2, JAN, 1, "Bern"), (3, FEB, 1, "Graz"),
    ],
}  # fmt: skip


def file_of(month, cities=None):
    rows = (f"{key},{city}" for key, city in (cities or MONTHS[month]).items())
    return {f"s_{month:%Y%m%d}.csv": "\n".join(["id,city", *rows]) + "\n"}


def begin(lab, *months):
    files = {name: text for month in months for name, text in file_of(month).items()}
    lab.files(files, key=["id"], as_of="yyyyMMdd", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT, BUSINESS, MART)


def tables(lab):
    return {query: lab.rows(query) for query in EXPECTED}


def test_dated_files_load_in_one_command_and_only_once(lab, hopcat):
    begin(lab, JAN, FEB, MAR)
    lab.load(1)
    assert tables(lab) == EXPECTED
    assert set(lab.load(2).values()) == {0}
    hopcat(lab.home, "verify", "--sources")


@pytest.mark.parametrize(
    "order", list(permutations(MONTHS))[1:], ids=lambda months: "".join(str(m.month) for m in months)
)
def test_a_late_file_ends_up_in_its_place(quick, order):
    begin(quick, order[0])
    for number, month in enumerate(order, 1):
        quick.deliver(file_of(month))
        quick.load(number)
    assert tables(quick) == EXPECTED


def test_a_corrected_file_takes_the_place_of_the_first_and_undo_takes_that_back(lab):
    begin(lab, JAN, MAR)
    lab.deliver(file_of(FEB, {1: "Ronne", 2: "Bern", 3: "Graz"}))
    lab.load(1)
    before = tables(lab)
    lab.deliver(file_of(FEB))
    lab.load(2)
    assert tables(lab) == EXPECTED
    undo(load_group(open_project(lab.home)))
    assert tables(lab) == before


def test_a_late_file_is_refused_while_a_later_one_is_archived(quick):
    begin(quick, JAN, MAR)
    quick.load(1)
    quick.deliver(file_of(FEB) | dict.fromkeys(file_of(MAR)))
    assert "no longer has s_20200331.csv" in quick.failure(2, "sat_s")
    quick.deliver(file_of(MAR))
    quick.load(3)
    assert tables(quick) == EXPECTED


def test_a_field_can_say_which_snapshot_a_row_is_of(lab):
    def rows(*months):
        return [(month.date(), key, city) for month in months for key, city in MONTHS[month].items()]

    columns = "taken date, id integer, city text, primary key (taken, id)"
    lab.table("s", columns, rows(JAN, MAR), as_of="taken", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT, BUSINESS, MART)
    lab.load(1)
    lab.fill("s", rows(JAN, FEB, MAR))
    lab.load(2)
    assert tables(lab) == EXPECTED


def test_a_file_that_is_dated_after_the_load_is_refused(quick):
    begin(quick, JAN)
    quick.deliver(file_of(datetime(2072, 1, 1), {1: "Oslo"}))
    assert "s_20720101.csv is dated 2072-01-01" in quick.failure(1, "hub_s")


def test_the_name_of_a_file_is_stored_with_its_rows(quick):
    quick.files(file_of(JAN), key=["id"], as_of="yyyyMMdd", file_field="file")
    quick.models(VAULT.replace("[city], track_status: true", "[city, file]"))
    quick.load(1)
    assert quick.rows("SELECT DISTINCT file FROM sat_s") == [("s_20200131.csv",)]


@pytest.mark.parametrize(
    "mart", [MART, "facts: {dim_s: {source: s, mode: merge, grain: id, degenerate: city}}"]
)
def test_a_mart_takes_undated_files_one_by_one(quick, mart):
    quick.files({"1.csv": "id,city\n1,Oslo\n", "2.csv": "id,city\n1,Rome\n"}, key=["id"], files="each")
    quick.models(dm=mart)
    quick.load(1)
    quick.deliver({"3.csv": "id,city\n1,Graz\n"})
    quick.load(2)
    current = " AND is_current" if mart == MART else ""
    assert quick.rows(f"SELECT city FROM dim_s WHERE id = 1{current}") == [("Graz",)]


def test_a_table_of_new_rows_gets_a_late_or_corrected_one_once(quick):
    quick.files({"s_20200131.csv": "id,city\n1,A\n", "s_20200331.csv": "id,city\n1,C\n"}, as_of="yyyyMMdd")
    vault = VAULT.replace(", track_status: true", "")
    quick.models(vault, "tables: {log: {only_new: [sat_s], sql: 'SELECT city, load_date FROM sat_s'}}")
    quick.load(1)
    quick.deliver(file_of(FEB, {1: "B"}))
    quick.load(2)
    assert quick.rows("SELECT * FROM log") == [("A", JAN), ("B", FEB), ("C", MAR)]
    quick.deliver(file_of(MAR, {1: "D"}))
    quick.load(3)
    assert quick.rows("SELECT * FROM log") == [("A", JAN), ("B", FEB), ("C", MAR), ("D", MAR)]


def test_a_table_of_new_rows_that_gains_a_column_doubles_no_row(lab):
    lab.table("s", "id integer, city text", [(1, "A"), (2, "B")])
    log = "tables: {log: {only_new: [s], sql: \"SELECT id FROM {{ source('s') }}\"}}"
    lab.models(bv=log)
    lab.load(1)
    lab.fill("s", [(2, "B"), (3, "C")])
    lab.models(bv=log.replace("SELECT id", "SELECT id, city"))
    lab.load(2, adopt=("log",))
    assert lab.rows("SELECT id, city FROM log") == [(1, None), (2, "B"), (3, "C")]


def test_a_hub_dates_its_keys_back_once_the_files_are_dated(quick, hopcat):
    quick.files(file_of(JAN) | file_of(MAR), key=["id"], files="each", delivery_type="FULL_SNAPSHOT")
    quick.models(VAULT)
    quick.load(1)
    quick.deliver(file_of(FEB))
    assert "--as-of" in quick.failure(2, "sat_s")
    hopcat(quick.home, "catalog", "set", "s", "--as-of", "yyyyMMdd")
    quick.load(3)
    assert all(quick.rows(query) == EXPECTED[query] for query in list(EXPECTED)[:3])
