"""A source's staged rows, as the loaders see them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from hopcat_core.base import types
from hopcat_core.base.layout import by_name
from hopcat_core.base.sql import literal
from hopcat_core.base.types import DataType
from hopcat_core.catalog import Contract
from hopcat_core.models.vault import KeyFields, Recipe
from hopcat_core.sources import DELIVERY
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.keys import Part
from hopcat_core.warehouse.sql.values import Value

HubKey = tuple[Recipe, KeyFields]


@dataclass(frozen=True)
class Feed:
    record: Contract
    table: str
    values: dict[str, Value]
    count: int = 0
    hashes: dict[HubKey, str] = field(default_factory=dict)
    """Hub keys are hashed once, for all the tables that need them."""
    unique: frozenset[str] = frozenset()
    """Fields that no two rows share and none has a NULL in; empty if none are known."""
    deliveries: dict[str, str] = field(default_factory=dict)
    """Where each file is a delivery: their names, in order, and digests."""
    latest: str = ""
    """Where only the latest file counts: its name."""
    before: str = ""
    """Where `table` holds only new and changed rows: those keys' rows as last seen."""
    extracted: bool = False

    @property
    def relation(self) -> str:
        """With the alias `s`, which every value uses."""
        return f"{self.table} AS s"

    def value(self, name: str) -> Value:
        value = by_name(name, self.values.items())
        assert value is not None, name
        return value

    def new_files(self, taken: Mapping[str, str]) -> list[str]:
        """The deliveries that are not among `taken` with the same digest."""
        return [name for name, digest in self.deliveries.items() if taken.get(name) != digest]

    def place_among(self, files: Iterable[str]) -> str:
        """The place of a row's file among these, from 0; NULL for another file."""
        places = " ".join(f"WHEN {literal(name)} THEN {i}" for i, name in enumerate(files))
        return f"CASE {self.value(DELIVERY).sql} {places} END"

    def part(self, name: str) -> Part:
        value = self.value(name)
        declared = self.record.hop_spelling(name)
        spelled = declared.type in ("Number", "Date", "Boolean", "Integer", "BigNumber", "Timestamp")
        return Part(value, declared.type if spelled else "", declared.length or 0)

    def padded(self) -> "Feed":
        """With PostgreSQL's char(n) values padded to their length, as Hop reads, hashes and stores them."""
        values = dict(self.values)
        for name in self.record.layout.names:
            if (value := values.get(name)) and (length := self.record.hop_spelling(name).padded_to):
                spaces = f"substr({literal(' ' * length)}, length({value.sql}) + 1)"
                values[name] = value._replace(sql=f"({value.sql} || {spaces})")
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
        references = (key.columns for key in self.record.layout.foreign_keys if len(key.columns) > 1)
        return [{name.casefold() for name in columns} for columns in references]

    def stored_key(self, engine: Engine, recipe: Recipe, key: KeyFields) -> list[Value]:
        """A value for each column of a hub's key."""
        return [
            self.value(column[0])
            if len(column) == 1
            else Value(
                keys.composed(engine, recipe, [self.part(name) for name in column]),
                types.TEXT,
                self.record.name,
            )
            for column in key
        ]

    def parts(self, engine: Engine, recipe: Recipe, key: KeyFields) -> list[Part]:
        """What is hashed for a hub's key."""
        if recipe.composed:
            stored = self.stored_key(engine, recipe, key)
            return [
                self.part(column[0]) if len(column) == 1 else Part(v)
                for column, v in zip(key, stored, strict=True)
            ]
        return [self.part(name) for column in key for name in column]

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

    @property
    def record_source(self) -> Value:
        if self.record.indicator_field:
            return self.value(self.record.indicator_field)
        name = self.record.indicator or self.record.name
        return Value(
            literal(name), DataType("text", len(name)), f"The source indicator of {self.record.name}"
        )
