"""Hop's XML from plain values, and the databases of the corpus's projects."""

import csv
from contextlib import closing
from xml.sax.saxutils import escape

from hopcat_core.base.sql import literal, quote


def read_csv(path):
    """Rows as dicts. An empty cell is None."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [{key.lower(): value or None for key, value in row.items()} for row in csv.DictReader(file)]


def create(table, columns):
    return f"CREATE TABLE {table} ({', '.join(f'{quote(name)} {type_}' for name, type_ in columns.items())})"


def insert(table, rows):
    """The statements that add these rows; none for no rows."""
    values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
    return [f"INSERT INTO {table} VALUES {values}"] if rows else []


def xml(tag, value):
    """A dict gives child elements, a list repeats the tag, and `a/b` as a key nests."""
    outer, _, inner = tag.partition("/")
    if inner:
        return f"<{outer}>{xml(inner, value)}</{outer}>"
    if isinstance(value, list):
        return "".join(xml(tag, each) for each in value)
    body = "".join(xml(*item) for item in value.items()) if isinstance(value, dict) else escape(str(value))
    return f"<{tag}>{body}</{tag}>"


def kept_open(database):
    """While this lasts, each query spares DuckDB opening its file. Run no command inside it."""
    return closing(database.connection.connect(write=True))
