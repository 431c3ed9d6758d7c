"""How each table kind loads. A kind's module has a `load`, and may have a `check`.

`check` runs when the plan is made, and refuses what can be refused without a source row.
"""

import importlib
from datetime import datetime
from typing import Any

from hopcat_core.models import Table
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.plan.review import Review


def check(review: Review[Table]) -> None:
    if own := getattr(_module(review.table), "check", None):
        own(review)


def load(load: Load[Table]) -> None:
    _module(load.table).load(load)
    load.state.became_text = {}


def go_back(load: Load[Table], first: datetime | None) -> None:
    """Take a table back to the load date, for a delivery that has come late."""
    from hopcat_core.warehouse.kinds import going_back

    going_back.go_back(load, first)


def _module(table: Table) -> Any:
    return importlib.import_module(f"{__name__}.{table.kind}")
