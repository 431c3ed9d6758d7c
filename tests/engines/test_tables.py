"""Conformance: how every engine makes, changes and reads tables."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from engines.conformance import content, created, opened

from hopcat_core.base.layout import Column
from hopcat_core.base.types import parse_type
from hopcat_core.sources import Rows
from hopcat_core.sources.arrow import schema_of
from hopcat_core.warehouse.journal.formats import migrate
from hopcat_core.warehouse.journal.state import Facts, State, States

VALUES = {
    "bigint": [2**63 - 1, -(2**63), 0],
    "text": ['\ufeffa,"b"\r\n\'\\N😀', "", " "],
    "decimal(20,4)": [Decimal("1234567890123456.7891"), Decimal("-0.0001"), Decimal(0)],
    "double": [0.1, -1.5e300, float("inf")],
    "real": [0.5, -2.0, 16777216.0],
    "boolean": [True, False, True],
    "blob": [b"\x00\xff\\", b"", b"a"],
    "date": [date(987, 1, 31), date(9999, 12, 31), date(1970, 1, 1)],
    "time": [time(23, 59, 59, 999999), time(0), time(1, 2, 3)],
    "timestamp": [datetime(1900, 1, 1), datetime.max, datetime(2024, 1, 31, 1, 2, 3, 40)],
    "timestamptz": [datetime(year, 1, 31, 1, 2, 3, 40, UTC) for year in (1969, 2024, 2100)],
    "uuid": [f"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1{digit}" for digit in range(3)],
}


def test_values_come_out_as_they_went_in(warehouse):
    columns = tuple(Column(f"c{place}", parse_type(name)) for place, name in enumerate(VALUES))
    given = pa.table([[*values, None] for values in VALUES.values()], schema=schema_of(columns))
    with opened(warehouse) as engine:
        typed = [(column.name, engine.storable(column.type)) for column in columns]
        staged, count = engine.ingest(Rows(columns, iter(given.to_batches(3))), typed)
        query = f"SELECT * FROM {staged} AS s"
        described = engine.describe(query).columns
        found = pa.Table.from_batches(engine.batches(query))
        assert list(engine.batches(f"{query} WHERE 1 = 0")) == []
        alone = pa.Table.from_batches(engine.batches(f"SELECT c1 FROM {staged} AS s"))
    assert count == 4
    assert [(c.name, c.type.kind) for c in described] == [(c.name, c.type.kind) for c in columns]
    assert found.sort_by("c0").to_pylist() == given.sort_by("c0").to_pylist()
    assert alone.sort_by("c1")[0].to_pylist() == given.sort_by("c1")[1].to_pylist()


def test_batches_come_in_parts_and_can_be_left(warehouse):
    with opened(warehouse) as engine:
        query = f"SELECT n, '{'x' * 100}' AS padding FROM {engine.numbers(100_000)}"
        sizes = [batch.num_rows for batch in engine.batches(query)]
        assert len(sizes) > 1 and sum(sizes) == 100_000
        batches = engine.batches(query)
        next(batches)
        batches.close()
        assert engine.rows("SELECT 1") == [(1,)]


def test_a_kept_table_replaces_the_one_before_only_if_it_commits(warehouse):
    with opened(warehouse) as engine:
        table = created(engine, "kept", "old", "(0)")
        staged, _ = engine.stage("SELECT 1 AS a, 2 AS b")
        with pytest.raises(KeyError), engine.transaction():
            engine.keep(staged, "kept", ["a"])
            raise KeyError
        assert content(engine, table) == [(0,)]
        with engine.transaction():
            still = engine.keep(staged, "kept", ["a"])
            engine.make_durable(table)
        assert content(engine, still) == [(1, 2)]
    with opened(warehouse) as engine:
        assert content(engine, table, "a") == [(1,)]


def test_rows_are_updated_deleted_and_replaced(warehouse):
    with opened(warehouse) as engine:
        table = created(engine, "t", "a, b, v", "(1, 1, 0), (1, 1, 1), (1, 2, 0), (NULL, 1, 0), (3, 3, 0)")
        with engine.transaction():
            keys, _ = engine.scratch("SELECT * FROM (VALUES (1, 1, 7), (NULL, 1, 8)) AS v (x, b, w)")
            assert engine.update_where(table, {"v": "t.v + k.w"}, keys, {"a": "x", "b": "b"}) == 2
            assert content(engine, table) == [(1, 1, 7), (1, 1, 8), (1, 2, 0), (3, 3, 0), (None, 1, 0)]
            assert engine.delete_where(table, keys, {"b": "b"}) == 3
            engine.replace(table, ["a", "b", "v"], "SELECT 4, 4, 4", "t.a = 3")
        assert content(engine, table) == [(1, 2, 0), (4, 4, 4)]
        with engine.transaction():
            engine.replace(table, ["b"], "SELECT 5")
        assert content(engine, table) == [(None, 5, None)]


def test_a_token_changes_when_someone_else_writes(warehouse):
    """PostgreSQL's trigger clears the token that is stored, and the other engines give a new one."""

    def stored_token_holds():
        with opened(warehouse) as engine:
            return States(engine).get(engine, engine.table("", "t")).facts is not None

    with opened(warehouse) as engine:
        migrate(engine, states := States(engine))
        table = created(engine, "t", "a", "(1)")
        with engine.transaction():
            engine.execute(f"INSERT INTO {table} VALUES (2)")
            states.put(engine, table, State(facts=Facts(rows=2)))
    assert stored_token_holds()
    warehouse.sql("INSERT INTO t VALUES (3)")
    assert not stored_token_holds()
