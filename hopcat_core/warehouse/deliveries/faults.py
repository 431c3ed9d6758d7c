"""Whether a table loses nothing by passing over a delivery that is at fault."""

from hopcat_core.base import types
from hopcat_core.base.layout import Column
from hopcat_core.models import Table
from hopcat_core.warehouse.deliveries import parts
from hopcat_core.warehouse.deliveries.copies import there_at
from hopcat_core.warehouse.deliveries.inbox import Source
from hopcat_core.warehouse.deliveries.request import identity_of
from hopcat_core.warehouse.deliveries.turns import Portion, Turn
from hopcat_core.warehouse.journal.inbox import Delivery
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import as_text


def can_be_passed(turn: Turn) -> bool:
    """A turn can, if a later one makes up for each of its portions."""
    news = [portion for portion in turn.portions.values() if portion.is_news]
    return not turn.is_last and all(is_made_up_for(turn.table, portion) for portion in news)


def is_made_up_for(table: Table, portion: Portion) -> bool:
    contract = portion.source.contract
    if portion.is_withdrawn:
        return True
    if portion.is_last:
        return False
    if portion.parts is not None:
        return contract.is_snapshot or parts.taking(table, contract) == "all"
    later = (delivery for delivery in portion.source.due(table) if delivery.number > portion.delivery.number)
    taken = portion.source.taken_by(table)
    return contract.is_snapshot or any(
        _Comparison(portion.source, portion.delivery, delivery).is_mended(taken) for delivery in later
    )


class _Comparison:
    """Compares a faulty delivery of changes with a later one. Without a key, a whole row is the key."""

    def __init__(self, source: Source, faulty: Delivery, later: Delivery) -> None:
        self.source, self.faulty, self.later = source, faulty, later
        layout = source.contract.layout
        self.fields = [
            field for field in layout.columns if self._has(faulty, field) and self._has(later, field)
        ]
        names = layout.primary_key or identity_of(source.readers, layout, layout.names)
        key = [f"k{place}" for place, field in enumerate(self.fields) if field.name in names]
        is_keyed = bool(names) and len(key) == len(names)
        self.key = ", ".join(key) if is_keyed else "*"
        self.has_key = (
            " AND ".join(f"{column} IS NOT NULL" for column in key) if is_keyed else source.engine.true
        )

    def is_mended(self, taken: Delivery | None) -> bool:
        """`taken` is the last delivery that the table took in.

        The later one mends if it has every key that was news. Keys that have left a database table may have
        been taken out as bad, or have rolled off with good rows. They were taken out if one row is all that
        differs by now. Where the fault is a bad value, the good rows still load, so it is enough that no
        older key has left.
        """
        if not self.fields:
            return False
        if taken and not (taken.rows and all(self._has(taken, field) for field in self.fields)):
            taken = None
        faulty, later = self._rows(self.faulty), self._rows(self.later)
        news = f"{faulty} EXCEPT {self._rows(taken)}" if taken else faulty
        if not self._count(f"{self._keys(news)} EXCEPT {self._keys(later)}"):
            return True
        if self.source.contract.kind != "DATABASE":
            return False
        older = taken and self.faulty.faults and self._keys(self._rows(taken))
        if older and not self._count(f"{older} EXCEPT {self._keys(later)}"):
            return True
        differing = f"SELECT DISTINCT {self.key} FROM ({faulty} EXCEPT {later}) AS r"
        return self.later is self.source.inbox.latest and self._count(differing) == 1

    def _has(self, delivery: Delivery, field: Column) -> bool:
        return self.source.rows(delivery).column_for(field) is not None

    def _rows(self, delivery: Delivery) -> str:
        """A query for a delivery's rows as text, since two deliveries may have a field in different types."""
        engine, copy = self.source.engine, self.source.rows(delivery)
        values = (copy.value(column) for field in self.fields if (column := copy.column_for(field)))
        texts = numbered("k", (engine.cast(as_text(engine, value), types.TEXT) for value in values))
        return f"SELECT {aliased(texts)} FROM {copy.where(there_at(delivery.number))} AS s"

    def _keys(self, rows: str) -> str:
        return f"SELECT {self.key} FROM ({rows}) AS r WHERE {self.has_key}"

    def _count(self, query: str) -> int:
        return self.source.engine.count(f"({query}) AS compared")
