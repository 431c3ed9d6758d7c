"""The record definition output: one contract, one for each row, or one for each group of field rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any
from unicodedata import normalize

from msgspec.structs import asdict, replace

from hopcat_core.base.errors import ProjectError, SourceError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.catalog import Catalog, Record, layout_of, open_catalog, with_layout
from hopcat_core.catalog.fields import Exact, exact_fields, with_fields
from hopcat_core.catalog.record import Field
from hopcat_core.definitions.definition import (
    SOURCE,
    Definition,
    configured,
    expanded,
    new_record,
    settings_of,
    stamped,
)
from hopcat_core.definitions.discover import looked_at
from hopcat_core.definitions.field_rows import FIELD_COLUMNS, field_from, patch_between, patched, row_of
from hopcat_core.project import Project

GROUPING = "record_key"
COLUMNS = (GROUPING, *Definition.__struct_fields__, "record_extra", *FIELD_COLUMNS)
"""What an input column can be mapped to."""
_STATUS = ("field_count", "written_to_catalog", "catalog_namespace", "catalog_name")
_Cells = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    catalog: str | None = None
    fixed: Definition = field(default_factory=Definition)
    """The settings of every record, except where a mapped column has a value."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The input column for each of `COLUMNS`. Mapping `field_name` selects streamed field definitions."""
    write: bool = True
    fail_on_no_fields: bool = True
    last_group_wins: bool = False
    status_names: Mapping[str, str] = field(default_factory=dict)
    """Other names for the status columns, by their default names."""

    @property
    def status_columns(self) -> list[str]:
        return [self.status_names.get(name, name) for name in _STATUS]

    def status(self, record: Record) -> dict[str, Any]:
        values = len(record.fields), self.write and bool(record.fields), record.namespace, record.name
        return dict(zip(self.status_columns, values, strict=True))


def write_definitions(
    project: Project, options: OutputOptions, rows: Any = None, *, places: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Write contracts: all of them, or after an error none. `rows` are pandas, Arrow or dicts.

    Returns the first input row of each record with the status columns added. `places` name the rows
    in errors.
    """
    inputs = _plain_rows(rows)
    streams = "field_name" in options.columns
    cells = _mapped(inputs, options)
    places = places or [f"Row {number}" if rows is not None else "" for number in range(1, len(cells) + 1)]
    groups = [
        list(group)
        for _, group in groupby(range(len(cells)), lambda i: cells[i].get(GROUPING) if streams else i)
    ]
    fixed = {key: value for key, value in asdict(expanded(project, options.fixed)).items() if value}
    catalog = open_catalog(project, options.catalog)
    if streams and not groups and options.fail_on_no_fields:
        raise ProjectError("The input has no field rows.")
    with catalog.lock():
        records: list[Record] = []
        before: dict[str, Record | None] = {}
        spellings: dict[str, str] = {}
        for group in groups:
            first = {"namespace": catalog.source_namespace} | fixed | cells[group[0]]
            with _at(places[group[0]]):
                if "name" not in first:
                    raise ProjectError("the record has no name.")
                old = catalog.get(first["namespace"], first["name"])
                record = _record(project, old, first)
                if (
                    record.key in before
                    and not options.last_group_wins
                    and (streams or record not in records)
                ):
                    cause = (
                        "so the input is unsorted. Sort it by record" if streams else "as another. Rename one"
                    )
                    raise ProjectError(
                        f"{record.name} comes a second time, {cause}, or let the last win (--last-wins)."
                    )
                spelled = spellings.setdefault(normalize("NFKC", record.key).casefold(), record.key)
                if spelled != record.key and "record_extra" not in first:
                    raise ProjectError(f"{record.key} is another spelling of {spelled}. Use one.")
            before[record.key] = old
            if streams:
                record = _with_rows(record, [(places[i], cells[i]) for i in group], options.fail_on_no_fields)
            records.append(record)
        results = records if streams else _discovered(project, catalog, records, options.fail_on_no_fields)
        # An exported record brings its own history.
        final = {
            record.key: record if "record_extra" in cells[group[0]] else stamped(record, before[record.key])
            for group, record in zip(groups, results, strict=True)
            if record.fields and options.write
        }
        catalog.put(final.values())
    return [inputs[group[0]] | options.status(record) for group, record in zip(groups, results, strict=True)]


def rows_of(project: Project, record: Record) -> list[_Cells]:
    """The inverse: one row for each field, keyed by `COLUMNS`. The `extra` cells hold what no other does."""
    exact, settings = exact_fields(record), settings_of(record)
    rows = [row_of(field, exact.get(field.name)) for field in record.fields]
    rebuilt = _with_rows(_record(project, None, settings), [("", row) for row in rows], False)
    bare = (with_fields(each, [], exact_fields(each)) for each in (rebuilt, record))
    extra = patch_between(*bare)
    return [settings | row | ({} if place else {"record_extra": extra}) for place, row in enumerate(rows)]


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ProjectError as error:
        raise ProjectError(f"{place}: {error} Nothing was written." if place else str(error)) from None


def _plain_rows(rows: Any) -> list[dict[str, Any]]:
    if rows is None:
        return [{}]
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return rows
    from hopcat_core.sources.arrow import to_arrow

    return list(to_arrow(rows).to_pylist())


def _mapped(inputs: Sequence[Mapping[str, Any]], options: OutputOptions) -> list[_Cells]:
    """Each row's cells that have a value, as text, under the names of `COLUMNS`."""
    present = {name: name for row in inputs for name in row}
    columns = {}
    for key, name in options.columns.items():
        if key not in COLUMNS:
            raise ProjectError(unknown("setting", key, COLUMNS))
        if (column := by_name(name, present.items())) is None and inputs:
            raise ProjectError(unknown("input column", name, present))
        columns[key] = column or name
    if odd := options.status_names.keys() - _STATUS:
        raise ProjectError(unknown("status column", odd.pop(), _STATUS))
    if "field_name" in columns and not columns.keys() & {"field_type", "field_sql_type"}:
        raise ProjectError("Field definitions need a column for field_type.")
    return [
        {key: text for key, name in columns.items() if (text := _text(key, row.get(name)))} for row in inputs
    ]


def _text(key: str, value: Any) -> str:
    if value is None or value != value:  # NaN is how pandas leaves a cell empty
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text if key == "grouping_symbol" else text.strip()


def _record(project: Project, old: Record | None, cells: _Cells) -> Record:
    definition = Definition(**{key: cells[key] for key in Definition.__struct_fields__ if key in cells})
    record = new_record(definition.namespace, definition)
    if "record_extra" in cells:  # an export states the whole record
        record = replace(patched(record, cells["record_extra"]), namespace=record.namespace, name=record.name)
    else:
        record = old or record
    return configured(project, record, definition)


def _with_rows(record: Record, rows: Sequence[tuple[str, _Cells]], required: bool) -> Record:
    if not required and not any(cells.keys() & FIELD_COLUMNS for _, cells in rows):
        return with_fields(record, [], {})
    before, known = {each.name: each for each in record.fields}, exact_fields(record)
    fields: dict[str, Field] = {}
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
            with _at(place):
                raise
        fields[identity] = new
        positions |= {new.primary_key_position} - {0}
        if details != Exact():
            exact[name] = details
    return _placed(with_fields(record, list(fields.values()), exact))


def _discovered(
    project: Project, catalog: Catalog, records: Sequence[Record], required: bool
) -> list[Record]:
    # Under a key of its own, since one record may come twice.
    unique = [replace(record, namespace=str(place)) for place, record in enumerate(records)]
    results = []
    for record, found in zip(
        records, (looked_at if required else _attempted)(project, catalog, unique), strict=True
    ):
        if isinstance(found, SourceError) and required:
            raise found
        if isinstance(found, SourceError) or not found.fields:
            if required:
                raise SourceError(f"{record.name} has no fields.")
            found = with_fields(record, [], {})
        results.append(_placed(replace(found, namespace=record.namespace)))
    return results


def _attempted(project: Project, catalog: Catalog, records: Sequence[Record]) -> list[Record | SourceError]:
    """As `looked_at`, where a row that names no usable connection is only a failed discovery."""
    try:
        return looked_at(project, catalog, records)
    except ProjectError as error:
        if len(records) == 1:
            return [SourceError(str(error))]
        half = len(records) // 2
        return _attempted(project, catalog, records[:half]) + _attempted(project, catalog, records[half:])


def _placed(record: Record) -> Record:
    """Hop looks for the fields of any record that is not a source in its physical table."""
    if record.type == SOURCE or record.dv_source is None:
        return record
    return with_layout(replace(record, dv_source=None), layout_of(record))
