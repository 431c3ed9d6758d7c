"""A source's rows in the warehouse, each with the deliveries in which it came and went.

    id  city    came  went        after delivery 2:  1 Rome, 2 Bern
    1   Oslo    1     2           its changes:       1 Rome (was Oslo)
    2   Bern    1     3
    1   Rome    2                 after delivery 3:  1 Rome

So one table gives the whole source as of any delivery, and the changes between any two. Ended rows go once
no table waits for them and no load that could be undone needs them.
"""

from dataclasses import dataclass

from hopcat_core.base.layout import Column, by_name
from hopcat_core.base.signature import signature
from hopcat_core.sources.look import FAULT
from hopcat_core.warehouse.journal.inbox import CAME, WENT, Copy, KeptField
from hopcat_core.warehouse.sql.values import Value

LIVE = f"{WENT} IS NULL"
OUTSIDE = "hopcat_outside"
"""A boolean mark: the row is outside its contract's filter; see `shaping.py`."""


@dataclass(frozen=True)
class CopyRows:
    """A copy, for writing SQL. Its fields are the columns c0, c1, …"""

    copy: Copy
    name: str
    """Its SQL name."""

    @property
    def fields(self) -> dict[str, KeptField]:
        return {f"c{place}": field for place, field in enumerate(self.copy.fields)}

    @property
    def columns(self) -> list[str]:
        """The columns of the copy's fields and marks."""
        return [*self.fields, *self.copy.marks]

    def column(self, field: str) -> str:
        """The column of one of its own fields."""
        return next(column for column, kept in self.fields.items() if kept.name == field)

    def column_for(self, field: Column) -> str | None:
        """The column with the values of a contract's field, which may have been renamed in the source
        since."""
        kept = self.fields.items()
        return by_name(field.physical, ((own.source_name, column) for column, own in kept)) or by_name(
            field.name, ((own.name, column) for column, own in kept)
        )

    def value(self, column: str, label: str = "") -> Value:
        return Value(f"s.{column}", self.fields[column].type, label)

    @property
    def is_rejected(self) -> str:
        return f"{FAULT} IS NOT NULL" if FAULT in self.copy.marks else "1 = 0"

    @property
    def is_good(self) -> str:
        """The condition that a row is for the tables: neither rejected nor outside the filter."""
        tests = {FAULT: f"{FAULT} IS NULL", OUTSIDE: f"NOT {OUTSIDE}"}
        return " AND ".join(test for mark, test in tests.items() if mark in self.copy.marks) or "1 = 1"

    def where(self, *conditions: str) -> str:
        """The rows that meet the conditions, as a relation, less any columns left from staging."""
        listed = ", ".join((*self.columns, CAME, WENT))
        return f"(SELECT {listed} FROM {self.name} WHERE {' AND '.join(conditions)})"


def inbox_name(group: str, contract_key: str) -> str:
    """A source's inbox is the state of a table of this name. Its copies' names start with it."""
    return f"hopcat_source_{signature(group, contract_key)}"


def there_at(number: int) -> str:
    """The condition that the source had a row at that delivery."""
    return f"{CAME} <= {number} AND ({WENT} IS NULL OR {WENT} > {number})"


def came_between(after: int, until: int) -> str:
    return f"{CAME} > {after} AND {there_at(until)}"


def went_between(after: int, until: int) -> str:
    return f"{CAME} <= {after} AND {WENT} > {after} AND {WENT} <= {until}"
