"""The record definition output: one contract, one for each row, or one for each group of field rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any
from unicodedata import normalize

from msgspec.structs import asdict, replace

from hopcat_core.base.errors import ProjectError, SourceError, unknown
from hopcat_core.base.layout import Layout, by_name
from hopcat_core.catalog import Catalog, Contract, open_catalog
from hopcat_core.catalog.field_rows import FIELD_COLUMNS
from hopcat_core.catalog.rows import Cells, defined_by, located, placed, with_field_rows
from hopcat_core.catalog.settings import Definition, expanded
from hopcat_core.catalog.stored import stamped
from hopcat_core.definitions.deliveries import with_deliveries
from hopcat_core.definitions.discover import looked_at
from hopcat_core.project import Project

GROUPING = "record_key"
COLUMNS = (GROUPING, *Definition.__struct_fields__, "record_extra", *FIELD_COLUMNS)
"""What an input column can be mapped to."""
_STATUS = ("field_count", "written_to_catalog", "catalog_namespace", "catalog_name")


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

    def status(self, contract: Contract) -> dict[str, Any]:
        values = (
            len(contract.layout.columns),
            self.write and bool(contract.layout.columns),
            contract.namespace,
            contract.name,
        )
        return dict(zip(self.status_columns, values, strict=True))


def write_definitions(
    project: Project, options: OutputOptions, rows: Any = None, *, places: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Write contracts: all of them, or after an error none. `rows` are pandas, Arrow or dicts.

    Returns the first input row of each record with the status columns added. `places` name the rows
    in errors.
    """
    inputs = _plain_rows(rows)
    has_field_rows = "field_name" in options.columns
    cells = _mapped(inputs, options)
    places = places or [f"Row {number}" if rows is not None else "" for number in range(1, len(cells) + 1)]
    groups = [
        list(group)
        for _, group in groupby(
            range(len(cells)), lambda index: cells[index].get(GROUPING) if has_field_rows else index
        )
    ]
    fixed = {key: value for key, value in asdict(expanded(project, options.fixed)).items() if value}
    catalog = open_catalog(project, options.catalog)
    if has_field_rows and not groups and options.fail_on_no_fields:
        raise ProjectError("The input has no field rows.")
    with catalog.lock():
        contracts: list[Contract] = []
        before: dict[str, Contract | None] = {}
        spellings: dict[str, str] = {}
        for group in groups:
            first = {"namespace": catalog.source_namespace} | fixed | cells[group[0]]
            with located(places[group[0]]):
                if "name" not in first:
                    raise ProjectError("the record has no name.")
                old = catalog.get(first["namespace"], first["name"])
                contract = defined_by(project, old, first)
                if (
                    contract.key in before
                    and not options.last_group_wins
                    and (has_field_rows or contract not in contracts)
                ):
                    cause = (
                        "so the input is unsorted. Sort it by record"
                        if has_field_rows
                        else "as another. Rename one"
                    )
                    raise ProjectError(
                        f"{contract.name} comes a second time, {cause}, or let the last win (--last-wins)."
                    )
                spelled = spellings.setdefault(normalize("NFKC", contract.key).casefold(), contract.key)
                if spelled != contract.key and "record_extra" not in first:
                    raise ProjectError(f"{contract.key} is another spelling of {spelled}. Use one.")
            before[contract.key] = old
            if has_field_rows:
                contract = with_field_rows(
                    contract, [(places[index], cells[index]) for index in group], options.fail_on_no_fields
                )
            contracts.append(contract)
        results = (
            contracts
            if has_field_rows
            else _discovered(project, catalog, contracts, options.fail_on_no_fields)
        )
        final = {}
        for group, contract in zip(groups, results, strict=True):
            if contract.layout.columns:
                old, exported = before[contract.key], "record_extra" in cells[group[0]]
                with located(places[group[0]]):  # an exported record is complete, and brings its own history
                    final[contract.key] = (
                        contract if exported else stamped(with_deliveries(contract, old), old)
                    )
        catalog.put(final.values() if options.write else [])
    return [
        inputs[group[0]] | options.status(contract) for group, contract in zip(groups, results, strict=True)
    ]


def _plain_rows(rows: Any) -> list[dict[str, Any]]:
    if rows is None:
        return [{}]
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return rows
    from hopcat_core.sources.arrow import to_arrow

    return list(to_arrow(rows).to_pylist())


def _mapped(inputs: Sequence[Mapping[str, Any]], options: OutputOptions) -> list[Cells]:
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


def _discovered(
    project: Project, catalog: Catalog, contracts: Sequence[Contract], required: bool
) -> list[Contract]:
    # Under a key of its own, since one record may come twice.
    unique = [replace(contract, namespace=str(place)) for place, contract in enumerate(contracts)]
    results = []
    for contract, found in zip(
        contracts, (looked_at if required else _attempted)(project, catalog, unique), strict=True
    ):
        if isinstance(found, SourceError) and required:
            raise found
        if isinstance(found, SourceError) or not found.layout.columns:
            if required:
                raise SourceError(f"{contract.name} has no fields.")
            found = replace(contract, layout=Layout(()))
        results.append(placed(replace(found, namespace=contract.namespace)))
    return results


def _attempted(
    project: Project, catalog: Catalog, contracts: Sequence[Contract]
) -> list[Contract | SourceError]:
    """As `looked_at`, where a row that names no usable connection is only a failed discovery."""
    try:
        return looked_at(project, catalog, contracts)
    except ProjectError as error:
        if len(contracts) == 1:
            return [SourceError(str(error))]
        half = len(contracts) // 2
        return _attempted(project, catalog, contracts[:half]) + _attempted(project, catalog, contracts[half:])
