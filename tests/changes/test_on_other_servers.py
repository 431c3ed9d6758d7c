"""Finding changes on MySQL itself, the newest PostgreSQL, its standby, PgBouncer and Firebird."""

from contextlib import closing
from datetime import datetime

import pytest
from changes.plain_copy import copied
from changes.play import play
from msgspec.structs import replace
from servers import eventually
from setups import programs
from support import crm_project

from hopcat_core import sources
from hopcat_core.base.errors import SourceError
from hopcat_core.catalog import DeliverySettings
from hopcat_core.definitions import discover_tables
from hopcat_core.sources.database import read_query

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def mysql():
    with programs.mysql() as url:
        yield url


@pytest.fixture(scope="module")
def ports():
    """Of PostgreSQL and its standby."""
    with programs.postgresql() as (primary, standby, _):
        yield primary, standby


@pytest.fixture
def newest(ports, database, monkeypatch):
    monkeypatch.setenv("HOPCAT_TEST_POSTGRES", f"postgresql://me@127.0.0.1:{ports[0]}/postgres")
    return database("postgresql")


def test_random_writes_to_mysql(mysql, database, home, monkeypatch):
    monkeypatch.setenv("HOPCAT_TEST_MYSQL", mysql)
    db = database("mysql")
    play(db, crm_project(home, db.url), seed=1, meanwhile=0)  # a table and its spare have their own moments


def test_random_writes_seen_through_pgbouncer(ports, newest, home):
    with programs.pgbouncer(ports[0], "transaction") as port:
        play(newest, crm_project(home, newest.url.replace(f":{ports[0]}/", f":{port}/")), seed=2)


def test_a_standby_shows_a_late_commit_and_a_virtual_columns_new_formula(ports, newest, home):
    """The savepoint is what makes the standby export its snapshot without the open transaction."""
    standby = type(newest)(f"postgresql://me@127.0.0.1:{ports[1]}/postgres")

    def replayed(*statements):
        written = newest.sql(*statements, "SELECT pg_switch_wal()::text")[0][0]
        eventually(lambda: standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0], 30)

    replayed(
        "CREATE TABLE t (id int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (2 * v) VIRTUAL)",
        "INSERT INTO t SELECT generate_series(1, 9), 1",
    )
    project = crm_project(home, newest.url.replace(f":{ports[0]}/", f":{ports[1]}/"))
    with closing(newest.connection.connect(write=True)) as slow:
        slow.execute("BEGIN; SAVEPOINT a; UPDATE t SET v = 2 WHERE id = 1")
        replayed("UPDATE t SET v = 2 WHERE id = 2")
        copy = copied(project, discover_tables(project, "crm")[0])
        replayed("UPDATE t SET v = 2 WHERE id = 3", "DELETE FROM t WHERE id = 4")
        with sources.Session(project) as session:
            with pytest.raises(SourceError, match="division by zero"):
                list(
                    read_query(session, project.connection("crm"), "SELECT 1 / (9 - id) AS n FROM t").batches
                )
            copy.take(session, meanwhile=lambda: replayed("UPDATE t SET v = 2 WHERE id = 5"))
        assert {row["id"] for row in copy.held if row["v"] == 1} == {1, 5, 6, 7, 8, 9}
        slow.execute("COMMIT")
    replayed()
    assert copy.update()
    assert sorted(row["id"] for row in copy.read) == [1, 2, 3, 5]
    replayed("ALTER TABLE t ALTER twice SET EXPRESSION AS (3 * v)")
    assert copy.update()
    assert (1, 2, 6) in copy.values()


def test_a_cursor_through_sqlalchemy(home):
    script = """
        CREATE TABLE t (id integer NOT NULL PRIMARY KEY, stamp timestamp); COMMIT;
        INSERT INTO t VALUES (1, '2024-05-01 11:00:00.2'); INSERT INTO t VALUES (2, '2024-05-01 11:00:00.5');
        INSERT INTO t VALUES (3, '2024-05-01 12:00:00.5'); COMMIT;
    """
    with programs.firebird(script) as url:
        project = crm_project(home, url)
        [contract] = (found for found in discover_tables(project, "crm") if found.name == "t")
        copy = copied(project, replace(contract, deliveries=DeliverySettings(cursor="stamp")))
        assert copy.update()
    assert [row["stamp"] for row in copy.read] == [
        datetime(2024, 5, 1, hour, 0, 0, 500_000) for hour in (11, 12)
    ]
