"""What `plan` and `undo` promise. Both are judged by the real warehouse before and after."""

from histories.plain.table import Disagreement, same, values


def check_plan(plan, results, plain, before, after):
    """`before` and `after` give each table's column types around the load that followed the plan."""
    for table in plan.tables:
        name, loaded = table.name, table.name in results and results[table.name].status == "LOADED"
        if (loaded and table.status != "PLANNED") or (
            name in plain.foreseeable and table.status == "PLANNED"
        ):
            raise Disagreement(f"The plan has {name} {table.status}, but it is {results[name].status}")
        if any(step.step == "define_view" for step in table.steps):
            continue
        steps = table.steps if loaded or name in plain.begun else ()
        foreseen = {(s.step, s.column) for s in steps if s.step in ("create", "add_column", "widen")}
        if foreseen != (done := _ddl(before.get(name), after.get(name))):
            raise Disagreement(f"The plan has other DDL for {name}\n  planned {foreseen}\n  done {done}")


def _ddl(before, after):
    if before is None:
        return {("create", "")} if after else set()
    changed = (column for column, type_ in after.items() if before.get(column) != type_)
    return {("widen" if column in before else "add_column", column) for column in changed}


def check_same_rows(action, expected, stored):
    """A table that is gone counts as empty, and a column that is gone as NULL."""
    for name in expected.keys() | stored.keys():
        sides = expected.get(name, []), stored.get(name, [])
        columns = list(dict.fromkeys(column for rows in sides for row in rows for column in row))
        same(f"After {action}, {name}", columns, *([values(row, columns) for row in rows] for rows in sides))
