"""JSON and JSON Lines files. A key is a column of a file if any record of that file has it."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from types import NoneType
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column
from hopcat_core.catalog import Contract
from hopcat_core.sources.earlier import layout_of_file
from hopcat_core.sources.files.content import MOMENTS, Content, Sample, text_columns
from hopcat_core.sources.files.file import File
from hopcat_core.sources.json.keys import KeyPath, Keys, name_of
from hopcat_core.sources.json.records import WHOLE, blocks, envelope_arrays, is_named_as_lines

if TYPE_CHECKING:
    import pyarrow as pa


def prepared(contract: Contract, file: File) -> Contract:
    """A `.json` file that is one object around one array of objects is an envelope."""
    place = contract.files
    arrays = [] if place.records or is_named_as_lines(file) else envelope_arrays(file)
    if not arrays or any(f"{place.explode}.".startswith(f"{path}.") for path in arrays):
        return contract
    if len(arrays) > 1:
        raise SourceError(
            f"{file.label} has several arrays of objects: {', '.join(arrays)}. Say which holds the records, "
            f"as in `--records {arrays[0]}`. With `--records {WHOLE}` the whole file is one record."
        )
    return replace(contract, location=replace(place, records=arrays[0]))


def content(contract: Contract, file: File, *, every_column: bool) -> Content:
    place = contract.files
    explode = tuple(place.explode.split(".")) if place.explode else ()
    paths = _paths(contract, file, explode, every_column or bool(place.earlier))

    def batches(fields: Mapping[str, Column]) -> "Iterator[pa.RecordBatch]":
        import pyarrow as pa

        from hopcat_core.sources.json.values import Wanted, arrays

        wanted = {paths[name]: Wanted(own.type, contract.format_of(own.name)) for name, own in fields.items()}
        for columns in arrays(blocks(file, place.records), wanted, explode):
            yield pa.RecordBatch.from_arrays(columns, list(fields))

    def samples() -> Iterator[Sample]:
        from hopcat_core.sources.json.values import as_text, exploded, values_at

        for block in blocks(file, place.records):
            rows = exploded(block.records(), explode)
            for name, path in paths.items():
                values = values_at(rows, path)
                kinds = {Decimal if kind is Raw else kind for kind in set(map(type, values)) - {NoneType}}
                yield Sample(name, as_text(values), frozenset(kinds))

    return Content(*text_columns(list(paths)), batches, samples, MOMENTS)


def _paths(contract: Contract, file: File, explode: KeyPath, every_column: bool) -> dict[str, KeyPath]:
    """The key path of each of the file's columns, and of each field that the file may do without, by name."""
    not_stored = {contract.deliveries.file_field, *file.partitions}
    fields = [column for column in contract.layout.columns if column.name not in not_stored]
    keys, wanted = Keys(fields, explode), {field.physical for field in fields}
    for block in blocks(file, contract.files.records):
        try:
            keys.add(block)
        except RecursionError:
            raise SourceError(f"{file.label} is nested too deeply.") from None
        if not every_column and wanted <= set(map(name_of, keys.columns(complete=False))):
            break
    paths: dict[str, KeyPath] = {}
    for path in keys.columns():
        if paths.setdefault(name_of(path), path) != path:
            raise SourceError(f"{file.label} has {name_of(path)} both as one key and as a nested one.")
    present = set(map(str.casefold, paths))
    optional = tuple(f"{name.casefold()}." for name in contract.files.optional)
    for field in layout_of_file(contract, file.name, paths).columns:
        may_lack = not keys.has_records or f"{field.physical.casefold()}.".startswith(optional)
        if may_lack and field.name not in not_stored and field.physical.casefold() not in present:
            paths[field.physical] = tuple(field.physical.split("."))
    if (
        explode
        and paths
        and not fields
        and not any(path[: len(explode)] == explode for path in paths.values())
    ):
        raise SourceError(f"{file.label}: no record has the array {name_of(explode)} that --explode names.")
    return paths
