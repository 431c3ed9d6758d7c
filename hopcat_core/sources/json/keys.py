"""Which columns JSON records have. The members of an object are columns named `a.b`; an array is one."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat
from types import NoneType
from typing import Any

import msgspec

from hopcat_core.base.layout import Column
from hopcat_core.sources.json.records import Block

KeyPath = tuple[str, ...]
MAX_MEMBERS = 500
"""An inner object with more keys is a map, and one column."""


def name_of(path: KeyPath) -> str:
    return ".".join(path)


class Keys:
    """The paths in the records that it was shown, in the order of their first appearance."""

    def __init__(self, fields: Sequence[Column], explode: KeyPath) -> None:
        self._fields = {field.physical.casefold(): field for field in fields}
        self._parents = {name[:end] for name in self._fields for end, mark in enumerate(name) if mark == "."}
        self._explode = explode
        self._members: dict[KeyPath, dict[str, None]] = {}
        self._valued: set[KeyPath] = set()
        """The paths that had a value other than null or an object."""
        self._known: msgspec.json.Decoder[Any] | None = None

    @property
    def has_records(self) -> bool:
        return () in self._members

    def add(self, block: Block) -> None:
        """Most blocks show nothing new, which a decoder of the known shape tells without making objects."""
        if self.has_records:
            with suppress(ValueError, RecursionError):
                self._known = self._known or msgspec.json.Decoder(self._shape(()))
                self._known.decode_lines(block.text)
                return
        self._known = None
        if records := block.records():
            self._add_objects(records, ())

    def _shape(self, at: KeyPath) -> Any:
        """The type of the values at a path that would leave `columns` as they are."""
        if at in self._valued and name_of(at).casefold() not in self._parents:
            return msgspec.Raw
        keys = list(self._members.get(at, ()))
        fields = [(f"key_{place}", self._shape((*at, key)), None) for place, key in enumerate(keys)]
        names = {name: key for (name, _, _), key in zip(fields, keys, strict=True)}
        shape: Any = msgspec.defstruct("Shape", fields, rename=names, forbid_unknown_fields=True, gc=False)
        if not at:
            return shape
        return (shape | list[shape] if at == self._explode[: len(at)] else shape) | None

    def columns(self, *, complete: bool = True) -> list[KeyPath]:
        """Once the records are `complete`, an object that was always null has the contract's members."""
        return self._columns((), complete) if self.has_records else []

    def _add_objects(self, objects: list[dict[str, Any]], at: KeyPath) -> None:
        keys = dict.fromkeys(chain.from_iterable(objects))
        members = self._members.setdefault(at, {})
        members.update(keys)
        if at and len(members) > MAX_MEMBERS and name_of(at).casefold() not in self._parents:
            self._valued.add(at)
            members.clear()
            return
        for key in keys:
            self._add_values(list(map(dict.get, objects, repeat(key))), (*at, key))

    def _add_values(self, values: list[Any], at: KeyPath) -> None:
        kinds = set(map(type, values))
        while list in kinds and at == self._explode[: len(at)]:
            values = list(chain.from_iterable(value if type(value) is list else [value] for value in values))
            kinds = set(map(type, values))
        others = kinds - {dict, NoneType}
        is_parent = dict in kinds or name_of(at).casefold() in self._parents
        if others == {list} and is_parent and not any(type(value) is list and value for value in values):
            others = set()  # PHP writes an empty object as []
        if others:
            self._valued.add(at)
        if dict in kinds:
            self._add_objects([value for value in values if type(value) is dict], at)

    def _columns(self, at: KeyPath, complete: bool) -> list[KeyPath]:
        name, members = name_of(at).casefold(), self._members.get(at, {})
        inner = [path for key in members for path in self._columns((*at, key), complete)]
        if not at:
            return inner
        field, is_parent = self._fields.get(name), name in self._parents
        if at in self._valued or (field and field.type.kind == "json"):
            return [at, *inner] if is_parent else [at]
        if inner:
            return [at, *inner] if field and is_parent else inner
        if not is_parent:
            return [at]
        beneath = (own.physical for folded, own in self._fields.items() if folded.startswith(f"{name}."))
        return [(*at, *own[len(name) + 1 :].split(".")) for own in beneath] if complete else []
