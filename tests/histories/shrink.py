"""Makes a failing history small, by leaving out whatever it still fails without."""

from dataclasses import replace

from histories.plain.wave import Wave
from histories.steps import Deliver


def shrunk(history, fails):
    """`fails(history)` says whether a history still shows the fault."""
    for smaller in (_plainer, _fewer_tables, _fewer_steps, _fewer_keys, _fewer_rows, _fewer_steps):
        position = 0
        while position < len(candidates := list(smaller(history))):
            if fails(candidates[position]):
                history = candidates[position]
            else:
                position += 1
    return history


def _plainer(history):
    for setting in (
        {"warehouse": "duckdb", "sources_in": "in place"},
        {"bulk": False},
        {"vault_settings": {}},
    ):
        if replace(history, **setting) != history:
            yield replace(history, **setting)


def _fewer_tables(history):
    tables = Wave(history).tables.values()
    needed = {name for table in tables for name in table.inputs()}
    for name in reversed(history.tables):
        if name not in needed and name != "size" and len(history.tables) > 1:
            gone = {name, "dim_flags"} if name == "fact" else {name}
            yield replace(history, tables={n: table for n, table in history.tables.items() if n not in gone})


def _fewer_steps(history):
    for position in reversed(range(len(history.steps))):
        yield replace(history, steps=history.steps[:position] + history.steps[position + 1 :])


def _fewer_keys(history):
    """Without the rows of one person or order."""
    rows = [row for step in history.steps if isinstance(step, Deliver) for row in step.rows]
    for first in dict.fromkeys(next(iter(row.items())) for row in rows):
        steps = [
            replace(step, rows=[row for row in step.rows if first not in row.items()])
            if isinstance(step, Deliver)
            else step
            for step in history.steps
        ]
        yield replace(history, steps=steps)


def _fewer_rows(history):
    for position, step in enumerate(history.steps):
        for number in range(len(step.rows) if isinstance(step, Deliver) else 0):
            steps = list(history.steps)
            steps[position] = replace(step, rows=step.rows[:number] + step.rows[number + 1 :])
            yield replace(history, steps=steps)
