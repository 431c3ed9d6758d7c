"""What all table kinds share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from hopcat_core.base.errors import unknown
from hopcat_core.base.types import DataType
from hopcat_core.project import WAREHOUSE

if TYPE_CHECKING:
    from hopcat_core.models.kinds.hub import Hub
    from hopcat_core.models.kinds.link import Link
    from hopcat_core.models.layout import Input, Layouts, TargetColumn
    from hopcat_core.models.modelset import ModelSet

Severity = Literal["error", "warning"]
Findings = Iterator[tuple[Severity, str]]
Meaning = Iterator[tuple[str, str]]
"""Settings by their stored name. A name may be followed by a colon and what it is about."""
BuildOf = Callable[["Table"], str]
"""Gives what changes whenever a dimension counts its keys anew."""
Layer = Literal["dv", "bv", "dm"]
LAYERS: dict[Layer, str] = {"dv": "data_vault", "bv": "business_vault", "dm": "dimensional"}
"""In load order, each with the name of its list in a group."""
OPEN_START = datetime(1900, 1, 1)
OPEN_END = datetime(9999, 12, 31, 23, 59, 59)


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where and how a model's tables are stored."""

    connection: str = WAREHOUSE
    schema: str = ""
    local_time: bool = False
    """Load dates are in the machine's time zone instead of UTC."""
    empty_is_null: bool = False
    """`''` and NULL compare as equal when looking for changes."""
    primary_keys: bool = False
    foreign_keys: bool = False
    cycle_column: str = ""
    """A column for the run's number, counted in the one-row `cycle_table`."""
    cycle_table: str = "dv_load_cycle"
    key_indexes: bool = field(default=True, repr=False)
    """Whether each table's `lookups` get an index, where the engine has any."""


@dataclass(frozen=True)
class Field:
    """A stored column and the source field that it takes."""

    name: str
    source: str
    type: DataType | None = None
    """None takes the source field's type."""
    tracked: bool = True
    """Whether a change in it makes a new satellite row."""


@dataclass(frozen=True, kw_only=True)
class Query:
    """A SELECT with its templates rendered."""

    sql: str
    written: str = field(default="", compare=False, repr=False)
    """The text as it stands in the model, where that differs."""
    dialect: str = ""
    """A sqlglot dialect; empty for that of the connection it runs on."""
    connection: str = ""
    """Where it runs, if not on the target."""
    refs: tuple["Table", ...] = ()
    """Tables that `ref()` named. The SQL may name others directly."""
    sources: tuple[tuple[str, str], ...] = ()
    """Each name in the SQL that stands for a contract's rows, with that contract."""

    @classmethod
    def of_contract(cls, name: str) -> "Query":
        return cls(sql="SELECT * FROM hopcat_source_0", sources=(("hopcat_source_0", name),))

    @property
    def is_whole_contract(self) -> bool:
        """Whether it returns one contract's rows as they are."""
        return len(self.sources) == 1 and self.sql == f"SELECT * FROM {self.sources[0][0]}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """The members from `primary_key` on are what a kind overrides to say what it is."""

    kind: ClassVar[str]
    layer: ClassVar[Layer]
    rank: ClassVar[int] = 0
    """Within a model, kinds of lower rank load first."""
    is_stored: ClassVar[bool] = True
    counts_cycles: ClassVar[bool] = True
    """Whether it gets its model's column for the number of the run."""
    records_deletions: ClassVar[bool] = False
    """Whether it gets a row for a key that a snapshot lacks, or that an operation deletes."""

    name: str
    physical_name: str = ""
    description: str = field(default="", repr=False)
    descriptions: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Columns, each with its own. Like all that is left out of the repr, these change no row."""
    grants: tuple[str, ...] = field(default=(), repr=False)
    """The roles that may read it."""
    indexes: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    target: Target = Target()
    managed: bool = True
    """False for a table that is read but never created or loaded."""
    only_new: tuple[str, ...] = ()
    """In lower case, the contracts and vault tables of which its query reads only the rows that are new to
    it."""

    @property
    def physical(self) -> str:
        return self.physical_name or self.name

    @cached_property
    def id(self) -> str:
        """Equal for two definitions of one stored table."""
        return ".".join(filter(None, (self.target.schema, self.physical))).casefold()

    @property
    def sources(self) -> tuple[str, ...]:
        """The contracts that it reads."""
        return tuple(dict.fromkeys(source for query in self.queries for _, source in query.sources))

    @property
    def parents(self) -> tuple["Table", ...]:
        """The tables that its definition points at. `ModelSet.upstream` adds those that its SQL names."""
        return tuple(ref for query in self.queries for ref in query.refs)

    @property
    def queries(self) -> tuple[Query, ...]:
        return ()

    def unknown_columns(self, names: Sequence[str]) -> Iterator[str]:
        """A message for each column that the table's indexes or descriptions name and `names` lacks."""
        asked = [(name, "indexes") for index in self.indexes for name in index]
        for name, key in (*asked, *((name, "descriptions") for name, _ in self.descriptions)):
            if name.casefold() not in map(str.casefold, names):
                yield f"Its `{key}` have an {unknown('column', name, names)}"

    @property
    def primary_key(self) -> tuple[str, ...]:
        """The columns that identify a stored row; empty where nothing promises that."""
        return ()

    @property
    def lookups(self) -> list[tuple[str, ...]]:
        """The columns by which one key's rows are looked for."""
        return []

    @property
    def describes(self) -> str:
        """The contract whose rows it stores as they are, if there is just one."""
        is_whole = len(self.queries) == 1 and self.queries[0].is_whole_contract
        return self.sources[0] if is_whole else ""

    def lay_out(self, layouts: "Layouts") -> Iterator["TargetColumn"]:
        """The table's columns, each with what it is made from. Ask `Layouts.of` for them."""
        yield from ()

    @property
    def columns_after_cycle(self) -> int:
        return 0

    @property
    def row_inputs(self) -> list["Input"]:
        """What it reads to decide its rows, without storing it."""
        return []

    @property
    def joined_on(self) -> list["Input"]:
        """Other tables' columns that it is joined on, for lineage."""
        return []

    @property
    def references(self) -> list[tuple[str, "Hub | Link"]]:
        """Each of its columns that points at a hub or link."""
        return []

    @property
    def tracks(self) -> "Table | None":
        """The table whose deletions it records."""
        return None

    @property
    def query_fields(self) -> list[str]:
        """The columns that it takes from its queries by name."""
        return []

    @property
    def mirrors(self) -> bool:
        """Whether it equals what it is made from, and so keeps nothing that has gone there."""
        return False

    @property
    def keeps_history(self) -> bool:
        """Whether its rows depend on when it was loaded, and not only on what it is made from now."""
        return False

    @property
    def recipe_of_rows(self) -> tuple[object, ...]:
        """The settings whose change builds its rows again."""
        return ()

    def faults(self, models: "ModelSet") -> Findings:
        """What the model check finds in the table itself. After an error, its columns are not worked out."""
        yield from ()

    def misfits(self, models: "ModelSet") -> Findings:
        """What the model check finds between the table and its contracts, or the tables around it."""
        yield from ()

    def meaning(self, models: "ModelSet", build_of: BuildOf) -> Meaning:
        """The settings that its stored rows depend on. A load refuses a change in them."""
        yield from ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    name: str
    path: Path
    layer: Layer
    tables: tuple[Table, ...]
    """The tables that it defines, in file order. Aliases of other tables are already resolved away."""
    description: str = ""
    catalog: str = ""
    refusals: tuple[str, ...] = ()
    """Settings that change stored data and that hopcat cannot honour. They fail the model check."""
    states_types: bool = False
    """It repeats the types of its sources' fields, so `model align` must follow a change to one."""

    def visible(self) -> Iterator[Table]:
        """The model's own tables, then those of other models that they point at."""
        yield from self.tables
        for table in self.tables:
            yield from table.parents


def repeated(names: Iterable[str]) -> list[str]:
    """Whatever their case."""
    return [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]


def named_once(*names: str) -> list[str]:
    """The names, without empty ones and repeats."""
    return list(dict.fromkeys(filter(None, names)))


def listed(names: Sequence[str]) -> str:
    """The names as the value of a setting in `Table.meaning`."""
    return ", ".join(names).casefold() or "none"
