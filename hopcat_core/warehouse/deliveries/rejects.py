"""Rows that a contract sets aside for a bad value are kept once, with the reason, in `hopcat_rejected`."""

from hopcat_core.base import types
from hopcat_core.catalog import Contract
from hopcat_core.models import Target
from hopcat_core.models.layout import TargetColumn
from hopcat_core.sources.look import FAULT
from hopcat_core.warehouse.deliveries.copies import CopyRows
from hopcat_core.warehouse.journal.writer import SideTable, Writer
from hopcat_core.warehouse.options import Clock
from hopcat_core.warehouse.sql.values import as_text

REJECTED = "hopcat_rejected"
_TEXTS = ("source", "reason", "row_data")
_COLUMNS = (TargetColumn("load_date", types.TIMESTAMP), *(TargetColumn(name, types.TEXT) for name in _TEXTS))


def keep_rejected(writer: Writer, contract: Contract, copy: CopyRows, rows: str, clock: Clock) -> None:
    """`rows` is a relation with the copy's columns, of which some are rejected."""
    engine, rejected = writer.engine, f"{rows} AS s WHERE NOT ({copy.is_good})"
    target = Target(connection=engine.connection.name)
    site = writer.side_table(SideTable(name=REJECTED, target=target), _COLUMNS)
    data = engine.json_object(
        [(kept.name, as_text(engine, copy.value(c))) for c, kept in copy.fields.items()]
    )
    source = engine.cast(engine.literal(contract.name), types.TEXT)
    same = " AND ".join(f"k.{name} = n.{name}" for name in _TEXTS)
    new = f"""SELECT {engine.literal(clock.of(target))} AS load_date, n.*
        FROM (SELECT DISTINCT {source} AS source, {FAULT} AS reason, {data} AS row_data FROM {rejected}) AS n
        WHERE NOT EXISTS (SELECT 1 FROM {writer.name(site.table)} AS k WHERE {same})"""
    writer.append(site, [column.name for column in _COLUMNS], new)
