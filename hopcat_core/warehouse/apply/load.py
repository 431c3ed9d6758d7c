"""One table's load: what every loader uses to convert, compare, refuse and write."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.text import counted
from hopcat_core.base.types import TIMESTAMP
from hopcat_core.catalog import Contract
from hopcat_core.models import Query, Table
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.queries import change_feeds
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import Facts, State
from hopcat_core.warehouse.journal.writer import Dated, Site, Writer
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.plan.review import Review, T
from hopcat_core.warehouse.sql.changes import signed_differences, totals
from hopcat_core.warehouse.sql.values import Risk, Value, as_text, convert, is_text, refuse_loss


@dataclass
class Counts:
    added: int = 0
    changed: int = 0
    removed: int = 0
    quarantined: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(operator.add, astuple(self), astuple(other)))

    def as_result(self) -> dict[str, Any]:
        """The counts as the fields of a table's result."""
        return {f"rows_{name}": count for name, count in vars(self).items()}


class Differences(NamedTuple):
    """Between the rows that a table is to have and those that it has."""

    lacks: int
    stale: int
    rows: str = ""
    """Where they are known: a table of the rows that differ, as `Writer.replace` takes it."""

    @property
    def exist(self) -> bool:
        return bool(self.lacks or self.stale)


def extent_of(
    engine: Engine, table: Table, name: str, layout: Layout, state: State
) -> tuple[int, datetime | None]:
    """A table's row count, and the load date of its latest change."""
    dated = layout.column(getattr(getattr(table, "rules", table), "load_date", ""))
    latest = f"max({engine.cast(engine.quote(dated.name), TIMESTAMP)})" if dated else "NULL"
    found = engine.first(f"SELECT count(*), {latest} FROM {name}")
    return (found[0], found[1] or state.changed_at) if found and found[0] else (0, None)


@dataclass(kw_only=True)
class Load(Review[T]):
    """The table has its planned columns by now, and the feeds have their rows."""

    zone: str
    """The time zone of load dates."""
    cycle: int | None
    writer: Writer
    query: Callable[[Query, Iterable[str]], tuple[str, dict[str, Value]]]
    """A query as a relation with the alias `s`, and a value for each of the named columns."""
    facts_of: Callable[[Table], Facts | None]
    """Those of a table that this one is made from, if they hold for what `read` gives."""
    erased: Callable[[Mapping[str, Value]], Mapping[str, str]]
    """For a stored row's values: by personal column, the condition that its value was erased."""
    erased_by_value: Callable[[Mapping[str, Value]], list[str]]
    """The other personal columns that an erasure has touched. A stored value and the query's may differ."""
    is_earlier: bool = False
    """It catches up: its load date is that of a delivery from before this wave."""
    is_alongside: bool = False
    """An earlier turn has given the table rows at this very moment."""
    only_new: bool = False
    """The table has had none of the rows that its query returns."""
    has_gone_back: bool = False
    spreads: bool = False
    """Some of its rows are dated microseconds after the load date."""
    epochs: dict[str, str] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    notes: list[str] = field(default_factory=list)
    _risks: list[Risk] = field(default_factory=list)

    # What is there

    @cached_property
    def extent(self) -> tuple[int, datetime | None]:
        """The table's row count and latest load date before this load. Ask before writing."""
        if facts := self.state.facts:
            return facts.rows, facts.latest
        return (
            (0, None)
            if self.empty
            else extent_of(self.engine, self.table, self.name, self.layout, self.state)
        )

    @property
    def gained(self) -> list[str]:
        """The model's columns that the table's rows have never been given."""
        names = (self.stored(column.name).name for column in self.wanted)
        return [] if self.empty else [name for name in names if name not in self.state.columns]

    def among(self, column: str, keys: str, count: int) -> str:
        """The table, cut down to the rows whose `column` is among `keys` when those are few."""
        if count * 4 > self.extent[0]:
            return self.name
        return f"(SELECT * FROM {self.name} WHERE {self.column(column)} IN ({keys}))"

    # Values

    def put(self, name: str, value: Value) -> str:
        """The value as the column stores it. `check` then refuses any that this would change."""
        stored = self.stored(name)
        declared = next((column.type for column in self.wanted if column.name == name), stored.type)
        sql, loss = convert(self.engine, value, stored.type, self.zone)
        fix = (
            "Widen the field in its contract (`hopcat apply --fields`). If the model "
            f"{self.model} gives {name} a type of its own, widen that too (`hopcat model align` in a .hdv)."
        )
        if value.type.kind == "decimal" and is_text(self.engine, value.type):
            fix = (
                "This warehouse has no wider decimal. Store it as text or as a double, with "
                f"`types: {{{name}: text}}` in the model {self.model}."
            )
        if declared.kind == "text" and declared.size and stored.type.kind == "text":
            if too_long := convert(self.engine, value, declared)[1]:
                self._risks.append(
                    Risk(value, too_long, f"{self.table.name}.{name}, which is {declared}. {fix}")
                )
        elif loss and stored.type.kind != declared.kind:
            if declared.kind == "text":  # '01234' is not the number 1234
                loss = f"{as_text(self.engine, Value(sql, stored.type))} <> {as_text(self.engine, value)}"
            command = update_command(self.models, "--ddl", "convert", given=self.options)
            fix = f"{command} makes it {declared}, here and in the tables made from it."
        if loss:
            needs = f"{self.table.name}.{name}, which is {stored.type}. {fix}"
            self._risks.append(
                Risk(
                    value, loss, needs, raises=is_text(self.engine, value.type) and stored.type.kind != "text"
                )
            )
        return sql

    def check(self, relation: str) -> None:
        """Refuse the load if `relation` holds a value that a `put` since the last check would not keep."""
        risks, self._risks = self._risks, []
        refuse_loss(self.engine, relation, risks)

    def null(self, name: str) -> str:
        return self.engine.cast("NULL", self.stored(name).type)

    # Refusing

    def refuse_conflicts(
        self, relation: str, key: Sequence[str], shown: Mapping[str, str], advice: str = ""
    ) -> None:
        """`relation` has no repeats, so two rows for one key contradict each other. `shown` names the key."""
        examples = ", ".join(f"min(CAST({sql} AS VARCHAR))" for sql in shown.values())
        found = self.engine.first(
            f"SELECT count(*), {examples} FROM {relation} GROUP BY {', '.join(key)} HAVING count(*) > 1"
        )
        if found:
            advice = advice or (
                "If they are different things, extend the key. If they are states of one, name the columns "
                f"that order them: `order_by` in its model, or `tables: {{{self.table.name}: "
                "{order_by: [column]}}` in hopcat.yaml."
                + (" Its query must return them." if self.table.queries else "")
            )
            named = ", ".join(
                f"{name} = {personal.shown(self.engine.literal(value), name)}"
                for name, value in zip(shown, found[1:], strict=True)
            )
            raise LoadError(f"{found[0]} different rows arrive for one key ({named}). {advice}")

    def refuse_if_late(self, changes: str | bool) -> None:
        """`changes` is a query for the changed rows, or whether there are any."""
        latest = self.extent[1]
        if latest is None or latest < self.load_date:
            return
        if (self.is_earlier or self.is_alongside) and not isinstance(self.table, Satellite | Status):
            return
        if latest == self.load_date and self.derived:  # its inputs were mended, and the day is loaded again
            return
        if changes if isinstance(changes, bool) else self.engine.first(f"SELECT 1 FROM ({changes}) AS x"):
            advice = "Use a later load date."
            if latest > datetime.now():
                advice += " If that date was a mistake, `hopcat undo` takes its load back."
            raise LoadError(
                f"The data has changed, but the load date {self.load_date} is not after the table's latest, "
                f"{latest}. {advice}"
            )

    def refuse_empty(self, contract: Contract, what: str) -> None:
        """`what` is the source, or its file."""
        if self.is_confirmed(contract):
            return
        command = update_command(self.models, "--confirm", contract.name, given=self.options)
        raise LoadError(
            f"{what} is empty or has no keys, which would delete everything. If that is meant, run "
            f"{command}. To allow it for good, add "
            f"`tables: {{{self.table.name}: {{allow_empty: true}}}}` to hopcat.yaml."
        )

    def refuse_taking_away(self, rows: str, identity: Sequence[str], keeps_them: str, old: str = "") -> None:
        """A table that is about to equal `rows` loses none to a source that delivers only changes.

        `identity` are the columns that tell its rows apart, and `keeps_them` is the other way out. `old` is
        the relation of the stored rows to look for; by default, all.
        """
        if self.empty or not (feeds := change_feeds(self.models, self.table)):
            return
        filled = (name for name in identity if self.stored(name).name not in self.gained)
        columns = ", ".join(map(self.column, filled)) or "1"
        lost = f"(SELECT {columns} FROM {old or self.name} EXCEPT ALL SELECT {columns} FROM {rows}) AS x"
        if count := self.engine.count(lost):
            source = feeds[0].name
            raise LoadError(
                f"{source} delivers only changes, so replacing the table would take away "
                f"{counted(count, 'row')} that came earlier. {keeps_them} If {source} holds all its rows "
                f"each time, say so: `hopcat catalog set {source} --delivery-type FULL_SNAPSHOT`."
            )

    # Writing

    def select(self, values: Mapping[str, str], rest: str = "", also: Mapping[str, str] = {}) -> str:
        """A query that gives the model's columns these values, and NULL to the others. `also` are further
        values, by their SQL names."""
        if self.cycle is not None:
            values = {self.table.target.cycle_column: str(self.cycle), **values}
        named = {
            self.column(column.name): values.get(column.name) or self.null(column.name)
            for column in self.wanted
        }
        listed = ", ".join(f"{sql} AS {name}" for name, sql in {**named, **also}.items())
        return f"SELECT {listed}\n{rest}".rstrip()

    @property
    def columns(self) -> str:
        """The quoted names of the columns that `select` gives, as a list for SQL."""
        return ", ".join(self.column(column.name) for column in self.wanted)

    @property
    def site(self) -> Site:
        return Site(self.table, self.layout)

    @property
    def dated(self) -> Dated | None:
        """How the rows of this load can be told from all earlier ones, where they can."""
        latest = self.extent[1]
        if (
            not isinstance(self.table, VaultTable)
            or isinstance(self.table, Reference)
            or (latest and latest >= self.load_date)
        ):
            return None
        return Dated(self.stored(self.table.rules.load_date).name, self.load_date)

    def append(self, *selects: str) -> None:
        if selects:
            names = [self.stored(column.name).name for column in self.wanted]
            query = "\nUNION ALL\n".join(selects)
            fills = self.empty and not self.counts.added
            self.counts.added += self.writer.append(self.site, names, query, dated=self.dated, fills=fills)

    def differences(
        self, rows: str, count: int, where: str = "", ignore: Sequence[str] = (), extra: Iterable[str] = ()
    ) -> Differences:
        """How many of `rows` the table (as `t`, within `where`) lacks, and how many others it holds. Both
        have `extra` columns too."""
        if self.empty:
            return Differences(count, 0)
        left_out = (*ignore, self.table.target.cycle_column)
        names = [
            *(self.stored(column.name).name for column in self.wanted if column.name not in left_out),
            *extra,
        ]
        changes, found = self.engine.scratch(
            signed_differences(self.engine, names, self._within(where), rows)
        )
        lacks, stale = totals(self.engine, changes) if found else (0, 0)
        return Differences(lacks, stale, changes if len(names) == len(self.layout.columns) else "")

    def replace(
        self, rows: str, differences: Differences, where: str = "", extra: Iterable[str] = ()
    ) -> None:
        """Make the table, within `where`, equal to `rows`, unless it is. Both have `extra` columns too."""
        if not differences.exist:
            return
        names = [*(self.stored(column.name).name for column in self.wanted), *extra]
        self.counts.changed = changed = self._changed(rows, differences, where)
        self.counts.added, self.counts.removed = differences.lacks - changed, differences.stale - changed
        if self.empty:
            self.writer.append(
                self.site, names, f"SELECT {self.engine.quote_all(names)} FROM {rows}", fills=True
            )
        else:
            self.writer.replace(self.site, names, rows, where, differences.rows)

    def _changed(self, rows: str, differences: Differences, where: str) -> int:
        """How many of the rows that the table lacks take the place of one with the same key."""
        key = ", ".join(
            map(self.column, self.table.grain if isinstance(self.table, Fact) else self.table.primary_key)
        )
        if not (key and differences.lacks and differences.stale):
            return 0
        new_keys = f"(SELECT {key} FROM {rows} EXCEPT ALL SELECT {key} FROM {self._within(where)}) AS x"
        return differences.lacks - self.engine.count(new_keys)

    def _within(self, where: str) -> str:
        return f"{self.name} AS t WHERE {where}" if where else f"{self.name} AS t"

    def sync(self, select: str, where: str = "") -> None:
        """Make the table, within `where`, equal to a `select`."""
        if self.empty:
            self.append(select)
        else:
            rows, count = self.engine.scratch(select)
            self.replace(rows, self.differences(rows, count, where), where)

    def within(self, keys: str, columns: Iterable[str]) -> str:
        """The condition that a row of `t` has one of the keys in `keys`, whose columns are k0, k1, …"""
        same = (
            self.engine.match(f"k.k{i}", self.column(name, "t"), self.stored(name).type)
            for i, name in enumerate(columns)
        )
        return f"EXISTS (SELECT 1 FROM {keys} AS k WHERE {' AND '.join(same)})"
