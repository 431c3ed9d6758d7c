"""Makes a copy's rows from those that a source gave, once `deriving.py` has worked out its expressions.

A row outside the filter stays in the copy, with nothing but its key. The copy thus still has the source's
counts and checksums, and a row that leaves the filter is a change like any other.

    given                       copy
    id  name  hopcat_inside     id  name  hopcat_outside
    1   ann   true              1   ann   false
    2   bob   false             2   NULL  true

In a feed of operations, such a row gets the operation `OUTSIDE_OPERATION` in place of the mark. A row of an
erased key gets NULL in its personal fields. So does a rejected row whose key cannot be read, since it may
be such a row.
"""

from collections.abc import Sequence

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.sources.look import FAULT
from hopcat_core.warehouse.deliveries.copies import OUTSIDE
from hopcat_core.warehouse.deliveries.operations import OUTSIDE_OPERATION
from hopcat_core.warehouse.deliveries.request import Request
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import KeptField
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import Value, as_text


class Shaping:
    """`given` has a value under the alias `s` for each of the request's `columns`, and `marks` for each
    further column of the look. `inside` is the condition that a row passes the filter, if there is one."""

    def __init__(
        self,
        engine: Engine,
        request: Request,
        given: Sequence[Value],
        marks: dict[str, str],
        inside: str = "",
    ) -> None:
        self._engine, self._request, self._contract = engine, request, request.contract
        self._marks = dict(marks)
        self._joins: list[str] = []
        values = self._without_erased(given[: len(request.columns)])
        if inside:
            values = self._filtered(values, inside)
        self.fields = [
            KeptField(column.name, column.physical, column.type, value.type)
            for column, value in zip(request.columns, values, strict=True)
        ]
        self.marks = list(self._marks)
        self.selected = numbered("c", (value.sql for value in values)) | self._marks
        """The SQL for each column of the copy."""

    def rows(self, relation: str, condition: str = "") -> str:
        """The rows of a relation, shaped into a relation with the columns of a copy."""
        rows = " ".join((f"{relation} AS s", *self._joins))
        return f"(SELECT {aliased(self.selected)} FROM {rows} WHERE {condition or self._engine.true})"

    def _without_erased(self, values: Sequence[Value]) -> list[Value]:
        """A join hashes each row's key once, however many of its fields are personal."""
        row = dict(zip((column.name for column in self._request.columns), values, strict=True))
        is_kept: dict[str, list[str]] = {name: [] for name in row}
        for blank in (blank for blank in self._request.blanks if blank.fields & row.keys()):
            for text, keys in blank.tests(row):
                alias = f"hopcat_erased_{len(self._joins)}"
                erased = f"(SELECT DISTINCT k AS {alias} FROM ({keys}) AS e) AS {alias}_keys"
                self._joins.append(f"LEFT JOIN {erased} ON {alias} = {text}")
                for name in blank.fields & row.keys():
                    is_kept[name].append(f"{alias} IS NULL")
            if fault := self._marks.get(FAULT):
                has_key = " AND ".join(f"{row[name].sql} IS NOT NULL" for name in blank.key)
                for name in blank.fields & row.keys():
                    is_kept[name].append(f"({fault} IS NULL OR {has_key})")
        return [
            value._replace(sql=f"CASE WHEN {' AND '.join(is_kept[name])} THEN {value.sql} END")
            if is_kept[name]
            else value
            for name, value in row.items()
        ]

    def _filtered(self, values: Sequence[Value], inside: str) -> list[Value]:
        engine, operation = self._engine, self._contract.deliveries.operation
        if not operation:
            self._marks[OUTSIDE] = f"NOT {inside}"

        def shaped(column: Column, value: Value) -> Value:
            if column.name == operation:
                outside = engine.literal(OUTSIDE_OPERATION)
                word = f"CASE WHEN {inside} THEN {as_text(engine, value)} ELSE {outside} END"
                return Value(engine.cast(word, types.TEXT), types.TEXT)
            if column.name in self._request.identifying:
                return value
            return value._replace(sql=f"CASE WHEN {inside} THEN {value.sql} END")

        return [shaped(*pair) for pair in zip(self._request.columns, values, strict=True)]
