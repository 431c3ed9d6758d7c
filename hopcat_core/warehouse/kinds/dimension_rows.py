"""The rows that a dimension is made from: those that its query returns now, and those that it remembers."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Column
from hopcat_core.models import Query
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.scd2 import Scd2
from hopcat_core.models.queries import change_feeds, keeps_every_row
from hopcat_core.models.vault import VaultRules
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.kinds.calendar import calendar_rows
from hopcat_core.warehouse.kinds.memory import Memory
from hopcat_core.warehouse.kinds.quarantine import quarantine
from hopcat_core.warehouse.kinds.respelled import Keys, refuse_respelled_keys
from hopcat_core.warehouse.sql.clauses import aliased, layered, numbered, one_per, over, union

Span = Literal["all", "from first", "between", "none"]
"""The part of a member's history that the query returns in full: all of it, from the first row that it
returns on, between the first and the last, or no part for certain."""


class DimensionRows:
    """Working names: `k…` is the natural key, `sk0` the surrogate, `a…` an attribute, `o…` an order column,
    and `t` the row's start."""

    def __init__(self, load: Load[Dimension]) -> None:
        table = load.table
        self.load, self.table, self.engine, self.rules = load, table, load.engine, table.rules
        self.key = Working(load, "k", table.key)
        self.surrogate = Working(load, "sk", filter(None, [table.surrogate]))
        self.attributes = Working(load, "a", (attribute.name for attribute in table.attributes))
        self.member = self.key.join if len(table.key) == 1 else self.key.match
        self.now = self.engine.literal(max(load.load_date, load.extent[1] or load.load_date))
        self._order: dict[str, Column] = {}
        self.remembered = ""
        """The rows that were remembered of the members with news, once `news` has found those."""

    def with_policy(self, policy: str) -> Working:
        return self.attributes.only(attribute.policy == policy for attribute in self.table.attributes)

    @cached_property
    def arriving(self) -> str:
        """One row of the query for each member and start."""
        load, table, engine = self.load, self.table, self.engine
        if isinstance(table.rows, Query):
            relation, source = load.query(table.rows, table.query_fields)
        else:
            relation, source = calendar_rows(load, table.rows, table.query_fields)
        values = self.key.put(source[name] for name in table.key)
        values |= self.attributes.put(source[attribute.source] for attribute in table.attributes)
        values |= {alias: load.null(name) for alias, name in self.surrogate.names.items()}
        values["t"] = load.put(self.rules.load_date, source[table.effective]) if table.effective else self.now
        if table.surrogate_source:
            values |= self.surrogate.put([source[table.surrogate_source]])
        load.check(relation)
        delivered = Keys(relation, [source[name] for name in table.key])
        stored = Keys(load.name, [load.read_column(table, name) for name in table.key])
        refuse_respelled_keys(load, [f"{name} of its query" for name in table.key], delivered, stored)

        keyless = " AND ".join(f"{source[name].sql} IS NULL" for name in table.key)
        quarantine(load, VaultRules.quarantine_table, f"{relation} WHERE {keyless}", source, "NULL_KEY", {})
        order = numbered("o", table.order_by)
        self._order = {alias: Column(f"hopcat_{alias}", source[name].type) for alias, name in order.items()}
        values |= {alias: source[name].sql for alias, name in order.items()}
        rows = f"(SELECT {aliased(values)} FROM {relation} WHERE NOT ({keyless}))"
        if table.effective and engine.first(f"SELECT 1 FROM {rows} AS s WHERE t IS NULL"):
            raise LoadError(f"{table.effective} gives the start of each version, but is NULL in some rows.")
        grain = [*self.key, "t"]
        if order:
            place = f"rank() {over(grain, *_last_first(order))}"
            rows = f"(SELECT * FROM {layered(rows, {'place': place})} AS s WHERE place = 1)"
        without_repeats = one_per([*grain, *self.attributes.grouping()], values, rows)
        distinct, _ = engine.scratch(f"SELECT {', '.join(values)} FROM {without_repeats} AS s")
        load.refuse_conflicts(distinct, grain, self.key.row())
        return distinct

    @cached_property
    def span(self) -> Span:
        load, table = self.load, self.table
        if not (table.effective and isinstance(table.rows, Query)):
            return "none"
        if not load.derived:
            return "between" if table.sources and not change_feeds(load.models, table) else "none"
        match load.models.upstream(table):
            case [Scd2(valid_from=start)] if start.casefold() == table.effective.casefold():
                return "all" if keeps_every_row(load.models, table, table.rows) else "from first"
        return "from first"

    def withdrawn(self, rows: str) -> str:
        """The `rows` that the query no longer returns, though it gives that part of the history in full."""
        within = {
            "all": self.engine.true,
            "from first": "r.t > s.first_",
            "between": "r.t > s.first_ AND r.t < s.last_",
        }
        if self.span == "none":
            return f"(SELECT * FROM {rows} AS r WHERE {self.engine.false})"
        spans = (
            f"SELECT {self.key}, min(t) AS first_, max(t) AS last_ FROM {self.arriving} GROUP BY {self.key}"
        )
        return f"""(SELECT r.* FROM {rows} AS r JOIN ({spans}) AS s ON {self.member("r", "s")}
            LEFT JOIN {self.arriving} AS n ON {self.member("r", "n")} AND r.t = n.t
            WHERE n.t IS NULL AND {within[self.span]})"""

    def without(self, rows: str, others: str) -> str:
        """The `rows` whose member and start no row of `others` has."""
        return f"""(SELECT r.* FROM {rows} AS r
            LEFT JOIN {others} AS w ON {self.member("r", "w")} AND r.t = w.t WHERE w.t IS NULL)"""

    def of_members(self, rows: str, members: str) -> str:
        return self.engine.scratch(
            f"SELECT r.* FROM {rows} AS r JOIN {members} AS m ON {self.member('r', 'm')}"
        )[0]

    def news(self, stored: str, everyone: bool) -> tuple[str, int, str]:
        """The members of whom there is news, their number, and all the rows that they are to be made from."""
        arriving, memory = self.arriving, self._memory
        known = self._remembered(memory, stored) if memory else stored
        same = self.attributes.same("n.{}", "o.{}")
        if memory:
            same += "".join(f" AND n.{alias} IS NOT DISTINCT FROM o.{alias}" for alias in self._order)
        at_that_time = "o.t = n.t" if memory else "o.t <= n.t AND n.t < o.until"
        unheard = f"""SELECT {self.key.of("n")} FROM {arriving} AS n
            LEFT JOIN {known} AS o ON {self.member("n", "o")} AND {at_that_time} AND {same}
            WHERE {self.engine.true if everyone else "o.t IS NULL"}"""
        timelines = [stored] if self.table.versioned else []
        timelines += [known] if memory else []
        gone = [
            f"SELECT {self.key} FROM {self.withdrawn(rows)} AS w" for rows in timelines if self.span != "none"
        ]
        members, count = self.engine.scratch(f"SELECT DISTINCT * FROM {union([unheard, *gone])} AS m")
        if not count:
            return members, 0, ""
        rows = self.of_members(arriving, members)
        if memory:
            self.remembered = self.of_members(known, members)
            rows = self._with_remembered(rows, self.remembered)
            memory.replace(rows, self.load.within(members, self.table.key))
        return members, count, rows

    @cached_property
    def _order_spans_loads(self) -> bool:
        return bool(self.table.order_by and change_feeds(self.load.models, self.table))

    @cached_property
    def _memory(self) -> Memory | None:
        """The memory of the query's rows. A derived dimension needs none: it can ask for them again."""
        table = self.table
        if not isinstance(table.rows, Query) or self.load.derived:
            return None
        if not (table.effective or self._order_spans_loads):
            return None
        columns = self.key.columns() | self.surrogate.columns() | self.attributes.columns() | self._order
        columns["t"] = Column("hopcat_start", types.TIMESTAMP)
        return Memory(self.load, columns, (table.effective, *table.order_by))

    def _remembered(self, memory: Memory, stored: str) -> str:
        """The remembered rows that a stored version still stands for."""
        names = ", ".join(
            f"r.{alias}" for alias in (*self.key, *self.surrogate, *self.attributes, *self._order)
        )
        start = "r.t" if self.table.effective else self.now
        return self.engine.scratch(
            f"""SELECT {names}, {start} AS t FROM {memory.rows} AS r
            JOIN {stored} AS o ON {self.member("r", "o")} AND o.t <= {start} AND {start} < o.until
              AND {self.with_policy("type2").same("r.{}", "o.{}")}"""
        )[0]

    def _with_remembered(self, arriving: str, remembered: str) -> str:
        """Of two rows with one start, the later in `order_by` counts, and else the one that arrives."""
        names = ", ".join((*self.key, *self.surrogate, *self.attributes, *self._order, "t"))
        lasting = self.without(remembered, self.withdrawn(remembered))
        both = union([f"SELECT {names}, 0 AS age FROM {arriving}", f"SELECT {names}, 1 FROM {lasting} AS r"])
        order = _last_first(self._order if self._order_spans_loads else ())
        return self.engine.scratch(
            f"SELECT {names} FROM {one_per([*self.key, 't'], [*order, 'age'], both)} AS r"
        )[0]


def _last_first(order: Iterable[str]) -> list[str]:
    return [f"{alias} DESC NULLS LAST" for alias in order]
