"""Knows when a table's turn can change nothing, so that it is skipped without a statement.

A table's `Facts` name the delivery of each source, and the version of each table, that it last took in. They
hold only while nobody else writes the table. A query that reads anything else, or the clock, always runs.
"""

import os
from datetime import datetime

from hopcat_core.models import Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.pit import Pit
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.queries import is_repeatable
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.apply.load import Counts, Load, extent_of
from hopcat_core.warehouse.deliveries.following import takes_any_row_once
from hopcat_core.warehouse.deliveries.turns import Turn
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import Facts
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.plan.planner import Planner
from hopcat_core.warehouse.plan.steps import TablePlan

_UNKNOWN = "unknown"


class Tracker:
    """Keeps the `Facts` of one warehouse's tables. `engine` is the session to ask in, maybe a worker's."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.models, self.states = planner, planner.models, planner.states

    def facts_of(self, engine: Engine, table: Table) -> Facts | None:
        """The facts of any table, as it is now."""
        if not (table.is_stored and self.planner.outline.is_here(table.target.connection)):
            return None
        return self.states.get(engine, name_of(engine, table)).facts

    def inputs(self, engine: Engine, turn: Turn) -> dict[str, str]:
        """What the turn's rows depend on."""
        table = turn.table
        found = {portion.source.name: portion.delivery.id for portion in turn.portions.values()}
        if isinstance(table, Pit) or (isinstance(table, Dimension) and not table.queries):
            found["day"] = str(turn.moment.date())
        if not takes_any_row_once(table):
            found |= self._versions(engine, table)
        if (isinstance(table, Status) and table.every_load) or (turn.is_earlier and table.layer != "dv"):
            found[table.id] = _UNKNOWN
        return found

    def _versions(self, engine: Engine, table: Table) -> dict[str, str]:
        """The versions of the tables that this one is made from.

        A view stands for its definition and the tables beneath it.
        """
        found = {} if is_repeatable(self.models, table) else {table.id: _UNKNOWN}
        above = self.models.upstream(table)
        if isinstance(table, VaultTable):  # a link's satellite looks into the link's hubs
            above = [*above, *(hub for parent in above for hub in self.models.upstream(parent))]
        for parent in above:
            if facts := self.facts_of(engine, parent):
                found[parent.id] = facts.version
            elif (
                isinstance(parent, SqlTable) and (plan := self.planner.plans.get(parent.id)) and plan.is_view
            ):
                found |= {parent.id: self.states.peek(name_of(engine, parent)).defined} | self._versions(
                    engine, parent
                )
            else:
                found[parent.id] = _UNKNOWN
        return found

    def is_idle(self, engine: Engine, plan: TablePlan, turn: Turn) -> bool:
        options, facts = self.planner.options, plan.state.facts
        if not facts or plan.state.caught_up_to or plan.changes or options.full_read or options.adopt:
            return False
        if any(portion.is_news for portion in turn.portions.values()):
            return False
        if any(
            portion.source.is_doubted or portion.source.due(turn.table) for portion in turn.portions.values()
        ):
            return False
        inputs = self.inputs(engine, turn)
        return _UNKNOWN not in inputs.values() and inputs.items() <= facts.inputs.items()

    def after(self, load: Load[Table], inputs: dict[str, str]) -> Facts:
        """The facts of a table that has just loaded from these inputs."""
        table, counts, old = load.table, load.counts, load.state.facts
        rows, latest = before = load.extent
        has_changed = bool(load.gained or load.has_gone_back) or counts != Counts(
            quarantined=counts.quarantined
        )
        only_grew = not (counts.changed or counts.removed or load.gained or load.has_gone_back)
        if has_changed and only_grew and isinstance(table, VaultTable) and not load.spreads:
            rows, latest = rows + counts.added, max(latest or load.load_date, load.load_date)
        elif has_changed:
            rows, latest = extent_of(load.engine, table, load.name, load.layout, load.state)
        only_grew &= not (counts.added and before[1] and before[1] >= load.load_date)
        planned = self.planner.plans[table.id].table  # an SCD2 loads retired columns too
        return Facts(
            self.planner.definition(planned),
            rows,
            latest,
            inputs=(old.inputs if old and isinstance(table, Hub | Link) else {}) | inputs,
            version=old.version if old and not has_changed else os.urandom(8).hex(),
            epoch=old.epoch if old and only_grew else os.urandom(8).hex(),
            epochs=load.epochs,
            complete=_stays_complete(load),
            has_one_source=_has_one_source(load),
            described=self.planner.descriptions.to_keep(planned),
        )

    def latest(self, plan: TablePlan) -> datetime | None:
        """The load date of a table's latest change."""
        engine, stored = self.planner.engine, self.planner.stored(plan.table)
        if plan.is_empty or plan.is_view or stored is None:
            return None
        if facts := plan.state.facts:
            return facts.latest
        return extent_of(engine, plan.table, name_of(engine, plan.table), stored.layout, plan.state)[1]


def _stays_complete(load: Load[Table]) -> bool:
    """Whether the source still has every key of a satellite."""
    table, old = load.table, load.state.facts
    if not isinstance(table, Satellite) or (feed := load.feed(table.feed.source)) is None or feed.rejected:
        return False
    if load.empty:
        return True
    return bool(old and old.complete and feed.changes and not feed.changes.gone_count)


def _has_one_source(load: Load[Table]) -> bool:
    table, engine = load.table, load.engine
    if not isinstance(table, Status) or (feed := load.feed(table.satellite.feed.source)) is None:
        return False
    if feed.contract.indicator_field:
        return False
    if load.state.facts:
        return load.state.facts.has_one_source
    if load.empty or not table.satellite.store_record_source:
        return True
    other = f"{load.column(table.rules.record_source)} IS DISTINCT FROM {feed.record_source(engine).sql}"
    return not engine.first(f"SELECT 1 FROM {load.name} WHERE {other}")
