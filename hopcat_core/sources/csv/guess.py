"""The first contract of a CSV source. A column is text unless every value has exactly one other reading."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from hopcat_core.base import types
from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract, CsvDialect, TextFormat
from hopcat_core.project import Project
from hopcat_core.sources.arrow import MAX_DIGITS
from hopcat_core.sources.convert import all_of, blank_as_null, convert, matches
from hopcat_core.sources.csv.formats import rewriter
from hopcat_core.sources.csv.text import cells, find_header
from hopcat_core.sources.files import explained, files_of

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_DATE, _TIME = r"\d{4}[-/]\d\d?[-/]\d\d?", r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_DAY_MASKS = {
    mask: rf"\d\d?[{mask[2]}]\d\d?[{mask[2]}]\d{{4}}"
    for mask in ("dd.MM.yyyy", "dd/MM/yyyy", "MM/dd/yyyy", "dd-MM-yyyy", "MM-dd-yyyy")
} | {"d MMM yyyy": r"\d\d? [A-Za-z]{3} \d{4}"}
_Reading = tuple[DataType, str, TextFormat]
_READINGS: list[_Reading] = [
    (types.BIGINT, _WHOLE, TextFormat()),
    (types.BOOLEAN, "(?i)true|false", TextFormat()),
    (types.DATE, _DATE, TextFormat()),
    (types.TIMESTAMP, f"{_DATE}({_TIME})?", TextFormat()),
    (DataType("timestamp", 6, zoned=True), rf"{_DATE}{_TIME}(Z|[+-]\d\d(:?\d\d)?)", TextFormat()),
    *(
        (
            types.DECIMAL,
            rf"({_WHOLE}|-?[1-9]\d?\d?([{group}\xa0\x{{202f}}]\d{{3}}){{1,5}})([{point}]\d{{1,19}})?",
            options,
        )
        for point, group in (".,", ",.")
        for options in [TextFormat(decimal_symbol=point, grouping_symbol=group)]
    ),
    *(
        (type_, day + time, TextFormat(format=mask + time_mask))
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

    def result(self, delimiter: str) -> tuple[DataType, TextFormat]:
        left = self.left if self.seen else []
        # 1.234 in a file with commas between its cells is a fraction. Anywhere else it may be a thousand.
        plain_point = delimiter == "," and _PLAIN in left and self.scales[_PLAIN] > 0
        if not left or (len(left) > 1 and left[0] >= _PLAIN and not plain_point):
            return types.TEXT, TextFormat()
        type_, _, options = _READINGS[left[0]]
        if type_.kind == "decimal":
            options = options if left[0] in self.grouped else replace(options, grouping_symbol="")
            scale = self.scales[left[0]]
            scale += scale == 1  # spreadsheets write 1.50 as 1.5
            type_ = DataType("decimal", 18 if self.longest + scale <= 16 else MAX_DIGITS, scale)
        return type_, options


def with_guessed_fields(project: Project, contract: Contract) -> Contract:
    """The contract with the format and the fields that all of its files have. It reads them whole."""
    format_ = contract.files.csv or CsvDialect(delimiter="")
    evidence: dict[str, _Evidence] = {}
    names: list[str] = []
    without_marks = rewriter(types.TEXT, TextFormat(), contract.files.nulls)
    for file in reversed(files_of(project, contract)):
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
    return replace(
        contract,
        location=replace(contract.files, csv=format_),
        layout=Layout(tuple(Column(name, type_) for name, (type_, _) in results.items())),
        formats={name: options for name, (_, options) in results.items() if options != TextFormat()},
    )


def with_room(project: Project, contract: Contract) -> Contract:
    """The contract with more decimals in the number fields that its files have outgrown."""
    numbers = [
        own for own in contract.layout.columns if own.exact and own.type.kind in ("integer", "decimal")
    ]
    if not numbers:
        return contract
    guessed = with_guessed_fields(project, contract)
    wider, formats = {}, dict(contract.formats)
    for own in numbers:
        if (now := guessed.layout.column(own.physical)) and now.type.kind == "decimal":
            roomy = replace(own, type=types.common_type(own.type, now.type), native="")
            wider[own.name] = roomy if now.type.scale > own.type.scale else own
            if now.name in guessed.formats:
                formats.setdefault(own.name, guessed.formats[now.name])
    columns = tuple(wider.get(own.name, own) for own in contract.layout.columns)
    return replace(contract, layout=replace(contract.layout, columns=columns), formats=formats)
