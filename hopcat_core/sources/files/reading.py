"""The rows of files, in their contract's types. A file that changes while it is read is an error."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column
from hopcat_core.base.types import TEXT
from hopcat_core.catalog import Contract
from hopcat_core.catalog.locations import TEXT_KINDS
from hopcat_core.project import Project
from hopcat_core.sources.earlier import layout_of_file
from hopcat_core.sources.files.content import Content, content_of
from hopcat_core.sources.files.file import File, Version, explained
from hopcat_core.sources.files.listing import files_of
from hopcat_core.sources.kinds import Rows, Session, bind, match_columns
from hopcat_core.sources.rejects import with_fault

if TYPE_CHECKING:
    import pyarrow as pa


def read(session: Session, contract: Contract, columns: Sequence[Column]) -> Rows:
    versions = {}
    for file in files_of(session.project, contract):
        with explained(file.label):
            versions[file] = file.settled()
    wanted = widened(contract, columns, versions)
    batches = file_batches(session.project, contract, wanted, versions, versions)
    return Rows(with_fault(contract, wanted), (batch for _, batch in batches))


def widened(contract: Contract, columns: Sequence[Column], files: Iterable[File]) -> tuple[Column, ...]:
    """The columns, with types that are wide enough for the values of these files."""
    from hopcat_core.sources.convert import carried, carrier

    if contract.kind in TEXT_KINDS:
        return tuple(replace(column, type=carrier(column.type)) for column in columns)
    wanted = tuple(columns)
    for file in files:
        with explained(file.label):
            live = _bound(contract, file, columns, content_of(contract, file, every_column=False))
        wanted = carried(wanted, (found or own for own, found in zip(wanted, live, strict=True)))
    return wanted


def file_batches(
    project: Project,
    contract: Contract,
    columns: Sequence[Column],
    files: Iterable[File],
    versions: Mapping[File, Version],
) -> "Iterator[tuple[File, pa.RecordBatch]]":
    """The rows of `files`. `versions` has all files of the source, as they were before any was read."""

    def refuse_changed(file: File) -> None:
        with explained(file.label):
            if file.version().stamp != versions[file].stamp:
                raise _changed(file)

    for file in files:
        try:
            with explained(file.label):
                yield from ((file, batch) for batch in _batches(contract, columns, file))
        except SourceError:
            refuse_changed(file)  # that is the cause, whatever the reader met
            raise
    for file in files:
        refuse_changed(file)
    if contract.is_snapshot and contract.files.mode == "all":
        for file in files_of(project, contract):
            if file not in versions:
                raise SourceError(
                    f"{file.label} arrived while its folder was read. Run again when it is complete."
                )
            with explained(file.label):
                if (file.listed or file.version()).stamp != versions[file].stamp:
                    raise _changed(file)


def _changed(file: File) -> SourceError:
    return SourceError(f"{file.label} changed while it was read. Run again when it is complete.")


def _batches(contract: Contract, columns: Sequence[Column], file: File) -> "Iterator[pa.RecordBatch]":
    import pyarrow as pa

    from hopcat_core.sources.conform import Reread, converted

    content = content_of(contract, file, every_column=False)
    live = _bound(contract, file, columns, content)
    unread = [own for own in contract.layout.columns if own.key_position]
    unread = [own for own in unread if all(own.name != column.name for column in columns)]
    keys = match_columns(unread, content.columns)  # they name the row of a bad value
    fields = {found.name: own for own in unread if (found := keys.get(own.name))}
    fields |= {found.name: own for own, found in zip(columns, live, strict=True) if found}

    def raw() -> Iterator[pa.RecordBatch]:
        names = [*(column.name for column in columns), *keys]
        for batch in content.batches(fields or {column.name: column for column in content.columns[:1]}):
            arrays = [
                batch[column.name] if column else pa.nulls(len(batch)) for column in (*live, *keys.values())
            ]
            yield pa.RecordBatch.from_arrays(arrays, names)

    came_as = [found or Column("", TEXT) for found in live]
    return converted(contract, columns, came_as, raw(), file.name, Reread(raw, content.spelled_freely))


def _bound(
    contract: Contract, file: File, columns: Sequence[Column], content: Content
) -> list[Column | None]:
    """The file's column for each field; None for a field that the file is too early for."""
    then = layout_of_file(contract, file.name, (column.name for column in content.columns))
    own = {column.name: column for column in then.columns}
    had = [own[column.name] for column in columns if column.name in own]
    found = iter(bind(file.label, had, content.columns, then.columns))
    return [next(found) if column.name in own else None for column in columns]
