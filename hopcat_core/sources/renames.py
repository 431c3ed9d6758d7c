"""Guesses which new column a lost field has become."""

import difflib
from collections.abc import Callable, Mapping, Sequence

from hopcat_core.base.layout import Column
from hopcat_core.base.types import direction

_ALIKE = 0.75
_MAX_NAME_GUESSES = 2500
"""Pairs of removed and added names to compare for likeness, which takes quadratic time."""


def could_become(field: Column, column: Column) -> bool:
    return direction(field.type, column.type) != "changes kind"


def named_alike(field: Column, column: Column) -> bool:
    return bool(difflib.get_close_matches(field.physical.casefold(), [column.name.casefold()], cutoff=_ALIKE))


def likely_renames(
    fields: Sequence[Column],
    live: Sequence[Column],
    kept: Mapping[str, str],
    same_type: Callable[[Column, Column], bool],
) -> dict[str, str]:
    """The new column of lost fields: one of a like name and kind, else one of the same place and type.

    `kept` gives the live column of each field that still has one.
    """
    before = _places(fields, kept)
    after = _places(live, {name: name for name in kept.values()})
    lost = [field for field in fields if field.name in before]
    free = {column.name: column for column in live if column.name in after}
    in_place = {place: name for name, place in after.items()}
    found = {}
    for field in lost if len(lost) * len(free) <= _MAX_NAME_GUESSES else ():
        alike = {
            name.casefold(): name
            for name, column in free.items()
            if same_type(field, column) or could_become(field, column)
        }
        if nearest := difflib.get_close_matches(field.physical.casefold(), alike, n=1, cutoff=_ALIKE):
            found[field.name] = free.pop(alike[nearest[0]]).name
    for field in lost:
        name = in_place.get(before[field.name], "")
        if field.name not in found and name in free and same_type(field, free[name]):
            found[field.name] = free.pop(name).name
    return found


def _places(columns: Sequence[Column], kept: Mapping[str, str]) -> dict[str, tuple[str, int]]:
    """For each column that is not kept: the kept column before it, and how far behind that it is."""
    places, anchor, distance = {}, "", 0
    for column in columns:
        if column.name in kept:
            anchor, distance = kept[column.name], 0
        else:
            places[column.name] = anchor, (distance := distance + 1)
    return places
