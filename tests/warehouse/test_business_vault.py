"""SCD2, PIT and SQL tables."""

from datetime import datetime, timedelta

from lab import day
from support import write

START, END = day(1), datetime(9999, 12, 31, 23, 59, 59)
VAULT = """
    hubs: {hub_s: {key: id, sources: s}}
    satellites:
      sat_a: {parent: hub_s, source: s, attributes: a, track_status: true}
      sat_b: {parent: hub_s, source: s, attributes: [b, noise]}
"""


def vault(lab, bv):
    lab.table("s", "id integer, a text, b text, noise integer", delivery_type="FULL_SNAPSHOT")
    lab.models(VAULT, bv)


def deliver(lab, batches, **options):
    for number, rows in batches.items():
        lab.fill("s", rows)
        lab.load(number, **options)


def test_versions_are_half_open_and_simultaneous_changes_make_one(lab):
    vault(lab, "scd2: {h: {satellites: [sat_a, {sat_b: {bee: b}}]}}")
    deliver(
        lab, {1: [(1, None, "x", 0)], 2: [(1, "a", "y", 0)], 3: [(1, "a", "y", 1)], 4: [(1, None, "y", 1)]}
    )
    assert lab.rows("SELECT valid_from, valid_to, id, a, bee, load_date, record_source FROM h") == [
        (START, day(2), 1, None, "x", day(1), "sat_a, sat_b"),
        (day(2), day(4), 1, "a", "y", day(3), "sat_a, sat_b"),
        (day(4), END, 1, None, "y", day(4), "sat_a"),
    ]


def test_a_deletion_can_end_a_version(lab):
    vault(lab, "scd2: {h: {satellites: sat_a, status: sts_a}}")
    both = [(1, "a", "", 0), (2, "b", "", 0)]
    deliver(lab, {1: both, 2: both[:1], 3: both})
    assert lab.rows("SELECT id, valid_from, valid_to, record_source FROM h") == [
        (1, START, END, "s"),
        (2, START, day(2), "s"),
        (2, day(3), END, "s"),
    ]


def test_a_further_status_empties_only_its_own_satellite(lab):
    lab.table("s", "id integer, a text", [(1, "a")], delivery_type="FULL_SNAPSHOT")
    lab.table("t", "id integer, b text", delivery_type="FULL_SNAPSHOT")
    satellites = (
        f"sat_{s}: {{parent: hub_s, source: {s}, track_status: {{allow_empty: true}}}}" for s in "st"
    )
    lab.models(
        f"hubs: {{hub_s: {{key: id, sources: [s, t]}}}}\nsatellites: {{{', '.join(satellites)}}}",
        "scd2: {h: {satellites: [sat_s, sat_t], status: [sts_s, sts_t]}}",
    )
    for number, rows in enumerate(([(1, "x")], [], [(1, "x")]), 1):
        lab.fill("t", rows)
        lab.load(number)
    deliver(lab, {4: []})
    assert lab.rows("SELECT valid_from, valid_to, a, b FROM h") == [
        (START, day(2), "a", "x"),
        (day(2), day(3), "a", None),
        (day(3), day(4), "a", "x"),
    ]


def test_a_column_that_leaves_an_scd2_keeps_its_values_and_versions(lab):
    vault(lab, "scd2: {h: {satellites: [sat_a, {sat_b: [noise, {bee: b}]}]}}")
    deliver(lab, {1: [(1, "a", "x", 0)], 2: [(1, "a", "y", 0)]})
    narrower = VAULT.replace("[b, noise]", "noise")
    lab.models(narrower, "scd2: {h: {satellites: [sat_a, sat_b]}}")
    deliver(lab, {3: [(1, "a", "z", 1)]})
    versions = [(START, "x", 0), (day(2), "y", 0), (day(3), None, 1)]
    assert lab.rows("SELECT valid_from, bee, noise FROM h") == versions

    lab.models(narrower, "scd2: {h: {satellites: sat_b}}")  # nothing can fill `a` now
    message = lab.failure(4, "h")
    assert lab.rows("SELECT a FROM h") == [("a",)] * 3
    lab.warehouse.sql(message.split("`")[1])
    lab.load(4)
    assert lab.rows("SELECT valid_from, bee, noise FROM h") == versions


def test_a_load_that_is_dated_back_reaches_the_snapshots_after_it(lab):
    vault(lab, "pits: {pit: {satellites: sat_a}}")
    deliver(lab, {1: [(1, "a", "", 0)], 6: [(1, "a", "", 0)], 3: [(1, "b", "", 0)], 7: [(1, "b", "", 0)]})
    pointers = [pointer for _, pointer in lab.rows("SELECT snapshot_date, sat_a_ldts FROM pit")]
    assert pointers == [day(1)] * 2 + [day(3)] * 4


def test_a_changed_definition_or_table_is_rebuilt(lab):
    vault(lab, "scd2: {h: {satellites: {sat_b: b}}}")
    deliver(lab, {1: [(1, "", "x", 0)], 2: [(1, "", "x", 1)]})
    lab.models(VAULT, "scd2: {h: {satellites: sat_b}}")
    lab.load(3)
    assert lab.rows("SELECT b, noise FROM h") == [("x", 0), ("x", 1)]
    lab.warehouse.sql("DELETE FROM h WHERE noise = 0")
    assert lab.load(4)["h"] == 1


def test_pit_pointers_do_not_depend_on_when_loads_ran(lab):
    vault(lab, "pits: {pit: {satellites: [sat_a, sat_b]}, again: {satellites: [sat_a, sat_b]}}")
    one, two = (1, "a", "x", 0), (2, "b", "y", 0)
    deliver(lab, {1: [one], 3: [(1, "A", "x", 0)], 4: [(1, "A", "x", 0), two], 5: [(1, "A", "x", 0), two]})
    lab.warehouse.sql("DROP TABLE again")
    lab.load(5)
    assert lab.rows("SELECT * FROM pit") == lab.rows("SELECT * FROM again")
    close = timedelta(hours=23, minutes=59, seconds=59)
    assert lab.rows("SELECT id, snapshot_date, sat_a_ldts, sat_b_ldts FROM pit JOIN hub_s USING (s_hk)") == [
        *((1, day(n) + close, day(1 if n < 3 else 3), day(1)) for n in range(1, 5)),
        *((2, day(n) + close, None, None) for n in range(1, 4)),
        (2, day(4) + close, day(4), day(4)),
    ]


def test_weekly_and_monthly_snapshots(lab):
    vault(lab, """
        pits:
          weekly: {satellites: sat_a, cadence: weekly, anchor: start, start: 2024-01-02, end: 2024-01-22}
          monthly: {satellites: sat_a, cadence: monthly, end: 2024-03-30}
    """)  # fmt: skip
    deliver(lab, {1: [(1, "a", "", 0)]})
    assert lab.rows("SELECT snapshot_date FROM weekly") == [(day(n),) for n in (8, 15, 22)]
    assert lab.rows("SELECT snapshot_date FROM monthly") == [
        (datetime(2024, *each, 23, 59, 59),) for each in ((1, 31), (2, 29))
    ]


def test_sql_tables_follow_their_refs_with_macros_sources_and_another_dialect(lab):
    write(lab.home, {"macros.sql": "{% macro shout(x) %}upper({{ x }}){% endmacro %}"})
    vault(lab, """
        dialect: tsql
        macros: [macros.sql]
        tables:
          top: {sql: "SELECT TOP 1 loud FROM {{ ref('loud') }} ORDER BY loud DESC;"}
          loud:
            materialize: view
            sql: SELECT {{ shout('ISNULL(a, ' ~ "'?')") }} AS loud FROM {{ ref('sat_a') }} -- a comment
          direct: {sql: "SELECT COUNT(*) AS n, SUM(noise) AS total FROM {{ source('s') }} AS s"}
    """)  # fmt: skip
    deliver(lab, {1: [(1, "a", "", 2), (2, None, "", 3)]})
    assert (lab.rows("SELECT * FROM top"), lab.rows("SELECT * FROM direct")) == ([("A",)], [(2, 5)])
    deliver(lab, {2: [(1, "z", "", 0)]})
    assert lab.rows("SELECT * FROM top") == [("Z",)]
    assert lab.attempt(3)["top"].rows_changed == 0


def test_a_view_can_change_its_columns(lab):
    views = """
        tables:
          a: {{materialize: view, sql: 'SELECT {} FROM sat_b'}}
          b: {{materialize: view, sql: SELECT b FROM a}}
    """
    vault(lab, views.format("noise, b"))
    deliver(lab, {1: [(1, "", "x", 0)]})
    lab.models(VAULT, views.format("b"))
    lab.load(2)
    assert lab.rows("SELECT * FROM a") == lab.rows("SELECT * FROM b") == [("x",)]


def test_failing_sql_leaves_the_table_as_it_was(lab):
    vault(lab, "tables: {t: {sql: 'SELECT CAST(a AS integer) AS n FROM sat_a'}}")
    deliver(lab, {1: [(1, "7", "", 0)]})
    lab.fill("s", [(1, "seven", "", 0)])
    assert "seven" in lab.failure(2, "t")
    assert lab.rows("SELECT * FROM t") == [(7,)]


def test_a_column_that_leaves_an_scd2_gets_no_new_values_and_stays_in_lineage(lab, hopcat):
    vault(lab, "scd2: {h: {satellites: sat_b}}")
    deliver(lab, {1: [(1, "", "x", 0)], 2: [(1, "", "y", 0)]})
    lab.models(VAULT, "scd2: {h: {satellites: {sat_b: noise}}}")
    deliver(lab, {3: [(1, "", "new", 0), (2, "", "new", 0)], 4: [(1, "", "newer", 1), (2, "", "new", 0)]})
    versions = [(1, START, "x"), (1, day(2), "y"), (1, day(4), None), (2, day(3), None)]
    assert lab.rows("SELECT id, valid_from, b FROM h") == versions
    lab.warehouse.sql("DELETE FROM h WHERE id = 2")
    lab.load(5)
    assert lab.rows("SELECT id, valid_from, b FROM h") == versions
    assert "sat_b" in hopcat(lab.home, "lineage", "h.b")
