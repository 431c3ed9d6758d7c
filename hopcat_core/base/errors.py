"""Errors that a user can act on. Each says what is wrong, where, and what to do next."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

from hopcat_core.base.secrets import redact


class HopcatError(Exception):
    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ProjectError(HopcatError):
    """Wrong usage or a wrong project file."""

    exit_code = 2


class SourceError(HopcatError):
    """A source could not be looked at or read."""


class SourceGone(SourceError):
    """The look succeeded, and the table or file is not there."""


class Forbidden(SourceError):
    """The login may not read it."""


class Unreachable(SourceError):
    """The server did not answer, or the connection dropped."""


class BadValue(SourceError):
    """A value of `field` is not of the type that its contract gives it."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class LoadError(HopcatError):
    """A table was left as it was, because loading it would break a load rule."""


class Transient(LoadError):
    """A failure that says nothing about the rows: a lost connection, a timeout, no memory or disk left."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    names = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), names, n=1):
        return f"unknown {what} '{name}'. Did you mean '{names[nearest[0]]}'?"
    if not names:
        return f"unknown {what} '{name}'. There are none yet."
    listed = sorted(names.values())
    more = ", …" if len(listed) > 20 else ""
    return f"unknown {what} '{name}'. Choose from: {', '.join(listed[:20])}{more}."


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ProjectError(f"{module} is not installed. Install the extra hopcat[{extra}].") from error
