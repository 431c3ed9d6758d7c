"""Widening rules, judged over every pair of types by the values that each can hold."""

from decimal import Decimal
from itertools import product

import pytest

from hopcat_core.base.types import common_type, direction, holds, loses_precision, parse_type

BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
NUMBERS = {
    **{name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 0) for name, bits in BITS.items()},
    **{f"{name} unsigned": (0, 2**bits - 1, 0) for name, bits in BITS.items()},
    **{
        f"decimal({p},{s})": (-Decimal(10**p - 1).scaleb(-s), Decimal(10**p - 1).scaleb(-s), s)
        for p, s in [(2, 0), (3, 0), (4, 2), (9, 0), (10, 0), (10, 2), (10, 4), (19, 0), (20, 0), (25, 5)]
    },
}  # fmt: skip


def test_a_number_type_holds_another_exactly_when_its_values_fit():
    for (a, (low, high, scale)), (b, (other_low, other_high, other_scale)) in product(
        NUMBERS.items(), repeat=2
    ):
        fits = low <= other_low and other_high <= high and other_scale <= scale
        assert holds(parse_type(a), parse_type(b)) == fits, (a, b)
        common = common_type(parse_type(a), parse_type(b))
        assert holds(common, parse_type(a)) and holds(common, parse_type(b)), (a, b)


@pytest.mark.parametrize(
    ("old", "new", "expected", "rounds"),
    [
        ("decimal(10,2)", "NUMERIC(10, 2)", "same", False),
        ("decimal(10,2)", "decimal(10,4)", "narrows", False),
        ("decimal(10,2)", "decimal(12,1)", "narrows", True),
        ("varchar(50)", "character varying(255)", "widens", False),
        ("text", "varchar(50)", "narrows", False),
        ("timestamp", "date", "narrows", True),
        ("timestamp(3) without time zone", "timestamp", "widens", False),
        ("timestamp", "timestamp with time zone", "changes kind", False),
        ("int", "int(11) unsigned", "narrows", False),
        ("double precision", "real", "narrows", True),
        ("int4range", "int8range", "changes kind", False),
        ("int", "text", "changes kind", False),
    ],
)
def test_direction(old, new, expected, rounds):
    old, new = parse_type(old), parse_type(new)
    assert (direction(old, new), loses_precision(old, new)) == (expected, rounds)
    assert (parse_type(str(old)), parse_type(str(new))) == (old, new)
