"""A change feed whose rows say insert, update or delete."""

import random

import pytest

VAULT = """
hubs: {hub_s: {key: id, sources: s}}
satellites: {sat_s: {parent: hub_s, source: s, attributes: [city], track_status: true}}
"""
COLUMNS = "seq integer primary key, op text, id integer, city text"


def in_order(lab, table, column):
    rows = lab.rows(f"SELECT id, s.load_date, {column} FROM hub_s JOIN {table} s USING (s_hk)")
    return {key: [value for id_, _, value in rows if id_ == key] for key, _, _ in rows}


def without_repeats(values):
    return [value for place, value in enumerate(values) if values[place - 1 : place] != [value]]


@pytest.mark.parametrize("seed", range(2))
def test_operations_in_steps_and_twice_give_the_history_of_the_log(lab, seed):
    rng = random.Random(seed)
    log = [(seq, rng.choice("cuuDd"), rng.randrange(4), rng.choice("AB")) for seq in range(24)]
    log = [(seq, op, key, None if op in "Dd" else city) for seq, op, key, city in log]
    lab.table("s", COLUMNS, operation="op", cursor="seq", look_back="100", reconcile="1s")
    lab.models(VAULT)
    for number, end in enumerate((6, 12, 24, 24), 1):
        lab.fill("s", log[rng.randrange(max(1, end - 11)) : end] if number < 4 else log[:9])
        lab.load(number, full_read=number == 4)
    events = {key: [(op, city) for _, op, id_, city in log if id_ == key] for key in range(4)}
    cities = {key: without_repeats([city for _, city in own if city]) for key, own in events.items()}
    statuses = {
        k: without_repeats(["DELETED" if op in "Dd" else "ACTIVE" for op, _ in own])
        for k, own in events.items()
    }
    assert in_order(lab, "sat_s", "city") == {key: own for key, own in cities.items() if own}
    assert in_order(lab, "sts_s", "record_status") == {key: own for key, own in statuses.items() if own}


def test_a_key_that_is_only_ever_deleted_has_a_hub_row(quick):
    quick.table("s", COLUMNS, [(1, "d", 7, None)], operation="op", cursor="seq")
    quick.models(VAULT)
    quick.load(1)
    assert in_order(quick, "sts_s", "record_status") == {7: ["DELETED"]}


def test_files_of_operations_go_by_their_order(quick):
    quick.files(
        {"1.csv": "Op,id,city\nI,1,Oslo\nI,2,Bern\n", "2.csv": "Op,id,city\nD,1,\nU,2,Rome\n"},
        files="each",
        operation="Op",
    )
    quick.models(VAULT)
    quick.load(1)
    assert in_order(quick, "sat_s", "city") == {1: ["Oslo"], 2: ["Bern", "Rome"]}
    assert in_order(quick, "sts_s", "record_status") == {1: ["ACTIVE", "DELETED"], 2: ["ACTIVE"]}


def test_an_unknown_operation_is_refused_and_mass_deletion_is_held(quick):
    inserts = [(key, "c", key, "A") for key in range(40)]
    quick.table("s", COLUMNS, inserts, operation="op", cursor="seq")
    quick.models(VAULT)
    quick.load(1)
    quick.fill("s", [*inserts, (50, "t", None, None)])
    assert "holds 't', which is no operation" in quick.failure(2, "hub_s")
    quick.fill("s", [*inserts, *((50 + key, "d", key, None) for key in range(30))])
    assert "would delete 30 of the 40" in quick.attempt(3)["sts_s"].message
    assert quick.load(4, confirm=("s",))["sts_s"] == 30
