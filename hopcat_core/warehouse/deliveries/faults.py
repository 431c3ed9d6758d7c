"""Whether a table loses nothing by passing over a delivery that is at fault."""

from collections.abc import Sequence

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.copies import there_at
from hopcat_core.warehouse.deliveries.request import identity_of
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.deliveries.turns import Portion, Turn
from hopcat_core.warehouse.journal.inbox import Delivery
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import as_text


def can_be_passed(stage: Stage, turn: Turn) -> bool:
    """A turn can, if a later one makes up for each of its portions."""
    news = [portion for portion in turn.portions.values() if portion.is_news]
    return not turn.is_last and all(_is_made_up_for(stage, turn, portion) for portion in news)


def _is_made_up_for(stage: Stage, turn: Turn, portion: Portion) -> bool:
    contract = portion.source.contract
    if portion.is_withdrawn:
        return True
    if portion.is_last:
        return False
    if portion.parts is not None:
        return contract.is_snapshot or parts.taking(turn.table, contract) == "all"
    later = (d for d in portion.source.due(turn.table) if d.number > portion.delivery.number)
    return contract.is_snapshot or any(_mends(stage, portion, delivery) for delivery in later)


def _mends(stage: Stage, portion: Portion, later: Delivery) -> bool:
    """A delivery of changes is mended by one that has all its keys, or without a key all its rows.

    A database table that still has some of its rows as they were is not being emptied between loads. So what
    has gone from it was taken out on purpose.
    """
    source, engine, layout = portion.source, stage.engine, portion.source.contract.layout
    copies = {delivery.number: source.rows(delivery) for delivery in (portion.delivery, later)}
    shared = [field for field in layout.columns if all(copy.column_for(field) for copy in copies.values())]
    names = layout.primary_key or identity_of(source.readers, layout, layout.names)
    key = [field for field in shared if field.name in names]

    def compared(fields: Sequence[Column], operator: str) -> bool:
        selects = []
        for number, copy in copies.items():
            values = (copy.value(column) for field in fields if (column := copy.column_for(field)))
            texts = numbered("k", (engine.cast(as_text(engine, value), types.TEXT) for value in values))
            keyed = [f"{sql} IS NOT NULL" for sql in texts.values()] if fields is key else [engine.true]
            rows = f"{copy.where(there_at(number))} AS s WHERE {' AND '.join(keyed)}"
            selects.append(f"SELECT {aliased(texts)} FROM {rows}")
        return bool(engine.first(f"SELECT 1 FROM ({f' {operator} '.join(selects)}) AS compared"))

    if not shared:
        return False
    if not compared(key if names and len(key) == len(names) else shared, "EXCEPT"):
        return True
    return source.contract.kind == "DATABASE" and compared(shared, "INTERSECT")
