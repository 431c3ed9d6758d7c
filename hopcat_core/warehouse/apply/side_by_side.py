"""Loads vault tables in several sessions at once, each after the tables that it points at."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from hopcat_core.base.errors import HopcatError
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.warehouse.deliveries.following import takes_any_row_once
from hopcat_core.warehouse.deliveries.turns import Turn
from hopcat_core.warehouse.engines import Engine

R = TypeVar("R")


def _depend_on_order(tables: Sequence[Table]) -> list[Table]:
    """Once a table infers keys into a hub, what another finds there depends on which of them is first."""
    infers = (table.orphans == "infer" for table in tables if isinstance(table, Link | Satellite))
    return [table for table in tables if not takes_any_row_once(table)] if any(infers) else []


def side_by_side(
    models: ModelSet, home: Engine, turns: Sequence[Turn], take: Callable[[Turn, Engine], R]
) -> Iterator[R]:
    """The results come in the order of the turns."""
    futures: dict[str, Future[R]] = {}
    idle = queue.LifoQueue[Engine]()
    idle.put(home)
    engines = [home]
    in_order = _depend_on_order([turn.table for turn in turns])

    def load(turn: Turn, parents: list[Future[R]]) -> R:
        for parent in parents:
            parent.result()
        try:
            engine = idle.get_nowait()
        except queue.Empty:
            try:
                engines.append(engine := sessions.enter_context(home.worker()))
            except HopcatError:  # the server allows no more sessions
                engine = idle.get()
        try:
            return take(turn, engine)
        finally:
            idle.put(engine)

    with ExitStack() as sessions, ThreadPoolExecutor(home.can.workers) as pool:
        try:
            for turn in turns:
                before = [*models.upstream(turn.table), *(in_order if turn.table in in_order else ())]
                parents = [futures[table.id] for table in before if table.id in futures]
                futures[turn.table.id] = pool.submit(load, turn, parents)
            for future in futures.values():
                yield future.result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for engine in engines:
                engine.cancel()
            raise
