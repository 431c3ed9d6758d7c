"""Markdown in which names and values from sources stay text."""

import re
from collections.abc import Iterable, Sequence

# An underscore inside a word starts no emphasis, so `customer_id` stays readable unrendered.
_MARKUP = re.compile(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_PLAIN = re.compile(r"(?!.*www)[A-Za-z0-9]+([_.][A-Za-z0-9]+)*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


class Markup(str):
    """Text that is Markdown already, which `escape` and `table` leave alone."""


def escape(value: object) -> str:
    """Any value as one line of plain text. None is empty."""
    if isinstance(value, Markup) or (isinstance(value, str) and _PLAIN.fullmatch(value)):
        return value
    line = _CONTROL.sub(" ", "" if value is None else str(value)).strip()
    return _MARKUP.sub(r"\\\g<0>", line).translate(_ENTITIES)


def code_block(text: str, language: str = "") -> str:
    """A fenced block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(escape, headers), ["---"] * len(headers), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
