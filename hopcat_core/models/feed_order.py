"""The cursor of a feed of operations orders the rows of one key, in each table that names no order itself."""

from contextlib import suppress
from dataclasses import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.table import Model, Table


def with_feed_order(model: Model, contracts: Contracts) -> Model:
    """A status table then goes by its satellite as that has become, with any order from hopcat.yaml too."""

    def ordered(table: Table) -> Table:
        if (
            not (isinstance(table, Satellite | Dimension) and table.managed and table.sources)
            or table.order_by
        ):
            return table
        with suppress(ProjectError):  # the model check names the table
            settings = contracts[table.sources[0]].deliveries
            if (
                settings.operation
                and settings.cursor
                and all(query.is_whole_contract for query in table.queries)
            ):
                if isinstance(table, Satellite):
                    return replace(table, order_by=(settings.cursor,), order_restarts=False)
                return replace(table, order_by=(settings.cursor,))
        return table

    tables = list(map(ordered, model.tables))
    satellites = {table.id: table for table in tables if isinstance(table, Satellite)}

    def linked(table: Table) -> Table:
        if (
            isinstance(table, Status)
            and satellites.get(table.satellite.id, table.satellite) is not table.satellite
        ):
            return replace(table, satellite=satellites[table.satellite.id])
        return table

    return replace(model, tables=tuple(map(linked, tables)))
