"""A plan as data: for each table, the steps that an update would take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.text import counted
from hopcat_core.base.types import DataType
from hopcat_core.models import Query, Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse.engines.fittings import Index
from hopcat_core.warehouse.journal.state import State


class Create(msgspec.Struct, frozen=True):
    columns: tuple[Column, ...]
    hashes: frozenset[str] = frozenset()
    """The columns that hold hash keys."""

    def __str__(self) -> str:
        return f"create it, with {counted(len(self.columns), 'column')}"


class AddColumn(msgspec.Struct, frozen=True):
    column: str
    type: DataType

    def __str__(self) -> str:
        return f"add the column {self.column} {self.type}"


class Widen(msgspec.Struct, frozen=True):
    column: str
    old: DataType
    new: DataType

    def __str__(self) -> str:
        return f"widen {self.column} from {self.old} to {self.new}"


class Convert(Widen, frozen=True):
    """A change of kind, which only `--ddl convert` asks for."""

    def __str__(self) -> str:
        return f"convert {self.column} from {self.old} to {self.new}"


class DefineView(msgspec.Struct, frozen=True):
    is_new: bool

    def __str__(self) -> str:
        return "create the view" if self.is_new else "define the view again"


class Rebuild(msgspec.Struct, frozen=True):
    """A table that mirrors its query or its satellites has another definition."""

    def __str__(self) -> str:
        return "build its rows again, since its definition has changed"


class LoadRows(msgspec.Struct, frozen=True):
    def __str__(self) -> str:
        return "load it"


class Grant(msgspec.Struct, frozen=True):
    role: str

    def __str__(self) -> str:
        return f"let {self.role} read it"


class Revoke(msgspec.Struct, frozen=True):
    role: str

    def __str__(self) -> str:
        return f"no longer let {self.role} read it"


class AddIndex(msgspec.Struct, frozen=True):
    index: Index

    def __str__(self) -> str:
        return f"index ({', '.join(self.index.names)})"


class DropIndex(msgspec.Struct, frozen=True):
    stem: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"drop the index on ({', '.join(self.columns)})"


class Comment(msgspec.Struct, frozen=True):
    texts: tuple[tuple[str, str], ...]
    """Columns, each with its comment. The table's own has no name, and an empty one takes a comment away."""

    def __str__(self) -> str:
        return f"write {counted(len(self.texts), 'comment')}"


class Skip(msgspec.Struct, frozen=True):
    cause: str
    """The name of the refused table that it is made from."""

    def __str__(self) -> str:
        return f"skip it, since it is made from {self.cause}"


class Refuse(msgspec.Struct, frozen=True):
    reason: str
    """With the way out."""

    def __str__(self) -> str:
        return f"refuse it: {self.reason}"


Ddl = Create | AddColumn | Widen
Fitting = Grant | Revoke | AddIndex | DropIndex | Comment
Step = Ddl | Fitting | DefineView | Rebuild | LoadRows | Skip | Refuse
STEP_NAMES = {
    Create: "create",
    AddColumn: "add_column",
    Widen: "widen",
    Convert: "convert",
    DefineView: "define_view",
    Rebuild: "rebuild",
    LoadRows: "load",
    Grant: "grant",
    Revoke: "revoke",
    AddIndex: "index",
    DropIndex: "drop_index",
    Comment: "comment",
    Skip: "skip",
    Refuse: "refuse",
}


@dataclass(frozen=True)
class TablePlan:
    table: Table
    steps: tuple[Step, ...]
    wanted: Sequence[TargetColumn] = ()
    """The columns that its model gives it."""
    layout: Layout | None = None
    """Its columns once the steps have run. None if it is refused or skipped."""
    is_view: bool = False
    is_empty: bool = True
    state: State = field(default_factory=State)
    """What is to be remembered of it. Its load adds to this."""
    queries: Mapping[Query, Layout] = field(default_factory=dict)
    """The columns that each of its queries returns."""
    indexes: Sequence[Index] = ()
    """All that hopcat is to keep on it. An empty table gets them after its first rows."""

    @property
    def ddl(self) -> list[Ddl]:
        return [step for step in self.steps if isinstance(step, Ddl)]

    @property
    def defines_view(self) -> bool:
        return any(isinstance(step, DefineView) for step in self.steps)

    @property
    def changes(self) -> list[Step]:
        """The steps that a reader would want to know of."""
        return [step for step in self.steps if not isinstance(step, LoadRows)]

    @property
    def obstacle(self) -> Refuse | Skip | None:
        return next((step for step in self.steps if isinstance(step, Refuse | Skip)), None)
