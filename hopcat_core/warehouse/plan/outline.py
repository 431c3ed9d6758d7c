"""Has the engine check a model's query, and name its columns, before the tables that it reads are ready.

Each contract, and each table that the plan creates or alters, is stood in for by a CTE without rows:

    WITH "sat_customer" AS (SELECT CAST(NULL AS VARCHAR) AS "name", CAST(NULL AS DATE) AS "born")
    SELECT * FROM (<the query>) AS q

That needs only read access. The text is described and never run.
"""

from collections.abc import Mapping

from hopcat_core import sources
from hopcat_core.base.layout import Layout
from hopcat_core.base.types import DataType
from hopcat_core.models import Table
from hopcat_core.sources import Rows
from hopcat_core.warehouse.apply.inputs import Inputs
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql.clauses import aliased


def without_rows(engine: Engine, columns: Mapping[str, DataType]) -> str:
    nulls = {engine.quote(name): engine.cast("NULL", type_) for name, type_ in columns.items()}
    return f"SELECT {aliased(nulls)} WHERE {engine.false}"


class Outline(Inputs):
    """`stand_ins` has, by table id, a query without rows for each table that is not yet as it will be."""

    def __init__(self, stage: Stage, stand_ins: Mapping[str, str], session: sources.Session) -> None:
        """`session` is for queries on other connections. The load's own must not take its snapshot yet."""
        super().__init__(stage)
        self._stand_ins, self.session = stand_ins, session

    def _contract_rows(self, table: Table, source: str) -> str:
        values = self.stage.outline(table, source).values
        return without_rows(
            self.engine, {name: self.engine.storable(value.type) for name, value in values.items()}
        )

    def _fetched(self, engine: Engine, rows: Rows, origin: str) -> str:
        nulls = (
            f"{engine.cast('NULL', engine.storable(column.type))} AS {engine.quote(column.name)}"
            for column in rows.columns
        )
        return f"SELECT {', '.join(nulls)}"


def stand_in(engine: Engine, layout: Layout) -> str:
    return without_rows(engine, {column.name: column.type for column in layout.columns})
