"""What the tests of every engine share."""

from contextlib import contextmanager

from hopcat_core.warehouse.engines import engine_for


@contextmanager
def opened(warehouse, *, write=True):
    with (engine := engine_for(warehouse.connection)).open(write=write):
        yield engine


def created(engine, name, columns, rows):
    """The SQL name of a new table of these `VALUES`."""
    table = engine.table("", name)
    with engine.transaction():
        engine.execute(f"CREATE TABLE {table} AS SELECT * FROM (VALUES {rows}) AS v ({columns})")
    return table


def content(engine, relation, columns="*"):
    return sorted(engine.rows(f"SELECT {columns} FROM {relation} AS r"), key=repr)
