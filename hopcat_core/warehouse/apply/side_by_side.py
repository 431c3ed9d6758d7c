"""Loads vault tables in several sessions at once, each after the tables that it points at."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from hopcat_core.base.errors import HopcatError
from hopcat_core.models import ModelSet
from hopcat_core.warehouse.deliveries.turns import Turn
from hopcat_core.warehouse.engines import Engine

R = TypeVar("R")


def side_by_side(
    models: ModelSet, home: Engine, turns: Sequence[Turn], take: Callable[[Turn, Engine], R]
) -> Iterator[R]:
    """The results come in the order of the turns."""
    futures: dict[str, Future[R]] = {}
    idle = queue.LifoQueue[Engine]()
    idle.put(home)
    engines = [home]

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
                parents = [
                    futures[parent.id] for parent in models.upstream(turn.table) if parent.id in futures
                ]
                futures[turn.table.id] = pool.submit(load, turn, parents)
            for future in futures.values():
                yield future.result()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for engine in engines:
                engine.cancel()
            raise
