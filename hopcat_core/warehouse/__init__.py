"""Loads models into a warehouse with set-based SQL. `update.py` runs it; `loaders/` has each table kind."""

from hopcat_core.warehouse.apply.update import TableDone, open_update, select_tables
from hopcat_core.warehouse.options import UpdateOptions
from hopcat_core.warehouse.plan.ddl import pending_ddl, widening_sql

__all__ = ["TableDone", "UpdateOptions", "open_update", "pending_ddl", "select_tables", "widening_sql"]
