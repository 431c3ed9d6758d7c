"""A key hashes the same on every engine. Expected values come from a plain Python model of each recipe."""

import hashlib
from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

BLANKS = "".join(map(chr, range(33)))
TEXTS = ["straße", "\ta b ", "  ", "", None, "^^", "a||b", "İıǅΣς", "ΟΔΟΣ", "\u00a0x", "\\", "é"]


def hop_hash(
    parts,
    *,
    algorithm="md5",
    form="hex",
    casing="upper",
    trim=True,
    delimiter="||",
    placeholder="^^",
    prefix="",
    suffix="",
):
    texts = [part.decode("latin-1") if isinstance(part, bytes) else part or placeholder for part in parts]
    texts = [each.strip(BLANKS) if trim else each for each in texts]
    texts = [{"upper": each.upper(), "lower": each.lower(), "none": each}[casing] for each in texts]
    text = delimiter.join(filter(None, [prefix, *texts])) + suffix
    digest = hashlib.new(algorithm, text.encode()).digest()
    return (
        {"hex": digest.hex(), "string": "-".join(map(str, digest)), "binary": digest}[form] if text else None
    )


def recipe(**settings):
    settings = {"style": "hop", "casing": "upper", "trim": True} | settings
    return "hash: {" + ", ".join(f"{key}: '{value}'" for key, value in settings.items()) + "}\n"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algorithm": "sha1", "casing": "lower", "trim": False, "placeholder": "Nil"},
        {"algorithm": "sha256", "form": "string", "prefix": "pre:", "suffix": ":Suf", "delimiter": "#"},
        {"algorithm": "sha512", "casing": "none", "placeholder": ""},
        {"form": "binary"},
        {"form": "binary", "casing": "lower", "trim": False, "prefix": "p"},
    ],
    ids=str,
)
def test_hops_recipe_bit_for_bit(lab, settings):
    rows = [(i, TEXTS[i % len(TEXTS)]) for i in range(60)]
    lab.table("s", "id integer, code text", rows)
    lab.models(
        recipe(**settings) + "hubs: {hub_a: {key: [id, code], sources: s}, hub_b: {key: id, sources: s}}\n"
        "links: {lnk_ab: {hubs: [hub_a, hub_b], dependent_keys: code, sources: s}}"
    )
    lab.load(1)
    hubs = [(hop_hash([str(i), code], **settings), hop_hash([str(i)], **settings), code) for i, code in rows]
    assert lab.bag("SELECT ab_hk, a_hk, b_hk FROM lnk_ab") == {
        (hop_hash(each, **settings), *each[:2]): 1 for each in hubs
    }


@pytest.mark.parametrize(
    ("type_", "value", "java", "safe"),
    [
        ("float8", 12.0, "12.0", "12"),
        ("float8", 1e7, "1.0E7", "10000000"),
        ("float8", -1.25e-4, "-1.25E-4", "-1.25E-4"),
        ("float8", 1.5e22, "1.5E22", "1.5E22"),
        ("float8", 12345678.9, "1.23456789E7", "1.23456789E7"),
        ("float8", 0.001, "0.001", "0.001"),
        ("decimal(2,2)", Decimal("0.50"), "0.5", "0.5"),
        ("decimal(9,2)", Decimal("100"), "100.0", "100"),
        ("decimal(9,0)", Decimal("100"), "100", "100"),
        ("date", date(987, 1, 31), "0987/01/31 00:00:00.000", "0987-01-31"),
        ("timestamp", datetime(2024, 1, 31), "2024/01/31 00:00:00.000000000", "2024-01-31"),
        (
            "timestamp",
            datetime(2024, 1, 31, 1, 2, 3, 40),
            "2024/01/31 01:02:03.000040000",
            "2024-01-31 01:02:03.000040",
        ),
        ("boolean", True, "Y", "true"),
    ],
)
def test_typed_keys_have_one_text(lab, type_, value, java, safe):
    lab.table("s", f"k {type_}", [(value,)])
    for name, header, text in (("hub_hop", recipe(), java), ("hub_safe", "", safe)):
        lab.models(header + f"hubs: {{{name}: {{key: k, hash_key: hk, sources: s}}}}")
        lab.load(1)
        assert lab.rows(f"SELECT hk FROM {name}") == [(hashlib.md5(text.encode()).hexdigest(),)]


def test_the_default_recipe_tells_any_two_keys_apart(lab):
    lab.table("s", "a text, b text")
    lab.models("hubs: {hub_s: {key: [a, b], sources: s}}")
    part = st.none() | st.text("|^\\aA 12", max_size=3)

    @settings(max_examples=6)
    @given(st.sets(st.tuples(part, part), min_size=150))
    def check(keys):
        keys = (keys | {("12", "3"), ("1", "23"), ("^^", "a"), (None, "a"), ("a||b", "c"), ("a", "b||c")}) - {
            (None, None)
        }
        lab.reset()
        lab.fill("s", keys)
        lab.load(1)
        assert set(lab.warehouse.sql("SELECT a, b FROM hub_s")) == keys
        assert len(lab.bag("SELECT s_hk FROM hub_s")) == len(keys)

    check()


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("header", "first", "second"),
    [(recipe(delimiter=""), ("12", "3"), ("1", "23")), (recipe(), ("^^", "a"), (None, "a"))],
)
def test_keys_that_hash_alike_stop_the_load(lab, header, first, second, together):
    lab.table("s", "a text, b text", [first])
    lab.models(header + "hubs: {hub_s: {key: [a, b], sources: s}}")
    if not together:
        lab.load(1)
    lab.fill("s", [first] * together + [second])
    assert "get the same hash key" in lab.failure(2, "hub_s")


def test_a_real_md5_collision_stops_the_load(lab):
    text = "TEXTCOLLBYfGiJUETHQ4h{}cKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak"  # Marc Stevens, 2024
    lab.table("s", "a text PRIMARY KEY", [(text.format(each),) for each in "AE"])
    lab.models("hubs: {hub_s: {key: a, sources: s}}")
    assert "get the same hash key" in lab.failure(1, "hub_s")


def test_keys_that_the_recipe_makes_equal_are_one_key(lab):
    lab.table("s", "a text PRIMARY KEY", [("abc",), (" ABC",)])
    lab.models(recipe() + "hubs: {hub_s: {key: a, sources: s}}")
    assert lab.load(1) == {"hub_s": 1}


def test_a_composite_column_stores_its_parts_joined(lab):
    lab.table("s", "a text, b integer", [(" ikl", 1)])
    lab.models(recipe(delimiter="#", suffix="#") + "hubs: {hub_s: {key: code, sources: {s: [a, b]}}}")
    lab.load(1)
    assert lab.rows("SELECT s_hk, code FROM hub_s") == [(hashlib.md5(b"IKL#1#").hexdigest(), "ikl#1")]


@pytest.mark.parametrize("remembered", [True, False])
def test_another_recipe_is_refused(lab, remembered):
    lab.table("s", "a text", [("abc",)])
    lab.models("hubs: {hub_s: {key: a, sources: s}}")
    lab.load(1)
    if not remembered:  # as in a warehouse that Hop loaded
        lab.warehouse.sql("DROP TABLE hopcat_state")
    lab.models("hash: {casing: upper}\nhubs: {hub_s: {key: a, sources: s}}")
    assert "another hash recipe" in lab.failure(2, "hub_s")
    lab.models("hubs: {hub_s: {key: a, sources: s}}")
    assert lab.load(2) == {"hub_s": 0}
