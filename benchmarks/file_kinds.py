"""Each kind of file against its library alone, and a load of unchanged files against one of ten rows.

python -m benchmarks.file_kinds [ROWS]

Every figure is a whole process, the median of seven interleaved runs. The libraries check no value against a
contract, and keep the whole file in memory.
"""

import resource
import statistics
import sys
from functools import partial

import duckdb
import openpyxl
from pyarrow import parquet
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.measure import HOPCAT, folder, timed

ORDERS = """
SELECT i AS id, 'customer ' || i % 9973 AS name, ((i % 100000) / 100)::DECIMAL(9, 2) AS amount,
       DATE '2024-01-01' + (i % 365)::INT AS day, i % 2 = 0 AS paid, {more}
FROM range({first}, {end}) AS t(i)
"""
FLAT, NESTED = "'city ' || i % 97 AS city", "{'city': 'city ' || i % 97, 'floor': i % 9} AS address"
WITH_ARRAY = NESTED + ", ['new', 'tag ' || i % 7] AS tags"
AS_THE_COMMAND = "import gc; gc.set_threshold(200_000)\n"
READ = """
import sys
from hopcat_core import open_project, sources
from hopcat_core.catalog import open_catalog
project = open_project(sys.argv[1])
with sources.Session(project) as session:
    print(sum(map(len, sources.look(session, open_catalog(project).find("s"), None, None).rows.batches)))
"""
ARROW = "import sys; from pyarrow import json; print(len(json.read_json(sys.argv[1])))"
MSGSPEC = """
import sys, msgspec, pyarrow
print(len(pyarrow.Table.from_pylist(msgspec.json.decode(open(sys.argv[1], "rb").read()))))
"""
OPENPYXL = """
import sys, openpyxl
book = openpyxl.load_workbook(sys.argv[1], read_only=True, data_only=True)
print(len(list(book.active.iter_rows(min_row=2, values_only=True))))
"""


duckdb.execute("SET enable_progress_bar = false")


def orders(rows, more=FLAT, first=0):
    return ORDERS.format(more=more, first=first, end=first + rows)


def copied(path, rows, more=FLAT, options="", first=0):
    duckdb.sql(f"COPY ({orders(rows, more, first)}) TO '{path}' {options}")


def workbook(path, rows):
    book = openpyxl.Workbook()
    found = duckdb.sql(orders(rows))
    for row in [found.columns, *found.fetchall()]:
        book.active.append(row)
    book.save(path)


def project(home, *discovery):
    (home / "hopcat.yaml").write_text("name: bench\n")
    timed(HOPCAT, "-C", home, "catalog", "discover", "--name", "s", "--key", "id", *discovery)


def medians(*commands):
    """For each command: seconds, CPU seconds, megabytes and output."""

    def run(command):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        timing = timed(*command)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return timing.seconds, cpu, timing.megabytes, timing.output

    rounds = [[run(command) for command in commands] for _ in range(7)]
    return [tuple(map(statistics.median_low, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def show(what, own, other):
    figures = "  ".join(f"{wall:6.2f} s {cpu:6.2f} cpu {peak:5.0f} MB" for wall, cpu, peak, _ in (own, other))
    print(f"{what:48} {figures}  {own[0] / other[0]:4.2f}x {own[1] / other[1]:4.2f}x cpu", flush=True)


def against_libraries(rows):
    for what, name, count, write, peer in (
        ("JSON Lines, pyarrow.json", "s.jsonl", rows, partial(copied, more=NESTED), ARROW),
        ("JSON Lines with an array, pyarrow.json", "s.jsonl", rows, partial(copied, more=WITH_ARRAY), ARROW),
        (
            "JSON, msgspec and pyarrow",
            "s.json",
            rows,
            partial(copied, more=NESTED, options="(ARRAY)"),
            MSGSPEC,
        ),
        ("Excel, openpyxl", "s.xlsx", rows // 20, workbook, OPENPYXL),
    ):
        with folder() as home:
            write(home / name, count)
            project(home, "--file", home / name)
            python = (sys.executable, "-c")
            own, other = medians(
                (*python, AS_THE_COMMAND + READ, home), (*python, AS_THE_COMMAND + peer, home / name)
            )
            assert own[3] == other[3] == f"{count}\n"
            show(f"{what}, {count:,}", own, other)


def files(home, name, count, rows):
    (home / "in").mkdir()
    for number in range(count):
        copied(home / "in" / f"{number}{name}", rows, first=number * rows)
    return "--file", home / "in"


def iceberg(home, rows):
    catalog = SqlCatalog("lake", uri=(uri := f"sqlite:///{home}/lake.db"), warehouse=f"file://{home}")
    catalog.create_namespace("ns")
    copied(home / "s.parquet", rows)
    table = parquet.read_table(home / "s.parquet")
    catalog.create_table("ns.s", table.schema).append(table)
    return "--iceberg", "ns.s", "--iceberg-uri", uri


def loaded(home, discovery):
    project(home, *discovery)
    timed(HOPCAT, "-C", home, "model", "generate")
    timed(*(update := (HOPCAT, "-C", home, "update")))
    return update


def unchanged(rows):
    with folder() as small:
        ten_rows = loaded(small, files(small, ".csv", 1, 10))
        for what, write in (
            (f"one CSV file, {rows:,}", lambda home: files(home, ".csv", 1, rows)),
            (f"one JSON Lines file, {rows:,}", lambda home: files(home, ".jsonl", 1, rows)),
            ("2,000 Parquet files", lambda home: files(home, ".parquet", 2000, 10)),
            (f"an Iceberg table, {rows:,}", lambda home: iceberg(home, rows)),
        ):
            with folder() as home:
                show(f"unchanged: {what}", *medians(loaded(home, write(home)), ten_rows))


def main():
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
    print(f"{'':48} {'hopcat':^28}  {'the library, or ten rows':^28}")
    against_libraries(rows)
    unchanged(rows)


if __name__ == "__main__":
    main()
