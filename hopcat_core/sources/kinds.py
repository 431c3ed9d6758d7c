"""What every kind of source provides, and which module provides it."""

import importlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from msgspec.structs import replace

from hopcat_core.base.errors import SourceError, Unreachable
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import FOLDER_MASKS
from hopcat_core.project import Project

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
Comments = dict[str, str]
"""A source's comments, by the name of the column, or `TABLE`."""
TABLE = ""
_MODULES = {
    "DATABASE": "database",
    **dict.fromkeys(FOLDER_MASKS, "files"),
    "ICEBERG": "iceberg",
    "QUERY": "query",
    "FUNCTION": "function",
    "COMPOSITE": "derived",
    "JSON": "derived",
    "PIPELINE": "derived",
}


@dataclass(frozen=True)
class Discovery:
    """What a look at a live source found: a layout, or why there is none."""

    layout: Layout | None = None
    """Columns under their names in the source."""
    error: SourceError | None = None
    odd_files: dict[str, Layout] = field(default_factory=dict)
    """Files of a folder whose layout is not `layout`."""
    schema: str = ""
    """The schema that a table was found in."""
    row_filters: tuple[str, ...] = ()
    """What hides rows from this login, such as a row policy."""

    def required(self) -> Layout:
        """The layout, or else the error is raised."""
        if self.layout is None:
            raise self.error or SourceError("The source could not be looked at.")
        return self.layout


@dataclass(frozen=True)
class Rows:
    """A source's rows, readable once."""

    columns: tuple[Column, ...]
    """Under the contract's names and in the order asked for. Each type is of the contract's kind, and
    wide enough for every value in `batches`: a length that the source does not enforce is left off."""
    batches: "Iterator[pa.RecordBatch]"


class Session(ExitStack):
    """What reads share, such as one snapshot for all tables of a database."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.project = project
        self._shared: dict[object, Any] = {}

    def shared(self, key: object, open_: Callable[[], AbstractContextManager[T]]) -> T:
        if key not in self._shared:
            self._shared[key] = self.enter_context(open_())
        return cast(T, self._shared[key])


class SourceKind(Protocol):
    """A kind that can tell what changed also has `look(session, contract, columns, copy) -> Look`."""

    def discover(self, project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
        """The live layout of each source, by record key.

        A source that cannot be looked at gets an `error`; only `ProjectError` is raised.
        """

    def read(self, session: Session, contract: Contract, columns: Sequence[Column]) -> Rows: ...


def match_columns(own: Sequence[Column], live: Sequence[Column]) -> dict[str, Column]:
    """The live column for each contract column that has one, by the contract's name.

    Case is ignored, except that a column which has its exact name is not given to another as well.
    """
    exact = {column.name: column for column in live}
    taken = {column.physical for column in own}
    loose = {column.name.casefold(): column for column in reversed(live) if column.name not in taken}
    pairs = (
        (column.name, exact.get(column.physical) or loose.get(column.physical.casefold())) for column in own
    )
    return {name: found for name, found in pairs if found}


def bind(
    source: str, columns: Sequence[Column], live: Sequence[Column], contract: Sequence[Column] = ()
) -> list[Column]:
    """The live column for each of `columns`, which are some of `contract`."""
    found = match_columns(contract or columns, live)
    for column in columns:
        if column.name not in found:
            raise SourceError(
                f"{source} has no column {column.physical}; "
                f"it has {', '.join(other.name for other in live[:30])}. "
                "`hopcat harvest` shows what changed."
            )
    return [found[column.name] for column in columns]


def with_declared_lengths(live: Layout, contract: Layout) -> Layout:
    """The layout of a source that keeps no lengths, with those of its contract."""
    matched = match_columns(contract.columns, live.columns)
    declared = {
        matched[column.name].name: column.type for column in contract.columns if column.name in matched
    }

    def sized(column: Column) -> Column:
        own = declared.get(column.name, column.type)
        unsized = column.type.kind == own.kind in ("text", "binary") and column.type.size is None
        return replace(column, type=own) if unsized else column

    return replace(live, columns=tuple(map(sized, live.columns)))


def in_background(work: Callable[[], T], seconds: float, late: str) -> Callable[[], T]:
    """Begin the work, and return what waits for it. A server that hangs is left to its daemon thread."""
    future: Future[T] = Future()
    deadline = time.monotonic() + seconds

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    def wait() -> T:
        thread.join(
            max(0, deadline - time.monotonic())
        )  # DuckDB aborts a process that ends while it tidies up
        if not future.done():
            raise Unreachable(late)
        return future.result()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return wait


def kind_of(contract: Contract) -> SourceKind:
    return cast(SourceKind, importlib.import_module(f"hopcat_core.sources.{_MODULES[contract.kind]}"))
