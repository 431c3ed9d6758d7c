"""The columns that files have, kept in the user's cache folder so that a gate opens only new files.

An entry counts only for the same contract and the same version of its file. It holds names and types, and
no values. A cache that is missing, damaged or read-only costs time and nothing else.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from hopcat_core.base.files import digest, write_atomically
from hopcat_core.base.layout import Column
from hopcat_core.catalog import Contract
from hopcat_core.project import Project
from hopcat_core.sources.files.file import File, explained
from hopcat_core.sources.files.listing import place_of

_FORMAT = 1
"""Raise it whenever a file's columns would be found otherwise."""
Columns = tuple[Column, ...]


class _Entries(msgspec.Struct):
    premise: str = ""
    distinct: list[Columns] = []
    files: dict[str, tuple[str, int]] = {}
    """Each file's stamp, and the place of its columns in `distinct`."""


def remembered_columns(
    project: Project, contract: Contract, files: Sequence[File], look: Callable[[File], Columns]
) -> tuple[list[Columns], dict[str, int]]:
    """The distinct sets of columns, and by each file's name the place of its own among them."""
    premise = digest((_FORMAT, place_of(project, contract), contract.layout, contract.deliveries.file_field))
    path = _path(project, contract)
    old = _read(path)
    old = old if old.premise == premise else _Entries(premise)
    places = {columns: place for place, columns in enumerate(old.distinct)}
    found, lasting = {}, {}
    for file in files:
        with explained(file.label):
            version = file.listed or file.version()
            is_young = version.is_young
            stamp, place = old.files.get(file.name, ("", 0))
            if stamp != version.stamp:
                place = places.setdefault(look(file), len(places))
        found[file.name] = place
        if not is_young:
            lasting[file.name] = version.stamp, place
    if path and lasting != old.files:
        with suppress(OSError, UnicodeError):
            write_atomically(path, msgspec.msgpack.encode(_Entries(premise, list(places), lasting)))
    return list(places), found


def _path(project: Project, contract: Contract) -> Path | None:
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError:  # a container's user may have no home
        return None
    return folder / "hopcat" / "columns" / digest((ascii(project.home), contract.key))


def _read(path: Path | None) -> _Entries:
    with suppress(OSError, msgspec.DecodeError, UnicodeError):
        if path:
            entries = msgspec.msgpack.decode(path.read_bytes(), type=_Entries)
            if all(0 <= place < len(entries.distinct) for _, place in entries.files.values()):
                return entries
    return _Entries()
