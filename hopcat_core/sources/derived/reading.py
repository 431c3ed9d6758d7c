"""A derived feed's rows in the types of its contract."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Record, layout_of
from hopcat_core.models.source_model import Feed, TableFeed
from hopcat_core.sources.database import refuse_filtered
from hopcat_core.sources.derived.contracts import Definitions, feed_record
from hopcat_core.sources.derived.stand_in import file_record, function_rows
from hopcat_core.sources.kinds import Rows, Session, bind, kind_of

if TYPE_CHECKING:
    import pyarrow as pa


def read(session: Session, record: Record, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.derived.rows import stored_table

    if record.source.source_type != "PIPELINE":
        shapes, feed = _definitions(session).of(record)
        beneath = (table for table in shapes.beneath(feed) if isinstance(table, TableFeed))
        refuse_filtered(record, filter(None, (stored_table(session, table)[1] for table in beneath)))
    return _read(session, record, columns)


def _definitions(session: Session) -> Definitions:
    return session.shared(Definitions, lambda: nullcontext(Definitions(session.project)))


def _read(session: Session, record: Record, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.derived.rows import feed_rows

    project = session.project
    if record.source.source_type == "PIPELINE":
        if file := file_record(project, record):
            return kind_of(file).read(session, file, columns)
        return _conformed(record, function_rows(project, record).to_reader(), columns)
    shapes, feed = _definitions(session).of(record)

    def inner(other: Feed, names: list[str]) -> Rows:
        own = feed_record(project, shapes, other)
        own = replace(own, dv_source=replace(own.source, fields=list(other.fields)))
        return _read(session, own, bind(own.name, [Column(n, TEXT) for n in names], layout_of(own).columns))

    outputs = bind(record.name, columns, shapes.columns(feed), layout_of(record).columns)
    names = list(dict.fromkeys(each.name for each in outputs))
    return _conformed(record, feed_rows(session, shapes, feed, names, inner), columns)


def _conformed(record: Record, data: "pa.RecordBatchReader", columns: Sequence[Column]) -> Rows:
    """Text is read by each field's date mask and number symbols."""
    import pyarrow as pa

    from hopcat_core.sources.arrow import columns_of
    from hopcat_core.sources.convert import Rewrite, carried, converted
    from hopcat_core.sources.csv.formats import rewriter

    live = bind(record.name, columns, columns_of(data.schema), layout_of(record).columns)
    wanted, options = carried(columns, live), {field.name: field.csv_options for field in record.fields}

    def read_as(column: Column) -> Rewrite:
        rewrite = rewriter(column.type, options[column.name])
        return lambda text: rewrite(text.cast(pa.string()))

    rewrites = {
        c.name: read_as(c) for c, found in zip(wanted, live, strict=True) if found.type.kind == "text"
    }
    names = [column.name for column in live]
    return Rows(wanted, converted(record.name, (batch.select(names) for batch in data), wanted, rewrites))
