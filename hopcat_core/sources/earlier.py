"""When a folder's files change their columns, those that came before stay readable as they are."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from hopcat_core.base.layout import Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import EarlierFiles


def name_order(name: str) -> tuple[str, str]:
    """A key that sorts file names, with the numbers in them compared as numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name


def layout_of_file(contract: Contract, name: str, columns: Iterable[str]) -> Layout:
    """The contract's own layout, unless the file came before a change.

    Then its fields have the names that they had, and those that came later are left out. The file's own
    `columns` have the last word, since it may have been written anew.
    """
    era = next((era for era in contract.files.earlier if name_order(name) < name_order(era.before)), None)
    if era is None:
        return contract.layout
    present = set(map(str.casefold, columns))
    free = present.difference(map(str.casefold, era.columns.values()))
    return Layout(
        tuple(
            replace(column, source_name=old) if old.casefold() in present else column
            for column in contract.layout.columns
            if (old := era.columns.get(column.name, "")) or column.physical.casefold() in free
        )
    )


def with_change_at(contract: Contract, name: str) -> Contract:
    """The contract, remembering that its fields are those of the files before this one."""
    era = EarlierFiles(name, {column.name: column.physical for column in contract.layout.columns})
    return replace(contract, location=replace(contract.files, earlier=(*contract.files.earlier, era)))
