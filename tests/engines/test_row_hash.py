"""The sum of `row_hash` over a table changes with any change to its rows."""

import pytest

from hopcat_core.base import types
from hopcat_core.warehouse.engines import engine_for

TABLES = [
    "(1, 'a'), (2, 'b')",
    "(1, 'b'), (2, 'a')",
    "(-1, 'a'), (2, 'b')",
    "(1, ''), (2, 'b')",
    "(1, NULL), (2, 'b')",
    "(0, 'a'), (2, 'b')",
    "(NULL, 'a'), (2, 'b')",
]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_the_sum_tells_tables_apart(database, dialect):
    engine, number = engine_for(database(dialect).connection), types.parse_type("decimal(9,2)")
    with engine.open(write=True):
        hash_ = engine.row_hash([(engine.cast("n", number), number), ("s", types.TEXT)])
        sums = [
            engine.first(f"SELECT sum({hash_}) FROM (VALUES {rows}) AS t (n, s)")
            for rows in (*TABLES, "(2, 'b'), (1, 'a')")
        ]
    assert len(set(sums)) == len(TABLES) and sums[0] == sums[-1]
