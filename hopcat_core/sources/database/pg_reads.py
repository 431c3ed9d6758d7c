"""What makes a read of PostgreSQL less than a complete look, whether it is in place or copied out.

Row security hides rows without a word. And a snapshot covers rows, not tables: a name is resolved as it is
now, so a table that was truncated or swapped in since the snapshot looks empty or half filled.
"""

from collections.abc import Callable
from typing import Any

from hopcat_core.base.errors import SourceError
from hopcat_core.base.sql import literal

Query = Callable[[str], list[Any]]
"""Runs a statement in the session that reads, and gives its rows."""

# A view reads as its owner, unless it is `security_invoker`. Only the policies of a table that is named
# count, not those of its partitions.
_POLICIES = """
WITH RECURSIVE me AS (SELECT oid FROM pg_roles WHERE rolname = current_user),
beneath (root, oid, reader) AS (
    SELECT root, root, me.oid FROM unnest({ids}) root, me WHERE EXISTS (TABLE secured)
    UNION
    SELECT b.root, d.refobjid,
           CASE WHEN (SELECT option_value::boolean FROM pg_options_to_table(v.reloptions)
                      WHERE option_name = 'security_invoker') THEN (TABLE me) ELSE v.relowner END
    FROM beneath b
    JOIN pg_class v ON v.oid = b.oid AND v.relkind IN ('v', 'm')
    JOIN pg_rewrite r ON r.ev_class = v.oid AND r.ev_type = '1'
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
                    AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> v.oid
),
secured AS (SELECT oid, relname, relowner, relforcerowsecurity FROM pg_class WHERE relrowsecurity)
SELECT b.root, c.oid, b.reader, c.relname::text, p.polname::text, p.polpermissive,
       pg_get_expr(p.polqual, p.polrelid)
FROM beneath b
JOIN secured c ON c.oid = b.oid
JOIN pg_roles u ON u.oid = b.reader AND NOT (u.rolsuper OR u.rolbypassrls)
LEFT JOIN pg_policy p ON p.polrelid = c.oid AND p.polcmd IN ('r', '*') AND p.polqual IS NOT NULL
     AND EXISTS (SELECT FROM unnest(p.polroles) r WHERE r = 0 OR pg_has_role(u.oid, r, 'USAGE'))
WHERE c.relforcerowsecurity OR NOT pg_has_role(u.oid, c.relowner, 'USAGE')
"""

# For each column of a table's foreign keys: how the server compares it, and whether two spellings can match.
KEY_COMPARISONS = """
SELECT k.conname::text, child.attname::text,
       format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname), format_type(o.oprright, -1),
       nullif(parent.attcollation, 0)::regcollation::text,
       coalesce(NOT c.collisdeterministic, false) OR t.typname = 'citext'
         OR t.typname = 'bpchar' AND child.atttypid <> parent.atttypid AS loose
FROM pg_constraint k
CROSS JOIN unnest(k.conkey, k.confkey, k.conpfeqop) u (child, parent, operator)
JOIN pg_attribute child ON child.attrelid = k.conrelid AND child.attnum = u.child
JOIN pg_attribute parent ON parent.attrelid = k.confrelid AND parent.attnum = u.parent
JOIN pg_operator o ON o.oid = u.operator
JOIN pg_type t ON t.oid = o.oprleft
LEFT JOIN pg_collation c ON c.oid = parent.attcollation
WHERE k.conrelid = to_regclass({table}) AND k.contype = 'f'
"""

# Whether the tables that inherit from `c` are things of their own, whose keys may repeat those of `c`.
# One that adds a CHECK and no column is a partition in the old style, as TimescaleDB's chunks are.
HAS_SUBTYPES = """CASE WHEN c.relkind = 'r' AND c.relhassubclass THEN coalesce((
    SELECT bool_and(
        (SELECT count(*) FROM pg_constraint WHERE conrelid IN (inhparent, inhrelid) AND contype = 'p') = 2
        AND (EXISTS (SELECT FROM pg_attribute
                     WHERE attrelid = inhrelid AND attnum > 0 AND attinhcount = 0 AND NOT attisdropped)
             OR NOT EXISTS (SELECT FROM pg_constraint
                            WHERE conrelid = inhrelid AND contype = 'c' AND coninhcount = 0)))
    FROM pg_inherits WHERE inhparent = c.oid), false) ELSE false END"""

# The session's locks list all that it read. Catalog tables show the snapshot's moment, and functions such as
# pg_identify_object the present. A catalog row whose xmax is younger than the snapshot has changed since,
# unless that transaction was rolled back.
_CHANGED = """CASE WHEN age(xmax) <= horizon.age
    THEN pg_xact_status((horizon.id + horizon.age - age(xmax))::text::xid8) <> 'aborted' END"""
_REPLACED = f"""
WITH horizon AS (SELECT x::text::bigint AS id, age(x::xid) AS age
                 FROM pg_snapshot_xmin(pg_current_snapshot()) x)
SELECT now.identity
FROM (SELECT DISTINCT relation AS oid FROM pg_locks
      WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384) l
CROSS JOIN horizon
CROSS JOIN pg_identify_object('pg_class'::regclass, l.oid, 0) now
LEFT JOIN pg_class c ON c.oid = l.oid
LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE now.type IN ('table', 'view', 'materialized view', 'foreign table') AND CASE
    WHEN c.oid IS NULL THEN coalesce(pg_partition_root(l.oid), l.oid) = l.oid  -- a new partition is harmless
    ELSE c.relfilenode NOT IN (0, pg_relation_filenode(l.oid))
      OR (now.schema, now.name) <> (quote_ident(n.nspname), quote_ident(c.relname))
         AND c.relpersistence <> 't'
      OR NOT c.relispartition AND pg_partition_root(l.oid) <> l.oid
      OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = l.oid AND {_CHANGED})
      OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = l.oid AND {_CHANGED})
      OR EXISTS (SELECT FROM pg_attribute a WHERE attrelid = l.oid AND age(xmax) <= horizon.age
                 AND (pg_identify_object_as_address('pg_class'::regclass, l.oid, attnum)).object_names[3]
                     IS DISTINCT FROM attname::text)
    END
ORDER BY 1
"""


def row_filters(query: Query, ids: str) -> dict[int, tuple[str, ...]]:
    """For each relation under row security, what hides its rows; nothing if its policies show them all.

    `ids` is SQL for an array of relations.
    """
    policies: dict[tuple[int, int, int, str], list[tuple[str, bool, str]]] = {}
    for root, table_id, reader, table, name, permissive, condition in query(_POLICIES.format(ids=ids)):
        applying = policies.setdefault((root, table_id, reader, table), [])
        if name is not None:
            applying.append((name, permissive, " ".join(condition.split())))
    filters: dict[int, tuple[str, ...]] = {}
    for (root, _, _, table), applying in policies.items():
        filters[root] = (*filters.get(root, ()), *_hiding(table, applying))
    return filters


def _hiding(table: str, policies: list[tuple[str, bool, str]]) -> list[str]:
    """A row is shown if any permissive policy shows it, and every restrictive one does."""
    shown_by = [condition for _, permissive, condition in policies if permissive]
    if not shown_by:
        return [f"row security on {table} has no policy that shows this login a row"]
    return [
        f"the {'' if permissive else 'restrictive '}row policy {name} on {table} limits rows to {condition}"
        for name, permissive, condition in policies
        if condition != "true" and not (permissive and "true" in shown_by)
    ]


def needs_own_session(query: Query, relation: str) -> bool:
    """Whether a table must be copied out: row security applies, a foreign key needs another spelling, or
    the rows of its subtypes are to be left out."""
    name = literal(relation)
    reasons = query(
        f"SELECT 1 FROM ({KEY_COMPARISONS.format(table=name)}) k WHERE loose "
        f"UNION ALL SELECT 1 FROM pg_class c WHERE oid = to_regclass({name}) AND {HAS_SUBTYPES}"
    )
    return bool(reasons or row_filters(query, f"ARRAY[to_regclass({name})::oid]"))


def refuse_replaced(query: Query, connection: str) -> None:
    """Raise if anything that this transaction has read is not what its snapshot knows by that name."""
    if names := query(_REPLACED):
        raise replaced(names[0][0], connection)


def replaced(table: str, connection: str) -> SourceError:
    return SourceError(
        f"The table {table} on '{connection}' was truncated, rewritten or swapped "
        "while its database was being read. Run again."
    )
