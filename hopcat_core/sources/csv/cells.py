"""The rows of a CSV file as text.

Arrow reads a file whose rows all have one width. At anything else, Python goes through the file: it raises
at the line that is at fault, or else writes a tidy copy, without stray delimiters and footer, in which
Arrow goes on from the row that it had reached.

Arrow gets no Python callback, for odd rows or for an encoding. It would let go of one in a thread of its own,
which aborts a program that is just ending.
"""

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from hopcat_core.base import personal
from hopcat_core.base.errors import SourceError
from hopcat_core.catalog import CsvDialect
from hopcat_core.sources.arrow import bytes_array, text_scalar
from hopcat_core.sources.convert import all_of, blank_as_null, literally, matches
from hopcat_core.sources.csv.text import MAX_ROW_BYTES, Header, encoding_of, escape_of, records
from hopcat_core.sources.files.file import File
from hopcat_core.sources.tables import is_prose, says_total, without_footer, without_totals


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str


def cells(file: File, header: Header) -> Iterator[pa.RecordBatch]:
    """The named columns as text. An empty cell is null, `""` is empty text, and empty rows are left out."""
    given = 0
    # Arrow reads a quote that never closes as one long value, and so loses the rows after it.
    if _quotes_are_sound(file, header.format):
        try:
            with _in_utf8(file, header.format) as stream:
                for batch in _parsed(stream, header):
                    if _may_end_in_footer(batch):
                        break
                    yield batch
                    given += len(batch)
                else:
                    return
        except (pa.ArrowInvalid, UnicodeError):
            pass
    with _temporary_path() as path:
        with path.open("w", encoding="utf-8", newline="") as copy:
            left = _write_tidy(file, header, copy)
        format_ = msgspec.structs.replace(header.format, header_lines=1)
        tidy = replace(header, format=format_, row_width=len(header.names))
        try:
            for batch in _parsed(pa.OSFile(os.fsencode(path)), tidy) if left else ():
                yield batch[given:]
                given, left = max(0, given - len(batch)), left - len(batch)
        except pa.ArrowInvalid as error:
            cause = personal.said(error, str(error))
            raise SourceError(f"{file.label}: {cause}. A row may have {MAX_ROW_BYTES >> 20} MiB.") from None
        if left:
            raise SourceError(f"{file.label}: its quotes leave in doubt where its rows end.")


def has_bare_null(file: File, header: Header) -> bool:
    """Whether some cell is empty and has no quotes. A writer of such cells means empty text by `""`."""
    return any(column.null_count for batch in cells(file, header) for column in batch.columns)


def empty_as_null(batch: pa.RecordBatch, names: Iterable[str]) -> pa.RecordBatch:
    """The batch with NULL for each empty text in the named columns."""
    for name in names:
        place, is_empty = batch.schema.get_field_index(name), pc.equal(batch[name], text_scalar(""))
        batch = batch.set_column(place, name, pc.if_else(is_empty, pa.nulls(1, pa.string())[0], batch[name]))
    return batch


@contextmanager
def _temporary_path() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hopcat") as folder:
        yield Path(folder, "rows.csv")


@contextmanager
def _in_utf8(file: File, format_: CsvDialect) -> Iterator[pa.NativeFile]:
    """The file's content, which in another encoding passes through a temporary copy."""
    encoding = codecs.lookup(encoding_of(format_)).name
    if encoding.startswith("utf-8"):
        with file.stream() as stream:
            yield stream
        return
    with _temporary_path() as path:
        with pa.transcoding_input_stream(file.stream(), encoding, "utf-8") as text, path.open("wb") as copy:
            shutil.copyfileobj(text, copy)
        with pa.OSFile(os.fsencode(path)) as stream:
            yield stream


def _parsed(stream: pa.NativeFile, header: Header) -> Iterator[pa.RecordBatch]:
    format_, named = header.format, len(header.names)
    places = [str(place) for place in range(header.row_width)]
    options = (
        arrow_csv.ReadOptions(
            block_size=MAX_ROW_BYTES, skip_rows=format_.header_lines, column_names=places, use_threads=False,
        ),
        arrow_csv.ParseOptions(
            delimiter=format_.delimiter, quote_char=format_.enclosure or False,
            escape_char=escape_of(format_) or False, newlines_in_values=True,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()), null_values=[""], strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )  # fmt: skip
    with stream, arrow_csv.open_csv(stream, *options) as reader:
        for batch in reader:
            if any(blank_as_null(extra).null_count < len(batch) for extra in batch.columns[named:]):
                raise pa.ArrowInvalid("A cell lies past the last name")
            if blank_as_null(batch[0]).null_count:
                batch = batch.filter(
                    reduce(pc.or_, (blank_as_null(column).is_valid() for column in batch.columns))
                )
            first, *others = batch.columns[:named]
            others = list(map(_unspaced, others)) if header.spaced else others
            yield pa.RecordBatch.from_arrays([first, *others], header.names)


def _may_end_in_footer(batch: pa.RecordBatch) -> bool:
    last = [column[-1].as_py() or "" for column in batch.columns] if len(batch) else [""]
    return _is_padded_note(last) or says_total(last[0])


def _is_padded_note(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(map(str.strip, cells[1:])) and is_prose(cells[0])


def _write_tidy(file: File, header: Header, copy: IO[str]) -> int:
    """Writes a line for the header and then each row with its named cells. Returns the number of rows."""
    named, count, narrowest = len(header.names), 0, 0
    overlong: _Row | None = None
    may_lack_last = False
    copy.write("header\n")
    for row in _rows(file, header):
        width = len(row.cells)
        is_cut = width < narrowest and not row.text.endswith(("\n", "\r")) and width < header.width
        if width < named or is_cut or any(map(str.strip, row.cells[named:])):
            raise _misfit(file, header, row)
        # Where the last column may be empty, `1,Smith, John,` is more likely a value that lacks its quotes.
        if not row.cells[named - 1].strip():
            may_lack_last = may_lack_last or width <= header.width
        elif width > header.width:
            overlong = overlong or row
        if overlong and may_lack_last:
            raise _misfit(file, header, overlong)
        copy.write(row.text.rstrip("\r\n").rsplit(header.format.delimiter, width - named)[0] + "\n")
        count, narrowest = count + 1, min(narrowest or width, width)
    return count


def _rows(file: File, header: Header) -> Iterator[_Row]:
    """The rows of the file's table, each with its line number and its text."""

    def every_row() -> Iterator[_Row]:
        lines: list[str] = []
        with records(file, header.format, skip=header.format.header_lines, seen=lines) as reader:
            for cells in reader:
                yield _Row(header.format.header_lines + reader.line_num, cells, "".join(lines))
                lines.clear()

    def is_note(row: _Row) -> bool:
        return len(header.names) > 1 and (len(row.cells) == 1 or _is_padded_note(row.cells))

    def of_the_table() -> Iterator[_Row]:
        return without_footer(every_row(), lambda row: not any(map(str.strip, row.cells)), is_note)

    return without_totals(of_the_table, lambda row: row.cells)


def _misfit(file: File, header: Header, row: _Row) -> SourceError:
    width = len(row.cells)
    advice = (
        "The file may be cut off" if width < header.width else "A value that holds the delimiter needs quotes"
    )
    return SourceError(
        f"{file.label}:{row.line}: this row has {width} cells and the header has "
        f"{header.width if width < header.width else len(header.names)}. {advice}."
    )


def _unspaced(text: pa.Array) -> pa.Array:
    """The cells less the space of their delimiter, and less the quotes that it hid."""
    text = pc.if_else(matches(text, " "), pa.nulls(1, pa.string())[0], text)
    return pc.replace_substring_regex(text, '^ (?:"([^"]*)"$)?', r"\1", max_replacements=1)


def _quotes_are_sound(file: File, format_: CsvDialect) -> bool:
    """Whether each quote encloses a whole cell, or is doubled within one. False where that is in doubt."""
    if not format_.enclosure:
        return True
    quote = format_.enclosure.encode()
    mark, delimiter = literally(format_.enclosure), literally(format_.delimiter or ",")
    cell = rf"(?:{mark}(?:[^{mark}]|{mark}{mark})*{mark}|[^{mark}{delimiter}\r\n]*)"
    with file.open() as stream:
        while rows := stream.read(MAX_ROW_BYTES) + stream.readline(MAX_ROW_BYTES):
            if not (count := rows.count(quote)):
                continue
            lines, size = [rows.removeprefix(codecs.BOM_UTF8)], 0
            while count % 2 and size < MAX_ROW_BYTES and (line := stream.readline(MAX_ROW_BYTES)):
                lines.append(line)
                count, size = count + line.count(quote), size + len(line)
            whole = matches(bytes_array(b"".join(lines)), rf"(?:{cell}[{delimiter}\r\n])*{cell}")
            if escape_of(format_) or not all_of(whole):
                return False
    return True
