"""Drops PostgreSQL views and makes them again with all that they had.

The server refuses to change a column that a view reads, or to replace a view by one with other columns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hopcat_core.base.sql import literal

Look = Callable[[str], list[tuple[Any, ...]]]

# `above` follows every rule, and so may go round. `stacked` follows only definitions, which cannot.
_ABOVE = """
WITH RECURSIVE reads AS (
  SELECT DISTINCT r.ev_class AS view, d.refobjid AS relation, r.ev_type = '1' AS defining
  FROM pg_rewrite r JOIN pg_class c ON c.oid = r.ev_class AND c.relkind = 'v'
  JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
                  AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> r.ev_class
), above (oid) AS (
  SELECT view FROM reads WHERE relation = to_regclass({table})
  UNION SELECT view FROM above JOIN reads ON relation = oid
), stacked (oid, depth) AS (
  SELECT oid, 0 FROM above
  UNION SELECT view, depth + 1 FROM stacked JOIN reads ON relation = oid AND defining
)
SELECT oid::regclass::text FROM stacked WHERE oid <> to_regclass({table})
GROUP BY oid ORDER BY max(depth), oid"""

_VIEW = """
SELECT coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', ''), pg_get_viewdef(oid),
       relowner::regrole::text
FROM pg_class WHERE oid = to_regclass({view}) AND relkind = 'v'"""

_GRANTEE = "CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_GRANTEES = f"""
SELECT DISTINCT {_GRANTEE} FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
WHERE oid = to_regclass({{view}})"""

# Each row is a statement, after the column that it needs.
_FITTINGS = f"""
WITH v AS (SELECT oid, oid::regclass AS name, relacl, relowner FROM pg_class
           WHERE oid = to_regclass({{view}})),
columns AS (SELECT a.*, name FROM v JOIN pg_attribute a ON attrelid = v.oid AND attnum > 0),
rules AS (SELECT r.*, name FROM v JOIN pg_rewrite r ON ev_class = v.oid AND ev_type <> '1'),
triggers AS (SELECT t.*, name FROM v JOIN pg_trigger t ON tgrelid = v.oid),
acls AS (
  SELECT NULL::name AS attname, coalesce(relacl, acldefault('r', relowner)) AS acl, name FROM v
  UNION ALL SELECT attname, attacl, name FROM columns
), objects (attname, what, class, oid, part) AS (
  SELECT NULL::name, format('VIEW %s', name), 'pg_class'::regclass, oid, 0 FROM v
  UNION ALL SELECT attname, format('COLUMN %s.%I', name, attname), 'pg_class', attrelid, attnum FROM columns
  UNION ALL SELECT NULL, format('RULE %I ON %s', rulename, name), 'pg_rewrite', oid, 0 FROM rules
  UNION ALL SELECT NULL, format('TRIGGER %I ON %s', tgname, name), 'pg_trigger', oid, 0 FROM triggers
)
SELECT attname::text, statement FROM (
  SELECT 1 AS step, attname,
         format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(attname) || ')', name,
                {_GRANTEE}, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) AS statement
  FROM acls, aclexplode(acl)
  UNION ALL
  SELECT 1, attname,
         format('ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname, pg_get_expr(adbin, adrelid))
  FROM columns JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
  UNION ALL SELECT 1, NULL, pg_get_ruledef(oid) FROM rules
  UNION ALL SELECT 1, NULL, pg_get_triggerdef(oid) FROM triggers
  UNION ALL
  SELECT 2, attname, format('COMMENT ON %s IS %L', what, description)
  FROM objects JOIN pg_description ON (classoid, objoid, objsubid) = (class, oid, part)
  UNION ALL
  SELECT 2, attname, format('SECURITY LABEL FOR %I ON %s IS %L', provider, what, label)
  FROM objects JOIN pg_seclabel ON (classoid, objoid, objsubid) = (class, oid, part)
) AS fittings ORDER BY step"""


@dataclass(frozen=True)
class View:
    name: str
    options: str
    """Its WITH clause, or nothing."""
    query: str
    owner: str
    fittings: list[tuple[str | None, str]]
    """Statements for its grants, defaults, rules, triggers, comments and labels, each after its column."""


def view_named(look: Look, name: str) -> View | None:
    if not (found := look(_VIEW.format(view=literal(name)))):
        return None
    options, query, owner = found[0]
    return View(name, options, query, owner, look(_FITTINGS.format(view=literal(name))))


def views_above(look: Look, table: str, queries: Mapping[str, str] | None = None) -> list[View]:
    """The views that read a table or view, at any distance, each after those that it reads.

    `queries` gives some of them, by name, another query than the one that they have.
    """
    given = {
        look(f"SELECT to_regclass({literal(name)})::text")[0][0]: query
        for name, query in (queries or {}).items()
    }
    views = (view_named(look, name) for (name,) in look(_ABOVE.format(table=literal(table))))
    return [replace(view, query=given.get(view.name, view.query)) for view in views if view]


def materialized_above(look: Look, table: str, columns: Sequence[str]) -> list[str]:
    """The materialized views that read one of these columns, or a view that would have to be dropped."""
    named = ", ".join(map(literal, columns))
    views = "".join(
        f" OR refobjid = to_regclass({literal(name)})"
        for (name,) in look(_ABOVE.format(table=literal(table)))
    )
    found = look(
        f"""SELECT DISTINCT c.oid::regclass::text FROM pg_depend d
        JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
        JOIN pg_class c ON c.oid = r.ev_class AND c.relkind = 'm'
        WHERE (refobjid, refobjsubid) IN (SELECT attrelid, attnum FROM pg_attribute
            WHERE attrelid = to_regclass({literal(table)}) AND attname IN ({named})){views} ORDER BY 1"""
    )
    return [name for (name,) in found]


def refit(look: Look, view: View) -> str:
    """The statements that give a view that was just created what it had, and no default privileges."""
    grantees = {view.owner, *(name for (name,) in look(_GRANTEES.format(view=literal(view.name))))}
    named = f"SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass({literal(view.name)})"
    columns = {None, *(name for (name,) in look(named))}
    return ";\n".join(
        (
            f"ALTER VIEW {view.name} OWNER TO {view.owner}",
            f"REVOKE ALL ON {view.name} FROM {', '.join(sorted(grantees))}",
            *(statement for column, statement in view.fittings if column in columns),
        )
    )
