"""A SQL table equals its query. One that asks for `only_new` rows keeps those it has. A view needs no
load."""

from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.warehouse.apply.load import Load


def load(load: Load[SqlTable]) -> None:
    names = [column.name for column in load.wanted]
    relation, values = load.query(load.table.query, names)
    row = {name: load.put(name, value) for name, value in values.items()}
    load.check(relation)
    select = load.select(row, f"FROM {relation}")
    if load.table.only_new:
        stored = "" if load.only_new or load.empty else f" EXCEPT ALL SELECT {load.columns} FROM {load.name}"
        load.append(f"SELECT * FROM ({select}) AS n{stored}")
        return
    load.refuse_taking_away(f"({select}) AS n", names, "Keep them in a satellite, and select from that.")
    load.sync(select)
