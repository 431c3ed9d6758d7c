"""An SCD2 and a current view over two systems, each of which may delete a key."""

import pytest
from lab import Lab

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import ProjectError
from hopcat_core.models.check import check_models
from hopcat_core.undo import undo
from hopcat_core.verify import verify

VAULT = """
    ghost_rows: [unknown, invalid]
    hubs: {hub_p: {key: id, sources: [a, b, c], %s}}
    satellites:
      sat_a: {parent: hub_p, source: a, attributes: name, track_status: true}
      sat_city: {parent: hub_p, source: a, attributes: city}
      sat_b: {parent: hub_p, source: b, attributes: name, track_status: true}
      sat_phone: {parent: hub_p, source: c, driving_key: kind}
"""
BUSINESS = """
    scd2: {h: {satellites: [sat_a, sat_city, {sat_b: {alias: name}}], status: [sts_a, sts_b], %s}}
    current_views: {p_now: {hub: hub_p}, names: {hub: hub_p, satellites: {sat_b: {alias: name}}}}
"""
DAYS = [  # 1 leaves one system and then the other, and 2 and 3 are each in one
    ([(1, "Ann", "Oslo"), (2, "Bo", "Rome"), (9, "", "")], [(1, "A"), (3, "C"), (9, "")]),
    ([(2, "Bo", "Bern"), (9, "", "")], [(1, "A"), (9, "")]),
    ([(9, "", "")], [(9, "")]),
    ([(2, "Bo", "Bern"), (9, "", "")], [(1, "An"), (9, "")]),
]


def set_up(lab):
    lab.table("a", "id integer PRIMARY KEY, name text, city text", delivery_type="FULL_SNAPSHOT")
    lab.table("b", "id integer PRIMARY KEY, name text", delivery_type="FULL_SNAPSHOT")
    lab.table("c", "id integer, kind text, phone text", [(4, "home", "1"), (4, "work", "2")])


def load(lab, number):
    lab.fill("a", DAYS[number - 1][0])
    lab.fill("b", DAYS[number - 1][1])
    lab.load(number)


def versions(lab):
    rows = lab.rows("SELECT id, valid_from, valid_to, name, city, alias FROM h")
    return [(id_, start.day, end.day, *rest) for id_, start, end, *rest in rows if str(id_)[-1] != "9"]


def test_a_key_ends_when_it_is_gone_from_all(apart):
    lab, now = apart, "SELECT id, a_name, city, b_name FROM p_now WHERE id IS DISTINCT FROM 9"
    set_up(lab)
    lab.models(VAULT % "", BUSINESS % "ends: all")
    load(lab, 1)
    load(lab, 2)
    assert lab.rows(now) == [(1, None, None, "A"), (2, "Bo", "Bern", None), (4, None, None, None)]
    load(lab, 3)
    assert lab.rows(now) == [(4, None, None, None)]
    load(lab, 4)
    assert lab.rows("SELECT id, alias FROM names") == [(1, "An"), (2, None), (4, None), (9, "")]
    expected = [
        (1, 1, 2, "Ann", "Oslo", "A"), (1, 2, 3, None, None, "A"), (1, 4, 31, None, None, "An"),
        (2, 1, 2, "Bo", "Rome", None), (2, 2, 3, "Bo", "Bern", None), (2, 4, 31, "Bo", "Bern", None),
        (3, 1, 2, None, None, "C"),
    ]  # fmt: skip
    assert versions(lab) == expected
    models = load_group(open_project(lab.home))
    assert verify(models, sources=True).findings == []

    lab.models(VAULT % "", BUSINESS % "")
    lab.load(5)
    assert [row for row in versions(lab) if row[0] == 1] == expected[:1]
    assert {finding.check for finding in verify(models, sources=True).findings} >= {"gap", "missing row"}
    undo(models)
    assert versions(lab) == expected


def test_systems_with_their_own_prefixes_each_end_their_own_keys(lab):
    set_up(lab)
    lab.models(VAULT % "key_prefixes: {a: a, b: b, c: a}", BUSINESS % "")
    load(lab, 1)
    load(lab, 2)
    assert [row[0] for row in versions(lab) if row[2] == 31] == ["a:2", "b:1"]


def test_what_they_cannot_show_is_named(home, database):
    set_up(lab := Lab(home, database("duckdb")))
    for satellites, expected in [
        ("sat_phone", "has a driving key"),
        ("{sat_a: nme}", "unknown column 'nme'"),
    ]:
        lab.models(VAULT % "", f"current_views: {{v: {{hub: hub_p, satellites: {satellites}}}}}")
        with pytest.raises(ProjectError, match=expected):
            load_group(open_project(home))
    for status, expected in [
        ("[]", "`ends: all` needs the status tables"),
        ("sts_a", "does not track b, so"),
    ]:
        lab.models(VAULT % "", (BUSINESS % "ends: all").replace("[sts_a, sts_b]", status))
        (problem,) = check_models(load_group(open_project(home)))
        assert expected in problem.message
