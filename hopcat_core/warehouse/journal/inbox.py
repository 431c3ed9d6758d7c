"""The stored form of what has come in from one source, for one group. `deliveries/` works with it."""

from datetime import datetime

import msgspec

from hopcat_core.base.types import DataType

CAME, WENT = "hopcat_came", "hopcat_went"
"""The columns of a copy with the numbers of the deliveries in which a row came and went."""


class KeptField(msgspec.Struct, array_like=True):
    """A column of a copy."""

    name: str
    """Its field in the contract of that day."""
    source_name: str
    asked: DataType
    """The type that it was read as."""
    type: DataType
    """The type of its values in the warehouse."""


class Copy(msgspec.Struct, omit_defaults=True):
    """A table with a source's rows in one layout; see `deliveries/copies.py`."""

    table: str
    """Its bare name."""
    fields: list[KeptField]
    marks: list[str] = []
    """The further columns that the source gave its rows; see `sources/look.py`."""
    request: str = ""
    """A signature of what the source was asked for. Another request starts another copy."""
    expressions: str = ""
    """A signature of the derived fields and the row filter that its rows were made with, if any."""
    formulas: dict[str, str] = {}
    """The SQL of each of its derived fields; see `plan/derived_keys.py`."""
    is_durable: bool = False
    """Whether it outlasts a crash of its server. That is seen to once a delivery waits in it."""
    needed_by: str = ""
    """The latest load that caught up on its deliveries, or discarded one. Its undo needs the copy."""


class Part(msgspec.Struct, array_like=True):
    """A file, or a value of the `as_of` field, that is a delivery of its own."""

    number: int
    digest: str
    moment: datetime | None = None


class Delivery(msgspec.Struct, omit_defaults=True):
    """A look at the source that found a change."""

    number: int
    id: str
    """Unlike the number, it is not given out again after an undo."""
    moment: datetime
    """The load date of its wave."""
    copy: str
    readers: list[str]
    """The ids of the tables that it waits for, until their state says that they have taken it in."""
    rows: int = 0
    """How many rows the source had."""
    outside: int = 0
    """How many of them were outside the contract's filter."""
    changed: int = 0
    """How many of them were new, changed or gone."""
    key: list[str] = []
    """The fields by which its rows were told from the earlier ones; empty if nothing tells them apart."""
    unique: list[str] = []
    """Fields that no two rows share, and none has a NULL in."""
    parts: dict[str, Part] | None = None
    """All that the source had, in order. None unless the source comes in parts."""
    latest_file: str = ""
    """Where only the latest file counts: its name."""
    has_rejects: bool = False
    faults: dict[str, str] = {}
    """For each field with a bad value, the error. Such a field is kept as text, where it can be kept."""
    unfit: str = ""
    """The blocking quality rule that it broke."""
    is_backdated: bool = False
    """Its moment is not after that of the delivery before, so a table that catches up cannot use it."""
    is_discarded: bool = False

    @property
    def inside(self) -> int:
        """How many rows the source had, as its tables see it."""
        return self.rows - self.outside


class Inbox(msgspec.Struct, omit_defaults=True):
    deliveries: list[Delivery] = []
    """Oldest first: the last that every table has taken in, and all after it."""
    copies: list[Copy] = []
    position: str = ""
    """Where the next look goes on from."""
    rejected: int = 0
    """How many rows were set aside after the last look that read any."""
    unmended: list[str] = []
    """Under a cursor, a digest of each key whose last row was set aside. That row is not read again."""
    settled: list[tuple[str, int]] = []
    """Loads, each with the last delivery that every table had taken in when it began. Once that load cannot
    be undone, the rows that had ended by then can go."""
    discarded: dict[str, str] = {}
    """Name and digest of the parts that no table is to take in."""

    @property
    def latest(self) -> Delivery | None:
        return self.deliveries[-1] if self.deliveries else None

    def delivery(self, number: int) -> Delivery | None:
        return next((delivery for delivery in self.deliveries if delivery.number == number), None)

    def copy_of(self, delivery: Delivery) -> Copy:
        return next(copy for copy in self.copies if copy.table == delivery.copy)
