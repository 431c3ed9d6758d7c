"""The operations database: the history of harvests, loads and quality runs."""

from hopcat_core.ops.store import Ops, OpsError, OpsTable, given_or_open, now, open_ops

__all__ = ["Ops", "OpsError", "OpsTable", "given_or_open", "now", "open_ops"]
