"""The rows of vault tables that one turn of a later table is to see, where those are not all.

A table that catches up sees the vault as it was at that moment, so it learns nothing ahead of its time. A
table that asks for `only_new` rows sees those that were loaded since its last turn.
"""

from datetime import datetime, timedelta

from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.apply.facts import Tracker
from hopcat_core.warehouse.apply.load import extent_of
from hopcat_core.warehouse.deliveries.turns import Turn
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.options import Clock
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.plan.steps import TablePlan
from hopcat_core.warehouse.sql.clauses import aliased

_ONE_LOAD = timedelta(microseconds=999)
"""The changes of one key in one load are a microsecond apart."""


class Cuts:
    def __init__(self, tracker: Tracker, plan: TablePlan, turn: Turn) -> None:
        self._tracker, self._planner, self._plan = tracker, tracker.planner, plan
        self.past: dict[str, str] = {}
        """By id, a query for each vault table that has rows from after the turn's moment, without those."""
        self.stand_ins: dict[str, str] = {}
        """By id, the query that the table's SQL reads in place of a vault table."""
        self._marks: dict[str, tuple[datetime | None, int]] = {}
        self._rewinds: dict[str, int] = {}
        self._is_last = turn.is_last
        table, stage = plan.table, tracker.planner.stage
        feeds = [feed for name in table.sources if (feed := stage.feed(table, name))]
        told = [
            feed.is_new for feed in feeds if feed.is_new or feed.contract.name.casefold() in table.only_new
        ]
        for parent in tracker.models.upstream(table):
            is_dated = isinstance(parent, VaultTable) and not isinstance(parent, Reference)
            if is_dated and (turn.is_earlier or parent.name.casefold() in table.only_new):
                assert isinstance(parent, VaultTable)
                told += self._cut(parent, Clock(turn.moment).of(parent.target) if turn.is_earlier else None)
        self.only_new = bool(told) and all(told)
        """Whether the table has had none of the rows that its query returns."""

    def _cut(self, parent: VaultTable, moment: datetime | None) -> list[bool]:
        """Give a parent a stand-in: its rows up to `moment`, and only the new ones if those are asked for.

        Returns one flag if they are asked for, which says whether they are known; else none.
        """
        engine, layout, state = self._planner.engine, self._planner.layout_after(parent), self._plan.state
        if layout is None or (dated := layout.column(parent.rules.load_date)) is None:
            return []
        name, facts = name_of(engine, parent), self._tracker.facts_of(engine, parent)
        rows, latest = (
            (facts.rows, facts.latest) if facts else extent_of(engine, parent, name, layout, State())
        )
        values, conditions = {engine.quote(column): engine.quote(column) for column in layout.names}, []
        if moment and latest and latest > moment + _ONE_LOAD:
            latest = moment + _ONE_LOAD
            conditions.append(f"{engine.quote(dated.name)} <= {engine.literal(latest)}")
            if ended := layout.column(parent.rules.load_end_date):
                end = engine.quote(ended.name)
                values[end] = f"CASE WHEN {end} <= {engine.literal(latest)} THEN {end} END"
            self.past[parent.id] = self.stand_ins[parent.id] = (
                f"SELECT {aliased(values)} FROM {name} WHERE {conditions[0]}"
            )
            rows = engine.count(f"{name} WHERE {conditions[0]}")
        if parent.name.casefold() not in self._plan.table.only_new:
            return []
        self._marks[parent.id] = latest, rows
        mark, had = state.marks.get(parent.id, (None, 0))
        self._rewinds[parent.id] = self._planner.states.peek(name).rewinds
        is_known = state.takes_new and self._rewinds[parent.id] == state.rewinds_seen.get(parent.id, 0)
        # A row that came late is dated before the mark, and shows in the count.
        if not (
            mark
            and is_known
            and engine.count(f"{name} WHERE {engine.quote(dated.name)} <= {engine.literal(mark)}") == had
        ):
            return [False]
        conditions.append(f"{engine.quote(dated.name)} > {engine.literal(mark)}")
        self.stand_ins[parent.id] = f"SELECT {aliased(values)} FROM {name} WHERE {' AND '.join(conditions)}"
        return [True]

    def note(self, state: State) -> None:
        """Once the table has loaded."""
        state.marks |= self._marks
        if self._is_last:  # before that, a table that went back has rows still to come again
            state.rewinds_seen |= self._rewinds
        state.takes_new = bool(self._plan.table.only_new)
