"""Look at a live source, and read its rows as Arrow."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.catalog import Contract
from hopcat_core.project import Project
from hopcat_core.sources import database
from hopcat_core.sources.kinds import DELIVERY, Discovery, Rows, Session, SourceKind, kind_of

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["DELIVERY", "Discovery", "Rows", "Session", "discover", "read"]


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    """The live layout of each source, by record key."""
    by_kind: dict[SourceKind, list[Contract]] = {}
    for contract in contracts:
        by_kind.setdefault(kind_of(contract.checked()), []).append(contract)
    found = {
        key: each for kind, some in by_kind.items() for key, each in kind.discover(project, some).items()
    }
    if mapped := [contract for contract in contracts if contract.mapped_by]:
        from hopcat_core.sources.derived import mapped_tables

        mapped_tables(project, mapped, found)
    return found


def read(
    session: Session, contract: Contract, names: Sequence[str] | None = None, *, limit: int | None = None
) -> Rows:
    """The named fields of a source, by default all. With `limit`, only the first rows."""
    layout = contract.checked().layout
    columns = []
    for name in layout.names if names is None else names:
        if (column := layout.column(name)) is None:
            raise ProjectError(f"{contract.name}: {unknown('field', name, layout.names)}")
        columns.append(column)
    if not columns:
        raise ProjectError(f"{contract.name} has no fields. `hopcat catalog refresh` discovers them.")
    if contract.kind == "DATABASE":
        return database.read(session, contract, columns, limit)
    rows = kind_of(contract).read(session, contract, columns)
    return rows if limit is None else replace(rows, batches=_first(limit, rows.batches))


def _first(limit: int, batches: "Iterator[pa.RecordBatch]") -> "Iterator[pa.RecordBatch]":
    while limit > 0 and (batch := next(batches, None)) is not None:
        yield batch.slice(0, limit)
        limit -= batch.num_rows
