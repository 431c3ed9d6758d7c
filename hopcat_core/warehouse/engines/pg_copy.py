"""Arrow batches into and out of a PostgreSQL session, as CSV through COPY."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hopcat_core.base import personal
from hopcat_core.base.errors import BadValue
from hopcat_core.base.layout import Column
from hopcat_core.base.sql import finite
from hopcat_core.sources import Rows
from hopcat_core.sources.database.session import Batches

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_BYTES = 8 * 2**20


def copy_in(driver: Any, table: str, rows: Rows, origin: str) -> int:
    """Returns the number of rows. `origin` names them in a message."""
    from pyarrow import csv

    count = 0
    with driver.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
        for batch in rows.batches:
            text = io.BytesIO()
            csv.write_csv(_bytes_as_hex(batch), text, csv.WriteOptions(include_header=False))
            if b"\0" in (data := text.getvalue()):
                raise _nul_in(batch, rows.columns, origin, count)
            copy.write(data)
            count += batch.num_rows
    return count


def copy_out(driver: Any, query: str, columns: Sequence[Column]) -> Batches:
    """Binary columns come as bytes, and all others as text."""
    places = [f"c{place}" for place in range(len(columns))]
    values = ", ".join(map(_sent, places, columns))
    selected = f"SELECT {values} FROM (\n{query}\n) AS q ({', '.join(places)})"
    with driver.cursor().copy(f"COPY ({selected}) TO STDOUT (FORMAT csv)") as copy:
        lines = bytearray()
        while line := copy.read():  # the server sends each row whole
            lines += line
            if len(lines) > _BATCH_BYTES:
                yield from _parsed(lines, columns)
                lines = bytearray()
    if lines:
        yield from _parsed(lines, columns)


def _sent(name: str, column: Column) -> str:
    if column.type.kind in ("date", "timestamp"):
        return finite(name, column.type)
    return f"encode({name}, 'hex')" if column.type.kind == "binary" else name


def _parsed(lines: bytearray, columns: Sequence[Column]) -> "list[pa.RecordBatch]":
    import pyarrow as pa
    from pyarrow import csv

    from hopcat_core.sources.arrow import buffer_to_parse

    names = [str(place) for place in range(len(columns))]
    data = ",".join(names).encode() + b"\n" + lines  # without a header, a first U+FEFF would be dropped
    table = csv.read_csv(
        buffer_to_parse(data),
        csv.ReadOptions(block_size=len(data) + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for place, column in enumerate(columns):
        if column.type.kind == "binary":  # Arrow has no function that reads hexadecimal
            values = [None if text is None else bytes.fromhex(text) for text in table[place].to_pylist()]
            table = table.set_column(place, names[place], pa.array(values, pa.binary()))
    return list(table.to_batches())


def _nul_in(batch: "pa.RecordBatch", columns: Sequence[Column], origin: str, before: int) -> BadValue:
    """The error for a batch with a NUL in some text. `before` rows came in earlier batches."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = list(zip(columns, batch.columns, strict=True))
    places = (
        (column, pc.index(pc.match_substring(values.cast(pa.large_string()), "\0"), True).as_py())
        for column, values in cells
        if column.type.kind != "binary"
    )
    column, row = next((column, row) for column, row in places if row >= 0)
    key = ", ".join(
        f"{field.name} = {personal.shown(repr(str(values[row])), field.name)}"
        for field, values in cells
        if field.key_position
    )
    place = f"where {key}" if key else f"in row {before + row + 1}"
    return BadValue(
        f"{origin}.{column.name} holds a NUL character {place}, and PostgreSQL cannot store that in text. "
        "Mend the value in the source, or take the field out of the model.",
        column.name,
    )


def _bytes_as_hex(batch: "pa.RecordBatch") -> "pa.RecordBatch":
    """Binary columns as COPY reads them, converted a buffer at a time."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for i, column in enumerate(batch.columns):
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            valid, offsets, data = pa.concat_arrays([column.cast(pa.large_binary())]).buffers()
            starts = pa.Array.from_buffers(pa.int64(), len(column) + 1, [None, offsets])
            digits = pa.py_buffer(data.hex() if data else b"")
            text = pa.Array.from_buffers(
                pa.large_string(), len(column), [valid, pc.add(starts, starts).buffers()[1], digits]
            )
            batch = batch.set_column(i, batch.schema.names[i], pc.binary_replace_slice(text, 0, 0, "\\x"))
    return batch
