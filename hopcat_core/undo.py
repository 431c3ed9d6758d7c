"""Takes back a group's latest load, or all after a given one, in every layer.

Each warehouse is put back in one transaction. OPS is told next, and only then does the journal forget the
loads. So an undo that was stopped anywhere is finished by running it again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import takewhile

import msgspec

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError, SourceError
from hopcat_core.base.text import counted, first_few, when
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, given_or_open, loads
from hopcat_core.warehouse.journal.entries import Appended, Changed, Entry, Filled, JournalLoad, Viewed
from hopcat_core.warehouse.journal.undo import Undoer
from hopcat_core.warehouse.sessions import open_homes


class UndoneLoad(msgspec.Struct, frozen=True):
    load_id: str
    load_date: datetime


class UndoneTable(msgspec.Struct, frozen=True):
    table: str
    """Its stored name, with any schema."""
    rows_removed: int
    rows_restored: int
    is_view: bool


class Undo(msgspec.Struct, frozen=True):
    group: str
    environment: str
    loads: list[UndoneLoad]
    """Newest first."""
    tables: list[UndoneTable]
    lost: list[str]
    """In words, the deliveries that the next load may not get again."""
    done: bool
    passed_over: int = 0
    """How many later waves were stopped before they wrote anything."""

    @property
    def summary(self) -> str:
        if not self.loads:
            return f"No load of {self.group} came after that one."
        where = f" in {self.environment}" if self.environment else ""
        named = first_few([f"{load.load_id[:8]} of {when(load.load_date)}" for load in self.loads], 5)
        what = f"{counted(len(self.loads), 'load')} of {self.group}{where} ({named})"
        text = (
            f"{'Took' if self.done else 'This takes'} back {what}, in {counted(len(self.tables), 'table')}."
        )
        if self.passed_over:
            text += f" The {counted(self.passed_over, 'wave')} since then wrote nothing."
        return text if self.tables else f"{text} To go further back, undo again."


def foresee_undo(models: ModelSet, to: str = "", *, ops: Ops | None = None) -> Undo:
    """What `undo` would do. It raises if that would be refused, and writes nothing."""
    with _undoing(models, to, ops, write=False) as undoing:
        return undoing.outline(done=False)


def undo(models: ModelSet, to: str = "", *, ops: Ops | None = None, expected: Undo | None = None) -> Undo:
    """Take back the latest load, or all after the load whose id starts with `to`.

    With `expected`, it refuses to take back any other loads than those.
    """
    with _undoing(models, to, ops, write=True) as undoing:
        outline = undoing.outline(done=True)
        if expected and expected.loads != outline.loads:
            raise HopcatError(f"{models.name} was loaded in the meantime. Nothing was undone. Run it again.")
        undoing.run()
        return outline


@contextmanager
def _undoing(models: ModelSet, to: str, ops: Ops | None, *, write: bool) -> Iterator["_Undoing"]:
    tables = [table for table in models.tables if table.managed]
    with open_homes(models, tables, write=write) as homes, given_or_open(ops, models.project) as history:
        undoers = [Undoer(home.engine, home.states) for home in dict.fromkeys(homes.values())]
        yield _Undoing(models, undoers, history, to)


class _Undoing:
    def __init__(self, models: ModelSet, undoers: Sequence[Undoer], ops: Ops, to: str) -> None:
        self.models, self.undoers, self.ops = models, undoers, ops
        own = [load for undoer in undoers for load in undoer.loads if load.group == models.name]
        in_order = sorted({load.load_id: load for load in own}.values(), key=lambda load: load.started_at)
        self.loads = self._after(to, in_order) if to else self._latest(own, in_order)
        for undoer in undoers:
            for load in self._left_in(undoer):
                undoer.refuse_if_needed(load, models.project.environment)

    def _latest(self, own: Sequence[JournalLoad], in_order: Sequence[JournalLoad]) -> list[JournalLoad]:
        """Those of an undo that was stopped, else the latest."""
        if not own:
            raise HopcatError(
                f"No load of {self.models.name} can be undone. The journal has those of the last "
                f"{self.models.project.config.keep_undo.days:g} days; see `keep_undo` in hopcat.yaml."
            )
        begun = {load.load_id for load in own if load.undone}
        return [load for load in reversed(in_order) if load.load_id in begun] or [in_order[-1]]

    def _after(self, to: str, in_order: Sequence[JournalLoad]) -> list[JournalLoad]:
        recorded = loads.latest_loads(self.ops, self.models.name, limit=None)
        starts = {load.load_id: load.started_at for load in recorded}
        starts |= {load.load_id: load.started_at for load in in_order}
        matches = [load_id for load_id in starts if load_id.startswith(to.lower())]
        if len(matches) != 1:
            listing = self.models.project.environment.advice("`hopcat history loads`")
            raise ProjectError(
                f"{'Several loads' if matches else 'No load'} of {self.models.name} has an id that "
                f"starts with '{to}'. {listing} lists them."
            )
        kept = {load.load_id for load in in_order}
        for load in recorded:
            if load.load_id == matches[0] and load.status == loads.UNDONE:
                raise HopcatError(f"The load {load.load_id[:8]} was itself undone. Name an earlier one.")
            is_later = load.load_id != matches[0] and load.started_at > starts[matches[0]]
            if is_later and load.load_id not in kept and self._wrote(load):
                raise HopcatError(
                    f"The load {load.load_id[:8]} of {when(load.load_date)} is not in the journal any more, "
                    "so it cannot be undone. Nothing was. Name that load or a later one."
                )
        return [load for load in reversed(in_order) if load.started_at > starts[matches[0]]]

    def _wrote(self, load: loads.Load) -> bool:
        results = (
            result for result in loads.loaded_tables(self.ops, load.load_id) if result.status == "LOADED"
        )
        return any(result.rows_added or result.rows_changed or result.rows_removed for result in results)

    def _in(self, undoer: Undoer) -> list[JournalLoad]:
        """The chosen loads as one warehouse has them, newest first."""
        chosen = {load.load_id for load in self.loads}
        return [load for load in reversed(undoer.loads) if load.load_id in chosen]

    def _left_in(self, undoer: Undoer) -> list[JournalLoad]:
        return [load for load in self._in(undoer) if not load.undone]

    def run(self) -> None:
        for undoer in self.undoers:
            if left := self._left_in(undoer):
                undoer.take_back(left)
        loads.mark_undone(self.ops, [load.load_id for load in self.loads])
        for undoer in self.undoers:
            for load in self._in(undoer):
                undoer.forget(load)

    def outline(self, *, done: bool) -> Undo:
        entries = [
            entry
            for undoer in self.undoers
            for load in self._in(undoer)
            for entry in undoer.entries(load.load_id)
        ]
        removed, restored, views = Counter[str](), Counter[str](), set[str]()
        for write in (write for entry in entries for write in entry.writes):
            name = ".".join(filter(None, write.place))
            if isinstance(write, Filled | Appended | Changed | Viewed) and not write.place[1].startswith(
                "hopcat_"
            ):
                removed[name] += getattr(write, "added", 0)
                restored[name] += getattr(write, "removed", 0)
                views |= {name} if isinstance(write, Viewed) else set()
        tables = [UndoneTable(name, removed[name], restored[name], name in views) for name in removed]
        recorded = loads.latest_loads(self.ops, self.models.name, limit=None) if self.loads else []
        chosen = {load.load_id for load in self.loads}
        later = takewhile(lambda load: load.load_id not in chosen, recorded)
        undone = [UndoneLoad(load.load_id, load.load_date) for load in self.loads]
        return Undo(
            self.models.name,
            self.models.project.environment.name,
            undone,
            tables,
            list(self._lost(entries)),
            done,
            sum(load.status != loads.UNDONE and not self._wrote(load) for load in later),
        )

    def _lost(self, entries: Sequence[Entry]) -> Iterator[str]:
        """A source gives what it holds now. Only files that are still there can be taken in as before."""
        deliveries = Counter(source for entry in entries for source in entry.sources)
        files: dict[str, dict[str, str]] = {}
        for entry in entries:
            for source in entry.sources if entry.writes else ():
                files.setdefault(source, {}).update(entry.files)
        for name, taken in files.items():
            try:
                contract = self.models.contracts[name]
                with sources.Session(self.models.project) as session:
                    there = (
                        sources.look(session, contract, contract.layout.names[:1], None).files
                        if taken
                        else {}
                    )
            except (ProjectError, SourceError) as error:
                yield f"{name} cannot be read now, so what it delivered may be gone: {error}"
                continue
            if gone := [
                file for file, digest in taken.items() if file not in there or there[file].digest != digest
            ]:
                yield f"{name} no longer has {', '.join(gone)} as it was loaded."
            elif not taken and not contract.is_snapshot:
                yield f"{name} delivers only changes. Those that it no longer holds will not come again."
            elif not taken and deliveries[name] > 1:
                yield f"{name} gives only its present state, and not those of the loads in between."
