"""A table's columns as a loader works with them."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy

from hopcat_core.base.layout import Column
from hopcat_core.base.types import DataType
from hopcat_core.models import Table
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import Value


class Working:
    """Some of a table's columns under working names (k0, k1, …), which no user's name can clash with.

    An argument named `form` spells a working name in SQL, as `"n.{}"` or `"lag({}) OVER (…)"` do.
    """

    def __init__(self, load: Load[Table], prefix: str, names: Iterable[str]) -> None:
        self.load, self.names = load, numbered(prefix, names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __str__(self) -> str:
        return ", ".join(self.names)

    def only(self, keep: Iterable[object]) -> "Working":
        """The columns for which `keep` has a true value at the same place."""
        some = copy(self)
        some.names = dict(pair for pair, kept in zip(self.names.items(), keep, strict=True) if kept)
        return some

    def type(self, alias: str) -> DataType:
        return self.load.stored(self.names[alias]).type

    def of(self, table: str) -> str:
        """The working names under a table's alias: `n.k0, n.k1`."""
        return ", ".join(f"{table}.{alias}" for alias in self)

    def each(self, form: str = "{}") -> dict[str, str]:
        """Each column spelled in `form`, by working name: `"n.{}"` gives `{"k0": "n.k0", …}`."""
        return {alias: form.format(alias) for alias in self}

    def put(self, values: Iterable[Value]) -> dict[str, str]:
        """One value for each column, converted as that column stores it, by working name."""
        pairs = zip(self.names.items(), values, strict=True)
        return {alias: self.load.put(name, value) for (alias, name), value in pairs}

    def stored(self) -> dict[str, str]:
        """The quoted name of each column in the table, by working name."""
        return {alias: self.load.column(name) for alias, name in self.names.items()}

    def columns(self) -> dict[str, Column]:
        return {alias: self.load.stored(name) for alias, name in self.names.items()}

    def row(self, form: str = "{}") -> dict[str, str]:
        """Each column spelled in `form`, by column name, for `Load.select`."""
        return {name: form.format(alias) for alias, name in self.names.items()}

    def values(self, form: str = "{}") -> list[Value]:
        return [Value(form.format(alias), self.type(alias)) for alias in self]

    def _comparable(self, value: Value) -> str:
        blank_is_null = self.load.table.target.empty_is_null and value.type.kind == "text"
        return f"nullif({value.sql}, '')" if blank_is_null else value.sql

    def grouping(self, form: str = "{}") -> list[str]:
        """The terms that group and sort rows by these columns."""
        return [self.load.engine.sortable(self._comparable(value), value.type) for value in self.values(form)]

    def same(self, a: str, b: str) -> str:
        """The condition that two forms agree. NULL equals NULL."""
        pairs = zip(self.values(a), self.values(b), strict=True)
        agreements = (
            f"{self._comparable(left)} IS NOT DISTINCT FROM {self._comparable(right)}"
            for left, right in pairs
        )
        return " AND ".join(agreements) or self.load.engine.true

    def join(self, a: str, b: str) -> str:
        """Like `same` for two tables, where the first column is never NULL."""
        first, *rest = self
        others = self.only([False, *rest]).same(f"{a}.{{}}", f"{b}.{{}}")
        return f"{a}.{first} = {b}.{first} AND {others}" if rest else f"{a}.{first} = {b}.{first}"

    def match(self, a: str, b: str) -> str:
        """Like `join`, where any column may be NULL."""
        return " AND ".join(
            self.load.engine.match(f"{a}.{alias}", f"{b}.{alias}", self.type(alias)) for alias in self
        )


def backfill(load: Load[Table], values: Mapping[str, str], joins: str = "", of: str = "") -> None:
    """Give each stored row `o` these values. `of` is a copy of the table with more columns to join on."""
    row = {
        load.engine.quote(name): values.get(name, load.engine.quote("o", name)) for name in load.layout.names
    }
    rows, _ = load.engine.scratch(f"SELECT {aliased(row)} FROM {of or load.name} AS o {joins}")
    load.writer.replace(load.site, load.layout.names, rows)
