"""Keeps the cycle collector from searching what lasts as long as the process: modules and definitions.

In a large project those searches would be a third of the time that a code location takes to load.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused(*, for_good: bool = False) -> Iterator[None]:
    """Pause the cycle collector.

    `for_good` then freezes every object that exists, out of its reach. That happens only once, since a
    process may reload its definitions.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
        if for_good and not gc.get_freeze_count():
            gc.freeze()
    finally:
        if collecting:
            gc.enable()
