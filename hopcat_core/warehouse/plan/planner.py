"""Works out each table's steps from its model, its contracts and what is stored. It only reads."""

from collections.abc import Sequence
from functools import cache, partial

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, LoadError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.signature import signature
from hopcat_core.base.types import parse_type
from hopcat_core.models import Query, Table
from hopcat_core.models.kinds.fact import Fact
from hopcat_core.models.kinds.pit import Pit
from hopcat_core.models.kinds.ranges import Ranges
from hopcat_core.models.kinds.scd2 import Scd2
from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.models.layout import Layouts, TargetColumn
from hopcat_core.models.secret_sql import fingerprint
from hopcat_core.warehouse import kinds
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.request import columns_read
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine, Stored
from hopcat_core.warehouse.journal.state import State
from hopcat_core.warehouse.options import Clock, UpdateOptions, adopted_tables, update_command
from hopcat_core.warehouse.plan import ddl, derived_keys, meaning, prefixes, recipes, spelling
from hopcat_core.warehouse.plan.descriptions import Descriptions
from hopcat_core.warehouse.plan.fittings import Fitter
from hopcat_core.warehouse.plan.outline import Outline, stand_in
from hopcat_core.warehouse.plan.review import Review
from hopcat_core.warehouse.plan.steps import (
    Convert,
    DefineView,
    LoadRows,
    Rebuild,
    Refuse,
    Skip,
    Step,
    TablePlan,
    Widen,
)


class Plans(dict[str, TablePlan]):
    """The tables' plans by id, in load order, across warehouses."""

    def __init__(self) -> None:
        super().__init__()
        self.stand_ins: dict[str, str] = {}
        """For `Outline`."""


class Planner:
    """Plans the tables of one warehouse. `plans` are those of earlier tables, made from no later one."""

    def __init__(
        self, stage: Stage, session: sources.Session, options: UpdateOptions, clock: Clock, plans: Plans
    ) -> None:
        self.stage, self.engine, self.models, self.states = stage, stage.engine, stage.models, stage.states
        self.options, self.clock, self.plans = options, clock, plans
        self.outline = Outline(stage, plans.stand_ins, session)
        self.descriptions = Descriptions(self.outline, self.layout_after)
        self.layouts = Layouts(self.models, self.descriptions.of, self.layout_after)
        stage.layouts = self.layouts  # each table's columns are worked out once
        self.definition = cache(self._definition)
        self._stored: dict[str, Stored | None] = {}
        self._altered: dict[str, Layout] = {}
        self._surveyed = stage.surveyed()
        self._fitter = Fitter(self.engine, self.models, options)
        self._adopted = adopted_tables(self.models, options)

    def stored(self, table: Table, engine: Engine | None = None) -> Stored | None:
        """A table as stored when first asked for. `engine` is the session to ask in, if not the planner's."""
        if table.id not in self._stored:
            place = table.target.schema, table.physical
            surveyed = self._surveyed.get(self.engine.table(*place))
            self._stored[table.id] = surveyed or (engine or self.engine).stored(*place)
        return self._stored[table.id]

    def layout_after(self, table: Table, engine: Engine | None = None) -> Layout | None:
        """A table's columns as this warehouse will report them once its plan is applied."""
        if not self.outline.is_here(table.target.connection):
            return None
        if table.id in self._altered:
            return self._altered[table.id]
        stored = self.stored(table, engine)
        return stored.layout if stored else None

    def _definition(self, table: Table) -> str:
        """Changes whenever the same source rows could give the table other rows."""
        contracts = self.models.contracts
        promised = [
            (contracts[source].indicator or None, contracts[source].layout) for source in table.sources
        ]
        settings = [
            (contracts[source].is_snapshot, contracts[source].indicator_field, contracts[source].deliveries)
            for source in table.sources
        ]
        secrets = [fingerprint(query) for query in table.queries]
        return signature(table, self.layouts.of(table), promised, settings, secrets, self.options.ghost_rows)

    def add(self, table: Table) -> None:
        self.plans[table.id] = plan = self.plan(table)
        if plan.layout and (plan.ddl or plan.defines_view):
            self.plans.stand_ins[table.id] = stand_in(self.engine, plan.layout)
            spelled = _spelled(self.engine, plan.layout)
            self._altered[table.id] = Layout(
                tuple(Column(name, parse_type(type_)) for name, type_ in spelled)
            )

    def plan(self, table: Table) -> TablePlan:
        for parent in self.models.upstream(table):
            if (above := self.plans.get(parent.id)) and (obstacle := above.obstacle):
                return TablePlan(table, (obstacle if isinstance(obstacle, Skip) else Skip(parent.name),))
        try:
            is_view = isinstance(table, SqlTable) and table.view and self.engine.can.views
            if isinstance(table, SqlTable) and is_view and self.outline.lasts(table, table.query):
                return self._fitter.fitted(self._view(table))
            return self._fitter.fitted(self._table(table))
        except HopcatError as error:
            return TablePlan(table, (Refuse(str(error)),))

    def comparable(self, table: Table) -> State | None:
        """The state of a table whose rows mean what its model says. Any other is new, or refused."""
        plan = self.plans.get(table.id) or self.plan(table)
        return None if plan.is_empty else plan.state

    def views_that_follow(self, plan: TablePlan) -> list[SqlTable]:
        """Where a view loses a column, the models' views above it that are to be defined again.

        As they are stored, they may name that column, so they cannot wait for their own turn.
        """
        stored = self.stored(plan.table)
        if not (stored and plan.layout and set(stored.layout.names) - set(plan.layout.names)):
            return []
        reached, following = {plan.table.id}, []
        for above in self.plans.values():
            view = above.table
            if above.is_view and any(parent.id in reached for parent in self.models.upstream(view)):
                reached.add(view.id)
                if above.defines_view and isinstance(view, SqlTable) and self.stored(view):
                    following.append(view)
        return following

    def _view(self, table: SqlTable) -> TablePlan:
        engine, name, stored = self.engine, ddl.name_of(self.engine, table), self.stored(table)
        if stored and not stored.view:
            raise LoadError(f"{name} is a table in the warehouse, but a view in the model. Drop the table.")
        self._allow([] if stored else [f"CREATE VIEW {name}"])
        wanted, state = self.layouts.of(table), self.states.get(engine, name)
        layout = Layout(tuple(Column(column.name, column.type) for column in wanted))
        same = stored and _spelled(engine, stored.layout) == _spelled(engine, layout)
        steps = () if same and state.defined == view_definition(engine, table) else (DefineView(not stored),)
        queries = {table.query: self.descriptions.of(table, table.query)}
        return TablePlan(table, steps, wanted, layout, is_view=True, state=state, queries=queries)

    def _table(self, table: Table) -> TablePlan:
        engine, options, name, found = (
            self.engine,
            self.options,
            ddl.name_of(self.engine, table),
            self.stored(table),
        )
        if found and found.view:
            raise LoadError(f"{name} is a view in the warehouse, but a table in the model. Drop the view.")
        self._refuse_missing_inputs(table)
        stored, wanted, queries = (
            found.layout if found else None,
            self.layouts.of(table),
            self._queries(table),
        )
        changes, layout = ddl.changes(engine, table, wanted, stored, convert=options.ddl == "convert")
        if stored and options.ddl == "skip":
            changes, layout = [], stored
            if options.load and (
                missing := next((column.name for column in wanted if not stored.column(column.name)), None)
            ):
                raise LoadError(f"{name} has no column {missing}. Let hopcat add it, with `--ddl apply`.")
        self._allow(ddl.statements(engine, name, changes))

        state = self.states.get(engine, name) if stored else State(taken=self.states.peek(name).taken)
        is_empty = not (stored and (state.facts.rows if state.facts else engine.has_rows(name)))
        # A dry run writes nothing, so this table's inputs would seem unchanged.
        if state.facts and (options.dry_run or state.facts.definition != self.definition(table)):
            state.facts = None
        now = self._meaning(table, wanted, stored, state, is_empty)
        ddl.refuse_lossy(engine, table, [step for step in changes if isinstance(step, Convert)])
        if blocker := engine.blocker(name, [step.column for step in changes if isinstance(step, Widen)]):
            raise LoadError(blocker)
        steps: list[Step] = list(changes)
        if options.load:
            self._refuse_erased_values(table)
            review = Review(
                engine=engine, models=self.models, options=options, table=table, name=name,
                load_date=self.clock.of(table.target), wanted=wanted, layout=stored or layout, empty=is_empty,
                state=state, feed=partial(self._feed, table), queries=queries.__getitem__, read=self._read,
            )  # fmt: skip
            prefixes.hold(review)
            derived_keys.hold(review)
            recipes.hold(review)
            spelling.hold(review)
            kinds.check(review)
            before, state.defined = (
                state.defined,
                signature(*table.recipe_of_rows) if table.recipe_of_rows else "",
            )
            if table.only_new:
                asked = signature(
                    [query.written or query.sql for query in table.queries],
                    [column.name for column in wanted],
                )
                state.takes_new, state.asked = not is_empty and state.asked == asked, asked
            state.meaning, state.owner = now, meaning.owner_of(self.models, table)
            steps.append(
                Rebuild() if before and state.defined not in ("", before) and not is_empty else LoadRows()
            )
        return TablePlan(table, tuple(steps), wanted, layout, is_empty=is_empty, state=state, queries=queries)

    def _queries(self, table: Table) -> dict[Query, Layout]:
        described = {query: self.descriptions.of(table, query) for query in table.queries}
        for layout in described.values():
            if missing := next((name for name in table.query_fields if not layout.column(name)), None):
                raise LoadError(f"Its query: {unknown('column', missing, layout.names)}")
        return described

    def _refuse_missing_inputs(self, table: Table) -> None:
        """The engine itself says what a query lacks."""
        inputs: Sequence[Table] = table.parents if isinstance(table, Scd2 | Pit) else ()
        if isinstance(table, Fact):
            lookups = (role.dimension for role in table.roles if role.how == "lookup")
            inputs = [dimension for dimension in lookups if not isinstance(dimension, Ranges)]
        for parent in inputs if self.options.load else ():
            self._read(parent)

    def _refuse_erased_values(self, table: Table) -> None:
        erased = self.stage.erased
        if erased.exist:
            erased.refuse_query(table)
            for source in table.sources:
                names = [column.name for column in columns_read(self.layouts, table, source)]
                erased.refuse_fields(self.models.contracts[source], names)

    def _read(self, table: Table) -> tuple[str, Layout]:
        layout = self.layout_after(table)
        if not self.outline.is_here(table.target.connection):
            layout = Layout(tuple(Column(column.name, column.type) for column in self.layouts.of(table)))
        if layout is None:
            raise LoadError(f"It reads {table.name}, which the warehouse does not have yet. Load that first.")
        return ddl.name_of(self.engine, table), layout

    def _feed(self, table: Table, source: str) -> Feed | None:
        is_read = source in self.models.read_by(table, self.options.source_group)
        return self.stage.outline(table, source) if is_read else None

    def _meaning(
        self,
        table: Table,
        wanted: Sequence[TargetColumn],
        stored: Layout | None,
        state: State,
        is_empty: bool,
    ) -> dict[str, str]:
        """What the table's rows will mean. Raises if those that it has meant something else."""
        models = self.models
        if table.id in self._adopted:
            state.meaning, state.recipe, state.owner = {}, {}, None
        now = meaning.settings_of(models, table, self._build_of)
        if stored:
            state.columns = state.columns or stored.names
        if stored and not is_empty:
            adopt = update_command(models, "--adopt", table.id, given=self.options)
            refusal = (
                meaning.missing_column(
                    self.engine, ddl.name_of(self.engine, table), table, wanted, stored, state, adopt
                )
                or meaning.other_owner(models, table, state, adopt)
                or meaning.changed_settings(state.meaning, now, adopt)
            )
            if refusal:
                raise refusal
        return now

    def _build_of(self, dimension: Table) -> str:
        if not self.outline.is_here(dimension.target.connection):
            return ""
        plan = self.plans.get(dimension.id)
        return (
            plan.state if plan else self.states.get(self.engine, ddl.name_of(self.engine, dimension))
        ).build

    def _allow(self, statements: list[str]) -> None:
        if statements and self.options.ddl in ("fail", "skip"):
            raise LoadError(f"It needs DDL, which this update may not run: {'; '.join(statements)}")


def view_definition(engine: Engine, view: SqlTable) -> str:
    """Changes with the view's model, and when someone else defines it again."""
    stored = "" if fingerprint(view.query) else engine.view_query(view.target.schema, view.physical)
    return signature(view.query.sql, view.query.dialect, fingerprint(view.query), stored)


def _spelled(engine: Engine, layout: Layout) -> list[tuple[str, str]]:
    return [(column.name, engine.sql_type(column.type)) for column in layout.columns]
