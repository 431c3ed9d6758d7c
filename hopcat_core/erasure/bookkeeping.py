"""Keeps what hopcat remembers of a warehouse true through an erasure, so that the next load finds no news."""

from collections.abc import Callable, Iterable

from hopcat_core.warehouse.deliveries.erased import Finder
from hopcat_core.warehouse.deliveries.parts import digests_by_moment
from hopcat_core.warehouse.journal.entries import Journal, has_journal
from hopcat_core.warehouse.journal.state import State, copied


class Bookkeeping:
    """Make it before any row changes."""

    def __init__(self, finder: Finder, changing: Iterable[str]) -> None:
        """`changing` are the SQL names of the tables that may change."""
        self.finder, self.engine, self.states = finder, finder.engine, finder.states
        self._changing = set(changing)
        self._trusted = {name for name in self.states.names() if self.states.get(self.engine, name).facts}
        self._digests = self._part_digests()

    def _part_digests(self) -> dict[tuple[str, int, str], str]:
        """A part that `as_of` dates is known by a checksum of its rows, which the erasure changes."""
        found: dict[tuple[str, int, str], str] = {}
        contracts = self.finder.marks.contracts.values()
        for contract in (known for known in contracts if known.deliveries.as_of_field):
            for inbox in self.finder.inboxes(contract):
                for delivery in (stored for stored in inbox.deliveries if stored.parts):
                    if self.engine.table("", delivery.copy) in self._changing:
                        digests = digests_by_moment(self.engine, contract, inbox, delivery)
                        found |= {
                            (delivery.copy, delivery.number, name): own for name, own in digests.items()
                        }
        return found

    def rewrite(self, without_values: Callable[[str], str], stale: Iterable[str]) -> None:
        """Rewrite the stored states, in the erasure's transaction.

        The `stale` tables are compared in full by their next load.
        """
        after = self._part_digests()
        digests = {before: after.get(part, before) for part, before in self._digests.items()}

        def rewritten(state: State) -> State:
            state = copied(state)
            state.deliveries = {name: digests.get(own, own) for name, own in state.deliveries.items()}
            if inbox := state.inbox:
                inbox.discarded = {name: digests.get(own, own) for name, own in inbox.discarded.items()}
                for delivery in inbox.deliveries:
                    delivery.faults = {name: without_values(error) for name, error in delivery.faults.items()}
                    for part in (delivery.parts or {}).values():
                        part.digest = digests.get(part.digest, part.digest)
            return state

        self._trusted -= set(stale)
        for name in self.states.names():
            state = rewritten(before := self.states.peek(name))
            if name in self._changing and name not in self._trusted:
                state.facts = None
            if state != before:
                state.facts = state.facts if name in self._trusted else None
                self.states.put(self.engine, name, state)
        if has_journal(self.engine):
            Journal(self.engine).rewrite_states(rewritten)

    def vouch(self) -> None:
        """Once the tables are purged: it was hopcat that wrote them."""
        with self.engine.transaction():
            for name in sorted(self._trusted & self._changing):
                self.states.put(self.engine, name, self.states.peek(name))
