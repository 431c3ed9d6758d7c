"""Row versions on a PostgreSQL server of the test's own, whose past is tampered with."""

import os
import shutil
import signal
from contextlib import ExitStack, closing

import pytest
from changes.plain_copy import copied
from servers import eventually, free_port
from setups import programs
from support import crm_project

from hopcat_core.definitions import discover_tables
from hopcat_core.sources.database import pg_versions

pytestmark = pytest.mark.servers
IDS_A_FILE = 2**20
"""In each file of pg_xact."""


class Server(ExitStack):
    def __init__(self, folder, home):
        super().__init__()
        self.folder, self.data, self.port = folder, folder / "data", free_port()
        self.project = crm_project(home, f"postgresql://me@127.0.0.1:{self.port}/postgres")

    def run(self, program, *arguments):
        programs.run(programs.conda("postgresql", program), *arguments, cwd=self.folder)

    def start(self):
        self.enter_context(
            programs.serving_postgresql(self.folder, "data", self.port, "autovacuum=off", signal.SIGINT)
        )

    def stop(self):
        self.close()

    def connect(self):
        return closing(self.project.connection("crm").connect(write=True))

    def sql(self, *statements):
        with self.connect() as session:
            cursor = [session.execute(statement) for statement in statements][-1]
            return cursor.fetchall() if cursor.description else []

    def skip_to(self, id_):
        """Make this the next transaction id. It must be less than 2^31 ahead."""
        self.sql("VACUUM FREEZE")
        self.stop()
        epoch, low = divmod(id_, 2**32)
        oldest = max(3, (low - 1000) % 2**32)
        self.run("pg_resetwal", "-e", str(epoch), "-x", str(low), "-u", str(oldest), self.data)
        programs.run(
            "truncate", f"-s{IDS_A_FILE // 4}", f"data/pg_xact/{low // IDS_A_FILE:04X}", cwd=self.folder
        )
        self.start()

    def use_ids(self, count):
        self.sql(*["SELECT pg_current_xact_id()"] * count)


@pytest.fixture
def server(home):
    with programs.folder() as folder, Server(folder, home) as own:
        programs.initdb(folder, "data")
        own.start()
        own.sql(
            "CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT generate_series(1, 50), 0"
        )
        yield own


def first_look(server):
    return copied(server.project, discover_tables(server.project, "crm")[0])


def test_rows_are_found_while_ids_wrap_around(server):
    for id_ in (2**30, 2**31, 3 * 2**30, 2**32 - 20):
        server.skip_to(id_)
    copy = first_look(server)
    with server.connect() as slow:
        slow.execute("BEGIN; UPDATE t SET v = 1 WHERE id = 50")
        for id_ in range(1, 9):
            server.use_ids(4)
            server.sql(f"UPDATE t SET v = 1 WHERE id = {id_}")
            assert copy.update()
            assert (copy.look.why, [row["id"] for row in copy.read if row["v"]]) == ("", [id_])
        slow.execute("COMMIT")
    assert int(server.sql("SELECT pg_current_xact_id()::text")[0][0]) > 2**32
    assert copy.update()
    assert not copy.look.why


def test_a_position_that_is_a_whole_wraparound_old_is_a_doubt(server, monkeypatch):
    """The ids can be moved only by a restart, which is a doubt of its own. So the test hides that one."""
    monkeypatch.setattr(pg_versions, "digests", lambda premises: {})
    copy = first_look(server)
    for step in range(1, 5):
        server.skip_to(step * 2**30 + 1000)
        server.sql(f"UPDATE t SET v = 1 WHERE id = {step}")
    assert copy.update()
    assert "wrapped around" in copy.look.why


def test_a_server_that_was_restored_from_a_copy_of_its_files_is_a_doubt(server):
    server.stop()
    programs.run("cp", "-a", "data", "backup", cwd=server.folder)
    server.start()
    server.sql("UPDATE t SET v = 1 WHERE id = 1")
    copy = first_look(server)
    server.stop()
    shutil.rmtree(server.data)
    (server.folder / "backup").rename(server.data)
    server.start()
    server.sql("UPDATE t SET v = 2 WHERE id = 2")  # under an id that the position has passed
    server.use_ids(50)
    assert copy.update()
    assert "restored" in copy.look.why


def test_a_crash_under_the_same_postmaster_is_a_doubt(server):
    """It can lose commits that a look has seen."""
    copy = first_look(server)
    with server.connect() as victim:
        os.kill(victim.info.backend_pid, signal.SIGKILL)
        log = server.folder / f"{server.port}.log"
        eventually(lambda: log.read_text().count("ready to accept") > 1, 60)
    server.use_ids(50)
    assert copy.update()
    assert "restarted" in copy.look.why


def test_a_table_is_not_scanned_until_some_transaction_has_ended(server):
    copy = first_look(server)
    with server.connect() as slow:
        slow.execute("BEGIN; DELETE FROM t WHERE id = 1")
        assert copy.update()
        assert (copy.look.rows, copy.look.scope.total) == (None, None)
        server.use_ids(1)
        assert copy.update()
        assert copy.look.scope.total == 50
        slow.execute("COMMIT")
    assert copy.update()
    assert copy.rows == 49
