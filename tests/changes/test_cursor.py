"""What a look by a cursor reads, on each kind of database."""

import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from changes.plain_copy import copied
from msgspec.structs import replace
from sources.helpers import stored
from support import write

from hopcat_core.catalog import DeliverySettings
from hopcat_core.sources.look import Keys, Since, Whole

DIALECTS = ("postgresql", "mysql", "sqlite", "duckdb")
NOON = datetime(2024, 5, 1, 12)


@pytest.fixture
def table(crm):
    """`table(dialect, stamps)` gives what adds rows, the database, and a copy that has had a look."""

    def make(dialect, stamps, type_="", key="PRIMARY KEY", **settings):
        type_ = type_ or ("datetime(6)" if dialect == "mysql" else "timestamp")
        db, project, contracts = crm(dialect, f"CREATE TABLE t (id int {key}, stamp {type_})")

        def add(stamps):
            rows = (
                f"({id_}, {'NULL' if stamp is None else repr(str(stamp))})" for id_, stamp in stamps.items()
            )
            db.sql(f"INSERT INTO t VALUES {', '.join(rows)}")

        add(stamps)
        contract = replace(contracts["t"], deliveries=DeliverySettings(cursor="stamp", **settings))
        return add, db, copied(project, contract)

    return make


@pytest.fixture
def wait(monkeypatch):
    """`wait(hours=1)` puts the clock forward."""
    real, passed = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(passed))
    return lambda **span: passed.append(timedelta(**span).total_seconds())


def ids(copy):
    return sorted(row["id"] for row in copy.read)


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_late_commits_and_the_boundary_value_are_read(table, dialect, key):
    edge = NOON - timedelta(hours=1)
    add, _, copy = table(dialect, {1: edge - timedelta(microseconds=1), 2: NOON}, key=key)
    add({3: NOON, 4: edge, 5: NOON + timedelta(days=1)})
    assert copy.update()
    assert ids(copy) == [2, 3, 4, 5]
    assert (copy.look.method, copy.look.scope) == ("cursor", Keys() if key else Since("stamp", edge))
    assert copy.update()
    assert ids(copy) == [5]


@pytest.mark.parametrize(
    ("dialect", "type_", "stamps", "look_back"),
    [
        ("postgresql", "bigint", (3999, 4000, 5000), None),
        ("postgresql", "numeric", (-6, -5, -4.5), 0),
        ("mysql", "bigint unsigned", (2**64 - 7, 2**64 - 6, 2**64 - 1), 5),
        ("mysql", "date", ("2024-04-29", "2024-04-30", "2024-05-01"), None),
        (
            "mysql",
            "timestamp NULL",
            ("2024-05-01 11:59:59", "2024-05-01 12:00", "2024-05-01 12:00"),
            timedelta(0),
        ),
        (
            "postgresql",
            "timestamptz",
            ("2024-05-01 12:59+02", "2024-05-01 06:00-05", "2024-05-01 12:00Z"),
            None,
        ),
        ("sqlite", "timestamp", ("2024-05-01T10:59", "2024-04-30T23:30-12:00", "2024-05-01 12:00"), None),
    ],
)
def test_the_look_back_is_in_the_cursors_own_unit(table, dialect, type_, stamps, look_back):
    _, _, copy = table(dialect, dict(enumerate(stamps)), type_, look_back=look_back)
    assert copy.update()
    assert ids(copy) == [1, 2]


def test_neither_a_future_value_nor_a_missing_one_hides_rows(table):
    add, _, copy = table("postgresql", {1: NOON, 2: datetime(2999, 1, 1)})
    add({3: NOON + timedelta(days=1), 4: None})
    assert copy.update()
    assert ids(copy) == [1, 2, 3, 4]


def test_a_cursor_that_went_back_starts_again(table):
    add, db, copy = table("postgresql", {1: 1, 2: 90_000}, "int")
    db.sql("DELETE FROM t WHERE id = 2")
    add({3: 2})
    assert not copy.update()
    assert copy.update()


def test_a_bulk_load_is_read_again_only_until_nothing_can_be_late(table, wait):
    add, _, copy = table("postgresql", dict.fromkeys(range(2000), NOON))
    wait(minutes=59)
    assert copy.update()
    add({-1: NOON})
    wait(minutes=2)
    assert copy.update()
    assert len(copy.read) == 2001
    for _ in range(2):
        assert copy.update()
        assert copy.read == []
    add({-2: NOON + timedelta(microseconds=1)})
    assert copy.update()
    assert ids(copy) == [-2]


def test_todays_date_is_not_settled_within_the_day(table, wait):
    today = datetime.now(UTC).date()
    add, _, copy = table("postgresql", dict.fromkeys(range(2000), today), "date")
    for id_ in (-1, -2, -3):
        wait(hours=2)
        add({id_: today})
        assert copy.update()


@pytest.mark.parametrize("reconcile", [timedelta(weeks=1), None])
def test_a_reconciliation_finds_what_the_cursor_missed(table, wait, reconcile):
    add, db, copy = table("postgresql", {1: NOON - timedelta(days=1), 2: NOON}, reconcile=reconcile)
    db.sql("DELETE FROM t WHERE id = 1")
    add({3: NOON - timedelta(days=2)})
    wait(days=6)
    assert not copy.update()
    wait(days=1)
    assert copy.update() == bool(reconcile)
    if reconcile:
        assert (copy.look.scope, copy.look.reconciles) == (Whole(), Since("stamp", NOON - timedelta(hours=1)))
    copy.update()
    assert (copy.look.scope, copy.look.reconciles) == (Keys(), None)


def test_another_setting_starts_again(table):
    _, _, copy = table("postgresql", {1: NOON})
    for settings, why in (
        (DeliverySettings(cursor="stamp", look_back=timedelta(days=1)), "look-back changed"),
        (DeliverySettings(), "another method"),
    ):
        copy.contract = replace(copy.contract, deliveries=settings)
        assert copy.update()
        assert copy.look.scope == Whole()
        assert why in copy.look.why


@pytest.mark.parametrize(("dialect", "key"), [("postgresql", "PRIMARY KEY"), ("mysql", "")])
def test_a_wave_reads_by_the_cursor_and_reports_what_a_reconciliation_finds(
    database, home, hopcat, wait, dialect, key
):
    source = database(dialect)
    source.sql(
        f"CREATE TABLE t (id int {key}, stamp date)",
        "INSERT INTO t VALUES (1, '2024-01-01'), (2, '2024-01-02'), (3, '2024-05-01')",
    )
    connections = {"crm": source.url, "warehouse": "duckdb:///w.duckdb"}
    config = {"name": "shop", "connections": connections, "groups": {"all": {"data_vault": "v.yaml"}}}
    vault = "hubs: {hub_t: {key: id, sources: [t]}}\nsatellites: {sat_t: {parent: hub_t, source: t}}"
    write(home, {"hopcat.yaml": yaml.safe_dump(config), "v.yaml": vault})
    hopcat(home, "catalog", "discover", "--connection", "crm")
    hopcat(home, "catalog", "set", "t", "--cursor", "stamp")
    hopcat(home, "update")
    source.sql("INSERT INTO t VALUES (4, '2024-05-01'), (5, '2024-01-03')")
    [look] = hopcat(home, "update", "--json")["sources"]
    assert (look["method"], look["rows_read"]) == ("cursor", 2)
    assert stored(home, "SELECT id FROM hub_t") == [(1,), (2,), (3,), (4,)]
    wait(weeks=1)
    assert "found 1 change that the cursor missed" in hopcat(home, "update")
    assert stored(home, "SELECT count(*) FROM sat_t") == [(5,)]
