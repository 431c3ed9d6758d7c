"""Takes loads back in one warehouse, and lets go of those that are too old for that."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property

from hopcat_core.base.errors import LoadError
from hopcat_core.project.config import KeepUndo
from hopcat_core.project.environments import Environment
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal import formats
from hopcat_core.warehouse.journal.entries import (
    Appended,
    Entry,
    Journal,
    JournalLoad,
    Place,
    Received,
    Write,
    has_journal,
)
from hopcat_core.warehouse.journal.reversal import appended, reverse
from hopcat_core.warehouse.journal.state import States


class Undoer:
    def __init__(self, engine: Engine, states: States) -> None:
        self.engine, self.states, self.journal = engine, states, Journal(engine)
        self.entries = cache(self.journal.entries)

    @cached_property
    def loads(self) -> list[JournalLoad]:
        """The loads of all groups, oldest first."""
        is_kept = self.states.format >= formats.JOURNAL_FORMAT and has_journal(self.engine)
        return self.journal.loads() if is_kept else []

    def _others_after(self, load: JournalLoad) -> list[JournalLoad]:
        later = self.loads[self.loads.index(load) + 1 :]
        return [other for other in later if other.group != load.group and not other.undone]

    def _writes(self, load: JournalLoad) -> list[Write]:
        return [write for entry in self.entries(load.load_id) for write in entry.writes]

    def refuse_if_needed(self, load: JournalLoad, environment: Environment) -> None:
        """Raise if a later load of another group stands on the rows of this one."""
        writes = self._writes(load)
        for other in reversed(self._others_after(load)):
            for entry in (entry for entry in self.entries(other.load_id) if entry.writes):
                if write := next((write for write in writes if self._needs(entry, write)), None):
                    command = environment.advice(self._undo_command(other))
                    raise LoadError(
                        f"The load {other.load_id[:8]} of the group {other.group} made {entry.table} from "
                        f"rows that {load.load_id[:8]} gave {write.place[1]}. Nothing was undone. Take that "
                        f"load back first: {command}."
                    )

    def _undo_command(self, load: JournalLoad) -> str:
        """What takes it back, with the loads of its group that came after."""
        own = [other for other in self.loads if other.group == load.group and not other.undone]
        command, place = f"hopcat undo {shlex.quote(load.group)}", own.index(load)
        if load == own[-1]:
            return f"`{command}`"
        return f"`{command} --to {own[place - 1].load_id[:8]}`" if place else f"`{command}`, {len(own)} times"

    def _needs(self, entry: Entry, write: Write) -> bool:
        engine, place = self.engine, _folded(write.place)
        if place in map(_folded, entry.reads):
            return True
        references = [reference for reference in entry.references if _folded(reference.parent) == place]
        if not isinstance(write, Appended):  # its rows cannot be told from the others at a glance
            return bool(references)
        if not (references and engine.stored(*entry.place) and engine.stored(*write.place)):
            return False
        return any(
            engine.first(
                f"""SELECT 1 FROM {engine.table(*entry.place)} AS c JOIN {engine.table(*write.place)} AS p
                ON {engine.quote("c", reference.column)} = {engine.quote("p", reference.parent_column)}
                WHERE {appended(self.engine, write, "p")}"""
            )
            for reference in references
        )

    def take_back(self, loads: Sequence[JournalLoad]) -> None:
        """All of them, newest first, or none. `forget` then clears them away."""
        engine = self.engine
        with engine.transaction():
            for load in loads:
                for entry in reversed(self.entries(load.load_id)):
                    for write in reversed(entry.writes):
                        self._reverse(write)
                    if entry.state is not None:
                        self.states.restore(engine, engine.table(*entry.place), entry.state)
                    else:  # even if it only wrote to a quarantine, its next load is not to be skipped
                        self.states.distrust(engine, engine.table(*entry.place))
                self.journal.mark_undone(load)

    def _reverse(self, write: Write) -> None:
        """A source's copy stays trusted, so that the next load reads only what the undone ones did."""
        engine, name = self.engine, self.engine.table(*write.place)
        is_trusted = (
            isinstance(write, Received) and not write.is_first and self.states.get(engine, name).facts
        )
        reverse(engine, write)
        if is_trusted:
            self.states.vouch(engine, name)
        else:
            self.states.distrust(engine, name)

    def forget(self, load: JournalLoad) -> None:
        self.journal.forget(load, self.entries(load.load_id))

    def expire(self, group: str, keep: KeepUndo) -> None:
        """Forget the group's loads that are past both limits. Only loads that changed something count."""
        own = [load for load in self.loads if load.group == group and not load.undone]
        oldest = datetime.now(UTC) - timedelta(days=keep.days)
        if not (old := [load for load in own[: max(len(own) - keep.loads, 0)] if load.started_at < oldest]):
            return
        counting = self.journal.with_entries()
        spared = [load for load in own if load.load_id in counting][::-1][: keep.loads]
        first_spared = own.index(spared[-1]) if spared else len(own)
        expired = [load for load in old if own.index(load) < first_spared or load.load_id not in counting]
        in_use = self.states.memories()
        for load in self._with_foundations(expired):
            for name in (name for entry in self.entries(load.load_id) for name in entry.retired):
                if name not in in_use:
                    self.engine.drop(name)
            self.forget(load)

    def _with_foundations(self, expired: Sequence[JournalLoad]) -> list[JournalLoad]:
        """The expired loads, and other groups' earlier loads that they stand on.

        Nothing would guard the undo of those.
        """
        gone = {load.load_id for load in expired}
        horizon: set[str] = set()  # the groups of which a load that changed something goes, and so all before
        needed: set[Place] = set()
        for load in reversed(self.loads):
            goes = load.load_id in gone or load.group in horizon
            if not (goes or (needed and needed & {_folded(write.place) for write in self._writes(load)})):
                continue
            gone.add(load.load_id)
            for entry in self.entries(load.load_id):
                horizon.add(load.group)
                needed.update(map(_folded, (*entry.reads, *(link.parent for link in entry.references))))
        return [load for load in self.loads if load.load_id in gone]


def _folded(place: Place) -> Place:
    return place[0].casefold(), place[1].casefold()
