"""The journal's stored form: each load, and for each table that it changed, what it takes to reverse that.

A satellite that gained 5,000 rows needs one line: they are those from the load date on. A dimension in
which one member was renamed needs two rows in a `hopcat_undo_…` table: the new one, and the old.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

import msgspec

from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import State, lasting

Place = tuple[str, str]
"""A table's schema, as its model gives it, and its bare name."""


class Write(msgspec.Struct, tag=True, omit_defaults=True):
    """One thing that a load did to a table. The subclasses' names are stored."""

    place: Place


class Filled(Write):
    """The table was empty before."""

    added: int


class Appended(Write):
    """The added rows are those whose `column` is from `since` to `until`."""

    added: int
    column: str
    since: datetime
    until: datetime
    end_column: str = ""
    """Rows that were open got `since` in this column."""


class Changed(Write):
    """The rows that came and went are in the table `kept`, under `mark`, with a signed count."""

    added: int
    removed: int
    kept: Place
    mark: str
    columns: list[str]
    """Those that the load gave values."""


class Viewed(Write):
    query: str | None
    """The view's query before; None if there was no view."""
    readers: list[tuple[Place, str]] = []
    """The views above it that changed with it, each with its query before."""


class Copied(Write):
    """The table is a backup that the load made."""


class Received(Write):
    """The table is a source's copy, which got the delivery of this number."""

    number: int
    is_first: bool = False
    """The copy was made for it."""


class Reference(msgspec.Struct, array_like=True):
    """A column of hash keys that point at a hub or link."""

    column: str
    parent: Place
    parent_column: str


class Entry(msgspec.Struct, omit_defaults=True):
    """One turn of one table in a load, or one delivery."""

    table: str
    """Its name in its model."""
    place: Place
    writes: list[Filled | Appended | Changed | Viewed | Copied | Received] = []
    state: str | None = None
    """Its state before, if the load changed that."""
    sources: list[str] = []
    """In the entry of a delivery: its contract."""
    files: dict[str, str] = {}
    """Name and digest of each file that was a delivery of its own."""
    reads: list[Place] = []
    """The tables that it was made from, other than through `references`."""
    references: list[Reference] = []
    retired: list[str] = []
    """The SQL names of side tables to drop once the load can no longer be undone."""


class JournalLoad(msgspec.Struct, omit_defaults=True):
    load_id: str
    group: str
    load_date: datetime
    started_at: datetime
    undone: bool = False
    """An undo has reversed it, but was stopped before it had told OPS."""


def journal_tables(engine: Engine) -> tuple[str, str]:
    """The bare names of the ledger's tables of loads and of entries."""
    return engine.own_name("hopcat_journal_load"), engine.own_name("hopcat_journal")


def has_journal(engine: Engine) -> bool:
    return all(engine.ledger.stored("", table) for table in journal_tables(engine))


class Journal:
    """The journal of one warehouse. It is in the ledger, so an entry commits with its table."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._ledger = engine, engine.ledger
        self._loads, self._entries = (self._ledger.table("", name) for name in journal_tables(engine))

    def loads(self) -> list[JournalLoad]:
        """The loads of all groups, oldest first."""
        rows = self._ledger.rows(f"SELECT load FROM {self._loads} ORDER BY position")
        return [msgspec.json.decode(text, type=JournalLoad) for (text,) in rows]

    def entries(self, load_id: str) -> list[Entry]:
        """A load's entries, in the order in which the tables were loaded."""
        rows = self._ledger.rows(
            f"SELECT entry FROM {self._entries} WHERE {self._of(load_id)} ORDER BY position"
        )
        return [msgspec.json.decode(text, type=Entry) for (text,) in rows]

    def with_entries(self) -> set[str]:
        """The ids of the loads that changed something."""
        return {load_id for (load_id,) in self._ledger.rows(f"SELECT DISTINCT load_id FROM {self._entries}")}

    def begin(self, load: JournalLoad) -> None:
        self._ledger.quietly(
            f"""INSERT INTO {self._loads} (load_id, position, load)
            SELECT {self._ledger.literal(load.load_id)}, coalesce(max(position), 0) + 1, {self._json(load)}
            FROM {self._loads}"""
        )

    def add(self, load_id: str, position: int, entry: Entry) -> None:
        values = f"{self._ledger.literal(load_id)}, {position}, {self._json(entry)}"
        self._ledger.quietly(f"INSERT INTO {self._entries} VALUES ({values})")

    def rewrite_states(self, rewritten: Callable[[State], State]) -> None:
        """Change the earlier states that an undo would give back."""
        for load_id, position, text in self._ledger.rows(
            f"SELECT load_id, position, entry FROM {self._entries}"
        ):
            entry = msgspec.json.decode(text, type=Entry)
            before = msgspec.json.decode(entry.state or "{}", type=State)
            if (state := rewritten(before)) != before:
                entry.state = lasting(state)
                row = f"{self._of(load_id)} AND position = {position}"
                self._ledger.quietly(f"UPDATE {self._entries} SET entry = {self._json(entry)} WHERE {row}")

    def mark_undone(self, load: JournalLoad) -> None:
        undone = msgspec.structs.replace(load, undone=True)
        self._ledger.quietly(
            f"UPDATE {self._loads} SET load = {self._json(undone)} WHERE {self._of(load.load_id)}"
        )

    def forget(self, load: JournalLoad, entries: Sequence[Entry]) -> None:
        """Remove a load, with the rows that were kept for it."""
        engine, marks = self.engine, dict[Place, list[str]]()
        for write in (write for entry in entries for write in entry.writes if isinstance(write, Changed)):
            marks.setdefault(write.kept, []).append(write.mark)
        kept = {engine.table(*place): own for place, own in marks.items() if engine.stored(*place)}
        with engine.transaction():
            for name, own in kept.items():
                engine.quietly(
                    f"DELETE FROM {name} WHERE hopcat_mark IN ({', '.join(map(engine.literal, own))})"
                )
            for table in (self._entries, self._loads):
                self._ledger.quietly(f"DELETE FROM {table} WHERE {self._of(load.load_id)}")
        for name in kept:
            if not engine.has_rows(name):
                engine.drop(name)

    def _of(self, load_id: str) -> str:
        return f"load_id = {self._ledger.literal(load_id)}"

    def _json(self, value: object) -> str:
        return self._ledger.literal(msgspec.json.encode(value).decode())
