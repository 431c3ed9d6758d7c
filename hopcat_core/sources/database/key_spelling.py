"""Reads a foreign key in its parent's spelling, so that a key which the source takes for one thing is one.

    customer.id    orders.customer_id    read as
    abc            ABC                   abc
    é              E                     é
    (no parent)    xyz                   xyz

The source decides what matches, with its own collation. A parent's key that is itself a foreign key is
followed in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from hopcat_core.base.layout import Column, ForeignKey
from hopcat_core.sources.database.session import Database, Name, Reference, Table

_Step = tuple[Name, str]


@dataclass
class Speller:
    """Writes the select list of one statement."""

    database: Database
    find: Callable[[Name], tuple[Name, Table | None]]
    """Gives a table's real name and its description."""
    parents: dict[Name, Table] = field(default_factory=dict)
    """The tables that the expressions so far look into."""

    def column(self, name: Name, table: Table, column: Column, alias: str) -> str | None:
        """SQL for a column of the table under `alias`. None where it has only one spelling."""
        return self._lookup(name, table, column, alias, ())

    def _lookup(
        self, name: Name, table: Table, column: Column, alias: str, path: tuple[_Step, ...]
    ) -> str | None:
        database, lookups = self.database, []
        path = (*path, (name, column.name))
        for key in table.foreign_keys:
            if column.name not in key.columns or not database.may_be_respelled(column):
                continue
            parent_name, parent = self.find((key.parent_schema or name[0], key.parent_table))
            if parent is None or (targets := _targets(key, parent)) is None:
                continue  # this login cannot read the parent
            target = targets[key.columns.index(column.name)]
            if (parent_name, target.name) in path or not all(map(table.column, key.columns)):
                continue
            inner = database.quote(f"hopcat_parent_{len(path)}")
            further = self._lookup(parent_name, parent, target, inner, path)
            if further or database.is_loose(Reference(name, key, column, parent_name, target)):
                self.parents[parent_name] = parent
                condition = " AND ".join(
                    database.key_match(
                        name,
                        key,
                        own,
                        f"{inner}.{database.quote(found.name)}",
                        f"{alias}.{database.quote(own)}",
                    )
                    for found, own in zip(targets, key.columns, strict=True)
                )
                value = further or database.key_value(f"{inner}.{database.quote(target.name)}")
                lookups.append(
                    f"(SELECT {value} FROM {database.relation(parent_name, parent)} {inner} "
                    f"WHERE {condition}{database.first_match})"
                )
        own_value = database.key_value(f"{alias}.{database.quote(column.name)}")
        return f"coalesce({', '.join(lookups)}, {own_value})" if lookups else None


def _targets(key: ForeignKey, parent: Table) -> list[Column] | None:
    found = list(map(parent.column, key.parent_columns))
    return [column for column in found if column] if all(found) else None
