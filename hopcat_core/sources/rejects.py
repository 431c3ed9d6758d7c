"""Rows with a bad value, for a contract that sets them aside: finding them, and holding them to its limit.

Arrow is imported only where rows are at hand, since a look at an unchanged source needs none.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING

from hopcat_core.base.errors import BadValue
from hopcat_core.base.layout import Column
from hopcat_core.base.text import counted
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Contract
from hopcat_core.catalog.deliveries import MAX_REJECTS, delivery_texts
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.look import FAULT

if TYPE_CHECKING:
    import pyarrow as pa

    from hopcat_core.sources.convert import Rewrite

_KEPT_CHARACTERS = 10_000
"""Of a bad value, in its reason."""


def with_fault(contract: Contract, columns: Sequence[Column]) -> tuple[Column, ...]:
    return (*columns, Column(FAULT, TEXT)) if contract.deliveries.rejects else tuple(columns)


@dataclass
class Tally:
    """Counts a source's rows, and those of them that are set aside."""

    contract: Contract
    rows: int = 0
    rejected: int = 0
    first_reason: str = ""

    def add(self, batch: "pa.RecordBatch") -> int:
        """Returns how many rows of the batch are set aside. Past `MAX_REJECTS` it raises at once."""
        self.rows += len(batch)
        if not self.contract.deliveries.rejects or not (reasons := batch[FAULT].drop_null()):
            return 0
        self.rejected += len(reasons)
        self.first_reason = self.first_reason or reasons[0].as_py()
        if self.rejected > MAX_REJECTS:
            raise self._refusal(f"the first {self.rows:,}", MAX_REJECTS)
        return len(reasons)

    def check(self, source_rows: int = 0) -> None:
        """Raises past the contract's limit. `source_rows` is for a look that read only some of the rows."""
        limit, rows = self.contract.deliveries.rejects, max(self.rows, source_rows)
        allowed = min(MAX_REJECTS, int(limit * rows) if isinstance(limit, Fraction) else limit)
        if self.rejected > allowed:
            raise self._refusal(f"{rows:,}", allowed)

    def _refusal(self, rows: str, allowed: int) -> BadValue:
        contract, example = self.contract, self.first_reason[:300]
        setting = delivery_texts(contract.deliveries)["reject_rows"]
        advice = ", or raise --reject-rows with `hopcat catalog set`" if self.rejected <= MAX_REJECTS else ""
        return BadValue(
            f"{contract.name}: {self.rejected:,} of {rows} rows have a bad value, and at most "
            f"{counted(allowed, 'row')} may be set aside (--reject-rows {setting}). "
            f"{f'The first: {example}. ' if example else ''}Correct the values or the field's type{advice}."
        )


def within_limit(contract: Contract, rows: Rows, source_rows: int = 0) -> Rows:
    """The same rows. The last is followed by a `BadValue` if too many of them are set aside."""

    def batches() -> "Iterator[pa.RecordBatch]":
        tally = Tally(contract)
        try:
            for batch in rows.batches:
                tally.add(batch)
                yield batch
        finally:
            if isinstance(rows.batches, Generator):
                rows.batches.close()
        tally.check(source_rows)

    return replace(rows, batches=batches()) if contract.deliveries.rejects else rows


def without_rejected(contract: Contract, rows: Rows) -> Rows:
    """The rows that are not set aside, without the column `FAULT`."""

    def batches() -> "Iterator[pa.RecordBatch]":
        tally = Tally(contract)
        for batch in rows.batches:
            sound = batch.filter(batch[FAULT].is_null()) if tally.add(batch) else batch
            yield sound.drop_columns([FAULT])

    if not contract.deliveries.rejects:
        return rows
    return replace(
        rows, columns=tuple(column for column in rows.columns if column.name != FAULT), batches=batches()
    )


def set_aside(
    contract: Contract,
    columns: Sequence[Column],
    batch: "pa.RecordBatch",
    rewrites: "Mapping[str, Rewrite]",
    file: str,
) -> "list[pa.Array]":
    """The batch's columns in their types, with NULL for each bad value, and then `FAULT`."""
    import pyarrow as pa

    from hopcat_core.sources.arrow import array_of
    from hopcat_core.sources.convert import attempt, convert

    arrays: list[pa.Array] = []
    reasons: dict[int, list[str]] = {}
    for column, array in zip(columns, batch.columns, strict=False):
        rewrite = rewrites.get(column.name)
        if (result := attempt(column, array, rewrite)) is None:
            bad = _bad_values(contract, column, array, rewrite)
            for row, value in bad.items():
                reasons.setdefault(row, []).append(f"{column.name} holds {value}, which is no {column.type}")
            sound = array_of([None if row in bad else row for row in range(len(array))]).cast(pa.int64())
            result = convert(contract.name, column, array.take(sound), rewrite, file=file)
        arrays.append(result)
    if not reasons:
        return [*arrays, pa.nulls(len(batch), pa.string())]
    where = f" (in {file})" if file else ""
    texts = ["; ".join(reasons[row]) + where if row in reasons else None for row in range(len(batch))]
    return [*arrays, array_of(texts)]


def _bad_values(
    contract: Contract, column: Column, array: "pa.Array", rewrite: "Rewrite | None"
) -> dict[int, str]:
    """By row, each value that does not convert. Texts repeat, so each distinct one is tried once."""
    import pyarrow as pa

    from hopcat_core.sources.convert import attempt, shown

    encoded = array.dictionary_encode() if array.type == pa.string() else None
    values = array if encoded is None else encoded.dictionary
    bad: dict[int, str] = {}

    def search(start: int, end: int) -> None:
        if len(bad) > MAX_REJECTS:
            raise BadValue(
                f"{contract.name}: more than {MAX_REJECTS:,} of {len(array):,} rows have a bad value in "
                f"{column.name}, such as {next(iter(bad.values()))[:80]}, and no more than that may be set "
                f"aside. Correct the values, or give the field another type than {column.type}.",
                column.name,
            )
        if attempt(column, values[start:end], rewrite) is not None:
            return
        if end - start == 1:
            bad[start] = shown(values[start:end], column.name, _KEPT_CHARACTERS)
        else:
            search(start, (start + end) // 2)
            search((start + end) // 2, end)

    search(0, len(values))
    if encoded is None:
        return bad
    return {row: bad[index] for row, index in enumerate(encoded.indices.to_pylist()) if index in bad}
