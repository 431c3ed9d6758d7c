"""Counts and reads ranges of an integer key from its index alone; see `sources.look.KeyRanges`."""

from collections.abc import Sequence

from hopcat_core.base.sql import literal
from hopcat_core.sources.database.postgresql import Dialect
from hopcat_core.sources.database.selection import ALIAS, Selection
from hopcat_core.sources.kinds import Rows

_STATEMENTS = 4
"""The ranges are counted in so many pieces, two at a time."""


def key_ranges(database: Dialect, selection: Selection) -> "KeyRanges | None":
    """A reader of ranges of the table's key, if that is one integer column.

    None for any other key, for a small table, and for one so little vacuumed that the index would have to ask
    the table whether many of its rows are still there.
    """
    key = selection.only(selection.key_places).without_faults()
    if [column.type.kind for column in (*key.live, *key.columns)] != ["integer", "integer"]:
        return None
    with database.explained(selection.contract.name):
        if not database.slices(selection.name):
            return None
        name = literal(database.quote(*selection.name))
        is_vacuumed = (
            f"SELECT FROM pg_class WHERE oid = to_regclass({name}) AND relallvisible > 0.8 * relpages"
        )
        return KeyRanges(key) if database.query(f"SELECT EXISTS ({is_vacuumed})")[0][0] else None


class KeyRanges:
    def __init__(self, key: Selection) -> None:
        self._key = key
        self._column = key.database.quote(ALIAS, key.live[0].name)

    def _within(self, width: int) -> str:
        """The condition that a key is in the range that begins at `g.first`."""
        return f"{self._column} BETWEEN g.first AND g.first + {width - 1}"

    def counts(self, starts: range) -> Rows:
        count = self._key.select(["count(*)"], self._within(starts.step))
        size = len(starts) // _STATEMENTS + 1
        pieces = (starts[place : place + size] for place in range(0, len(starts), size))
        statements = [
            f"""SELECT array_agg(g.first) AS c0, array_agg(({count})) AS c1
            FROM generate_series({piece[0]}::bigint, {piece[-1]}, {piece.step}) g (first)"""
            for piece in pieces
        ]
        return self._key.only([]).with_numbers({"first": "", "count": ""}).query(statements, packed=True)

    def keys(self, starts: Sequence[int], width: int) -> Rows:
        found = self._key.select(self._key.values, self._within(width))
        listed = ",".join(map(str, starts))
        statement = f"""SELECT array_agg(k.c0) AS c0
            FROM unnest('{{{listed}}}'::bigint[]) g (first), LATERAL ({found} OFFSET 0) k"""
        return self._key.query([statement], packed=True)
