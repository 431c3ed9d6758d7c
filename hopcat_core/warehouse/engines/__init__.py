"""The databases that can be a warehouse. A new one is a subclass of `Engine` and a line in `_ENGINES`."""

import importlib

from hopcat_core.base.errors import ProjectError
from hopcat_core.project import Connection
from hopcat_core.warehouse.engines.engine import Concealed, Engine, Stored

__all__ = ["Concealed", "Engine", "Stored", "engine_for"]

_ENGINES = {"duckdb": "DuckDB", "postgresql": "PostgreSQL", "trino": "Trino"}


def engine_for(connection: Connection) -> Engine:
    """An engine that is not yet connected."""
    if connection.dialect not in _ENGINES:
        raise ProjectError(
            f"The connection '{connection.name}' is {connection.dialect}, which cannot be a warehouse. "
            f"Point it at one of {', '.join(_ENGINES.values())} under `connections` in hopcat.yaml."
        )
    module = importlib.import_module(f"{__name__}.{connection.dialect}")
    engine: Engine = getattr(module, _ENGINES[connection.dialect])(connection)
    return engine
