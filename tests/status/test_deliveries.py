"""What was read, what waits, rejected rows and lateness, in each interface."""

from datetime import timedelta

import pytest
from orchestration.on_call import OnCall
from two_groups import TwoGroups

from hopcat_core.ops import loads, now, open_ops, reads


@pytest.fixture
def shop(home, hopcat):
    return TwoGroups(home, hopcat)


def age(shop, hours):
    """Make every load so far older."""
    with open_ops(shop.project) as ops, ops.transaction():
        for load in loads.latest_loads(ops, limit=None):
            earlier = load.started_at - timedelta(hours=hours)
            ops.execute("UPDATE hopcat_load SET started_at = ? WHERE load_id = ?", earlier, load.load_id)


def test_a_source_without_news_is_late_until_it_has_some(shop):
    shop("catalog", "set", "orders", "--expect-every", "1d")
    assert (shop.contract("orders").freshness.state, shop.contract("customer").freshness) == (
        "NEVER RUN",
        None,
    )
    dagster = OnCall(shop.home)
    assert dagster.launch("sales_wave").success
    assert (dagster.colour("contract/orders:freshness"), dagster.alerts()) == ("green", [])

    age(shop, 23)
    shop("update", "sales")
    assert shop.contract("orders").state == "OK"
    age(shop, 2)
    assert (shop.contract("orders").state, shop.status().groups["sales"].state) == ("WARNING", "WARNING")
    assert "orders is late. News is expected every 1d" in shop("status")
    dagster.tick()
    assert dagster.colour("contract/orders:freshness") == "amber"
    [[line]] = (alert.lines for alert in dagster.alerts())
    assert "orders is late" in line.text and line.path.endswith("checkDetail=freshness")
    assert dagster.alerts() == []

    shop.sql("UPDATE orders SET amount = 11")
    shop.follow(shop.contract("orders").issues[0].fixes[0].command)
    assert [line.text for alert in dagster.alerts() for line in alert.lines] == ["Cleared: orders late."]
    dagster.tick()
    assert dagster.colour("contract/orders:freshness") == "green"


def test_reads_and_waiting_deliveries_show_everywhere(shop, tmp_path):
    dagster = OnCall(shop.home)
    assert dagster.launch("sales_wave").success
    assert dagster.metadata("dv/sat_order")["rows read"] == 1
    shop.sql("ALTER TABLE customer DROP COLUMN email", "UPDATE customer SET name = 'Bo'")
    shop("update", "sales", "--report", tmp_path / "report", exits=1)

    assert "WAITING customer (sales)\n  The delivery of" in shop("status")
    assert {read.name: read.waiting for read in shop.status().groups["sales"].sources} == {
        "customer": 1,
        "orders": 0,
    }
    assert shop.contract("orders").read.reason == "Read 1 row (full read), with 0 new, changed or gone."
    assert "full read" in shop("status", "sales", "--all")
    [report] = (tmp_path / "report").glob("load-*.md")
    assert "The delivery of" in report.read_text().partition("Sources")[2]
    dagster.tick()
    assert dagster.metadata("source/customer")["deliveries waiting"] == 1

    dagster.launch("sales_wave", {"discard": ["customer"], "full_read": True})
    assert "discard" in dagster.metadata("source/customer")["note"]


def test_rejected_rows_warn_until_they_are_mended(shop):
    shop("catalog", "set", "orders", "--reject-rows", "5")
    shop.sql("INSERT INTO orders VALUES (2, 'many')")
    dagster = OnCall(shop.home)
    for _ in range(2):
        assert dagster.launch("sales_wave").success
        assert dagster.colour("contract/orders:content_gate") == "amber"
        assert dagster.metadata("source/orders")["rows rejected"] == 1
        assert dagster.metadata("dv/sat_order")["rows rejected"] == 1
    assert "orders has 1 row set aside" in shop("status") and "many" not in shop("status")
    shop.sql("UPDATE orders SET amount = 3 WHERE order_id = 2")
    shop.follow(shop.contract("orders").issues[0].fixes[0].command)
    assert shop.contract("orders").state == "OK"


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_news_is_found_however_many_loads_ago(shop, database, dialect):
    shop.edit("hopcat.yaml", "connections:", f"connections:\n  ops: {database(dialect).url}")
    with open_ops(shop.project) as ops:
        for number in range(25):
            own = [
                loads.SourceRead("daily", "files", has_news=number <= 1),
                loads.SourceRead("never", "files"),
            ]
            own += [loads.SourceRead("once", "files", rows_read=7)] if number == 0 else []
            loads.finish_load(ops, loads.start_load(ops, group="g", load_date=now()), "SUCCESS", [], own)
        *_, second, first = loads.latest_loads(ops, limit=None)
        assert reads.silent_since(ops, "g", {"daily", "never", "other"}) == {
            "daily": second.started_at,
            "never": first.started_at,
        }
        assert reads.latest_reads(ops, "g", {"once", "other"})["once"][1].rows_read == 7
