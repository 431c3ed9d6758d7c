"""The rows that a table gets of a source in one turn, as the loaders see them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from hopcat_core.base import types
from hopcat_core.base.layout import by_name
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.models.vault import KeyFields, Recipe
from hopcat_core.sources.look import PART
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.keys import Part
from hopcat_core.warehouse.sql.values import Value

HubKey = tuple[Recipe, KeyFields]
FILE_NAME = "hopcat_delivery"
"""Under `files: each`, the column in which SQL finds the name of a row's file."""


@dataclass(frozen=True)
class Changes:
    """What goes with a feed that holds only the rows which differ from those that its table last took in."""

    before: str
    """Those earlier rows, where they have changed or gone. A table with the feed's columns."""
    gone: str
    """Those of them whose key has gone."""
    gone_count: int
    new_keys: int
    """How many of the feed's rows have a key that the earlier rows lacked."""
    had: int
    """How many rows the source had then."""
    had_every_key: bool = False
    """Those were all the keys of the satellite, so a key that is new to the source is new to it too."""


@dataclass(frozen=True)
class Feed:
    contract: Contract
    table: str
    values: dict[str, Value]
    count: int = 0
    hashes: dict[HubKey, str] = field(default_factory=dict)
    """Hub keys are hashed once, for all the tables that need them."""
    unique: frozenset[str] = frozenset()
    """Fields that no two rows share and none has a NULL in; empty if none are known."""
    files: Mapping[str, int] = field(default_factory=dict)
    """Where each file is a delivery: the name and number of those that the rows are from, in order."""
    latest: str = ""
    """Where only the latest file counts: its name."""
    changes: Changes | None = None
    is_new: bool = False
    """The table has taken in none of these rows, however much they may look like rows that it has."""
    is_idle: bool = False
    """It stands for no delivery, and so says nothing of what the source lacks."""
    rejected: str = ""
    """Rows that were set aside, but are in the source: a table with the feed's fields, and no hashes."""
    deletes: str = ""
    """In a feed of operations, the condition that a row deletes its key."""
    unknown: frozenset[str] = frozenset()
    """Fields that the delivery lacks. Their values here are NULL."""

    @property
    def relation(self) -> str:
        """The feed's table with the alias `s`, which every value uses."""
        return f"{self.table} AS s"

    def value(self, name: str) -> Value:
        value = by_name(name, self.values.items())
        assert value is not None, name
        return value

    def where(self, condition: str) -> "Feed":
        """The feed with only the rows that meet a condition. `count` is then an upper bound."""
        return replace(self, table=f"(SELECT * FROM {self.relation} WHERE {condition})")

    def over(self, table: str) -> "Feed":
        """The feed over other rows with the same fields, which have no hashes."""
        return replace(self, table=table, hashes={})

    def by_file(self, values: Iterable[str]) -> str:
        """SQL that gives a row the value for its file."""
        pairs = zip(self.files.values(), values, strict=True)
        return f"CASE s.{PART} {' '.join(f'WHEN {number} THEN {value}' for number, value in pairs)} END"

    @property
    def place(self) -> str:
        """The place of a row's file among the files, from 0."""
        return self.by_file(map(str, range(len(self.files)))) if len(self.files) > 1 else "0"

    @property
    def in_last_file(self) -> str:
        return f"s.{PART} = {list(self.files.values())[-1]}" if self.files else "1 = 1"

    def part(self, name: str) -> Part:
        spelling = self.contract.hop_spelling(name)
        is_spelled = spelling.type in ("Number", "Date", "Boolean", "Integer", "BigNumber", "Timestamp")
        return Part(self.value(name), spelling.type if is_spelled else "", spelling.length or 0)

    def padded(self, engine: Engine) -> "Feed":
        """The feed with PostgreSQL's char(n) values padded, as Hop reads, hashes and stores them."""
        values = dict(self.values)
        for name in self.contract.layout.names:
            if (value := values.get(name)) and (length := self.contract.hop_spelling(name).padded_to):
                spaces = f"substr({engine.literal(' ' * length)}, length({value.sql}) + 1)"
                values[name] = value._replace(sql=engine.concat(value.sql, spaces))
        return replace(self, values=values)

    def hash(self, engine: Engine, recipe: Recipe, key: KeyFields) -> str:
        """A hub's key. As in SQL, a foreign key with any NULL part points at nothing."""
        if staged := self.hashes.get((recipe, key)):
            return staged
        hash_ = keys.hash_key(engine, recipe, self.parts(engine, recipe, key))
        names = {name.casefold() for column in key for name in column}
        if recipe.style == "hop" or names not in self._compound_references:
            return hash_
        whole = " AND ".join(f"{self.value(name).sql} IS NOT NULL" for column in key for name in column)
        return f"CASE WHEN {whole} THEN {hash_} END"

    @cached_property
    def _compound_references(self) -> list[set[str]]:
        """The fields of each foreign key that has several, in lower case."""
        references = (key.columns for key in self.contract.layout.foreign_keys if len(key.columns) > 1)
        return [{name.casefold() for name in columns} for columns in references]

    def stored_key(self, engine: Engine, recipe: Recipe, key: KeyFields) -> list[Value]:
        """A value for each column of a hub's key."""
        return [
            column[0].value
            if len(column) == 1
            else Value(keys.composed(engine, recipe, column), types.TEXT, self.contract.name)
            for column in keys.key_columns(engine, recipe, key, self.part)
        ]

    def parts(self, engine: Engine, recipe: Recipe, key: KeyFields) -> list[Part]:
        """What is hashed for a hub's key."""
        columns = keys.key_columns(engine, recipe, key, self.part)
        if recipe.composed:
            stored = zip(columns, self.stored_key(engine, recipe, key), strict=True)
            return [column[0] if len(column) == 1 else Part(value) for column, value in stored]
        return [part for column in columns for part in column]

    def is_unique(self, recipe: Recipe, hashed: tuple[str, ...], plain: tuple[str, ...] = ()) -> bool:
        """Whether no two rows agree on both the hash of `hashed` and the values of `plain`."""
        names = {name.casefold() for name in hashed + plain}
        unique = {name.casefold() for name in self.unique}
        for reference in self._compound_references:
            if reference <= names and not reference <= unique:  # one NULL part hides the others
                names -= reference
        return (
            bool(unique)
            and unique <= names
            and keys.keeps_apart(recipe, [self.part(name) for name in hashed])
        )

    def record_source(self, engine: Engine) -> Value:
        contract = self.contract
        if contract.indicator_field:
            return self.value(contract.indicator_field)
        name = contract.indicator or contract.name
        label = f"The source indicator of {contract.name}"
        return Value(engine.literal(name), DataType("text", len(name)), label)
