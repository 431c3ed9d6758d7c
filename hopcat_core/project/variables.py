"""`${VAR}` in project files."""

import os
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.secrets import remember

REFERENCE = re.compile(r"\$\{([^${}]+)\}|%%([\w.]+)%%")
MAX_LENGTH = 1_000_000
MAX_DEPTH = 20
_SECRET_NAME = re.compile(r"(?i)passw|secret|token|access_?key|api_?key|webhook")


class Variables:
    """Values from the environment, else `.env`, else the project. Only the project's may hold variables."""

    def __init__(self, home: Path, declared: Mapping[str, str]) -> None:
        dotenv: dict[str, str] = {}
        if (home / ".env").is_file():
            from dotenv import dotenv_values

            found = dotenv_values(home / ".env", interpolate=False, encoding="utf-8-sig")
            dotenv = {name: value for name, value in found.items() if value is not None}
        self._literal = ChainMap({"PROJECT_HOME": str(home)}, os.environ, dotenv)
        self._declared = dict(declared)

    def get(self, name: str) -> str | None:
        return self._value(name, (), {})

    def expand(self, text: str, where: str = "") -> str:
        """Replace every variable. `where` tells the user which setting needs one that is unset."""
        return self._expand(text, where, (), {})

    def decoded(self, name: str, value: str) -> str:
        """What a value stands for, in a project whose values may be encoded."""
        return value

    def _value(self, name: str, trail: tuple[str, ...], done: dict[str, str]) -> str | None:
        value = self._literal.get(name, done.get(name))
        if value is None and name in self._declared:
            if name in trail or len(trail) >= MAX_DEPTH:
                raise ProjectError(
                    f"Variables refer to each other without end: {' → '.join((*trail, name))}."
                )
            value = done[name] = self._expand(self._declared[name], f"variable {name}", (*trail, name), done)
        if not value:
            return value
        value = self.decoded(name, value)
        return remember(value) if _SECRET_NAME.search(name) else value

    def _expand(self, text: str, where: str, trail: tuple[str, ...], done: dict[str, str]) -> str:
        length = 0

        def substitute(match: re.Match[str]) -> str:
            nonlocal length
            name = match[1] or match[2]
            value = self._value(name, trail, done)
            if value is None and match[2]:
                return match[0]  # `%%x%%` is also an ordinary LIKE pattern
            if value is None:
                raise ProjectError(
                    f"The variable {name} is not set{where and ', and ' + where + ' needs it'}. "
                    "Set it in the environment, in .env or under `variables` in hopcat.yaml."
                )
            if (length := length + len(value)) > MAX_LENGTH:
                raise ProjectError(f"The variable {name} grows past the limit of {MAX_LENGTH:,} characters.")
            return value

        return REFERENCE.sub(substitute, text)
