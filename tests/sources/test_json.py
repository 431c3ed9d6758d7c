import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources.helpers import look, rows, typed, types_of
from support import crm_project, write

from hopcat_core.base.errors import BadValue, HopcatError, SourceError
from hopcat_core.definitions import Definition, discover_source
from hopcat_core.sources.json import records, values

ORDERS = [
    {
        "id": 1,
        "day": "2024-01-31",
        "to": {"zip": "01234", "geo": {"lat": 0.1 + 0.2}},
        "lines": [{"n": 1.5}, {"n": 2}],
    },
    {"id": 2, "to": None, "lines": [], "paid": True},
]
LINES = "".join(json.dumps(order) + "\n" for order in ORDERS)


@pytest.fixture
def project(home):
    return crm_project(home)


def discovered(project, content, name="f.json", **options):
    (project.home / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return discover_source(project, Definition(path=name, **options), write=False)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        json.dumps(ORDERS, indent=2),
        json.dumps({"page": 1, "result": {"orders": ORDERS}}),
        "".join(json.dumps(order, indent=2) for order in ORDERS),
        ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
        json.dumps(ORDERS).encode("utf-16"),
    ],
    ids=["lines", "array", "envelope", "jq", "windows", "powershell"],
)
def test_nested_objects_are_fields_however_the_records_are_framed(project, content):
    contract = discovered(project, content)
    assert types_of(contract) == {
        "id": "bigint",
        "day": "date",
        "to.zip": "text",
        "to.geo.lat": "double",
        "lines": "json",
        "paid": "boolean",
    }
    assert rows(project, contract) == [
        (1, date(2024, 1, 31), "01234", 0.1 + 0.2, '[{"n":1.5},{"n":2}]', None),
        (2, None, None, None, "[]", True),
    ]
    assert look(project, contract).layout == contract.layout


def test_an_array_becomes_rows(project):
    contract = discovered(project, LINES, explode="lines")
    assert rows(project, contract, ["id", "lines.n"]) == [(1, Decimal("1.5")), (1, 2)]
    assert rows(project, contract, ["id"]) == [(1,), (1,)]
    write(project.home, {"f.json": LINES.replace('"lines"', '"items"')})
    assert "lines.n" not in look(project, contract).layout.names

    deep = discovered(project, '{"a": 1, "b": [{"c": 2, "d": [3, 4]}, {"c": 5, "d": [6]}]}', explode="b.d")
    assert (deep.layout.names, rows(project, deep)) == (
        ["a", "b.c", "b.d"],
        [(1, 2, 3), (1, 2, 4), (1, 5, 6)],
    )
    with pytest.raises(SourceError, match="no record has the array line "):
        discovered(project, LINES, explode="line")


def test_a_key_that_appears_or_disappears_anywhere_in_a_file_is_drift(project, monkeypatch):
    monkeypatch.setattr(records, "FIRST_BLOCK_BYTES", 1)
    contract = discovered(project, '{"id": 1, "to": {"city": "a"}}\n', "f.jsonl")
    for text, names in (
        ('{"id": 1}\n' * 5 + '{"to": {"city": "a", "zip": 1}}', ["id", "to.city", "to.zip"]),
        ('{"id": 1, "to": null}\n{"to": []}', ["id", "to.city"]),
        ("", ["id", "to.city"]),
        ('{"id": 1, "to": {"town": "a"}}', ["id", "to.town"]),
    ):
        write(project.home, {"f.jsonl": text})
        assert look(project, contract).layout.names == names
    with pytest.raises(SourceError, match=r"has no column to\.city"):
        rows(project, contract)


def test_a_key_that_only_some_files_have_is_optional(project):
    write(project.home / "in", {"1.jsonl": '{"id": 1, "to": {"zip": "a"}}', "2.jsonl": '{"id": 2}'})
    contract = discover_source(project, Definition(path="in/*.jsonl", name="f"))
    assert (contract.files.optional, rows(project, contract)) == (("to.zip",), [(1, "a"), (2, None)])
    assert not look(project, contract).odd_files


def test_numbers_keep_every_digit(project):
    text = '{"a": 123456789012345678901234567890, "b": 0.1234567890123456789, "c": 1.50}\n{"c": "x"}'
    contract = discovered(project, text)
    assert rows(project, contract)[0] == (
        "123456789012345678901234567890",
        Decimal("0.1234567890123456789"),
        "1.50",
    )


VALUES = st.sampled_from(
    [
        "null",
        "7",
        "-0",
        "7.0",
        "1.50",
        "1.505",
        "1e2",
        "1e17",
        "9" * 17,
        "9" * 25,
        '"7"',
        '"x"',
        "true",
        "[1]",
    ]
)


@settings(max_examples=40)
@given(VALUES, VALUES, st.sampled_from(["bigint", "decimal(18,2)", "text", "boolean"]))
def test_a_value_reads_the_same_whatever_is_beside_it(project, value, other, type_):
    contract = typed(discovered(project, '{"v": 1, "w": 1}'), v=type_, w="bigint")

    def first(text):
        write(project.home, {"f.json": text})
        try:
            return rows(project, contract, limit=1)
        except BadValue:
            return "refused"

    assert first(f'{{"v": {value}, "w": 1}}') == first(
        f'{{"v": {value}, "w": 1}}\n{{"v": {other}, "w": "x"}}'
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": ', r"f.json:3: .*truncated"),
        ('[\n{"a": 1},\n{"a": NaN}]', r"f.json:3: .* at 'NaN"),
        ("[1, 2]", "a record must be an object"),
        ("", "is empty"),
        ("[]", "no record with a key"),
        ('{"a.b": 1, "a": {"b": 2}}', "both as one key and as a nested one"),
        ('{"a": [{"x": 1}], "b": [{"x": 1}]}', "--records a"),
        (b'{"a": "\xe9"}', "UTF-8"),
        ('{"a": ' * 5000 + "1" + "}" * 5000, "f.json"),
    ],
    ids=range(9),
)
def test_bad_files_say_why(project, content, message):
    with pytest.raises(SourceError, match=message):
        discovered(project, content)


def test_lines_keep_their_order_across_threads_whatever_their_length(project, monkeypatch):
    monkeypatch.setattr(values, "_THREAD_BYTES", 256)
    for longest in (10, 2000):
        found = [{"n": n, "a": [{"t": "x" * (longest if n == 70 else 1)}] * (n % 3)} for n in range(200)]
        contract = discovered(project, "\n".join(map(json.dumps, found)), explode="a")
        assert rows(project, contract) == [(record["n"], a["t"]) for record in found for a in record["a"]]


def test_only_a_document_has_a_limit(project, monkeypatch):
    monkeypatch.setattr(records, "MAX_DOCUMENT_BYTES", 50)
    assert len(rows(project, discovered(project, LINES))) == 2
    with pytest.raises(SourceError, match="Save it as JSON Lines"):
        discovered(project, json.dumps(ORDERS, indent=1))


JSON = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["x", 1.5]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "b", "A"]), inner),
    max_leaves=6,
)


@settings(max_examples=50)
@given(
    st.lists(st.dictionaries(st.sampled_from("ab"), JSON, min_size=1), min_size=1, max_size=3), st.booleans()
)
def test_any_records_are_read_without_drift_or_refused(project, monkeypatch, found, explode):
    try:
        contract = discovered(project, json.dumps(found), explode="a" if explode else "")
    except HopcatError:
        assert explode
        return
    assert look(project, contract).layout == contract.layout
    count = len(rows(project, contract))
    assert explode or count == len(found)
    with monkeypatch.context() as patch:  # each record in a block of its own
        patch.setattr(records, "FIRST_BLOCK_BYTES", 0)
        patch.setattr(records, "CHUNK_BYTES", 0)
        lines = discovered(
            project, "\n".join(map(json.dumps, found)), "f.jsonl", explode=contract.files.explode
        )
    assert set(lines.layout.names) == set(contract.layout.names)
