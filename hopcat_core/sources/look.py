"""One look at a source: the rows that may have changed since the look before, and what they stand for.

The warehouse keeps a copy of each source's rows. A look says how to bring that copy up to date: within its
`scope`, its rows are all the rows that there are. It may hold rows that did not change, and never lacks
one that did.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from hopcat_core.sources.kinds import Rows

PART = "hopcat_part"
"""A BIGINT column: the number of the file or key range that a row is in."""
VERSION = "hopcat_version"
"""A BIGINT column: a checksum of the row, as the source computes it."""
FAULT = "hopcat_fault"
"""A text column: why the row is set aside, or NULL. The fields at fault are NULL in such a row."""

Method = Literal["full read", "row versions", "checksums", "cursor", "position", "files", "snapshot"]


class Copy(Protocol):
    """What the warehouse has of a source, from the look before."""

    @property
    def position(self) -> str:
        """What that look's `position` gave."""

    @property
    def rows(self) -> int:
        """How many rows the source had then."""

    @property
    def changed(self) -> int:
        """How many of its rows that look found to be new, changed or gone. 0 after a first look."""

    def differing(self, summary: Rows) -> list[int]:
        """The parts in which the copy differs from a summary, or that only one of the two has.

        The summary has a row for each part: its number, its row count, and the sum of its `VERSION`s.
        """


@dataclass(frozen=True)
class Whole:
    """The rows are all that the source has."""


@dataclass(frozen=True)
class Parts:
    """The rows are all that these parts have. A part without a row is gone."""

    numbers: tuple[int, ...]


class KeyRanges(Protocol):
    """A source's integer key in ranges of one width, each named by its first key."""

    def counts(self, starts: range) -> Rows:
        """A row for each range: its first key, and how many rows it has."""

    def keys(self, starts: Sequence[int], width: int) -> Rows:
        """The keys in the ranges that begin at `starts` and are `width` wide."""


@dataclass(frozen=True)
class Keys:
    """Each row replaces the one with its key. Others stay, unless `total` shows that some went."""

    total: int | None = None
    """How many rows the source has. None where deletions are not looked for."""
    every_key: Callable[[], Rows] | None = None
    """The key of each of those rows, read only if the copy would have another count."""
    ranges: Callable[[], KeyRanges | None] = lambda: None
    """Where a few deletions are found more cheaply than by `every_key`."""


@dataclass(frozen=True)
class Since:
    """The rows are all that have at least this value in a field. For a cursor on a source without a key."""

    field: str
    value: int | datetime


Scope = Whole | Parts | Keys | Since


class FileSeen(NamedTuple):
    part: int
    """Its `PART`, which stays the same for one name."""
    digest: str
    """The SHA-256 of its content, where each file is a delivery of its own."""
    moment: datetime | None = None
    """What its name says, where the contract's `as_of` is a pattern."""


@dataclass(frozen=True)
class Look:
    method: Method
    scope: Scope
    rows: Rows | None
    """None if there is no row to read. Its columns are those asked for, then any of `PART`, `VERSION` and
    `FAULT`. Looks that follow each other have the same columns."""
    position: Callable[[], str]
    """Where the next look goes on from. Ask once the rows have been read."""
    why: str = ""
    """The doubt that made it read everything, as a phrase: "the server was restarted"."""
    files: Mapping[str, FileSeen] = field(default_factory=dict)
    """Each file that the source has now, in name order."""
    reconciles: Since | None = None
    """For a cursor's reconciliation: what the cursor alone would have read."""
    is_keyed: bool = False
    """True where the source is known to enforce the contract's key, so that no two rows share one."""
    notes: Callable[[], Sequence[str]] = tuple
    """Sentences for the load report, such as how many values were read as NULL. Ask after the rows."""
