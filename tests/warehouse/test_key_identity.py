"""Uniqueness is proven, and a key stays one key when its type changes."""

import pytest

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def test_a_link_satellite_does_not_take_a_nullable_reference_for_a_key(lab):
    lab.table(
        "orders",
        "id integer primary key, rep_id integer, v text",
        [(1, 7, "a"), (2, None, "b"), (3, None, "c")],
    )
    lab.models("""
        hubs: {hub_o: {key: id, sources: orders}, hub_r: {key: rep_id, sources: orders}}
        links: {lnk: {hubs: [hub_o, hub_r], sources: orders}}
        satellites: {sat: {parent: lnk, source: orders}}
    """)
    for number in (1, 2, 3):
        lab.load(number)
    assert lab.rows("SELECT count(*), count(lnk_hk), count(r_hk) FROM lnk") == [(3, 3, 3)]
    assert lab.rows("SELECT v FROM sat JOIN lnk USING (lnk_hk)") == [("a",), ("b",), ("c",)]


def test_a_null_in_a_compound_reference_hides_the_part_that_made_rows_unique(lab):
    lab.table("p", "a integer, b integer, primary key (a, b)")
    keys = "primary key (a, line), foreign key (a, b) references src.p (a, b)"
    lab.table("s", f"a integer, b integer, line integer, {keys}", [(1, None, 1), (2, None, 1)])
    lab.models("""
        hubs: {hub_p: {key: [a, b], sources: p}}
        links: {lnk: {hubs: hub_p, dependent_keys: line, sources: s}}
    """)
    lab.load(1)
    assert lab.rows("SELECT count(*) FROM lnk") == [(1,)]


MODELS = {
    "hub": {"dv": "hubs: {t: {key: id, sources: s}}"},
    "hub that another source still feeds as text": {"dv": "hubs: {t: {key: id, sources: [s, other]}}"},
    "driving key": {
        "dv": "hubs: {h: {key: n, sources: s}}\nsatellites: {t: {parent: h, source: s, driving_key: id}}"
    },
    "dimension": {"dm": "dimensions: {t: {source: s, key: id}}"},
}


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("text", "type_", "value", "is_kept"),
    [
        (UUID.upper(), "uuid", UUID, False),
        (UUID, "uuid", UUID, True),
        ("007", "integer", 7, False),
        ("7", "integer", 7, True),
    ],
)
def test_a_key_that_changes_its_type_stays_one_key_or_is_refused(lab, model, text, type_, value, is_kept):
    lab.table("s", "id text, n integer", [(text, 1)])
    lab.table("other", "id text")
    lab.models(**MODELS[model])
    lab.load(1)
    before = lab.bag("SELECT * FROM t")
    lab.table("s", f"id {type_}, n integer", [(value, 1)])
    result = lab.attempt(2)["t"]
    assert result.status == ("LOADED" if is_kept else "FAILED"), result.message
    assert is_kept or f"such as '{text}'" in result.message
    assert lab.bag("SELECT * FROM t") == before


def test_a_hub_with_no_record_of_its_key_goes_by_its_column(lab):
    lab.table("s", "id text", [(UUID.upper(),)])
    lab.models(**MODELS["hub"])
    lab.load(1)
    lab.warehouse.sql("DELETE FROM hopcat_state")
    lab.table("s", "id uuid", [(UUID,)])
    assert "was text and is now uuid" in lab.failure(2, "t")
    lab.source.sql("CREATE VIEW src.v AS SELECT upper(CAST(id AS text)) AS id FROM src.s")
    lab.discover("v")
    lab.models("hubs: {t: {key: id, sources: v}}")
    assert lab.load(2) == {"t": 0}


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_an_empty_list_of_attributes_stores_none(lab):
    lab.table("s", "id integer, secret text", [(1, "x")], delivery_type="FULL_SNAPSHOT")
    lab.models("""
        hubs: {hub_s: {key: id, sources: s}}
        satellites: {sat_s: {parent: hub_s, source: s, attributes: [], track_status: true}}
        references: {r: {key: id, attributes: [], sources: s}}
    """)
    lab.load(1)
    assert lab.rows("SELECT table_name FROM information_schema.columns WHERE column_name = 'secret'") == [
        ("s",)
    ]


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_a_pit_cannot_point_at_a_multi_active_satellite(lab, hopcat):
    lab.table("s", "id integer, kind text, phone text")
    lab.models(
        """
        hubs: {hub_s: {key: id, sources: s}}
        satellites: {sat_s: {parent: hub_s, source: s, driving_key: kind}}
        """,
        "pits: {pit: {satellites: sat_s}}",
    )
    assert "sat_s has a driving key" in hopcat(lab.home, "model", "check", exits=1)


@pytest.mark.parametrize(
    ("type_", "before", "after", "is_kept"),
    [
        ("integer", [7, 10], ["7", "007", "100"], True),
        ("integer", [7], ["00007"], False),
        ("numeric(5, 2)", ["1.50"], ["1.50"], False),
        ("timestamp", ["2024-01-01 10:00"], ["2024-01-01 10:00"], False),
    ],
)
def test_a_key_that_becomes_text_stays_one_key_or_is_refused(lab, type_, before, after, is_kept):
    lab.table("s", f"id {type_}", [(value,) for value in before])
    lab.models("hubs: {hub_s: {key: id, sources: s}}")
    lab.load(1)
    lab.table("s", "id text", [(value,) for value in after])
    if is_kept:
        assert lab.load(2, ddl="convert") == {"hub_s": 2}
        return
    message = lab.failure(2, "hub_s", ddl="convert")
    assert "would count as a new key" in message
    assert "--adopt hub_s --ddl convert --load-date 2024-01-02T00:00:00`" in message
    assert lab.load(2, ddl="convert", adopt=("hub_s",)) == {"hub_s": 1}


def test_a_member_whose_key_becomes_text_is_not_doubled(lab):
    lab.table("s", "id integer", [(7,)])
    lab.models(**MODELS["dimension"])
    lab.load(1)
    lab.table("s", "id text", [("00007",)])
    assert "(00007) would count as a new key" in lab.failure(2, "t", ddl="convert")
    lab.fill("s", [("7",), ("x",)])
    assert lab.load(3, ddl="convert") == {"t": 1}


WITHIN_A_PARENT = {
    "driving key": "satellites: {t: {parent: h, source: s, driving_key: [id, part]}}",
    "dependent key": "links: {t: {hubs: h, sources: s, dependent_keys: [id, part]}}",
}


@pytest.mark.parametrize("model", WITHIN_A_PARENT)
def test_a_key_within_a_parent_that_becomes_text_is_not_doubled(lab, model):
    lab.table("s", "n integer, id integer, part text", [(1, 7, None), (2, 8, None)])
    lab.models("hubs: {h: {key: n, sources: s}}\n" + WITHIN_A_PARENT[model])
    lab.load(1)
    lab.table("s", "n integer, id text, part text", [(1, "007", None)])
    assert "(007, NULL) would count as a new key" in lab.failure(2, "t", ddl="convert")
    assert lab.rows("SELECT count(*) FROM t") == [(2,)]
    lab.fill("s", [(1, "7", None), (1, "008", None)])  # 8 is a key of another parent
    assert lab.load(3, ddl="convert", discard=("s",))["t"] == 1
