"""Makes a copy's rows from those that a source gave, with its derived fields and its row filter.

The warehouse does that, whether the source was read in place or copied out, so both give the same values.
A row outside the filter stays in the copy, with nothing but its key. The copy thus still has the source's
counts and checksums, and a row that leaves the filter is a change like any other.

    given                   copy, with `code` = upper(name), where region = 'EU'
    id  name  region        id  code  hopcat_outside
    1   ann   EU            1   ANN   false
    2   bob   US            2   NULL  true

In a feed of operations, such a row gets the operation `OUTSIDE_OPERATION` in place of the mark. A row of an
erased key gets NULL in its personal fields.
"""

from collections.abc import Mapping, Sequence

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.sources import expressions
from hopcat_core.sources.look import FAULT
from hopcat_core.warehouse.deliveries.copies import OUTSIDE
from hopcat_core.warehouse.deliveries.operations import OUTSIDE_OPERATION
from hopcat_core.warehouse.deliveries.request import Request
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import KeptField
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import Value, as_text, convert


class Shaping:
    """`given` has a value under the alias `s` for each of the request's `asked` fields, and `marks` for each
    further column of the look."""

    def __init__(
        self, engine: Engine, request: Request, given: Sequence[Value], marks: dict[str, str]
    ) -> None:
        self._engine, self._request, self._contract = engine, request, request.contract
        self._given = dict(zip((column.name for column in request.asked), given, strict=True))
        self._marks = dict(marks)
        self._is_rejected = f"{marks[FAULT]} IS NOT NULL" if FAULT in marks else ""
        values = [self._value(column) for column in request.columns]
        self._joins: list[str] = []
        values = self._without_erased(values)
        if self._contract.where:
            values = self._filtered(values)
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

    def _translated(self, field: str, given: Mapping[str, Value]) -> str:
        """Text is compared by its bytes and cased by Unicode's rules, whatever the database's locale."""
        engine, operands = self._engine, {}
        for name in expressions.inputs_of(self._contract, field):
            type_ = engine.storable(given[name].type)
            sql = convert(engine, given[name], type_)[0]
            operands[name] = f"({engine.bytewise(sql)})" if type_.kind == "text" else sql, type_

        def case(text: str, upper: bool) -> str:
            return f"({engine.bytewise(engine.case(text, upper))})"

        return expressions.translated(self._contract, field, engine.dialect, operands, case)

    def _value(self, column: Column) -> Value:
        if column.name not in self._contract.derived:
            return self._given[column.name]
        engine, sql = self._engine, self._translated(column.name, self._given)
        type_ = self._decimal_type(column.name) if column.type.kind == "decimal" else None
        type_ = type_ or engine.storable(column.type)
        sql = engine.cast(sql, type_)
        inputs = [self._given[name].sql for name in expressions.inputs_of(self._contract, column.name)]
        if self._is_rejected and inputs:  # a NULL there may stand for the bad value
            unknown = " OR ".join(f"{value} IS NULL" for value in inputs)
            sql = f"CASE WHEN NOT ({self._is_rejected} AND ({unknown})) THEN {sql} END"
        return Value(sql, type_)

    def _decimal_type(self, field: str) -> types.DataType | None:
        """The engine's own, since the contract's would round once an input has gained decimals."""
        engine = self._engine
        stored = [engine.storable(value.type) for value in self._given.values()]
        nulls = numbered("c", (engine.cast("NULL", type_) for type_ in stored))
        sql = self._translated(field, dict(zip(self._given, map(Value, nulls, stored), strict=True)))
        [found] = engine.describe(f"SELECT {sql} AS v FROM (SELECT {aliased(nulls)}) AS s").columns
        return engine.storable(found.type) if found.type.kind == "decimal" else None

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
        return [
            value._replace(sql=f"CASE WHEN {' AND '.join(is_kept[name])} THEN {value.sql} END")
            if is_kept[name]
            else value
            for name, value in row.items()
        ]

    def _filtered(self, values: Sequence[Value]) -> list[Value]:
        """A rejected row counts as inside: what it would say is not known, and it never deletes."""
        engine, operation = self._engine, self._contract.deliveries.operation
        inside = f"coalesce({self._translated(expressions.FILTER, self._given)}, {engine.false})"
        if self._is_rejected:
            inside = f"({self._is_rejected} OR {inside})"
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
