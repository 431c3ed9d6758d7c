"""A MySQL result as Arrow batches, with no Python object for any value.

PyMySQL logs in, sends the query and reads the description of its result. The rows are then taken from its
socket in blocks, and cut into columns with array operations. A row is one packet, in which each value is its
length and its text:

    0a 00 00 05   02 "17"   fb     05 "Paris"
    the header    17        NULL   Paris

This module alone uses PyMySQL's private attributes.
"""

import pickle
import struct
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pymysql import cursors, err
from pymysql.constants import FIELD_TYPE, FLAG

_BLOCK_BYTES = 4 * 2**20
_HEADER = 4
_CONTINUED = 0xFFFFFF
"""The size of a packet whose row goes on in the next one."""
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_LONG_LENGTHS = {0xFC: 2, 0xFD: 3, 0xFE: 8}
"""First bytes which say that the length follows, in so many bytes."""
_CONNECTION_LOST = 2013
_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)


class _Block(NamedTuple):
    data: bytearray
    packets: list[int]
    """Where each row's header is."""


class Result:
    """The rows of one query. Its connection takes no other statement until `release` has been called."""

    def __init__(self, db: Any, sql: str) -> None:
        with db.cursor(cursors.SSCursor) as cursor:
            cursor.execute(sql)
            db._result.unbuffered_active = False  # or PyMySQL would read the rows too
        described = zip(db._result.fields, db._result.converters, strict=True)
        self._types = [_arrow_type(field, encoding) for field, (encoding, _) in described]
        self._blocks = _received(db)
        self._lock = threading.Lock()
        self._is_wanted = True

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Integers as such, binary values as bytes, and all else as text."""
        try:
            while block := self._next():
                yield _batch(block, self._types)
        finally:
            self._is_wanted = False

    def _next(self) -> _Block | None:
        with self._lock:
            return next(self._blocks, None)

    def release(self) -> None:
        """Take the remaining rows off the connection: into a temporary file, if they are still wanted."""
        with self._lock:
            if not self._is_wanted:
                with suppress(err.Error):
                    for _ in self._blocks:
                        pass
                return
            file, failure = tempfile.TemporaryFile(), None  # noqa: SIM115 - its reader closes it
            try:
                for block in self._blocks:
                    pickle.dump(block, file)
            except BaseException as error:  # the reader must not take the rows so far for all
                failure = error
                if not isinstance(error, err.Error):
                    raise
            finally:
                self._blocks = _replayed(file, failure)


def _arrow_type(field: Any, encoding: str | None) -> pa.DataType:
    if field.type_code in _INTEGERS and not field.flags & FLAG.ZEROFILL:  # a text field keeps the zeros
        return pa.uint64() if field.flags & FLAG.UNSIGNED else pa.int64()
    return pa.string() if encoding else pa.binary()


def _replayed(file: IO[bytes], failure: BaseException | None) -> Iterator[_Block]:
    with file:
        if failure:
            raise failure
        file.seek(0)
        with suppress(EOFError):
            while True:
                yield pickle.load(file)


def _received(db: Any) -> Iterator[_Block]:
    """The result's packets up to its end. Raises the server's error, if it ends in one."""
    header_at = struct.Struct("<I").unpack_from
    data, at = bytearray(), 0
    packets: list[int] = []
    while True:
        data += _read(db)
        size = len(data)
        while at + _HEADER <= size:
            length = header_at(data, at)[0] & _CONTINUED
            end = at + _HEADER + length if length < _CONTINUED else _joined(db, data, at)
            if end > size and end > (size := len(data)):
                break
            packets.append(at)
            at = end
        if packets and _is_last(data, packets[-1]):
            last = packets.pop()
            if data[last + _HEADER] == _ERROR:
                err.raise_mysql_exception(bytes(data[last + _HEADER : at]))
            if packets:
                yield _Block(data, packets)
            return
        if at >= _BLOCK_BYTES:
            yield _Block(data, packets)
            data, at, packets = data[at:], 0, []


def _is_last(data: bytearray, at: int) -> bool:
    """A row can begin as the end does, but only with a value of 16 MB."""
    first = data[at + _HEADER]
    return first == _ERROR or (first == _END and int.from_bytes(data[at : at + 3], "little") < 9)


def _joined(db: Any, data: bytearray, at: int) -> int:
    """Read all packets of a row of 16 MB or more, and take out the headers between them. Returns its end."""
    end, length = at + _HEADER + _CONTINUED, _CONTINUED
    while length == _CONTINUED:
        while len(data) < end + _HEADER:
            data += _read(db)
        length = int.from_bytes(data[end : end + 3], "little")
        del data[end : end + _HEADER]
        end += length
    while len(data) <= end:  # a packet always follows
        data += _read(db)
    return end


def _read(db: Any) -> bytes:
    data, cause = b"", ""
    try:
        data = db._rfile.read1(2**18) if db.open else b""
    except OSError as error:
        cause = f" ({error})"
    finally:
        if not data:
            db._force_close()
    if not data:
        raise err.OperationalError(_CONNECTION_LOST, f"Lost connection to MySQL server during query{cause}")
    return data


def _batch(block: _Block, types: list[pa.DataType]) -> pa.RecordBatch:
    data, buffer = np.frombuffer(block.data, np.uint8), pa.py_buffer(block.data)
    at = np.array(block.packets, np.int64) + _HEADER
    rows, arrays = len(at), []
    bounds = np.empty(2 * rows, np.int32)
    every_other = pa.py_buffer(np.arange(0, 2 * rows, 2, dtype=np.int32))
    for type_ in types:
        first = data[at]
        at += 1
        length, is_null = first.astype(np.int64), first == _NULL
        if first.max() >= _NULL:
            length[is_null] = 0
            for mark, width in _LONG_LENGTHS.items():
                long = np.flatnonzero(first == mark)
                length[long] = sum(data[at[long] + i].astype(np.int64) << 8 * i for i in range(width))
                at[long] += width
        bounds[0::2] = at
        at += length
        bounds[1::2] = at
        # The block as an array in which each value is followed by all that lies before the next one.
        pieces = pa.Array.from_buffers(pa.binary(), 2 * rows - 1, [None, pa.py_buffer(bounds), buffer])
        present = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
        values = pieces.take(pa.Array.from_buffers(pa.int32(), rows, [present, every_other]))
        arrays.append(values.cast(type_))
    return pa.RecordBatch.from_arrays(arrays, [str(place) for place in range(len(arrays))])
