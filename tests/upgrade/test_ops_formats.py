"""The history that 0.1.0 wrote is read as it is, and migrated by the first write."""

import sqlite3
from contextlib import closing

import pytest
import yaml
from upgrade.archives import restore

from hopcat_core import open_project
from hopcat_core.ops import OpsError, formats, loads, now, open_ops
from hopcat_core.ops.store import FORMAT_VERSION


def stored(history):
    listing = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
    }
    names = [name for (name,) in history.sql(listing[history.connection.dialect])]
    return dict(zip(names, map(set, history.results(*(f"SELECT * FROM {n}" for n in names))), strict=True))


def move(home, postgresql):
    """The project's history, with the same tables and rows, in PostgreSQL."""
    with closing(sqlite3.connect(home / "data/ops.sqlite")) as old, postgresql.connection.connect() as new:
        for kind, name, sql in old.execute("SELECT type, name, sql FROM sqlite_master WHERE sql > ''"):
            new.execute(sql.removesuffix(" WITHOUT ROWID"))
            if kind == "table":
                with new.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                    for row in old.execute(f"SELECT * FROM {name}"):
                        copy.write_row(row)
    config = yaml.safe_load((home / "hopcat.yaml").read_text())
    config["connections"]["ops"] = postgresql.url
    (home / "hopcat.yaml").write_text(yaml.safe_dump(config))


def start_load(home):
    with open_ops(open_project(home)) as ops:
        loads.start_load(ops, group="another", load_date=now())


def test_every_format_has_its_migration():
    assert list(formats.MIGRATIONS) == list(range(2, FORMAT_VERSION + 1))


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_the_first_write_migrates_whole_or_not_at_all(dialect, home, database, hopcat, monkeypatch):
    restore("shop", "duckdb", home, database, monkeypatch)
    history = database(dialect)
    if dialect == "sqlite":
        history.url = f"sqlite:///{home}/data/ops.sqlite"
    else:
        move(home, history)
    before, status = stored(history), hopcat(home, "status", "--json")
    assert before.pop("hopcat_format") == {(1,)}
    assert stored(history) == before | {"hopcat_format": {(1,)}}, "reading changes nothing"

    with monkeypatch.context() as patch, pytest.raises(OpsError):
        migrate = formats.MIGRATIONS[2]
        patch.setitem(formats.MIGRATIONS, 2, lambda ops: (migrate(ops), ops.execute("SELECT * FROM missing")))
        start_load(home)
    assert stored(history) == before | {"hopcat_format": {(1,)}}

    start_load(home)
    after = stored(history)
    assert after["hopcat_format"] == {(FORMAT_VERSION,)}
    assert all(rows <= after[name] for name, rows in before.items())
    assert {row[1] for row in after["hopcat_look"]} == {row[1] for row in before["schema_harvest_subject"]}
    assert hopcat(home, "status", "--json") == status
