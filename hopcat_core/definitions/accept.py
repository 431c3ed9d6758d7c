"""Accepts a live layout into a contract, keeping what discovery cannot see, such as a declared key."""

from collections.abc import Mapping
from itertools import takewhile

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract, InFiles, InFunction, InIceberg, InQuery
from hopcat_core.catalog.locations import TEXT_KINDS
from hopcat_core.catalog.stored import stamped
from hopcat_core.definitions.derived import typed
from hopcat_core.project import Project
from hopcat_core.sources.earlier import with_change_at
from hopcat_core.sources.expressions import with_derived
from hopcat_core.sources.files.layouts import alike, with_declared
from hopcat_core.sources.files.listing import files_of
from hopcat_core.sources.kinds import match_columns


def accepted(contract: Contract, live: Layout, renames: Mapping[str, str] | None = None) -> Contract:
    """The contract with the live layout. `renames` gives, for a field, the source column it now comes from.

    A field keeps its name when its column is renamed, so that models and history carry on.
    """
    live = with_derived(live, contract) if contract.derived else live
    own = _pointed_at(contract, live, renames or {})
    if isinstance(contract.location, InFiles | InIceberg):
        live = with_declared(live, Layout(own, contract.layout.foreign_keys))
    keyless = contract.kind == "DATABASE" and not live.primary_key
    declared = (keyless and contract.keyless) or isinstance(contract.location, InQuery | InFunction)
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
        field = before if before and contract.kind in TEXT_KINDS else column  # a header has no types
        if before and declared:
            field = replace(field, key_position=before.key_position)
        columns.append(replace(field, name=name, source_name="" if name == column.name else column.name))
    keys = tuple(
        replace(key, columns=tuple(names.get(name, name) for name in key.columns))
        for key in live.foreign_keys
    )
    if declared and not keys and live.is_view:
        keys = tuple(key for key in contract.layout.foreign_keys if taken.issuperset(key.columns))
    after = replace(contract, layout=Layout(tuple(columns), keys), keyless=keyless)
    return stamped(typed(after, contract), contract)


def newest_layout(
    project: Project, contract: Contract, layout: Layout, odd_files: Mapping[str, Layout]
) -> tuple[Contract, Layout, dict[str, Layout]]:
    """The contract and layout to accept for a folder, and the files that still differ from that layout.

    If all files from some file on share one new layout, that layout is accepted, and the contract notes
    the file at which it begins.
    """
    names = (
        [file.name for file in files_of(project, contract)] if odd_files and contract.layout.columns else []
    )
    if not names or names[-1] not in odd_files:
        return contract, layout, dict(odd_files)
    newest = odd_files[names[-1]]
    since = list(
        takewhile(lambda name: name in odd_files and alike(odd_files[name], newest), reversed(names))
    )
    had = {column.physical.casefold() for column in contract.layout.columns}
    earlier = ((name, odd) for name, odd in odd_files.items() if name not in since)
    rest = {name: odd for name, odd in earlier if not had <= set(map(str.casefold, odd.names))}
    return with_change_at(contract, since[-1]), newest, rest


def _pointed_at(contract: Contract, live: Layout, renames: Mapping[str, str]) -> tuple[Column, ...]:
    """The contract's columns, each with the name that it has in the source now."""
    by_id = {column.field_id: column.name for column in live.columns if column.field_id is not None}
    targets = {
        column.name: by_id[column.field_id] for column in contract.layout.columns if column.field_id in by_id
    }
    for old, new in renames.items():
        field, column = contract.layout.column(old), live.column(new)
        if field is None:
            raise ProjectError(f"{contract.name}: {unknown('field', old, contract.layout.names)}")
        if column is None:
            raise ProjectError(f"{contract.name}: {unknown('source column', new, live.names)}")
        targets[field.name] = column.name
    claimed = set(targets.values())
    return tuple(
        replace(column, source_name=targets.get(column.name, column.source_name))
        for column in contract.layout.columns
        if column.name in targets or column.physical not in claimed
    )
