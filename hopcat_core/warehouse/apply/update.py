"""Loads a group's tables in order. A table that fails stops only those that are made from it."""

import queue
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from hopcat_core import sources
from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.layout import Layout
from hopcat_core.holds import WHOLE_WAVE, spread
from hopcat_core.models import Model, ModelSet, Table
from hopcat_core.models.modelset import model_path
from hopcat_core.models.vault import VaultTable
from hopcat_core.ops.loads import LoadedTable
from hopcat_core.project.controls import Hold
from hopcat_core.warehouse.apply.inputs import Columns
from hopcat_core.warehouse.apply.table import Warehouse
from hopcat_core.warehouse.deliveries.content import Doubt
from hopcat_core.warehouse.engines import Engine, engine_for
from hopcat_core.warehouse.options import Clock, UpdateOptions, adopted_tables

Status = Literal["LOADED", "PLANNED", "HELD", "SKIPPED", "FAILED"]


@dataclass(frozen=True)
class TableDone:
    """What became of one table."""

    table: Table
    result: LoadedTable
    sql: list[str] = field(default_factory=list)
    layout: Layout | None = None
    held_for: str = ""
    """The source whose delivery the content gate holds, if that is why the table is held."""

    @classmethod
    def of(
        cls, models: ModelSet, table: Table, status: Status, message: str = "", **more: Any
    ) -> "TableDone":
        model = getattr(models.model_of(table), "name", "")
        sql, layout, held_for = more.pop("sql", []), more.pop("layout", None), more.pop("held_for", "")
        return cls(
            table,
            LoadedTable(table.id, table.layer, model, table.kind, status, message=message, **more),
            sql,
            layout,
            held_for,
        )

    @property
    def ok(self) -> bool:
        return self.result.status in ("LOADED", "PLANNED")


def select_tables(models: ModelSet, options: UpdateOptions) -> list[Table]:
    """The tables that the options ask for, in load order."""
    named = {models.table(name).id for name in options.tables}
    adopted_tables(models, options)  # raises for a name that is unknown
    chosen = [_model(models, name) for name in options.models]
    in_models = {table.id for model in chosen for table in model.tables}
    tables = [
        table
        for table in models.tables
        if table.managed
        and (not options.layers or table.layer in options.layers)
        and (not named or table.id in named)
        and (not chosen or table.id in in_models)
        and (not isinstance(table, VaultTable) or models.read_by(table, options.source_group))
    ]
    if not tables and (options.layers or named or options.source_group or not models.models):
        raise ProjectError(f"Nothing in the group '{models.name}' is selected to load.")
    return tables


def _model(models: ModelSet, name: str) -> Model:
    path = model_path(models.project, name)
    found = [m for m in models.models if m.path == path] or [m for m in models.models if m.name == name]
    if not found:
        raise ProjectError(unknown("model", name, (each.name for each in models.models)))
    return found[0]


class Update:
    """Made by `open_update`."""

    def __init__(
        self, models: ModelSet, options: UpdateOptions, clock: Clock, homes: Mapping[str, Warehouse]
    ) -> None:
        self.models, self.options, self.clock = models, options, clock
        self._homes = homes
        self._stopped: dict[str, str] = {}

    def load(
        self, tables: Sequence[Table], live: Mapping[str, Layout], hold: Hold | None = None
    ) -> Iterator[TableDone]:
        """`live` has the sources' layouts as the gate saw them. `hold` overrides the group's."""
        warehouses = dict.fromkeys(self._homes[table.id] for table in tables)
        for warehouse in warehouses:
            own = [table for table in tables if self._homes[table.id] is warehouse]
            warehouse.prepare(own)
            wanted = [
                (t, self.models.read_by(t, self.options.source_group))
                for t in own
                if self.options.load or t.queries
            ]
            warehouse.stage.fill(wanted, warehouse.layouts, live, warehouse.definition)
        doubts = {key: doubt for warehouse in warehouses for key, doubt in warehouse.gate.doubts.items()}
        held = self._held(tables, doubts, hold or self.models.group.gate.hold)
        yield from held.values()
        tables = [table for table in tables if table.id not in held]
        vault = [table for table in tables if table.layer == "dv"]
        if (
            len(warehouses) == 1
            and len(vault) > 1
            and warehouse.engine.workers > 1
            and not self.options.dry_run
        ):
            yield from self._side_by_side(warehouse, vault)
            tables = tables[len(vault) :]
        for table in tables:
            yield self._load(table, self._homes[table.id].engine)
        for warehouse in warehouses:
            with suppress(HopcatError):  # the next wave finds the copies out of step, and makes them anew
                warehouse.stage.finish()

    def _held(self, tables: Sequence[Table], doubts: Mapping[str, Doubt], hold: Hold) -> dict[str, TableDone]:
        """By id, the tables that a doubtful delivery would reach. Under `hold: wave`, all others too."""
        if not doubts:
            return {}
        models, first = self.models, next(iter(doubts.values()))
        direct = {
            table.id: doubt.holds("This table reads it.")
            for table in tables
            for source in models.read_by(table, self.options.source_group)
            if (doubt := doubts.get(models.contracts.record(source).key))
        }
        held = spread(models, direct, first.holds(WHOLE_WAVE) if hold == "wave" else None)
        return {
            table.id: TableDone.of(models, table, "HELD", why.message, held_for=why.cause)
            for table in tables
            if (why := held.get(table.id))
        }

    def _side_by_side(self, warehouse: Warehouse, tables: Sequence[Table]) -> Iterator[TableDone]:
        futures: dict[str, Future[TableDone]] = {}
        idle = queue.LifoQueue[Engine]()
        idle.put(warehouse.engine)
        engines = [warehouse.engine]

        def load(table: Table, parents: list[Future[TableDone]]) -> TableDone:
            for parent in parents:
                parent.result()
            try:
                engine = idle.get_nowait()
            except queue.Empty:
                try:
                    engines.append(engine := sessions.enter_context(warehouse.engine.worker()))
                except HopcatError:  # the server allows no more sessions
                    engine = idle.get()
            try:
                return self._load(table, engine)
            finally:
                idle.put(engine)

        with ExitStack() as sessions, ThreadPoolExecutor(warehouse.engine.workers) as pool:
            try:
                for table in tables:
                    parents = [futures[each.id] for each in self.models.upstream(table) if each.id in futures]
                    futures[table.id] = pool.submit(load, table, parents)
                for future in futures.values():
                    yield future.result()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for engine in engines:
                    engine.cancel()
                raise

    def _load(self, table: Table, engine: Engine) -> TableDone:
        models, started = self.models, time.perf_counter()
        if cause := next(
            (self._stopped[e.id] for e in models.upstream(table) if e.id in self._stopped), None
        ):
            self._stopped[table.id] = cause
            return TableDone.of(models, table, "SKIPPED", f"It is made from {cause}, which failed.")
        engine.log = []
        try:
            layout, counts, rows, notes = self._homes[table.id].load(engine, table)
            if rows and (counts.added + counts.changed) * 10 > rows and table.id in self._read_later:
                engine.analyze(engine.table(table.target.schema, table.physical))
        except HopcatError as error:
            self._stopped[table.id] = table.name
            return TableDone.of(
                models, table, "FAILED", str(error), sql=engine.log, seconds=time.perf_counter() - started
            )
        if engine.dry:
            return TableDone.of(models, table, "PLANNED", sql=engine.log, layout=layout)
        if counts.quarantined:
            notes = [*notes, f"Rows set aside in the quarantine table: {counts.quarantined}."]
        return TableDone.of(
            models, table, "LOADED", " ".join(notes), sql=engine.log, layout=layout,
            rows_added=counts.added, rows_changed=counts.changed, rows_removed=counts.removed,
            rows_quarantined=counts.quarantined, row_count=rows, seconds=time.perf_counter() - started,
        )  # fmt: skip

    @cached_property
    def _read_later(self) -> set[str]:
        later = (table for table in self.models.tables if table.layer != "dv")
        return {each.id for table in later for each in self.models.upstream(table)}


@contextmanager
def open_update(
    models: ModelSet, tables: Sequence[Table], options: UpdateOptions, offline: Columns
) -> Iterator[Update]:
    """Lock the warehouses that these tables are in, waiting for any other wave. A dry run locks nothing."""
    connections = {
        name: models.project.connection(name) for name in {table.target.connection for table in tables}
    }
    engines = {
        each.place: engine_for(each) for each in sorted(connections.values(), key=lambda each: each.place)
    }
    locking = {address: engine for (address, _), engine in reversed(engines.items())}.values()
    with ExitStack() as stack:
        for engine in engines.values():
            engine.dry, engine.locks = options.dry_run, engine in locking
            stack.enter_context(engine.open(write=not options.dry_run))
        session = stack.enter_context(sources.Session(models.project))
        clock = Clock.start(options.load_date)
        homes = {
            at: Warehouse(engine, models, session, options, clock, offline) for at, engine in engines.items()
        }
        yield Update(
            models, options, clock, {t.id: homes[connections[t.target.connection].place] for t in tables}
        )
