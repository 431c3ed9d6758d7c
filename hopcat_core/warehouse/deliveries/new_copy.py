"""Stages all the rows of a look as a copy of their own, with the hash keys that the vault needs."""

import os

from hopcat_core.base import types
from hopcat_core.sources.expressions import formula
from hopcat_core.warehouse.deliveries.copies import CopyRows
from hopcat_core.warehouse.deliveries.feed import HubKey
from hopcat_core.warehouse.deliveries.inbox import Source, Staged
from hopcat_core.warehouse.deliveries.reading import Arrival
from hopcat_core.warehouse.deliveries.rejects import with_earlier_rows
from hopcat_core.warehouse.deliveries.request import Request
from hopcat_core.warehouse.deliveries.stage import Stage
from hopcat_core.warehouse.journal.inbox import CAME, WENT, Copy, KeptField
from hopcat_core.warehouse.sql.clauses import aliased


class NewCopy:
    def __init__(self, stage: Stage, source: Source, request: Request) -> None:
        self._stage, self._source = stage, source
        self.copy = Copy(f"{source.name}_{os.urandom(4).hex()}", [], [], request.signature)
        self.copy.expressions = request.expressions
        self.copy.formulas = {name: formula(request.contract, name) for name in request.derives if name}
        self._hashes: dict[HubKey, str] = {}

    def shape(self, fields: list[KeptField], marks: list[str], rows: str) -> str:
        """See `reading.Shape`."""
        stage, source, engine = self._stage, self._source, self._stage.engine
        self.copy.fields, self.copy.marks = fields, marks
        number = engine.cast(str(source.next_number), types.BIGINT)
        stamps = {CAME: number, WENT: engine.cast("NULL", types.BIGINT)}
        rows = f"(SELECT n.*, {aliased(stamps)} FROM {with_earlier_rows(source, self.copy, rows)} AS n)"
        query, self._hashes = stage.hashing(source, stage.over(source, CopyRows(self.copy, rows), rows))
        return query

    def staged(self, arrival: Arrival) -> Staged:
        if arrival.is_copy:
            return Staged(arrival.rows, arrival.count or 0, self._hashes)
        table, count = self._stage.engine.stage(self.shape(arrival.fields, arrival.marks, arrival.rows))
        return Staged(table, count, self._hashes)
