from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import Contract, TextFormat
from hopcat_core.sources.arrow import array_of, arrow_type, to_arrow
from hopcat_core.sources.conform import converted
from hopcat_core.sources.convert import convert
from hopcat_core.sources.csv.formats import rewriter


def one(value, type_):
    array = convert("s", Column("c", parse_type(type_)), pa.array([None, value]))
    assert array.type == arrow_type(parse_type(type_))
    return array[1].as_py()


@pytest.mark.parametrize(
    ("value", "type_", "expected"),
    [
        (" +12.00 ", "integer", 12),
        ("  ", "integer", None),
        (2.0, "integer", 2),
        (5, "decimal(3,2)", Decimal(5)),
        (1e20, "decimal(38,0)", Decimal(10**20)),
        (".5", "decimal(2,2)", Decimal("0.5")),
        ("Yes", "boolean", True),
        ("2024/1/5 9:03", "timestamp", datetime(2024, 1, 5, 9, 3)),
        ("2024/01/31 23:59:59.123000000", "timestamp", datetime(2024, 1, 31, 23, 59, 59, 123000)),
        ("2024-01-01T02:00:00+02:00", "timestamptz", datetime(2024, 1, 1, tzinfo=UTC)),
        ("2024-01-01 00:00:00", "date", date(2024, 1, 1)),
        ([1, 2], "json", "[1,2]"),
    ],
)
def test_lossless(value, type_, expected):
    assert one(value, type_) == expected


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        ("0x10", "integer"), ("1.23457E+11", "bigint"), (1.5, "integer"), ("300", "tinyint"),
        (1.234, "decimal(10,2)"), ("9" * 45, "decimal(38,0)"), ("1e-60", "decimal(38,2)"),
        ("1e999", "double"),
        (2**60 + 1, "double"), ("12345678901234567891", "double"), (2, "boolean"),
        ("2024-02-30", "date"),
        ("01/02/2024", "date"), (datetime(2024, 1, 1, 12), "date"), ("2024-01-01 10:00", "timestamptz"),
        ("2024-01-01 00:00:00.0000001", "timestamp"), (b"\xff", "text"), ("abc", "uuid"),
    ],
)  # fmt: skip
def test_lossy(value, type_):
    with pytest.raises(SourceError, match=r"s: the column c holds .* cannot become"):
        one(value, type_)


@given(
    st.from_regex(r"-?[0-9]{1,42}(\.[0-9]{1,25})?(e-?[0-9]{1,2})?", fullmatch=True),
    st.integers(1, 38),
    st.data(),
)
def test_a_decimal_is_exact_or_refused(text, size, data):
    scale = data.draw(st.integers(0, size))
    scaled = Fraction(text) * 10**scale
    if scaled.denominator == 1 and abs(scaled) < 10**size:
        assert Fraction(one(text, f"decimal({size},{scale})")) == Fraction(text)
    else:
        with pytest.raises(SourceError):
            one(text, f"decimal({size},{scale})")


MASKS = {
    "dd.MM.yyyy": "%d.%m.%Y",
    "M/d/yyyy H:mm": "%m/%d/%Y %H:%M",
    "HH:mm:ss.SSS dd-MM-yyyy": "%H:%M:%S.%f %d-%m-%Y",
    "ddMMyyyy'T'HH": "%d%m%YT%H",
}


@given(st.sampled_from(sorted(MASKS)), st.datetimes(datetime(1000, 1, 1)), st.data())
def test_a_masked_moment_is_what_strptime_makes_of_it_or_refused(mask, moment, data):
    text = moment.strftime(MASKS[mask].replace("%f", f"{moment.microsecond // 1000:03}"))
    at = data.draw(st.integers(0, len(text)))
    text = text[:at] + data.draw(st.sampled_from(["", "0", "3", "9"])) + text[at + 1 :]
    column = Column("c", parse_type("timestamp"))
    read = partial(convert, "s", column, pa.array([text]), rewriter(column.type, TextFormat(format=mask)))
    try:
        expected = datetime.strptime(text, MASKS[mask])
    except ValueError:
        with pytest.raises(SourceError):
            read()
    else:
        assert read().to_pylist() == [expected]


def test_a_large_scale_does_not_wrap_around():
    for number in range(10**18, 10**19, 10**17):
        for value in (str(number), Decimal(number)):
            with pytest.raises(SourceError):
                one(value, "decimal(38,30)")


@pytest.mark.parametrize("form", [list, iter, pd.DataFrame, pa.Table.from_pylist])
def test_rows_of_any_form_conform(form):
    data = to_arrow(form([{"B": "x", "a": 1}, {"a": None, "B": None}]))
    columns = [Column("id", parse_type("integer")), Column("b", parse_type("text"))]
    found = converted(
        Contract(namespace="", name="s"), columns, columns, data.select(["a", "B"]).to_batches()
    )
    assert pa.Table.from_batches(found).to_pydict() == {"id": [1, None], "b": ["x", None]}


@given(
    st.one_of(
        st.lists(st.none() | each, min_size=1)
        for each in (st.text(), st.integers(), st.floats(), st.integers() | st.floats())
    )
)
def test_values_become_the_same_array_with_and_without_pandas(values):
    few, bulk = array_of(values), array_of(values, bulk=True)
    assert (few.type, repr(few.to_pylist())) == (bulk.type, repr(bulk.to_pylist()))
