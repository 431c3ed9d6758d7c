"""Where the table is among the lines of a CSV file or the rows of a sheet, as people lay them out.

Account, 12345             <- above the header
Period, March

day, text, amount          <- the header
2024-03-01, rent, -900     <- the rows
Total, , -900              <- their totals

Printed on 2 April         <- the footer
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import NamedTuple, TypeVar

from hopcat_core.base.errors import SourceError
from hopcat_core.catalog import Contract

T = TypeVar("T")
TOP_ROWS = 30
"""The header is looked for among so many rows that are not blank."""
MAX_FOOTER_ROWS = 30
_NUMBER = re.compile(r"[-+\d.,:/ ]+")
_TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|totaal|totale|sum|summe|gesamt)\s*:?\s*")
_PROSE = re.compile(r"\w[\s:]+\S")


class TopRow(NamedTuple):
    line: int
    cells: list[str]
    after_blank: bool

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def extent(self) -> int:
        """How far its last filled cell is from the left."""
        return max(place for place, cell in enumerate(self.cells, 1) if cell.strip())

    @property
    def could_be_header(self) -> bool:
        return self.filled > 1 and not any(_NUMBER.fullmatch(cell.strip()) for cell in self.cells)


def top_rows(lines: Iterable[tuple[int, list[str]]]) -> Iterator[TopRow]:
    """The rows that are not blank."""
    after_blank = False
    for line, cells in lines:
        is_blank = not any(map(str.strip, cells))
        if not is_blank:
            yield TopRow(line, cells, after_blank)
        after_blank = is_blank


def known_names(row: TopRow, known: Collection[str]) -> int:
    """How many of a contract's names the row would give, if it were the header."""
    return len(set(map(str.casefold, known)).intersection(map(str.casefold, column_names(row.cells, False))))


def refuse_headless(contract: Contract, label: str) -> None:
    """For a file that has none of the contract's names. A row of personal values must not pass for names."""
    if contract.personal:
        raise SourceError(
            f"{label} has no header: none of the names of {contract.name} is in it. Its first row is not "
            "shown, since it may be personal. Add the header, or put the new names in the contract."
        )


def likely_header(rows: Sequence[TopRow], *, ragged: bool = False) -> TopRow:
    """The header of a table that has no contract yet.

    A title has one cell, and is passed over for a row that has several and no number. Lines of several
    cells are passed over only if a blank line follows, and what comes then cannot be their rows. In a
    sheet, which is `ragged`, a row may have fewer cells than its header.
    """
    starts = [0, *(place for place, row in enumerate(rows) if place and row.after_blank), len(rows)]
    header = next((row for row in rows if row.filled > 1), rows[0])
    header = header if header.could_be_header or _is_under_title(header, rows) else rows[0]
    for start, end in list(pairwise(starts))[1:]:
        first = next((row for row in rows[start:end] if row.filled > 1), None)
        if first and first.could_be_header and first.line > header.line:
            is_wider = first.extent > max(row.extent for row in rows[:start])
            is_other = not ragged and len(first.cells) != len(header.cells) and end - start > start
            if is_wider or is_other or not header.could_be_header:
                header = first
    below = [row for row in rows if row.line > header.line][:2]
    return below[0] if len(below) == 2 and _heads_groups(header, *below) else header


def _heads_groups(row: TopRow, second: TopRow, third: TopRow) -> bool:
    """Whether a row only names groups of columns, whose own names are in the second row."""
    is_sparse = 2 * row.filled <= second.filled + 1 and row.filled + 2 <= second.filled
    return is_sparse and second.could_be_header and third.filled > 1 and not third.could_be_header


def _is_under_title(row: TopRow, rows: Sequence[TopRow]) -> bool:
    """A header may have numbers for names, such as years, if a blank line sets it off from its title."""
    return row is not rows[0] and row.after_blank and not _NUMBER.fullmatch(row.cells[0].strip())


def column_names(cells: Sequence[str], name_blanks: bool = True) -> list[str]:
    """A header's names. An empty one is `column_3`, and the second `Name` is `Name_2`."""
    given = [cell.strip() for cell in cells]
    while given and not given[-1]:
        given.pop()
    names: dict[str, None] = {}
    taken = set(given)
    for place, cell in enumerate(given, 1):
        if cell or name_blanks:
            name = base = cell or f"column_{place}"
            copy = 1
            while name in names or (name != cell and name in taken):
                copy += 1
                name = f"{base}_{copy}"
            names[name] = None
    return list(names)


def is_prose(cell: object) -> bool:
    """Whether a row that has only this first cell may be a note. A note has several words."""
    return isinstance(cell, str) and bool(_PROSE.search(cell.strip()))


def without_footer(
    rows: Iterable[T], is_blank: Callable[[T], bool], is_note: Callable[[T], bool]
) -> Iterator[T]:
    """The rows that are not blank, less the notes at the very end that a blank row sets off.

    Where blank rows or such notes also occur between the rows, they prove nothing, and all are kept.
    """
    held: list[T] = []
    has_rows = after_blank = in_doubt = False
    for row in rows:
        if is_blank(row):
            after_blank = True
        elif not in_doubt and after_blank and is_note(row) and len(held) < MAX_FOOTER_ROWS:
            held.append(row)
        else:
            in_doubt = in_doubt or (has_rows and after_blank) or bool(held) or is_note(row)
            yield from held
            yield row
            held, has_rows, after_blank = [], True, False


def says_total(cell: object) -> bool:
    return isinstance(cell, str) and bool(_TOTAL.fullmatch(cell))


def without_totals(read: Callable[[], Iterator[T]], cells: Callable[[T], Sequence[object]]) -> Iterator[T]:
    """The rows of `read`, less a last one that begins with "Total" and has the sum of some column."""
    rows = read()
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    if says_total(cells(last)[0]):
        totals = list(map(_amount, cells(last)))
        rest = [-total for total in totals]  # the last row is read again too
        for row in read():
            rest = [
                sum_ + _amount(cell) for sum_, cell in zip(rest, chain(cells(row), repeat(0)), strict=False)
            ]
        if any(
            total and math.isclose(total, sum_, abs_tol=0.005)
            for total, sum_ in zip(totals, rest, strict=True)
        ):
            return
    yield last


def _amount(cell: object) -> float:
    """A cell's number, roughly: a last separator before one or two digits is the decimal point."""
    if isinstance(cell, int | float):
        return cell
    if not (isinstance(cell, str) and _NUMBER.fullmatch(cell) and re.search(r"\d", cell)):
        return 0
    decimals = re.search(r"[.,](\d\d?)\s*$", cell)
    amount = float(re.sub(r"\D", "", cell)) / 10.0 ** (len(decimals[1]) if decimals else 0)
    return -amount if "-" in cell else amount
