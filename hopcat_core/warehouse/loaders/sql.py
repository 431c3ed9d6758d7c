"""A SQL table equals its query. A view needs no load."""

from hopcat_core.models.business import SqlTable
from hopcat_core.warehouse.load import Load


def load(load: Load[SqlTable]) -> None:
    relation, values = load.query(load.table.query, [each.name for each in load.wanted])
    row = {name: load.put(name, value) for name, value in values.items()}
    load.check(relation)
    load.sync(load.select(row, f"FROM {relation}"))
