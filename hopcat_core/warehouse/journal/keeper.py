"""Keeps the journal of one load in one warehouse: each piece of work commits with its entry."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from hopcat_core.project.config import KeepUndo
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal import formats
from hopcat_core.warehouse.journal.entries import Entry, Journal, JournalLoad, Place
from hopcat_core.warehouse.journal.recording import Keeping, Recording
from hopcat_core.warehouse.journal.state import State, States, lasting
from hopcat_core.warehouse.journal.undo import Undoer
from hopcat_core.warehouse.journal.writer import Writer

R = TypeVar("R")


class Keeper:
    def __init__(self, engine: Engine, states: States, load: JournalLoad, keep: KeepUndo) -> None:
        self.engine, self.states, self.load, self._keep = engine, states, load, keep
        self.is_on = keep.is_on
        self._position = itertools.count()
        self._noted: set[Place] = set()
        """The tables whose earlier state the journal has."""

    def begin(self) -> None:
        formats.migrate(self.engine, self.states)
        if self.is_on:
            Journal(self.engine).begin(self.load)

    def in_transaction(
        self, engine: Engine, name: str, place: Place, work: Callable[[Writer, Entry], R]
    ) -> R:
        """`engine` may be a worker's session. `name` and `place` are those of the table that is worked on."""
        entry = Entry(name, place)
        writer = Recording(engine, self.states, entry) if self.is_on else Keeping(engine, self.states)
        with engine.transaction():
            result = work(writer, entry)
            if self.is_on and (entry.writes or entry.state is not None):
                Journal(engine).add(self.load.load_id, next(self._position), entry)
        if entry.state is not None:
            self._noted.add(place)
        return result

    def remember(self, engine: Engine, table: str, state: State, entry: Entry) -> None:
        """Store a table's state. Call it last in the transaction that wrote the table."""
        if entry.place not in self._noted and (before := self.states.lasting(table)) != lasting(state):
            entry.state = before
        self.states.put(engine, table, state)

    def expire(self) -> None:
        Undoer(self.engine, self.states).expire(self.load.group, self._keep)

    @cached_property
    def undoable(self) -> set[str]:
        """The ids of the loads that can still be undone. Ask after `expire`."""
        return {load.load_id for load in Undoer(self.engine, self.states).loads}
