"""The rows of a Python function, which may go on from where it left off.

    def tickets(position):              # None the first time
        answer = api.changes(since=position)
        yield from answer.rows          # dicts, pages of dicts, pandas or Arrow
        return answer.next_token        # the next call's position

The position is stored with the rows, so a failed or undone load asks for the same rows again. Where the
contract has a cursor, the position is the value to read from, and the function returns nothing.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DATE, TEXT, TIMESTAMP, DataType, common_type
from hopcat_core.catalog import Contract, InFunction
from hopcat_core.catalog.conversions import converted_layout
from hopcat_core.project import Project
from hopcat_core.sources import cursor
from hopcat_core.sources.function.calling import Call
from hopcat_core.sources.kinds import Discovery, Rows, Session, bind, match_columns, with_declared_lengths
from hopcat_core.sources.look import Copy, Keys, Look, Whole
from hopcat_core.sources.position import Position, digests, resumed
from hopcat_core.sources.rejects import with_fault

if TYPE_CHECKING:
    import pyarrow as pa

SAMPLE_ROWS = 1000
"""A look at the layout stops after so many rows, once it has seen each field of the contract."""
FIRST_SAMPLE_ROWS = 100_000
"""The first contract is made from so many."""
_PIECE_ROWS = 10_000


class _Position(Position, frozen=True, tag="function"):
    returned: msgspec.Raw
    reconciled: float
    """When the function last gave all its rows, in seconds."""


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    found = {}
    for contract in contracts:
        try:
            found[contract.key] = Discovery(_sampled_layout(project, contract))
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
    return found


def _sampled_layout(project: Project, contract: Contract) -> Layout:
    """The layout of a function's first rows.

    Arrow has types of its own. For Python's values the contract's types rule, as for a CSV file.
    """
    import pyarrow as pa

    from hopcat_core.sources.arrow import type_of
    from hopcat_core.sources.function.tables import Tabulator, guessed_type

    own, tabulator, count = contract.layout.columns, Tabulator(contract.name, contract.layout), 0
    types: dict[str, DataType | None] = {}
    stated: set[str] = set()
    with closing(_call(project, contract).pieces(None, SAMPLE_ROWS)) as pieces:
        for piece in pieces:
            table = tabulator.table(piece)
            for name, values in zip(table.column_names, table.columns, strict=True):
                is_stated = isinstance(piece, pa.RecordBatch) and not pa.types.is_null(values.type)
                found, before = type_of(values.type) if is_stated else guessed_type(values), types.get(name)
                types[name] = _either(before, found) if before and found else before or found
                stated.update([name] if is_stated else ())
            count += len(table)
            seen = match_columns(own, [Column(name, TEXT) for name in types])
            if count >= (SAMPLE_ROWS if own else FIRST_SAMPLE_ROWS) and len(seen) == len(own):
                break
    if not (types or own):
        raise SourceError(f"{contract.name} gave no row to take its fields from.")
    columns = {name: Column(name, type_ or TEXT) for name, type_ in types.items()}
    matched = match_columns(own, list(columns.values()))
    for field in own:
        name = matched[field.name].name if field.name in matched else field.physical
        if name not in stated and (name in columns or not types):
            columns[name] = replace(field, name=name, source_name="", key_position=0)
    live = with_declared_lengths(Layout(tuple(columns.values())), contract.layout)
    return converted_layout(contract, live)


def _either(one: DataType, other: DataType) -> DataType:
    """A type for the values of both. An integer and a float give the float, since JSON writes 2.0 as 2."""
    if {one.kind, other.kind} == {"integer", "float"}:
        return one if one.kind == "float" else other
    return common_type(one, other)


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    return _rows(_call(session.project, contract), contract, columns, None)


def look(session: Session, contract: Contract, columns: Sequence[Column], copy: Copy | None) -> Look:
    call = _call(session.project, contract)
    fields = [
        (
            column.name,
            column.physical,
            str(column.type),
            column.key_position,
            contract.formats.get(column.name),
        )
        for column in columns
    ]
    premises = {
        "the source is another function": contract.location,
        "the fields, their types or their formats changed": fields,
        "the limit of rejected rows changed": str(contract.deliveries.rejects),
    }
    if not call.takes_position:
        return Look("full read", Whole(), _rows(call, contract, columns, None), lambda: "")
    if any(column.name == contract.deliveries.cursor for column in columns):
        followed = cursor.Followed(
            contract, columns, time.time(), premises, lambda since: _rows(call, contract, columns, since)
        )
        return cursor.look(followed, copy)
    old, why = resumed(_Position, (copy.position or None) if copy else None, digests(premises))
    opened = time.time()
    if old and contract.deliveries.is_reconciliation_due(opened - old.reconciled):
        old, why = None, cursor.RECONCILIATION

    def position() -> str:
        if call.returned is None:
            return old.text() if old else ""
        if not contract.layout.primary_key:
            raise SourceError(
                f"{contract.name} returns a position, so it needs a key to tell which row is replaced. "
                "Declare one with `hopcat catalog set --key`."
            )
        try:
            returned = msgspec.Raw(msgspec.json.encode(call.returned))
            return _Position(digests(premises), returned, old.reconciled if old else opened).text()
        except TypeError as error:
            raise SourceError(
                f"{contract.name} returned a position that JSON cannot hold: {error}."
            ) from None

    rows = _rows(call, contract, columns, msgspec.json.decode(old.returned) if old else None)
    return Look("position" if old else "full read", Keys() if old else Whole(), rows, position, why)


def _call(project: Project, contract: Contract) -> Call:
    assert isinstance(contract.location, InFunction)
    if not contract.location.function:
        raise ProjectError(f"{contract.name} names no function. `hopcat catalog set --function` gives one.")
    return Call(project, contract.name, contract.location.function)


def _rows(call: Call, contract: Contract, columns: Sequence[Column], position: object) -> Rows:
    """A key that a dict lacks is NULL. One that no row of a whole read has is an error."""
    import pyarrow as pa

    from hopcat_core.sources.arrow import BATCH_ROWS, columns_of
    from hopcat_core.sources.conform import converted
    from hopcat_core.sources.convert import carrier
    from hopcat_core.sources.function.tables import Tabulator

    own, tabulator = contract.layout.columns, Tabulator(contract.name, contract.layout)

    def raw() -> "Iterator[pa.RecordBatch]":
        seen: dict[str, Column] = {}
        with closing(call.pieces(position, _PIECE_ROWS)) as pieces:
            for piece in pieces:
                table = tabulator.table(piece)
                live = columns_of(table.schema)
                if not isinstance(piece, list) and len(table):
                    bind(contract.name, columns, live, own)
                seen |= {column.name: column for column in live}
                found = match_columns(own, live)
                arrays = [
                    table[found[column.name].name] if column.name in found else pa.nulls(len(table))
                    for column in columns
                ]
                yield from pa.Table.from_arrays(arrays, [column.name for column in columns]).to_batches(
                    BATCH_ROWS
                )
        if seen and position is None:
            bind(contract.name, columns, list(seen.values()), own)

    batches, types = raw(), [carrier(column.type) for column in columns]
    hops_dates = [place for place, column in enumerate(columns) if column.type == DATE and not column.exact]
    if hops_dates and (first := next(batches, None)) is not None:  # Hop's Date may have a time of day
        batches = chain([first], batches)
        for place in hops_dates:
            types[place] = TIMESTAMP if pa.types.is_timestamp(first[place].type) else DATE
    wanted = tuple(replace(column, type=type_) for column, type_ in zip(columns, types, strict=True))
    may_be_text = [replace(column, type=TEXT) for column in columns]
    return Rows(with_fault(contract, wanted), converted(contract, wanted, may_be_text, batches))
