"""What every way of loading a satellite needs: its attributes, their order, and how rows are appended."""

from collections.abc import Sequence
from functools import cached_property

from hopcat_core.catalog import Contract
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.journal.writer import Dated
from hopcat_core.warehouse.kinds.history import History
from hopcat_core.warehouse.sql.clauses import aliased, numbered, over
from hopcat_core.warehouse.sql.values import Value, for_sql


def order_spans_loads(satellite: Satellite, contract: Contract) -> bool:
    """Whether `order_by` also orders a delivery's rows against those of earlier loads.

    It does not for a snapshot with one row for a key: that is the current state, whatever its date.
    """
    key = {name.casefold() for name in contract.layout.primary_key}
    one_row_each = bool(key) and key <= {name.casefold() for name in satellite.grain_fields}
    if not satellite.order_by or (contract.is_snapshot and one_row_each):
        return False
    if satellite.order_restarts is None:
        return order_is_dated(satellite, contract)
    return not satellite.order_restarts


def order_is_dated(satellite: Satellite, contract: Contract) -> bool:
    """Whether the first order field is a date or timestamp, which never starts anew as a number may."""
    column = contract.layout.column(satellite.order_by[0])
    return column is not None and column.type.kind in ("date", "timestamp")


class Payload(History):
    """Working names: `g…` is the grain, `a…` an attribute, `rs0` the record source, `o…` an order field."""

    def __init__(self, load: Load[Satellite]) -> None:
        self.table, self.engine = load.table, load.engine
        super().__init__(load, load.table)
        attributes = self.table.attributes
        self.attributes = Working(load, "a", (attribute.name for attribute in attributes))
        self.tracked = self.attributes.only(attribute.tracked for attribute in attributes)
        self.untracked = self.attributes.only(not attribute.tracked for attribute in attributes)
        self.values |= self.attributes.put(self.attribute_values())
        unknown = {name.casefold() for name in self.feed.unknown}
        self._keep(self.attributes.only(attribute.source.casefold() in unknown for attribute in attributes))

    def attribute_values(self) -> list[Value]:
        return [self.feed.value(attribute.source) for attribute in self.table.attributes]

    @property
    def conflict_advice(self) -> str:
        """For rows of one key that differ, with nothing to order them. Empty for the usual advice."""
        return ""

    def delivered(self, columns: dict[str, str]) -> str:
        """The rows that are to be loaded, as a relation with these columns."""
        return f"(SELECT {aliased(columns)} FROM {self.parent.rows})"

    def without_idle_rows(self, batch: str, order: Sequence[str], known: str = "") -> str:
        """The batch, less any rows that say nothing after those before them.

        `known` are the events that the table has had, by default its rows. `order` sorts them together with
        the batch: by the order fields, `place`, and `dated`, which is NULL in the batch.
        """
        return batch

    def _keep(self, unknown: Working) -> None:
        """An attribute that the delivery says nothing of stays as its key's latest row has it."""
        if not unknown.names or self.load.empty:
            return
        latest = f"(SELECT * FROM {self.stored(self.load.name, unknown.stored())} AS c WHERE back = 1)"
        same = (
            self.engine.match(f"kept.{alias}", self.values[alias], self.grain.type(alias))
            for alias in self.grain
        )
        self.parent.joins.append(f"LEFT JOIN {latest} AS kept ON {' AND '.join(same)}")
        self.values |= unknown.each("kept.{}")

    @cached_property
    def order_values(self) -> list[Value]:
        return for_sql(self.engine, self.feed.relation, map(self.feed.value, self.table.order_by))

    @property
    def order(self) -> dict[str, str]:
        return numbered("o", (self.engine.sortable(value.sql, value.type) for value in self.order_values))

    def stored_for(self, batch: str, columns: dict[str, str], rank: str = "row_number") -> str:
        """As `stored`, for at least the keys of the batch."""
        known = self.load.among(self.table.parent.hash_key, f"SELECT g0 FROM {batch} AS b", self.feed.count)
        return self.stored(known, columns, rank)

    def equal(self, a: str, b: str) -> str:
        """The condition that two rows have the same grain and tracked attributes."""
        return f"{self.grain.join(a, b)} AND {self.tracked.same(a + '.{}', b + '.{}')}"

    def row(self, moment: str, form: str = "{}") -> dict[str, str]:
        """A satellite row dated at `moment`, by column name, for `Load.select`."""
        row = self.grain.row(form) | self.attributes.row(form) | self.source.row(form)
        return row | {self.rules.load_date: moment}

    def append(self, new: str, moment: str) -> None:
        """Add rows that follow all of their key's stored rows. A key's first is dated at the load date."""
        load, rules, row = self.load, self.rules, self.row(moment)
        load.refuse_if_late(f"SELECT 1 FROM {new} AS n")
        is_one_row_a_key = moment == self.engine.literal(load.load_date)
        if rules.load_end_date and not is_one_row_a_key:
            row[rules.load_end_date] = f"lead({moment}) {over(self.grain.grouping(), moment)}"
        if load.empty or not rules.load_end_date:
            load.append(load.select(row, f"FROM {new} AS n"))
            return
        rows, load.counts.added = self.engine.scratch(load.select(row, f"FROM {new} AS n"))
        end, start = load.column(rules.load_end_date), load.column(rules.load_date)
        same = (
            self.engine.match(f"t.{column}", f"n.{column}", self.grain.type(alias))
            for alias, column in self.grain.stored().items()
        )
        values = ", ".join(load.column(column.name, "n") for column in load.wanted)
        if load.counts.added:  # each key's first new row comes twice: to end the open row, and to go in
            load_date = self.engine.literal(load.load_date)
            merge = f"""MERGE INTO {load.name} AS t
                USING (SELECT *, {self.engine.false} AS hopcat_ends FROM {rows} UNION ALL
                       SELECT *, {self.engine.true} FROM {rows} WHERE {start} = {load_date}) AS n
                ON n.hopcat_ends AND {" AND ".join(same)} AND t.{end} IS NULL
                WHEN MATCHED THEN UPDATE SET {end} = n.{start}
                WHEN NOT MATCHED AND NOT n.hopcat_ends THEN INSERT ({load.columns}) VALUES ({values})"""
            dated = Dated(
                load.stored(rules.load_date).name, load.load_date, load.stored(rules.load_end_date).name
            )
            load.writer.merge(load.site, merge, dated, load.counts.added)
