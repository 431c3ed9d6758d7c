"""A model that changes under a loaded table gives a right result, or a refusal that loses nothing."""

import pytest
from lab import day

DV = """
    columns: {}
    hubs:
      hub_c: {key: id, sources: c}
      hub_o: {key: id, sources: {o: oid}}
      hub_j: {key: j, sources: {c: [id, alt]}}
    links: {lnk: {hubs: [hub_o, {buyer: hub_c}], sources: {o: {buyer: id}}}}
    satellites: {sat_c: {parent: hub_c, source: c, attributes: [alt, city], track_status: true}}
"""
BV = "scd2: {h: {satellites: sat_c, status: sts_c}}\npits: {pit: {satellites: sat_c, start: 2024-01-01}}"
DM = """
    columns: {}
    dimensions: {dim_c: {source: c, key: [id], attributes: {city: type2, alt: type1}}}
    junk_dimensions: {dim_j: {fields: [flag]}}
    range_dimensions: {size: {bands: {small: {to: 15}, large: {from: 15}}}}
    facts:
      f: {source: o, dimensions: [dim_c, dim_j, {size: {key: amount}}], measures: [amount], mode: append}
      m: {source: o, dimensions: [dim_c], grain: [oid], measures: [amount], mode: merge}
"""


@pytest.fixture
def loaded(lab):
    """Customer 5 has moved, and 7 has been deleted."""
    columns = "id integer, alt integer, city text, since timestamp"
    lab.table("c", columns, [(5, 1, "X", day(1)), (7, 2, "Y", day(1))], delivery_type="FULL_SNAPSHOT")
    columns = "oid integer, id integer, flag text, amount integer, tax integer"
    lab.table("o", columns, [(1, 5, "a", 10, 1), (2, 7, "a", 20, 2)])
    lab.models(DV, BV, DM)
    lab.load(1)
    lab.fill("c", [(5, 1, "Z", day(2))])
    lab.load(2)
    return lab


def change(lab, *pairs):
    texts = [DV, BV, DM]
    for layer, old, new in pairs:
        assert old in texts[layer]
        texts[layer] = texts[layer].replace(old, new, 1)
    lab.models(*texts)


REFUSED = [
    ("sat_c", 0, "columns: {}", "columns: {load_date: ldts}", "RENAME COLUMN"),
    ("sat_c", 0, "parent: hub_c", "parent: hub_o, key: id", "no column o_hk"),
    ("sat_c", 0, "hub_c: {key: id,", "hub_c: {table: hub_c2, key: alt,", "key in c was 'id'"),
    ("sat_c", 0, "[alt, city]", "[alt], driving_key: city", "driving key was 'none'"),
    ("sts_c", 0, "track_status: true", "track_status: {deleted: D}", "'ACTIVE, DELETED'"),
    ("sts_c", 0, "track_status: true", "track_status: {column: state}", "no column state"),
    ("hub_j", 0, "[id, alt]", "[alt, id]", "was 'id, alt'"),
    ("lnk", 0, "{buyer: hub_c}", "{buyer: hub_o}", "its key was"),
    ("dim_c", 2, "columns: {}", "columns: {valid_from: a}", "no column a"),
    (
        "dim_c",
        2,
        "columns: {}",
        "columns: {valid_from: a, valid_to: b, version: c, current: d}",
        "no column c",
    ),
    ("dim_c", 2, "key: [id],", "key: [id], surrogate: sk,", "no column sk"),
    (
        "dim_c",
        2,
        "key: [id], attributes: {city: type2, alt:",
        "key: [alt], attributes: {city: type2, id:",
        "key",
    ),
    ("dim_c", 2, "key: [id],", "key: [id], surrogate_source: alt,", "surrogate key was 'counted'"),
    ("dim_c", 2, "key: [id],", "key: [id], effective: since,", "start of versions"),
    ("dim_j", 2, "[flag]", "[flag], hash: md5", "surrogate key was 'counted'"),
    ("f", 2, "[flag]", "[flag, tax]", "unless a `grain` does"),
    ("f", 2, "{to: 15}", "{to: 5}", "unless a `grain` does"),
    ("f", 2, "key: [id],", "key: [id], table: dim_c2,", "its key in c_key"),
    ("f", 2, "large:", "LARGE:", "unless a `grain` does"),
    ("f", 2, "size: {bands", "size: {fallback: none, bands", "unless a `grain` does"),
    ("sat_c", 0, "key: id, sources: c}", "key: id, sources: {c: alt}}", "key in c was 'id'"),
    ("m", 2, "grain: [oid]", "grain: [flag]", "grain"),
]


@pytest.mark.parametrize("lab", ["duckdb"], indirect=True)
def test_changes_that_would_give_stored_rows_another_meaning(loaded):
    for table, *edit, cause in REFUSED:
        before = loaded.bag(f"SELECT * FROM {table}")
        change(loaded, edit)
        loaded.fill("o", [(1, 5, "a", 10, 1)])
        selection = (table,) if table != "f" else ("dim_c", "f")
        assert cause in loaded.failure(3, table, tables=selection), edit
        assert loaded.bag(f"SELECT * FROM {table}") == before


def test_a_fact_that_keeps_its_rows_notices_a_rebuilt_dimension(loaded):
    loaded.warehouse.sql("DROP TABLE dim_c")
    loaded.fill("c", [(1, 0, "new", day(3)), (5, 1, "Z", day(2))])
    results = loaded.attempt(3)
    assert [results[name].status for name in ("dim_c", "f", "m")] == ["LOADED", "FAILED", "FAILED"]
    loaded.warehouse.sql("DROP TABLE f", "DROP TABLE m")
    loaded.load(3)
    assert loaded.rows("SELECT oid, id FROM m JOIN dim_c USING (c_key)") == [(1, 5), (2, None)]


def test_rows_that_were_made_to_agree_are_adopted(loaded):
    change(loaded, (0, "track_status: true", "track_status: {deleted: D, column: state}"))
    loaded.warehouse.sql("ALTER TABLE sts_c RENAME COLUMN record_status TO state")
    assert "--adopt sts_c" in loaded.failure(3, "sts_c")
    loaded.warehouse.sql("UPDATE sts_c SET state = 'D' WHERE state = 'DELETED'")
    loaded.load(3, adopt=("sts_c",))
    assert set(loaded.load(4).values()) <= {0, 2}  # only the PIT grows
    assert loaded.rows("SELECT valid_to FROM h WHERE id = 7") == [(day(2),)]


def test_an_appended_fact_that_gains_columns_is_not_doubled(loaded):
    buyer = "dimensions: [dim_c, {payer: dim_c}, dim_j"
    change(loaded, (2, "[amount]", "[amount, tax]"), (2, "dimensions: [dim_c, dim_j", buyer))
    loaded.source.sql("INSERT INTO src.o VALUES (3, 5, 'a', 10, 3)")
    assert [loaded.load(number)["f"] for number in (3, 4)] == [1, 0]
    for number, tax in ((5, None), (6, 5)):  # NULL is a value like any other
        loaded.fill("o", [(4, 5, "a", 77, tax)])
        loaded.load(number)
    assert loaded.rows("SELECT amount, tax, city FROM f JOIN dim_c USING (c_key)") == [
        (10, 1, "X"),  # it keeps the version that it was stored with
        (10, 3, "Z"),
        (20, 2, "Y"),
        (77, None, "Z"),
        (77, 5, "Z"),
    ]


def test_harmless_changes_pass(loaded):
    change(
        loaded,
        (0, "sources: {c: [id, alt]}", "sources: [{c: [id, alt]}, {c: [alt, city]}]"),
        (0, "hub_o: {key: id,", "hub_o: {key: number,"),
        (1, "status: sts_c}", "status: sts_c, valid_from: since, business_key: false}"),
    )
    assert "RENAME COLUMN" in loaded.failure(3, "hub_o")
    loaded.warehouse.sql("ALTER TABLE hub_o RENAME COLUMN id TO number")
    loaded.load(3, adopt=("hub_o",))
    assert loaded.rows("SELECT city, valid_to FROM h WHERE since = '2024-01-01'") == [
        ("X", day(2)),
        ("Y", day(2)),
    ]


def test_a_merge_does_not_collapse_rows_that_were_appended(loaded):
    change(loaded, (2, "mode: append", "mode: merge, grain: j_key"))
    loaded.fill("o", [(1, 5, "a", 11, 1)])
    assert "several rows for one (j_key)" in loaded.failure(3, "f")


def test_an_end_date_that_comes_later_is_given_to_the_earlier_rows(loaded):
    change(loaded, (0, "columns: {}", "columns: {load_end_date: until}"))
    loaded.fill("c", [(5, 1, "W", day(2))])
    loaded.load(4)
    assert loaded.rows("SELECT load_date, city, until FROM sat_c") == [
        (day(1), "X", day(2)),
        (day(1), "Y", None),
        (day(2), "Z", day(4)),
        (day(4), "W", None),
    ]


def test_status_tracking_that_starts_later_finds_the_keys_that_are_gone(loaded):
    loaded.warehouse.sql("DROP TABLE sts_c")
    loaded.load(3)
    assert loaded.rows("SELECT id, record_status, s.record_source FROM sts_c s JOIN hub_c USING (c_hk)") == [
        (5, "ACTIVE", "c"),
        (7, "DELETED", "c"),
    ]


def test_a_pit_equals_a_rebuild_whatever_changes(loaded):
    loaded.load(5)
    change(loaded, (1, "start: 2024-01-01", "start: 2024-01-03, snapshot: at, anchor: start"))
    loaded.load(5)
    assert loaded.rows('SELECT DISTINCT "at" FROM pit') == [(day(3),), (day(4),)]
    for start, snapshots in (("2024-01-04, end: 2024-01-09", 6), ("2024-01-04", 1), ("2024-02-01", 0)):
        change(loaded, (1, "start: 2024-01-01", f"start: {start}"))
        loaded.load(5)
        assert loaded.rows("SELECT count(DISTINCT snapshot_date) FROM pit") == [(snapshots,)]


def test_two_groups_do_not_load_one_table_from_two_models(loaded, hopcat):
    settings = (loaded.home / "hopcat.yaml").read_text()
    others = "groups: {same: {data_vault: dv.yaml}, other: {data_vault: copy.yaml}, "
    (loaded.home / "hopcat.yaml").write_text(settings.replace("groups: {", others))
    (loaded.home / "copy.yaml").write_text((loaded.home / "dv.yaml").read_text())
    hopcat(loaded.home, "update", "same")
    done = hopcat(loaded.home, "update", "other", "--json", exits=1)
    assert [each["table"] for each in done["tables"] if "undo each other" in each["message"]] == [
        "sat_c",
        "sts_c",
    ]
    hopcat(loaded.home, "update", "other", "--adopt", "sat_c", "--adopt", "sts_c")
