"""A non-historized link has each transaction once, as it first came."""

import pytest
from lab import Lab

from hopcat_core import load_group, open_project
from hopcat_core.base.errors import ProjectError
from hopcat_core.undo import undo
from hopcat_core.verify import verify

VAULT = """
    hubs: {hub_c: {key: c, sources: c}}
    transactions: {lnk_pay: {hubs: {payer: hub_c}, source: s, hub_keys: {payer: who}, %s}}
"""
PAID = "SELECT id, c, amount FROM lnk_pay LEFT JOIN hub_c ON c_hk = payer_hk"


def findings(lab):
    return [finding.check for finding in verify(load_group(open_project(lab.home)), sources=True).findings]


@pytest.fixture
def shop(apart):
    apart.table("c", "c integer", [(1,), (2,)])
    return apart


def test_each_comes_once_and_a_correction_is_refused_or_set_aside(shop):
    columns = "id integer PRIMARY KEY, who integer, amount integer, note text"
    shop.table("s", columns, [(7, 1, 10, "a"), (8, None, 5, "b")], delivery_type="FULL_SNAPSHOT")
    shop.models(VAULT % "attributes: amount")
    shop.load(1)
    shop.fill("s", [(7, 1, 10, "a"), (9, 2, 5, "c")])
    shop.models(VAULT % "")
    assert shop.load(2)["lnk_pay"] == 1
    assert shop.rows(PAID) == [(7, 1, 10), (8, None, 5), (9, 2, 5)]
    assert shop.rows("SELECT note FROM lnk_pay") == [(None,), (None,), ("c",)]
    assert findings(shop) == []

    shop.fill("s", [(7, 2, 10, "a"), (9, 2, 5, "c"), (10, 1, 1, "")])
    assert "the transaction (id = '7') another payer_hk" in shop.failure(3, "lnk_pay")
    shop.fill("s", [(7, 1, 10, "a"), (9, 2, 6, "c"), (10, 1, 1, "")])
    assert "the transaction (id = '9') another amount" in shop.failure(4, "lnk_pay")
    assert findings(shop) == ["missing row", "different row"]
    shop.models(VAULT % "corrections: quarantine")
    shop.load(5)
    assert shop.rows(PAID) == [(7, 1, 10), (8, None, 5), (9, 2, 5), (10, 1, 1)]
    assert shop.rows("SELECT reason FROM dv_orphan_quarantine") == [("CORRECTION",)] * 2  # of days 3 and 4
    undo(load_group(open_project(shop.home)))
    assert shop.rows(PAID) == [(7, 1, 10), (8, None, 5), (9, 2, 5)]


def test_a_feed_with_repeats_deletions_orphans_and_rows_without_a_key(shop):
    rows = [("a", 1, 10, "i"), ("A", 1, 10, "i"), ("b", 3, 5, "i"), (None, 1, 1, "i"), ("a", 1, None, "d")]
    shop.table("s", "id text, who integer, amount integer, op text", rows, operation="op")
    shop.models("    hash: {casing: lower}" + VAULT % "key: id, orphans: sentinel")
    shop.load(1)
    assert shop.rows(PAID) == [("A", 1, 10), ("b", None, 5)]
    assert shop.rows("SELECT reason FROM dv_orphan_quarantine") == [("NULL_KEY",)]
    shop.fill("c", [(3,)])
    assert shop.load(2)["lnk_pay"] == 0
    shop.fill("s", [("c", 1, 1, "i"), ("c", 2, 1, "i")])
    assert "2 different rows arrive for one key (id = 'c')" in shop.failure(3, "lnk_pay")


def test_it_needs_a_key(home, database):
    lab = Lab(home, database("duckdb"))
    lab.table("c", "c integer")
    lab.table("s", "who integer")
    lab.models(VAULT % "")
    with pytest.raises(ProjectError, match="lnk_pay needs a `key`"):
        load_group(open_project(home))


def test_a_row_with_two_faults_is_quarantined_once(shop):
    shop.table("s", "id integer, line integer, who integer", [(None, None, 6), (7, 1, 1)])
    shop.models(VAULT % "key: [id, line], orphans: quarantine")
    shop.load(1)
    assert shop.rows("SELECT id, line FROM lnk_pay") == [(7, 1)]
    assert shop.rows("SELECT reason FROM dv_orphan_quarantine") == [("MISSING_PARENT",)]
