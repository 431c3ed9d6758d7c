"""What key prefixes, the further table kinds, indexes, grants and comments cost a load.

Each feature is timed against the same load without it. From day 0 to day 1, one order in 20 gets another
status, and 1% are new.
"""

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import closing

from benchmarks import shop
from benchmarks.loads import deliver, deliver_files, project, settle
from benchmarks.measure import HOPCAT, connection, database, folder, timed
from benchmarks.wide import LAYERS

ORDERS = """
hubs: {hub_order: {key: order_id, sources: orders, %s}}
satellites: {sat_order: {parent: hub_order, source: orders, track_status: true, %s}}
"""
STEPS = """
hubs: {hub_order: {key: order_id, sources: orders}, hub_step: {key: status, sources: orders}}
links: {lnk_order_step: {hubs: [hub_order, hub_step], sources: orders, %s}}
"""
CUSTOMERS = "hubs: {hub_customer: {key: customer_id, sources: customer}}\n"
SALE = "hubs: hub_customer, source: orders, attributes: [ordered_at, quantity, amount]"
LINK_AND_SATELLITE = """
links: {lnk_sale: {hubs: hub_customer, dependent_keys: order_id, sources: orders}}
satellites: {sat_sale: {parent: lnk_sale, source: orders, attributes: [ordered_at, quantity, amount]}}
"""
TWO_PARTS = """
hubs: {hub_order: {key: order_id, sources: orders}}
satellites:
  sat_state: {parent: hub_order, source: orders, attributes: status, track_status: true}
  sat_sum: {parent: hub_order, source: orders, attributes: amount, track_status: true}
"""
HISTORY = "scd2: {history: {satellites: [sat_state, sat_sum], status: [sts_state, sts_sum], ends: %s}}"
DESCRIBED = ", ".join(f"{name}: The {name} of an order" for name in shop.ATTRIBUTES["orders"])
PLAIN = ORDERS % ("", "")
STAR = shop.VAULT, LAYERS["bv.yaml"], LAYERS["dm.yaml"]
FEATURES = {  # without and with, each as the models of one or more layers
    "key prefixes": ((PLAIN,), (ORDERS % ("key_prefixes: {orders: shop}", ""),)),
    "effectivity": ((STEPS % "",), (STEPS % "driving_hub: hub_order",)),
    "transactions": (
        (CUSTOMERS + LINK_AND_SATELLITE,),
        (CUSTOMERS + f"transactions: {{lnk_sale: {{{SALE}}}}}",),
    ),
    "ends: all": ((TWO_PARTS, HISTORY % "first"), (TWO_PARTS, HISTORY % "all")),
    "current view": ((PLAIN,), (PLAIN, "current_views: {order_now: {hub: hub_order}}")),
    "grants, comments": ((PLAIN,), (ORDERS % ("", f"grants: public, descriptions: {{{DESCRIBED}}}"),)),
    "key indexes": ((f"key_indexes: false{shop.VAULT}",), (shop.VAULT,)),
    "key indexes, star": (tuple(f"key_indexes: false{model}" for model in STAR), STAR),
}
SIDES, PHASES = ("without", "with"), ("first", "delta")
ONE_KEY = "SELECT * FROM {0}.hub_order JOIN {0}.sat_order USING (order_hk) WHERE order_id = 7"
LOOKUPS = {
    "key indexes": {side: ONE_KEY.format(f"{side}_") for side in SIDES},
    "current view": {"with": "SELECT * FROM with_.order_now WHERE order_id = 7"},
}


def with_models(home, warehouse, url, *models):
    project(home, warehouse, url)
    files = dict(zip(("data_vault", "business_vault", "dimensional"), models, strict=False))
    for layer, text in files.items():
        (home / f"{layer}.yaml").write_text(text)
    listed, config = ", ".join(f"{layer}: {layer}.yaml" for layer in files), home / "hopcat.yaml"
    config.write_text(config.read_text().replace("data_vault: v.yaml", listed))
    return home


def one_round(engine, feature, orders, seconds):
    with database() as url, folder() as top:
        on_server, homes = engine == "PostgreSQL", {}
        for side, models in zip(SIDES, FEATURES[feature], strict=True):
            warehouse = f"{{url: '{url}', schema: {side}_}}" if on_server else "duckdb:///w.duckdb"
            homes[side] = with_models(top / side, warehouse, url, *models)
        ways = [("--parquet", top / f"{table}.parquet") for table in shop.KEYS]
        ways = [("--connection", "crm", "--schema", "src")] if on_server else ways
        for day, phase in enumerate(PHASES):
            deliver(url, orders, day) if on_server else deliver_files(top, orders, day)
            for side, home in homes.items():
                for way in () if day else ways:
                    key = () if on_server else ("--key", shop.KEYS[way[1].stem])
                    timed(
                        HOPCAT, "-C", home, "catalog", "discover", *way, *key, "--delivery-type=FULL_SNAPSHOT"
                    )
                if on_server:
                    settle(url)
                seconds[side, phase].append(timed(HOPCAT, "-C", home, "update").seconds)
        for side, query in LOOKUPS.get(feature, {}).items() if on_server else ():
            seconds[side, "lookup"].append(lookup(url, query))


def lookup(url, query):
    """The seconds of the second run."""
    with closing(connection(url).connect()) as session:
        assert session.execute(query).fetchall()
        start = time.perf_counter()
        session.execute(query).fetchall()
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument(
        "--engines", nargs="+", choices=["PostgreSQL", "DuckDB"], default=["PostgreSQL", "DuckDB"]
    )
    arguments = parser.parse_args()
    for engine in arguments.engines:
        print(f"\n{engine}, {arguments.orders:,} orders: seconds without and with, and their ratio")
        for feature in arguments.features:
            if feature.startswith("key indexes") and engine == "DuckDB":
                continue
            seconds = defaultdict(list)
            for _ in range(arguments.rounds):
                one_round(engine, feature, arguments.orders, seconds)
            median = {name: statistics.median(runs) for name, runs in seconds.items()}
            cells = []
            for phase in PHASES:
                without, with_ = (median[side, phase] for side in SIDES)
                cells.append(f"{phase} {without:6.2f} {with_:6.2f} {with_ / without:5.2f}x")
            cells += (
                f"one key {s}: {median[s, 'lookup'] * 1000:.1f} ms" for s in SIDES if (s, "lookup") in median
            )
            print(f"{feature:20}{'   '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
