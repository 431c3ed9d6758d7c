"""Takes a table back to the moment of a delivery that has come late. The later ones are then loaded again.

stored                 late       after going back
Oslo  (31 Jan)         28 Feb     Oslo  (31 Jan)
Rome  (31 Mar)
"""

from datetime import datetime

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.models import Table
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value


def go_back(load: Load[Table], first: datetime | None) -> None:
    """`first` is the moment of the earliest delivery that will be loaded again; None if that is not known."""
    table, moment = load.table, load.engine.literal(load.load_date)
    row = {load.engine.quote(name): load.engine.quote("t", name) for name in load.layout.names}
    if isinstance(table, Satellite | Status):
        start = reached = load.column(table.rules.load_date, "t")
        if isinstance(table, Satellite) and table.rules.load_end_date:
            end = load.column(table.rules.load_end_date, "t")
            row[load.column(table.rules.load_end_date)] = load.null(table.rules.load_end_date)
            reached = f"coalesce({end}, {start})"
        where = f"{reached} >= {moment}"
    elif isinstance(table, Dimension) and table.versioned and not table.effective:
        rules = table.rules
        start, end, loaded = (
            load.column(name, "t") for name in (rules.valid_from, rules.valid_to, rules.load_date)
        )
        is_last = f"{end} >= {moment}"
        row[load.column(rules.valid_to)] = (
            f"CASE WHEN {is_last} THEN {load.engine.literal(rules.open_end)} ELSE {end} END"
        )
        row[load.column(rules.current)] = load.put(rules.current, Value(f"({is_last})", types.BOOLEAN))
        row[load.column(rules.load_date)] = (
            f"CASE WHEN {loaded} >= {moment} THEN least({start}, {loaded}) ELSE {loaded} END"
        )
        where = f"({is_last} OR {loaded} >= {moment})"
        if table.surrogate and not table.surrogate_source:  # a key is never given to another member
            (highest,) = load.engine.first(
                f"SELECT max({load.column(table.surrogate)}) FROM {load.name}"
            ) or (0,)
            load.state.highest = max(load.state.highest, int(highest or 0))
    else:  # it has no history to go back in
        return
    unexplained = f"{start} >= {moment}" + (f" AND {start} < {load.engine.literal(first)}" if first else "")
    if load.engine.first(f"SELECT 1 FROM {load.name} AS t WHERE {unexplained}"):
        raise LoadError(
            f"A delivery of {load.load_date} has come late, and the table has later rows that no dated "
            "delivery gave it. Going back would lose those. Take it out of its source, or `--discard` it."
        )
    rows, kept = load.engine.scratch(
        f"SELECT {aliased(row)} FROM {load.name} AS t WHERE {where} AND {start} < {moment}"
    )
    load.counts.removed += load.engine.count(f"{load.name} AS t WHERE {where}") - kept
    load.writer.replace(load.site, load.layout.names, rows, where)
    load.state.facts, load.has_gone_back = None, True
    load.state.rewinds += 1
    load.notes.append(f"Its history from {load.load_date} on is made again, for a delivery that came late.")
