"""Look at a live source, and read its rows as Arrow."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column
from hopcat_core.catalog import Contract
from hopcat_core.project import Project
from hopcat_core.sources import database, expressions
from hopcat_core.sources.ahead import ReadAhead
from hopcat_core.sources.evaluation import evaluated
from hopcat_core.sources.kinds import Comments, Discovery, Rows, Session, SourceKind, kind_of
from hopcat_core.sources.look import Copy, Keys, Look, Whole
from hopcat_core.sources.rejects import within_limit, without_rejected

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["Discovery", "Rows", "Session", "comments", "discover", "look", "read"]


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    """The live layout of each source, by record key."""
    by_kind: dict[SourceKind, list[Contract]] = {}
    for contract in contracts:
        by_kind.setdefault(kind_of(contract.checked()), []).append(expressions.as_in_source(contract))
    found: dict[str, Discovery] = {}
    for kind, of_kind in by_kind.items():
        found |= kind.discover(project, of_kind)
    if mapped := [contract for contract in contracts if contract.mapped_by]:
        from hopcat_core.sources.derived import mapped_tables

        mapped_tables(project, mapped, found)
    deriving = (contract for contract in contracts if contract.derived)
    return found | {contract.key: _with_derived(found[contract.key], contract) for contract in deriving}


def _with_derived(found: Discovery, contract: Contract) -> Discovery:
    odd_files = {name: expressions.with_derived(odd, contract) for name, odd in found.odd_files.items()}
    layout = found.layout and expressions.with_derived(found.layout, contract)
    return replace(found, layout=layout, odd_files=odd_files)


def comments(project: Project, contracts: Sequence[Contract]) -> dict[str, Comments]:
    """The comments of each database or Iceberg source that could be asked, by record key."""
    from hopcat_core.sources.database.comments import comments as of_tables

    found = of_tables(project, [contract for contract in contracts if contract.kind == "DATABASE"])
    if in_iceberg := [contract for contract in contracts if contract.kind == "ICEBERG"]:
        from hopcat_core.sources import iceberg

        found |= iceberg.comments(project, in_iceberg)
    return found


def read(
    session: Session, contract: Contract, names: Sequence[str] | None = None, *, limit: int | None = None
) -> Rows:
    """The named fields of a source, by default all. With `limit`, only the first rows.

    Where the contract sets rows with a bad value aside, they are left out. So are those outside its filter.
    """
    columns = _columns(contract, names)
    if contract.has_expressions:
        asked = expressions.source_fields(contract, [column.name for column in columns])
        given = read(session, expressions.as_in_source(contract), asked)
        rows = evaluated(session, contract, columns, given)
    elif contract.kind == "DATABASE" and not contract.deliveries.rejects:
        return database.read(session, contract, columns, limit)
    else:
        rows = without_rejected(contract, kind_of(contract).read(session, contract, columns))
    return rows if limit is None else replace(rows, batches=_first(limit, rows.batches))


def look(session: Session, contract: Contract, names: Sequence[str] | None, copy: Copy | None) -> Look:
    """The rows that may have changed since the copy was made; all rows without a copy.

    They are the source's own rows and fields: derived fields and the row filter are the caller's work.
    A thread reads them ahead. It ends with the last batch, on `batches.close()`, or with the session.
    """
    contract.checked().check_deliveries()
    contract = expressions.as_in_source(contract)
    columns, kind = _columns(contract, names), kind_of(contract)
    if hasattr(kind, "look"):
        found: Look = kind.look(session, contract, columns, copy)
    else:
        found = Look("full read", Whole(), kind.read(session, contract, columns), lambda: "")
    if found.rows is None:
        return found
    ahead = ReadAhead(contract.name, found.rows.batches)
    session.callback(ahead.close)
    rows = replace(found.rows, batches=ahead.batches())
    if found.method != "files":  # a look at files also counts the rows that it does not read
        rows = within_limit(contract, rows, _source_rows(found, copy))
    return replace(found, rows=rows)


def _source_rows(found: Look, copy: Copy | None) -> int:
    """How many rows the source has, as far as that is known before they are read."""
    if isinstance(found.scope, Keys) and found.scope.total is not None:
        return found.scope.total
    return copy.rows if copy and not isinstance(found.scope, Whole) else 0


def _columns(contract: Contract, names: Sequence[str] | None) -> list[Column]:
    layout = contract.checked().layout
    columns = []
    for name in layout.names if names is None else names:
        if (column := layout.column(name)) is None:
            raise ProjectError(f"{contract.name}: {unknown('field', name, layout.names)}")
        columns.append(column)
    if not columns:
        raise ProjectError(f"{contract.name} has no fields. `hopcat catalog refresh` discovers them.")
    return columns


def _first(limit: int, batches: "Iterator[pa.RecordBatch]") -> "Iterator[pa.RecordBatch]":
    while limit > 0 and (batch := next(batches, None)) is not None:
        yield batch.slice(0, limit)
        limit -= batch.num_rows
