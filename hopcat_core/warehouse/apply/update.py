"""One group's update: plan, receive the deliveries, and go through the rounds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

from msgspec import structs

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.layout import Layout
from hopcat_core.models import ModelSet, Table
from hopcat_core.ops.loads import SourceRead
from hopcat_core.project.controls import Hold
from hopcat_core.warehouse.apply import rehearsal
from hopcat_core.warehouse.apply.results import TableDone
from hopcat_core.warehouse.apply.rounds import Rounds, Vet
from hopcat_core.warehouse.apply.table import Applier, Filler
from hopcat_core.warehouse.deliveries import upkeep
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.deliveries.receiving import Receiver, Wishes
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.entries import JournalLoad
from hopcat_core.warehouse.journal.keeper import Keeper
from hopcat_core.warehouse.options import Clock, UpdateOptions
from hopcat_core.warehouse.plan.planner import Planner, Plans
from hopcat_core.warehouse.plan.steps import Refuse, Skip, TablePlan
from hopcat_core.warehouse.sessions import Home, open_homes


class Update:
    """Made by `open_update`. `homes` has the warehouse of each table, by id."""

    def __init__(
        self, models: ModelSet, options: UpdateOptions, homes: Mapping[str, Home], session: sources.Session
    ) -> None:
        self.models, self.options, self.clock = models, options, Clock.start(options.load_date)
        self.plans = Plans()
        self._homes, self._session = homes, session
        self._planners: dict[Home, Planner] = {}
        self._keepers: dict[Home, Keeper] = {}
        self._received: dict[Receiver, list[Source]] = {}

    def plan(self, tables: Sequence[Table], live: Mapping[str, Layout]) -> None:
        """`live` has the sources' layouts as the gate saw them."""
        with sources.Session(self.models.project) as describing:
            for home in dict.fromkeys(self._homes.values()):
                stage = Stage(home.engine, self.models, self._session, home.states, live)
                stage.surveyed = home.surveyed
                self._planners[home] = Planner(stage, describing, self.options, self.clock, self.plans)
            for table in tables:
                self._planners[self._homes[table.id]].add(table)
        for planner in self._planners.values():
            planner.stage.loading = {plan.table.id for plan in self._free}

    def engine_of(self, table: Table) -> Engine:
        return self._homes[table.id].engine

    @property
    def _free(self) -> list[TablePlan]:
        return [plan for plan in self.plans.values() if not plan.obstacle]

    def obstacles(self) -> Iterator[TableDone]:
        """The tables that the plan refuses or skips."""
        for plan in self.plans.values():
            match plan.obstacle:
                case Refuse(reason):
                    yield TableDone.of(self.models, plan.table, "FAILED", reason, steps=plan.steps)
                case Skip(cause):
                    message = f"It is made from {cause}, which failed."
                    yield TableDone.of(self.models, plan.table, "SKIPPED", message, steps=plan.steps)

    def withhold(self, tables: Sequence[Table]) -> None:
        """These tables are not to load after all."""
        for table in tables:
            self.plans.pop(table.id, None)

    # Deliveries

    def receive(self, tables: Sequence[Table], wishes: Wishes, load_id: str = "") -> None:
        """Look at the sources of these tables, planned or not. Without a load's id, nothing is kept."""
        record = JournalLoad(load_id, self.models.name, self.clock.moment, datetime.now(UTC))
        keep = self.models.project.config.keep_undo
        discarding = {contract.key for contract in self.models.contracts.all(self.options.discard)}
        for home, planner in self._planners.items():
            keeper = Keeper(home.engine, home.states, record, keep) if load_id else None
            if keeper:
                self._keepers[home] = keeper
                keeper.begin()
            elif not home.engine.can.stages_unwritten:
                raise ProjectError("This warehouse has no temporary tables, so a plan cannot count rows.")
            wanted = self._sources(
                planner.stage, [table for table in tables if self._homes[table.id] is home]
            )
            for source in (source for source in wanted if source.contract.key in discarding):
                upkeep.discard(keeper, source)
            receiver = Receiver(planner.stage, self.options, self.clock, keeper, wishes)
            receiver.receive(wanted, planner.stage.live)
            self._received[receiver] = wanted

    def _sources(self, stage: Stage, tables: Sequence[Table]) -> list[Source]:
        """The sources to read. For a table that is not planned, only those that the gate could look at."""
        found = (
            source
            for table in (tables if self.options.load else ())
            for source in stage.sources_of(table, self.options.source_group)
            if table.id in self.plans or source.contract.key in stage.live
        )
        return list(dict.fromkeys(found))

    def reads(self) -> list[SourceRead]:
        """How each source was read, for those that could be."""
        return [read for receiver in self._received for read in receiver.reads.values()]

    def received(self) -> Iterator[tuple[Stage, Source]]:
        """The sources that were looked at, each with the stage of its warehouse."""
        for receiver, wanted in self._received.items():
            yield from ((receiver.stage, source) for source in wanted if not source.error)

    def judge(self, unfit: Mapping[str, str]) -> None:
        """Mark each latest delivery that breaks a blocking rule, so that no later wave takes it for a good
        one.

        `unfit` has that rule by contract key, or an empty text.
        """
        for receiver, wanted in self._received.items():
            for source in (source for source in wanted if source.contract.key in unfit and not source.error):
                latest, reason = source.inbox.latest, unfit[source.contract.key]
                if receiver.keeper and latest and latest.unfit != reason and latest in source.waiting:
                    latest.unfit = reason
                    upkeep.save(receiver.keeper, source)

    def finish(self) -> list[SourceRead]:
        """What was read of each source, and what still waits."""
        for keeper in self._keepers.values():
            with suppress(HopcatError):  # the next wave expires what is left
                keeper.expire()
        return [read for receiver, wanted in self._received.items() for read in receiver.finish(wanted)]

    # Tables

    def load(self, hold: Hold, vet: Vet) -> Iterator[TableDone]:
        """Apply the plan."""
        plans, fillers = self._free, dict[str, Filler]()
        for home, planner in self._planners.items():
            if own := [plan.table for plan in plans if self._homes[plan.table.id] is home]:
                applier = Applier(planner, self._keepers[home])
                applier.begin(own)
                fillers |= {table.id: applier for table in own}
        yield from Rounds(self.models, self.options, plans, fillers, hold, vet).run()

    def preview(self, hold: Hold, vet: Vet) -> Iterator[TableDone]:
        """The plan of each table, with what `options.preview` asks for. Nothing is written."""
        plans, sql, counted = self._free, dict[str, list[str]](), dict[str, TableDone]()
        for home, planner in self._planners.items() if "sql" in self.options.preview else ():
            own = [plan for plan in plans if self._homes[plan.table.id] is home]
            sql |= {plan.table.id: text for plan, text in rehearsal.statements(planner, own)}
        if "rows" in self.options.preview:
            counters = {home: rehearsal.Counter(planner) for home, planner in self._planners.items()}
            fillers: dict[str, Filler] = {
                plan.table.id: counters[self._homes[plan.table.id]] for plan in plans
            }
            counted = {
                done.table.id: done
                for done in Rounds(self.models, self.options, plans, fillers, hold, vet).run()
            }
        for plan in plans:
            done = counted.get(plan.table.id) or TableDone.of(
                self.models, plan.table, "LOADED", steps=plan.steps
            )
            if done.ok:
                done = replace(
                    done, result=structs.replace(done.result, status="PLANNED", message="", row_count=None)
                )
            yield replace(done, sql=sql.get(plan.table.id, []), layout=plan.layout)


@contextmanager
def open_update(
    models: ModelSet, tables: Sequence[Table], options: UpdateOptions, home: Callable[[], Home] | None = None
) -> Iterator[Update]:
    """Lock the warehouses that these tables are in, waiting for any other wave. A dry run locks nothing, and
    may bring the `home` of all its tables from `opening_home`."""
    with ExitStack() as stack:
        if home:
            homes = {table.id: home() for table in tables}
        else:
            homes = stack.enter_context(open_homes(models, tables, write=not options.dry_run))
        yield Update(models, options, homes, stack.enter_context(sources.Session(models.project)))
