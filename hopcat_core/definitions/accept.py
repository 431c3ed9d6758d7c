"""Where a live layout becomes a contract. What discovery cannot see is kept."""

from collections.abc import Iterable, Mapping
from itertools import takewhile

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Catalog, Record, layout_of, with_layout
from hopcat_core.catalog.fields import KEYLESS
from hopcat_core.catalog.record import Property
from hopcat_core.definitions.definition import location_of, stamped
from hopcat_core.project import Project
from hopcat_core.sources.earlier import with_change_at
from hopcat_core.sources.files import alike, files_of, with_declared
from hopcat_core.sources.kinds import match_columns

_FILE_KINDS = ("CSV", "PARQUET", "ICEBERG")


def accepted(record: Record, live: Layout, renames: Mapping[str, str] | None = None) -> Record:
    """The record with the live layout. `renames` gives, for a field, the source column it now comes from.

    A field keeps its name when its column is renamed, so that models and history carry on.
    """
    contract = layout_of(record)
    own = _pointed_at(record, contract, live, renames or {})
    if record.source.source_type in _FILE_KINDS:
        live = with_declared(live, Layout(own, contract.foreign_keys))
    keyless = record.source.source_type == "DATABASE" and not live.primary_key
    declared = keyless and record.custom(KEYLESS)
    matched = match_columns(own, live.columns)
    fields = {matched[column.name].name: column for column in own if column.name in matched}
    taken = {column.name for column in fields.values()}
    names, columns = {}, []
    for column in live.columns:
        before = fields.get(column.name)
        name = before.name if before else column.name
        while not before and name in taken:  # a new column that has a renamed field's name
            name += "_new"
        taken.add(name)
        names[column.name] = name
        typed = before if before and record.source.source_type == "CSV" else column  # a header has no types
        if before and declared:
            typed = replace(typed, key_position=before.key_position)
        columns.append(replace(typed, name=name, source_name="" if name == column.name else column.name))
    keys = tuple(
        replace(key, columns=tuple(names.get(c, c) for c in key.columns)) for key in live.foreign_keys
    )
    if declared and not keys and live.is_view:
        keys = tuple(key for key in contract.foreign_keys if taken.issuperset(key.columns))
    properties = {name: each for name, each in record.custom_properties.items() if name != KEYLESS}
    if keyless:
        properties = record.custom_properties | {KEYLESS: Property(type="BOOLEAN", value="true")}
    marked = replace(record, custom_properties=properties)
    return stamped(with_layout(marked, Layout(tuple(columns), keys)), record)


def newest_layout(
    project: Project, record: Record, layout: Layout, odd_files: Mapping[str, Layout]
) -> tuple[Record, Layout, dict[str, Layout]]:
    """The record and layout to accept for a folder, and the files that remain odd.

    If the files are all of one new layout from some file on, that counts, and the record remembers the rest.
    """
    names = [file.name for file in files_of(project, record)] if odd_files and record.fields else []
    if not names or names[-1] not in odd_files:
        return record, layout, dict(odd_files)
    newest = odd_files[names[-1]]
    since = list(
        takewhile(lambda name: name in odd_files and alike(odd_files[name], newest), reversed(names))
    )
    had = {column.physical.casefold() for column in layout_of(record).columns}
    earlier = ((name, each) for name, each in odd_files.items() if name not in since)
    rest = {name: each for name, each in earlier if not had <= set(map(str.casefold, each.names))}
    return with_change_at(record, since[-1]), newest, rest


def _pointed_at(
    record: Record, contract: Layout, live: Layout, renames: Mapping[str, str]
) -> tuple[Column, ...]:
    """The contract's columns, each with the name that it has in the source now."""
    by_id = {column.field_id: column.name for column in live.columns if column.field_id is not None}
    targets = {column.name: by_id[column.field_id] for column in contract.columns if column.field_id in by_id}
    for old, new in renames.items():
        field, column = contract.column(old), live.column(new)
        if field is None:
            raise ProjectError(f"{record.name}: {unknown('field', old, contract.names)}")
        if column is None:
            raise ProjectError(f"{record.name}: {unknown('source column', new, live.names)}")
        targets[field.name] = column.name
    claimed = set(targets.values())
    return tuple(
        replace(column, source_name=targets.get(column.name, column.source_name))
        for column in contract.columns
        if column.name in targets or column.physical not in claimed
    )


def store_feeds(catalog: Catalog, records: Iterable[Record]) -> list[Record]:
    """Write contracts that were made elsewhere. One that exists takes only their location and fields."""
    with catalog.lock():
        merged = [_merged(record, catalog.get(record.namespace, record.name)) for record in records]
        catalog.put(merged)
    return merged


def _merged(new: Record, old: Record | None) -> Record:
    if old is None:
        return stamped(new, None)
    if old.source.source_type != new.source.source_type:
        raise ProjectError(
            f"{old.name} is already the contract of a {old.source.source_type} source "
            f"({location_of(old)}). Give the feed another name."
        )
    kept = ("source_indicator", "source_indicator_field", "group", "delivery_type", "fields")
    source = replace(new.source, **{key: value for key in kept if (value := getattr(old.source, key))})
    record = replace(
        old,
        description=old.description or new.description,
        physical_table=new.physical_table,
        custom_properties=old.custom_properties | new.custom_properties,
        dv_source=source,
    )
    record = with_layout(record, layout_of(new))
    for field, given in zip(record.fields, new.fields, strict=True):
        field.description = field.description or given.description
        field.input_options = given.input_options or field.input_options
    return stamped(record, old)
