"""Loads models into a warehouse with set-based SQL. `update.py` runs it; `loaders/` has each table kind."""

from hopcat_core.warehouse.ddl import pending_ddl, widening_sql
from hopcat_core.warehouse.options import UpdateOptions
from hopcat_core.warehouse.update import TableDone, open_update, select_tables

__all__ = ["TableDone", "UpdateOptions", "open_update", "pending_ddl", "select_tables", "widening_sql"]
