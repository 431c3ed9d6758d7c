"""Finds the rows of a PostgreSQL table that were written since an earlier snapshot.

Each row version carries the id of the transaction that wrote it, as `xmin`. A row that the earlier snapshot
could not see was written by a transaction that was open then, or that began later:

    earlier snapshot   open: 90, 95   next: 100
    this snapshot      open: 90
    rows to read       xmin from 95 on (90 has shown nothing yet; a savepoint's id follows its parent's)

Freezing keeps `xmin`. It has 32 bits, so a very old row can look new and is then read without need. What
changes rows without a new `xmin`, such as a restore or a renamed enum label, is a premise of the position.
A deletion leaves no row: the count shows it.
"""

import struct
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hopcat_core.base.sql import literal
from hopcat_core.sources.database.pg_reads import Query
from hopcat_core.sources.position import Position, digests, resumed

_MAX_DISTANCE = 2**30
"""Half of the distance at which 32-bit ids can no longer be compared."""
_MAX_ADDRESSES = 100_000
"""More changed rows than this are found by a second scan."""
_MAX_ADDRESSED_BYTES = 2**32
"""The scan keeps six bytes for each changed row in the server's memory, so a larger table keeps none."""

# A crash of one backend restarts the server under the same postmaster, but it resets the statistics.
# Citus, Greenplum and YugabyteDB keep rows elsewhere, under other transaction ids.
_FACTS = """
WITH RECURSIVE tree (root, oid) AS (
    SELECT root, root FROM unnest({ids}) root
    UNION ALL
    SELECT t.root, i.inhrelid FROM tree t JOIN pg_inherits i ON i.inhparent = t.oid
), storage AS (
    SELECT t.root, array_agg(c.oid || ':' || c.relfilenode) FILTER (WHERE c.relkind = 'r') AS files,
           bool_and(c.relkind = 'p' OR c.relkind = 'r' AND m.amname = 'heap') AS is_heap,
           bool_or(c.oid <> t.root AND NOT c.relispartition) AS is_inherited,
           sum(c.relpages) * current_setting('block_size')::bigint AS bytes
    FROM tree t JOIN pg_class c ON c.oid = t.oid LEFT JOIN pg_am m ON m.oid = c.relam GROUP BY t.root
), used (root, type) AS (
    SELECT attrelid, atttypid FROM pg_attribute
    WHERE attrelid = ANY({ids}) AND attnum > 0 AND (atttypid >= 16384 OR atttypid IN (TABLE named))
    UNION
    SELECT u.root, inside FROM used u, LATERAL (
        SELECT refobjid FROM pg_depend
        WHERE classid = 'pg_type'::regclass AND objid = u.type AND refclassid = 'pg_type'::regclass
        UNION ALL SELECT typbasetype FROM pg_type WHERE oid = u.type
        UNION ALL SELECT atttypid FROM pg_attribute
        WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = u.type) AND attnum > 0
    ) i (inside)
), here AS (
    SELECT oid FROM pg_database WHERE datname = current_database()
), named AS (
    SELECT oid FROM pg_type WHERE oid < 16384 AND typname ~ '^_?(reg|aclitem)'
), types AS (
    SELECT root, bool_or(type IN (TABLE named)) AS has_names, array_agg(concat(
        ARRAY(SELECT (oid, enumlabel) FROM pg_enum WHERE enumtypid = type ORDER BY oid),
        ARRAY(SELECT (attnum, atttypid) FROM pg_attribute
              WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = type) ORDER BY attnum)
    ) ORDER BY type) AS spellings
    FROM used GROUP BY root
)
SELECT s.root::bigint, pg_current_snapshot()::text,
       ARRAY(SELECT backend_xid::text::bigint FROM pg_stat_get_activity(NULL)
             WHERE datid <> (TABLE here) AND backend_xid IS NOT NULL),
       s.files, s.bytes,
       CASE WHEN NOT s.is_heap OR version() ~ 'Greenplum|-YB-'
                 OR to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN 'it is not a plain table'
            WHEN s.is_inherited THEN 'other tables inherit from it'
            WHEN NOT EXISTS (SELECT FROM pg_index WHERE indrelid = s.root AND indisprimary AND indisvalid)
                 THEN 'it has no primary key'
            WHEN NOT has_table_privilege(s.root, 'SELECT') THEN 'the login may read only some columns'
            WHEN t.has_names THEN 'a column holds names from the catalog'
            ELSE '' END,
       (SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
                         extract(epoch FROM stats_reset), pg_is_in_recovery()) FROM pg_stat_archiver),
       concat_ws(' ', (TABLE here), current_user, current_setting('IntervalStyle'),
                 current_setting('lc_monetary'), current_setting('bytea_output')),
       md5(ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attcollation, attmissingval::text,
                         (SELECT adbin::text FROM pg_attrdef
                          WHERE adrelid = attrelid AND adnum = attnum AND attgenerated <> ''))
                 FROM pg_attribute WHERE attrelid = s.root AND attnum > 0 ORDER BY attnum)::text),
       md5(t.spellings::text)
FROM storage s LEFT JOIN types t ON t.root = s.root
"""
# The server counts the rows that a scan sees, which spares it passing each on to `count(*)`. The references
# to `before` and `changed` put the readings of that counter before and after the scan. Unlike the catalog's
# tables, these functions show the present, and so what the scan has really read.
_SCAN = """
WITH tables (oid) AS (SELECT {name}::regclass UNION SELECT relid FROM pg_partition_tree({name})),
before (seen) AS MATERIALIZED (SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM tables)
SELECT CASE WHEN current_setting('track_counts')::boolean
            THEN (SELECT sum(pg_stat_get_xact_tuples_returned(oid)) - before.seen FROM tables
                  WHERE changed IS NOT NULL)::bigint
            ELSE (SELECT count(*) FROM {relation}) END,
       changed, CASE WHEN changed <= {most} THEN addresses END,
       ARRAY(SELECT oid::oid || ':' || pg_relation_filenode(oid) FROM tables
             WHERE pg_relation_filenode(oid) IS NOT NULL AND changed IS NOT NULL)
FROM before, LATERAL (
    SELECT count(*), {addresses} FROM {relation} s WHERE before.seen IS NOT NULL AND {written}
) scan (changed, addresses)
"""


class Snapshot(NamedTuple):
    """A PostgreSQL snapshot, with transaction ids of 64 bits.

    It sees what each transaction before `next` committed, unless that transaction was `open`.
    """

    next: int
    open: frozenset[int]

    @classmethod
    def parse(cls, text: str, elsewhere: Collection[int]) -> "Snapshot":
        """Reads a `pg_snapshot`, less `elsewhere`: the 32-bit ids of other databases' transactions."""
        oldest, next_, listed = text.split(":")
        ids = {int(id_) for id_ in listed.split(",") if id_}
        if int(oldest) not in ids:  # none is open, or this is a standby, which lists none
            return cls(int(oldest), frozenset())
        return cls(int(next_), frozenset(id_ for id_ in ids if id_ % 2**32 not in elsewhere))

    def first_unseen(self, later: "Snapshot") -> int:
        """The lowest id whose rows this snapshot could not see, and the later one may."""
        return min(self.open - later.open, default=self.next)


class _Position(Position, frozen=True, tag="row versions"):
    snapshot: Snapshot


class Facts(NamedTuple):
    """What the catalog says of a table, at the moment of a snapshot."""

    snapshot: Snapshot
    end: int
    """The snapshot sees no transaction from this id on."""
    files: list[str]
    """The id and file of the table, or of each partition."""
    bytes: int
    obstacle: str
    """Why its row versions do not show its changes. Empty if they do."""
    premises: dict[str, object]


class Changes(NamedTuple):
    condition: str | None
    """SQL over the alias `s` that holds for each row that may have changed. None to read all rows."""
    changed: int | None
    """How many rows meet the condition."""
    total: int | None
    """How many rows the table has. None if it was not scanned."""
    position: str
    """Empty for a table whose row versions cannot be used."""
    why: str
    """Why all rows are to be read. Empty for a first look."""


def facts_of(query: Query, ids: str) -> dict[int, Facts]:
    """The `Facts` of each relation by its id, in one statement. `ids` is SQL for an array of relations."""
    found = {}
    for id_, snapshot, elsewhere, files, size, obstacle, *premised in query(_FACTS.format(ids=ids)):
        server, session, columns, types = premised
        files = sorted(files or ())
        premises = {
            "the server was restarted, restored or replaced": server,
            "the database, the login or its settings changed": session,
            "the table was rewritten or swapped, or its partitions changed": files,
            "the table's columns changed": columns,
            "an enum or a composite type changed": types,
        }
        found[id_] = Facts(
            Snapshot.parse(snapshot, elsewhere), int(snapshot.split(":")[1]), files, size, obstacle, premises
        )
    return found


def changes(
    query: Query,
    relation: str,
    old: str | None,
    premises: Mapping[str, object] = {},
    facts: Facts | None = None,
) -> Changes:
    """What to read of a table to catch up from the position `old`, which is None for a first look.

    `query` must run in the REPEATABLE READ transaction whose snapshot the rows are read from, with no row
    policy in force. `premises` are the caller's own: each value under the doubt that a change to it raises.
    """
    if facts is None:
        facts = next(iter(facts_of(query, f"ARRAY[to_regclass({literal(relation)})::oid]").values()), None)
    if facts is None or facts.obstacle:
        return Changes(None, None, None, "", facts.obstacle if facts else "the table is new")
    new = _Position(digests({**premises, **facts.premises}), facts.snapshot)
    earlier, why = resumed(_Position, old, new.premises)
    if earlier is None:
        return Changes(None, None, None, new.text(), why)
    before, now = earlier.snapshot, facts.snapshot
    horizon = before.first_unseen(now)
    if now.next < before.next or now.next - horizon > _MAX_DISTANCE:
        return Changes(None, None, None, new.text(), "transaction ids went back, or may have wrapped around")
    if horizon >= facts.end:  # no transaction has ended since
        return Changes("false", 0, None, new.text(), "")

    written = f"age(s.xmin) <= (SELECT age('{horizon % 2**32}'::xid)) AND age(s.xmin) >= 0"
    gathered = "string_agg(tidsend(s.ctid), '')" if facts.bytes <= _MAX_ADDRESSED_BYTES else "NULL::bytea"
    [(total, changed, addresses, files)] = query(
        _SCAN.format(
            relation=relation,
            name=literal(relation),
            written=written,
            addresses=gathered,
            most=_MAX_ADDRESSES,
        )
    )
    if sorted(files) != facts.files:  # the guards of the read tell whether that does harm
        return Changes(None, None, None, new.text(), "the table's storage changed during the look")
    if addresses:  # partitions share addresses, so the test of `xmin` stays
        listed = ",".join(f'"({page},{row})"' for page, row in struct.iter_unpack(">IH", addresses))
        written = f"s.ctid = ANY('{{{listed}}}'::tid[]) AND {written}"
    return Changes(written if changed else "false", changed, total, new.text(), "")
