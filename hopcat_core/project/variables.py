"""`${VAR}` in project files."""

import copy
import os
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from hopcat_core.base.environment import ENVIRONMENT_VARIABLE
from hopcat_core.base.errors import ProjectError
from hopcat_core.base.secrets import remember
from hopcat_core.project.environments import Environment

REFERENCE = re.compile(r"\$\{([^${}]+)\}|%%([\w.]+)%%")
MAX_LENGTH = 1_000_000
MAX_DEPTH = 20
_WORD = re.compile(r"(?:\w|\$\{[^${}]+\}|%%[\w.]+%%)+")
_SECRET_NAME = re.compile(r"(?i)passw|secret|token|access_?key|api_?key|webhook")
_UNNAMED = Environment()


class _Text(NamedTuple):
    real: str
    shown: str
    """With `${NAME}` in the place of each secret."""


def _read(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values

    found = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    return {name: value for name, value in found.items() if value is not None}


def chosen_environment(home: Path) -> str:
    """What HOPCAT_ENV says, in the process or else in `.env`."""
    return os.environ.get(ENVIRONMENT_VARIABLE) or _read(home / ".env").get(ENVIRONMENT_VARIABLE, "")


class Variables:
    """Values from the process, `.env.NAME`, the environment NAME, `.env` and the project, in that order.

    Only the values in hopcat.yaml may hold variables.
    """

    def __init__(self, home: Path, declared: Mapping[str, str], environment: Environment = _UNNAMED) -> None:
        own = _read(home / f".env.{environment.name}") if environment.name else {}
        common = {
            name: value for name, value in _read(home / ".env").items() if name not in environment.variables
        }
        fixed = {"PROJECT_HOME": str(home), ENVIRONMENT_VARIABLE: environment.name}
        self._literal = ChainMap(fixed, os.environ, own, common)
        self._declared = dict(declared)
        self._lenient = False

    def lenient(self) -> Self:
        """The same, except that an unset `${NAME}` reads as `NAME`. Only for comparing settings."""
        twin = copy.copy(self)
        twin._lenient = True
        return twin

    def get(self, name: str) -> str | None:
        value = self._value(name, (), {})
        return value.real if value else None

    def get_shown(self, name: str) -> str | None:
        """A variable's value for what people see or hopcat keeps: a secret stays `${NAME}`."""
        value = self._value(name, (), {})
        return value.shown if value else None

    def expand(self, text: str, where: str = "") -> str:
        """Replace every variable. `where` tells the user which setting needs one that is unset."""
        return self._expand(text, where, (), {}).real

    def shown(self, text: str, where: str = "") -> str:
        """The text expanded for what people see or hopcat keeps: a secret stays `${NAME}`.

        With `SALT: v1_${SALT_SECRET}`, the text `'${SALT}'` is shown as `'v1_${SALT_SECRET}'`.
        """
        return self._expand(text, where, (), {}).shown

    def decoded(self, name: str, value: str) -> str:
        """What a value stands for, in a project whose values may be encoded."""
        return value

    def _value(self, name: str, trail: tuple[str, ...], done: dict[str, _Text]) -> _Text | None:
        if name in done:
            return done[name]
        if (literal := self._literal.get(name)) is not None:
            value = _Text(literal, literal)
        elif name not in self._declared:
            return None
        elif name in trail or len(trail) >= MAX_DEPTH:
            raise ProjectError(f"Variables refer to each other without end: {' → '.join((*trail, name))}.")
        else:
            value = self._expand(self._declared[name], f"variable {name}", (*trail, name), done)
        real = value.real and self.decoded(name, value.real)
        if real and (real != value.real or _SECRET_NAME.search(name)):
            value = _Text(real, f"${{{name}}}")
            remember(*value)
        return done.setdefault(name, value._replace(real=real))

    def _expand(self, text: str, where: str, trail: tuple[str, ...], done: dict[str, _Text]) -> _Text:
        values: dict[str, _Text] = {}
        length = 0
        for match in REFERENCE.finditer(text):
            name = match[1] or match[2]
            value = self._value(name, trail, done)
            if value is None and match[1] and self._lenient:
                value = _Text(name, name)
            if value is None and match[1]:
                raise ProjectError(
                    f"The variable {name} is not set{where and ', and ' + where + ' needs it'}. "
                    "Set it in the environment, in .env or under `variables` in hopcat.yaml."
                )
            values[match[0]] = value or _Text(match[0], match[0])  # `%%x%%` is also an ordinary LIKE pattern
            if (length := length + len(values[match[0]].real)) > MAX_LENGTH:
                raise ProjectError(f"The variable {name} grows past the limit of {MAX_LENGTH:,} characters.")

        def filled(part: str) -> _Text:
            return _Text(
                REFERENCE.sub(lambda match: values.get(match[0], _Text(match[0], "")).real, part),
                REFERENCE.sub(lambda match: values.get(match[0], _Text("", match[0])).shown, part),
            )

        whole = filled(text)
        if whole.real != whole.shown:  # a library may quote a word that a secret is part of
            for word in map(filled, _WORD.findall(text)):
                if word.real != word.shown:
                    remember(*word)
        return whole
