"""What the journal costs a load, and how long `undo` takes, from the vault on to a star."""

import argparse
import statistics
from collections import defaultdict

from benchmarks import shop
from benchmarks.loads import deliver, deliver_files, project, settle
from benchmarks.measure import HOPCAT, database, folder, timed
from benchmarks.wide import LAYERS

SETTINGS = {"on": "", "off": "\nkeep_undo: {days: 0, loads: 0}"}
MODELS = "data_vault: v.yaml, business_vault: bv.yaml, dimensional: dm.yaml"


def star(home, warehouse, url, settings):
    project(home, warehouse, url)
    config = (home / "hopcat.yaml").read_text().replace("data_vault: v.yaml", MODELS)
    (home / "hopcat.yaml").write_text(config + settings)
    for name, text in LAYERS.items():
        (home / name).write_text(text)
    return home


def one_round(engine, orders, seconds):
    with database() as url, folder() as top:
        on_server = engine == "PostgreSQL"
        homes = {
            name: star(
                top / name,
                f"{{url: '{url}', schema: {name}_}}" if on_server else "duckdb:///w.duckdb",
                url,
                text,
            )
            for name, text in SETTINGS.items()
        }
        ways = [("--parquet", top / f"{table}.parquet") for table in shop.KEYS]
        for day, phase in enumerate(("first", "delta")):
            deliver(url, orders, day) if on_server else deliver_files(top, orders, day)
            for name, home in homes.items():
                for way in (
                    ([("--connection", "crm", "--schema", "src")] if on_server else ways) if day == 0 else ()
                ):
                    timed(HOPCAT, "-C", home, "catalog", "discover", *way)
                settle(url)
                seconds[name, phase].append(timed(HOPCAT, "-C", home, "update").seconds)
        settle(url)
        seconds["undo"].append(timed(HOPCAT, "-C", homes["on"], "undo", "--yes").seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for engine in ("PostgreSQL", "DuckDB"):
        seconds = defaultdict(list)
        for _ in range(arguments.rounds):
            one_round(engine, arguments.orders, seconds)
        median = {name: statistics.median(runs) for name, runs in seconds.items()}
        print(f"\n{engine}, {arguments.orders:,} orders")
        for phase in ("first", "delta"):
            on, off = median["on", phase], median["off", phase]
            print(f"{phase:6} {on:6.2f} s with the journal, {off:6.2f} s without: {on / off:.2f}x")
        print(
            f"undo   {median['undo']:6.2f} s, {median['undo'] / median['on', 'delta']:.2f}x the delta",
            flush=True,
        )


if __name__ == "__main__":
    main()
