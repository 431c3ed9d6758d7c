"""Reading a query and a function through hopcat, against the library alone: CPU seconds and peak memory."""

import sys
import time

from benchmarks.measure import HOPCAT, folder, sql, timed

FEEDS = """
import os
from datetime import datetime

ROWS = int(os.environ["ROWS"])

def dicts():
    made = datetime(2024, 1, 1)
    return ({"id": n, "name": f"name {n}", "price": n / 4, "made": made} for n in range(ROWS))

def batches():
    import duckdb
    return duckdb.sql(f"SELECT i AS id, 'name ' || i AS name, i / 4 AS price FROM range({ROWS}) t(i)")
"""
QUERY = "SELECT i AS id, 'name ' || i AS name, i / 4 AS price FROM range(${ROWS}) t(i)"


def alone(name, home):
    import os
    from itertools import islice

    import duckdb
    import pyarrow as pa

    sys.path.insert(0, home)
    import feeds

    if name == "dicts":
        rows = feeds.dicts()
        return (pa.Table.from_pylist(some) for some in iter(lambda: list(islice(rows, 10_000)), []))
    query = duckdb.sql(QUERY.replace("${ROWS}", os.environ["ROWS"]))
    return pa.RecordBatchReader.from_stream(feeds.batches() if name == "batches" else query)


def through_hopcat(name, home):
    from hopcat_core import open_project, sources
    from hopcat_core.catalog import open_catalog

    project = open_project(home)
    with sources.Session(project) as session:
        yield from sources.look(session, open_catalog(project).find(name), None, None).rows.batches


def main():
    with folder() as home:
        (home / "hopcat.yaml").write_text("name: bench\nconnections: {crm: 'duckdb:///crm.duckdb'}\n")
        (home / "feeds.py").write_text(FEEDS)
        sql(f"duckdb:///{home}/crm.duckdb", "CREATE TABLE unused (i integer)")
        places = {name: [f"--function=feeds:{name}"] for name in ("dicts", "batches")}
        places["query"] = ["--connection=crm", f"--query={QUERY}"]
        for name, place in places.items():
            timed(HOPCAT, "-C", home, "catalog", "discover", "--name", name, *place, env={"ROWS": "10"})
            for rows in (500_000, 3_000_000) if name == "dicts" else (3_000_000, 20_000_000):
                command = (sys.executable, "-m", __spec__.name)
                runs = [
                    timed(*command, way, name, home, env={"ROWS": str(rows)}) for way in ("hopcat", "alone")
                ]
                own, bare = (float(run.output) for run in runs)
                print(
                    f"{name:8} {rows:>10,} rows  {own:5.2f} s  {runs[0].megabytes:4.0f} MB  "
                    f"alone {bare:5.2f} s  {own / bare:4.2f}×"
                )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        way, name, home = sys.argv[1:]
        for _ in (alone if way == "alone" else through_hopcat)(name, home):
            pass
        print(time.process_time())
