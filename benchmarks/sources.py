"""From a source into DuckDB, beside dlt. Each load is a whole process, and the loaders take turns.

hopcat loads a hub, a satellite and a status table for each source table. dlt only copies it: with `merge` on
a cursor, which misses deletions, or in full. HOPCAT_TEST_POSTGRES and HOPCAT_TEST_MYSQL name the servers.
HOPCAT_BENCH_DLT names the `python` of an environment that has `dlt[duckdb,parquet]`, connectorx, pandas,
sqlalchemy, psycopg2-binary and pymysql.
"""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import duckdb
import yaml

from benchmarks.latency import delayed
from benchmarks.measure import HOPCAT, database, folder, sql, timed

PEER = Path(__file__).with_name("dlt_peer.py")
SERVERS = {"postgresql": "HOPCAT_TEST_POSTGRES", "mariadb": "HOPCAT_TEST_MYSQL"}
KEYS = {
    "integer": {"id": ("bigint", "i")},
    "text": {"id": ("varchar(32)", "md5(concat(i, ''))")},
    "composite": {"id": ("bigint", "floor(i / 4)"), "line": ("integer", "i % 4")},
}
ATTRIBUTES = {
    "serial": ("bigint", "i"),
    "customer_id": ("integer", "1 + i * 7919 % 1000000"),
    "status": ("varchar(12)", "concat('step ', i % 5)"),
    "channel": ("varchar(10)", "concat('C', i % 4)"),
    "quantity": ("integer", "1 + i % 9"),
    "amount": ("decimal(10,2)", "i % 50000 * 0.05"),
    "note": ("varchar(60)", "CASE WHEN i % 3 = 0 THEN concat('Leave at door ', i % 1000) END"),
}
FULL_READS = ("hopcat --full-read", "dlt, full copy")
"""Their time does not depend on the changes, so they run once in each phase."""
LOADERS = ("hopcat", "hopcat, cursor", "dlt, cursor", *FULL_READS)


class Phase(NamedTuple):
    name: str
    every: int = 0
    """One row in so many is updated."""
    deletes: bool = False
    """As many again are deleted."""
    is_repeated: bool = False


FIRST, UNCHANGED = Phase("first load"), Phase("no change", is_repeated=True)
DELTA = Phase("0.1% changed", 1000, is_repeated=True)
DELETIONS = Phase("0.1% changed, 0.1% deleted", 1000, deletes=True, is_repeated=True)
LARGE_DELTAS = (Phase("1% changed", 100), Phase("20% changed", 5))
EVERY_PHASE = (FIRST, DELTA, UNCHANGED, DELETIONS, *LARGE_DELTAS)


@dataclass(frozen=True)
class Case:
    server: str
    rows: int
    """Of each table."""
    key: str = "integer"
    tables: int = 1
    round_trip: float = 0
    loaders: tuple[str, ...] = ("hopcat", "hopcat --full-read", "dlt, cursor")
    phases: tuple[Phase, ...] = EVERY_PHASE


def cases():
    found = {}
    for server, rows in (("postgresql", 5_000_000), ("mariadb", 2_000_000)):
        found[server] = Case(server, rows, loaders=LOADERS)
        for key in ("text", "composite"):
            found[f"{server}-{key}"] = Case(server, 1_000_000, key)
        once = (FIRST, DELTA._replace(is_repeated=False), UNCHANGED._replace(is_repeated=False))
        small = found[f"{server}-small"] = Case(server, 1000, tables=200, phases=once)
        found[f"{server}-far"] = Case(server, 1_000_000, round_trip=0.02, phases=once)
        found[f"{server}-small-far"] = replace(small, tables=50, round_trip=0.02)
    return found


class Source:
    """Tables of orders with an indexed `updated_at`, and how many rows have been changed in them."""

    def __init__(self, url, case):
        self.url, self.case = url, case
        self.names = [f"orders_{number}" for number in range(case.tables)]
        self.updated = self.deleted = self._changes = 0
        on_postgres = case.server == "postgresql"
        self._later = "{} + ({}) * INTERVAL '1 second'" if on_postgres else "{} + INTERVAL ({}) SECOND"
        stamp = self._later.format("TIMESTAMP '2020-01-01 00:00:00'", "i")
        columns = KEYS[case.key] | ATTRIBUTES
        columns["updated_at"] = ("timestamp NOT NULL" if on_postgres else "datetime(6) NOT NULL", stamp)
        numbers = (
            f"generate_series(1::bigint, {case.rows}) g (i)"
            if on_postgres
            else f"(SELECT seq AS i FROM seq_1_to_{case.rows}) g"
        )
        declared = ", ".join(f"{name} {type_}" for name, (type_, _) in columns.items())
        values = ", ".join(value for _, value in columns.values())
        order = " ORDER BY 1" if case.key == "text" and not on_postgres else ""  # as InnoDB stores them
        for name in self.names:
            sql(
                url,
                f"CREATE TABLE {name} ({declared}, PRIMARY KEY ({', '.join(KEYS[case.key])}))",
                f"INSERT INTO {name} SELECT {values} FROM {numbers}{order}",
                f"CREATE INDEX {name}_updated_at ON {name} (updated_at)",
            )
        self._settle()

    def change(self, phase):
        """Rows that are spread evenly, and others each time. They are stamped a second apart."""
        self._changes += 1
        chosen = f"serial % {phase.every} = {self._changes % phase.every}"
        gone = f"serial % {phase.every} = {phase.every - self._changes}"
        for name in self.names:
            [(latest,)] = sql(self.url, f"SELECT max(updated_at) FROM {name}")
            stamp = self._later.format(f"TIMESTAMP '{latest}'", f"1 + floor(serial / {phase.every})")
            self.updated += self._count(
                f"UPDATE {name} SET quantity = quantity + 1, updated_at = {stamp}", chosen
            )
            if phase.deletes:
                self.deleted += self._count(f"DELETE FROM {name}", gone)
        self._settle()

    def _count(self, statement, condition):
        statement = f"{statement} WHERE {condition}"
        if self.case.server == "postgresql":
            return sql(self.url, f"WITH done AS ({statement} RETURNING 1) SELECT count(*) FROM done")[0][0]
        return sql(self.url, statement, "SELECT row_count()")[0][0]

    def _settle(self):
        """So that no loader pays for the vacuum or checkpoint that a change caused."""
        if self.case.server == "postgresql":
            sql(self.url, "VACUUM ANALYZE", "CHECKPOINT")

    def bytes_sent(self):
        """By the whole server, where it counts them."""
        is_counted = self.case.server == "mariadb"
        return int(sql(self.url, "SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1]) if is_counted else 0


def project(home, connections, keys):
    """`keys` has the key of each source."""
    home.mkdir()
    config = {
        "name": "shop",
        "connections": {"warehouse": "duckdb:///warehouse.duckdb", **connections},
        "groups": {"all": {"data_vault": "vault.yaml"}},
    }
    vault = {
        "hubs": {f"hub_{name}": {"key": list(key), "sources": [name]} for name, key in keys.items()},
        "satellites": {
            f"sat_{name}": {"parent": f"hub_{name}", "source": name, "track_status": True} for name in keys
        },
    }
    (home / "hopcat.yaml").write_text(yaml.safe_dump(config))
    (home / "vault.yaml").write_text(yaml.safe_dump(vault))


def loader(name, home, url, source):
    """Sets one up, and returns its command."""
    if name.startswith("dlt"):
        home.mkdir()
        mode = "cursor" if "cursor" in name else "full"
        return os.environ["HOPCAT_BENCH_DLT"], PEER, mode, url, home, *source.names
    project(home, {"crm": url}, dict.fromkeys(source.names, KEYS[source.case.key]))
    timed(
        HOPCAT, "-C", home, "catalog", "discover", "--connection", "crm", "--delivery-type", "FULL_SNAPSHOT"
    )
    for table in source.names if "cursor" in name else ():
        timed(HOPCAT, "-C", home, "catalog", "set", table, "--cursor", "updated_at")
    return HOPCAT, "-C", home, "update", *(["--full-read"] if name in FULL_READS else [])


def check(name, home, source):
    """That a loader has the source's latest values, and that hopcat has each version and deletion."""

    def total(url, query):
        return sum(rows[0][0] for rows in (sql(url, query.format(table)) for table in source.names))

    warehouse, loaded = f"duckdb:///{home}/warehouse.duckdb", source.case.rows * source.case.tables
    latest = [sql(source.url, f"SELECT max(updated_at) FROM {source.names[-1]}")[0][0]]
    copy = f"copied.{source.names[-1]}" if name.startswith("dlt") else f"sat_{source.names[-1]}"
    assert sql(warehouse, f"SELECT CAST(max(updated_at) AS timestamp) FROM {copy}") == [tuple(latest)], name
    if name == "hopcat":
        assert total(warehouse, "SELECT count(*) FROM sat_{}") == loaded + source.updated
        assert (
            total(warehouse, "SELECT count(*) FROM sts_{} WHERE record_status = 'DELETED'") == source.deleted
        )


def report(phase, timings, sent):
    """Medians, and how many times as long each loader takes as the first."""
    print(f"  {phase}")
    medians = {name: statistics.median(run.seconds for run in runs) for name, runs in timings.items()}
    for name, runs in timings.items():
        ratio, peak = medians[name] / next(iter(medians.values())), max(run.megabytes for run in runs)
        traffic = f" {sent[name] / 2**20:8.1f} MB sent" if sent.get(name) else ""
        print(f"    {name:20}{medians[name]:7.2f} s {ratio:6.2f}x {peak:6.0f} MB{traffic}", flush=True)


def from_database(case, rounds, chosen):
    names = [name for name in case.loaders if name in chosen]
    with database(SERVERS[case.server]) as url, folder() as home, ExitStack() as stack:
        source = Source(url, case)
        reached = stack.enter_context(delayed(url, case.round_trip)) if case.round_trip else url
        homes = {name: home / str(number) for number, name in enumerate(names)}
        commands = {name: loader(name, homes[name], reached, source) for name in names}
        for phase in case.phases:
            timings, sent = defaultdict(list), {}
            last = rounds - 1 if phase.is_repeated else 0
            for round_ in range(last + 1):
                if phase.every:
                    source.change(phase)
                for name in (name for name in names if round_ == last or name not in FULL_READS):
                    before = source.bytes_sent()
                    timings[name].append(timed(*commands[name]))
                    sent[name] = source.bytes_sent() - before
            report(phase.name, {name: timings[name] for name in names}, sent)
        for name in names:
            check(name, homes[name], source)


def from_files(rows, rounds):
    """A load that finds its Parquet file or Iceberg snapshot unchanged, against a first load of ten rows."""
    from pyiceberg.catalog.sql import SqlCatalog

    values = ", ".join(f"CAST({value} AS {type_}) AS {name}" for name, (type_, value) in ATTRIBUTES.items())

    def prepared(home, kind, count):
        project(home, {}, {"orders": ["serial"]})
        table = duckdb.sql(f"SELECT {values} FROM generate_series(1, {count}) g (i)")
        if kind == "Parquet":
            table.write_parquet(str(home / "orders.parquet"))
            where = ("--parquet", "orders.parquet")
        else:
            lake, table = (
                SqlCatalog("lake", uri=f"sqlite:///{home}/lake.db", warehouse=str(home)),
                table.to_arrow_table(),
            )
            lake.create_namespace("shop")
            lake.create_table("shop.orders", table.schema).append(table)
            where = ("--iceberg", "shop.orders", "--iceberg-uri", f"sqlite:///{home}/lake.db")
        timed(HOPCAT, "-C", home, "catalog", "discover", *where, "--delivery-type", "FULL_SNAPSHOT")
        return HOPCAT, "-C", home, "update"

    for kind in ("Parquet", "Iceberg"):
        with folder() as home:
            large, timings = prepared(home / "large", kind, rows), defaultdict(list)
            timed(*large)
            for round_ in range(rounds):
                timings["ten rows"].append(timed(*prepared(home / str(round_), kind, 10)))
                timings["unchanged"].append(timed(*large))
            report(kind, timings, {})


def main():
    known = cases()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(known)}, files; by default all")
    parser.add_argument(
        "--scale", type=float, default=1, help="of the rows, or of the number of small tables"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--loader", action="append", choices=LOADERS, help="repeatable; by default all")
    parser.add_argument("--no-large-deltas", action="store_true", help="leave out 1%% and 20%% changed")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*known, "files"}:
        sys.exit(f"There is no case {', '.join(unknown)}. --help lists them.")
    chosen = arguments.loader or LOADERS
    if not os.environ.get("HOPCAT_BENCH_DLT"):
        print("The peer is left out: set HOPCAT_BENCH_DLT.")
        chosen = [name for name in chosen if not name.startswith("dlt")]
    for name in arguments.cases or [*known, "files"]:
        if name == "files":
            rows = round(5_000_000 * arguments.scale)
            print(f"\nfiles: {rows:,} rows", flush=True)
            from_files(rows, arguments.rounds)
            continue
        size = "tables" if known[name].tables > 1 else "rows"
        case = replace(known[name], **{size: max(1, round(getattr(known[name], size) * arguments.scale))})
        if arguments.no_large_deltas:
            case = replace(case, phases=tuple(phase for phase in case.phases if phase not in LARGE_DELTAS))
        far = f", {case.round_trip * 1000:.0f} ms away" if case.round_trip else ""
        print(f"\n{name}: {case.tables} × {case.rows:,} rows, {case.key} key{far}", flush=True)
        from_database(case, arguments.rounds, chosen)


if __name__ == "__main__":
    main()
