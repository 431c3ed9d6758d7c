"""Changing and removing contracts by hand. No source is looked at, so no drift is accepted on the way."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.names import matching, spelling
from hopcat_core.catalog import Catalog, Contract, open_catalog
from hopcat_core.catalog.conversions import with_conversion
from hopcat_core.catalog.rows import with_field_cells
from hopcat_core.catalog.settings import Definition, configured, expanded, without_settings
from hopcat_core.catalog.stored import stamped
from hopcat_core.definitions.deliveries import with_deliveries
from hopcat_core.definitions.derived import typed, with_expressions
from hopcat_core.models import Table
from hopcat_core.project import Project
from hopcat_core.workspace import load_group

_NO_SETTINGS = Definition()
_OF_FILES = ("include_mask", "exclude_mask", "include_subfolders", "files")
_TYPED_KINDS = ("DATABASE", "QUERY", "FUNCTION", "PARQUET", "ICEBERG")
"""Sources whose columns have types of their own."""
_OWN_SETTINGS = {
    "DATABASE": ("connection", "schema", "table"),
    "QUERY": ("connection", "query"),
    "FUNCTION": ("function",),
    "PARQUET": _OF_FILES,
    "CSV": (*_OF_FILES, "delimiter", "enclosure", "escape", "encoding", "header_lines", "nulls"),
    "JSON_FILE": (*_OF_FILES, "records", "explode", "optional"),
    "EXCEL": (*_OF_FILES, "sheet", "nulls"),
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
    derived: Mapping[str, str] = {},
    personal: Mapping[str, Sequence[str] | None] = {},
    catalog: str | None = None,
    write: bool = True,
) -> list[Contract]:
    """Give the contracts that match the globs `names` other settings, a declared key or other field types.

    `fields` has, for each field, cells as in a data dictionary, such as `field_type` or `format`.
    `derived` has the SQL of derived fields; an empty text takes one away. `personal` marks fields, each
    with any fields that say whose it is; None takes a mark away.
    """
    store, settings = open_catalog(project, catalog), expanded(project, settings)
    if settings.connection:
        project.dialect(settings.connection)
    with store.lock():
        contracts = []
        for old in _matching(store, names):
            contract = configured(project, without_settings(old, unset), settings)
            _refuse_foreign_settings(contract, settings)
            if contract.is_source and not (contract.indicator or contract.indicator_field):
                contract = configured(project, contract, Definition(source_indicator=contract.name))
            contract = with_expressions(contract, derived)
            for name, cells in fields.items():
                contract = _with_field(contract, name, cells)
            contract = _with_marks(typed(contract, old), personal)
            contracts.append(stamped(with_deliveries(with_key(contract, key), old), old))
        store.put(contracts if write else [])
    return contracts


def remove_contracts(
    project: Project, names: Sequence[str], *, catalog: str | None = None, write: bool = True
) -> list[Contract]:
    """Delete the contracts that match the globs `names`, unless a model still reads one."""
    store = open_catalog(project, catalog)
    with store.lock():
        contracts = _matching(store, names)
        for table, contract in readers(project, store, contracts):
            raise ProjectError(
                f"{table.name} still reads {contract.name}. Take that source out of the models, or "
                "mark the table as external."
            )
        store.delete(contracts if write else [])
    return contracts


def readers(
    project: Project, store: Catalog, contracts: Sequence[Contract]
) -> Iterator[tuple[Table, Contract]]:
    """Each loaded table of any group that reads one of these contracts, with that contract."""
    keys = {contract.key for contract in contracts}
    for group in project.config.groups:
        models = load_group(project, group)
        for table in (table for table in models.tables if table.managed):
            for contract in models.contracts.all(table.sources):
                if contract.key in keys and models.contracts.holder(contract).root == store.root:
                    yield table, contract


def with_key(contract: Contract, key: Sequence[str]) -> Contract:
    """The contract with a declared primary key, for a source that states none.

    An empty `key` changes nothing.
    """
    if not key:
        return contract
    layout = contract.layout
    names = dict.fromkeys(_column(contract, layout, name).name for name in key)
    places = {name: place for place, name in enumerate(names, 1)}
    own = contract.kind == "DATABASE" and layout.primary_key and not contract.keyless
    if own and tuple(places) != layout.primary_key:
        raise ProjectError(
            f"{contract.name} has its own primary key ({', '.join(layout.primary_key)}). "
            "To load it by other fields, name them in the model."
        )
    columns = tuple(replace(column, key_position=places.get(column.name, 0)) for column in layout.columns)
    return replace(contract, layout=replace(layout, columns=columns))


def _with_marks(contract: Contract, given: Mapping[str, Sequence[str] | None]) -> Contract:
    marks, layout = dict(contract.personal), contract.layout
    for name, owner in given.items():
        if owner is None:
            if (marked := spelling(name, marks)) is None:
                raise ProjectError(f"{contract.name}: {unknown('personal field', name, marks)}")
            del marks[marked]
            continue
        name = spelling(name, marks) or _column(contract, layout, name).name
        marks[name] = tuple(_column(contract, layout, field).name for field in owner) or marks.get(name, ())
    return replace(contract, personal=marks)


def _refuse_foreign_settings(contract: Contract, settings: Definition) -> None:
    kind = contract.kind
    for name in (name for names in _OWN_SETTINGS.values() for name in names if getattr(settings, name)):
        if name not in _OWN_SETTINGS.get(kind, ()):
            raise ProjectError(f"{contract.name} is a {kind} source, which has no {name.replace('_', ' ')}.")


def _matching(store: Catalog, globs: Sequence[str]) -> list[Contract]:
    known = {contract.name: contract for contract in store.sources()}
    found = (
        known.get(name) or store.find(name) for glob in globs for name in matching(glob, known) or [glob]
    )
    return list({contract.key: contract for contract in found}.values())


def _column(contract: Contract, layout: Layout, name: str) -> Column:
    if (column := layout.column(name)) is None:
        raise ProjectError(f"{contract.name}: {unknown('field', name, layout.names)}")
    return column


def _with_field(contract: Contract, name: str, cells: Mapping[str, str]) -> Contract:
    before = _column(contract, contract.layout, name)
    name = before.name
    if name in contract.derived and cells.keys() - {"field_description"}:
        raise ProjectError(
            f"{contract.name}.{name} is derived, so its SQL gives its type. Write a CAST there."
        )
    contract = with_field_cells(contract, name, cells)
    type_ = _column(contract, contract.layout, name).type
    if contract.kind in _TYPED_KINDS:
        contract = with_conversion(contract, name, before.type, type_)
    if "format" in cells:
        from hopcat_core.sources.csv.formats import rewriter

        rewriter(type_, contract.format_of(name))  # refuses a mask that it cannot read
    return contract
