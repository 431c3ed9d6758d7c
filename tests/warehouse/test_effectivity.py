"""Which relationship holds now, and which held when."""

from itertools import pairwise

import pytest
from lab import Lab

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import ProjectError
from hopcat_core.undo import undo
from hopcat_core.verify import verify

VAULT = """
    hubs: {hub_o: {key: o, sources: s}, hub_r: {key: r, sources: s}}
    links: {lnk_or: {hubs: [hub_o, hub_r], sources: s, driving_hub: hub_o, %s}}
"""
NOW = """SELECT o, r FROM eff_or e JOIN lnk_or l USING (or_hk) JOIN hub_o ON hub_o.o_hk = l.o_hk
    JOIN hub_r ON hub_r.r_hk = l.r_hk WHERE load_end_date IS NULL"""


def periods(lab):
    """For each driving key, its partners in order, each with its start. Each ends where the next starts."""
    found = {}
    for key, start, end, partner in lab.rows(
        """SELECT o, e.load_date, load_end_date, r FROM eff_or e JOIN hub_o USING (o_hk)
        LEFT JOIN hub_r ON hub_r.r_hk = e.r_hk"""
    ):
        found.setdefault(key, []).append((partner, start, end))
    for rows in found.values():
        assert all(a[2] == b[1] for a, b in pairwise(rows)) and rows[-1][2] is None
    return {key: [(partner, start.day) for partner, start, _ in rows] for key, rows in found.items()}


def partners(lab):
    return {key: "".join(partner or "-" for partner, _ in rows) for key, rows in periods(lab).items()}


def models(lab):
    return load_group(open_project(lab.home))


def is_sound(lab):
    return verify(models(lab), sources=True).findings == []


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_snapshots_through_a_b_a_and_deletions(apart, key):
    lab = apart
    lab.table("s", f"o integer {key}, r text, note text", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT % "")
    days = [
        [(1, "A", ""), (2, "A", ""), (3, "A", ""), (4, None, "")],
        [(1, "B", ""), (3, None, ""), (4, None, "x")],
        [(1, "A", ""), (2, "A", ""), (4, "B", "")],
    ]
    for number, rows in enumerate(days, 1):
        before = periods(lab) if number == 3 else None
        lab.fill("s", rows)
        lab.load(number)
    assert periods(lab) == {
        1: [("A", 1), ("B", 2), ("A", 3)],
        2: [("A", 1), (None, 2), ("A", 3)],
        3: [("A", 1), (None, 2)],
        4: [(None, 1), ("B", 3)],
    }
    assert lab.rows(NOW) == [(1, "A"), (2, "A"), (4, "B")]
    if key:
        assert is_sound(lab)
        lab.fill("s", [])
        assert "would delete everything" in lab.failure(4, "eff_or")
        assert {f.check for f in verify(models(lab), sources=True).findings} == {"extra row"}
        undo(models(lab))
    undo(models(lab))
    assert periods(lab) == before


def test_two_partners_at_once_are_refused_unless_they_are_ordered(lab):
    rows = [(1, "A", 1), (1, "B", 2), (None, "A", 1)]
    lab.table("s", "o integer, r text, n integer", rows, delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT % "")
    assert "it has one partner at a time" in lab.failure(1, "eff_or")
    lab.models(VAULT % "effectivity: {order_by: n}")
    lab.load(2)
    lab.fill("s", rows[:1])
    lab.load(3)
    assert periods(lab) == {1: [("B", 2), ("A", 3)]}


OPERATIONS = [  # the source of 3 has two rows for a moment, and that of 4 changes its key
    (1, 1, "A", "i"), (2, 1, "B", "u"), (3, 1, "A", "u"), (4, 1, None, "d"), (5, 1, "A", "i"),
    (1, 2, "A", "i"), (2, 2, "A", "u"), (3, 2, "A", "d"),
    (1, 3, "A", "i"), (2, 3, "B", "i"), (3, 3, "A", "d"),
    (1, 4, "A", "i"), (2, 4, "A", "d"), (2, 4, "B", "i"),
]  # fmt: skip


@pytest.mark.parametrize("steps", [["12345"], ["12", "3", "45", "3"], ["15", "24", "3"]], ids=" ".join)
def test_operations_in_steps_as_at_once(lab, steps):
    lab.table("s", "n integer, o integer, r text, op text", operation="op", cursor="n")
    lab.models(VAULT % "")
    for number, step in enumerate(steps, 1):
        lab.fill("s", [row for row in OPERATIONS if str(row[0]) in step])
        lab.load(number, full_read=True)
    assert partners(lab) == {1: "ABA-A", 2: "A-", 3: "AB", 4: "AB"}
    assert lab.rows(NOW) == [(1, "A"), (3, "B"), (4, "B")]


def test_files_of_operations_without_an_order(lab):
    lab.files({"1.csv": "o,r,op\n1,A,i\n2,A,i\n", "2.csv": "o,r,op\n1,B,i\n"}, files="each", operation="op")
    lab.models(VAULT % "")
    lab.load(1)
    lab.deliver({"3.csv": "o,r,op\n1,A,d\n2,A,d\n"})
    lab.load(2)
    assert partners(lab) == {1: "AB", 2: "A-"}
    lab.deliver({"4.csv": "o,r,op\n,,d\n"})
    assert "deletes a row without giving its o" in lab.failure(3, "eff_or")


def test_a_snapshot_that_comes_late_is_put_in_its_place_and_one_that_is_cut_off_is_held(lab):
    others = "".join(f"{key},A\n" for key in range(10, 40))
    files = {"2024-01-01.csv": f"o,r\n1,A\n2,A\n{others}", "2024-01-03.csv": f"o,r\n1,A\n2,A\n{others}"}
    lab.files(files, key=["o"], files="each", as_of="yyyy-MM-dd", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT % "")
    lab.load(4)
    lab.deliver({"2024-01-02.csv": f"o,r\n1,B\n{others}"})
    lab.load(5)
    assert periods(lab)[1] == [("A", 1), ("B", 2), ("A", 3)]
    assert periods(lab)[2] == [("A", 1), (None, 2), ("A", 3)]
    lab.deliver({"2024-01-06.csv": "o,r\n1,A\n"})
    assert "would delete 31 of the 32 live rows of eff_or" in lab.attempt(6)["eff_or"].message


def test_dependent_keys_drive_too_and_each_source_has_its_own(lab):
    columns = "o integer, line integer, r text, boss text"
    lab.table("s", columns, [(1, 1, "A", None), (1, 2, "B", "A")], delivery_type="FULL_SNAPSHOT")
    lab.table("t", columns, [(2, 1, "Z", "A")])
    lab.models("""
        hash: {form: binary}
        hubs: {hub_o: {key: o, sources: [s, t]}, hub_r: {key: r, sources: s}}
        links:
          lnk_or:
            hubs: [hub_o, hub_r, {boss: hub_r}]
            dependent_keys: line
            sources: {s: {boss: boss}, t: {boss: boss}}
            driving_hub: hub_o
            orphans: sentinel
    """)
    assert lab.load(1) == {"hub_o": 2, "hub_r": 2, "lnk_or": 3, "eff_or": 2, "eff_or_t": 1}
    assert lab.rows("SELECT e.line FROM eff_or e JOIN lnk_or USING (or_hk)") == [(1,), (2,)]
    assert is_sound(lab)
    lab.warehouse.sql("DELETE FROM lnk_or")
    findings = verify(models(lab)).findings
    assert [(finding.table, finding.check, finding.count) for finding in findings] == [
        ("eff_or", "orphan", 2)
    ]


def test_what_cannot_drive_a_link_is_named(home, database):
    lab = Lab(home, database("duckdb"))
    lab.table("s", "o integer, r text, q text")
    for old, new, expected in [
        ("driving_hub: hub_o", "driving_hub: hub_x", "unknown hub or role 'hub_x'"),
        ("driving_hub: hub_o", "effectivity: {order_by: q}", "needs a `driving_hub`"),
        ("hub_o, }", "hub_o, effectivity: {source: t}}", "unknown source 't'"),
        ("[hub_o, hub_r]", "[{a: hub_o}, {b: hub_o}]", "Name the role that drives it: a or b"),
        ("sources: s, driving", "sources: [s, {s: {hub_r: q}}], driving", "reads two relationships from s"),
    ]:
        lab.models((VAULT % "").replace(old, new))
        with pytest.raises(ProjectError, match=expected):
            models(lab)


def test_a_key_that_only_an_earlier_snapshot_has_is_sound_without_a_partner(lab):
    others = "".join(f"{key},A\n" for key in range(10, 40))
    files = {"1.csv": f"o,r\n1,A\n{others}", "2.csv": f"o,r\n{others}"}
    lab.files(files, key=["o"], files="each", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT % "")
    lab.load(1)
    assert partners(lab)[1] == "A-"
    assert is_sound(lab)
