"""Ten million rows from a Parquet file into a hub and a satellite on Trino, against a tenth of them.

It needs the test cluster, with Java's optimizing compiler on:

    _JAVA_OPTIONS=-XX:TieredStopAtLevel=4 python tests/trino/cluster.py python -m benchmarks.trino
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import duckdb

from hopcat_core import open_project
from hopcat_core.definitions import Definition, discover_source

VAULT = "hubs: {hub_s: {key: id, sources: s}}\nsatellites: {sat_s: {parent: hub_s, source: s}}"
ROWS = """
SELECT i AS id, 'name ' || i AS name, md5(i::text) AS email, (i % 1000)::decimal(9,2) AS amount
FROM range({}) t(i)"""
TASKS = """
SELECT task_id, node_id, raw_input_rows
FROM system.runtime.tasks JOIN system.runtime.queries USING (query_id)
WHERE query LIKE 'INSERT INTO%{}%'"""
# The kernel's own high-water mark: a child's ru_maxrss starts from its parent's.
UPDATE = """
import atexit, pathlib, re
from hopcat_core.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def measure(home: Path, rows: int) -> tuple[float, float]:
    """Seconds, and the peak memory of the Python process in MiB."""
    schema = f"bench_{os.urandom(4).hex()}"
    url = os.environ["HOPCAT_TEST_TRINO"].replace("?", f"/{schema}?")
    (home / "vault.yaml").write_text(VAULT)
    (home / "hopcat.yaml").write_text(
        f"name: bench\nconnections: {{warehouse: '{url}'}}\ngroups: {{all: {{data_vault: [vault.yaml]}}}}"
    )
    duckdb.sql(ROWS.format(rows)).write_parquet(str(home / "s.parquet"))
    project = open_project(home)
    discover_source(project, Definition(source_type="PARQUET", path=str(home / "s.parquet")))
    with (
        closing(project.connection("warehouse").connect()) as session,
        tempfile.TemporaryFile("w+") as output,
    ):
        cursor, tasks, start = session.cursor(), {}, time.perf_counter()
        update = subprocess.Popen([sys.executable, "-c", UPDATE, "-C", home, "update"], stdout=output)
        while update.poll() is None:  # workers soon forget their tasks
            time.sleep(3)
            tasks |= {id_: rest for id_, *rest in cursor.execute(TASKS.format(schema)).fetchall()}
        seconds = time.perf_counter() - start
        output.seek(0)
        assert update.returncode == 0, output.read()
        peak = int(output.read().split()[-1]) / 1024
        stored = cursor.execute("SELECT (SELECT count(*) FROM hub_s), count(*) FROM sat_s").fetchall()
    assert stored == [[rows, rows]]
    read = Counter[str]()
    for node, count in tasks.values():
        read[node] += count
    shares = ", ".join(f"{node} {count / read.total():.0%}" for node, count in sorted(read.items()))
    print(
        f"{rows:>10,} rows: {seconds:4.0f} s, Python's peak {peak:.0f} MiB; INSERTs read on {shares}",
        flush=True,
    )
    return seconds, peak


def main() -> None:
    if "HOPCAT_TEST_TRINO" not in os.environ:
        print(f"Not run. {__doc__}")
        return
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = measure(Path(one), 1_000_000), measure(Path(other), 10_000_000)
    print(f"ten times the rows: {large[0] / small[0]:.1f}× the time, {large[1] / small[1]:.2f}× the memory")


if __name__ == "__main__":
    main()
