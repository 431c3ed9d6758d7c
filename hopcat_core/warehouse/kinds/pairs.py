"""Pairs the rows of two tables one to one, in passes. Each row has a number of its own, `hopcat_row`."""

from collections.abc import Sequence
from typing import NamedTuple

from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.clauses import aliased, numbered, over, union
from hopcat_core.warehouse.sql.values import Value


class Identity(NamedTuple):
    """The values in which two rows must agree. They are of a row `r`, with the joins that they need."""

    values: Sequence[Value]
    joins: Sequence[str] = ()


class Pairs:
    def __init__(self, engine: Engine, old: str, new: str) -> None:
        self.engine, self.old, self.new = engine, old, new
        self._passes: list[str] = []

    def add(self, identity: Identity, condition: str, *, of_new: bool = False) -> None:
        """Pair the nth old row of each identity with the nth new one. Only unpaired rows take part, and of
        the old ones only those that meet `condition`. With `of_new`, it is the new ones that must."""
        keys = numbered("i", (value.sql for value in identity.values))
        columns = keys | {"nth": f"row_number() {over(keys.values())}", "id": "r.hopcat_row"}
        if of_new:
            sides = self.unpaired_old, f"(SELECT * FROM {self.unpaired_new} AS r WHERE {condition})"
        else:
            sides = f"(SELECT * FROM {self.unpaired_old} AS r WHERE {condition})", self.unpaired_new
        old, new = (
            f"(SELECT {aliased(columns)} FROM {rows} AS r {' '.join(identity.joins)})" for rows in sides
        )
        values = zip(keys, identity.values, strict=True)
        same = [
            *(self.engine.match(f"o.{key}", f"n.{key}", value.type) for key, value in values),
            "o.nth = n.nth",
        ]
        found, _ = self.engine.scratch(
            f"SELECT o.id AS old_row, n.id AS new_row FROM {old} AS o JOIN {new} AS n ON {' AND '.join(same)}"
        )
        self._passes.append(found)

    @property
    def unpaired_old(self) -> str:
        return self._unpaired(self.old, "old_row")

    @property
    def unpaired_new(self) -> str:
        return self._unpaired(self.new, "new_row")

    def side_by_side(self, join: str) -> str:
        """To follow a FROM: each old row `o` beside its new row `n`. `join` is JOIN or LEFT JOIN."""
        return f"""{self.old} AS o {join} {self._all} AS p ON p.old_row = o.hopcat_row
            {join} {self.new} AS n ON n.hopcat_row = p.new_row"""

    @property
    def _all(self) -> str:
        return union(f"SELECT * FROM {found}" for found in self._passes)

    def _unpaired(self, rows: str, side: str) -> str:
        if not self._passes:
            return rows
        return f"""(SELECT r.* FROM {rows} AS r
            LEFT JOIN {self._all} AS p ON p.{side} = r.hopcat_row WHERE p.{side} IS NULL)"""
