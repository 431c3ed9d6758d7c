"""Finding and handing out names. Case is ignored."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name


def spelling(name: str, names: Iterable[str]) -> str | None:
    """The name as `names` has it."""
    return by_name(name, ((candidate, candidate) for candidate in names))


def matching(glob: str, names: Collection[str]) -> list[str]:
    """The names that match a glob. A glob that is itself one of the names matches only that name."""
    if glob in names:
        return [glob]
    return [name for name in names if fnmatchcase(name.casefold(), glob.casefold())]


def choice(what: str, text: str, choices: Collection[str], where: str = "") -> str:
    """The code for a code or its label, such as `Full snapshot`."""
    if found := spelling(re.sub(r"[\s-]+", "_", text.strip()), choices):
        return found
    raise ProjectError(": ".join(filter(None, (where, unknown(what, text, choices)))))


def flag(what: str, text: str, where: str = "") -> bool:
    yes, no = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
    return choice(what, text, yes + no, where) in yes


class Names:
    """Hands out names that differ from each other and from those that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(map(str.casefold, taken))

    def claim(self, name: str) -> str:
        """The name, or else the first free one with `_2`, `_3`…"""
        found, number = name, 1
        while found.casefold() in self._taken:
            number += 1
            found = f"{name}_{number}"
        self._taken.add(found.casefold())
        return found
