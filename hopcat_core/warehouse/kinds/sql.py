"""A SQL table equals its query. A view needs no load."""

from hopcat_core.models.kinds.sql import SqlTable
from hopcat_core.warehouse.apply.load import Load


def load(load: Load[SqlTable]) -> None:
    names = [column.name for column in load.wanted]
    relation, values = load.query(load.table.query, names)
    row = {name: load.put(name, value) for name, value in values.items()}
    load.check(relation)
    select = load.select(row, f"FROM {relation}")
    load.refuse_taking_away(f"({select}) AS n", names, "Keep them in a satellite, and select from that.")
    load.sync(select)
