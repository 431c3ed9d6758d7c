"""Contracts from live sources."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from msgspec.structs import replace

from hopcat_core import sources
from hopcat_core.base.errors import ProjectError, SourceError
from hopcat_core.catalog import Catalog, Record, layout_of, open_catalog
from hopcat_core.definitions.accept import accepted, newest_layout
from hopcat_core.definitions.definition import (
    Definition,
    configured,
    expanded,
    location_of,
    new_record,
    stamped,
)
from hopcat_core.definitions.editing import with_key
from hopcat_core.project import Project
from hopcat_core.sources.database import as_declared, list_tables

_NO_SETTINGS = Definition()


@dataclass(frozen=True)
class Refreshed:
    """What a refresh did to one contract. With an `error` it is as it was."""

    name: str
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    changed: Sequence[str] = ()
    error: str = ""


def discover_tables(
    project: Project,
    connection: str,
    *,
    schema: str = "",
    tables: Sequence[str] = (),
    catalog: str | Catalog | None = None,
    prefix: str = "",
    settings: Definition = _NO_SETTINGS,
    key: Sequence[str] = (),
    write: bool = True,
) -> list[Record]:
    """Write a contract for each table that matches one of the globs `tables`, by default for all.

    It is named `prefix` plus the table's name, unless the table has a contract already. Tables that
    this login cannot read at all are left out, as are hopcat's own. `key` declares a missing one.
    """
    store, server = _store(project, catalog), project.connection(connection)
    settings, prefix = expanded(project, settings), project.variables.expand(prefix, "the prefix")
    found, default_schema = list_tables(server, project.variables.expand(schema, "the schema"), tables)
    found = {name: each for name, each in found.items() if name in tables or not name.startswith("hopcat_")}
    readable = {name: each for name, each in found.items() if each.layout}
    if errors := [
        each.error for name, each in found.items() if each.error and (name in tables or not readable)
    ]:
        raise errors[0]
    if settings.name and len(readable) > 1:
        raise ProjectError(f"One name cannot serve {len(readable)} tables. Use a prefix, or name one table.")

    def place(record: Record) -> tuple[str, ...] | None:
        at = record.physical_table
        if (
            at is None
            or record.source.source_type != "DATABASE"
            or record.type != (settings.record_type or "DV_SOURCE")
        ):
            return None
        texts = (at.database_meta_name, at.schema_name or default_schema, at.table_name)
        owner, *rest = (project.variables.expand(text or "", record.name) for text in texts)
        return owner.casefold(), *rest

    namespace, records = settings.namespace or store.source_namespace, []
    with store.lock():
        existing = {
            record.name: record for record in store.records(namespace) if record.namespace == namespace
        }
        at_place = {place(record): record for record in existing.values()}
        for table, discovery in readable.items():
            here = (server.name.casefold(), discovery.schema, table)
            name = settings.name or prefix + re.sub(r"[/\\\x00-\x1f]", "_", table)
            old = existing.get(name)
            if old and not settings.name and place(old) != here and location_of(old):
                if here not in at_place:
                    raise _taken(old, f"{discovery.schema}.{table} on {server.name}")
                old = at_place[here]
            old = old or (None if settings.name or prefix else at_place.get(here))
            given = replace(settings, name=old.name if old else name)
            record = old or new_record(namespace, given)
            if not old or place(old) != here:
                record = replace(record, physical_table=None)
                given = replace(given, connection=server.name, schema=schema, table=table)
                given = replace(given, source_type="DATABASE" if record.dv_source else "")
            record = configured(project, record, given)
            live = as_declared(server, discovery, record).required()
            records.append(stamped(with_key(accepted(record, live), key), old))
            existing[records[-1].name] = records[-1]
        store.put(records if write else [])
    return records


def discover_source(
    project: Project,
    definition: Definition,
    *,
    key: Sequence[str] = (),
    catalog: str | Catalog | None = None,
    write: bool = True,
) -> Record:
    """Write the contract of one file, folder or table. Without a name it is named after that."""
    store, definition = _store(project, catalog), expanded(project, definition)
    name = definition.name or definition.iceberg_table or definition.table
    name = name or re.sub(r"[-_. ]*[*?].*", "", PurePosixPath(definition.path or definition.folder).stem)
    if not name:
        raise ProjectError("Give this source a name (--name).")
    named = replace(definition, name=name if definition.name else project.variables.expand(name, "the name"))
    namespace = named.namespace or store.source_namespace
    with store.lock():
        old = store.get(namespace, named.name)
        record = configured(project, old or new_record(namespace, named), named)
        if old and not definition.name and location_of(old) not in ("", location_of(record)):
            raise _taken(old, location_of(record))
        [result] = looked_at(project, [record])
        if isinstance(result, SourceError):
            raise result
        result = with_key(result, key)
        if write:
            result = stamped(result, old)
            store.put([result])
    return result


def refresh(
    project: Project, names: Sequence[str] = (), *, catalog: str | Catalog | None = None, write: bool = True
) -> list[Refreshed]:
    """Give the named contracts, by default all, the layout that their sources have now."""
    store = _store(project, catalog)
    with store.lock():
        records = [store.find(name) for name in names] or store.sources()
        results = looked_at(project, records)
        store.put([each for each in results if isinstance(each, Record) and write])
    return [_difference(old, new) for old, new in zip(records, results, strict=True)]


def looked_at(project: Project, records: Sequence[Record]) -> list[Record | SourceError]:
    """Each record with its source's layout, or why it has none. Nothing is written."""
    prepared = [_guessed(project, record) for record in records]
    found = sources.discover(project, [each for each in prepared if isinstance(each, Record)])
    return [_with(project, each, found[each.key]) if isinstance(each, Record) else each for each in prepared]


def _guessed(project: Project, record: Record) -> Record | SourceError:
    if record.source.source_type != "CSV":
        return record
    from hopcat_core.sources.csv.guess import with_guessed_fields, with_room

    try:
        return (with_room if record.fields else with_guessed_fields)(project, record)
    except SourceError as error:
        return record if record.fields else error


def _with(project: Project, record: Record, found: sources.Discovery) -> Record | SourceError:
    if found.layout is None:
        return found.error or SourceError(f"{record.name} could not be looked at.")
    record, layout, odd_files = newest_layout(project, record, found.layout, found.odd_files)
    if odd_files:
        name, odd = next(iter(odd_files.items()))
        pairs = ({f"{c.name} {c.type}" for c in each.columns} for each in (odd, layout))
        return SourceError(
            f"The files of {record.name} do not have one layout: {name} differs in "
            f"{', '.join(sorted(set.symmetric_difference(*pairs)))}. "
            "Leave it out with a mask, or read only the latest file (--files latest)."
        )
    result = accepted(record, layout)
    change = _difference(record, result)
    if found.odd_files and change.added and change.removed:  # a rename would empty the earlier files' values
        return SourceError(
            f"The newest files of {record.name} lack {', '.join(change.removed)} and have "
            f"{', '.join(change.added)}. Run `hopcat harvest`, then `hopcat apply --fields`, with --rename "
            "for a column that only has a new name."
        )
    return result


def _difference(old: Record, new: Record | SourceError) -> Refreshed:
    if isinstance(new, SourceError):
        return Refreshed(old.name, error=str(new))
    before, after = (
        {c.name: (c.type, c.nullable, c.key_position, c.physical) for c in layout_of(each).columns}
        for each in (old, new)
    )
    return Refreshed(
        old.name,
        [name for name in after if name not in before],
        [name for name in before if name not in after],
        [name for name in after if before.get(name, after[name]) != after[name]],
    )


def _store(project: Project, catalog: str | Catalog | None) -> Catalog:
    return catalog if isinstance(catalog, Catalog) else open_catalog(project, catalog)


def _taken(old: Record, other: str) -> ProjectError:
    return ProjectError(
        f"The contract {old.name} is for {location_of(old)}, so {other} needs another name. "
        f"Use --prefix or --name; --name {old.name} moves the contract."
    )
