"""A derived feed's rows in the types of its contract."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Record, layout_of
from hopcat_core.models.source_model import Feed
from hopcat_core.sources.derived.contracts import Definitions, feed_record
from hopcat_core.sources.derived.stand_in import file_record, function_rows
from hopcat_core.sources.kinds import Rows, Session, bind, kind_of

if TYPE_CHECKING:
    import pyarrow as pa


def read(session: Session, record: Record, columns: Sequence[Column]) -> Rows:
    from hopcat_core.sources.derived.rows import feed_rows

    project = session.project
    if record.source.source_type == "PIPELINE":
        if file := file_record(project, record):
            return kind_of(file).read(session, file, columns)
        return _conformed(record, function_rows(project, record).to_reader(), columns)
    shapes, feed = session.shared(Definitions, lambda: nullcontext(Definitions(project))).of(record)

    def inner(other: Feed, names: list[str]) -> Rows:
        own = feed_record(project, shapes, other)
        own = replace(own, dv_source=replace(own.source, fields=list(other.fields)))
        return read(session, own, bind(own.name, [Column(n, TEXT) for n in names], layout_of(own).columns))

    outputs = bind(record.name, columns, shapes.columns(feed), layout_of(record).columns)
    names = list(dict.fromkeys(each.name for each in outputs))
    return _conformed(record, feed_rows(session, shapes, feed, names, inner), columns)


def _conformed(record: Record, data: "pa.RecordBatchReader", columns: Sequence[Column]) -> Rows:
    """Text is read by each field's date mask and number symbols."""
    import pyarrow as pa

    from hopcat_core.sources.arrow import columns_of, schema_of
    from hopcat_core.sources.convert import carried, convert
    from hopcat_core.sources.csv.formats import rewriter

    live = bind(record.name, columns, columns_of(data.schema), layout_of(record).columns)
    wanted, options = carried(columns, live), {field.name: field.csv_options for field in record.fields}

    def array(batch: pa.RecordBatch, column: Column, found: Column) -> pa.Array:
        if found.type.kind != "text":
            return convert(record.name, column, batch[found.name])
        text = batch[found.name].cast(pa.string())
        return convert(record.name, column, text, rewriter(column.type, options[column.name]))

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in data:
            arrays = [array(batch, column, found) for column, found in zip(wanted, live, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema_of(wanted))

    return Rows(wanted, batches())
