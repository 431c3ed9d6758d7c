"""The history that 0.1.0 wrote is read as it is, and migrated by the first write."""

import sqlite3
from contextlib import closing

import pytest
from upgrade.archives import restore

from hopcat_core import open_project
from hopcat_core.ops import OpsError, formats, loads, now, open_ops
from hopcat_core.ops.store import FORMAT_VERSION


def stored(home):
    with closing(sqlite3.connect(home / "data/ops.sqlite")) as db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: set(db.execute(f"SELECT * FROM {name}")) for name in names}


def start_load(home):
    with open_ops(open_project(home)) as ops:
        loads.start_load(ops, group="another", load_date=now())


def test_every_format_has_its_migration():
    assert list(formats.MIGRATIONS) == list(range(2, FORMAT_VERSION + 1))


def test_the_first_write_migrates_whole_or_not_at_all(home, database, hopcat, monkeypatch):
    restore("shop", "duckdb", home, database, monkeypatch)
    before, status = stored(home), hopcat(home, "status", "--json")
    assert before.pop("hopcat_format") == {(1,)}
    assert stored(home) == before | {"hopcat_format": {(1,)}}, "reading changes nothing"

    with monkeypatch.context() as patch, pytest.raises(OpsError):
        migrate = formats.MIGRATIONS[2]
        patch.setitem(formats.MIGRATIONS, 2, lambda ops: (migrate(ops), ops.execute("SELECT * FROM missing")))
        start_load(home)
    assert stored(home) == before | {"hopcat_format": {(1,)}}

    start_load(home)
    after = stored(home)
    assert after["hopcat_format"] == {(FORMAT_VERSION,)}
    assert all(rows <= after[name] for name, rows in before.items())
    assert {row[1] for row in after["hopcat_look"]} == {row[1] for row in before["schema_harvest_subject"]}
    assert hopcat(home, "status", "--json") == status
