"""Start-up time is a target, so a command imports no heavy library that it can do without."""

import subprocess
import sys

import pyarrow as pa
from pyarrow import parquet
from support import write

SCRIPT = """
import sys
from hopcat_core.cli import cli

def run(*args):
    assert not cli(["-C", sys.argv[1], *args], standalone_mode=False)

run("harvest", "--all")
assert not {"pyarrow.compute", "sqlalchemy", "duckdb"} & sys.modules.keys()
for name in sys.argv[2:]:
    run("catalog", "read", name)
    assert "pandas" not in sys.modules, name
"""


def test_looking_needs_no_compute_and_reading_needs_no_pandas(home, database, hopcat):
    servers = {dialect: database(dialect) for dialect in ("sqlite", "mysql", "postgresql")}
    urls = ", ".join(f"{name}: '{each.url}'" for name, each in servers.items())
    write(home, {"hopcat.yaml": f"name: p\nconnections: {{{urls}}}", "days.csv": "day\n31.01.2024\n"})
    parquet.write_table(pa.table({"id": [1]}), home / "ids.parquet")
    hopcat(home, "catalog", "discover", "--csv", "days.csv")
    hopcat(home, "catalog", "discover", "--parquet", "ids.parquet")
    for name, server in servers.items():
        server.sql(
            "CREATE TABLE t (id integer, name text, price decimal(9,2), big numeric, day date, x text)",
            "INSERT INTO t VALUES (1, 'a', 2, 123456, '2024-01-31', NULL)",
            "INSERT INTO t VALUES (2, NULL, 2.5, 1e-25, NULL, NULL)",
        )
        hopcat(home, "catalog", "discover", "--connection", name, "--name", name)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, home, "days", "ids", *servers], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("2024-01-31") == 4
