"""The first contract of CSV, JSON or Excel files.

A column is text unless every value has exactly one other reading. Where a format tells strings from numbers,
a column of strings stays text, unless they are dates.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from hopcat_core.base import types
from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract, TextFormat
from hopcat_core.project import Project
from hopcat_core.sources.arrow import MAX_DIGITS
from hopcat_core.sources.convert import all_of, blank_as_null, convert, matches
from hopcat_core.sources.csv.formats import rewriter
from hopcat_core.sources.expressions import as_in_source
from hopcat_core.sources.files.content import format_of
from hopcat_core.sources.files.file import explained
from hopcat_core.sources.files.listing import files_of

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
_NUMBERS = {int, float, Decimal}
_DOUBLE = r"-?[0.]*(\d\.?){1,17}0*([eE].*)?"
_MEASURED_SCALE = 9
"""Real numbers with more decimals were measured or computed, and are doubles."""


@dataclass
class _Evidence:
    left: list[int] = field(default_factory=lambda: list(range(len(_READINGS))))
    seen: bool = False
    scales: dict[int, int] = field(default_factory=dict)
    grouped: set[int] = field(default_factory=set)
    longest: int = 0
    kinds: set[type] = field(default_factory=set)
    fits_double: bool = True

    def add(self, text: pa.Array, kinds: frozenset[type]) -> None:
        self.kinds |= kinds
        if kinds and kinds <= _NUMBERS:
            self.fits_double &= all_of(matches(text, _DOUBLE))
        text = blank_as_null(text).drop_null().unique() if self.left else text[:0]
        if len(text):
            self.seen = True
            self.longest = max(self.longest, pc.max(pc.binary_length(text)).as_py())
            self.left = [candidate for candidate in self.left if self._reads(candidate, text)]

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
        if self.kinds & {list, dict}:
            return DataType("json"), TextFormat()
        if self.kinds == {time}:
            return DataType("time", 6), TextFormat()
        type_, options = self._as_spelled("," if self.kinds & _NUMBERS else delimiter)
        if self.kinds == {str} and type_.kind not in ("date", "timestamp"):
            return types.TEXT, TextFormat()
        if self.kinds and self.kinds <= _NUMBERS:
            is_long = type_ == types.TEXT or type_.scale > _MEASURED_SCALE
            if is_long and self.fits_double and self.kinds != {int}:
                return types.DOUBLE, TextFormat()
            return types.DECIMAL if type_ == types.TEXT else type_, TextFormat()
        return type_, options

    def _as_spelled(self, delimiter: str) -> tuple[DataType, TextFormat]:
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
    """The contract with the settings and the fields that its files have. It reads them whole.

    The fields are the newest file's columns. JSON leaves keys out, so there they are those of all files, and
    one that some file lacks is optional.
    """
    format_, files = format_of(contract), files_of(project, contract)
    is_json = contract.kind == "JSON_FILE"
    evidence: dict[str, _Evidence] = {}
    files_with: Counter[str] = Counter()
    without_marks = rewriter(types.TEXT, TextFormat(), contract.files.nulls)
    if files and not contract.layout.columns:
        with explained(files[-1].label):
            contract = format_.prepared(contract, files[-1])
    for file in reversed(files):
        known = contract.layout.columns or tuple(Column(name, types.TEXT) for name in evidence if not is_json)
        with explained(file.label):
            content = format_.content(replace(contract, layout=Layout(known)), file, every_column=True)
            spelled = {name.casefold(): name for name in evidence} | {name: name for name in evidence}
            own = {
                column.name: spelled.get(column.name) or spelled.get(column.name.casefold(), column.name)
                for column in content.columns
            }
            if is_json or not evidence:
                evidence |= {name: _Evidence() for name in own.values() if name not in evidence}
            files_with.update(set(own.values()))
            for sample in content.samples():
                if found := evidence.get(own[sample.column]):
                    found.add(without_marks(sample.text), sample.kinds)
    place = contract.files
    if is_json:
        parents = {name[:end] for name in evidence for end, mark in enumerate(name) if mark == "."}
        evidence = {name: found for name, found in evidence.items() if found.kinds or name not in parents}
        lacked = (name for name in evidence if files_with[name] < max(files_with.values()))
        place = replace(place, optional=tuple(dict.fromkeys((*place.optional, *lacked))))
    if files and not evidence:
        raise SourceError(f"{files[-1].label} has no record with a key, so its fields are not known.")
    results = {
        name: found.result(place.csv.delimiter if place.csv else "") for name, found in evidence.items()
    }
    return replace(
        contract,
        location=place,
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
    guessed = with_guessed_fields(project, as_in_source(contract))
    wider, formats = {}, dict(contract.formats)
    for own in numbers:
        if (now := guessed.layout.column(own.physical)) and now.type.kind == "decimal":
            roomy = replace(own, type=types.common_type(own.type, now.type), native="")
            wider[own.name] = roomy if now.type.scale > own.type.scale else own
            if now.name in guessed.formats:
                formats.setdefault(own.name, guessed.formats[now.name])
    columns = tuple(wider.get(own.name, own) for own in contract.layout.columns)
    return replace(contract, layout=replace(contract.layout, columns=columns), formats=formats)
