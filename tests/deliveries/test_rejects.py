"""A contract may set rows with a bad value aside. They are kept, never taken for deleted, and load once
mended."""

import json

import pytest
from lab import day

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, track_status: true}}
references: {ref_s: {key: id, sources: s}}
"""
HISTORY = "SELECT id, s.load_date, n FROM hub_s JOIN sat_s s USING (s_hk)"
DELETED = "SELECT id, s.load_date FROM hub_s JOIN sts_s s USING (s_hk) WHERE record_status = 'DELETED'"


@pytest.mark.parametrize("files", ["latest", "each"])
def test_a_rejected_row_is_kept_is_no_deletion_and_loads_once_mended(lab, files):
    lab.files(
        {"1.csv": "id,n\n1,10\n2,20\n3,30\n"},
        key=["id"],
        files=files,
        reject_rows="2",
        delivery_type="FULL_SNAPSHOT",
    )
    lab.models(VAULT)
    lab.load(1)
    lab.deliver({"2.csv": "id,n\n1,11\n2,twenty\n4,forty\n"})
    *_, finished = lab.events(2)
    assert finished.passed and finished.sources[0].rows_rejected == 2
    assert lab.rows(DELETED) == [(3, day(2))]
    assert lab.rows("SELECT id, n FROM ref_s") == [(1, 11), (2, 20)]
    kept = lab.rows("SELECT source, load_date, reason, row_data FROM hopcat_rejected")
    assert [(source, date, json.loads(row)["id"]) for source, date, _, row in kept] == [
        ("s", day(2), "4"),
        ("s", day(2), "2"),
    ]
    assert "twenty" in kept[1][2]
    lab.deliver({"3.csv": "id,n\n1,11\n2,21\n4,40\n"})
    lab.load(3)
    assert lab.rows(HISTORY) == [
        (1, day(1), 10), (1, day(2), 11), (2, day(1), 20), (2, day(3), 21), (3, day(1), 30), (4, day(3), 40),
    ]  # fmt: skip
    assert lab.rows(DELETED) == [(3, day(2))]


@pytest.mark.parametrize("files", ["latest", "each"])
def test_a_row_whose_key_is_unreadable_may_be_any_so_none_is_deleted(quick, files):
    quick.files(
        {"1.csv": "id,n\n1,10\n2,20\n"},
        key=["id"],
        files=files,
        reject_rows="1",
        delivery_type="FULL_SNAPSHOT",
    )
    quick.models(VAULT)
    quick.load(1)
    quick.deliver({"2.csv": "id,n\n1,11\n2x,20\n"})
    quick.load(2)
    assert quick.rows(DELETED) == []
    assert quick.rows("SELECT id, n FROM ref_s") == [(1, 11), (2, 20)]
    quick.deliver({"3.csv": "id,n\n1,11\n"})
    quick.load(3)
    assert quick.rows(DELETED) == [(2, day(3))]


def test_past_the_limit_the_tables_fail(quick):
    quick.files({"1.csv": "id,n\n1,10\n"}, key=["id"], reject_rows="1", delivery_type="FULL_SNAPSHOT")
    quick.models(VAULT)
    quick.deliver({"1.csv": "id,n\n1,x\n2,y\n3,30\n"})
    results = quick.attempt(1)
    assert results["sat_s"].status == "FAILED" and "--reject-rows" in results["sat_s"].message


def test_a_known_row_that_turns_bad_is_counted_even_if_nothing_else_changed(lab):
    lab.files({"1.csv": "id,n\n1,10\n"}, key=["id"], reject_rows="2", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT)
    lab.load(1)
    counts = []
    for number, files in enumerate(({"1.csv": "id,n\n1,ten\n"}, {}, {"1.csv": "id,n\n1,10\n"}), 2):
        lab.deliver(files)
        counts.append(lab.events(number)[-1].sources[0].rows_rejected)
    assert (counts, lab.rows("SELECT load_date FROM hopcat_rejected")) == ([1, 1, 0], [(day(2),)])


def test_a_rejected_row_is_counted_until_it_is_mended_though_the_cursor_has_passed_it(lab, hopcat):
    columns = "id integer primary key, n varchar(9), at_ integer"
    lab.table("s", columns, [(1, "10", 1), (2, "20", 2)], delivery_type="FULL_SNAPSHOT")
    settings = ("--cursor", "at_", "--look-back", "1", "--reject-rows", "2")
    hopcat(lab.home, "catalog", "set", "s", "--field", "n", "--type", "integer", *settings)
    lab.models(VAULT)
    lab.load(1)
    counts = []
    for number, (key, value) in enumerate(((1, "ten"), (2, "21"), (2, "22"), (1, "11")), 2):
        lab.source.sql(f"UPDATE {lab.schema}.s SET n = '{value}', at_ = {number * 10} WHERE id = {key}")
        counts.append(lab.sources(number)["s"].rows_rejected)
    assert counts == [1, 1, 1, 0]


@pytest.mark.parametrize("change", ["a limit is set after a failure", "another field is read", "none"])
def test_a_rejected_row_keeps_its_place_in_a_fact_when_the_copy_starts_anew(lab, hopcat, change):
    mart = "facts: {f: {source: s, degenerate: [id], measures: [n]}}"
    vault = VAULT.split("references")[0].replace("source: s,", "source: s, attributes: [n],")
    limit = {} if "limit" in change else {"reject_rows": "1"}
    lab.files({"s.csv": "id,n,m\n1,10,5\n2,20,6\n"}, key=["id"], delivery_type="FULL_SNAPSHOT", **limit)
    lab.models(vault, dm=mart)
    lab.load(1)
    lab.deliver({"s.csv": "id,n,m\n1,ten,5\n2,21,6\n"})
    if "limit" in change:
        lab.failure(2, "sat_s")
        hopcat(lab.home, "catalog", "set", "s", "--reject-rows", "1")
    elif "field" in change:
        lab.models(vault.replace("[n]", "[n, m]"), dm=mart)
    assert lab.sources(3)["s"].rows_rejected == 1
    assert lab.rows("SELECT id, n FROM f") == [(1, 10), (2, 21)]
    assert lab.rows(DELETED) == [] and len(lab.rows("SELECT * FROM hopcat_rejected")) == 1
    hopcat(lab.home, "verify", "--sources")
