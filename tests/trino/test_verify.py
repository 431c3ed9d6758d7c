"""The audit's queries run on Trino."""

from upgrade import shop

from hopcat_core import load_group, open_project
from hopcat_core.verify import verify


def test_a_loaded_warehouse_passes_and_an_edited_one_does_not(home, database, hopcat, monkeypatch):
    warehouse = database("trino")
    monkeypatch.setenv("WAREHOUSE_URL", warehouse.url)
    monkeypatch.chdir(home)
    shop.start(home, lambda *args: hopcat(home, *args))
    hopcat(home, "update", "--load-date=2024-01-01")
    names = warehouse.names()
    hopcat(home, "verify", "--sources")
    assert warehouse.names() == names

    warehouse.sql(
        "UPDATE hub_order SET order_id = 99 WHERE order_id = 10", "UPDATE dim_tier SET is_current = FALSE"
    )
    models = load_group(open_project(home))
    found = verify(models, tables=[models.table("hub_order"), models.table("dim_tier")]).findings
    assert [(finding.check, finding.count) for finding in found] == [("wrong hash", 1), ("current row", 2)]
