"""How far a long read has come, told through the standard logger `hopcat.progress`.

A read that ends within `QUIET_SECONDS` says nothing. A longer one logs a line such as
"orders: 1,250,000 rows, 410,000 a second" every `TICK_SECONDS`, and a last one when it ends.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hopcat_core.base.text import counted

QUIET_SECONDS = 2.0
TICK_SECONDS = 0.25
LINE_SECONDS = 10.0
logger = logging.getLogger("hopcat.progress")


class Meter:
    """Counts the rows of one read."""

    def __init__(self, source: str) -> None:
        self._source, self._rows, self._has_spoken = source, 0, False
        self._start = time.monotonic()
        self._due = self._start + QUIET_SECONDS

    def add(self, rows: int) -> None:
        self._rows += rows
        if (now := time.monotonic()) >= self._due:
            self._due, self._has_spoken = now + TICK_SECONDS, True
            self._log(ended=False)

    def end(self) -> None:
        if self._has_spoken:
            self._has_spoken = False
            self._log(ended=True)

    def _log(self, *, ended: bool) -> None:
        rate = self._rows / max(time.monotonic() - self._start, 1e-6)
        done = " read" if ended else ""
        logger.info(
            f"{self._source}: {counted(self._rows, 'row')}{done}, {rate:,.0f} a second",
            extra={"ended": ended},
        )


class _Listener(logging.Handler):
    def __init__(self, show: Callable[[str, bool], None], seconds: float) -> None:
        super().__init__()
        self._show, self._seconds, self._last = show, seconds, -math.inf

    def emit(self, record: logging.LogRecord) -> None:
        ended, now = getattr(record, "ended", False), time.monotonic()
        if ended or now - self._last >= self._seconds:
            self._last = -math.inf if ended else now
            self._show(record.getMessage(), ended)


@contextmanager
def listening(show: Callable[[str, bool], None], seconds: float = LINE_SECONDS) -> Iterator[None]:
    """Calls `show(line, ended)` at most once in so many seconds, and always for a read's last line."""
    listener, level, propagates = _Listener(show, seconds), logger.level, logger.propagate
    logger.addHandler(listener)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(listener)
        logger.setLevel(level)
        logger.propagate = propagates
