"""Calls a user's function, and takes what it gives one piece at a time."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hopcat_core.base import personal
from hopcat_core.base.errors import HopcatError, SourceError, SourceGone
from hopcat_core.project import Project


class Call:
    """One call of `module:name`, which is looked for in the project's folder first."""

    def __init__(self, project: Project, source: str, function: str) -> None:
        self._home, self._source, self._name = project.home, source, function
        self.returned: object = None
        """What a generator returned, once `pieces` has ended."""
        with self._running():
            self._function = self._load()
        self.takes_position = "position" in inspect.signature(self._function).parameters

    def _load(self) -> Callable[..., Any]:
        """A module of the project runs afresh, so that an edit counts and two projects may share a name."""
        module_name, _, name = self._name.partition(":")
        module_name = module_name.removesuffix(".py").replace("/", ".")
        path = self._home.joinpath(*module_name.split(".")).with_suffix(".py")
        spec = importlib.util.spec_from_file_location(module_name, path) if path.is_file() else None
        if spec and spec.loader:
            module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
            exec(compile(path.read_bytes(), path, "exec"), vars(module))  # a cached .pyc may miss an edit
        else:
            module = importlib.import_module(module_name)
        function: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(function):
            raise SourceGone(f"{self._source}: the module {module_name} has no function {name}.")
        return function

    @contextmanager
    def _running(self) -> Iterator[None]:
        """The context for each step of the user's code, which may import its neighbours at any time."""
        sys.path.insert(0, str(self._home))
        try:
            yield
        except HopcatError:
            raise
        except (Exception, SystemExit) as error:  # the user's code can raise anything
            cause = personal.said(error, f"{type(error).__name__}: {error}")
            raise SourceError(f"{self._source}: {self._name} failed: {cause}") from (
                None if personal.is_personal() else error
            )
        finally:
            sys.path.remove(str(self._home))

    def pieces(self, position: object, rows: int) -> Generator[Any, None, None]:
        """Tables and batches as they come, and between them lists of about so many single rows."""
        with self._running():
            result = self._function(position=position) if self.takes_position else self._function()
        if not is_table(result) and (
            isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable)
        ):
            raise SourceError(
                f"{self._source}: {self._name} must give rows (Arrow, pandas, dicts or tuples), "
                f"not {type(result).__name__}."
            )
        pieces = self._gathered([result] if is_table(result) else result, rows)
        try:
            while True:
                with self._running():
                    piece = next(pieces, None)
                if piece is None:
                    return
                yield piece
        finally:
            with self._running():
                pieces.close()

    def _gathered(self, result: Iterable[Any], rows: int) -> Generator[Any, None, None]:
        waiting: list[Any] = []
        items = self._items(result)
        try:
            for item in items:
                if type(item) is dict:
                    waiting.append(item)
                elif is_table(item):
                    yield from [waiting] if waiting else ()
                    waiting = []
                    yield from _batches(item)
                elif isinstance(item, list) and (not item or isinstance(item[0], Mapping)):  # a page
                    waiting += item
                else:
                    waiting.append(item)
                if len(waiting) >= rows:
                    yield waiting
                    waiting = []
            yield from [waiting] if waiting else ()
        finally:
            items.close()

    def _items(self, result: Iterable[Any]) -> Generator[Any, None, None]:
        self.returned = yield from result  # type: ignore[func-returns-value]


def is_frame(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "pandas"


def is_table(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or is_frame(value)


def _batches(table: Any) -> Iterator[Any]:
    import pyarrow as pa

    if is_frame(table):
        yield table
        return
    with pa.RecordBatchReader.from_stream(table) as reader:
        if (first := next(reader, None)) is None:  # it has columns even if it has no row
            first = pa.RecordBatch.from_arrays(
                [pa.nulls(0, field.type) for field in reader.schema], reader.schema.names
            )
        yield first
        yield from reader
