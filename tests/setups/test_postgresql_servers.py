"""The newest PostgreSQL: alone, with a standby, and behind PgBouncer."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from servers import eventually
from setups import programs
from setups.shop import TABLES, assert_loads, start

from hopcat_core import open_project, sources
from hopcat_core.definitions import discover_tables

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def server():
    with programs.postgresql() as found:
        yield found


@pytest.fixture
def new(server, database, monkeypatch):
    """Makes a database on that server."""
    monkeypatch.setenv("HOPCAT_TEST_POSTGRES", f"postgresql://me@127.0.0.1:{server[0]}/postgres")
    return lambda: database("postgresql")


@pytest.fixture
def source(new):
    (source := new()).sql(*TABLES)
    return source


def through(port, db):
    return f"postgresql://me@127.0.0.1:{port}/{db.connection.database}"


def test_it_is_source_warehouse_and_history_under_strict_time_limits(source, new, home, hopcat):
    warehouse = new()
    start(hopcat, home, source.url, warehouse=warehouse.url, ops=warehouse.url)
    for db in (source, warehouse):
        db.sql(f"ALTER DATABASE {db.connection.database} SET transaction_timeout = 150")
    assert_loads(hopcat, home, source, warehouse)


def test_its_authority_is_found_from_the_project(server, source, database, home, hopcat):
    warehouse = database("duckdb")
    start(
        hopcat,
        home,
        source.url,
        warehouse=warehouse.url,
        crm=f"{source.url}?sslmode=verify-full&sslrootcert=ca.pem",
    )
    assert str(home / "ca.pem") in hopcat(home, "update", exits=1)
    shutil.copy(server[2], home / "ca.pem")
    assert_loads(hopcat, home, None, warehouse)


def test_reads_go_to_the_host_that_has_the_snapshot(server, source, home, hopcat):
    name, standby = source.connection.database, replace(source, url=through(server[1], source))
    [(written,)] = source.sql("SELECT pg_current_wal_insert_lsn()")
    source.sql("SELECT pg_switch_wal()")
    watcher = replace(standby, url=standby.url.replace(name, "postgres"))
    eventually(lambda: watcher.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0], 30)
    hosts = "&".join(f"host=127.0.0.1:{port}" for port in server[:2])
    start(hopcat, home, f"postgresql://me@/{name}?{hosts}&load_balance_hosts=random")
    for _ in range(12):  # each second read would go astray
        assert len(hopcat(home, "catalog", "read", "customer", "--json")) == 2


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_source_behind_pgbouncer_loads(server, source, database, home, hopcat, mode):
    warehouse = database("duckdb")
    source.sql(f"ALTER DATABASE {source.connection.database} SET DateStyle = 'German'")
    with programs.pgbouncer(server[0], mode) as port:
        start(hopcat, home, through(port, source), warehouse=warehouse.url)
        assert_loads(hopcat, home, source, warehouse)


def test_on_connect_holds_behind_pgbouncer_and_reaches_no_other_client(server, new, home):
    (db := new()).sql("CREATE SCHEMA s; CREATE VIEW s.t AS SELECT current_setting('my.mark', true) AS mark")
    with programs.pgbouncer(server[0], "transaction") as port:
        pooled = replace(db, url=through(port, db))
        settings = f"{{url: '{pooled.url}', schema: s, on_connect: SET my.mark = 7}}"
        (home / "hopcat.yaml").write_text(f"name: shop\nconnections: {{crm: {settings}}}")
        [contract] = discover_tables(project := open_project(home), "crm")
        with sources.Session(project) as session:
            assert [batch.to_pylist() for batch in sources.read(session, contract).batches] == [
                [{"mark": "7"}]
            ]
        with closing(pooled.connection.connect()) as one, closing(pooled.connection.connect()) as two:
            for client in (one, two):  # each takes a server session, and keeps it
                client.execute("BEGIN")
                [(mark, path)] = client.execute("SELECT mark, current_setting('search_path') FROM s.t")
                assert not mark and path == '"$user", public'


def test_a_warehouse_works_behind_pgbouncer_in_session_mode(server, source, new, home, hopcat):
    warehouse = new()
    with programs.pgbouncer(server[0], "session") as port:
        url = through(port, warehouse)
        start(hopcat, home, source.url, warehouse={"url": url, "schema": "edw"}, ops=url)
        assert_loads(hopcat, home, source, warehouse, "edw.")
        eventually(lambda: not warehouse.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"), 10)


@pytest.mark.parametrize(
    ("role", "settings"),
    [
        ("warehouse", ["transaction"]),
        ("warehouse", ["statement", "server_round_robin = 1"]),
        ("ops", ["transaction"]),
    ],
)
def test_a_pool_that_shares_sessions_is_refused_by_name(server, source, new, home, hopcat, role, settings):
    db = new()
    with programs.pgbouncer(server[0], *settings) as port:
        start(hopcat, home, source.url, **{role: through(port, db)})
        assert f"'{role}' goes through a pooler, such as PgBouncer" in hopcat(home, "update", exits=2)
        assert db.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []
