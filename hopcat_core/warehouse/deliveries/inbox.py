"""One source's inbox during a wave: its deliveries, and which of them each table has yet to take in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hopcat_core.base.errors import HopcatError
from hopcat_core.catalog import Contract
from hopcat_core.models import Table
from hopcat_core.warehouse.deliveries.copies import CopyRows, inbox_name
from hopcat_core.warehouse.deliveries.feed import HubKey
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.inbox import Delivery, Inbox
from hopcat_core.warehouse.journal.state import States
from hopcat_core.warehouse.plan.ddl import name_of

MOST_WAITING = 1000
"""Past so many deliveries, a snapshot's oldest is dropped, and a source of changes is not read."""


@dataclass(frozen=True)
class Staged:
    """Some of a copy's rows in a table of their own, with the hash keys that the vault needs."""

    table: str
    count: int
    hashes: dict[HubKey, str]
    """The column of each."""
    is_spare: bool = True
    """Off where the table is the copy itself."""


@dataclass(frozen=True)
class Moved:
    """The rows that came and went between two deliveries, as staged tables. Each is empty text if none
    did."""

    span: tuple[int, int]
    came: str
    went: str


@dataclass(eq=False)
class Source:
    """`readers` are all the group's tables in this warehouse that read it, whether or not they load now."""

    engine: Engine
    states: States
    group: str
    contract: Contract
    readers: Sequence[Table]
    exists: Callable[[str], bool]
    """Whether the warehouse has a table of that bare name."""
    inbox: Inbox = field(init=False)
    was_read: bool = False
    is_doubted: bool = False
    """Something else may have written to its copy, so all rows are read, and every table gets them all."""
    error: HopcatError | None = None
    """Why this wave could not look at it."""
    notes: list[str] = field(default_factory=list)
    staged: dict[tuple[object, ...], Staged] = field(default_factory=dict)
    """By what the rows are: `("whole", delivery)` and the like."""
    moved: Moved | None = None
    """By this wave's look, which spares the tables a search of the copy."""
    unique_in: dict[str, bool] = field(default_factory=dict)
    """What has been found out about staged rows, for the next table that asks."""
    unkept: dict[str, str] = field(default_factory=dict)
    """The relation of each copy that was only staged, since nothing may be written."""

    def __post_init__(self) -> None:
        self.name = inbox_name(self.group, self.contract.key)
        self.inbox = self.states.get(self.engine, self.engine.table("", self.name)).inbox or Inbox()
        self._taken = {
            table.id: self.states.peek(name_of(self.engine, table)).taken.get(self.name, 0)
            for table in self.readers
        }
        self.caught_up_from = {delivery.copy for delivery in self.waiting}
        """The copies that a catch-up reads, and would read again after an undo: those in which deliveries
        were waiting when the wave began, and those that a table stood on at an earlier moment."""

    @property
    def next_number(self) -> int:
        return (
            max((*self._taken.values(), *(delivery.number for delivery in self.inbox.deliveries)), default=0)
            + 1
        )

    def rows(self, delivery: Delivery) -> CopyRows:
        copy = self.inbox.copy_of(delivery)
        return CopyRows(copy, self.unkept.get(copy.table) or self.engine.table("", copy.table))

    def taken_by(self, table: Table) -> Delivery | None:
        """The last delivery that the table took in, if the inbox still has it."""
        return self.inbox.delivery(self._taken[table.id])

    def note_taken(self, table: Table, number: int) -> None:
        self._taken[table.id] = max(number, self._taken[table.id])

    def due(self, table: Table) -> list[Delivery]:
        """The deliveries that wait for the table, oldest first."""
        return [
            delivery
            for delivery in self.inbox.deliveries
            if delivery.number > self._taken[table.id] and table.id in delivery.readers
            if not delivery.is_discarded
        ]

    @property
    def waiting(self) -> list[Delivery]:
        """The deliveries that wait for any table, oldest first."""
        numbers = {delivery.number for table in self.readers for delivery in self.due(table)}
        return [delivery for delivery in self.inbox.deliveries if delivery.number in numbers]

    @property
    def settled(self) -> int:
        """The number of the last delivery before those that wait."""
        if waiting := self.waiting:
            earlier = (
                delivery.number for delivery in self.inbox.deliveries if delivery.number < waiting[0].number
            )
            return max(earlier, default=0)
        return self.inbox.latest.number if self.inbox.latest else 0
