"""Writing and reading data sets: `metadata/dataset/<name>.json` and a CSV file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from hopcat_core.base.errors import LoadError, ProjectError, unknown
from hopcat_core.base.files import as_json, locked, replacing
from hopcat_core.base.layout import Column
from hopcat_core.catalog import CsvDialect
from hopcat_core.datasets.cells import DataSetField, cell_texts, family
from hopcat_core.hop.metadata import metadata_files
from hopcat_core.project import Project
from hopcat_core.sources.arrow import BATCH_ROWS, columns_of, schema_of, text_scalar, to_arrow
from hopcat_core.sources.convert import convert
from hopcat_core.sources.csv.text import MAX_ROW_BYTES, find_header
from hopcat_core.sources.files.file import File, explained
from hopcat_core.sources.kinds import match_columns

KIND = "dataset"


class DataSet(msgspec.Struct, frozen=True):
    name: str
    description: str | None = None
    virtual_path: str | None = msgspec.field(name="virtualPath", default=None)
    folder_name: str | None = None
    base_filename: str | None = None
    dataset_fields: list[DataSetField] = []

    def file(self, project: Project) -> Path:
        where = f"the data set {self.name}"
        folder = project.path(
            self.folder_name or project.variables.get("HOP_DATASETS_FOLDER") or "datasets", where
        )
        name = Path(
            project.variables.expand(self.base_filename or f"{self.name}.csv", where).replace("\\", "/")
        )
        if name.is_absolute() or ".." in name.parts or "\0" in str(name):
            raise ProjectError(f"The file name {name} of {where} leads out of its folder.")
        return folder / name


def find_data_set(project: Project, name: str) -> tuple[Path, DataSet | None]:
    """The path of a data set's metadata file, and its content; None if there is no such data set."""
    if not name.strip() or not name.isprintable() or ".." in name:
        raise ProjectError(f"{name!r} cannot name a data set.")
    if (found := metadata_files(project, KIND).get(name)) is None:
        return project.metadata_folders[0] / KIND / f"{name}.json", None
    path, content = found
    try:
        return path, msgspec.convert({"name": name} | content, DataSet, strict=False) if content else None
    except msgspec.ValidationError as error:
        raise ProjectError(f"{path} is not a data set: {error}.") from None


def write_data_set(
    project: Project,
    name: str,
    rows: Any,
    *,
    folder: str = "",
    filename: str = "",
    recreate: bool | None = None,
    validate: bool = True,
) -> Any:
    """Replace a data set's rows, and return `rows` unchanged; as a table if they can be read only once.

    `recreate` takes the fields from the rows; by default it does so only for a new data set. Otherwise
    they must match, or without `validate`, extra fields are ignored and missing ones are written empty.
    """
    if "/" in name or "\\" in name:
        raise ProjectError(f"A data set's name has no slash, unlike {name}. Its file name may have one.")
    table = to_arrow(rows)
    incoming = columns_of(table.schema)
    with locked(project.work / "datasets.lock", "The data sets"), ExitStack() as drafts:
        metadata, old = find_data_set(project, name)
        if old is None and recreate is False:
            raise ProjectError(unknown("data set", name, metadata_files(project, KIND)))
        new = old or DataSet(name)
        if recreate or old is None:
            if not incoming:
                raise ProjectError(
                    f"The rows for {name} have no fields. Pass an empty DataFrame or Arrow table."
                )
            comments = {field.name: field.comment for field in new.dataset_fields}
            fields = [DataSetField.of(column, comments.get(column.name)) for column in incoming]
            new = DataSet(name, new.description, new.virtual_path, folder, filename or f"{name}.csv", fields)
        else:
            if validate and incoming:
                _validate(new, table)
            new = msgspec.structs.replace(
                new, folder_name=folder or new.folder_name, base_filename=filename or new.base_filename
            )
        if new != old:
            drafts.enter_context(replacing(metadata)).write_bytes(as_json(new))
        with drafts.enter_context(replacing(new.file(project))).open(
            "w", encoding="utf-8", newline=""
        ) as file:
            file.writelines(_lines(new, table))
    return table if isinstance(rows, Iterator | pa.RecordBatchReader) else rows


def _validate(data_set: DataSet, table: pa.Table) -> None:
    expected, incoming = [field.column for field in data_set.dataset_fields], columns_of(table.schema)
    problems = []
    if len(expected) != len(incoming):
        problems.append(f"it has {len(expected)} fields and the rows have {len(incoming)}")
    for place, (own, new, values) in enumerate(zip(expected, incoming, table.columns, strict=False), 1):
        if own.name.casefold() != new.name.casefold():
            problems.append(f"its field {place} is {own.name} and that of the rows is {new.name}")
        elif family(own.type) != family(new.type) and not pa.types.is_null(values.type):
            problems.append(f"its field {own.name} is {family(own.type)}, not {family(new.type)}")
    if problems:
        raise LoadError(
            f"The rows do not match the data set {data_set.name}: {problems[0]}. "
            "Recreate it (--recreate), or write only the fields that it has (--no-validate)."
        )


def _lines(data_set: DataSet, table: pa.Table) -> Iterator[str]:
    columns = [field.column for field in data_set.dataset_fields]
    if len(set(table.column_names)) < table.num_columns:
        raise ProjectError(f"The rows for {data_set.name} have two fields of one name.")
    found = match_columns(columns, columns_of(table.schema))

    def joined(cells: Sequence[pa.Array]) -> str:
        return "".join(
            f"{line}\r\n" for line in pc.binary_join_element_wise(*cells, text_scalar(",")).to_pylist()
        )

    def cells(column: Column, batch: pa.RecordBatch) -> pa.Array:
        values = batch[found[column.name].name] if column.name in found else pa.nulls(len(batch))
        return cell_texts(convert(data_set.name, column, values))

    yield joined([cell_texts(pa.repeat(text_scalar(column.name), 1)) for column in columns])
    for batch in table.to_batches(BATCH_ROWS):
        yield joined([cells(column, batch) for column in columns])


def read_data_set(project: Project, name: str) -> pa.Table:
    """A data set's rows. A CSV file in the folder that has no metadata is read as text, by its header."""
    _, data_set = find_data_set(project, name)
    path = (data_set or DataSet(name)).file(project)
    if data_set is None and not path.is_file():
        raise ProjectError(
            f"{unknown('data set', name, metadata_files(project, KIND))} `hopcat dataset write` makes one."
        )
    with explained(str(path)):
        if data_set:
            fields = data_set.dataset_fields
        else:
            fields = list(map(DataSetField, find_header(File(name, str(path)), CsvDialect()).names))
        schema = schema_of(field.column for field in fields)
        if not path.is_file() or not path.stat().st_size:
            return schema.empty_table()
        places = [str(place) for place in range(len(fields))]
        blocks = arrow_csv.open_csv(
            path,
            arrow_csv.ReadOptions(column_names=places, block_size=MAX_ROW_BYTES, use_threads=False),
            arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=len(fields) > 1),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()), null_values=[""], strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )  # fmt: skip
        batches = []
        for number, block in enumerate(blocks):
            pairs = zip(fields, (block if number else block[1:]).columns, strict=True)  # less the header
            batches.append(
                pa.record_batch([field.values(str(path), cells) for field, cells in pairs], schema=schema)
            )
    return pa.Table.from_batches(batches, schema)
