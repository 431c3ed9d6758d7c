"""The live layout of a source of files. Every file counts, and an unchanged one is not opened again."""

from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from hopcat_core.base.errors import SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.catalog.conversions import converted_layout
from hopcat_core.project import Project
from hopcat_core.sources.earlier import layout_of_file
from hopcat_core.sources.files.cache import remembered_columns
from hopcat_core.sources.files.content import content_of
from hopcat_core.sources.files.file import File
from hopcat_core.sources.files.listing import files_of
from hopcat_core.sources.kinds import Discovery, match_columns, with_declared_lengths


def discover(project: Project, contracts: Sequence[Contract]) -> dict[str, Discovery]:
    found = {}
    for contract in contracts:
        try:
            found[contract.key] = _discovery(project, contract)
        except SourceError as error:
            found[contract.key] = Discovery(error=error)
    return found


def _discovery(project: Project, contract: Contract) -> Discovery:
    """The layout is that of the last file that fits the contract, else of the last."""
    own, files = contract.layout, files_of(project, contract)
    distinct, numbers = remembered_columns(project, contract, files, lambda file: _columns(contract, file))
    layouts = [with_declared(converted_layout(contract, Layout(columns)), own) for columns in distinct]

    @cache
    def has_all(number: int, then: Layout) -> bool:
        return len(match_columns(then.columns, layouts[number].columns)) == len(then.columns)

    def is_as_it_was(name: str, number: int) -> bool:
        then = layout_of_file(contract, name, layouts[number].names) if contract.files.earlier else own
        return then is not own and has_all(number, then)

    current = {name: number for name, number in numbers.items() if not is_as_it_was(name, number)}
    promised = Layout(tuple(replace(column, name=column.physical, source_name="") for column in own.columns))
    newest_first = [layouts[number] for number in dict.fromkeys(reversed(current.values()))]
    fitting = [layout for layout in newest_first if alike(layout, promised)]
    main = (fitting or newest_first or [with_declared(promised, own)])[0]
    odd = {number for number, layout in enumerate(layouts) if not alike(layout, main)}
    return Discovery(
        main, odd_files={name: layouts[number] for name, number in current.items() if number in odd}
    )


def _columns(contract: Contract, file: File) -> tuple[Column, ...]:
    """A file's columns. One without a type of its own agrees with the contract."""
    content = content_of(contract, file, every_column=True)
    matched = match_columns(contract.layout.columns, content.columns)
    declared = {
        matched[own.name].name: replace(own, name=own.physical, source_name="")
        for own in contract.layout.columns
        if own.name in matched and matched[own.name].name in content.untyped
    }
    return tuple(declared.get(column.name, column) for column in content.columns)


def with_declared(live: Layout, contract: Layout) -> Layout:
    """A file's layout with what only its contract can say: keys, and the lengths of text."""
    matched = match_columns(contract.columns, live.columns)
    places = {
        matched[column.name].name: column.key_position
        for column in contract.columns
        if column.name in matched
    }
    columns = with_declared_lengths(live, contract).columns
    if not live.primary_key:
        columns = tuple(replace(column, key_position=places.get(column.name, 0)) for column in columns)
    keys = tuple(
        replace(key, columns=tuple(matched[name].name for name in key.columns))
        for key in contract.foreign_keys
        if all(name in matched for name in key.columns)
    )
    return Layout(columns, keys)


def alike(one: Layout, other: Layout) -> bool:
    """Whether two layouts have the same columns and types, whatever their order and case."""

    def typed_names(layout: Layout) -> set[tuple[str, object]]:
        return {(column.name.casefold(), column.type) for column in layout.columns}

    return typed_names(one) == typed_names(other)
