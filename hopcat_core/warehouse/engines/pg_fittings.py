"""Chooses PostgreSQL's indexes, and reads the indexes, grants and comments that a schema's tables have."""

from collections.abc import Sequence

from hopcat_core.base.layout import Column
from hopcat_core.base.sql import literal, quote
from hopcat_core.warehouse.engines.fittings import Fitted, Index
from hopcat_core.warehouse.engines.pg_views import Look

_LONGEST_IN_A_TREE = 600
"""In characters. An entry has 2,700 bytes at most."""

_FITTED = """
WITH tables AS (
  SELECT c.oid, relname, relowner, relacl FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = {schema} AND relkind IN ('r', 'p', 'v')
)
SELECT relname::text, 'foreign', '', NULL FROM tables WHERE NOT pg_has_role(relowner, 'USAGE')
UNION ALL
SELECT t.relname::text, 'index', i.relname::text,
       ARRAY(SELECT coalesce(attname::text, '') FROM unnest(indkey) WITH ORDINALITY AS k (number, place)
             LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number ORDER BY place)
FROM tables t JOIN pg_index ON indrelid = t.oid JOIN pg_class i ON i.oid = indexrelid
JOIN pg_am ON pg_am.oid = i.relam
WHERE indisvalid AND indpred IS NULL AND amname IN ('btree', 'hash')
UNION ALL
SELECT relname::text, 'reader',
       CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee)::text END, NULL
FROM tables, aclexplode(relacl) WHERE privilege_type = 'SELECT'
UNION ALL
SELECT relname::text, 'comment', coalesce(attname::text, ''), NULL
FROM tables t JOIN pg_description ON objoid = t.oid AND classoid = 'pg_class'::regclass
LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum = objsubid"""


def index_on(columns: Sequence[Column], *, is_for_keys: bool) -> Index:
    """Text keys are sorted by their bytes, which builds twice as fast. One that may be too long for a B-tree,
    as a URL may, is hashed."""
    names, terms = tuple(column.name for column in columns), []
    for column in columns:
        is_text = is_for_keys and column.type.kind == "text" and not column.type.fixed
        if is_text and len(columns) == 1 and not 0 < (column.type.size or 0) <= _LONGEST_IN_A_TREE:
            return Index(names, f"USING hash ({quote(column.name)})", is_for_keys)
        terms.append(f"{quote(column.name)} text_pattern_ops" if is_text else quote(column.name))
    return Index(names, f"({', '.join(terms)})", is_for_keys)


def in_schema(look: Look, schema: str) -> dict[str, Fitted]:
    """The indexes, grants and comments of each table, by name. An empty `schema` is the session's own."""
    found: dict[str, Fitted] = {}
    query = _FITTED.format(schema=literal(schema) if schema else "current_schema()")
    for table, what, name, columns in look(query):
        fitted = found.setdefault(table, Fitted())
        if what == "index":
            fitted.indexes[name] = tuple(columns)
        elif what == "foreign":
            fitted.is_own = False
        else:
            (fitted.readers if what == "reader" else fitted.commented).add(name)
    return found
