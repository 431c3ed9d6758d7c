"""Loads against dbt with AutomateDV and against hand-written SQL, each as a whole process.

HOPCAT_TEST_POSTGRES names the server. For the peer, HOPCAT_BENCH_DBT names the `dbt` of an environment with
dbt-core 1.11 and dbt-postgres, and HOPCAT_BENCH_PACKAGES a folder that holds `automate_dv` and `dbt_utils`.
"""

import argparse
import os
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import duckdb

from benchmarks import shop
from benchmarks.measure import HOPCAT, connection, database, folder, sql, timed

BY_HAND = Path(__file__).with_name("by_hand.py")
PHASES = {"first": 0, "delta": 1, "no change": 1}
"""Each with the day of its snapshot."""
OURS = {"update_": ("update", ""), "bare": ("update", "key_indexes: false\n"), "run_": ("run", "")}
"""By schema, the command and what its model adds. Neither peer makes an index, so one of ours makes none."""
NAMES = {
    "dbt": "AutomateDV",
    "hand": "hand SQL",
    "update_": "hopcat update",
    "bare": "  no indexes",
    "run_": "hopcat run",
}


def project(home, warehouse, crm=""):
    home.mkdir(exist_ok=True)
    connections = f"{{warehouse: {warehouse}, crm: '{crm}'}}"
    (home / "hopcat.yaml").write_text(
        f"name: shop\nconnections: {connections}\ngroups: {{all: {{data_vault: v.yaml}}}}"
    )
    (home / "v.yaml").write_text(shop.VAULT)
    return home


def deliver(url, orders, day, **options):
    """Replaces every row, as a nightly copy of a source would."""
    for table, query in shop.snapshots(orders, day, **options).items():
        sql(
            url,
            "CREATE SCHEMA IF NOT EXISTS src",
            f"DROP TABLE IF EXISTS src.{table}",
            f"CREATE TABLE src.{table} AS {query}",
            f"ALTER TABLE src.{table} ADD PRIMARY KEY ({shop.KEYS[table]})",
        )


def deliver_files(home, orders, day, **options):
    for table, query in shop.snapshots(orders, day, **options).items():
        duckdb.sql(f"COPY ({query}) TO '{home}/{table}.parquet'")


def settle(url):
    """So that no loader pays for the vacuum or checkpoint that another one caused."""
    sql(url, "VACUUM ANALYZE", "CHECKPOINT")


def peer(home, url):
    if not (dbt := os.environ.get("HOPCAT_BENCH_DBT")):
        print("The peer is left out: set HOPCAT_BENCH_DBT and HOPCAT_BENCH_PACKAGES.")
        return {}
    own = shutil.copytree(Path(__file__).with_name("dbt_peer"), home / "dbt")
    shutil.copytree(os.environ["HOPCAT_BENCH_PACKAGES"], own / "dbt_packages")
    server = connection(url)
    env = {"PGHOST": server.host, "PGPORT": str(server.port or 5432), "PGUSER": server.user}
    env |= {"PGPASSWORD": server.password, "PGDATABASE": server.database, "DO_NOT_TRACK": "1"}
    where = ("--project-dir", own, "--profiles-dir", own)
    timed(dbt, "parse", *where, env=env)  # so that every timed run finds its parse cache
    return {"dbt": lambda first: timed(dbt, "run", *where, env=env)}


def report(title, timings, baseline):
    """Medians, and how many times as long each loader takes as `baseline`."""
    print(f"\n{title}\n{'':15}" + "".join(f"{phase:>26}" for phase in PHASES))
    medians = {name: statistics.median(each.seconds for each in runs) for name, runs in timings.items()}
    for loader in dict.fromkeys(name for name, _ in timings):
        cells = (
            f"{medians[loader, phase]:8.2f} s {medians[loader, phase] / medians[baseline, phase]:5.2f}x "
            f"{max(each.megabytes for each in timings[loader, phase]):5.0f} MB"
            for phase in PHASES
        )
        print(f"{loader:15}{''.join(cells)}", flush=True)


def on_postgres(orders, rounds):
    timings = defaultdict(list)
    with database() as url, folder() as home:
        deliver(url, 100, 0)
        loaders = peer(home, url) | {
            "hand": lambda first: timed(sys.executable, BY_HAND, "first" if first else "later", url)
        }
        for name, (command, settings) in OURS.items():
            own = project(home / name, f"{{url: '{url}', schema: {name}}}", url)
            (own / "v.yaml").write_text(settings + shop.VAULT)
            timed(HOPCAT, "-C", own, "catalog", "discover", "--connection", "crm", "--schema", "src")
            loaders[name] = lambda first, own=own, command=command: timed(HOPCAT, "-C", own, command)
            loaders[name](True)  # creates OPS and Dagster's history, which outlive a warehouse
        for _ in range(rounds):
            sql(url, *(f"DROP SCHEMA IF EXISTS {name} CASCADE; CREATE SCHEMA {name}" for name in loaders))
            for phase, day in PHASES.items():
                deliver(url, orders, day)
                for name, load in loaders.items():
                    settle(url)
                    timings[NAMES[name], phase].append(load(phase == "first"))
            contents = {name: sorted(sql(url, shop.content(name))) for name in loaders}
            assert len(set(map(str, contents.values()))) == 1, contents
    report(f"PostgreSQL, {orders:,} orders", timings, "hopcat update")


def on_duckdb(orders, rounds):
    timings = defaultdict(list)
    for _ in range(rounds):
        with folder() as home:
            project(home, "duckdb:///ours.duckdb")
            deliver_files(home, 100, 0)
            for table in shop.KEYS:
                timed(HOPCAT, "-C", home, "catalog", "discover", "--parquet", home / f"{table}.parquet")
            for phase, day in PHASES.items():
                deliver_files(home, orders, day)
                step = "first" if phase == "first" else "later"
                timings["hand SQL", phase].append(
                    timed(sys.executable, BY_HAND, step, home / "theirs.duckdb", home)
                )
                timings["hopcat update", phase].append(timed(HOPCAT, "-C", home, "update"))
            ours, theirs = (f"duckdb:///{home}/{name}.duckdb" for name in ("ours", "theirs"))
            assert sorted(sql(ours, shop.content("main"))) == sorted(sql(theirs, shop.content("hand")))
    report(f"DuckDB from Parquet, {orders:,} orders", timings, "hand SQL")


def with_history(orders, rounds):
    """The delta after every row has changed on nine days, against the delta after one load."""
    with database() as url, folder() as home:
        for engine in ("PostgreSQL", "DuckDB"):
            on_server = engine == "PostgreSQL"
            homes = {}
            for versions in (1, 10):
                warehouse = (
                    f"{{url: '{url}', schema: v{versions}}}" if on_server else f"duckdb:///v{versions}.duckdb"
                )
                homes[versions] = project(home / f"{engine}{versions}", warehouse, url)

            def day(number, changed, on_server=on_server):
                queries = {"orders": orders, "day": number, "changed": changed}
                deliver(url, **queries) if on_server else deliver_files(home, **queries)

            day(0, 1)
            for own in homes.values():
                ways = (
                    [("--connection", "crm", "--schema", "src")]
                    if on_server
                    else [("--parquet", home / f"{t}.parquet") for t in shop.KEYS]
                )
                for way in ways:
                    timed(HOPCAT, "-C", own, "catalog", "discover", *way)
            for number in range(1, 10):
                day(-number, 1)
                timed(HOPCAT, "-C", homes[10], "update")
            seconds = defaultdict(list)
            for number in range(rounds + 1):
                day(number, 20)
                for versions, own in homes.items():
                    settle(url)
                    seconds[versions].append(timed(HOPCAT, "-C", own, "update").seconds)
            one, ten = (statistics.median(each[1:]) for each in seconds.values())
            print(
                f"\n{engine}, delta at ten versions: {ten:.2f} s, {ten / one:.2f}x that at one ({one:.2f} s)"
            )


def main():
    parts = {
        "postgres": (on_postgres, 500_000),
        "duckdb": (on_duckdb, 5_000_000),
        "history": (with_history, 500_000),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--orders", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        run, orders = parts[name]
        run(arguments.orders or orders, arguments.rounds)


if __name__ == "__main__":
    main()
