"""A table is given only what changed, unless it or its source's copy cannot be trusted."""

import re

import pytest

from hopcat_core.warehouse.deliveries.content import ContentGate

VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"
ROWS = [(1, "a"), (2, "b")]
CURRENT = """SELECT id, v FROM hub_s JOIN sat_s s USING (s_hk)
             WHERE s.load_date = (SELECT max(load_date) FROM sat_s WHERE s_hk = s.s_hk)"""


@pytest.fixture
def loaded(apart):
    lab = apart
    lab.table("s", "id integer, v text", ROWS)
    lab.models(VAULT)
    lab.load(1)
    return lab


def statements(lab, number):
    return [sql for each in lab.events(number)[-1].tables for sql in each.sql]


def test_an_unchanged_source_runs_no_load_and_a_changed_one_reads_no_history(loaded):
    assert statements(loaded, 2) == []
    loaded.fill("s", [(1, "A"), (2, "b"), (3, "c")])
    [into_satellite] = [sql for sql in statements(loaded, 3) if "sat_s" in sql]
    assert into_satellite.count("sat_s") == 1
    assert statements(loaded, 4) == []
    assert loaded.rows(CURRENT) == [(1, "A"), (2, "b"), (3, "c")]


@pytest.mark.parametrize(
    "meddling",
    [
        "DELETE FROM sat_s WHERE v = 'a'",
        "UPDATE sat_s SET v = 'wrong'",
        "TRUNCATE hub_s",
        "DROP TABLE sat_s",
        "ALTER TABLE sat_s DROP COLUMN v; ALTER TABLE sat_s ADD COLUMN v text",
        "ALTER TABLE sat_s ALTER COLUMN v TYPE text USING 'wrong'",
        "DROP TABLE hopcat_state; DELETE FROM sat_s",
        "DROP TABLE {copy}",
        "DELETE FROM {copy}",
        "UPDATE {copy} SET c1 = 'c'",
    ],
)
def test_another_writer_is_noticed(loaded, meddling):
    [copy] = [name for name in loaded.names() if name.startswith("hopcat_source")]
    loaded.warehouse.sql(meddling.format(copy=copy))
    loaded.fill("s", [(1, "a"), (2, "c")])
    loaded.load(2)
    assert loaded.rows(CURRENT) == [(1, "a"), (2, "c")]
    assert loaded.rows("SELECT count(*) FROM sat_s WHERE v = 'a'") == [(1,)]
    assert statements(loaded, 3) == []


def test_a_write_behind_a_disabled_trigger_is_noticed(loaded):
    if loaded.dialect == "postgresql":
        switch = "ALTER TABLE sat_s {} TRIGGER hopcat_changed"
        loaded.warehouse.sql(switch.format("DISABLE"), "DELETE FROM sat_s", switch.format("ENABLE ALWAYS"))
    else:  # a session of this very process, which never closes the file
        other = loaded.warehouse.connection.connect(write=True)
        loaded.load(2)
        other.execute("DELETE FROM sat_s; CHECKPOINT")
    assert loaded.load(3)["sat_s"] == 2


def test_a_table_that_sat_out_a_wave_catches_up(loaded):
    loaded.fill("s", [(1, "A"), (3, "c")])
    loaded.load(2, tables=("hub_s",))
    assert loaded.load(3) == {"hub_s": 0, "sat_s": 2}
    loaded.fill("s", [(1, "A"), (2, "b"), (3, "c")])  # back, and as it was stored
    assert loaded.load(4) == {"hub_s": 0, "sat_s": 0}


def test_a_table_that_failed_catches_up(loaded):
    loaded.fill("s", [(1, "A"), (2, "b")])
    loaded.failure(1, "sat_s")
    assert loaded.load(2)["sat_s"] == 1


def test_a_conflict_with_a_seen_row_is_still_found(loaded):
    loaded.fill("s", [*ROWS, (1, "z")])
    assert "id = '1'" in loaded.failure(2, "sat_s")


def test_a_changed_model_sees_every_row(loaded):
    loaded.models(VAULT + "\nreferences: {r: {key: id, sources: s}}")
    assert loaded.load(2)["r"] == 2
    loaded.models(
        VAULT.replace(
            "{sat_s: {parent: hub_s, source: s}}", "{sat_s: {parent: hub_s, source: s, attributes: {w: v}}}"
        )
    )
    assert loaded.load(3)["sat_s"] == 2


def test_two_groups_load_one_satellite(loaded):
    def load(group, number, value):
        loaded.fill("s", [(1, value)])
        settings = loaded.home / "hopcat.yaml"
        settings.write_text(re.sub(r"groups: {\w+", f"groups: {{{group}", settings.read_text()))
        return loaded.load(number)["sat_s"]

    assert [load("other", 2, "a"), load("all", 3, "b"), load("other", 4, "a")] == [0, 1, 1]


@pytest.mark.parametrize("apart", ["postgresql"], indirect=True)
def test_a_write_during_the_wave_is_noticed(loaded, monkeypatch):
    inspect = ContentGate.inspect
    loaded.fill("s", [(1, "A"), (2, "b")])
    with monkeypatch.context() as patch:
        patch.setattr(
            ContentGate, "inspect", lambda *args: (loaded.warehouse.sql("TRUNCATE sat_s"), inspect(*args))[1]
        )
        assert "Something else wrote" in loaded.failure(2, "sat_s")
    assert loaded.load(3)["sat_s"] == 2


@pytest.mark.parametrize("policy", ["sentinel", "quarantine"])
def test_a_link_satellite_gets_the_row_whose_parent_has_arrived(apart, policy):
    lab = apart
    lab.table("c", "id integer primary key")
    lab.table("o", "oid integer primary key, id integer, v text", [(1, 4, "x")])
    lab.models(f"""
        hubs: {{hub_c: {{key: id, sources: c}}, hub_o: {{key: oid, sources: o}}}}
        links: {{lnk: {{hubs: [hub_o, hub_c], sources: o, orphans: {policy}}}}}
        satellites: {{sat: {{parent: lnk, source: o}}}}
    """)
    lab.load(1)
    lab.fill("c", [(4,)])
    lab.load(2)
    assert lab.rows("SELECT v FROM sat JOIN lnk USING (lnk_hk) JOIN hub_c USING (c_hk) WHERE id = 4") == [
        ("x",)
    ]
