"""Finds a table's changes by a field that grows with each of them, such as `updated_at`.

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
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from hopcat_core.base.sql import literal
from hopcat_core.base.types import DataType
from hopcat_core.sources.database.position import Position, digests, resumed
from hopcat_core.sources.database.selection import ALIAS, Selection
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.look import FAULT, Copy, Keys, Look, Since, Whole

if TYPE_CHECKING:
    import pyarrow as pa

_LOOK_BACK_TIME, _LOOK_BACK_NUMBER = timedelta(hours=1), 1000
_FEW_ROWS = 1000
"""So many cost too little to read again for their value to be settled."""
_MICROSECOND = timedelta(microseconds=1)
_SECOND, _DAY = 1_000_000, 86_400_000_000
_EPOCH = datetime(1970, 1, 1)
_EARLIEST = (datetime(1, 1, 3) - _EPOCH) // _MICROSECOND
_NUMBERS = ("integer", "decimal")
_IN_UTC = ("postgresql", "mysql", "duckdb", "trino")
"""Dialects whose sessions take a TIMESTAMP literal as UTC, to the microsecond."""


class _Position(Position, frozen=True, tag="cursor"):
    """A value is a whole number: a moment counts in microseconds since 1970. Times are in seconds."""

    highest: int | None
    first_seen: float
    settled: int | None
    reconciled: float


def _is_moment(type_: DataType) -> bool:
    return type_.kind in ("date", "timestamp")


def obstacle(selection: Selection) -> str:
    """Why the contract's cursor cannot be used. Empty if it can."""
    settings = selection.contract.deliveries
    if (place := selection.place(settings.cursor)) is None:
        return f"the cursor {settings.cursor} is not among the fields that are read"
    type_ = selection.columns[place].type
    if not (_is_moment(type_) or type_.kind in _NUMBERS):
        return f"the cursor {settings.cursor} is no date, timestamp or number"
    if settings.look_back and isinstance(settings.look_back, timedelta) != _is_moment(type_):
        return f"the look-back does not suit the type of the cursor {settings.cursor}"
    return ""


def look(selection: Selection, copy: Copy | None) -> Look:
    """For a cursor that has no `obstacle`."""
    settings, cursor, opened = selection.contract.deliveries, _Cursor(selection), selection.database.opened
    premises = digests(
        selection.premises()
        | {
            "the cursor or its look-back changed": (cursor.column.name, cursor.look_back),
            "the row policies changed": sorted(selection.table.row_filters or ()),
        }
    )
    old, why = resumed(_Position, copy.position if copy else None, premises)
    lowest = cursor.lowest(old) if old else None
    is_due = (
        old
        and settings.reconcile is not None
        and opened - old.reconciled >= settings.reconcile.total_seconds()
    )

    def position(reconciled: float) -> str:
        highest, first_seen, settled = cursor.advanced(old)
        return _Position(premises, highest, first_seen, settled, reconciled).text()

    if old is None or lowest is None:
        why = why if old is None else "the cursor has no value to go on from"
        return Look("cursor", Whole(), cursor.watched(selection.rows()), lambda: position(opened), why)
    since = Since(cursor.column.name, cursor.value(lowest))
    if is_due:
        rows = cursor.watched(selection.rows())
        return Look(
            "cursor", Whole(), rows, lambda: position(opened), "a reconciliation was due", reconciles=since
        )
    rows = cursor.watched(selection.rows(cursor.condition(lowest)), lowest)
    return Look("cursor", Keys() if selection.key_places else since, rows, lambda: position(old.reconciled))


class _Cursor:
    """The cursor's field, and what one look has seen of it."""

    def __init__(self, selection: Selection) -> None:
        settings = selection.contract.deliveries
        place = selection.place(settings.cursor)
        assert place is not None
        self._selection, self._place, self._opened = selection, place, selection.database.opened
        self.column = selection.columns[place]
        self._is_moment = _is_moment(self.column.type)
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

    def condition(self, lowest: int) -> str:
        """SQL for at least the rows from a value on. A row that has a key may have no value yet."""
        selection, live = self._selection, self._selection.live[self._place]
        dialect, sql = selection.database.connection.dialect, selection.database.quote(ALIAS, live.name)
        moment = _EPOCH + lowest * _MICROSECOND if self._is_moment else _EPOCH
        if not self._is_moment and live.type.kind in _NUMBERS:
            condition = f"{sql} >= {lowest}"
        elif self._is_moment and dialect == "sqlite" and self.column.name not in selection.contract.formats:
            # A moment is text there, in any zone, or else a number, which sorts before all text.
            condition = f"({sql} >= '{(moment - timedelta(days=1)).date()}' OR {sql} < '')"
        elif not (self._is_moment and _is_moment(live.type)):
            return ""  # only the contract knows how to read it
        elif dialect in _IN_UTC:
            condition = f"{sql} >= {literal(moment)}"
        else:
            early = moment - timedelta(days=1) if live.type.zoned else moment
            text = f"'{early.isoformat('T' if dialect == 'mssql' else ' ', 'seconds')}'"
            condition = f"{sql} >= {text if dialect == 'mssql' else f'TIMESTAMP {text}'}"
        if not selection.key_places:
            return condition
        if dialect == "mysql" and self._is_moment:
            condition += f" OR {sql} < '0001-01-01'"  # 0000-00-00
        return condition if live.nullable is False else f"{condition} OR {sql} IS NULL"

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
                if self._selection.key_places:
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
