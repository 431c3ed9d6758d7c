"""One warehouse during a wave. It loads each table in a transaction of its own: DDL, rows and state."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import NamedTuple

from hopcat_core import sources
from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import literal
from hopcat_core.models import ModelSet, Table, Target
from hopcat_core.models.business import SqlTable
from hopcat_core.models.layout import Layouts, TargetColumn
from hopcat_core.models.vault import Satellite, VaultTable
from hopcat_core.warehouse.apply.inputs import Columns, Inputs
from hopcat_core.warehouse.apply.load import Counts, Load
from hopcat_core.warehouse.deliveries.content import ContentGate
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine, Stored
from hopcat_core.warehouse.journal.state import Facts, State, States, signature
from hopcat_core.warehouse.kinds import loader
from hopcat_core.warehouse.options import Clock, UpdateOptions, adopted_tables, confirmed_sources
from hopcat_core.warehouse.plan import ddl, meaning, recipes, spelling


class Loaded(NamedTuple):
    layout: Layout
    counts: Counts
    rows: int | None
    """None for a view."""
    notes: list[str]


class Warehouse:
    def __init__(
        self,
        engine: Engine,
        models: ModelSet,
        session: sources.Session,
        options: UpdateOptions,
        clock: Clock,
        offline: Columns,
    ) -> None:
        """`offline` gives a table's columns in a dry run, when what its SQL reads may not exist yet."""
        self.engine, self.models, self.options, self.clock = engine, models, options, clock
        self.states = States(engine)
        self.gate = ContentGate(engine, models, confirmed_sources(models, options), self._comparable)
        self.stage = Stage(engine, models, session, self.states, self.gate)
        self.inputs = Inputs(self.stage)
        self.layouts = Layouts(models, self.inputs.describe, self.inputs.stored)
        self.columns = offline if engine.dry else self.layouts.of
        self.definition = cache(self._definition)
        self._cycles: dict[Target, int] = {}

    def _definition(self, table: Table) -> str:
        """Changes whenever the same source rows could give the table other rows."""
        contracts = self.models.contracts
        promised = [(contracts.record(n).source.source_indicator, contracts.layout(n)) for n in table.sources]
        return signature(table, self.layouts.of(table), promised, self.options.ghost_rows)

    def _comparable(self, table: Table) -> State | None:
        """The state of a table that has rows which mean what its model says. Any other is new, or refused."""
        engine, name = self.engine, ddl.name_of(self.engine, table)
        if (stored := engine.stored(table.target.schema, table.physical)) is None or not engine.has_rows(
            name
        ):
            return None
        state = self.states.get(engine, name)
        if not isinstance(table, VaultTable):
            return state
        models, wanted = self.models, self.layouts.of(table)
        now = dict(meaning.settings_of(models, table, build_of=str))  # only a fact asks for a build
        is_refused = (
            recipes.differences(table, state)
            or meaning.missing_column(models, name, table, wanted, stored.layout, state)
            or meaning.changed_settings(models, table, state.meaning, now)
        )
        return None if is_refused else state

    def prepare(self, tables: Iterable[Table]) -> None:
        """What all tables share: schemas, the state table and the run's number."""
        engine, targets = self.engine, dict.fromkeys(table.target for table in tables)
        for schema in dict.fromkeys(target.schema for target in targets):
            engine.ensure_schema(schema)
        self.states.create(engine)
        counted: dict[str, int] = {}
        for target in (each for each in targets if each.cycle_column and self.options.load):
            name = engine.table(target.schema, target.cycle_table)
            if name not in counted:
                with engine.transaction():
                    engine.execute(
                        f"CREATE TABLE IF NOT EXISTS {name} (cycle_id BIGINT, updated_at TIMESTAMP(6))"
                    )
                    counted[name] = (
                        1 + (engine.first(f"SELECT coalesce(max(cycle_id), 0) FROM {name}") or [0])[0]
                    )
                    engine.replace(
                        name,
                        "cycle_id, updated_at",
                        f"SELECT {counted[name]}, {literal(self.clock.of(target))}",
                    )
            self._cycles[target] = counted[name]

    def load(self, engine: Engine, table: Table) -> Loaded:
        name, stored = ddl.name_of(engine, table), engine.stored(table.target.schema, table.physical)
        if (
            isinstance(table, SqlTable)
            and table.view
            and engine.has_views
            and self.inputs.lasts(table, table.query)
        ):
            return self._view(table, name, stored)
        wanted = self.columns(table)
        kinds = (
            ddl.other_kinds(engine, table, wanted, stored.layout)
            if stored and self.options.ddl == "convert"
            else []
        )
        statements, layout = ddl.plan(engine, table, wanted, stored, kinds)
        if stored and self.options.ddl == "skip":
            statements, layout = [], stored.layout
        self._allow(statements)
        state = self.states.get(engine, name) if stored else State()
        if state.facts and state.facts.definition != self.definition(table):
            state.facts = None
        feeds = [feed for source in table.sources if (feed := self.stage.feed(table, source))]
        if state.facts and feeds and not statements and all(feed.before and not feed.count for feed in feeds):
            return Loaded(layout, Counts(), state.facts.rows, [])

        now = self._meaning(engine, table, wanted, stored, state)
        ddl.refuse_lossy(engine, table, kinds)
        with engine.transaction():
            if state.facts and not self.states.hold(engine, name):
                state.facts = None
            if not state.facts and any(feed.before for feed in feeds):
                raise LoadError("Something else wrote to it during this wave. Run the wave again.")
            with engine.altering(name) if any(ddl.WIDEN in each for each in statements) else nullcontext():
                for statement in statements:
                    engine.execute(statement)
            load = Load(
                engine=engine,
                table=table,
                models=self.models,
                load_date=self.clock.of(table.target),
                zone=self.clock.zone(table.target),
                cycle=self._cycles.get(table.target) if table.target.cycle_column else None,
                options=self.options,
                wanted=wanted,
                layout=layout,
                created=stored is None,
                state=state,
                states=self.states,
                feed=partial(self.stage.feed, table),
                query=partial(self.inputs.run, table),
                read=cache(partial(self.inputs.table, engine, self.columns)),
            )
            before, _ = load.extent
            if self.options.load:
                recipes.hold(load)
                spelling.hold(load)
                loader(table)(load)
                state.meaning, state.owner = now, meaning.owner_of(self.models, table)
                state.profiles |= self.gate.profiles.get(table.id, {})
                state.columns = [load.stored(each.name).name for each in wanted]
            for statement in () if stored else ddl.constraints(engine, table):
                if "REFERENCES" in statement:  # it locks the parent, and links name theirs in any order
                    engine.exclusive()
                engine.execute(statement)
            rows = before + load.counts.added - load.counts.removed
            state.facts = self._facts(load, feeds, rows)
            self.states.put(engine, name, state)
        return Loaded(layout, load.counts, rows, load.notes)

    def _meaning(
        self,
        engine: Engine,
        table: Table,
        wanted: Sequence[TargetColumn],
        stored: Stored | None,
        state: State,
    ) -> dict[str, str]:
        """What the table's rows will mean. Raises if those that it has meant something else."""
        models, name = self.models, ddl.name_of(engine, table)
        if table.id in adopted_tables(models, self.options):
            state.meaning, state.recipe, state.owner = {}, {}, None
        built = cache(lambda of: self.states.build_of(engine, ddl.name_of(engine, of)))
        now = dict(meaning.settings_of(models, table, built))
        if stored:
            state.columns = state.columns or stored.layout.names
            refusal = (
                meaning.missing_column(models, name, table, wanted, stored.layout, state)
                or meaning.other_owner(models, table, state)
                or meaning.changed_settings(models, table, state.meaning, now)
            )
            if refusal and engine.has_rows(name):
                raise refusal
        return now

    def _facts(self, load: Load[Table], feeds: Sequence[Feed], rows: int) -> Facts | None:
        """What lets the next wave give the table only the rows that changed."""
        if not (seen := self.stage.versions(load.table)):
            return None
        old, (before, latest) = load.state.facts or Facts(), load.extent
        if load.counts.added:
            latest = max(latest or load.load_date, load.load_date)
        if not isinstance(load.table, Satellite):  # keys stay for good, whatever else is loaded
            seen = old.seen | seen
        complete = not before or (old.complete and all(feed.before for feed in feeds))
        return Facts(self.definition(load.table), rows, latest, seen, complete)

    def _allow(self, statements: list[str]) -> None:
        if statements and self.options.ddl in ("fail", "skip"):
            raise LoadError(f"It needs DDL, which this update may not run: {'; '.join(statements)}")

    def _view(self, table: SqlTable, name: str, stored: Stored | None) -> Loaded:
        if stored and not stored.view:
            raise LoadError(f"{name} is a table in the warehouse, but a view in the model. Drop the table.")
        self._allow([] if stored else [f"CREATE VIEW {name}"])
        columns = tuple(Column(each.name, each.type) for each in self.columns(table))
        with self.engine.transaction():
            self.engine.define_view(name, self.inputs.sql(table, table.query))
        return Loaded(Layout(columns), Counts(), None, [])
