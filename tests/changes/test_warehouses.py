"""Whatever a writer does, a warehouse that takes only the changes equals one that reads in full."""

import os
from datetime import datetime, timedelta

import pytest
import yaml
from changes.play import METHODS, in_parts, steps
from changes.writer import Writer
from support import write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undisturbed")]
SEEDS = range(int(os.environ.get("HOPCAT_TEST_WRITERS", "1")))
NO_LIMITS = ("--delivery-type", "FULL_SNAPSHOT", "--max-deleted", "100%", "--max-emptied", "100%")


def start(hopcat, home, source, warehouse, tables):
    """A hub, a satellite and a status table for each table, in a schema named as the folder is."""
    keys = {table: ["id", "line"] if table == "pairs" else ["id"] for table in tables}
    connections = {"crm": source.url, "warehouse": {"url": warehouse.url, "schema": home.name}}
    config = {"name": home.name, "connections": connections, "groups": {"all": {"data_vault": "vault.yaml"}}}
    vault = {
        "hubs": {f"hub_{table}": {"key": key, "sources": [table]} for table, key in keys.items()},
        "satellites": {
            f"sat_{table}": {"parent": f"hub_{table}", "source": table, "track_status": True}
            for table in tables
        },
    }
    write(home, {"hopcat.yaml": yaml.safe_dump(config), "vault.yaml": yaml.safe_dump(vault)})
    hopcat(
        home,
        "catalog",
        "discover",
        "--connection",
        "crm",
        *(f"--table={table}" for table in tables),
        *NO_LIMITS,
    )


def content(warehouse, schema, tables):
    queries = [f"SELECT * FROM {schema}.{kind}_{table}" for table in tables for kind in ("hub", "sat", "sts")]
    return [sorted(rows, key=repr) for rows in warehouse.results(*queries)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("dialect", "engine"),
    [("postgresql", "duckdb"), ("postgresql", "in place"), ("mysql", "duckdb"), ("mysql", "postgresql")],
)
def test_changes_give_the_warehouse_that_full_reads_give(database, home, hopcat, dialect, engine, seed):
    source, rows_read = database(dialect), {"changes": 0, "in_full": 0}
    warehouses = {name: source if engine == "in place" else database(engine) for name in rows_read}
    with Writer(source, seed) as writer, in_parts():
        for name, warehouse in warehouses.items():
            start(hopcat, home / name, source, warehouse, writer.tables)
        for day, _ in enumerate(steps(writer, between=2)):
            dated = ("--json", "--load-date", datetime(2024, 1, 1) + timedelta(days=day))
            for name, options in (("changes", ()), ("in_full", ("--full-read",))):
                looks = hopcat(home / name, "update", *dated, *options)["sources"]
                rows_read[name] += sum(look["rows_read"] for look in looks)
                assert name == "in_full" or {look["method"] for look in looks} == {METHODS[dialect]}
            ours, theirs = (content(warehouse, name, writer.tables) for name, warehouse in warehouses.items())
            assert ours == theirs, "\n".join(writer.log[-60:])
    assert rows_read["changes"] < 0.7 * rows_read["in_full"]
