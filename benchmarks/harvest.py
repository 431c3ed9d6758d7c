"""`hopcat harvest` of 2,000 PostgreSQL tables against the peers, each as a whole process.

HOPCAT_TEST_POSTGRES names the server. HOPCAT_BENCH_SODA may name a Python that has soda-postgres.
The targets are twice the speed of the Inspector's reading alone, and 15 times that of Soda Core.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import yaml
from psycopg.conninfo import conninfo_to_dict

from hopcat_core import open_project
from hopcat_core.definitions import discover_tables

TYPES = ["character varying(50)", "numeric(10,2)", "timestamp without time zone", "boolean", "text", "bigint"]
COLUMNS = {"id": "integer", "parent_id": "integer"} | {f"column_{i}": TYPES[i % 6] for i in range(18)}
INSPECTOR = """
import sys, time, sqlalchemy
with sqlalchemy.create_engine(sys.argv[1].replace("://", "+psycopg://", 1)).connect() as connection:
    inspector = sqlalchemy.inspect(connection)
    start = time.perf_counter()
    for table in inspector.get_table_names():
        assert len(inspector.get_columns(table)) == 20
        inspector.get_pk_constraint(table), inspector.get_foreign_keys(table)
    print(time.perf_counter() - start)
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


@contextmanager
def database(tables: int) -> Iterator[str]:
    """Each table has 20 columns, a primary key, and a foreign key to the table before it."""
    server, name = os.environ["HOPCAT_TEST_POSTGRES"], f"hopcat_bench_{uuid.uuid4().hex[:8]}"
    url = f"{server.rpartition('/')[0]}/{name}"
    columns = ", ".join(f"{column} {type_}" for column, type_ in COLUMNS.items())
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            with psycopg.connect(url, autocommit=True, options="-csynchronous_commit=off") as session:
                for start in range(0, tables, 100):
                    with session.transaction():
                        for i in range(start, min(start + 100, tables)):
                            keys = f"PRIMARY KEY (id), FOREIGN KEY (parent_id) REFERENCES t_{max(i - 1, 0)}"
                            session.execute(f"CREATE TABLE t_{i} ({columns}, {keys})")
                session.execute("ANALYZE pg_class, pg_attribute, pg_constraint, pg_type, pg_index")
            yield url
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def write_soda(folder: Path, url: str, tables: int) -> None:
    """A schema check of each table's names and types."""
    folder.mkdir()
    connection = {"password": "unused"} | conninfo_to_dict(url)
    name = connection["database"] = connection.pop("dbname")
    (folder / "source.yml").write_text(
        yaml.dump({"type": "postgres", "name": "crm", "connection": connection})
    )
    columns = [{"name": column, "data_type": type_.partition("(")[0]} for column, type_ in COLUMNS.items()]
    body = yaml.dump({"columns": columns, "checks": [{"schema": None}]})
    for i in range(tables):
        (folder / f"t_{i}.yml").write_text(f"dataset: crm/{name}/public/t_{i}\n{body}")


def timed(*command: object) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    return time.perf_counter() - start, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with database(arguments.tables) as url, tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        # An installed package has its bytecode, so every process gets to keep some.
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(home / "bytecode")}
        os.environ["SODA_CORE_TELEMETRY_ENABLED"] = "false"
        (home / "hopcat.yaml").write_text(yaml.dump({"name": "bench", "connections": {"crm": url}}))
        discover_tables(open_project(home), "crm")
        ours, processes, readings = [], [], []
        for _ in range(1 + arguments.rounds):  # the first only warms up
            seconds, output = timed(Path(sys.executable).with_name("hopcat"), "-C", home, "harvest", "--all")
            assert f"SUCCESS: {arguments.tables:,} sources, 0 changed" in output, output
            ours.append(seconds)
            seconds, output = timed(sys.executable, "-c", INSPECTOR, url)
            processes.append(seconds)
            readings.append(float(output))
        del ours[0], processes[0], readings[0]
        peers = {"Inspector, reading alone": readings, "Inspector, whole process": processes}
        if soda := os.environ.get("HOPCAT_BENCH_SODA"):
            timed(soda, "-c", "import soda_core.contracts.impl.contract_verification_impl, psycopg")
            write_soda(home / "soda", url, arguments.tables)
            peers["Soda Core, one run"] = [timed(soda, "-c", SODA, home / "soda")[0]]
    print(f"{'hopcat harvest':26} {statistics.median(ours):6.2f} s")
    for name, times in peers.items():
        seconds = statistics.median(times)
        print(f"{name:26} {seconds:6.2f} s  {seconds / statistics.median(ours):5.1f}x")


if __name__ == "__main__":
    main()
