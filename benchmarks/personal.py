"""Derived fields, a row filter and an erasure, each against the plain load of the same customers."""

import argparse
from contextlib import nullcontext

from benchmarks.measure import HOPCAT, database, folder, sql, timed

PEOPLE = """SELECT n AS id, 'First' || n AS first_name, 'Last' || n AS last_name,
    'user' || n || '@example.com' AS email, 'City ' || n % 500 AS city, n % 4 AS region
    FROM generate_series(1, {}) AS numbers (n)"""
VAULT = """
hubs: {hub_customer: {key: id, sources: customer}}
satellites: {sat_customer: {parent: hub_customer, source: customer, attributes: [%s], track_status: true}}
"""
STORED = "first_name, last_name, email, city"
DERIVED = {"name": "first_name || ' ' || last_name", "domain": "upper(split_part(email, '@', 2))"}
MARKS = ("--field", "first_name", "--field", "last_name", "--field", "email", "--personal")
WAYS = {
    "plain": (STORED, []),
    "two derived fields": (
        "name, domain, email, city",
        [("--field", name, "--expression", text) for name, text in DERIVED.items()],
    ),
    "a filter that keeps 3 in 4": (STORED, [("--where", "region > 0")]),
    "three personal fields": (STORED, [MARKS]),
}


def hopcat(home, *words):
    return timed(HOPCAT, "-C", home, *words).seconds


def project(home, source, warehouse, way):
    attributes, settings = WAYS[way]
    home.mkdir()
    connections = f"{{crm: '{source}', warehouse: {warehouse}}}"
    (home / "hopcat.yaml").write_text(
        f"name: b\nconnections: {connections}\ngroups: {{g: {{data_vault: v.yaml}}}}"
    )
    (home / "v.yaml").write_text(VAULT % attributes)
    hopcat(home, "catalog", "discover", "--connection", "crm", "--delivery-type", "FULL_SNAPSHOT")
    for options in settings:
        hopcat(home, "catalog", "set", "customer", *options)
    return home


def measure(engine, rows):
    """PostgreSQL reads its source in place. DuckDB copies it out of a file of its own."""
    with folder() as top, database() if engine == "PostgreSQL" else nullcontext() as server:
        source = server or f"duckdb:///{top}/crm.duckdb"
        sql(
            source,
            f"CREATE TABLE customer AS {PEOPLE.format(rows)}",
            "ALTER TABLE customer ADD PRIMARY KEY (id)",
        )
        homes = {
            way: project(
                top / f"p{at}",
                source,
                f"{{url: '{server}', schema: w{at}}}" if server else "duckdb:///w.duckdb",
                way,
            )
            for at, way in enumerate(WAYS)
        }
        first = {way: hopcat(home, "update") for way, home in homes.items()}
        plain, marked = homes["plain"], homes["three personal fields"]
        lines = [(f"first load, {way}", seconds, first["plain"]) for way, seconds in first.items()]
        for keys in ([7], range(1000, min(rows, 2000))):
            erased = hopcat(marked, "erase", "hub_customer", *keys, "--yes")
            lines.append((f"erase {len(keys):,} of the keys", erased, first["plain"]))
        sql(source, "UPDATE customer SET city = 'Oslo' WHERE id % 100 = 0")
        for what, options in (("1% changed", ()), ("a full read", ("--full-read",))):
            before, after = (hopcat(home, "update", *options) for home in (plain, marked))
            lines += [(f"{what}, plain", before, before), (f"{what}, after the erasures", after, before)]
    print(f"\n{engine}, {rows:,} rows")
    for what, seconds, base in lines:
        print(f"{what:42} {seconds:6.2f} s  {seconds / base:.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    for engine in ("DuckDB", "PostgreSQL"):
        measure(engine, rows)


if __name__ == "__main__":
    main()
