"""Carries out a plan: `update.py` for a group, `table.py` for one table."""
