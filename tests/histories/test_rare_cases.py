"""Cases that random histories reach too seldom for the default handful to guard them."""

import pytest
from lab import Lab, day


@pytest.fixture(params=["duckdb", "postgresql"])
def lab(request, home, database):
    return Lab(home, database(request.param))


def test_a_late_event_empties_no_column_that_left_an_scd2(lab):
    lab.table("s", "id integer, a text, b text, since timestamp", [(1, "x", "kept", day(3))])
    vault = """
        hubs: {hub_s: {key: id, sources: s}}
        satellites: {sat_s: {parent: hub_s, source: s, order_by: since}}
    """
    lab.models(vault, "scd2: {h: {satellites: {sat_s: [a, b]}, time: since}}")
    lab.load(5)
    lab.models(vault, "scd2: {h: {satellites: {sat_s: [a]}, time: since}}")
    lab.load(6)
    lab.fill("s", [(1, "y", "late", day(1))])
    lab.load(7)
    assert lab.rows("SELECT valid_from, b FROM h WHERE a = 'x'") == [(day(3), "kept")]


def test_a_corrected_value_is_not_a_previous_value(lab):
    lab.table("c", "id integer, tier text, since timestamp")
    lab.models(dm="dimensions: {dim_c: {source: c, key: id, effective: since, attributes: {tier: type3}}}")
    steps = [("x", 1, ("x", None)), ("y", 1, ("y", None)), ("z", 2, ("z", "y")), ("y", 2, ("y", None))]
    for number, (tier, start, expected) in enumerate(steps, 5):
        lab.fill("c", [(1, tier, day(start))])
        lab.load(number)
        assert lab.rows("SELECT tier, tier_prev FROM dim_c WHERE id = 1") == [expected]


def test_a_reference_row_without_a_key_is_quarantined(lab):
    lab.table("country", "code text, name text", [("BE", "Belgium"), (None, "Nowhere"), (None, "Elsewhere")])
    lab.models("primary_keys: true\nreferences: {ref_country: {key: code, sources: country}}")
    lab.load(1)
    assert lab.rows("SELECT code, name FROM ref_country") == [("BE", "Belgium")]
    assert (
        lab.rows("SELECT child_table, reason FROM dv_orphan_quarantine") == [("ref_country", "NULL_KEY")] * 2
    )
