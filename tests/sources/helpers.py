"""Helpers for the tests of sources, contracts and data sets."""

import uuid
from contextlib import contextmanager

import pyarrow as pa
from msgspec.structs import replace

from hopcat_core import open_project, sources
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import parse_type


def typed(record, **types):
    """The record with exactly these fields."""
    return replace(
        record, layout=Layout(tuple(Column(name, parse_type(text)) for name, text in types.items()))
    )


def types_of(found):
    layout = found if isinstance(found, Layout) else found.layout
    return {column.name: str(column.type) for column in layout.columns}


def look(project, record):
    return sources.discover(project, [record])[record.key]


def tuples(batches):
    return [tuple(row.values()) for batch in batches for row in pa.table(batch).to_pylist()]


def rows(project, record, names=None, **options):
    with sources.Session(project) as session:
        return tuples(sources.read(session, record, names, **options).batches)


@contextmanager
def login(db, *grants):
    """The URL of a new user with only these grants."""
    name = f"hopcat_{uuid.uuid4().hex[:10]}"
    is_mysql = db.connection.dialect == "mysql"
    user = f"{name}@'127.0.0.1'" if is_mysql else name
    db.sql(f"CREATE USER {user} {'IDENTIFIED BY' if is_mysql else 'PASSWORD'} 'reader-pw'")
    try:
        db.sql(*(f"GRANT {grant} TO {user}" for grant in grants))
        yield f"{db.connection.scheme}://{name}:reader-pw@{db.url.rpartition('@')[2]}"
    finally:
        db.sql(*[f"DROP OWNED BY {user} CASCADE"] * (not is_mysql), f"DROP USER {user}")


def stored(home, sql):
    """The rows of a query on a project's warehouse, in order."""
    session = open_project(home).connection("warehouse").connect()
    try:
        return sorted(session.execute(sql).fetchall())
    finally:
        session.close()
