"""The load of each table kind. A new kind is a model type, a layout, and a module here with a `load`."""

import importlib
from collections.abc import Callable
from typing import Any

from hopcat_core.models import Table
from hopcat_core.warehouse.apply.load import Load


def loader(table: Table) -> Callable[[Load[Any]], None]:
    load: Callable[[Load[Any]], None] = importlib.import_module(f"{__name__}.{table.kind}").load
    return load
