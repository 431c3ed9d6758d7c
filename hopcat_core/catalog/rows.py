"""A contract as the rows of a data dictionary, one for each field, and back.

The cells name Hop's types and lengths. What no cell holds is in the JSON of `record_extra` and `field_extra`,
so that an export and an import give the same record.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError
from hopcat_core.catalog.contract import SOURCE, Contract
from hopcat_core.catalog.field_rows import FIELD_COLUMNS, field_from, patch_between, patched, row_of
from hopcat_core.catalog.fields import Exact, exact_fields, layout_of, with_fields, with_layout
from hopcat_core.catalog.record import Record, RecordField
from hopcat_core.catalog.settings import Definition, configured_record, new_record, settings_of
from hopcat_core.catalog.stored import contract_of, record_of
from hopcat_core.project import Project

Cells = dict[str, str]


def rows_of(project: Project, contract: Contract) -> list[Cells]:
    """One row for each field. The `extra` cells hold what no other does."""
    record, settings = record_of(contract), settings_of(contract)
    exact = exact_fields(record)
    rows = [row_of(field, exact.get(field.name)) for field in record.fields]
    rebuilt = _with_rows(_record(project, None, settings), [("", row) for row in rows], False)
    bare = (with_fields(version, [], exact_fields(version)) for version in (rebuilt, record))
    extra = patch_between(*bare)
    return [settings | row | ({} if place else {"record_extra": extra}) for place, row in enumerate(rows)]


def defined_by(project: Project, old: Contract | None, cells: Cells) -> Contract:
    """The contract with the settings of a row."""
    return contract_of(_record(project, record_of(old) if old else None, cells))


def with_field_rows(contract: Contract, rows: Sequence[tuple[str, Cells]], required: bool) -> Contract:
    """The contract with the fields of these rows, each given with its place in the input."""
    return contract_of(_with_rows(record_of(contract), rows, required))


def with_field_cells(contract: Contract, name: str, cells: Mapping[str, str]) -> Contract:
    """The contract with other cells in the row of one field."""
    record = record_of(contract)
    old, exact = next(field for field in record.fields if field.name == name), exact_fields(record)
    row = row_of(old, exact.get(name))
    if "field_type" in cells:  # it takes the place of all that describes the old type
        stale = ("field_length", "field_precision", "field_sql_type", "field_native_type", "field_extra")
        row = {key: value for key, value in row.items() if key not in stale}
    new, exact[name] = field_from(row | dict(cells), old, exact.get(name))
    fields = [new if field is old else field for field in record.fields]
    known = {key: value for key, value in exact.items() if value != Exact()}
    return contract_of(with_fields(record, fields, known))


def placed(contract: Contract) -> Contract:
    """The contract with its fields where Hop looks for those of its record type."""
    return contract if contract.is_source else contract_of(_placed(record_of(contract)))


@contextmanager
def located(place: str) -> Iterator[None]:
    """Names the place in the input in any error."""
    try:
        yield
    except ProjectError as error:
        raise ProjectError(f"{place}: {error} Nothing was written." if place else str(error)) from None


def _record(project: Project, old: Record | None, cells: Cells) -> Record:
    definition = Definition(**{key: cells[key] for key in Definition.__struct_fields__ if key in cells})
    record = new_record(definition.namespace, definition)
    if "record_extra" in cells:  # an export states the whole record
        record = replace(patched(record, cells["record_extra"]), namespace=record.namespace, name=record.name)
    else:
        record = old or record
    return configured_record(project, record, definition)


def _with_rows(record: Record, rows: Sequence[tuple[str, Cells]], required: bool) -> Record:
    if not required and not any(cells.keys() & FIELD_COLUMNS for _, cells in rows):
        return with_fields(record, [], {})
    before, known = {field.name: field for field in record.fields}, exact_fields(record)
    fields: dict[str, RecordField] = {}
    exact: dict[str, Exact] = {}
    positions: set[int] = set()
    for place, cells in rows:
        try:
            name = cells.get("field_name", "")
            new, details = field_from(cells, before.get(name), known.get(name))
            # Two columns may differ only in case where a source has them so, not where people type them.
            identity = name if "field_sql_type" in cells else name.casefold()
            if identity in fields:
                raise ProjectError(f"the field {name} of {record.name} is repeated.")
            if new.primary_key_position in positions:
                raise ProjectError(
                    f"two fields of {record.name} have key position {new.primary_key_position}."
                )
        except ProjectError:
            with located(place):
                raise
        fields[identity] = new
        positions |= {new.primary_key_position} - {0}
        if details != Exact():
            exact[name] = details
    return _placed(with_fields(record, list(fields.values()), exact))


def _placed(record: Record) -> Record:
    """The record with its fields where Hop looks: in the physical table, unless it is a source."""
    if record.type == SOURCE or record.dv_source is None:
        return record
    return with_layout(replace(record, dv_source=None), layout_of(record))
