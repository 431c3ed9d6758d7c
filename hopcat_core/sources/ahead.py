"""Reads a source in a thread while the warehouse takes in the batches before.

The consumer gets the same batches in the same order, and then the same error, as it would without the
thread. At most `DEPTH` batches wait. Once `close` returns, the source is no longer being read.
"""

import contextvars
import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from hopcat_core.base.progress import TICK_SECONDS, Meter

if TYPE_CHECKING:
    import pyarrow as pa

DEPTH = 3
INTERRUPT_SECONDS = 2.0
"""How long Ctrl-C waits for a source that is in the middle of a batch."""


class ReadAhead:
    """Reads a source's batches ahead in a thread, once the first batch is asked for."""

    def __init__(self, source: str, batches: "Iterator[pa.RecordBatch]") -> None:
        self._source, self._batches = source, batches
        self._waiting: queue.Queue[pa.RecordBatch | BaseException | None] = queue.Queue(DEPTH)
        self._closed = threading.Event()
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._read,), daemon=True)

    def batches(self) -> "Iterator[pa.RecordBatch]":
        meter = Meter(self._source)
        try:
            if not self._closed.is_set():
                self._thread.start()
            while (batch := self._next(meter)) is not None:
                meter.add(len(batch))
                yield batch
        except KeyboardInterrupt:
            self.close(INTERRUPT_SECONDS)
            raise
        finally:
            self.close()
            meter.end()

    def close(self, seconds: float | None = None) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        with suppress(queue.Empty):  # makes room for the one batch that the thread may yet put
            while True:
                self._waiting.get_nowait()
        if self._thread.ident is None:
            self._close_source()
        elif self._thread is not threading.current_thread():  # the garbage collector runs in any thread
            self._thread.join(seconds)

    def _next(self, meter: Meter) -> "pa.RecordBatch | None":
        while not self._closed.is_set():
            try:
                item = self._waiting.get(timeout=TICK_SECONDS)
            except queue.Empty:
                meter.add(0)
                continue
            if isinstance(item, BaseException):
                raise item
            return item
        raise RuntimeError(f"The rows of {self._source} were asked for after their session ended.")

    def _read(self) -> None:
        last: BaseException | None = None
        try:
            try:
                while not self._closed.is_set() and (batch := next(self._batches, None)) is not None:
                    self._waiting.put(batch)
            finally:
                self._close_source()
        except BaseException as error:
            last = error
        self._waiting.put(last)

    def _close_source(self) -> None:
        if isinstance(self._batches, Generator):
            self._batches.close()
