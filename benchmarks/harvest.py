"""`hopcat harvest` of 2,000 PostgreSQL tables against the peers, each as a whole process.

HOPCAT_TEST_POSTGRES names the server. HOPCAT_BENCH_SODA may name a Python that has soda-postgres.
The targets are twice the speed of SQLAlchemy's bulk reflection, which only reads, and
15 times that of Soda Core.
"""

import argparse
import os
import statistics
import sys

import yaml
from psycopg.conninfo import conninfo_to_dict

from benchmarks.latency import delayed
from benchmarks.measure import HOPCAT, database, folder, sql, timed
from hopcat_core import open_project
from hopcat_core.harvest import HarvestOptions, harvest, without_models

TYPES = ["character varying(50)", "numeric(10,2)", "timestamp without time zone", "boolean", "text", "bigint"]
COLUMNS = {"id": "integer", "parent_id": "integer"} | {f"column_{i}": TYPES[i % 6] for i in range(18)}
REFLECTION = """
import sys, sqlalchemy
with sqlalchemy.create_engine(sys.argv[1].replace("://", "+psycopg://", 1)).connect() as connection:
    inspector = sqlalchemy.inspect(connection)
    assert {len(columns) for columns in inspector.get_multi_columns().values()} == {20}
    inspector.get_multi_pk_constraint(), inspector.get_multi_foreign_keys()
"""
SODA = """
import pathlib, sys
from soda_core.common.yaml import ContractYamlSource, DataSourceYamlSource
from soda_core.contracts.contract_verification import ContractVerificationSession
folder = pathlib.Path(sys.argv[1])
contracts = [ContractYamlSource.from_file_path(str(path)) for path in folder.glob("t_*.yml")]
source = DataSourceYamlSource.from_file_path(str(folder / "source.yml"))
result = ContractVerificationSession.execute(contracts, data_source_yaml_sources=[source])
assert result.number_of_checks_passed == len(contracts), result.get_errors_str()
"""


def create_tables(url, tables):
    """Each has 20 columns, a primary key, and a foreign key to the table before it."""
    columns = ", ".join(f"{column} {type_}" for column, type_ in COLUMNS.items())
    keys = "PRIMARY KEY (id), FOREIGN KEY (parent_id) REFERENCES t_{}"
    creates = (f"CREATE TABLE t_{i} ({columns}, {keys.format(max(i - 1, 0))})" for i in range(tables))
    sql(url, "SET synchronous_commit = off", *creates, "ANALYZE")


def write_soda(home, url, tables):
    """A schema check of each table's names and types."""
    home.mkdir()
    settings = {"password": "unused"} | conninfo_to_dict(url)
    name = settings["database"] = settings.pop("dbname")
    (home / "source.yml").write_text(yaml.dump({"type": "postgres", "name": "crm", "connection": settings}))
    columns = [{"name": column, "data_type": type_.partition("(")[0]} for column, type_ in COLUMNS.items()]
    body = yaml.dump({"columns": columns, "checks": [{"schema": None}]})
    for i in range(tables):
        (home / f"t_{i}.yml").write_text(f"dataset: crm/{name}/public/t_{i}\n{body}")


def project(home, url, *tables):
    home.mkdir()
    (home / "hopcat.yaml").write_text("name: bench\nconnections: {crm: '${CRM}'}")
    (home / ".env").write_text(f"CRM={url}")
    timed(HOPCAT, "-C", home, "catalog", "discover", "--connection", "crm", *tables)
    return home


def against_peers(home, url, tables, rounds):
    def ours(**env):
        done = timed(HOPCAT, "-C", home, "harvest", "--all", env=env)
        assert f"SUCCESS: {tables:,} sources, 0 changed" in done.output, done.output
        return done.seconds

    def stored():
        return sum(file.stat().st_size for file in (home / "data").glob("ops.sqlite*"))

    ours()
    before = stored()
    times = {"hopcat harvest": [], "the same at 20 ms": [], "SQLAlchemy, reading alone": []}
    with delayed(url, 0.02) as slow:
        for _ in range(rounds):
            taken = ours(), ours(CRM=slow), timed(sys.executable, "-c", REFLECTION, url).seconds
            for each, seconds in zip(times.values(), taken, strict=True):
                each.append(seconds)
    if soda := os.environ.get("HOPCAT_BENCH_SODA"):
        write_soda(home / "soda", url, tables)
        quiet = {"SODA_CORE_TELEMETRY_ENABLED": "false"}
        times["Soda Core, one run"] = [timed(soda, "-c", SODA, home / "soda", env=quiet).seconds]
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name:26} {seconds:6.2f} s  {seconds / medians['hopcat harvest']:5.2f}x", flush=True)
    print(f"An unchanged harvest stores {(stored() - before) / (2 * rounds) / 2**20:.3f} MB.")


def after_many_harvests(home):
    """Of 20 sources."""
    commands = ("history", "history show", "history timeline t_1", "harvest --all")
    models, times = without_models(open_project(home)), []
    for count in (10, 990):
        for _ in range(count):
            harvest(models, HarvestOptions(all_sources=True))
        times.append(
            [min(timed(HOPCAT, "-C", home, *each.split()).seconds for _ in range(3)) for each in commands]
        )
    for name, few, many in zip(commands, *times, strict=True):
        print(f"{name:26} {many:6.2f} s after 1,000 harvests, {many / few:.1f}x that after 10")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with database() as url, folder() as home:
        create_tables(url, arguments.tables)
        against_peers(project(home / "all", url), url, arguments.tables, arguments.rounds)
        after_many_harvests(project(home / "few", url, "--table", "t_?", "--table", "t_1?"))


if __name__ == "__main__":
    main()
