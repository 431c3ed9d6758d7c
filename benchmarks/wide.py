"""Other shapes of work, each at a tenth of its size and in full, through the CLI, Python and Dagster.

Time should grow at most 12 times, and memory not at all. HOPCAT_TEST_POSTGRES and HOPCAT_TEST_MYSQL name
the servers.
"""

import argparse
import sys
from contextlib import ExitStack

import duckdb

from benchmarks import shop
from benchmarks.loads import deliver, deliver_files, project
from benchmarks.measure import HOPCAT, database, folder, sql, timed

PYTHON = """
import sys
from hopcat_core import load_group, open_project
from hopcat_core.wave import update
assert list(update(load_group(open_project(sys.argv[1]))))[-1].passed
"""
INTERFACES = {
    "CLI": lambda home: timed(HOPCAT, "-C", home, "update"),
    "Python": lambda home: timed(sys.executable, "-c", PYTHON, home),
    "Dagster": lambda home: timed(HOPCAT, "-C", home, "run"),
}
ONE_SOURCE = "hubs: {{hub_s: {{key: {}, sources: s}}}}\nsatellites: {{sat_s: {{parent: hub_s, source: s}}}}"
LAYERS = {
    "bv.yaml": """
scd2: {customers: {satellites: sat_customer}, order_versions: {satellites: sat_order}}
pits: {pit: {satellites: sat_customer, start: 2024-01-01, end: 2024-01-07}}
""",
    "dm.yaml": """
dimensions:
  dim_customer:
    {from: customers, key: customer_id, type: 2, effective: valid_from, attributes: [name, street]}
facts:
  sales:
    sql: SELECT o.*, customer_id FROM order_versions o JOIN lnk_order_customer USING (order_hk)
      JOIN hub_customer USING (customer_hk)
    dimensions: dim_customer
    as_of: ordered_at
    degenerate: [order_id, status]
    measures: [quantity, amount]
""",
}


def discover(home, *how):
    timed(HOPCAT, "-C", home, "catalog", "discover", *how)


def from_files(home, size, kind="parquet"):
    """Like every case, it yields once the first delivery is there, and again for the next."""
    for day in range(2):
        deliver_files(home, size, day)
        for table in shop.KEYS:
            if kind == "csv":
                duckdb.sql(f"COPY (FROM '{home}/{table}.parquet') TO '{home}/{table}.csv'")
            if day == 0:
                discover(home, f"--{kind}", home / f"{table}.{kind}")
        yield


def under_a_limit(home, size, stack):
    project(home, "'duckdb:///data/warehouse.duckdb?memory_limit=2GB'")
    return from_files(home, size)


def csv(home, size, stack):
    return from_files(project(home, "duckdb:///data/w.duckdb"), size, "csv")


def one_source(home, key, query):
    (project(home, "duckdb:///data/w.duckdb") / "v.yaml").write_text(ONE_SOURCE.format(key))
    for day in range(2):
        duckdb.sql(f"COPY ({query.format(day=day)}) TO '{home}/s.parquet'")
        if day == 0:
            discover(home, "--parquet", home / "s.parquet")
        yield


def many_columns(home, size, stack):
    columns = ", ".join(
        f"'v' || (i * {n} % 977) AS c{n}" if n % 2 else f"i % {n} AS c{n}" for n in range(2, 200)
    )
    return one_source(
        home, "id", f"SELECT i AS id, (i % 20 = 0)::int * {{day}} AS c1, {columns} FROM range({size}) g (i)"
    )


def text_keys(home, size, stack):
    columns = "'Région ' || i % 40 AS region, md5(i::text) AS code, (i % 20 = 0)::int * {day} AS v"
    return one_source(home, "[region, code]", f"SELECT {columns} FROM range({size}) g (i)")


def small_files(home, size, stack):
    (project(home, "duckdb:///data/w.duckdb") / "v.yaml").write_text(ONE_SOURCE.format("id"))
    (home / "s").mkdir()
    for day in range(2):
        for number in range(0, size, 20 if day else 1):
            rows = "".join(f"{number * 20 + i},day {day}\n" for i in range(20))
            (home / "s" / f"{number}.csv").write_text("id,v\n" + rows)
        if day == 0:
            discover(home, "--csv", home / "s")
        yield


def from_server(home, size, source, warehouse):
    project(home, warehouse, source)
    for day in range(2):
        deliver(source, size, day)
        if day == 0:
            discover(home, "--connection", "crm", "--schema", "src")
        yield


def postgres_to_postgres(home, size, stack):
    return from_server(home, size, stack.enter_context(database()), stack.enter_context(database()))


def postgres_to_duckdb(home, size, stack):
    return from_server(home, size, stack.enter_context(database()), "duckdb:///data/w.duckdb")


def within_duckdb(home, size, stack):
    return from_server(home, size, f"duckdb:///{home}/w.duckdb", f"duckdb:///{home}/w.duckdb")


def mariadb(home, size, stack):
    url = stack.enter_context(database("HOPCAT_TEST_MYSQL"))
    (project(home, "duckdb:///data/w.duckdb", url) / "v.yaml").write_text(ONE_SOURCE.format("id"))
    values = "seq, concat('Customer ', seq), seq % 1000 * 0.25, '2023-01-01' + INTERVAL seq SECOND"
    sql(
        url,
        "CREATE TABLE s (id int PRIMARY KEY, name varchar(40), credit decimal(10,2), seen datetime)",
        f"INSERT INTO s SELECT {values} FROM seq_1_to_{size}",
    )
    discover(home, "--connection", "crm")
    yield
    sql(url, "UPDATE s SET credit = credit + 1 WHERE id % 20 = 0")
    yield


def iceberg(home, size, stack):
    from pyarrow import parquet
    from pyiceberg.catalog.sql import SqlCatalog

    uri = f"sqlite:///{project(home, 'duckdb:///data/w.duckdb')}/lake.sqlite"
    lake = SqlCatalog("lake", uri=uri, warehouse=f"file://{home}/lake")
    lake.create_namespace("n")
    for day in range(2):
        deliver_files(home, size, day)
        for table in shop.KEYS:
            rows = parquet.read_table(home / f"{table}.parquet")
            if day:
                lake.load_table(f"n.{table}").overwrite(rows)
            else:
                lake.create_table(f"n.{table}", rows.schema).append(rows)
                discover(home, "--iceberg", f"n.{table}", "--iceberg-uri", uri)
        yield


def all_layers(days):
    def case(home, size, stack):
        steps = days(home, size, stack)
        next(steps)
        for name, text in LAYERS.items():
            (home / name).write_text(text)
        settings = (home / "hopcat.yaml").read_text()
        lists = "v.yaml, business_vault: bv.yaml, dimensional: dm.yaml"
        (home / "hopcat.yaml").write_text(settings.replace("v.yaml", lists))
        yield
        yield from steps

    return case


def within_postgres(home, size, stack):
    url = stack.enter_context(database())
    return from_server(home, size, url, url)


CASES = {
    "orders under a 2 GB limit": (under_a_limit, 25_000_000),
    "rows of 200 columns": (many_columns, 200_000),
    "composite text keys": (text_keys, 2_000_000),
    "small files": (small_files, 5_000),
    "orders from CSV": (csv, 1_000_000),
    "orders from Iceberg": (iceberg, 1_000_000),
    "rows from MariaDB": (mariadb, 1_000_000),
    "orders from PostgreSQL to DuckDB": (postgres_to_duckdb, 1_000_000),
    "orders from one PostgreSQL to another": (postgres_to_postgres, 500_000),
    "orders within DuckDB": (within_duckdb, 1_000_000),
    "orders to SCD2, PIT and a star, DuckDB": (all_layers(csv), 1_000_000),
    "orders to SCD2, PIT and a star, PostgreSQL": (all_layers(within_postgres), 500_000),
}


def first_and_delta(case, size, interface):
    with folder() as home, ExitStack() as stack:
        return [INTERFACES[interface](home) for _ in case(home, size, stack)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Only the cases with one of these in their name.")
    words = parser.parse_args().words or [""]
    print("Seconds for the first load / the delta. Python and Dagster are timed at a tenth.")
    for name, (case, size) in CASES.items():
        if any(word in name for word in words):
            small = {each: first_and_delta(case, size // 10, each) for each in INTERFACES}
            large = first_and_delta(case, size, "CLI")
            times = {f"{each} tenth": runs for each, runs in small.items()} | {"full": large}
            cells = (f"{each} {a.seconds:.1f} / {b.seconds:.1f}" for each, (a, b) in times.items())
            growth = " / ".join(
                f"{a.seconds / b.seconds:.1f}x" for a, b in zip(large, small["CLI"], strict=True)
            )
            memory = " → ".join(
                f"{max(each.megabytes for each in runs):.0f}" for runs in (small["CLI"], large)
            )
            print(f"{size:,} {name}: {', '.join(cells)}; growth {growth}; {memory} MB", flush=True)


if __name__ == "__main__":
    main()
