"""Conformance: what every engine's names, values and functions mean, against plain Python.

Each test is one query, since a statement is slow on some engines.
"""

import hashlib
import json
import random
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from engines.conformance import opened
from warehouse.test_hash_keys import TEXTS

from hopcat_core.base import types
from hopcat_core.base.types import parse_type

LETTERS = [*filter(None, TEXTS), "", "ﬁŉᾳᾼǰ", "Σ", "ΑΣ.", "ΑΣ'Α", "ΑΣΣ ΟΣ", "İ", "\ta\n", "😀", "a\\'%s?"]
BLANKS = "".join(map(chr, range(33)))
ALGORITHMS = ("md5", "sha1", "sha256", "sha512")
MOMENTS = [
    datetime(1, 2, 2), datetime(987, 1, 3), datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(2021, 1, 3, 1, 2, 3, 40), datetime(9999, 1, 1, 0, 0, 0, 7),
]  # fmt: skip


@pytest.fixture
def engine(warehouse):
    with opened(warehouse) as engine:
        yield engine


def relation(engine, type_, values):
    """With each value as `v`, and its place as `i`."""
    texts = (None if value is None else str(value) for value in values)
    rows = ", ".join(f"({i}, {engine.cast(engine.literal(text), type_)})" for i, text in enumerate(texts))
    return f"(SELECT * FROM (VALUES {rows}) AS given (i, v))"


def check(engine, type_, values, meanings):
    """`meanings` has SQL of `v`, each with the function of a value that it must equal. NULL gives NULL."""
    rows = relation(engine, type_, [*values, None])
    *found, nulls = engine.rows(f"SELECT {', '.join(meanings)} FROM {rows} AS t ORDER BY i")
    for place, (sql, meaning) in enumerate(meanings.items()):
        assert [row[place] for row in found] == list(map(meaning, values)), sql
    assert set(nulls) == {None}


def test_names_and_literals(engine):
    values = [*LETTERS, None, True, False, -7, Decimal("1.50"), date(987, 1, 31), *MOMENTS]
    names = [f'a "{place}". select\\' for place in range(len(values))]
    named = (f"{engine.literal(value)} AS {engine.quote(n)}" for n, value in zip(names, values, strict=True))
    query = f"SELECT {engine.quote_all(names, 't')} FROM (SELECT {', '.join(named)}) AS t"
    assert engine.rows(f"{query} WHERE {engine.true} AND NOT {engine.false}") == [tuple(values)]


def test_text(engine):
    def digest(algorithm):
        return lambda text: hashlib.new(algorithm, text.encode()).hexdigest()

    as_bytes = engine.unhex(engine.hex("v", binary=False))
    meanings = {
        engine.case("v", upper=True): str.upper,
        engine.case("v", upper=False): str.lower,
        engine.trim("v"): lambda text: text.strip(BLANKS),
        engine.hex("v", binary=False): lambda text: text.encode().hex(),
        engine.hex(engine.concat(as_bytes, as_bytes), binary=True): lambda text: text.encode().hex() * 2,
        engine.concat("'<'", "v", "'>'"): lambda text: f"<{text}>",
        engine.concat_with("', '", ["v", "'b'", "v"]): lambda text: f"{text}, b, {text}",
        engine.let(engine.concat("v", "'!'"), lambda w: engine.concat(w, w)): lambda text: f"{text}!" * 2,
    }
    meanings |= {engine.digest(name, "v"): digest(name) for name in ALGORITHMS}
    meanings |= {engine.digest(name, as_bytes, binary=True): digest(name) for name in ALGORITHMS}
    check(engine, types.TEXT, LETTERS, meanings)


def test_hexadecimal_pairs(engine):
    check(engine, types.TEXT, ["00", "7f", "80", "ff"], {engine.hex_byte("v"): lambda pair: int(pair, 16)})


def test_text_sorts_by_its_bytes(engine):
    texts = ["b", "B", "é", "a b", "ab", "Z", "_", "", "b"]
    rows = relation(engine, types.TEXT, texts)
    found = engine.rows(f"SELECT v FROM {rows} AS t ORDER BY {engine.sortable('v', types.TEXT)}")
    assert [text for (text,) in found] == sorted(texts, key=str.encode)
    joined = engine.rows(f"SELECT {engine.joined('v')} FROM {relation(engine, types.TEXT, [*texts, None])} t")
    assert joined == [(", ".join(sorted(set(texts), key=str.encode)),)]


def test_moments(engine):
    def text(moment):
        return moment.isoformat(" ", "microseconds")

    parts = {
        "year": lambda m: m.year, "quarter": lambda m: (m.month + 2) // 3, "month": lambda m: m.month,
        "day": lambda m: m.day, "doy": lambda m: m.timetuple().tm_yday, "isodow": datetime.isoweekday,
        "week": lambda m: m.isocalendar().week, "isoyear": lambda m: m.isocalendar().year,
    }  # fmt: skip
    meanings = {engine.date_part(part, "CAST(v AS DATE)"): meaning for part, meaning in parts.items()}
    meanings |= {
        engine.timestamp_text("v"): text,
        engine.plus("v", "1", "microsecond"): lambda m: m + timedelta(microseconds=1),
        engine.plus("v", "-1000000", "microsecond"): lambda m: m - timedelta(seconds=1),
        engine.plus("v", "-3", "day"): lambda m: m - timedelta(days=3),
        engine.day_count("v", "DATE '2000-01-01'"): lambda m: (m.date() - date(2000, 1, 1)).days,
    }
    check(engine, types.TIMESTAMP, MOMENTS, meanings)


def test_months_and_zones(engine):
    ends = {datetime(2024, 1, 31): datetime(2024, 2, 29), datetime(2024, 12, 15): datetime(2025, 1, 15)}
    check(engine, types.TIMESTAMP, list(ends), {engine.plus("v", "1", "month"): ends.get})
    zone = ZoneInfo("Europe/Brussels")
    moments = [datetime(2024, month, 1, 23, 0, 0, 1, UTC) for month in (1, 7)]
    wall_clock = {engine.at_zone("v", zone.key): lambda m: m.astimezone(zone).replace(tzinfo=None)}
    check(engine, parse_type("timestamptz"), moments, wall_clock)


def test_a_float_has_digits_that_read_back(engine):
    bits = random.Random(1)
    doubles = [12.0, 1e7, -1.25e-4, 1.5e22, 12345678.9, 0.001, 0.0, 2.82879384806159e17]
    doubles += [n for _ in range(300) if abs(n := struct.unpack("d", bits.randbytes(8))[0]) < float("inf")]
    rows = relation(engine, types.DOUBLE, doubles)
    found = engine.rows(f"SELECT {engine.float_text('v')} FROM {rows} AS t ORDER BY i")
    assert [Decimal(text) for (text,) in found] == [Decimal(repr(number)) for number in doubles]


@pytest.mark.parametrize(
    ("type_", "values"),
    [("text", ["", "a", "A", "a "]), ("double", [0.0, -0.0, 1.5]), ("date", [date(2024, 1, 1)])],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_null_matches_only_null(engine, type_, values):
    type_, values = parse_type(type_), [*values, None]
    rows = relation(engine, type_, values)
    found = engine.rows(
        f"SELECT a.i, b.i FROM {rows} AS a JOIN {rows} AS b ON {engine.match('a.v', 'b.v', type_)}"
    )
    assert sorted(found) == [(i, j) for i, a in enumerate(values) for j, b in enumerate(values) if a == b]


def test_numbers_and_json(engine):
    counted = engine.rows(f"SELECT count(DISTINCT n), min(n), max(n) FROM {engine.numbers(20_001)}")
    assert counted == [(20_001, 0, 20_000)]
    members = {'a "b"': "é'\\\n", "n": 1, "none": None, "yes": True}
    pairs = [
        (name, engine.literal(value) if value else "CAST(NULL AS INTEGER)") for name, value in members.items()
    ]
    [(text,)] = engine.rows(f"SELECT {engine.json_object(pairs)}")
    assert json.loads(text) == members


def test_the_sum_of_row_hashes_changes_with_any_change_to_the_rows(engine):
    tables = [
        "(1, 'a'), (2, 'b')", "(1, 'b'), (2, 'a')", "(-1, 'a'), (2, 'b')", "(1, ''), (2, 'b')",
        "(1, NULL), (2, 'b')", "(0, 'a'), (2, 'b')", "(NULL, 'a'), (2, 'b')",
    ]  # fmt: skip
    number = parse_type("decimal(9,2)")
    hash_ = engine.row_hash([(engine.cast("n", number), number), ("s", types.TEXT)])
    each_table = [*tables, "(2, 'b'), (1, 'a')"]
    sums = (f"(SELECT sum({hash_}) FROM (VALUES {rows}) AS t (n, s))" for rows in each_table)
    [found] = engine.rows(f"SELECT {', '.join(sums)}")
    assert len(set(found)) == len(tables) and found[0] == found[-1]
