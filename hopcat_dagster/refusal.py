"""Fails a step with hopcat's own words, and no stack trace."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from hopcat_core.base.errors import HopcatError


class Refused(dg.Failure):
    """What `execute_in_process` raises, and a hook sees, for one of hopcat's errors."""

    def __init__(self, error: HopcatError) -> None:
        super().__init__(str(error), allow_retries=False)
        self.error = error


@contextmanager
def plain_errors() -> Iterator[None]:
    """The UI prints the stack of a raised `Failure`. Of an error in user code it prints only the stack of
    the cause, so the cause here is one that was never raised. No retry policy applies to either."""
    try:
        yield
    except HopcatError as error:
        refused = Refused(error)
        raise dg.DagsterUserCodeExecutionError(  # type: ignore[no-untyped-call]
            str(error), user_exception=refused, original_exc_info=(Refused, refused, None)
        ) from HopcatError("hopcat stopped for the reason above.")
