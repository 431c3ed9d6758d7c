"""A SQL table equals its query. One that asks for `only_new` rows keeps those it has. A view needs no load.

stored    query returns    afterwards    with `only_new`
1  A      2  B             2  B          1  A
                                         2  B
"""

from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.warehouse.apply.load import Load


def load(load: Load[SqlTable]) -> None:
    names = [column.name for column in load.wanted]
    relation, values = load.query(load.table.query, names)
    row = {name: load.put(name, value) for name, value in values.items()}
    load.check(relation)
    select = load.select(row, f"FROM {relation}")
    if load.table.only_new and load.gained and not load.empty:
        load.sync(_with_gained_columns(load, select, names))
        return
    if load.table.only_new:
        stored = "" if load.only_new or load.empty else f" EXCEPT ALL SELECT {load.columns} FROM {load.name}"
        load.append(f"SELECT * FROM ({select}) AS n{stored}")
        return
    load.refuse_taking_away(f"({select}) AS n", names, "Keep them in a satellite, and select from that.")
    load.sync(select)


def _with_gained_columns(load: Load[SqlTable], select: str, names: list[str]) -> str:
    """The query's rows, and those stored rows that none of them equals in the columns that the table had."""
    rows, _ = load.engine.scratch(select)
    same = (
        load.engine.match(load.column(name, "n"), load.column(name, "t"), load.stored(name).type)
        for name in names
        if load.stored(name).name not in load.gained
    )
    twins = f"SELECT 1 FROM {rows} AS n WHERE {' AND '.join((load.engine.true, *same))}"
    others = f"SELECT {load.columns} FROM {load.name} AS t WHERE NOT EXISTS ({twins})"
    return f"SELECT * FROM {rows} AS n UNION ALL {others}"
