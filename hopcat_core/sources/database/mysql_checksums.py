"""Finds the changes of a MySQL or MariaDB table by checksums that the server computes.

Each row is read with the number of its part, which follows from its key, and a 64-bit digest of its values.
The warehouse keeps both. A later look asks the server only for each part's row count and sum of digests,
and reads the parts in which those differ from the warehouse's:

    part (id DIV 32)   the server     the warehouse
    0                  31,  8815…     31,  8815…
    1                  32, -2047…     32,  5531…      read again
    2                                 32,  1190…      gone

The digest is of bytes, so no collation hides a change. Nothing is assumed of the server's past, so a restore
or a swapped table needs no special care.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from msgspec import Struct

from hopcat_core.base.layout import Column
from hopcat_core.base.types import BIGINT, TEXT, DataType
from hopcat_core.sources.database.mysql import Dialect
from hopcat_core.sources.database.selection import ALIAS, Selection
from hopcat_core.sources.kinds import Rows
from hopcat_core.sources.look import PART, VERSION, Copy, Look, Parts, Whole
from hopcat_core.sources.position import Position, digests, resumed

if TYPE_CHECKING:
    import pyarrow as pa

_PART_ROWS = 32
_MAX_SPARSENESS = 16
"""Integer keys that lie further apart than this, on average, may be bunched. They are hashed instead."""
_MAX_GROWTH = 4
_MOST = 0.6
"""With a greater share of its parts changed, a table is cheaper to read whole."""
_SMALL_ROWS = 50_000
"""Up to here a summary costs too little to be worth avoiding."""
_TINY_ROWS = 5000
"""Up to here all rows are read in less time than a summary takes."""
_SAMPLED_PARTS = 32
_MAX_RANGES = 4096
"""Of one statement. With more, a scan is faster than the index."""
_BRANCHES = 16
_PARTS_A_STATEMENT = 100_000
_SHORT_BYTES = 65_535
_COMMA = "_binary',' COLLATE `binary`"
"""As a separator, it has values joined as their bytes, whatever their character sets."""
_WITHOUT_COMMAS = ("integer", "decimal", "float", "boolean", "date", "time", "timestamp")
_COUNT = "hopcat_rows"
_SUMMARY = (Column(PART, BIGINT), Column(_COUNT, BIGINT), Column(VERSION, DataType("decimal", 38, 0)))


class _Division(Struct, frozen=True):
    """How a table is cut into parts: by ranges of its key's first column, or else by a hash of its key."""

    rows: int
    """How many the table had when this was chosen."""
    width: int = 0
    """Of a range. 0 for a hash."""

    def parts(self, rows: int) -> int:
        """About how many a table of so many rows has."""
        return (rows if self.width else self.rows) // _PART_ROWS + 1

    def part(self, key: Sequence[str]) -> str:
        if self.width:
            return f"{key[0]} DIV {self.width}"
        return f"crc32(concat_ws({_COMMA}, {', '.join(key)})) MOD {self.parts(self.rows)}"

    def within(self, key: Sequence[str], parts: Sequence[int]) -> str:
        """SQL for the rows of these parts, which are in order."""
        listed = (
            f"({self.part(key)} IN ({','.join(map(str, parts))})) IS TRUE"  # so MariaDB makes no join of it
        )
        if not self.width:
            return listed
        gaps = [(before, after) for before, after in pairwise(parts) if after - before > 1]
        gaps.sort(key=lambda gap: gap[1] - gap[0], reverse=True)
        skipped = gaps if len(gaps) < _MAX_RANGES else gaps[: _BRANCHES - 1]  # the widest
        edges = sorted([parts[0], *chain.from_iterable(skipped), parts[-1]])
        slack = self.width - 1  # DIV rounds towards zero
        ranges = [
            (
                first * self.width - (slack if first <= 0 else 0),
                last * self.width + (slack if last >= 0 else 0),
            )
            for first, last in zip(edges[::2], edges[1::2], strict=True)
        ]
        return f"{listed} AND {_in_ranges(key[0], ranges)}"


def _in_ranges(column: str, ranges: Sequence[tuple[int, int]]) -> str:
    """SQL for being in any of these ranges, which are in order. It is a tree, so a row meets few tests."""
    around = f"{column} BETWEEN {ranges[0][0]} AND {ranges[-1][1]}"
    if len(ranges) == 1:
        return around
    size = math.ceil(len(ranges) / _BRANCHES)
    inside = (_in_ranges(column, ranges[start : start + size]) for start in range(0, len(ranges), size))
    return f"({around} AND ({' OR '.join(inside)}))"


class _Total(Struct, frozen=True):
    rows: int
    versions: int
    """Their sum."""


class _Position(Position, frozen=True, tag="checksums"):
    division: _Division
    total: _Total | None
    """Of a small table, which one statement can then show to be unchanged."""


def look(database: Dialect, selection: Selection, copy: Copy | None) -> Look:
    """A look that compares the checksums of the table's parts. The login must be able to read its key."""
    key_names = selection.table.primary_key
    charsets = [database.charsets[selection.name, column.name] for column in selection.live]
    premises = digests(
        selection.premises()
        | {
            "the table's key or character sets changed": (tuple(key_names), charsets),
            "the server was replaced": database.is_mariadb,
        }
    )
    old, why = resumed(_Position, copy.position if copy else None, premises)
    if old and copy and copy.rows > _MAX_GROWTH * max(old.division.rows, _PART_ROWS):
        old, why = None, "the table has outgrown its parts"
    table = _Table(database, selection)
    division = old.division if old else table.divided()

    def position() -> str:
        return _Position(premises, division, table.total).text()

    def whole(why: str) -> Look:
        table.total = _Total(0, 0)
        return Look("checksums", Whole(), table.rows(division, [""]), position, why)

    if not (old and copy):
        return whole(why)
    is_small = copy.rows <= _SMALL_ROWS
    if is_small and old.total and old.total == table.total_now():
        return Look("checksums", Parts(()), None, old.text)
    if copy.rows <= _TINY_ROWS:
        return whole("it is small, and has changed")
    if not is_small and table.is_mostly_changed(division, copy):
        return whole("most parts changed")
    parts = table.differing(division, copy)
    if not is_small and len(parts) > _MOST * division.parts(copy.rows):
        return whole("most parts changed")
    conditions = [
        division.within(table.key, parts[start : start + _PARTS_A_STATEMENT])
        for start in range(0, len(parts), _PARTS_A_STATEMENT)
    ]
    return Look(
        "checksums", Parts(tuple(parts)), table.rows(division, conditions) if parts else None, position
    )


class _Table:
    def __init__(self, database: Dialect, selection: Selection) -> None:
        self._database, self._selection = database, selection
        self.key = [database.quote(ALIAS, name) for name in selection.table.primary_key]
        self._bounds = f"min({self.key[0]}) + 0, max({self.key[0]}) + 0"
        self.total: _Total | None = None
        """Of the parts that are the same in the copy, and the rows read so far."""
        # MD5 is the slowest of the three, and MySQL is giving up all but SHA-2.
        digest = "sha1({})" if database.is_mariadb else "sha2({}, 256)"
        self._version = _version(zip(selection.live, selection.values, strict=True), digest)

    def _ask(self, values: str) -> list[int]:
        with self._database.explained(self._selection.contract.name):
            self._database.fix_snapshot([self._selection.name, *self._selection.parents])
            return [int(value or 0) for value in self._database.query(self._selection.select([values]))[0]]

    def divided(self) -> _Division:
        first = self._selection.table.column(self._selection.table.primary_key[0])
        if not first or first.type.kind != "integer":
            return _Division(*self._ask("count(*)"))
        rows, low, high = self._ask(f"count(*), {self._bounds}")
        span = high - low + 1
        if not rows:
            return _Division(rows, _PART_ROWS)
        if not 2 * rows / _PART_ROWS <= span <= _MAX_SPARSENESS * rows:
            return _Division(rows)
        return _Division(rows, span * _PART_ROWS // rows)

    def is_mostly_changed(self, division: _Division, copy: Copy) -> bool:
        """An estimate. Ranges can be sampled through the key's index; for a hash, the last look must tell."""
        if not division.width:
            untouched_share = (1 - 1 / division.parts(copy.rows)) ** copy.changed
            return bool(1 - untouched_share > _MOST)
        low, high = (bound // division.width for bound in self._ask(self._bounds))
        sample = sorted({low + (high - low) * place // _SAMPLED_PARTS for place in range(_SAMPLED_PARTS)})
        differing = copy.differing(self.summary(division, division.within(self.key, sample)))
        return len(set(sample).intersection(differing)) > _MOST * len(sample)

    def summary(self, division: _Division, condition: str = "") -> Rows:
        from hopcat_core.sources.arrow import schema_of

        values = [division.part(self.key), "count(*)", f"sum({self._version})"]
        sql = f"{self._selection.select(values, condition)} GROUP BY 1 ORDER BY NULL"
        # Arrow reads these sums safely. The conversion of users' decimals would take them through Python.
        sent = (*_SUMMARY[:2], Column(VERSION, TEXT))
        rows = replace(self._selection.without_faults(), columns=sent, live=sent).query([sql])
        return Rows(_SUMMARY, (batch.cast(schema_of(_SUMMARY)) for batch in rows.batches))

    def total_now(self) -> _Total:
        return _Total(*self._ask(f"count(*), sum({self._version})"))

    def differing(self, division: _Division, copy: Copy) -> list[int]:
        summary = self.summary(division)
        if copy.rows > _SMALL_ROWS:
            return sorted(copy.differing(summary))
        batches = list(summary.batches)
        parts = set(copy.differing(replace(summary, batches=iter(batches))))
        same = [row for batch in batches for row in batch.to_pylist() if row[PART] not in parts]
        self.total = _Total(sum(row[_COUNT] for row in same), sum(int(row[VERSION]) for row in same))
        return sorted(parts)

    def rows(self, division: _Division, conditions: Sequence[str]) -> Rows:
        marked = self._selection.with_numbers({PART: division.part(self.key), VERSION: self._version})
        rows = marked.query([marked.select(marked.values, condition) for condition in conditions])
        return replace(rows, batches=self._added_up(rows.batches))

    def _added_up(self, batches: "Iterator[pa.RecordBatch]") -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa
        import pyarrow.compute as pc

        for batch in batches:
            if self.total and self.total.rows + len(batch) <= _SMALL_ROWS:
                versions = pc.sum(batch[VERSION].cast(pa.decimal128(38, 0)), min_count=0).as_py()
                self.total = _Total(self.total.rows + len(batch), self.total.versions + int(versions))
            else:
                self.total = None
            yield batch


def _version(values: Iterable[tuple[Column, str]], digest: str) -> str:
    """SQL for 64 bits of a digest of a row: `17,5,Paris,n` for the values 17, 'Paris' and NULL.

    A long value stands in by its own digest, since a text beyond `max_allowed_packet` would be NULL. A row
    whose text is NULL nevertheless gets a random number, and so is always read.
    """
    pieces = []
    for column, sql in values:
        type_ = column.type
        if type_.kind in _WITHOUT_COMMAS:
            pieces.append(sql if column.nullable is False else f"ifnull({sql}, 'n')")
        elif type_.kind in ("text", "binary") and type_.size and type_.size <= _SHORT_BYTES:
            length = f"octet_length({sql})"
            pieces += [length if column.nullable is False else f"ifnull({length}, 'n')", sql]
        else:
            pieces.append(f"ifnull({digest.format(sql)}, 'n')")
    hashed = digest.format(f"concat_ws({_COMMA}, {', '.join(pieces)})")
    return f"CAST(ifnull(conv(left({hashed}, 16), 16, -10), floor(rand() * 1e15)) AS SIGNED)"
