"""Fills and reads the databases of the corpus's projects."""

import csv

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
