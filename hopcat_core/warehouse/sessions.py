"""Opens the warehouses that a group's tables are in."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from hopcat_core.models import ModelSet, Table
from hopcat_core.warehouse.engines import Engine, engine_for
from hopcat_core.warehouse.journal.formats import refuse_later_format
from hopcat_core.warehouse.journal.state import States


class Home:
    """One open warehouse."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.states = engine, States(engine)
        refuse_later_format(engine, self.states)


@contextmanager
def open_homes(models: ModelSet, tables: Sequence[Table], *, write: bool) -> Iterator[dict[str, Home]]:
    """The warehouse of each table, by id. With `write`, each database is locked, always in the same order."""
    names = {table.target.connection for table in tables}
    connections = {name: models.project.connection(name) for name in names}
    homes, locked = {}, set[str]()
    with ExitStack() as stack:
        for place, connection in sorted({c.place: c for c in connections.values()}.items()):
            engine = engine_for(connection)
            engine.locks = connection.address not in locked
            locked.add(connection.address)
            stack.enter_context(engine.open(write=write))
            homes[place] = Home(engine)
        yield {table.id: homes[connections[table.target.connection].place] for table in tables}
