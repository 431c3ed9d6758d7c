"""A stored copy of a large source's rows, so that a load costs what changed.

A row that is in the copy has already been taken in by every table that follows the copy, so those
tables are given only the rest. The copy is derived: unless the copy and all its followers are provably
as the last wave left them, every table gets every row, and the copy is made anew.
"""

import os
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from hopcat_core.base.layout import Layout
from hopcat_core.base.signature import signature
from hopcat_core.models import Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.vault import key_fields
from hopcat_core.warehouse.deliveries.feed import Feed, HubKey
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import Facts, State, States
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.sql.clauses import aliased

MIN_ROWS = 10_000
"""Smaller sources are compared in full, which is as quick."""


class Staged(NamedTuple):
    """What each column of a staged source holds."""

    fields: dict[str, str]
    keys: dict[str, HubKey]


def identity_of(readers: Sequence[Table], layout: Layout, read: Set[str]) -> frozenset[str]:
    """The fields that should tell a source's rows apart: the narrowest grain that is read, else its key."""
    grains = [table.grain_fields for table in readers if isinstance(table, Satellite) and not table.order_by]
    fields = min(grains, key=len) if grains else layout.primary_key
    names = frozenset(column.name for name in fields if (column := layout.column(name)))
    return names if names <= read else frozenset()


def _can_follow(table: Table, feed: Feed) -> bool:
    """Whether a row that the table took in once can have no further effect on it."""
    match table:
        case Hub():
            return True
        case Link():
            return table.orphans == "pass"
        case Satellite():
            return (
                table.policy == "pass"
                and not table.order_by
                and feed.is_unique(table.rules.recipe, key_fields(table.feed), table.driving_fields)
            )
    return False


class Seen:
    """One source's copy, during one wave of one group."""

    def __init__(
        self, engine: Engine, states: States, group: str, feed: Feed, staged: Staged, readers: Sequence[Table]
    ) -> None:
        self.engine, self.states, self.feed = engine, states, feed
        self._keys, self._columns = staged.keys, {name: alias for alias, name in staged.fields.items()}
        self._bare_name = f"hopcat_seen_{signature(group, feed.record.key)}"
        self.name = engine.table("", self._bare_name)
        self.followers = [table for table in readers if feed.unique and _can_follow(table, feed)]
        types = [(name, value.type) for name, value in feed.values.items()]
        self._signature = signature(types, list(feed.hashes), sorted(feed.unique))
        self._stored_version, self._next_version = "", os.urandom(8).hex()
        self.changes = "", 0
        """The staged table with the rows that the copy lacks, and their number."""

    def verify(self, definition: Callable[[Table], str]) -> bool:
        """Whether the copy and all its followers are as the last wave left them."""
        engine = self.engine
        own = self.states.get(engine, self.name).facts if self.followers else None
        if not own or own.definition != self._signature or not engine.stored("", self._bare_name):
            return False
        for table in self.followers:
            facts = self.states.get(engine, name_of(engine, table)).facts
            if (
                not facts
                or facts.definition != definition(table)
                or facts.seen.get(self.name) != own.seen[self.name]
            ):
                return False
        if engine.first(f"SELECT 1 FROM {self.name}"):  # an unlogged table is empty after the server crashed
            self._stored_version = own.seen[self.name]
        return bool(self._stored_version)

    @property
    def worthwhile(self) -> bool:
        return bool(self.followers and (self._stored_version or self.changes[1] >= MIN_ROWS))

    @property
    def version(self) -> str:
        """What the copy's version is after this wave."""
        return self._next_version if self.changes[1] else self._stored_version

    def without_seen(self, raw: Feed) -> str:
        """The join and condition that keep only the rows of `raw` that the copy lacks."""
        pairs = {name: (value.sql, self._columns[name]) for name, value in raw.values.items()}
        same = (
            f"{new} {'=' if name in raw.unique else 'IS NOT DISTINCT FROM'} o.{old}"
            for name, (new, old) in pairs.items()
        )
        absent = f"o.{self._columns[min(raw.unique)]} IS NULL"
        return f"LEFT JOIN {self.name} AS o ON {' AND '.join(same)}\nWHERE {absent}"

    def before(self) -> str:
        """The last seen rows of the keys that changed, in the columns of the staged ones."""
        feed, first = replace(self.feed, hashes={}), self._columns[min(self.feed.unique)]
        hashes = {alias: feed.hash(self.engine, *key) for alias, key in self._keys.items()}
        return f"""(SELECT {", ".join(self._columns.values())}, {aliased(hashes)} FROM {self.name} AS s
            WHERE s.{first} IN (SELECT {first} FROM {self.changes[0]})) AS s"""

    def advance(self) -> None:
        """Take in this wave's rows. A follower that did not load is then out of step, and reads all."""
        engine, (staged, count) = self.engine, self.changes
        if not count:
            return
        columns = self._columns.values()
        with engine.transaction():
            if self._stored_version:
                key = [self._columns[name] for name in sorted(self.feed.unique)]
                engine.delete_where(self.name, staged, {column: column for column in key})
                listed = ", ".join(columns)
                engine.quietly(f"INSERT INTO {self.name} ({listed}) SELECT {listed} FROM {staged}")
            else:
                engine.keep(staged, self._bare_name, list(columns))
            facts = Facts(self._signature, seen={self.name: self.version})
            self.states.put(engine, self.name, State(facts=facts))
