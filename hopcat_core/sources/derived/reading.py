"""A derived feed's rows in the types of its contract."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Contract
from hopcat_core.hop.feed_contracts import Definitions, feed_contract
from hopcat_core.hop.source_model import ModelFeed, TableFeed
from hopcat_core.sources.database import refuse_filtered
from hopcat_core.sources.derived.stand_in import stand_in
from hopcat_core.sources.kinds import Rows, Session, bind, kind_of

if TYPE_CHECKING:
    import pyarrow as pa


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.derived.rows import stored_table

    if contract.kind != "PIPELINE":
        shapes, feed = _definitions(session).of(contract)
        beneath = (table for table in shapes.beneath(feed) if isinstance(table, TableFeed))
        refuse_filtered(contract, filter(None, (stored_table(session, table)[1] for table in beneath)))
    return _read(session, contract, columns)


def _definitions(session: Session) -> Definitions:
    return session.shared(Definitions, lambda: nullcontext(Definitions(session.project)))


def _read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.derived.rows import feed_rows

    project = session.project
    if contract.kind == "PIPELINE":
        instead = stand_in(project, contract)
        return kind_of(instead).read(session, instead, columns)
    shapes, feed = _definitions(session).of(contract)

    def inner(other: ModelFeed, names: list[str]) -> Rows:
        own = feed_contract(project, shapes, other, mapped=False)
        return _read(session, own, bind(own.name, [Column(name, TEXT) for name in names], own.layout.columns))

    outputs = bind(contract.name, columns, shapes.columns(feed), contract.layout.columns)
    names = list(dict.fromkeys(output.name for output in outputs))
    return _conformed(contract, feed_rows(session, shapes, feed, names, inner), columns)


def _conformed(contract: Contract, data: "pa.RecordBatchReader", columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.arrow import columns_of
    from hopcat_core.sources.conform import conformed

    live = bind(contract.name, columns, columns_of(data.schema), contract.layout.columns)
    names = [column.name for column in live]
    return conformed(contract, columns, live, (batch.select(names) for batch in data))
