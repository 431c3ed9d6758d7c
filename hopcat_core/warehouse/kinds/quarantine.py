"""Rows that cannot be loaded are counted, and kept once in a table with Hop's columns and the row itself."""

from collections.abc import Mapping

from hopcat_core.base import types
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.journal.writer import SideTable
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value, as_text

_TEXTS = (
    "model_name", "child_table", "parent_table", "policy", "reason",
    "business_key", "parent_hash", "record_source", "row_data",
)  # fmt: skip
_COLUMNS = (TargetColumn("load_date", types.TIMESTAMP), *(TargetColumn(name, types.TEXT) for name in _TEXTS))


def quarantine(
    load: Load[Table],
    name: str,
    rows: str,
    values: Mapping[str, Value],
    reason: str,
    details: Mapping[str, str],
) -> None:
    """Keep `rows`, which follows a FROM, in the quarantine table `name`, with their `values` as JSON."""
    engine = load.engine
    data = engine.json_object([(field, as_text(engine, value)) for field, value in values.items()])
    row = {
        "model_name": engine.literal(load.model),
        "child_table": engine.literal(load.table.name),
        "reason": engine.literal(reason),
    }
    row |= {**details, "row_data": data}
    texts = {column: engine.cast(sql, types.TEXT) for column, sql in row.items()}
    diverted = f"SELECT DISTINCT {aliased(texts)} FROM {rows}"
    if not (count := engine.count(rows)):
        return
    engine.exclusive()
    site = load.writer.side_table(SideTable(name=name, target=load.table.target), _COLUMNS)
    load.counts.quarantined += count
    same = " AND ".join(f"q.{column} = n.{column}" for column in ("child_table", "reason", "row_data"))
    new = f"""SELECT {engine.literal(load.load_date)} AS load_date, n.* FROM ({diverted}) AS n
        WHERE NOT EXISTS (SELECT 1 FROM {load.writer.name(site.table)} AS q WHERE {same})"""
    load.writer.append(
        site, [column.name for column in map(site.layout.column, ["load_date", *row]) if column], new
    )
