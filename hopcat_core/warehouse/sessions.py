"""Opens the warehouses that a group's tables are in."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from hopcat_core.base.errors import HopcatError
from hopcat_core.models import ModelSet, Table
from hopcat_core.warehouse.engines import Engine, engine_for
from hopcat_core.warehouse.journal.formats import refuse_later_format
from hopcat_core.warehouse.journal.state import States


class Home:
    """One open warehouse."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.states = engine, States(engine)
        self.surveyed = cache(engine.survey)
        refuse_later_format(engine, self.states)


@contextmanager
def open_homes(models: ModelSet, tables: Sequence[Table], *, write: bool) -> Iterator[dict[str, Home]]:
    """The warehouse of each table, by id. With `write`, each database is locked, always in the same order."""
    names = {table.target.connection for table in tables}
    connections = {name: models.project.connection(name) for name in names}
    homes, locked = {}, set[str]()
    with ExitStack() as stack:
        for place, connection in sorted({used.place: used for used in connections.values()}.items()):
            engine = engine_for(connection)
            engine.locks = connection.address not in locked
            locked.add(connection.address)
            stack.enter_context(engine.open(write=write))
            homes[place] = Home(engine)
        yield {table.id: homes[connections[table.target.connection].place] for table in tables}


@contextmanager
def opening_home(models: ModelSet) -> Iterator[Callable[[], Home] | None]:
    """Open a group's only warehouse for reading, in a thread, while the caller checks sources and models.

    Yields what waits for it and raises its errors, or None if the group has another number of warehouses.
    """
    names = {table.target.connection for model in models.models for table in model.tables if table.managed}
    engine = None
    with suppress(HopcatError):  # it is said when the warehouse is needed
        engine = engine_for(models.project.connection(names.pop())) if len(names) == 1 else None

    def opened(engine: Engine) -> Home:
        stack.enter_context(engine.open(write=False))
        home = Home(engine)
        home.surveyed()
        return home

    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        yield thread.submit(opened, engine).result if engine else None
