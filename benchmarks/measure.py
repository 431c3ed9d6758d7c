"""What the benchmarks share: timing whole processes, and databases of their own."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from hopcat_core.project.connections import parse_url
from hopcat_core.project.variables import Variables

ROOT = Path(__file__).parents[1]
HOPCAT = Path(sys.executable).with_name("hopcat")
for package in ("hopcat_core", "hopcat_dagster"):  # as an installed package is, whatever the environment says
    compileall.compile_dir(ROOT / package, quiet=1)


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    """The process's peak memory."""
    output: str


def timed(*command, env=(), exits=0):
    """GNU time starts the process, since a child of this one would inherit its peak memory."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-q", "-f%M", "-o", peak.name, *map(str, command)],
            env={**os.environ, **dict(env)},
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        assert done.returncode == exits, done.stdout[-3000:] + done.stderr[-3000:]
        return Timing(seconds, int(peak.read()) / 1024, done.stdout)


def connection(url):
    return parse_url("bench", url, Variables(ROOT, {}), ROOT)


def sql(url, *statements):
    """Returns the rows of the last."""
    with closing(connection(url).connect(write=True)) as session:
        cursor = session if url.startswith("duckdb") else session.cursor()
        for statement in statements:
            cursor.execute(statement)
        return [tuple(row) for row in cursor.fetchall()] if cursor.description else []


@contextmanager
def database(variable="HOPCAT_TEST_POSTGRES"):
    """Yields the URL of a new database on the server that the variable names."""
    if not (server := os.environ.get(variable)):
        sys.exit(f"Set {variable} to a server's URL, as .ci/env does.")
    name = f"hopcat_bench_{uuid.uuid4().hex[:8]}"
    sql(server, f"CREATE DATABASE {name}")
    try:
        yield f"{server.rpartition('/')[0]}/{name}"
    finally:
        sql(server, f"DROP DATABASE {name}" + " WITH (FORCE)" * server.startswith("postgres"))


@contextmanager
def folder():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)
