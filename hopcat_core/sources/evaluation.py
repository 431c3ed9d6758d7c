"""Runs a contract's expressions over batches of rows, in a DuckDB of their own."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from hopcat_core.base.errors import LoadError, SourceError
from hopcat_core.base.layout import Column
from hopcat_core.base.text import one_line
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.project.sessions import SqlSession
from hopcat_core.sources.expressions import (
    FILTER,
    depth_of,
    expressions_of,
    local_type,
    numbered,
    title,
    translated,
    tree_of,
)
from hopcat_core.sources.kinds import Rows, Session
from hopcat_core.sources.scratch import scratch_database

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")


def evaluated(session: Session, contract: Contract, columns: Sequence[Column], rows: Rows) -> Rows:
    """The rows that pass the filter, as `columns`. `rows` must have the `source_fields` of those columns."""
    from hopcat_core.project.sessions import duckdb
    from hopcat_core.sources.conform import conformed
    from hopcat_core.sources.database.duckdb import selected

    local, values = session.enter_context(scratch_database()), numbered(rows.columns)
    assert isinstance(local, duckdb.Session)
    widest = DataType("decimal", 38, 20)
    casts = (
        f"CAST(c{i} AS {local_type(column.type, widest)}) AS c{i}" for i, column in enumerate(rows.columns)
    )

    typed = f"SELECT {', '.join(casts)} FROM batch"
    where = translated(contract, FILTER, values, local.case) if contract.where else "true"
    own = {column.name: column for column in rows.columns}
    given = {column.name: own.get(column.name, column) for column in columns}
    sql = {
        name: translated(contract, name, values, local.case) if name in contract.derived else values[name][0]
        for name in given
    }

    def run(batch: "pa.RecordBatch", fields: Sequence[str]) -> "pa.Table":
        names = [name for name in fields if name != FILTER]
        listed = ", ".join(f"{sql[name]} AS f{place}" for place, name in enumerate(names))
        out = ", ".join(selected(replace(given[name], name=f"f{place}")) for place, name in enumerate(names))
        query = f"SELECT {out or 1} FROM (SELECT {listed or 1} FROM ({typed}) WHERE {where})"
        return over_batch(local, batch.select(range(len(values))), query)

    def batches() -> "Iterator[pa.RecordBatch]":
        for batch in rows.batches:
            try:
                result = worked_out(contract, [*given, FILTER], partial(run, batch))
            except LoadError as error:
                raise SourceError(str(error)) from None
            yield from result.to_batches()

    made = list(given.values())
    return conformed(Contract(namespace="", name=contract.name), made, made, batches())


def over_batch(local: SqlSession, batch: "pa.RecordBatch", query: str) -> "pa.Table":
    """The result of a query that reads `batch`, whose columns it calls c0, c1 and so on."""
    named = batch.rename_columns([f"c{place}" for place in range(batch.num_columns)])
    with local.explained(lambda _, message, __: LoadError(message)):
        local.driver.register("batch", named.__arrow_c_stream__())
        return local.driver.sql(query).to_arrow_table()


def worked_out(contract: Contract, fields: Sequence[str], run: Callable[[Sequence[str]], T]) -> T:
    """`run(fields)`. If that fails, each expression is run by itself, to name the one at fault."""
    try:
        return run(fields)
    except LoadError:
        suspects = [field for field in expressions_of(contract, fields) if field in fields]
        for field in sorted(suspects, key=lambda field: depth_of(contract, field) if field else 0):
            try:
                run([field])
            except LoadError as error:
                message = f"{title(contract, field)} could not be worked out: {one_line(error).rstrip('.')}."
                if "Conversion" in message and _has_strict_cast(contract, field):
                    message += " TRY_CAST gives NULL for a value that does not convert."
                raise LoadError(message) from None
        raise


def _has_strict_cast(contract: Contract, field: str) -> bool:
    from sqlglot import exp

    return any(not isinstance(cast, exp.TryCast) for cast in tree_of(contract, field).find_all(exp.Cast))
