"""Works out what a look changes in a source's copy. It only reads and stages.

    copy       look, of the whole source     comes      ends
    1 Oslo     1 Rome                        1 Rome     1 Oslo
    2 Bern     2 Bern                                   3 Graz
    3 Graz

Rows are told apart by a key that is proven unique on both sides. Without one, all rows within the look's
scope are replaced, unless they are the same. A rejected row never takes the place of a good one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from hopcat_core.base.errors import SourceError
from hopcat_core.base.types import BIGINT
from hopcat_core.sources.look import FAULT, PART, Keys, Parts, Since, Whole
from hopcat_core.warehouse.deliveries import deletions
from hopcat_core.warehouse.deliveries.copies import LIVE, CopyRows
from hopcat_core.warehouse.deliveries.reading import Arrival, Known
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import CAME, WENT
from hopcat_core.warehouse.sql.changes import signed_differences
from hopcat_core.warehouse.sql.clauses import aliased, union


@dataclass(frozen=True)
class Change:
    comes: str = ""
    """A staged table of the rows that come."""
    came: int = 0
    ends: str = ""
    """A staged table of the rows that end, if they are told apart by `key`."""
    ended: int = 0
    key: Sequence[str] = ()
    """Columns of the copy."""
    ends_where: str = ""
    """Otherwise, the condition that finds the rows that end."""
    changed: int = 0
    """How many rows are new, changed or gone."""
    missed: int = 0
    """How many of those a cursor would not have found."""

    @property
    def exists(self) -> bool:
        return bool(self.came or self.ended)


def is_unique(engine: Engine, rows: str, columns: Sequence[str]) -> bool:
    """Whether no two rows share these columns, and none has a NULL in one."""
    nulls = " OR ".join(f"{column} IS NULL" for column in columns)
    listed = ", ".join(columns)
    return not engine.first(f"SELECT 1 FROM {rows} AS s GROUP BY {listed} HAVING count(*) > 1 OR {nulls}")


class Merge:
    def __init__(self, engine: Engine, arrival: Arrival, known: Known) -> None:
        self.engine, self.arrival, self.known, self.copy = engine, arrival, known, known.copy
        self.key = [self.copy.column(name) for name in known.latest.key]
        self.rows = arrival.rows or self.copy.where(engine.false)
        self.in_scope = self._in_scope()
        self._stored_columns = [*self.copy.columns, CAME, WENT]
        self._is_blind = False
        """Whether a rejected row has no readable key, so that any key may be its."""

    def change(self) -> Change | None:
        """How the look changes the source's copy. None if it is better kept as a copy of its own."""
        scope = self.arrival.scope
        if self.key and self._is_keyed():
            return self._by_key()
        if isinstance(scope, Keys):
            raise SourceError(
                f"Two rows share the key ({', '.join(self.known.latest.key)}), or one has none, so a cursor "
                "cannot tell which rows they replace. Mend the rows, or the contract's key."
            )
        change = self._by_scope()
        return None if change.exists and isinstance(scope, Whole) else change

    def _in_scope(self) -> str:
        match self.arrival.scope:
            case Parts(numbers):
                return f"{PART} IN ({', '.join(map(str, numbers))})" if numbers else self.engine.false
            case Since() as since:
                return self._from(since)
        return self.engine.true

    def _from(self, since: Since) -> str:
        value = (
            since.value.replace(tzinfo=None) if isinstance(since.value, datetime) else since.value
        )  # in UTC
        return f"{self.copy.column(since.field)} >= {self.engine.literal(value)}"

    def _same_key(self, a: str, b: str) -> str:
        return " AND ".join(f"{a}.{column} = {b}.{column}" for column in self.key)

    def _with_key_in(self, rows: str, others: str, present: bool = True) -> str:
        test = "EXISTS" if present else "NOT EXISTS"
        twins = f"SELECT 1 FROM {others} AS k WHERE {self._same_key('k', 'r')}"
        return f"SELECT * FROM {rows} AS r WHERE {test} ({twins})"

    def _is_keyed(self) -> bool:
        engine, arrival = self.engine, self.arrival
        if not arrival.rows:
            return True
        if FAULT in arrival.marks:
            no_key = " OR ".join(f"{column} IS NULL" for column in self.key)
            unreadable = f"{FAULT} IS NOT NULL AND ({no_key})"
            self._is_blind = bool(engine.first(f"SELECT 1 FROM {self.rows} AS r WHERE {unreadable}"))
            self.rows = f"(SELECT * FROM {self.rows} AS r WHERE NOT ({unreadable}))"
        if arrival.key != set(self.known.latest.key) and not is_unique(engine, self.rows, self.key):
            return False
        if isinstance(arrival.scope, Parts) and arrival.method == "files":  # another file may have the key
            elsewhere = self.copy.where(LIVE, f"NOT ({self.in_scope})")
            return not engine.first(self._with_key_in(elsewhere, self.rows))
        return True

    def _unlike(self, rows: str, stored: str) -> str:
        """The rows that differ from the stored row with their key, or have none. That row is in `was_…`."""
        others = (column for column in self.copy.columns if column not in self.key)
        same = " AND ".join(
            (self.engine.true, *(f"n.{column} IS NOT DISTINCT FROM o.{column}" for column in others))
        )
        is_news = f"NOT ({same})"
        if FAULT in self.copy.copy.marks:
            is_news += f" AND (n.{FAULT} IS NULL OR o.{FAULT} IS NOT NULL)"
        listed = ", ".join(f"n.{column}" for column in self.copy.columns)
        listed += "".join(f", o.{column} AS was_{column}" for column in self._stored_columns)
        return f"""SELECT {listed}, o.{self.key[0]} IS NULL AS hopcat_is_new FROM {rows} AS n
            LEFT JOIN {stored} AS o ON {self._same_key("n", "o")}
            WHERE o.{self.key[0]} IS NULL OR ({is_news})"""

    def _by_key(self) -> Change:
        engine, live, scope = self.engine, self.copy.where(LIVE), self.arrival.scope
        comes, came, new_keys, ends = "", 0, 0, list[str]()
        if self.arrival.rows:
            if not isinstance(scope, Whole) and self._count() * 4 < self.known.rows:  # a smaller join
                live, _ = engine.stage(self._with_key_in(live, self.rows))
            comes, came = engine.stage(self._unlike(self.rows, live))
            new_keys = engine.count(f"{comes} WHERE hopcat_is_new") if came else 0
            before = aliased({column: f"was_{column}" for column in self._stored_columns})
            ends += [f"SELECT {before} FROM {comes} WHERE NOT hopcat_is_new"] if came > new_keys else []
        gone = self._gone(new_keys, f"(SELECT * FROM {comes} WHERE hopcat_is_new)" if new_keys else "")
        ends += [gone] if gone else []
        staged, ended = engine.stage(f"SELECT * FROM {union(ends)} AS e") if ends else ("", 0)
        deleted = ended - (came - new_keys)
        missed = 0
        if since := self.arrival.reconciles:
            missed = deleted + (came - engine.count(f"{comes} WHERE {self._from(since)}") if came else 0)
        return Change(comes, came, staged, ended, self.key, changed=came + deleted, missed=missed)

    def _gone(self, new_keys: int, new_rows: str) -> str:
        """A query for the rows whose keys the source no longer has; empty where the counts rule them out.

        Many keys may be read for it, but only those few rows whole.
        """
        scope, stored = self.arrival.scope, self.copy.where(LIVE, self.in_scope)
        if self._is_blind or self.in_scope == self.engine.false:
            return ""
        if isinstance(scope, Keys):
            deleted = 0 if scope.total is None else self.known.rows + new_keys - scope.total
            return self._with_key_in(stored, self._deleted(scope, new_rows, deleted)) if deleted else ""
        if isinstance(scope, Whole) and self._count() == self.known.rows + new_keys:
            return ""
        return self._with_key_in(stored, deletions.lacking(self.engine, self.key, stored, self.rows)[0])

    def _deleted(self, scope: Keys, new_rows: str, deleted: int) -> str:
        """A staged table of the keys that a look has counted as gone."""
        engine, stored, found = self.engine, self.copy.where(LIVE), ""
        if deletions.is_few(deleted, self.known.rows) and (ranges := scope.ranges()):
            found = deletions.by_ranges(engine, ranges, self.key[0], stored, new_rows, deleted)
        assert self.arrival.every_key
        return found or deletions.lacking(engine, self.key, stored, self.arrival.every_key())[0]

    def _count(self) -> int:
        return self.engine.count(f"{self.rows} AS r") if self.arrival.count is None else self.arrival.count

    def _by_scope(self) -> Change:
        engine, columns = self.engine, self.copy.columns
        if self.in_scope == engine.false:
            return Change()
        self.rows = self.arrival.rows or self.rows
        stored = self.copy.where(LIVE, self.in_scope)
        came, ended = self._count(), engine.count(f"{stored} AS o")
        if came == ended and not engine.first(
            signed_differences(self.engine, columns, f"{stored} AS o", f"{self.rows} AS n")
        ):
            return Change()
        comes = self.rows if self.arrival.ingested else engine.stage(f"SELECT * FROM {self.rows} AS n")[0]
        return Change(comes, came, ended=ended, ends_where=self.in_scope, changed=max(came, ended))


def written(engine: Engine, copy: CopyRows, change: Change, number: int) -> None:
    """Make the change, as the delivery of that number.

    Rows that end are written anew. To update a few, a column store would write their column for all rows.
    """
    listed, selects = ", ".join(copy.columns), []
    if change.ends and change.ended:
        engine.delete_where(copy.name, change.ends, {column: column for column in (*change.key, CAME)})
        selects.append(f"SELECT {listed}, {CAME}, {number} FROM {change.ends} AS o")
    elif change.ended:
        engine.quietly(f"UPDATE {copy.name} SET {WENT} = {number} WHERE {LIVE} AND {change.ends_where}")
    if change.came:
        selects.append(f"SELECT {listed}, {number}, {engine.cast('NULL', BIGINT)} FROM {change.comes} AS n")
    if selects:
        engine.quietly(f"INSERT INTO {copy.name} ({listed}, {CAME}, {WENT}) {' UNION ALL '.join(selects)}")
