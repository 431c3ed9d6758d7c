"""A warehouse's copy of one source, kept as a list by the rules of `sources/look.py`."""

from collections import Counter, defaultdict

import pyarrow as pa
from sources.helpers import tuples

from hopcat_core import sources
from hopcat_core.sources import database
from hopcat_core.sources.look import PART, VERSION, Keys, Parts, Since, Whole


def dicts(rows):
    return [row for batch in rows.batches for row in pa.table(batch).to_pylist()] if rows else []


class PlainCopy:
    def __init__(self, project, contract):
        self.project, self.contract = project, contract
        self.held, self.position, self.changed = [], None, 0
        self.look, self.read, self.read_keys = None, [], False
        """The latest look, its rows, and whether it had to read every key."""

    @property
    def rows(self):
        return len(self.held)

    def differing(self, summary):
        own = defaultdict(lambda: (0, 0))
        for row in self.held:
            count, total = own[row[PART]]
            own[row[PART]] = count + 1, total + row[VERSION]
        theirs = {part: (count, total) for part, count, total in tuples(summary.batches)}
        return [part for part in {*own, *theirs} if own.get(part) != theirs.get(part)]

    def values(self):
        return Counter(tuple(row[name] for name in self.contract.layout.names) for row in self.held)

    def full_read(self, session):
        return Counter(tuples(sources.read(session, self.contract).batches))

    def take(self, session, meanwhile=lambda: None):
        """Apply one look. `meanwhile` runs after the look has begun, and before its rows are read."""
        before, is_first = self.values(), self.position is None
        self.look = database.look(
            session, self.contract, self.contract.layout.columns, None if is_first else self
        )
        meanwhile()
        self.read, self.read_keys = dicts(self.look.rows), False
        self.held = self._outside(self.look.scope) + self.read
        if isinstance(scope := self.look.scope, Keys) and scope.total not in (None, self.rows):
            there, self.read_keys = set(map(self._key, dicts(scope.every_key()))), True
            self.held = [row for row in self.held if self._key(row) in there]
        self.position = self.look.position()
        self.changed = (
            0 if is_first else max((before - self.values()).total(), (self.values() - before).total())
        )

    def _key(self, row):
        return tuple(row[name] for name in self.contract.layout.primary_key)

    def _outside(self, scope):
        match scope:
            case Whole():
                return []
            case Parts(numbers):
                assert {row[PART] for row in self.read} <= set(numbers)
                return [row for row in self.held if row[PART] not in numbers]
            case Keys():
                replaced = set(map(self._key, self.read))
                return [row for row in self.held if self._key(row) not in replaced]
            case Since(field, value):
                assert all(row[field] >= value for row in self.read)
                return [row for row in self.held if row[field] is None or row[field] < value]

    def update(self):
        """Take a look in a session of its own. Returns whether the copy then equals a full read."""
        with sources.Session(self.project) as session:
            self.take(session)
            return self.values() == self.full_read(session)


def copied(project, contract):
    """A copy that has had its first look."""
    copy = PlainCopy(project, contract)
    assert copy.update()
    return copy
