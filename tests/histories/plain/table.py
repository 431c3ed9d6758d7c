"""What the plain model's tables have in common."""

import re
from collections import Counter
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import groupby

from histories.sources import COLUMNS

START, END = datetime(1900, 1, 1), datetime(9999, 12, 31, 23, 59, 59)
ONE_LOAD = timedelta(milliseconds=1)
"""The rows of one load date are microseconds apart."""
MAX_DELETED, MAX_EMPTIED = Fraction(1, 3), Fraction(9, 10)


class Refused(Exception):
    """The table's load breaks a rule, so it must fail and stay as it was."""


class Disagreement(AssertionError):
    """The warehouse is not what the plain model says."""


class Table:
    """A table's rows are dicts. A column that a row lacks is NULL.

    A load replaces a table's attributes and never changes them in place, so that it is easily taken back.
    """

    mirrors = False
    """It loses the rows that its query no longer returns."""
    takes_unknown = False
    """It can load a delivery that lacks some of its fields."""
    follows_the_date = False
    """It changes with the load date alone, so it is never skipped."""

    def __init__(self, name, wave):
        self.name, self.wave = name, wave
        self.settings = {}
        self.rows = []
        self.columns = ()
        """Those that are compared. One that leaves the model stays."""
        self.loaded_at = None
        self.changed_at = START
        self.made = False
        self.took = {}
        """What it read of the last delivery of each source that it took in."""
        self.stands_on = {}
        """The last delivery of each source that it took in."""
        self.waiting = ()
        """The deliveries that it has yet to take in, oldest first."""
        self.taken_in = frozenset()
        self.basis = None
        """All that its last load depended on."""

    @property
    def keeps_history(self):
        """Whether its rows depend on when it was loaded, and not only on what it is made from now."""
        return not self.mirrors

    def inputs(self):
        """The names of the tables that it is made from."""
        return []

    def fields(self):
        """The fields that it reads, for each source."""
        return {}

    def kept_fields(self, source):
        """Those that a delivery keeps for it."""
        return self.fields()[source]

    def problem(self):
        """Why the model check refuses it, if it does."""
        return

    def refusal(self):
        """Why its stored rows do not suit its model, if they do not. This needs no source rows."""
        return

    def doubts(self):
        """The sources whose delivery would delete or empty too much of it.

        A table that does not keep a source's rows by key goes by counts, against the delivery before.
        """
        doubted = []
        for source, fields in self.fields().items():
            before, now = self.took.get(source, []), self.wave.delivered[source]
            lost = len(before) - len(now) if self.mirrors and self.wave.sources[source].snapshot else 0
            counts = emptied(before, now, set(fields) - self.wave.unknown)
            empties = any(self.too_many(source, count, of, MAX_EMPTIED) for count, of in counts)
            if empties or self.deletes_too_many(source, lost, len(before)):
                doubted.append(source)
        return doubted

    def expect(self, deliveries):
        """Let new deliveries wait for it. After a file that has come late, the later ones are due again."""
        first = min((one.moment for one in deliveries if one.source.files == "dated"), default=END)
        again = [one for one in self.taken_in if one.moment > first and one not in self.waiting]
        self.waiting = tuple(sorted((*self.waiting, *deliveries, *again), key=lambda one: one.file))

    def took_in(self, deliveries, has_changed):
        """Note a load. The deliveries that it passed over on the way to these are dropped."""
        self.loaded_at, self.made, self.stands_on = self.wave.moment, True, deliveries
        self.changed_at = self.wave.moment if has_changed else self.changed_at
        for one in (one for one in deliveries.values() if one in self.waiting):
            place = self.waiting.index(one)
            others = (earlier for earlier in self.waiting[:place] if earlier.source != one.source)
            self.waiting, self.taken_in = (*others, *self.waiting[place + 1 :]), self.taken_in | {one}
        self.took = self.took | {
            source: [picked(row, fields) for row in self.wave.delivered[source]]
            for source, fields in self.fields().items()
            if self._is_a_measure(source)
        }

    def _is_a_measure(self, source):
        """Whether the next delivery is judged against this one. A handful of rows shows nothing."""
        own = self.wave.sources[source]
        return len(self.wave.delivered[source]) >= (own.min_rows or 20) or (self.mirrors and own.snapshot)

    def files_taken(self):
        return sorted((one for one in self.taken_in if one.file), key=lambda one: one.file)

    def rows_by_now(self):
        """The rows that a vault table had at the moment that is being loaded."""
        return [row for row in self.rows if row["load_date"] < self.wave.moment + ONE_LOAD]

    def load(self):
        raise NotImplementedError

    def keep_columns(self, *names):
        self.columns = tuple(dict.fromkeys([*self.columns, *names]))

    def comparable(self, row):
        return values(row, self.columns)

    def compare(self):
        same(self.name, self.columns, map(self.comparable, self.rows), map(self.comparable, self.stored()))

    def stored(self):
        """The real table's rows. A load may take from them only what the rules leave open."""
        return self.wave.stored.get(self.name, [])

    def too_many(self, source, lost, of, share):
        return lost > share * of and lost >= (self.wave.sources[source].min_rows or 20)

    def deletes_too_many(self, source, lost, of):
        return self.too_many(source, lost, of, MAX_DELETED)

    def empties_too_many(self, source, pairs, attributes):
        """`pairs` has the stored and the delivered row of each key that is in both."""
        for name in set(attributes) - self.wave.unknown:
            filled = [new for old, new in pairs if old.get(name) not in (None, "")]
            blank = [new for new in filled if new[name] in (None, "")]
            if self.too_many(source, len(blank), len(filled), MAX_EMPTIED):
                return True
        return False

    def refuse_empty_snapshot(self, source, rows, allowed):
        allowed = allowed or source in self.wave.confirmed
        if not rows and not allowed:
            raise Refused("the snapshot is empty")

    def refuse_loss(self, stored, delivered):
        """A table that equals its query loses no row to a source that delivers only changes."""
        changes_only = any(not self.wave.sources[source].snapshot for source in self.fields())
        if changes_only and Counter(stored) - Counter(delivered):
            raise Refused("a source of changes would take rows away")


class QueryTable(Table):
    """A table that is made from `source`, `from` or `sql`."""

    def query(self):
        return self.settings

    def used(self):
        """The query's columns that it needs."""
        raise NotImplementedError

    def inputs(self):
        query = self.query()
        return [query["from"]] if "from" in query else list(query["sql"].tables if "sql" in query else [])

    def fields(self):
        query = self.query()
        return (
            {query["source"]: self.used()} if "source" in query else getattr(query.get("sql"), "fields", {})
        )

    def kept_fields(self, source):
        """SQL may name any field."""
        return COLUMNS[source] if "sql" in self.query() else super().kept_fields(source)

    def query_rows(self):
        query = self.query()
        if "sql" in query:
            return query["sql"].rows(self.wave)
        return (
            self.wave.tables[query["from"]].rows if "from" in query else self.wave.delivered[query["source"]]
        )


def values(row, names):
    return tuple(row.get(name) for name in names)


def picked(row, names):
    return {name: row.get(name) for name in names}


def grouped(rows, names):
    groups = {}
    for row in rows:
        groups.setdefault(values(row, names), []).append(row)
    return groups


def runs(rows, names):
    """Neighbours that agree in the named columns."""
    return [list(run) for _, run in groupby(rows, lambda row: values(row, names))]


def the_one(rows, names):
    """Exact repeats collapse, and different rows are refused."""
    if len(grouped(rows, names)) > 1:
        raise Refused(f"different rows for one key: {list(grouped(rows, names))}")
    return rows[0]


def same(name, columns, expected, stored):
    expected, stored = Counter(expected), Counter(stored)
    if expected != stored:
        parts = {
            "lacks": expected - stored,
            "should not have": stored - expected,
            "rightly has": stored & expected,
        }
        lines = [f"  {verb} {_shown(row)}" for verb, rows in parts.items() for row in rows.elements()]
        raise Disagreement("\n".join([f"{name} has wrong rows ({', '.join(columns)})", *lines]))


def emptied(before, now, fields):
    """For each field: how many values `now` lacks, of those that it would have at the rate of `before`."""
    for name in fields:
        usual = _filled(before, name) * min(len(now), len(before)) // (len(before) or 1)
        yield usual - _filled(now, name), usual


def _filled(rows, name):
    return sum(row.get(name) not in (None, "") for row in rows)


def _shown(row):
    return ", ".join(
        str(value)
        if isinstance(value, datetime)
        else re.sub(r"([0-9a-f]{6})[0-9a-f]{26,}", r"\1…", repr(value))
        for value in row
    )
