"""Makes a run's events cheaper to store in Dagster's SQLite history.

Dagster makes a new SQLAlchemy engine for each event, and so connects, compiles its statements and flushes its
file every time. That takes several times as long as a table that has nothing to load.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import dagster as dg
import sqlalchemy

_BUSY_SECONDS = 60


@contextmanager
def lasting_connections(instance: dg.DagsterInstance) -> Iterator[None]:
    """Inside, each file of the event log has one engine. Any other storage is left as it is.

    The method that this replaces is not public. A test counts the engines, and fails if it no longer helps.
    """
    storage: Any = instance.event_log_storage
    if type(storage).__name__ != "SqliteEventLogStorage":
        yield
        return
    connect_anew = storage._connect

    @cache
    def engine_of(shard: str) -> sqlalchemy.Engine:
        with connect_anew(shard):  # which creates its tables
            pass
        engine = sqlalchemy.create_engine(
            storage.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS}
        )
        # In a write-ahead log, a power cut may then lose the last events, but never damages the file.
        sqlalchemy.event.listen(engine, "connect", lambda new, _: new.execute("PRAGMA synchronous = NORMAL"))
        engines.callback(engine.dispose)
        return engine

    @contextmanager
    def connect(shard: str) -> Iterator[sqlalchemy.Connection]:
        engine = engine_of(shard)
        with storage._db_lock, engine.begin() as connection:
            yield connection

    with ExitStack() as engines:
        for name, method in {"_connect": connect, "has_table": cache(storage.has_table)}.items():
            setattr(storage, name, method)
            engines.callback(delattr, storage, name)
        yield
