"""A stored table under audit, and the rules that tables of several kinds share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from hopcat_core.base import types
from hopcat_core.base.layout import Layout
from hopcat_core.base.types import DataType
from hopcat_core.catalog import InFunction
from hopcat_core.models import ModelSet, Table
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.options import Clock, update_command
from hopcat_core.warehouse.sql.clauses import aliased, layered, numbered, over
from hopcat_core.warehouse.sql.values import Value, as_text, convert


class Rule(NamedTuple):
    """Rows that should not exist. The last four fields are those of a `Finding`."""

    rows: str
    """To follow a FROM."""
    example: Mapping[str, Value]
    """The values that identify such a row, by name."""
    check: str
    problem: str
    advice: str
    allowed: bool = False
    """The model permits these rows, so they only get a note."""


class Behind(Exception):
    """The warehouse lacks a table or column that the next load makes."""


@dataclass
class Subject:
    """A table as the warehouse has it. Its columns are spelled under the alias `t` unless one is given."""

    engine: Engine
    models: ModelSet
    table: Table
    name: str
    layout: Layout
    other: Callable[[Table], "Subject"]
    """Another table, which this one is made from."""
    filled: Sequence[str] = ()
    """The columns that its last load filled, if hopcat knows them."""
    gained: Mapping[str, datetime] = field(default_factory=dict)
    """The columns that came after its first rows, each with that load's date."""
    notes: list[str] = field(default_factory=list)

    @property
    def update(self) -> str:
        """The command that loads it, for advice."""
        return update_command(self.models)

    @property
    def takes_parts(self) -> bool:
        """A file or date is taken in once, so a column that came later has no values from it."""
        return any(parts.comes_in_parts(self.models.contracts[name]) for name in self.table.sources)

    @property
    def catch_up(self) -> str:
        """The advice for a table that differs from what it is loaded from."""
        contracts = (self.models.contracts[name] for name in self.table.sources)
        may_miss = any(own.deliveries.cursor or isinstance(own.location, InFunction) for own in contracts)
        update = update_command(self.models, "--full-read") if may_miss else self.update
        advice = f"Run {update}. A source that has changed since the last load differs too."
        if self.takes_parts:
            advice += (
                " A file or date that the table has taken in is not loaded again. To load all that the "
                f"source still has, in place of its history, first run `DELETE FROM {self.name}`."
            )
        return advice

    @property
    def rebuild(self) -> str:
        """The advice for a table that holds nothing of its own."""
        return f"Run {self.update}. If that leaves them, run `DELETE FROM {self.name}` and load it again."

    def has(self, column: str) -> bool:
        return self.layout.column(column) is not None

    def value(self, column: str, alias: str = "t") -> Value:
        if (stored := self.layout.column(column)) is None:
            raise Behind(f"{self.table.name} has no column {column} yet")
        if self.filled and stored.name not in self.filled:
            raise Behind(f"no load has filled {self.table.name}.{column} yet")
        return Value(self.engine.quote(alias, stored.name), stored.type)

    def column(self, name: str, alias: str = "t") -> str:
        return self.value(name, alias).sql

    def values(self, columns: Iterable[str], alias: str = "t") -> dict[str, Value]:
        return {name: self.value(name, alias) for name in columns}

    def where(self, condition: str) -> str:
        return f"{self.name} AS t WHERE {condition}"

    def compared(self, column: str, value: Value | None = None) -> Value:
        """`value` as a load would store it in that column; by default the stored value.

        What would not fit becomes NULL, so that rounding hides no difference.
        """
        stored = self.value(column)
        type_ = types.TEXT if stored.type.kind == "text" else stored.type
        sql, loss = convert(self.engine, value or stored, type_, Clock.zone(self.table.target))
        if loss:
            sql = f"CASE WHEN {loss} THEN NULL ELSE {sql} END"
        if type_.kind == "text":
            sql = self.engine.bytewise(f"nullif({sql}, '')" if self.table.target.empty_is_null else sql)
        return Value(sql, type_)


def shown(engine: Engine, values: Mapping[str, Value]) -> str:
    """SQL for text such as `customer_id = 7, name = NULL`."""
    pairs = [
        engine.concat(
            engine.literal(f"{name} = "), f"coalesce({engine.bytewise(as_text(engine, value))}, 'NULL')"
        )
        for name, value in values.items()
    ]
    return engine.bytewise(engine.concat_with("', '", pairs or ["''"]))


def listed(values: Iterable[Value]) -> str:
    """The values as the columns c0, c1, … of a SELECT."""
    return aliased(numbered("c", (value.sql for value in values)))


def by_place(values: Mapping[str, Value], alias: str = "t") -> dict[str, Value]:
    """The same values, read back from a SELECT that `listed` them."""
    return {name: Value(f"{alias}.c{i}", value.type) for i, (name, value) in enumerate(values.items())}


def same(engine: Engine, these: Iterable[Value], those: Iterable[Value]) -> str:
    """A join condition in which NULL matches NULL."""
    return " AND ".join(
        engine.match(this.sql, that.sql, _unbounded(this.type))
        for this, that in zip(these, those, strict=True)
    )


def _unbounded(type_: DataType) -> DataType:
    return types.TEXT if type_.kind == "text" else type_


def lacking(
    these: Mapping[str, Value], rows: str, those: Mapping[str, Value], others: str, *, bag: bool = False
) -> tuple[str, dict[str, Value]]:
    """The `rows` and `example` of a rule: the values `these` of `rows` that are not `those` of `others`.

    With `bag`, a row counts as often as it is there.
    """
    difference = f"""SELECT {listed(these.values())} FROM {rows}
        EXCEPT {"ALL" if bag else ""} SELECT {listed(those.values())} FROM {others}"""
    return f"({difference}) AS t", by_place(these)


def no_nulls(subject: Subject, columns: Iterable[str], advice: str = "") -> Rule:
    values = subject.values(columns)
    nulls = " OR ".join(f"{value.sql} IS NULL" for value in subject.values(values, "").values())
    advice = (
        advice or f"Delete them with `DELETE FROM {subject.name} WHERE {nulls}`, then run {subject.update}."
    )
    return Rule(subject.where(nulls), values, "null key", f"Rows with NULL in {' or '.join(values)}", advice)


def unique(subject: Subject, columns: Iterable[str], advice: str, condition: str = "1 = 1") -> Rule:
    key = subject.values(columns)
    grouped = ", ".join(value.sql for value in key.values())
    rows = f"{subject.where(condition)} GROUP BY {grouped} HAVING count(*) > 1"
    problem = f"Values of ({', '.join(key)}) that have several rows"
    return Rule(
        f"(SELECT {listed(key.values())} FROM {rows}) AS t", by_place(key), "duplicate key", problem, advice
    )


def not_in_future(subject: Subject, load_date: str) -> Rule:
    """The rule that no load date is in the future. Two days' grace covers every time zone."""
    future = f"{subject.column(load_date)} > {subject.engine.literal(datetime.now() + timedelta(days=2))}"
    advice = "Until then the table takes no changes. If that date was a mistake, correct it in these rows."
    problem = "Rows with a load date in the future"
    return Rule(subject.where(future), subject.values([load_date]), "future load date", problem, advice)


def with_neighbour(subject: Subject, key: Iterable[str], order: str, **looks: str) -> str:
    """The table as `t`, with further columns that look along each key's rows: `next="lead(t.day)"`."""
    window = over((subject.column(name) for name in key), subject.column(order))
    columns = aliased({name: f"{look} {window}" for name, look in looks.items()})
    return f"(SELECT t.*, {columns} FROM {subject.name} AS t) AS t"


def spans(
    subject: Subject, key: Iterable[str], time: str, load_date: str, columns: Iterable[Value] = ()
) -> str:
    """A history's rows, each in force from `since` up to `until`. The key is k0, k1, …, the columns c0, c1, …

    Of several rows for one moment, the one loaded last is in force.
    """
    keys = numbered("k", map(subject.column, key))
    named = keys | numbered("c", (value.sql for value in columns))
    named |= {
        "since": subject.engine.cast(subject.column(time), types.TIMESTAMP),
        "loaded": subject.column(load_date),
    }
    until = f"coalesce(lead(since) {over(keys, 'since', 'loaded')}, {subject.engine.literal(datetime.max)})"
    return layered(f"(SELECT {aliased(named)} FROM {subject.name} AS t)", {"until": until})
