"""Conformance: every engine's transactions, catalog, abilities and failures."""

import threading
from decimal import Decimal

import pytest
from engines.conformance import content, created, opened

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError, Transient
from hopcat_core.base.types import parse_type
from hopcat_core.warehouse.engines import Concealed


def test_a_transaction_is_all_or_nothing_with_its_ddl(warehouse):
    def work():
        engine.execute(f"ALTER TABLE {changed} ADD COLUMN b INTEGER")
        assert engine.execute(f"INSERT INTO {changed} VALUES (2, 2), (3, 3)") == 2
        assert engine.execute(f"DELETE FROM {changed} WHERE a = 3") == 1
        engine.execute(f"CREATE TABLE {engine.table('', 'new')} AS SELECT * FROM {changed}")
        engine.drop(dropped)

    def layouts():
        found = (engine.stored("", name) for name in ("changed", "dropped", "new"))
        return [table and list(table.layout.names) for table in found]

    with opened(warehouse) as engine:
        changed, dropped = (created(engine, name, "a", "(1)") for name in ("changed", "dropped"))
        with pytest.raises(KeyError), engine.transaction():
            work()
            raise KeyError
        assert layouts() == [["a"], ["a"], None]
        assert content(engine, changed) == content(engine, dropped) == [(1,)]
        with engine.transaction():
            work()
    with opened(warehouse, write=False) as engine:
        assert layouts() == [["a", "b"], None, ["a", "b"]]
        assert content(engine, engine.table("", "new")) == [(1, None), (2, 2)]


def test_a_tables_name_stays_as_it_is_in_text(warehouse):
    with opened(warehouse) as engine:
        table = created(engine, "t", "a", "('')")
        with engine.transaction():
            engine.execute(f"UPDATE {table} SET a = {engine.literal(table + chr(92))}")
        assert content(engine, table) == [(table + "\\",)]


def test_workers_share_staged_tables(warehouse):
    with opened(warehouse) as engine:
        staged, count = engine.stage("SELECT * FROM (VALUES (1), (2)) AS v (a)")
        with engine.worker() as worker, worker.transaction():
            assert (worker is not engine) == (engine.can.workers > 1)
            worker.exclusive()
            scratch, kept = worker.scratch(f"SELECT a FROM {staged} AS s WHERE a > 1")
            assert (count, kept, content(worker, scratch)) == (2, 1, [(2,)])
        engine.analyze(staged)
        engine.release(staged)


def test_columns_widen_and_keep_their_values(warehouse):
    wider = {"a": "bigint", "b": "decimal(12,3)", "c": "text"}
    with opened(warehouse) as engine:
        engine.ensure_schema(schema := "other")
        table = engine.table(schema, "t")
        with engine.transaction():
            engine.execute(f"CREATE TABLE {table} AS SELECT 1 AS a, CAST(1.5 AS DECIMAL(4,1)) AS b, 7 AS c")
        assert engine.blocker(table, list(wider)) == ""
        with engine.transaction(), engine.altering(table):
            for column in engine.stored(schema, "t").layout.columns:
                for sql in engine.widening(table, column.name, column.type, parse_type(wider[column.name])):
                    engine.execute(sql)
        stored = engine.stored(schema, "t")
        assert {column.name: str(column.type) for column in stored.layout.columns} == wider
        assert engine.survey().get(table, stored) == stored
        assert content(engine, table, "a, b, c") == [(1, Decimal("1.5"), "7")]


def test_abilities_are_true(warehouse):
    with opened(warehouse) as engine:
        can, table = engine.can, engine.table("", "t")
        digits = "9" * (can.max_digits or 60)
        widest = engine.storable(types.DataType("decimal", 60))
        with engine.transaction():
            engine.execute(
                f"CREATE TABLE {table} (a {engine.sql_type(widest)}, h {engine.hash_type(types.TEXT)})"
            )
            engine.execute(f"INSERT INTO {table} (a) VALUES ({engine.cast(engine.literal(digits), widest)})")
        assert content(engine, table, "a") == [(Decimal(digits),)]
        if can.constraints:
            engine.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (a)")
            assert list(engine.stored("", "t").layout.primary_key) == ["a"]
        if can.views:
            for column in ("a", "h"):
                with engine.transaction():
                    engine.define_view(engine.table("", "v"), f"SELECT {column} FROM {table}")
            assert engine.stored("", "v").view and not engine.stored("", "t").view
            assert list(engine.describe(engine.view_query("", "v")).names) == ["h"]
        assert engine.view_query("", "t") is None
    if can.stages_unwritten:
        with opened(warehouse, write=False) as engine:
            assert engine.stage(f"SELECT * FROM {engine.table('', 't')}")[1] == 1


def test_a_table_of_the_same_login_is_read_in_place(warehouse, database):
    with opened(warehouse) as engine:
        created(engine, "t", "a", "(1)")
        with engine.transaction(snapshot=True):
            relation, layout = engine.source_table(warehouse.connection, "", "t")
            assert (content(engine, relation), list(layout.names)) == ([(1,)], ["a"])
            assert engine.source_table(warehouse.connection, "", "nothing") is None
            assert engine.source_table(database("sqlite").connection, "", "t") is None


def test_a_secret_reaches_only_the_database(warehouse):
    with opened(warehouse) as engine:
        mark = engine.conceal(Concealed("'***'", "'s3cret'", "TOKEN"))
        staged, _ = engine.stage(f"SELECT {mark} AS a")
        assert content(engine, staged) == [("s3cret",)]
        assert "'***'" in engine.log[-1] and "s3cret" not in str(engine.log)
        with pytest.raises(LoadError, match="may quote the value of TOKEN"):
            engine.rows(f"SELECT CAST({mark} AS INTEGER)")


def test_a_wrong_statement_is_not_transient(warehouse):
    with opened(warehouse) as engine:
        for sql in ("SELECT * FROM nowhere", "SELECT CAST(v AS INTEGER) FROM (VALUES ('a')) AS t (v)"):
            with pytest.raises(LoadError, match="'test' says") as caught:
                engine.rows(sql)
            assert not isinstance(caught.value, Transient)


def test_a_statement_that_is_stopped_is_transient(warehouse):
    def keep_cancelling():
        while not ended.wait(0.1):
            engine.cancel()

    with opened(warehouse) as engine:
        numbers = f"(SELECT n FROM {engine.numbers(300_000)})"
        endless = f"SELECT max(a.n * 1.0 * b.n) FROM {numbers} AS a, {numbers} AS b"
        with pytest.raises(Transient), engine.session.time_limit(0.5):
            engine.rows(endless)
        ended, canceller = threading.Event(), threading.Thread(target=keep_cancelling)
        canceller.start()
        try:
            with pytest.raises(Transient):
                engine.rows(endless)
        finally:
            ended.set()
            canceller.join()
        assert engine.rows("SELECT 1") == [(1,)]
