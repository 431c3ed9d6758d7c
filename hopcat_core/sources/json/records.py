"""The records of a JSON file, in blocks of a few megabytes.

A file is JSON Lines if its first line is a whole object. That is read a block at a time. Anything else
is a document, which is held in memory: an array of records, or with `records="data"` an envelope such as
`{"page": 1, "data": [...]}`. Several documents may follow each other.
"""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypedDict, cast

import msgspec
from msgspec import Raw

from hopcat_core.base import personal
from hopcat_core.base.errors import SourceError, unknown
from hopcat_core.base.text import one_line
from hopcat_core.sources.files.file import CHUNK_BYTES, File

MAX_DOCUMENT_BYTES = 2**30
MAX_LINE_BYTES = 64 * 2**20
FIRST_BLOCK_BYTES = 2**16
"""The first block is small, since it often shows all the keys."""
WHOLE = "."
"""As `records`: each document is a record."""
_exact = msgspec.json.Decoder(float_hook=Raw)
"""A number with a fraction stays as it is written."""
_documents = msgspec.json.Decoder(Raw)
_arrays = msgspec.json.Decoder(list[Raw])
_objects = msgspec.json.Decoder(dict[str, Raw])
_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)


class Block(NamedTuple):
    file: File
    text: bytes
    """Records with white space between them."""
    offset: int | None = None
    """Where it starts in a file of JSON Lines."""

    def records(self, keys: frozenset[str] = frozenset()) -> list[dict[str, Any]]:
        """The decoded records. If `keys` are given, a record may lack all other keys, which is faster."""
        if keys:
            with suppress(*_ERRORS, ValueError):  # the plain decoder explains what is wrong
                return _only(keys).decode_lines(self.text)
        with _explained(self.file, self.text, self.offset):
            records: list[dict[str, Any]] = _exact.decode_lines(self.text)
        if set(map(type, records)) - {dict}:
            odd = msgspec.json.encode(next(record for record in records if not isinstance(record, dict)))
            raise SourceError(
                f"{self.file.label}: a record must be an object, such as "
                f'{{"id": 1}}, and one is {personal.shown(odd[:60].decode(errors="replace"))}.'
            )
        return records


@lru_cache(16)
def _only(keys: frozenset[str]) -> msgspec.json.Decoder[dict[str, Any]]:
    record = TypedDict("record", dict.fromkeys(keys, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(cast(Any, record), float_hook=Raw)


def is_named_as_lines(file: File) -> bool:
    """Whether the file's name says JSON Lines: by its extension, or as a part that Spark writes."""
    return bool(re.search(r"(?i)\.(jsonl|ndjson)\b|(^|/)part-\d[^/]*$", file.name))


def blocks(file: File, records: str) -> Iterator[Block]:
    with _opened(file) as stream:
        head = b""
        while not head.strip() and (line := stream.readline(MAX_LINE_BYTES)):
            head += line
        if not head.strip() and not is_named_as_lines(file):
            raise SourceError(f"{file.label} is empty. A JSON file without records is `[]`.")
        if records in ("", WHOLE) and _is_object(head):
            yield from _line_blocks(file, head, stream)
            return
        text = _rest(file, head, stream)
    yield from _joined(file, _records_in(file, text, records))


def envelope_arrays(file: File) -> list[str]:
    """If the file is a single object: the paths of the arrays of objects in it."""
    with _opened(file) as stream:
        head = stream.readline(MAX_LINE_BYTES)
        if head.lstrip().startswith(b"[") or (_is_object(head) and stream.read(CHUNK_BYTES).strip()):
            return []
    with _opened(file) as stream:
        text = _rest(file, b"", stream)

    def arrays(value: Raw, prefix: str) -> Iterator[str]:
        for key, member in _objects.decode(value).items():
            if _starts(member, rb"\[\s*\{"):
                yield prefix + key
            elif _starts(member, rb"\{"):
                yield from arrays(member, f"{prefix}{key}.")

    with _explained(file, text, 0):
        found = _documents.decode_lines(text)
        return list(arrays(found[0], "")) if len(found) == 1 and _starts(found[0], rb"\{") else []


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    """The file's content as UTF-8, without a byte order mark."""
    with file.open() as stream:
        assert isinstance(stream, io.BufferedReader)
        encoding = json.detect_encoding(stream.peek(4)[:4])
        if encoding == "utf-8-sig":
            stream.read(len(codecs.BOM_UTF8))
        if encoding.startswith("utf-8"):
            yield stream
            return
    import pyarrow as pa

    with io.BufferedReader(pa.transcoding_input_stream(file.stream(), encoding, "utf-8")) as stream:
        yield stream


def _is_object(line: bytes) -> bool:
    try:
        return line.lstrip().startswith(b"{") and bool(_documents.decode_lines(line))
    except _ERRORS:
        return False


def _starts(value: Raw | bytes, pattern: bytes) -> bool:
    return bool(re.match(rb"\s*" + pattern, memoryview(value)))


def _line_blocks(file: File, head: bytes, stream: IO[bytes]) -> Iterator[Block]:
    offset, size = 0, FIRST_BLOCK_BYTES
    while text := b"".join((head, stream.read(size), last := stream.readline(MAX_LINE_BYTES))):
        if len(last) == MAX_LINE_BYTES:
            raise SourceError(f"{file.label} has a line of more than {MAX_LINE_BYTES >> 20} MiB.")
        yield Block(file, text, offset)
        head, offset, size = b"", offset + len(text), CHUNK_BYTES


def _rest(file: File, head: bytes, stream: IO[bytes]) -> bytes:
    text = io.BytesIO()
    text.write(head)
    while chunk := stream.read(CHUNK_BYTES):
        text.write(chunk)
        if text.tell() > MAX_DOCUMENT_BYTES:
            raise SourceError(
                f"{file.label} is a JSON document of more than {MAX_DOCUMENT_BYTES >> 20:,} MiB. "
                "Save it as JSON Lines, which may have any size."
            )
    return text.getvalue()


def _records_in(file: File, text: bytes, path: str) -> list[Raw]:
    if not text.strip():
        return []
    with _explained(file, text, 0):
        if path in ("", WHOLE) and _starts(text, rb"\["):
            return [record for array in _arrays.decode_lines(text) for record in array]
        values = _documents.decode_lines(text)
        for key in path.split(".") if path not in ("", WHOLE) else ():
            envelopes = [_objects.decode(value) for value in _elements(values)]
            if odd := [envelope for envelope in envelopes if key not in envelope]:
                raise SourceError(
                    f"{file.label} has no records at {path}: {unknown('key', key, odd[0])} "
                    "--records says where they are."
                )
            values = [envelope[key] for envelope in envelopes]
        return _elements(values)


def _elements(values: list[Raw]) -> list[Raw]:
    """The values, with each array replaced by its elements."""
    found: list[Raw] = []
    for value in values:
        found += _arrays.decode(value) if _starts(value, rb"\[") else [value]
    return found


def _joined(file: File, records: list[Raw]) -> Iterator[Block]:
    start, count = 0, 100
    while start < len(records):
        text = b"\n".join(records[start : start + count])
        yield Block(file, text)
        start, count = start + count, max(1, count * CHUNK_BYTES // len(text))


@contextmanager
def _explained(file: File, text: bytes, offset: int | None) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise SourceError(f"{file.label} is not UTF-8 text, as JSON must be. Save it so.") from None
    except _ERRORS as error:
        cause, place = one_line(error), ""
        if offset is not None and not isinstance(error, msgspec.ValidationError):
            byte = re.search(r" \(byte (\d+)\)", cause)
            place = f":{_line_at(file, offset + (int(byte[1]) if byte else len(text.rstrip())))}"
            if byte:
                found = text[int(byte[1]) :][:20].partition(b"\n")[0].decode(errors="replace")
                cause = cause.replace(byte[0], f" at {personal.shown(repr(found))}")
        raise SourceError(f"{file.label}{place}: {cause}.") from None


def _line_at(file: File, offset: int) -> int:
    line = 1
    with _opened(file) as stream:
        while offset and (chunk := stream.read(min(offset, CHUNK_BYTES))):
            line, offset = line + chunk.count(b"\n"), offset - len(chunk)
    return line
