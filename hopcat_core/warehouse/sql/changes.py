"""Differences between two sets of rows, as rows with a signed count: +2 for two more, -1 for one fewer."""

from collections.abc import Sequence

from hopcat_core.warehouse.engines import Engine

COUNT = "hopcat_count"


def signed_differences(engine: Engine, columns: Sequence[str], old: str, new: str) -> str:
    """A query for what turns the rows of `old` into those of `new`. Both follow a FROM."""
    listed = engine.quote_all(columns)
    return f"""SELECT {listed}, sum({COUNT}) AS {COUNT}
        FROM (SELECT {listed}, -1 AS {COUNT} FROM {old} UNION ALL SELECT {listed}, 1 FROM {new}) AS signed
        GROUP BY {listed} HAVING sum({COUNT}) <> 0"""


def totals(engine: Engine, changes: str) -> tuple[int, int]:
    """How many rows they add, and how many they remove."""
    added, removed = (f"sum(CASE WHEN {sign}{COUNT} > 0 THEN {sign}{COUNT} END)" for sign in ("", "-"))
    found = engine.first(f"SELECT {added}, {removed} FROM {changes} AS c") or (1, 0)  # a rehearsal finds some
    return int(found[0] or 0), int(found[1] or 0)
