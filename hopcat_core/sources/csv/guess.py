"""The first contract of a CSV source. A column is text unless every value has exactly one other reading."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from hopcat_core.base import types
from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Record, layout_of, with_layout
from hopcat_core.catalog.record import CsvFormat, CsvOptions, InputOptions
from hopcat_core.project import Project
from hopcat_core.sources.arrow import MAX_DIGITS
from hopcat_core.sources.convert import all_of, blank_as_null, convert, matches
from hopcat_core.sources.csv import null_marks
from hopcat_core.sources.csv.formats import rewriter
from hopcat_core.sources.csv.text import cells, find_header
from hopcat_core.sources.files import explained, files_of

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_DATE, _TIME = r"\d{4}[-/]\d\d?[-/]\d\d?", r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_DAY_MASKS = {
    mask: rf"\d\d?[{mask[2]}]\d\d?[{mask[2]}]\d{{4}}"
    for mask in ("dd.MM.yyyy", "dd/MM/yyyy", "MM/dd/yyyy", "dd-MM-yyyy", "MM-dd-yyyy")
} | {"d MMM yyyy": r"\d\d? [A-Za-z]{3} \d{4}"}
_Reading = tuple[DataType, str, CsvOptions]
_READINGS: list[_Reading] = [
    (types.BIGINT, _WHOLE, CsvOptions()),
    (types.BOOLEAN, "(?i)true|false", CsvOptions()),
    (types.DATE, _DATE, CsvOptions()),
    (types.TIMESTAMP, f"{_DATE}({_TIME})?", CsvOptions()),
    (DataType("timestamp", 6, zoned=True), rf"{_DATE}{_TIME}(Z|[+-]\d\d(:?\d\d)?)", CsvOptions()),
    *(
        (
            types.DECIMAL,
            rf"({_WHOLE}|-?[1-9]\d?\d?([{group}\xa0\x{{202f}}]\d{{3}}){{1,5}})([{point}]\d{{1,19}})?",
            options,
        )
        for point, group in (".,", ",.")
        for options in [CsvOptions(decimal_symbol=point, grouping_symbol=group)]
    ),
    *(
        (type_, day + time, CsvOptions(format=mask + time_mask))
        for mask, day in _DAY_MASKS.items()
        for type_, time, time_mask in (
            (types.DATE, "", ""),
            (types.TIMESTAMP, r" \d\d?:\d\d", " HH:mm"),
            (types.TIMESTAMP, r" \d\d?:\d\d:\d\d", " HH:mm:ss"),
        )
    ),
]
_PLAIN = 5
"""So many of the first readings are never in doubt."""


@dataclass
class _Evidence:
    left: list[int] = field(default_factory=lambda: list(range(len(_READINGS))))
    seen: bool = False
    scales: dict[int, int] = field(default_factory=dict)
    grouped: set[int] = field(default_factory=set)
    longest: int = 0

    def add(self, text: pa.Array) -> None:
        text = blank_as_null(text).drop_null().unique() if self.left else text[:0]
        if len(text):
            self.seen = True
            self.longest = max(self.longest, pc.max(pc.binary_length(text)).as_py())
            self.left = [each for each in self.left if self._reads(each, text)]

    def _reads(self, number: int, text: pa.Array) -> bool:
        type_, pattern, options = _READINGS[number]
        if not (all_of(matches(text[:8], pattern)) and all_of(matches(text, pattern))):
            return False
        if type_.kind == "decimal":
            point = options.decimal_symbol
            fractions = pc.replace_substring_regex(text, f"^[^{point}]*[{point}]?", "")
            self.scales[number] = max(self.scales.get(number, 0), pc.max(pc.binary_length(fractions)).as_py())
            if pc.match_substring(text, options.grouping_symbol).true_count:
                self.grouped.add(number)
            return True
        try:
            convert("", Column("", type_), text, rewriter(type_, options))
        except SourceError:
            return False
        return True

    def result(self, delimiter: str | None) -> tuple[DataType, CsvOptions]:
        left = self.left if self.seen else []
        # 1.234 in a file with commas between its cells is a fraction. Anywhere else it may be a thousand.
        plain_point = delimiter == "," and _PLAIN in left and self.scales[_PLAIN] > 0
        if not left or (len(left) > 1 and left[0] >= _PLAIN and not plain_point):
            return types.TEXT, CsvOptions()
        type_, _, options = _READINGS[left[0]]
        if type_.kind == "decimal":
            options = options if left[0] in self.grouped else replace(options, grouping_symbol=None)
            scale = self.scales[left[0]]
            scale += scale == 1  # spreadsheets write 1.50 as 1.5
            type_ = DataType("decimal", 18 if self.longest + scale <= 16 else MAX_DIGITS, scale)
        return type_, options


def with_guessed_fields(project: Project, record: Record) -> Record:
    """The record with the format and the fields that all of its files have. It reads them whole."""
    format_ = record.source.csv_format or CsvFormat(delimiter=None)
    evidence: dict[str, _Evidence] = {}
    names: list[str] = []
    without_marks = rewriter(types.TEXT, CsvOptions(), null_marks(record))
    for file in reversed(files_of(project, record)):
        with explained(file.label):
            header = find_header(file, format_, names)
            if not names:
                names, format_ = header.names, header.format
                evidence = {name: _Evidence() for name in names}
            spelled = {name.casefold(): name for name in names} | {name: name for name in names}
            for batch in cells(file, header):
                for name, text in zip(header.names, batch.columns, strict=True):
                    if own := spelled.get(name) or spelled.get(name.casefold()):
                        evidence[own].add(without_marks(text))
    results = {name: each.result(format_.delimiter) for name, each in evidence.items()}
    record = replace(record, dv_source=replace(record.source, csv_format=format_))
    record = with_layout(record, Layout(tuple(Column(name, type_) for name, (type_, _) in results.items())))
    for each in record.fields:
        if (options := results[each.name][1]) != CsvOptions():
            each.input_options = InputOptions(csv=options)
    return record


def with_room(project: Project, record: Record) -> Record:
    """The record with more decimals in the number fields that its files have outgrown."""
    contract = layout_of(record)
    numbers = [own for own in contract.columns if own.exact and own.type.kind in ("integer", "decimal")]
    if not numbers:
        return record
    guessed = with_guessed_fields(project, record)
    wider, found = {}, layout_of(guessed)
    for own in numbers:
        if (now := found.column(own.physical)) and now.type.kind == "decimal":
            roomy = replace(own, type=types.common_type(own.type, now.type), native="")
            wider[own.name] = roomy if now.type.scale > own.type.scale else own
    record = with_layout(
        record, replace(contract, columns=tuple(wider.get(c.name, c) for c in contract.columns))
    )
    options = {each.name.casefold(): each.input_options for each in guessed.fields}
    for each in (each for each in record.fields if each.name in wider):
        each.input_options = each.input_options or options[wider[each.name].physical.casefold()]
    return record
