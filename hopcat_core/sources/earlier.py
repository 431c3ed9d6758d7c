"""When a folder's files change their columns, those that came before stay readable as they are."""

import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Record, layout_of
from hopcat_core.catalog.fields import json_property, with_json_property

EARLIER = "hopcat.earlierFiles"


class _Era(msgspec.Struct):
    before: str
    """The first file that it does not cover."""
    columns: dict[str, str]
    """The column that each field had."""


_read = msgspec.json.Decoder(list[_Era]).decode


def name_order(name: str) -> tuple[str, str]:
    """Numbers compare as numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name


def contract_of_file(record: Record, contract: Layout, name: str, columns: Iterable[str]) -> Layout:
    """The contract itself, unless the file came before a change.

    Then its fields have the names that they had, and those that came later are left out. The file's own
    `columns` have the last word, since it may have been written anew.
    """
    eras = json_property(record, EARLIER, _read, "[]")
    era = next((each for each in eras if name_order(name) < name_order(each.before)), None)
    if era is None:
        return contract
    present = set(map(str.casefold, columns))
    free = present.difference(map(str.casefold, era.columns.values()))
    return Layout(
        tuple(
            replace(column, source_name=old) if old.casefold() in present else column
            for column in contract.columns
            if (old := era.columns.get(column.name, "")) or column.physical.casefold() in free
        )
    )


def with_change_at(record: Record, name: str) -> Record:
    """The record, remembering that its fields are those of the files before this one."""
    eras = json_property(record, EARLIER, _read, "[]")
    era = _Era(name, {column.name: column.physical for column in layout_of(record).columns})
    return with_json_property(record, EARLIER, [*eras, era])
