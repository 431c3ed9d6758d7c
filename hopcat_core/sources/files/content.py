"""What every format of file provides, and which module provides it."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT, Kind
from hopcat_core.catalog import Contract
from hopcat_core.sources.files.file import File

if TYPE_CHECKING:
    import pyarrow as pa

MOMENTS: tuple[Kind, ...] = ("date", "timestamp")
NUMBERS: tuple[Kind, ...] = ("integer", "decimal", "float")
_MODULES = {"CSV": "csv", "PARQUET": "parquet", "JSON_FILE": "json", "EXCEL": "excel"}


class Sample(NamedTuple):
    """Some values of a column, for guessing its type."""

    column: str
    text: "pa.Array"
    kinds: frozenset[type] = frozenset()
    """Their types in Python, where the format gives each value one."""


@dataclass(frozen=True)
class Content:
    """One file's columns, and the ways to its rows."""

    columns: tuple[Column, ...]
    untyped: frozenset[str]
    """The columns that have no type of their own. They are text, or whatever the contract says."""
    batches: "Callable[[Mapping[str, Column]], Iterator[pa.RecordBatch]]"
    """Given the field that each wanted column is to fill: batches that have at least those columns."""
    samples: Callable[[], Iterator[Sample]] = lambda: iter(())
    """All values, in a format without types."""
    spelled_freely: tuple[Kind, ...] = ()
    """The kinds of value that it may write in the way of any country."""


class Format(Protocol):
    def content(self, contract: Contract, file: File, *, every_column: bool) -> Content:
        """Unless `every_column`, the search for columns may end once those of the contract are found."""

    def prepared(self, contract: Contract, file: File) -> Contract:
        """The contract with the settings that a first look at its newest file works out."""


def format_of(contract: Contract) -> Format:
    return cast(Format, importlib.import_module(f"hopcat_core.sources.{_MODULES[contract.kind]}"))


def text_columns(names: list[str]) -> tuple[tuple[Column, ...], frozenset[str]]:
    """`Content.columns` and `Content.untyped` of a format without types."""
    return tuple(Column(name, TEXT) for name in names), frozenset(names)


def content_of(contract: Contract, file: File, *, every_column: bool) -> Content:
    """A file's content, with a column for each folder such as `country=BE`, and for the `file_field`."""
    inner = format_of(contract).content(contract, file, every_column=every_column)
    stored = {column.name.casefold() for column in inner.columns}
    constants = {name: value for name, value in file.partitions.items() if name.casefold() not in stored}
    if field := contract.layout.column(contract.deliveries.file_field):
        if field.physical.casefold() in stored:
            raise SourceError(
                f"{file.label} has a column {field.physical}, so that field cannot hold the file's name. "
                "Give --file-field another name."
            )
        constants[field.physical] = file.name
    if not constants:
        return inner

    def batches(fields: Mapping[str, Column]) -> "Iterator[pa.RecordBatch]":
        from hopcat_core.sources.arrow import repeated

        own = {name: field for name, field in fields.items() if name not in constants}
        for batch in inner.batches(own or {column.name: column for column in inner.columns[:1]}):
            for name in constants.keys() & fields.keys():
                batch = batch.append_column(name, repeated(constants[name], len(batch)))
            yield batch

    columns, untyped = text_columns(list(constants))
    return replace(inner, columns=inner.columns + columns, untyped=inner.untyped | untyped, batches=batches)
