"""Finds a source's changes by a field that grows with each of them, such as `updated_at`.

A look reads the rows from the highest value so far, less a look-back, so that it finds a row that was stamped
early and committed late:

    highest so far   look-back   rows read
    12:00            1 hour      updated_at >= 11:00

A value in the future is read, but is never the highest. A cursor sees no deletion and no unstamped update, so
from time to time a reconciliation reads everything.

A bulk load would leave the whole table within the look-back. Once a look has begun a full look-back after the
highest value was first seen, nothing up to that value can still be late. The value is then settled, and later
looks begin past it.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.look import FAULT, Copy, Keys, Look, Since, Whole
from hopcat_core.sources.position import Position, digests, resumed

if TYPE_CHECKING:
    import pyarrow as pa

_LOOK_BACK_TIME, _LOOK_BACK_NUMBER = timedelta(hours=1), 1000
_FEW_ROWS = 1000
"""So many cost too little to read again for their value to be settled."""
_MICROSECOND = timedelta(microseconds=1)
_SECOND, _DAY = 1_000_000, 86_400_000_000
_EPOCH = datetime(1970, 1, 1)
_EARLIEST = (datetime(1, 1, 3) - _EPOCH) // _MICROSECOND
NUMBERS = ("integer", "decimal")
RECONCILIATION = "a reconciliation was due"


class _Position(Position, frozen=True, tag="cursor"):
    """A value is a whole number: a moment counts in microseconds since 1970. Times are in seconds."""

    highest: int | None
    first_seen: float
    settled: int | None
    reconciled: float


def is_moment(type_: DataType) -> bool:
    return type_.kind in ("date", "timestamp")


@dataclass(frozen=True)
class Followed:
    """A source, as far as a cursor needs to know it."""

    contract: Contract
    columns: Sequence[Column]
    """Those that are read. The cursor is among them."""
    opened: float
    """When the read began, in seconds."""
    premises: Mapping[str, object]
    rows: Callable[[int | datetime | None], Rows]
    """At least the rows from a value on; for None, all."""

    @property
    def has_key(self) -> bool:
        key = self.contract.layout.primary_key
        return bool(key) and {column.name for column in self.columns}.issuperset(key)


def look(source: Followed, copy: Copy | None) -> Look:
    settings, cursor, opened = source.contract.deliveries, _Cursor(source), source.opened
    own = {"the cursor or its look-back changed": (cursor.column.name, cursor.look_back)}
    premises = digests({**source.premises, **own})
    old, why = resumed(_Position, copy.position if copy else None, premises)
    lowest = cursor.lowest(old) if old else None

    def position(reconciled: float) -> str:
        highest, first_seen, settled = cursor.advanced(old)
        return _Position(premises, highest, first_seen, settled, reconciled).text()

    if old is None or lowest is None:
        why = why if old is None else "the cursor has no value to go on from"
        return Look("cursor", Whole(), cursor.watched(source.rows(None)), lambda: position(opened), why)
    since = Since(cursor.column.name, cursor.value(lowest))
    if settings.is_reconciliation_due(opened - old.reconciled):
        rows = cursor.watched(source.rows(None))
        return Look("cursor", Whole(), rows, lambda: position(opened), RECONCILIATION, reconciles=since)
    rows = cursor.watched(source.rows(since.value), lowest)
    return Look("cursor", Keys() if source.has_key else since, rows, lambda: position(old.reconciled))


class _Cursor:
    """The cursor's field, and what one look has seen of it."""

    def __init__(self, source: Followed) -> None:
        settings = source.contract.deliveries
        self._place = [column.name for column in source.columns].index(settings.cursor)
        self._has_key, self._opened = source.has_key, source.opened
        self.column = source.columns[self._place]
        self._is_moment = is_moment(self.column.type)
        look_back = settings.look_back
        if look_back is None:
            look_back = _LOOK_BACK_TIME if self._is_moment else _LOOK_BACK_NUMBER
        self.look_back = look_back // _MICROSECOND if isinstance(look_back, timedelta) else look_back
        self._highest: int | None = None
        self._rows = 0
        self._is_whole = True

    def value(self, number: int) -> int | datetime:
        if not self._is_moment:
            return number
        return (_EPOCH + number * _MICROSECOND).replace(tzinfo=UTC if self.column.type.zoned else None)

    def lowest(self, old: _Position) -> int | None:
        """The value that this look reads from."""
        if old.highest is None:
            return None
        lowest = old.highest - self.look_back
        if self.column.type.kind == "date":
            lowest -= lowest % _DAY
        if self._is_moment and lowest < _EARLIEST:
            return None
        return lowest if old.settled is None else max(lowest, old.settled + 1)

    def watched(self, rows: Rows, lowest: int | None = None) -> Rows:
        """The rows, less any below `lowest`. Their highest value is noted as they pass."""
        self._is_whole = lowest is None
        return replace(rows, batches=self._watched(rows.batches, lowest))

    def _watched(self, batches: "Iterator[pa.RecordBatch]", lowest: int | None) -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa
        import pyarrow.compute as pc

        from hopcat_core.sources.arrow import text_scalar

        type_ = pa.int64() if self._is_moment else pa.decimal256(76, 30)
        now = text_scalar(str(int(self._opened * _SECOND))).cast(type_)
        for batch in batches:
            values = batch[self._place]
            values = (values.cast(pa.timestamp("us")) if self._is_moment else values).cast(type_)
            if lowest is not None:
                kept = pc.greater_equal(values, text_scalar(str(lowest)).cast(type_))
                if self._has_key:
                    kept = pc.or_kleene(kept, values.is_null())
                elif FAULT in batch.schema.names:
                    kept = pc.or_kleene(kept, pc.and_(values.is_null(), batch[FAULT].is_valid()))
                batch, values = batch.filter(kept), values.filter(kept)
            past = values.filter(pc.less_equal(values, now)) if self._is_moment else values
            if (highest := pc.max(past).as_py()) is not None:
                self._highest = math.floor(highest if self._highest is None else max(highest, self._highest))
            self._rows += len(past)
            yield batch

    def advanced(self, old: _Position | None) -> tuple[int | None, float, int | None]:
        """The highest value, when it was first seen, and the settled value, once the rows have been read.

        The highest value goes down if its row has gone, as after a restore.
        """
        highest, settled = self._highest, old.settled if old else None
        if highest is None and not self._is_whole:
            highest = settled
        if highest is None or (settled is not None and settled > highest):
            settled = None
        if not (old and highest is not None and highest == old.highest):
            return highest, time.time(), settled
        # A date, even one held as midnight, is still being stamped until that day is over in every zone.
        wait = self.look_back + (0 if highest % _DAY else 2 * _DAY)
        if self._is_moment and self._rows > _FEW_ROWS and self._opened - old.first_seen >= wait / _SECOND:
            settled = highest
        return highest, old.first_seen, settled
