"""Comparing rows with a golden data set. Order is ignored and duplicates count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa

from hopcat_core.base import personal
from hopcat_core.base.errors import ProjectError, SourceError, unknown
from hopcat_core.base.layout import Column
from hopcat_core.base.text import padded
from hopcat_core.base.types import TEXT
from hopcat_core.datasets.cells import family
from hopcat_core.datasets.store import find_data_set, read_data_set
from hopcat_core.project import Project
from hopcat_core.sources.arrow import columns_of, to_arrow
from hopcat_core.sources.convert import carrier, convert
from hopcat_core.sources.kinds import match_columns

SHOWN_ROWS = 20
_Row = tuple[Any, ...]


@dataclass(frozen=True)
class Difference:
    name: str
    columns: list[str]
    """Those that were compared."""
    row_count: int
    """Of the data set."""
    problems: list[str]
    """Fields that are missing, extra or of another type."""
    missing: list[_Row]
    unexpected: list[_Row]

    @property
    def matches(self) -> bool:
        return not (self.problems or self.missing or self.unexpected)

    def __str__(self) -> str:
        """Sorted, so that the two states of a changed row are neighbours."""
        if self.matches:
            return f"The rows match the data set {self.name} ({self.row_count})."
        signed = [*(("-", row) for row in self.missing), *(("+", row) for row in self.unexpected)]
        signed.sort(key=lambda each: [str(value).zfill(20) for value in each[1][:1]])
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
    typed, ignored = find_data_set(project, name)[1] is not None, {each.casefold() for each in ignore}
    if not actual.num_columns:  # an empty list has no fields to differ in
        actual = golden[:0]
    names = [*golden.column_names, *actual.column_names]
    if odd := [name for name in ignore if name.casefold() not in map(str.casefold, names)]:
        raise ProjectError(f"There is no field to ignore: {unknown('field', odd[0], names)}")
    expected, given = (
        [c for c in columns_of(t.schema) if c.name.casefold() not in ignored] for t in (golden, actual)
    )
    found = match_columns(expected, given)
    problems = [f"The field {c.name} is missing." for c in expected if c.name not in found]
    problems += [f"The field {c.name} is not in the data set." for c in given if c not in found.values()]
    sides = []
    for own in (column for column in expected if column.name in found):
        new = found[own.name]
        values = actual.column(actual.column_names.index(new.name)).combine_chunks()
        if typed and family(own.type) != family(new.type) and values.null_count < len(values):
            problems.append(f"The field {own.name} is {family(new.type)}, not {family(own.type)}.")
        sides.append(_comparable(golden[own.name].combine_chunks(), values, own, new))
    wanted, got = (Counter(zip(*(pair[side] for pair in sides), strict=True)) for side in (0, 1))
    missing, unexpected = list((wanted - got).elements()), list((got - wanted).elements())
    return Difference(name, list(found), len(golden), problems, missing, unexpected)


def _comparable(golden: pa.Array, actual: pa.Array, own: Column, new: Column) -> list[list[Any]]:
    """Both sides as Python values of one type: that of the rows, else the data set's, else text."""
    for type_ in (carrier(new.type), own.type, TEXT):
        try:
            sides = [convert("", Column(own.name, type_), side).to_pylist() for side in (golden, actual)]
        except SourceError:
            continue
        if type_.kind == "decimal":
            return [[None if value is None else Decimal(value) for value in side] for side in sides]
        return [[value if value == value else "NaN" for value in side] for side in sides]
    return [golden.to_pylist(), actual.to_pylist()]


def assert_data_set(project: Project, name: str, rows: Any, *, ignore: Sequence[str] = ()) -> None:
    """For tests: fails with the rows that differ."""
    __tracebackhide__ = True
    if not (difference := check_data_set(project, name, rows, ignore=ignore)).matches:
        raise AssertionError(str(difference))
