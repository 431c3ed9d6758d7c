"""Rows that cannot be loaded are counted, and kept once in a table with Hop's columns and the row itself."""

from collections.abc import Mapping

from hopcat_core.base import types
from hopcat_core.base.sql import literal, quote_all
from hopcat_core.models import Table
from hopcat_core.models.layout import TargetColumn
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value, as_text

_TEXTS = (
    "model_name", "child_table", "parent_table", "policy", "reason",
    "business_key", "parent_hash", "record_source", "row_data",
)  # fmt: skip
_COLUMNS = (TargetColumn("load_date", types.TIMESTAMP), *(TargetColumn(name, types.TEXT) for name in _TEXTS))


class _Quarantine(Table):
    kind, layer = "quarantine", "dv"


def quarantine(
    load: Load[Table],
    name: str,
    rows: str,
    values: Mapping[str, Value],
    reason: str,
    details: Mapping[str, str],
) -> None:
    """`rows` follows a FROM. `values` are kept as JSON."""
    engine = load.engine
    data = engine.json_object([(field, as_text(engine, value)) for field, value in values.items()])
    row = {
        "model_name": literal(load.model),
        "child_table": literal(load.table.name),
        "reason": literal(reason),
    }
    row |= {**details, "row_data": data}
    diverted = (
        f"SELECT DISTINCT {aliased({k: engine.cast(v, types.TEXT) for k, v in row.items()})} FROM {rows}"
    )
    if not (count := engine.count(rows)):
        return
    table = _Quarantine(name=name, target=load.table.target)
    engine.exclusive()
    if not load.counts.quarantined:  # the first rows of this load
        for statement in ddl.plan(engine, table, _COLUMNS, engine.stored(table.target.schema, name))[0]:
            engine.execute(statement)
    load.counts.quarantined += count
    kept = ddl.name_of(engine, table)
    same = " AND ".join(f"q.{each} = n.{each}" for each in ("child_table", "reason", "row_data"))
    engine.execute(
        f"""INSERT INTO {kept} (load_date, {quote_all(row)})
        SELECT {literal(load.load_date)}, n.* FROM ({diverted}) AS n
        WHERE NOT EXISTS (SELECT 1 FROM {kept} AS q WHERE {same})"""
    )
