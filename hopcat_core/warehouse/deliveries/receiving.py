"""Takes one look at each source, and stores what changed as a delivery.

A delivery commits with the position that the next look goes on from, before any table is written. So wherever
a wave is killed, a change is either in the inbox or still to be read, and never both.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec import structs

from hopcat_core.base.errors import BadValue, HopcatError, ProjectError, SourceError
from hopcat_core.base.layout import Layout
from hopcat_core.base.text import counted
from hopcat_core.ops.erasures import ErasedKey
from hopcat_core.ops.loads import SourceRead
from hopcat_core.sources import database
from hopcat_core.sources.look import FAULT
from hopcat_core.warehouse.deliveries import parts, upkeep
from hopcat_core.warehouse.deliveries.copies import LIVE, OUTSIDE, CopyRows
from hopcat_core.warehouse.deliveries.inbox import Moved, Source, Staged
from hopcat_core.warehouse.deliveries.merging import Change, Merge, is_unique, written
from hopcat_core.warehouse.deliveries.new_copy import NewCopy
from hopcat_core.warehouse.deliveries.reading import Arrival, Known, fits, look_at
from hopcat_core.warehouse.deliveries.rejects import keep_rejected, unmended_keys
from hopcat_core.warehouse.deliveries.request import Request, request_for
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.journal.entries import Entry, Received
from hopcat_core.warehouse.journal.inbox import CAME, WENT, Copy, Delivery
from hopcat_core.warehouse.journal.keeper import Keeper
from hopcat_core.warehouse.journal.writer import Writer
from hopcat_core.warehouse.options import Clock, UpdateOptions, confirmed_sources, in_utc


@dataclass(frozen=True)
class Wishes:
    """What the gate, the quality rules and history add to the requests. Sources go by contract key."""

    drifted: Collection[str] = ()
    """The sources whose drift holds a table."""
    also: Callable[[str], Collection[str]] = lambda key: ()
    """The fields that a source's rules measure."""
    erased: Sequence[ErasedKey] = ()
    """The erasures that history has, which a warehouse that was built anew lacks."""


@dataclass
class _Looked:
    source: Source
    request: Request
    arrival: Arrival
    change: Change | None
    """None where its rows are to be a copy of their own."""
    copy: Copy
    whole: Staged | None = None
    why: str = ""


class Receiver:
    """Reads the sources of one warehouse, and stores their deliveries.

    Without a `keeper` nothing is stored: each source is read whole, and only staged.
    """

    def __init__(
        self, stage: Stage, options: UpdateOptions, clock: Clock, keeper: Keeper | None, wishes: Wishes
    ) -> None:
        self.stage, self.engine, self.session = stage, stage.engine, stage.session
        self.options, self.clock, self.keeper, self.wishes = options, clock, keeper, wishes
        self.reads: dict[str, SourceRead] = {}
        """By contract key."""

    def receive(self, wanted: Sequence[Source], live: Mapping[str, Layout]) -> None:
        """A source that cannot be read gets an `error`, which fails only the tables that read it."""
        looks = []
        self.stage.erased.restore(self.wishes.erased if self.keeper else ())
        database.expect(self.session, [source.contract for source in wanted])
        with self.engine.transaction(snapshot=True):
            for source in wanted:
                try:
                    looks.append(self._look(source, live.get(source.contract.key)))
                except ProjectError:
                    raise
                except HopcatError as error:
                    source.error = error
        for looked in looks:
            try:
                self._store(looked)
            except HopcatError as error:
                looked.source.error = error

    # Looking

    def _look(self, source: Source, live: Layout | None) -> _Looked:
        upkeep.forget_lost(source)
        upkeep.refuse_overflow(source)
        key = source.contract.key
        request = request_for(
            self.stage.layouts, source.contract, source.readers, live,
            drifted=key in self.wishes.drifted, also=self.wishes.also(key),
            blanks=self.stage.erased.in_source(source.contract),
        )  # fmt: skip
        self.stage.erased.refuse_fields(source.contract, request.names)
        while True:
            try:
                return self._look_as(source, request)
            except BadValue as error:  # it fails only the tables that read its field
                if (further := request.despite(error)) is None:
                    raise
                request = further

    def _known(self, source: Source, request: Request) -> tuple[Known | None, str]:
        """The copy that a look can be compared with, or else why there is none."""
        latest = source.inbox.latest
        if latest is None or self.keeper is None:
            return None, "there is no earlier look"
        copy = source.rows(latest)
        if copy.copy.request != request.signature:
            is_reshaped = copy.copy.expressions != request.expressions
            return (
                None,
                "a derived field or its row filter changed" if is_reshaped else "other fields are read",
            )
        return Known(self.engine, copy, latest, source.inbox.position), ""

    def _look_as(self, source: Source, request: Request) -> _Looked:
        if not request.names:
            raise SourceError(f"{source.contract.name} has none of the fields that its tables read.")
        known, why = self._known(source, request)
        goes_on = (
            known if known and known.position and not (self.options.full_read or source.is_doubted) else None
        )
        new = NewCopy(self.stage, source, request)
        arrival = look_at(
            self.engine, self.session, request, goes_on, None if source.inbox.latest else new.shape
        )
        if known and source.is_doubted:
            why = "something else has written to the warehouse"
        why = "it was asked for" if self.options.full_read else why or arrival.why
        if known and fits(arrival, known.copy) and (change := Merge(self.engine, arrival, known).change()):
            return _Looked(source, request, arrival, change, known.copy.copy, why=why)
        whole = new.staged(arrival)
        if FAULT not in arrival.marks:  # or its rejected rows are still to be kept
            self._release(arrival)
        return _Looked(source, request, arrival, None, new.copy, whole, why)

    def _release(self, arrival: Arrival) -> None:
        if arrival.ingested:
            self.engine.release(arrival.ingested)

    # Storing

    def _store(self, looked: _Looked) -> None:
        source, arrival, change, inbox = looked.source, looked.arrival, looked.change, looked.source.inbox
        source.was_read = True
        count = looked.whole.count if looked.whole else arrival.count
        if count is None:  # read in place, and compared
            assert inbox.latest and change
            count = inbox.latest.rows + change.came - change.ended
        self.reads[source.contract.key] = read = SourceRead(
            source.contract.name, arrival.method, looked.why, count
        )
        is_news = not change or change.exists or parts.have_changed(source, arrival.files)
        rejected = self._count_rejected(looked)
        if self.keeper is None:
            assert looked.whole
            source.unkept[looked.copy.table] = looked.whole.table
            self._add(looked)
        elif is_news or rejected or inbox.rejected or source.is_doubted or self._goes_on_elsewhere(looked):
            before = structs.replace(inbox, deliveries=list(inbox.deliveries), copies=list(inbox.copies))
            try:
                upkeep.save(
                    self.keeper,
                    source,
                    lambda writer, entry: self._write(looked, writer, entry, is_news, rejected),
                )
            except HopcatError:
                source.inbox = before
                source.staged.clear()
                source.moved = None
                raise
        if change or FAULT in looked.copy.marks:
            self._release(arrival)
        if change:
            read.rows_changed = change.changed
            if change.missed:
                source.notes.append(
                    f"Its reconciliation found {counted(change.missed, 'change')} that the cursor missed."
                )
        elif looked.whole:
            read.rows_changed = looked.whole.count
        read.has_news, read.rows_rejected = is_news, source.inbox.rejected
        if not source.waiting and source.contract.key in confirmed_sources(self.stage.models, self.options):
            source.notes.append("It has no new or waiting delivery to confirm.")
        source.notes += arrival.notes

    def _goes_on_elsewhere(self, looked: _Looked) -> bool:
        """Row versions that found nothing keep their position: the next look is the same from there."""
        is_quiet = looked.arrival.method == "row versions" and looked.arrival.count == 0
        return looked.arrival.position != looked.source.inbox.position and not is_quiet

    def _write(self, looked: _Looked, writer: Writer, entry: Entry, is_news: bool, rejected: int) -> None:
        source, engine, copy = looked.source, self.engine, looked.copy
        source.inbox.position = looked.arrival.position
        rows = CopyRows(copy, engine.table("", copy.table))
        if rejected and looked.arrival.rows:
            keep_rejected(writer, source.contract, rows, looked.arrival.rows, self.clock)
        if looked.arrival.rows:
            source.inbox.unmended = unmended_keys(source, rows, looked.arrival)
        if is_news:
            self._deliver(looked, writer, entry, rows)
        if looked.arrival.rows or is_news:
            latest = source.inbox.latest
            in_copy = f"{rows.where(LIVE)} AS r WHERE {rows.is_rejected}"
            kept = engine.count(in_copy) if latest and latest.has_rejects else 0
            source.inbox.rejected = max(rejected, kept, len(source.inbox.unmended))

    def _count_rejected(self, looked: _Looked) -> int:
        """Among the rows read. A known row that turns bad keeps its values in the copy, so it is no news."""
        if not (looked.arrival.rows and FAULT in looked.copy.marks):
            return 0
        return self.engine.count(f"{looked.arrival.rows} AS r WHERE {FAULT} IS NOT NULL")

    def _deliver(self, looked: _Looked, writer: Writer, entry: Entry, rows: CopyRows) -> None:
        source, engine, copy = looked.source, self.engine, looked.copy
        assert self.keeper
        upkeep.prune(source, self.keeper.load.load_id)
        earlier, number = source.inbox.latest, source.next_number
        if looked.change:
            written(engine, rows, looked.change, number)
            if looked.change.key and earlier:
                source.moved = Moved((earlier.number, number), looked.change.comes, looked.change.ends)
        else:
            assert looked.whole
            staged = engine.keep(looked.whole.table, copy.table, [*rows.columns, CAME, WENT])
            looked.whole = Staged(staged, looked.whole.count, looked.whole.hashes, is_spare=False)
        delivery = self._add(looked)
        entry.writes.append(Received(("", copy.table), number, is_first=not looked.change))
        entry.sources = [source.contract.name]
        had = (earlier and earlier.parts) or {}
        if looked.arrival.files:
            entry.files = {
                name: part.digest for name, part in (delivery.parts or {}).items() if had.get(name) != part
            }

    def _add(self, looked: _Looked) -> Delivery:
        source, inbox, change = looked.source, looked.source.inbox, looked.change
        earlier, moment = inbox.latest, self.clock.moment
        delivery = Delivery(
            source.next_number, os.urandom(8).hex(), moment, looked.copy.table,
            [table.id for table in source.readers], faults=looked.request.faults,
            is_backdated=bool(earlier and in_utc(moment) <= in_utc(earlier.moment)),
        )  # fmt: skip
        if looked.whole:
            inbox.copies.append(looked.copy)
            delivery.rows = looked.whole.count
        elif change and earlier:
            delivery.rows, delivery.changed = earlier.rows + change.came - change.ended, change.changed
        copy = source.rows(delivery)
        live = looked.whole.table if looked.whole else copy.where(LIVE)
        parts.describe(source, delivery, looked.arrival.files, live)
        if FAULT in copy.copy.marks:
            delivery.has_rejects = bool(
                self.engine.first(f"SELECT 1 FROM {live} AS r WHERE {copy.is_rejected}")
            )
        if OUTSIDE in copy.copy.marks:
            delivery.outside = self.engine.count(f"{live} AS r WHERE {OUTSIDE}")
        self._prove_keys(looked, delivery, copy, live)
        if looked.whole and not (delivery.has_rejects or delivery.outside):
            source.staged["whole", delivery.number] = looked.whole
        inbox.deliveries.append(delivery)
        return delivery

    def _prove_keys(self, looked: _Looked, delivery: Delivery, copy: CopyRows, live: str) -> None:
        """Uniqueness is never taken from the contract's word."""
        request, earlier = looked.request, looked.source.inbox.latest
        if looked.arrival.files and delivery.parts is not None:  # each file has the keys again
            return
        proven = {looked.arrival.key}
        if looked.change and earlier and (looked.change.key or not looked.change.exists):
            proven.add(frozenset(earlier.key))

        def holds(fields: frozenset[str]) -> bool:
            if (
                fields
                and fields not in proven
                and is_unique(self.engine, live, list(map(copy.column, fields)))
            ):
                proven.add(fields)
            return bool(fields) and fields in proven

        declared = frozenset(request.contract.layout.primary_key)
        declared = declared if declared <= set(request.names) else frozenset()
        key = looked.arrival.key or next(filter(holds, (declared, request.identity)), frozenset())
        narrower = request.identity and not (key and key <= request.identity) and holds(request.identity)
        delivery.key, delivery.unique = sorted(key), sorted(request.identity if narrower else key)

    # Afterwards

    def finish(self, wanted: Sequence[Source]) -> list[SourceRead]:
        """Once the tables have loaded. What fails here is done by the next wave."""
        for source in wanted:
            if self.keeper:
                with suppress(HopcatError):
                    upkeep.tidy(self.keeper, source)
            read = self.reads.setdefault(source.contract.key, SourceRead(source.contract.name, "not read"))
            read.why = str(source.error) if source.error else read.why
            read.rows_rejected = source.inbox.rejected
            if waiting := source.waiting:
                read.waiting, read.waiting_since = len(waiting), waiting[0].moment.isoformat()
            read.message = " ".join(dict.fromkeys(source.notes))
        return [self.reads[source.contract.key] for source in wanted]
