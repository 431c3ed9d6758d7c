"""Keeps personal values out of messages, and so out of reports, history and logs.

Every value of a row that hopcat quotes goes through `shown`, and every message of a library or database that
may quote one through `said`. A column counts as personal by its name. Names become known when a contract that
marks them is read, and when a group's tables are worked on.
"""

import re
from collections.abc import Callable, Collection, Iterable

HIDDEN = "<personal>"
UNSAID = "Its message is not shown, since it may quote a personal value"

_marked: set[str] = set()
_watched: dict[object, Callable[[], Collection[str]]] = {}


def remember(names: Iterable[str]) -> None:
    """Fields of these names are personal, from now on."""
    _marked.update(map(str.casefold, names))


def watch(what: object, names: Callable[[], Collection[str]]) -> None:
    """As `remember`, for names that take work to find. They are asked for only when a message needs them."""
    _watched[what] = names


def _names() -> set[str]:
    return {name.casefold() for names in list(_watched.values()) for name in names()} | _marked


def is_personal(*about: str) -> bool:
    """Whether a value of these columns may be personal. A label such as `customer.email` will do for one.

    A value of which nothing is said may be, as soon as any field is.
    """
    names, text = _names(), " ".join(about).casefold()
    if not (about and all(about)):
        return bool(names)
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in names)


def shown(text: object, *about: str) -> str:
    """A value of these columns, for a message."""
    return HIDDEN if is_personal(*about) else str(text)


def said(error: BaseException, message: str) -> str:
    """What a library says of an error in rows. Where any field is personal, only what kind of error it is."""
    return f"{type(error).__name__}. {UNSAID}" if is_personal() else message
