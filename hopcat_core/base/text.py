"""Counts, lists and times in messages, and text that stays text in XML and spreadsheets."""

import re
from collections.abc import Container, Sequence
from datetime import datetime
from html import escape

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
"""The characters that XML has no way to write."""

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: Sequence[str], limit: int) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def padded(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[list[str]]:
    """Each cell as wide as its column. The columns at the places `right` align right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.rjust(widths[place]) if place in right else cell.ljust(widths[place])
            for place, cell in enumerate(row)
        ]
        for row in rows
    ]


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else ""


def one_line(error: object) -> str:
    """A library's message, to go inside a sentence."""
    return " ".join(str(error).split()).rstrip(".")


def xml_text(text: str) -> str:
    """The text escaped for an XML element or attribute."""
    return escape(NOT_XML.sub("\ufffd", text))


def csv_cell(text: str) -> str:
    """The text with an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_csv_cell(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
