"""Looks for a planted value everywhere that it could have stayed."""

import re


def files_with(folder, value):
    """By their bytes, in any case."""
    pattern = re.compile(re.escape(value).encode(), re.IGNORECASE)
    paths = (path for path in folder.rglob("*") if path.is_file() and pattern.search(path.read_bytes()))
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def tables_with(warehouse, value):
    """Among all of its tables, hopcat's own too."""
    listed = warehouse.sql(
        "SELECT table_schema, table_name FROM information_schema.tables "
        "WHERE table_schema NOT IN ('src', 'pg_catalog', 'information_schema', 'system')"
    )
    results = warehouse.results(*(f'SELECT * FROM "{schema}"."{name}"' for schema, name in listed))
    return sorted(name for (_, name), rows in zip(listed, results, strict=True) if value in str(rows).lower())
