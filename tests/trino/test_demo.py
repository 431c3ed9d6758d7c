"""The demo's waves leave the same tables on Trino as on DuckDB."""

from collections import Counter
from datetime import datetime

from hopcat_core import load_group, open_project
from hopcat_core.wave import UpdateOptions, run_wave
from hopcat_dagster.demo import play, write_project


def played(home, warehouse):
    """What each wave did to each table, and the rows that they hold in the end."""
    write_project(home)
    settings = home / "hopcat.yaml"
    settings.write_text(
        settings.read_text().replace("connections:\n", f"connections:\n  warehouse: {warehouse.url}\n")
    )
    waves = []
    for day in play(home, last=datetime(2025, 3, 4)):
        models = load_group(open_project(home))
        *_, finished = run_wave(models, UpdateOptions(load_date=day.load_date))
        assert finished.passed == day.passes, [each.result.message for each in finished.tables]
        results = (each.result for each in finished.tables)
        waves.append({r.table: (r.status, r.rows_added, r.rows_changed, r.rows_removed) for r in results})
    return waves, {t.physical: Counter(warehouse.sql(f"SELECT * FROM {t.physical}")) for t in models.tables}


def test_the_demo(tmp_path, database):
    lake = database("trino")
    waves, tables = played(tmp_path / "trino", lake)
    assert (waves, tables) == played(tmp_path / "duckdb", database("duckdb"))
    assert all(tables.values())
    assert lake.model_names() == sorted(tables)
