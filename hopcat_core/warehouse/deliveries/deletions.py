"""Finds the keys that a source has lost, where a look has only counted its rows.

All of the source's keys would tell. An integer key is first counted by ranges, and only the keys of the
ranges that fall short are read:

    range      copy   source      read
    1 to 4     4      4
    5 to 8     4      3           5, 6, 8      so 7 has gone
"""

from collections.abc import Sequence

from hopcat_core.base.types import BIGINT
from hopcat_core.sources.look import KeyRanges
from hopcat_core.warehouse.deliveries.reading import ingest
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.clauses import union

_RANGES_A_DELETION = 8
_LEAST_RANGES = 4096
_MOST_DELETIONS = 100_000
_LARGEST_KEY = 2**61
"""Up to here, no sum of a key and a width overflows."""


def lacking(engine: Engine, key: Sequence[str], stored: str, others: str) -> tuple[str, int]:
    """A staged table of the stored keys that the others lack, and their number."""
    same = " AND ".join(f"k.{column} = r.{column}" for column in key)
    return engine.stage(
        f"""SELECT * FROM (SELECT {", ".join(key)} FROM {stored} AS a) AS r
        WHERE NOT EXISTS (SELECT 1 FROM {others} AS k WHERE {same})"""
    )


def is_few(deleted: int, rows: int) -> bool:
    """Whether most ranges would be whole."""
    return 0 < deleted <= min(_MOST_DELETIONS, rows // (4 * _RANGES_A_DELETION))


def by_ranges(engine: Engine, ranges: KeyRanges, key: str, stored: str, new: str, deleted: int) -> str:
    """A staged table of the `deleted` keys of `stored`; empty text if the ranges do not account for them all.

    `new` has the rows whose keys have come with this look, or is empty.
    """
    low, high = engine.first(f"SELECT min({key}), max({key}) FROM {stored} AS r") or (0, 0)
    if max(abs(low), abs(high)) > _LARGEST_KEY:
        return ""
    width = int(high - low) // max(_LEAST_RANGES, _RANGES_A_DELETION * deleted) + 1
    starts = range(int(low), int(high) + 1, width)
    whole = engine.cast(key, BIGINT)
    first = f"{whole} - ({whole} - ({low})) % {width}"
    counted, _, _ = ingest(engine, ranges.counts(starts), "the counts of keys")
    sides = [f"SELECT c0 AS head, -c1 AS n FROM {counted} AS s"]
    sides += (
        f"SELECT {first}, 1 FROM {rows} AS r WHERE {key} BETWEEN {low} AND {starts[-1] + width - 1}"
        for rows in filter(None, (stored, new))
    )
    short, _ = engine.stage(f"SELECT head FROM {union(sides)} AS b GROUP BY head HAVING sum(n) > 0")
    heads = [int(head) for (head,) in engine.rows(f"SELECT head FROM {short} ORDER BY head")]
    there, _, _ = ingest(engine, ranges.keys(heads, width), "the keys")
    suspects = f"(SELECT {key} FROM {stored} AS r WHERE {first} IN (SELECT head FROM {short}))"
    gone, count = lacking(engine, [key], suspects, f"(SELECT c0 AS {key} FROM {there} AS s)")
    return gone if count == deleted else ""
