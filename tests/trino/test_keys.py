"""Keys are the same on Trino as on DuckDB. One query for each recipe, since whole loads are slow here."""

import random
import struct
from datetime import date, datetime
from decimal import Decimal

import pytest
from warehouse.test_hash_keys import TEXTS

from hopcat_core.base import types
from hopcat_core.base.sql import literal
from hopcat_core.models.vault import Recipe
from hopcat_core.warehouse.engines import engine_for
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.values import Value

HOP = {"style": "hop", "casing": "upper", "trim": True}


@pytest.fixture
def same(database):
    """Asserts that some SQL of a value, of any of these, is the same on both engines."""

    def results(dialect, type_, values, expressions):
        engine = engine_for(database(dialect).connection)
        with engine.open(write=True):
            texts = (None if each is None else str(each) for each in values)
            rows = ", ".join(f"({i}, {engine.cast(literal(each), type_)})" for i, each in enumerate(texts))
            selected = ", ".join(expressions(engine, keys.Part(Value("v", type_))))
            table, _ = engine.scratch(f"SELECT * FROM (VALUES {rows}) AS t (i, v)")
            return engine.rows(f"SELECT {selected} FROM {table} ORDER BY i")

    def check(*arguments):
        assert results("trino", *arguments) == results("duckdb", *arguments)

    return check


@pytest.mark.parametrize(
    "settings",
    [
        {},
        HOP,
        HOP | {"algorithm": "sha1", "casing": "lower", "trim": False, "null": "Nil"},
        HOP | {"algorithm": "sha256", "form": "string", "prefix": "pre:", "suffix": ":Suf", "delimiter": "#"},
        HOP | {"algorithm": "sha512", "casing": "none", "null": ""},
        HOP | {"form": "binary"},
        HOP | {"form": "binary", "casing": "lower", "trim": False, "prefix": "p"},
    ],
    ids=str,
)
def test_hub_and_link_keys(same, settings):
    recipe = Recipe(**settings)

    def hashes(engine, part):
        hub = keys.hash_key(engine, recipe, [keys.Part(Value("i", types.INTEGER)), part])
        return hub, engine.let(
            hub, lambda key: keys.hash_key(engine, recipe, [keys.hash_part(engine, recipe, key), part])
        )

    same(types.TEXT, TEXTS, hashes)


def doubles():
    bits = random.Random(1)
    anything = [struct.unpack("d", bits.randbytes(8))[0] for _ in range(300)]
    return [
        12.0,
        1e7,
        -1.25e-4,
        1.5e22,
        12345678.9,
        0.001,
        0.0,
        2e23,
        2.82879384806159e17,
        2.0**-44,
        *anything,
    ]


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("double", doubles()),
        ("real", [0.1, 12.0, 1e10, 16777216.0]),
        ("decimal(2,2)", [Decimal("0.50"), Decimal("-0.01"), 0]),
        ("decimal(9,2)", [100]),
        ("decimal(9,0)", [100]),
        ("date", [date(987, 1, 31)]),
        (
            "timestamp",
            [datetime(2024, 1, 31), datetime(2024, 1, 31, 1, 2, 3, 40), datetime.min, datetime.max],
        ),
        ("boolean", [True, False]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_typed_keys(same, type_, values):
    recipes = (Recipe(), Recipe(**HOP))
    same(
        types.parse_type(type_),
        [*values, None],
        lambda engine, part: [keys.joined(engine, each, [part]) for each in recipes],
    )
