"""Works out derived fields and the row filter, batch by batch, as rows pass from a source to the warehouse.

A DuckDB in this process does that for every warehouse, so an expression has only one meaning.

    from the source         to the warehouse, with `code` = upper(name), where region = 'EU'
    id  name  region        id  code  hopcat_inside
    1   ann   EU            1   ANN   true
    2   bob   US            2   NULL  false
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.catalog import Contract
from hopcat_core.sources import Rows, Session, expressions
from hopcat_core.sources.evaluation import over_batch, worked_out
from hopcat_core.sources.expressions import FILTER
from hopcat_core.sources.look import FAULT
from hopcat_core.sources.scratch import scratch_database
from hopcat_core.warehouse.deliveries.request import Request
from hopcat_core.warehouse.engines import Engine, engine_for
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import Value

if TYPE_CHECKING:
    import pyarrow as pa

INSIDE = "hopcat_inside"
"""Whether a row passes the filter. A rejected row does: what it would say is not known."""


def with_derived(session: Session, request: Request, rows: Rows) -> Rows:
    """The request's `columns`, the look's marks, and then `INSIDE` if there is a filter.

    `rows` has the request's `asked` fields, and then those marks.
    """
    import pyarrow as pa

    from hopcat_core.sources.conform import conformed

    if not (fields := request.derives):
        return rows
    contract, deriver = request.contract, _Deriver(session, request, rows.columns)
    made = [deriver.column(field) for field in fields]
    conform = partial(conformed, Contract(namespace="", name=contract.name), made, made)
    both = [*rows.columns, *conform(()).columns]
    names = [column.name for column in both]
    marks = names[len(request.asked) : len(rows.columns)] + [INSIDE] * (FILTER in fields)
    places = [names.index(name) for name in (*(column.name for column in request.columns), *marks)]

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows.batches:
            result = worked_out(contract, fields, partial(deriver.run, batch))
            done = 0
            for part in conform(result.to_batches()).batches:
                arrays = [*batch.slice(done, len(part)).columns, *part.columns]
                yield pa.RecordBatch.from_arrays(arrays, names).select(places)
                done += len(part)

    return Rows(tuple(both[place] for place in places), batches())


@contextmanager
def _scratch_engine() -> Iterator[Engine]:
    with scratch_database() as local:
        engine = engine_for(local.connection)
        engine.session = local
        yield engine


class _Deriver:
    """The SQL of a request's expressions, over batches that have these columns."""

    def __init__(self, session: Session, request: Request, columns: Sequence[Column]) -> None:
        self._engine = session.enter_context(_scratch_engine())
        self._request, self._contract = request, request.contract
        self._given = {
            column.name: Value(f"c{place}", self._engine.storable(column.type))
            for place, column in enumerate(columns)
        }
        self._is_rejected = f"{self._given[FAULT].sql} IS NOT NULL" if FAULT in self._given else "FALSE"
        self._values = {field: self._value(field) if field else self._inside() for field in request.derives}

    def column(self, field: str) -> Column:
        return Column(field or INSIDE, self._values[field].type)

    def run(self, batch: "pa.RecordBatch", fields: Sequence[str]) -> "pa.Table":
        """A column for each of these fields, with its rows in the batch's order."""
        from hopcat_core.sources.database.duckdb import selected

        engine, values = self._engine, [self._values[field] for field in fields]
        typed = aliased({given.sql: engine.cast(given.sql, given.type) for given in self._given.values()})
        computed = aliased(numbered("f", (value.sql for value in values)))
        out = ", ".join(selected(Column(f"f{place}", value.type)) for place, value in enumerate(values))
        query = f"SELECT {out} FROM (SELECT {computed} FROM (SELECT {typed} FROM batch))"
        return over_batch(engine.session, batch, query)

    def _sql(self, field: str) -> str:
        """Text is cased by Unicode's full mapping, as keys are."""
        operands = {name: (value.sql, value.type) for name, value in self._given.items()}
        return expressions.translated(self._contract, field, operands, self._engine.case)

    def _inside(self) -> Value:
        return Value(f"({self._is_rejected} OR coalesce({self._sql(FILTER)}, FALSE))", types.BOOLEAN)

    def _value(self, field: str) -> Value:
        request, type_ = self._request, self._type(field)
        sql = self._engine.cast(self._sql(field), type_)
        inputs = [self._given[name].sql for name in expressions.inputs_of(self._contract, field)]
        if FAULT in self._given and inputs:  # a NULL there may stand for the bad value
            unknown = " OR ".join(f"{value} IS NULL" for value in inputs)
            sql = f"CASE WHEN NOT ({self._is_rejected} AND ({unknown})) THEN {sql} END"
        is_key = field in request.identifying or any(field in blank.key for blank in request.blanks)
        if self._contract.where and (not is_key or field == self._contract.deliveries.operation):
            sql = f"CASE WHEN {self._inside().sql} THEN {sql} END"
        return Value(sql, type_)

    def _type(self, field: str) -> types.DataType:
        """A decimal has DuckDB's own, since the contract's would round once an input has gained decimals."""
        engine, own = self._engine, self._contract.layout.column(field)
        assert own is not None
        if own.type.kind != "decimal":
            return engine.storable(own.type)
        nulls = aliased({given.sql: engine.cast("NULL", given.type) for given in self._given.values()})
        query = f"SELECT {self._sql(field)} AS v FROM (SELECT {nulls})"
        [found] = worked_out(self._contract, [field], lambda _: engine.describe(query)).columns
        return engine.storable(found.type if found.type.kind == "decimal" else own.type)
