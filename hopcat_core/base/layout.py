"""The shape of a table or file: what a contract promises and what discovery finds."""

from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

import msgspec

from hopcat_core.base.types import DataType

T = TypeVar("T")


class Column(msgspec.Struct, frozen=True, gc=False):
    name: str
    type: DataType
    nullable: bool | None = None
    """None where it is not known."""
    key_position: int = 0
    """Place in the primary key, from 1; 0 when not part of it."""
    native: str = ""
    """The source's own name for the type."""
    exact: bool = True
    """False when `type` was worked out from Hop's type, length and precision."""
    source_name: str = ""
    """The name in the source, where it differs from `name`."""
    field_id: int | None = None
    """An identity that survives a rename, as Iceberg has."""

    @property
    def physical(self) -> str:
        return self.source_name or self.name


class ForeignKey(msgspec.Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    parent_schema: str
    parent_table: str
    parent_columns: tuple[str, ...]


class Layout(msgspec.Struct, frozen=True, dict=True):
    columns: tuple[Column, ...]
    foreign_keys: tuple[ForeignKey, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def primary_key(self) -> tuple[str, ...]:
        keyed = sorted((column.key_position, column.name) for column in self.columns if column.key_position)
        return tuple(name for _, name in keyed)

    @property
    def is_view(self) -> bool:
        """Whether a discovered layout is a view's.

        A database states no nullability for the columns of a view.
        """
        return all(column.nullable is None for column in self.columns)

    def column(self, name: str) -> Column | None:
        """The column of exactly that name, else the first whose name differs only in case."""
        return self._exactly_named.get(name) or by_name(name, self._exactly_named.items())

    @cached_property
    def _exactly_named(self) -> dict[str, Column]:
        named: dict[str, Column] = {}
        for column in self.columns:
            named.setdefault(column.name, column)
        return named


def by_name(name: str, items: Iterable[tuple[str, T]]) -> T | None:
    """The item of exactly that name, else the first whose name differs only in case."""
    loose = None
    folded = name.casefold()
    for candidate, item in items:
        if candidate == name:
            return item
        if loose is None and candidate.casefold() == folded:
            loose = item
    return loose
