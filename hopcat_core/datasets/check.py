"""Comparing rows with a golden data set. Order is ignored and duplicates count."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopcat_core.base import personal
from hopcat_core.base.errors import ProjectError, SourceError, unknown
from hopcat_core.base.layout import Column
from hopcat_core.base.text import padded
from hopcat_core.base.types import TEXT, DataType
from hopcat_core.datasets.cells import family
from hopcat_core.datasets.store import find_data_set, read_data_set
from hopcat_core.project import Project
from hopcat_core.sources.arrow import arrow_type, columns_of, to_arrow
from hopcat_core.sources.convert import carrier, convert
from hopcat_core.sources.kinds import match_columns

SHOWN_ROWS = 20
_Row = tuple[Any, ...]


@dataclass(frozen=True)
class Difference:
    name: str
    columns: list[str]
    """The columns that were compared."""
    row_count: int
    """How many rows the data set has."""
    problems: list[str]
    """Fields that are missing, extra or of another type."""
    missing: list[_Row]
    unexpected: list[_Row]

    @property
    def matches(self) -> bool:
        return not (self.problems or self.missing or self.unexpected)

    def __str__(self) -> str:
        """The difference as a diff.

        Rows are sorted, so that the two states of a changed row are neighbours.
        """
        if self.matches:
            return f"The rows match the data set {self.name} ({self.row_count})."
        signed = [*(("-", row) for row in self.missing), *(("+", row) for row in self.unexpected)]
        signed.sort(key=lambda line: [str(value).zfill(20) for value in line[1][:1]])
        cells = [
            (" ", *self.columns),
            *((sign, *map(_shown, row, self.columns)) for sign, row in signed[:SHOWN_ROWS]),
        ]
        lines = ["  ".join(row).rstrip() for row in padded(cells)] if signed else []
        more = [f"… and {len(signed) - SHOWN_ROWS} more"] if len(signed) > SHOWN_ROWS else []
        title = (
            f"The rows differ from the data set {self.name}: "
            f"{len(self.missing)} missing (-), {len(self.unexpected)} unexpected (+)."
        )
        return "\n".join((title, *self.problems, *lines, *more))


def _shown(value: object, column: str) -> str:
    return (
        "NULL" if value is None else personal.shown(repr(value) if isinstance(value, str) else value, column)
    )


def check_data_set(project: Project, name: str, rows: Any, *, ignore: Sequence[str] = ()) -> Difference:
    """How pandas, Arrow or plain rows differ from a data set, apart from the fields to `ignore`."""
    golden, actual = read_data_set(project, name), to_arrow(rows)
    typed, ignored = find_data_set(project, name)[1] is not None, {name.casefold() for name in ignore}
    if not actual.num_columns:  # an empty list has no fields to differ in
        actual = golden[:0]
    names = [*golden.column_names, *actual.column_names]
    if odd := [name for name in ignore if name.casefold() not in map(str.casefold, names)]:
        raise ProjectError(f"There is no field to ignore: {unknown('field', odd[0], names)}")
    expected, given = (
        [column for column in columns_of(table.schema) if column.name.casefold() not in ignored]
        for table in (golden, actual)
    )
    found = match_columns(expected, given)
    problems = [f"The field {column.name} is missing." for column in expected if column.name not in found]
    problems += [
        f"The field {column.name} is not in the data set." for column in given if column not in found.values()
    ]
    pairs = []
    for own in (column for column in expected if column.name in found):
        new = found[own.name]
        values = actual.column(actual.column_names.index(new.name))
        if typed and family(own.type) != family(new.type) and values.null_count < len(values):
            problems.append(f"The field {own.name} is {family(new.type)}, not {family(own.type)}.")
        pairs.append(_in_one_type(golden[own.name], values, own, new))
    wanted, got = (
        Counter(zip(*(pair.values(side, rows) for pair in pairs), strict=True))
        for side, rows in enumerate(_without_twins(pairs, len(golden), len(actual)))
    )
    missing, unexpected = list((wanted - got).elements()), list((got - wanted).elements())
    return Difference(name, list(found), len(golden), problems, missing, unexpected)


class _Pair(NamedTuple):
    """One column of the data set, and of the rows."""

    sides: list[pa.ChunkedArray]
    type: DataType | None
    """None if no one type holds both."""

    def values(self, side: int, rows: pa.Array) -> list[Any]:
        """As Python values that are equal where the cells mean the same."""
        values = self.sides[side].take(rows).to_pylist()
        if self.type and self.type.kind == "decimal":
            return [None if value is None else Decimal(value) for value in values]
        return [value if value == value else "NaN" for value in values]


def _in_one_type(golden: pa.ChunkedArray, actual: pa.ChunkedArray, own: Column, new: Column) -> _Pair:
    """Both columns in one type: that of the rows, else that of the data set, else text."""
    for type_ in (carrier(new.type), own.type, TEXT):
        with suppress(SourceError):
            column = Column(own.name, type_)
            sides = ([convert("", column, chunk) for chunk in side.chunks] for side in (golden, actual))
            return _Pair([pa.chunked_array(side, arrow_type(type_)) for side in sides], type_)
    return _Pair([golden, actual], None)


def _without_twins(pairs: Sequence[_Pair], golden: int, actual: int) -> list[pa.Array]:
    """The places of each side's rows, less those that both sides have equally often.

    Equal rows get one number, a column at a time, so that no row is held twice.
    """
    if all(pair.sides[0].equals(pair.sides[1]) for pair in pairs):
        return [pa.nulls(0, pa.int64())] * 2
    numbers = np.zeros(golden + actual, np.int64)
    for pair in pairs:
        if pair.type is None:
            return [pa.array(np.arange(count)) for count in (golden, actual)]
        both = pa.chunked_array([*pair.sides[0].chunks, *pair.sides[1].chunks], arrow_type(pair.type))
        cells = pc.rank(both, tiebreaker="dense").to_numpy().astype(np.int64)
        numbers = np.unique(numbers * (len(cells) + 1) + cells, return_inverse=True)[1]
    sides = numbers[:golden], numbers[golden:]
    differs = np.not_equal(*(np.bincount(side, minlength=len(numbers)) for side in sides))
    return [pa.array(np.flatnonzero(differs[side])) for side in sides]


def assert_data_set(project: Project, name: str, rows: Any, *, ignore: Sequence[str] = ()) -> None:
    """For tests: fails with the rows that differ."""
    __tracebackhide__ = True
    if not (difference := check_data_set(project, name, rows, ignore=ignore)).matches:
        raise AssertionError(str(difference))
