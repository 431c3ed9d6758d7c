"""Changing and removing contracts by hand. No source is looked at, so no drift is accepted on the way."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.names import matching
from hopcat_core.catalog import Catalog, Record, layout_of, open_catalog, with_layout
from hopcat_core.catalog.conversions import with_conversion
from hopcat_core.catalog.fields import KEYLESS, Exact, exact_fields, with_fields
from hopcat_core.definitions.definition import Definition, configured, expanded, stamped, without_settings
from hopcat_core.definitions.field_rows import field_from, row_of
from hopcat_core.models import Table
from hopcat_core.project import Project
from hopcat_core.workspace import load_group

_NO_SETTINGS = Definition()
_OF_FILES = ("include_mask", "exclude_mask", "include_subfolders", "files")
_OWN_SETTINGS = {
    "DATABASE": ("connection", "schema", "table"),
    "PARQUET": _OF_FILES,
    "CSV": (*_OF_FILES, "delimiter", "enclosure", "escape", "encoding", "header_lines", "nulls"),
    "ICEBERG": tuple(name for name in Definition.__struct_fields__ if name.startswith(("iceberg_", "s3_"))),
}


def edit_contracts(
    project: Project,
    names: Sequence[str],
    settings: Definition = _NO_SETTINGS,
    *,
    unset: Sequence[str] = (),
    key: Sequence[str] = (),
    fields: Mapping[str, Mapping[str, str]] = {},
    catalog: str | None = None,
    write: bool = True,
) -> list[Record]:
    """Give the contracts that match the globs `names` other settings, a declared key or other field types.

    `fields` has, for each field, cells as in a data dictionary, such as `field_type` or `format`.
    """
    store, settings = open_catalog(project, catalog), expanded(project, settings)
    if settings.connection:
        project.dialect(settings.connection)
    with store.lock():
        records = []
        for old in _matching(store, names):
            record = configured(project, without_settings(old, unset), settings)
            _refuse_idle(record, settings)
            if record.dv_source and not (
                record.source.source_indicator or record.source.source_indicator_field
            ):
                record = configured(project, record, Definition(source_indicator=record.name))
            for name, cells in fields.items():
                record = _with_field(record, name, cells)
            records.append(stamped(with_key(record, key), old))
        store.put(records if write else [])
    return records


def remove_contracts(
    project: Project, names: Sequence[str], *, catalog: str | None = None, write: bool = True
) -> list[Record]:
    """Delete the contracts that match the globs `names`, unless a model still reads one."""
    store = open_catalog(project, catalog)
    with store.lock():
        records = _matching(store, names)
        for table, record in readers(project, store, records):
            raise ProjectError(
                f"{table.name} still reads {record.name}. Take that source out of the models, or "
                "mark the table as external."
            )
        store.delete(records if write else [])
    return records


def readers(project: Project, store: Catalog, records: Sequence[Record]) -> Iterator[tuple[Table, Record]]:
    """Each loaded table of any group that reads one of these contracts, with that contract."""
    keys = {record.key for record in records}
    for group in project.config.groups:
        models = load_group(project, group)
        for table in (table for table in models.tables if table.managed):
            for record in map(models.contracts.record, table.sources):
                if record.key in keys and models.contracts.holder(record).root == store.root:
                    yield table, record


def with_key(record: Record, key: Sequence[str]) -> Record:
    """The record with a primary key that its source does not state. Without `key`, as it is."""
    if not key:
        return record
    layout = layout_of(record)
    names = dict.fromkeys(_column(record, layout, name).name for name in key)
    places = {name: place for place, name in enumerate(names, 1)}
    own = record.source.source_type == "DATABASE" and layout.primary_key and not record.custom(KEYLESS)
    if own and tuple(places) != layout.primary_key:
        raise ProjectError(
            f"{record.name} has its own primary key ({', '.join(layout.primary_key)}). "
            "To load it by other fields, name them in the model."
        )
    columns = tuple(replace(each, key_position=places.get(each.name, 0)) for each in layout.columns)
    return with_layout(record, replace(layout, columns=columns))


def _refuse_idle(record: Record, settings: Definition) -> None:
    kind = record.source.source_type
    for name in (name for names in _OWN_SETTINGS.values() for name in names if getattr(settings, name)):
        if name not in _OWN_SETTINGS.get(kind, ()):
            raise ProjectError(f"{record.name} is a {kind} source, which has no {name.replace('_', ' ')}.")


def _matching(store: Catalog, globs: Sequence[str]) -> list[Record]:
    known = {record.name: record for record in store.sources()}
    found = (
        known.get(name) or store.find(name) for glob in globs for name in matching(glob, known) or [glob]
    )
    return list({record.key: record for record in found}.values())


def _column(record: Record, layout: Layout, name: str) -> Column:
    if (column := layout.column(name)) is None:
        raise ProjectError(f"{record.name}: {unknown('field', name, layout.names)}")
    return column


def _with_field(record: Record, name: str, cells: Mapping[str, str]) -> Record:
    before, exact = _column(record, layout_of(record), name), exact_fields(record)
    name = before.name
    old = next(each for each in record.fields if each.name == name)
    row = row_of(old, exact.get(name))
    if "field_type" in cells:  # it takes the place of all that describes the old type
        stale = ("field_length", "field_precision", "field_sql_type", "field_native_type", "field_extra")
        row = {key: value for key, value in row.items() if key not in stale}
    new, exact[name] = field_from(row | dict(cells), old, exact.get(name))
    fields = [new if each is old else each for each in record.fields]
    record = with_fields(record, fields, {key: value for key, value in exact.items() if value != Exact()})
    type_ = _column(record, layout_of(record), name).type
    if record.source.source_type in ("DATABASE", "PARQUET", "ICEBERG"):  # those that have types of their own
        record = with_conversion(record, name, before.type, type_)
    if "format" in cells:
        from hopcat_core.sources.csv.formats import rewriter

        rewriter(type_, new.csv_options)  # refuses a mask that it cannot read
    return record
