"""Cases that random histories reach too seldom for the default handful to guard them."""

import pytest
from lab import Lab, day

from hopcat_core import load_group, open_project
from hopcat_core.verify import verify
from hopcat_core.warehouse.apply.table import Applier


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


def test_a_column_that_returns_to_an_scd2_is_filled(lab):
    vault = "hubs: {h: {key: id, sources: s}}\nsatellites: {sat: {parent: h, source: s}}"
    lab.table("s", "id integer, a text, b text")
    for number, columns in enumerate(["a1: a, b1: b", "a1: a", "a1: a, b1: b"], 1):
        if number < 3:  # the last load finds nothing new
            lab.fill("s", [(number, "x", "y")])
        lab.models(vault, f"scd2: {{v: {{satellites: {{sat: {{{columns}}}}}}}}}")
        lab.load(number)
    assert lab.rows("SELECT id, b1 FROM v") == [(1, "y"), (2, "y")]


def test_a_key_that_only_its_rows_proved_is_watched_by_the_content_gate(lab):
    lab.table("s", "id integer, a text", [(n, "x") for n in range(30)])
    lab.models("hubs: {h: {key: id, sources: s}}\nsatellites: {sat: {parent: h, source: s}}")
    lab.load(1)
    lab.fill("s", [(None, str(n)) for n in range(30)])
    result = lab.attempt(2)["sat"]
    assert result.status == "HELD" and "would empty id" in result.message


@pytest.mark.parametrize("stopped_on", [2, 3])
def test_a_catch_up_that_is_stopped_loses_no_day_downstream(lab, monkeypatch, stopped_on):
    lab.table("s", "id integer, city text", delivery_type="FULL_SNAPSHOT")
    latest = "SELECT id, city FROM sat JOIN h USING (h_hk) ORDER BY sat.load_date DESC LIMIT 1"
    lab.models(
        "hubs: {h: {key: id, sources: s}}\nsatellites: {sat: {parent: h, source: s}}",
        dm=f"dimensions: {{d: {{sql: '{latest}', key: id, type: 2, attributes: city}}}}",
    )
    history = [(day(1), "Oslo"), (day(2), "Rome"), (day(3), "Graz")]
    for number, (_, city) in enumerate(history, 1):
        lab.fill("s", [(1, city)])
        lab.load(number, tables=("h",) if number > 1 else ())
    apply = Applier.apply

    def stopped(self, engine, task):
        if (task.turn.table.name, task.turn.moment) == ("d", day(stopped_on)):
            raise KeyboardInterrupt
        return apply(self, engine, task)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Applier, "apply", stopped)
        lab.load(4)
    lab.load(4)
    assert lab.rows("SELECT valid_from, city FROM d WHERE id = 1") == history


@pytest.mark.parametrize("delivery_type", ["FULL_SNAPSHOT", "CHANGES_ONLY"])
def test_a_fact_loses_no_delivery_to_a_dimension_whose_first_was_refused(lab, delivery_type):
    lab.table("c", "id integer, city text", [(1, "Oslo"), (1, "Rome")], delivery_type="FULL_SNAPSHOT")
    lab.table("o", "id integer, n integer", [(1, 1)], delivery_type=delivery_type)
    fact = "facts: {f: {source: o, dimensions: d, measures: n, mode: append}}"
    lab.models(dm="dimensions: {d: {source: c, key: id, attributes: city}}\n" + fact)
    lab.failure(1, "d")
    lab.fill("c", [(1, "Oslo")])
    lab.fill("o", [(1, 2)])
    lab.load(2)
    assert lab.rows("SELECT n, city FROM f JOIN d USING (d_key)") == [(1, "Oslo"), (2, "Oslo")]


def test_an_event_from_before_a_gained_attribute_is_not_corrected_by_a_resend(lab):
    vault = "hubs: {{h: {{key: id, sources: s}}}}\nsatellites: {{sat: {{parent: h, source: s, {}}}}}"
    lab.table("s", "id integer, a text, b text, n integer", [(1, "y", "y", n) for n in (1, 3, 6)])
    lab.models(vault.format("order_by: n, attributes: a"))
    lab.load(1)
    lab.models(vault.format("order_by: n, attributes: [a, b]"))
    lab.fill("s", [(1, "x", "y", 2), (1, "y", "y", 3)])
    assert lab.load(2)["sat"] == 2  # the late event, and the run that it has split off
    assert lab.load(3, full_read=True)["sat"] == 0


def test_a_replaced_fact_over_changes_loses_no_row_by_pointing_elsewhere(lab):
    lab.table("c", "id integer, city text", [(1, "Oslo")], delivery_type="FULL_SNAPSHOT")
    lab.table("o", "id integer, n integer", [(1, 5), (2, 6)], delivery_type="CHANGES_ONLY")
    fact = "facts: {f: {source: o, dimensions: d, measures: n, mode: replace}}"
    lab.models(dm="dimensions: {d: {source: c, key: id, type: 2, attributes: city}}\n" + fact)
    lab.load(1)
    lab.fill("c", [(1, "Rome"), (2, "Graz")])
    lab.load(2)
    assert lab.rows("SELECT n, city FROM f JOIN d USING (d_key)") == [(5, "Rome"), (6, "Graz")]
    lab.fill("o", [(2, 5), (1, 6)])
    assert "would take away 2 rows" in lab.failure(3, "f")


def test_verify_expects_no_gained_attribute_from_files_that_were_loaded_before(lab, hopcat):
    vault = "hubs: {{h: {{key: id, sources: s}}}}\nsatellites: {{sat: {{parent: h, source: s, {}}}}}"
    lab.files({"1.csv": "id,a,b\n1,x,y\n"}, key=["id"], files="each")
    lab.models(vault.format("attributes: a"))
    lab.load(1)
    lab.models(vault.format("attributes: [a, b]"))
    lab.deliver({"2.csv": "id,a,b\n2,x,y\n"})
    lab.load(2)
    hopcat(lab.home, "verify", "--sources")
    lab.warehouse.sql("UPDATE sat SET b = NULL")
    assert "does not have: 1\n  For example: id = 2" in hopcat(lab.home, "verify", "--sources", exits=1)


def test_a_quarantined_relationship_with_a_null_partner_is_no_damage(lab):
    lab.table("s", "o integer, buyer integer, payer integer", [(1, None, 2), (2, 2, 2)])
    lab.models("""
        ghost_rows: [unknown]
        hubs: {hub_o: {key: o, sources: s}, hub_p: {key: payer, sources: s}}
        links:
          lnk_sale:
            hubs: {order: hub_o, buyer: hub_p, payer: hub_p}
            sources: {s: {buyer: buyer, payer: payer}}
            driving_hub: order
            orphans: quarantine
    """)
    lab.load(1)
    assert lab.rows("SELECT child_table, reason FROM dv_orphan_quarantine") == [("lnk_sale", "NULL_KEY")]
    assert verify(load_group(open_project(lab.home))).findings == []


def test_a_small_snapshot_is_not_judged_by_the_counts_of_one_that_was_passed_over(lab):
    def with_partner(count, partner):
        return [(key, partner) for key in range(count)]

    settings = {"delivery_type": "FULL_SNAPSHOT", "min_rows": "3"}
    lab.table("s", "o integer PRIMARY KEY, r text", with_partner(3, "A"), **settings)
    lab.models("""
        hubs: {hub_o: {key: o, sources: s}, hub_r: {key: r, sources: s}}
        links: {lnk_or: {hubs: [hub_o, hub_r], sources: s}}
    """)
    lab.load(1)
    lab.fill("s", with_partner(3, None))
    assert "would empty r in 3 of the 3 rows" in lab.attempt(2)["lnk_or"].message
    lab.fill("s", with_partner(1, "B"))
    assert lab.load(3)["lnk_or"] == 1
