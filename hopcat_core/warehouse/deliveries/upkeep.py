"""What leaves an inbox: deliveries that every table has taken in, and those that are given up."""

from collections.abc import Callable

from hopcat_core.base.errors import LoadError
from hopcat_core.base.text import first_few, when
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.copies import LIVE
from hopcat_core.warehouse.deliveries.inbox import MOST_WAITING, Source
from hopcat_core.warehouse.journal.entries import Entry
from hopcat_core.warehouse.journal.inbox import WENT, Delivery
from hopcat_core.warehouse.journal.keeper import Keeper
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.journal.writer import Writer


def save(keeper: Keeper, source: Source, work: Callable[[Writer, Entry], None] | None = None) -> None:
    """Store the inbox, in one transaction with `work`. An undo gives it back as the load found it."""
    engine = source.engine

    def write(writer: Writer, entry: Entry) -> None:
        if work:
            work(writer, entry)
        if (latest := source.inbox.latest) and (source.was_read or not source.is_doubted):
            source.states.vouch(engine, engine.table("", latest.copy))
        keeper.remember(engine, engine.table("", source.name), State(inbox=source.inbox), entry)

    keeper.in_transaction(engine, source.contract.name, ("", source.name), write)


def forget_lost(source: Source) -> None:
    """A copy may have been dropped or written to, or be an unlogged table that a server's crash has
    emptied."""
    inbox = source.inbox
    for copy in list(inbox.copies):
        own = [delivery for delivery in inbox.deliveries if delivery.copy == copy.table]
        if source.exists(copy.table) and (not own or _has_its_rows(source, own[-1])):
            continue
        if lost := [when(delivery.moment) for delivery in source.waiting if delivery in own]:
            source.notes.append(
                f"Its deliveries of {first_few(lost, 3)} are lost, with the table {copy.table}."
            )
        if inbox.latest in own:
            inbox.position, copy.request = "", ""
        inbox.deliveries = [delivery for delivery in inbox.deliveries if delivery.copy != copy.table]
        if not source.exists(copy.table):
            inbox.copies.remove(copy)


def _has_its_rows(source: Source, delivery: Delivery) -> bool:
    engine, name = source.engine, source.engine.table("", delivery.copy)
    if delivery is source.inbox.latest and not source.states.get(engine, name).facts:
        source.is_doubted = True
        return engine.count(f"{name} WHERE {LIVE}") == delivery.rows
    return not delivery.rows or engine.has_rows(name)


def refuse_overflow(source: Source) -> None:
    """No change is given up unasked. The source keeps them, as far as it does."""
    if not source.contract.is_snapshot and len(waiting := source.waiting) >= MOST_WAITING:
        name = source.contract.name
        behind = [table.name for table in source.readers if waiting[0] in source.due(table)]
        raise LoadError(
            f"{MOST_WAITING:,} deliveries of {name} wait for {first_few(behind, 3)}, so no more are read "
            f"until those are loaded. To give up the oldest, add `--discard {name}`."
        )


def discard(keeper: Keeper | None, source: Source) -> None:
    """Give up the oldest delivery that waits."""
    forget_lost(source)
    if keeper:  # an undo lets the delivery wait again
        for delivery in source.waiting:
            source.inbox.copy_of(delivery).needed_by = keeper.load.load_id
    if given_up := parts.first_waiting(source):
        source.inbox.discarded = source.inbox.discarded | given_up
        source.notes.append(f"Discarded: {first_few(list(given_up), 3)}.")
    elif waiting := source.waiting:
        waiting[0].is_discarded = True
        source.notes.append(f"Its delivery of {when(waiting[0].moment)} is discarded.")
    else:
        source.notes.append("No delivery was waiting, so none is discarded.")
        return
    if keeper:
        save(keeper, source)


def prune(source: Source, load_id: str) -> None:
    """Before a delivery is added: forget those that no table needs, and note how far all tables are."""
    if len(waiting := source.waiting) >= MOST_WAITING:
        waiting[0].is_discarded = True
        source.notes.append(f"Its delivery of {when(waiting[0].moment)} is dropped, since too many wait.")
    inbox, settled = source.inbox, source.settled
    needed = [taken.number for table in source.readers if (taken := source.taken_by(table))]
    first = min((settled, *needed))
    inbox.deliveries = [delivery for delivery in inbox.deliveries if delivery.number >= first]
    if first and first > max((number for _, number in inbox.settled), default=0):
        inbox.settled = [*inbox.settled, (load_id, first)]


def tidy(keeper: Keeper, source: Source) -> None:
    """After a wave: make what waits last, and delete the rows that neither a table nor an undo can need."""
    engine, inbox, waiting = source.engine, source.inbox, source.waiting
    if inbox.latest is None:
        return
    in_use = {delivery.copy for delivery in (*waiting, inbox.latest)}
    in_use |= {taken.copy for table in source.readers if (taken := source.taken_by(table))}
    caught_up = [
        kept for kept in inbox.copies if kept.table in source.caught_up_from and kept.table not in in_use
    ]
    for copy in caught_up if keeper.is_on else ():
        copy.needed_by = keeper.load.load_id
    spent = [
        kept for kept in inbox.copies if kept.table not in in_use and kept.needed_by not in keeper.undoable
    ]
    expired = [number for load_id, number in inbox.settled if load_id not in keeper.undoable]
    fleeting = [
        kept
        for kept in inbox.copies
        if not kept.is_durable and any(delivery.copy == kept.table for delivery in waiting)
    ]
    if not (caught_up or spent or expired or fleeting):
        return

    def clear(writer: Writer, entry: Entry) -> None:
        for copy in fleeting:
            engine.make_durable(engine.table("", copy.table))
            copy.is_durable = True
        for copy in spent:
            source.states.forget(engine, engine.table("", copy.table))
            engine.drop(engine.table("", copy.table))
            inbox.copies.remove(copy)
            inbox.deliveries = [delivery for delivery in inbox.deliveries if delivery.copy != copy.table]
        for copy in inbox.copies if expired else ():
            engine.quietly(f"DELETE FROM {engine.table('', copy.table)} WHERE {WENT} <= {max(expired)}")
        inbox.settled = [pair for pair in inbox.settled if pair[0] in keeper.undoable]

    source.caught_up_from = set()
    save(keeper, source, clear)
