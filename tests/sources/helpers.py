"""Helpers for the tests of sources, contracts and data sets."""

import pyarrow as pa

from hopcat_core import sources
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.types import parse_type
from hopcat_core.catalog import layout_of, with_layout


def typed(record, **types):
    """The record with exactly these fields."""
    return with_layout(record, Layout(tuple(Column(name, parse_type(text)) for name, text in types.items())))


def types_of(found):
    layout = found if isinstance(found, Layout) else layout_of(found)
    return {column.name: str(column.type) for column in layout.columns}


def look(project, record):
    return sources.discover(project, [record])[record.key]


def tuples(batches):
    return [tuple(row.values()) for batch in batches for row in pa.table(batch).to_pylist()]


def rows(project, record, names=None, **options):
    with sources.Session(project) as session:
        return tuples(sources.read(session, record, names, **options).batches)
