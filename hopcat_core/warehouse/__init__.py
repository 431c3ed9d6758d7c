"""Loads models into a warehouse with set-based SQL. Read it in the order of a load.

`plan/` works out what will be done, `deliveries/` keeps what came in, `apply/` does it, and `journal/`
records how to take it back. `kinds/` has the load of each table kind, and `engines/` the databases.
"""

from hopcat_core.warehouse.apply.results import TableDone
from hopcat_core.warehouse.apply.update import Update, open_update
from hopcat_core.warehouse.deliveries.receiving import Wishes
from hopcat_core.warehouse.options import UpdateOptions
from hopcat_core.warehouse.plan.ddl import widening_sql
from hopcat_core.warehouse.plan.pending import pending_ddl
from hopcat_core.warehouse.plan.selection import select_tables
from hopcat_core.warehouse.sessions import Home, opening_home

__all__ = [
    "Home",
    "TableDone",
    "Update",
    "UpdateOptions",
    "Wishes",
    "open_update",
    "opening_home",
    "pending_ddl",
    "select_tables",
    "widening_sql",
]
