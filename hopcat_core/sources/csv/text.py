"""The lines of a CSV file: where its header is, its cells as text, and which line is at fault."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.catalog import CsvDialect
from hopcat_core.sources.files import File

if TYPE_CHECKING:
    import pyarrow as pa

DELIMITERS = (",", ";", "\t", "|")
MAX_ROW_BYTES = 4 * 2**20
_TOP_ROWS = 30
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


@dataclass(frozen=True)
class Header:
    format: CsvDialect
    """With the delimiter of this file, and as `header_lines` the number of lines before its first row."""
    names: list[str]
    width: int
    """Cells in a row. Spreadsheets add empty ones after the last name."""
    spaced: bool = False
    """Typed as `a, b`, so that a space is part of each delimiter."""


def _encoding(format_: CsvDialect) -> str:
    name = format_.encoding or "utf-8"
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ProjectError(
            f"'{name}' is not an encoding. Use a name such as utf-8 or windows-1252."
        ) from None
    return name


@contextmanager
def records(file: File, format_: CsvDialect, *, strict: bool = True) -> Iterator[Any]:
    """A `csv.reader` over the file. Unless `strict`, it reads past stray quotes and bytes."""
    marks = (format_.delimiter or ",", format_.enclosure, _escape(format_))
    if any(mark and (len(mark) > 1 or not mark.isascii() or mark in "\r\n") for mark in marks):
        raise ProjectError(f"A CSV delimiter, enclosure or escape is one ASCII character; found {marks}.")
    encoding = re.sub(r"(?i)^utf-?8$", "utf-8-sig", _encoding(format_))
    with io.TextIOWrapper(file.open(), encoding, "strict" if strict else "replace", newline="") as text:
        reader = _reader(text, format_, strict)
        try:
            yield reader
        except UnicodeError:
            raise _not_text(file, format_) from None
        except csv.Error as error:
            raise SourceError(
                f"{file.label}:{reader.line_num}: a quote is not closed, or text follows it ({error})."
            ) from None


def _not_text(file: File, format_: CsvDialect) -> SourceError:
    return SourceError(
        f"{file.label} is not {_encoding(format_)} text. Save it so, or state its encoding "
        "(--encoding, such as windows-1252 or utf-16)."
    )


def _reader(lines: Iterable[str], format_: CsvDialect, strict: bool) -> Any:
    return csv.reader(
        lines, delimiter=format_.delimiter or ",", quotechar=format_.enclosure or None, strict=strict,
        escapechar=_escape(format_), quoting=csv.QUOTE_MINIMAL if format_.enclosure else csv.QUOTE_NONE,
    )  # fmt: skip


def _is_blank(row: str, format_: CsvDialect) -> bool:
    return not any(cell.strip() for cells in _reader(row.splitlines(), format_, False) for cell in cells)


def _escape(format_: CsvDialect) -> str | None:
    return format_.escape_character or None if format_.escape_character != format_.enclosure else None


def find_header(file: File, format_: CsvDialect, known: Collection[str] = ()) -> Header:
    """The row that holds most of the `known` names, so a title above it or another delimiter is no change.

    Without any of them it is where the format says, and where that has no delimiter it is worked out.
    """
    folded = {name.casefold() for name in known}
    best: tuple[int, str, int, list[str]] | None = None
    tops = {}
    for delimiter in dict.fromkeys(filter(None, (format_.delimiter, *DELIMITERS))):
        tops[delimiter] = _top(file, replace(format_, delimiter=delimiter))
        for line, cells in tops[delimiter] if format_.header_present else ():
            score = len(folded.intersection(cell.strip().casefold() for cell in cells))
            if score > (best[0] if best else 0):
                best = score, delimiter, line, cells
        if best and best[0] == len(folded):
            break
    if best:
        _, delimiter, line, cells = best
    else:
        delimiter = format_.delimiter or max(tops, key=lambda each: _regularity(tops[each]))
        rows = [row for row in tops[delimiter] if row[0] >= format_.header_lines * format_.header_present]
        if not rows and format_.header_present:
            raise SourceError(f"{file.label} is empty; it has not even a header.")
        if not format_.header_present:
            width = len(rows[0][1]) if rows else len(known)
            names = [*known, *(f"column_{n}" for n in range(len(known) + 1, width + 1))][:width]
            return Header(replace(format_, delimiter=delimiter, header_lines=0), names, width)
        line, cells = rows[0] if format_.delimiter else _below_titles(rows)
    if any("\N{REPLACEMENT CHARACTER}" in cell for cell in cells):
        raise _not_text(file, format_)
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    format_ = replace(format_, delimiter=delimiter, header_lines=line)
    return Header(format_, _names(file, line, [cell.strip() for cell in cells]), len(cells), spaced)


def _top(file: File, format_: CsvDialect) -> list[tuple[int, list[str]]]:
    """The first rows, as far as they can be read. A fault below the header is left to the read."""
    top: list[tuple[int, list[str]]] = []
    with records(file, format_, strict=False) as reader:
        rows = ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
        try:
            top.extend(islice(rows, _TOP_ROWS + format_.header_lines))
        except csv.Error:
            if not top:
                raise
    return top


def _regularity(rows: Sequence[tuple[int, list[str]]]) -> tuple[int, int]:
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return count, width


def _below_titles(rows: Sequence[tuple[int, list[str]]]) -> tuple[int, list[str]]:
    """A title has one cell. It is passed over only for a row that has several and no number."""
    first = next((row for row in rows if sum(bool(cell.strip()) for cell in row[1]) > 1), rows[0])
    return rows[0] if any(re.fullmatch(r"[-+\d.,:/ ]+", cell.strip()) for cell in first[1]) else first


def _names(file: File, line: int, cells: list[str]) -> list[str]:
    last = max(place for place, cell in enumerate(cells, 1) if cell)
    names = [cell or f"column_{place}" for place, cell in enumerate(cells[:last], 1)]
    if any("\0" in name for name in names):
        raise SourceError(f"{file.label} is not plain text. If it is UTF-16, state that as its encoding.")
    if names[0].startswith("ï»¿"):  # a byte order mark, read in a one-byte encoding
        raise SourceError(f"{file.label} is UTF-8 now. State that as its encoding (--encoding utf-8).")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SourceError(f"{file.label}:{line}: the header has '{repeated[0]}' twice. Rename one.")
    return names


def check_rows(file: File, header: Header) -> int:
    """Count the rows, and raise at the first that does not fit the header."""
    named, count = len(header.names), 0
    with records(file, header.format) as reader:
        for row in reader:
            if reader.line_num <= header.format.header_lines or not any(map(str.strip, row)):
                continue
            if len(row) != header.width or any(map(str.strip, row[named:])):
                raise SourceError(
                    f"{file.label}:{reader.line_num}: this row has {len(row)} cells and the header has "
                    f"{header.width if len(row) < header.width else named}. "
                    "A value that holds the delimiter needs quotes."
                )
            count += 1
    return count


def cells(file: File, header: Header) -> "Iterator[pa.RecordBatch]":
    """The named columns as text. An empty cell is null, `""` is empty text, and empty rows are left out."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    from hopcat_core.sources.convert import blank_as_null

    format_, places = header.format, [str(place) for place in range(header.width)]
    # Arrow reads a quote that never closes as one long value, and so loses the rows after it.
    if not _quotes_are_sound(file, format_) and not check_rows(file, header):
        return
    options = (
        arrow_csv.ReadOptions(
            block_size=MAX_ROW_BYTES, skip_rows=format_.header_lines, column_names=places,
            encoding=_encoding(format_), use_threads=False,
        ),
        arrow_csv.ParseOptions(
            delimiter=format_.delimiter, quote_char=format_.enclosure or False,
            escape_char=_escape(format_) or False, newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if _is_blank(row.text, format_) else "error",
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()), null_values=[""], strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )  # fmt: skip
    try:
        with file.open_for_arrow() as stream, arrow_csv.open_csv(stream, *options) as reader:
            for batch in reader:
                named = len(header.names)
                if any(blank_as_null(extra).null_count < len(batch) for extra in batch.columns[named:]):
                    check_rows(file, header)
                if blank_as_null(batch[0]).null_count:
                    batch = batch.filter(reduce(pc.or_, (blank_as_null(c).is_valid() for c in batch.columns)))
                first, *others = batch.columns[:named]
                others = list(map(_unspaced, others)) if header.spaced else others
                yield pa.RecordBatch.from_arrays([first, *others], header.names)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if check_rows(file, header):
            raise SourceError(f"{file.label}: {error}. A row may have {MAX_ROW_BYTES >> 20} MiB.") from None


def _unspaced(text: "pa.Array") -> "pa.Array":
    """The cells less the space of their delimiter, and less the quotes that it hid."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from hopcat_core.sources.convert import matches

    text = pc.if_else(matches(text, " "), pa.nulls(1, pa.string())[0], text)
    return pc.replace_substring_regex(text, '^ (?:"([^"]*)"$)?', r"\1", max_replacements=1)


def _quotes_are_sound(file: File, format_: CsvDialect) -> bool:
    """Whether each quote encloses a whole cell, or is doubled within one. False where that is in doubt."""
    from hopcat_core.sources.arrow import bytes_array
    from hopcat_core.sources.convert import all_of, literally, matches

    if not format_.enclosure:
        return True
    quote = format_.enclosure.encode()
    mark, delimiter = literally(format_.enclosure), literally(format_.delimiter or ",")
    cell = rf"(?:{mark}(?:[^{mark}]|{mark}{mark})*{mark}|[^{mark}{delimiter}\r\n]*)"
    with io.BufferedReader(file.open()) as stream:  # type: ignore[type-var]
        while rows := stream.read(MAX_ROW_BYTES) + stream.readline(MAX_ROW_BYTES):
            if not (count := rows.count(quote)):
                continue
            lines, size = [rows.removeprefix(codecs.BOM_UTF8)], 0
            while count % 2 and size < MAX_ROW_BYTES and (line := stream.readline(MAX_ROW_BYTES)):
                lines.append(line)
                count, size = count + line.count(quote), size + len(line)
            whole = matches(bytes_array(b"".join(lines)), rf"(?:{cell}[{delimiter}\r\n])*{cell}")
            if _escape(format_) or not all_of(whole):
                return False
    return True
