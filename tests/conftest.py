"""Servers, the corpus and the command line, for every test."""

import gc
import json
import os
import resource
import shutil
import uuid
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from setups import programs
from support import chromium, needs

from hopcat_core.base import personal, secrets
from hopcat_core.base.sql import literal, quote
from hopcat_core.cli import cli
from hopcat_core.project.connections import parse_url
from hopcat_core.project.variables import Variables

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(500_000)  # as the command sets it


SLOW_FOLDERS = {"orchestration", "site"}
SLOW_ON_POSTGRESQL = {
    "deliveries",
    "faults",
    "histories",
    "hop",
    "personal",
    "upgrade",
    "verify",
    "warehouse",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` loads on DuckDB. The same loads on PostgreSQL, Dagster and the browser are slow tests."""
    for item in items:
        folder, variant = item.path.parent.name, item.name.partition("[")[2]
        if folder in SLOW_FOLDERS or (folder in SLOW_ON_POSTGRESQL and "postgresql" in variant):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Not the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _own_secrets():
    """One test's password or personal field is not to be masked in the next one's messages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "_known", dict(secrets._known))
        patch.setattr(personal, "_marked", set())
        patch.setattr(personal, "_watched", {})
        yield


@dataclass
class Database:
    """A database that belongs to one test."""

    url: str

    @property
    def connection(self):
        return parse_url("test", self.url, Variables(Path("/"), {}), Path("/"))

    def sql(self, *statements):
        """Run statements in a session of their own; returns the rows of the last."""
        return self.results(*statements)[-1] if statements else []

    def results(self, *statements):
        """The rows of each."""
        found = []
        with self._cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
                found.append([tuple(row) for row in cursor.fetchall()] if cursor.description else [])
        return found

    @contextmanager
    def _cursor(self):
        connection = self.connection
        with ExitStack() as stack:
            if connection.dialect != "duckdb":
                yield stack.enter_context(closing(connection.connect(write=True))).cursor()
                return
            try:
                cursor = stack.enter_context(attached(connection.database))
            except (duckdb.ResourceInUseException, duckdb.IOException):  # share it, or wait for it
                cursor = stack.enter_context(connection.connect(write=True))
            yield cursor


@cache
def spare_duckdb():
    return duckdb.connect(config={"threads": 1})


@contextmanager
def attached(path):
    """A session on a DuckDB file, in a tenth of the time that it takes to start an instance for it."""
    name = quote(Path(path).stem)
    with spare_duckdb().cursor() as other:
        other.execute(f"ATTACH {literal(str(path))} AS {name}")
        try:
            with other.cursor() as cursor:
                yield cursor.execute(f"USE {name}; SET TimeZone = 'UTC'")
        finally:
            other.execute(f"DETACH {name}")


@pytest.fixture
def database(tmp_path):
    """`database("postgresql")` makes an empty database; also "mysql", "sqlite" and "duckdb"."""
    drops = []

    def make(dialect):
        name = f"hopcat_test_{uuid.uuid4().hex[:12]}"
        if dialect in ("sqlite", "duckdb"):
            return Database(f"{dialect}:///{tmp_path / name}.{dialect}")
        server = Database(
            needs({"postgresql": "HOPCAT_TEST_POSTGRES", "mysql": "HOPCAT_TEST_MYSQL"}[dialect])
        )
        server.sql(f"CREATE DATABASE {name}")
        if dialect == "postgresql":
            server.sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
        drops.append((server, f"DROP DATABASE {name}" + " WITH (FORCE)" * (dialect == "postgresql")))
        return Database(f"{server.url.rpartition('/')[0]}/{name}")

    yield make
    for server, drop in drops:
        server.sql(drop)


@pytest.fixture(scope="session")
def _idle_server():
    with programs.idle_postgresql() as url:
        yield url


@pytest.fixture
def undisturbed(_idle_server, monkeypatch):
    """For a test that counts the rows read from PostgreSQL. Its databases are on a server where no other
    test has a transaction open, which could make a look read rows a second time."""
    monkeypatch.setenv("HOPCAT_TEST_POSTGRES", _idle_server)


@pytest.fixture(scope="session")
def corpus():
    """The Hop conformance corpus. Read only."""
    return Path(needs("HOPCAT_TEST_CORPUS"))


@pytest.fixture
def corpus_project(corpus, tmp_path):
    """`corpus_project("retail-example")` gives a writable copy of that Hop project."""

    def copy(name):
        home = shutil.copytree(corpus / name, tmp_path / name, copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(home):
            Path(folder).chmod(0o755)
        return home

    return copy


@pytest.fixture
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def home(tmp_path):
    """An empty folder for a project."""
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def hopcat():
    """`hopcat(home, "gate", exits=1)` runs a command in this process and checks its exit code.

    With `--json` it returns the parsed document, else all that was printed.
    """

    def run(home, *args, exits=0):
        result = CliRunner().invoke(cli, ["-C", str(home), *map(str, args)], catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return json.loads(result.stdout) if "--json" in args else result.output

    return run


@pytest.fixture
def memory_cap():
    """The test may take 1 GB more than the process has now."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + 2**30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)
