"""Contracts to and from files, by the file's suffix."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hopcat_core.base.errors import ProjectError
from hopcat_core.catalog import Contract, open_catalog
from hopcat_core.catalog.settings import configured
from hopcat_core.catalog.stored import without_secrets
from hopcat_core.definitions.deliveries import with_deliveries
from hopcat_core.definitions.dictionary import EXCEL_SUFFIXES, export_dictionary, import_dictionary
from hopcat_core.definitions.odcs import export_odcs, import_odcs
from hopcat_core.definitions.output import OutputOptions
from hopcat_core.project import Project

_ODCS_SUFFIXES = (".yaml", ".yml")


def import_file(
    project: Project, path: Path, options: OutputOptions, *, sheet: str = "", encoding: str = ""
) -> list[dict[str, Any]]:
    """Write the contracts of a dictionary, ODCS document or source model. Returns their status rows."""
    suffix = path.suffix.lower()
    if suffix in (*_ODCS_SUFFIXES, ".json"):
        return import_odcs(project, path, options)
    if suffix in (".xls", ".ods"):
        raise ProjectError(f"Save {path} as .xlsx or .csv first.")
    if suffix != ".hsm":
        return import_dictionary(project, path, options, sheet=sheet, encoding=encoding)
    from hopcat_core.hop.feed_contracts import feed_contracts, store_feeds

    catalog, contracts = open_catalog(project, options.catalog), feed_contracts(project, path)
    if options.write:
        with catalog.lock():
            # Try the settings on a blank contract, so that a bad one raises before anything is written.
            configured(project, Contract(namespace="", name=""), options.fixed)
            catalog.put(
                with_deliveries(configured(project, contract, options.fixed), contract)
                for contract in store_feeds(catalog, contracts)
            )
    return [options.status(contract) for contract in contracts]


def export_file(project: Project, contracts: Iterable[Contract], path: Path) -> None:
    """Write a dictionary or an ODCS document. A key that a record holds in clear becomes a variable."""
    suffix = path.suffix.lower()
    if suffix not in (*_ODCS_SUFFIXES, *EXCEL_SUFFIXES[:1], ".csv"):
        raise ProjectError(f"{path} must end in .csv, .xlsx or .yaml.")
    export = export_odcs if suffix in _ODCS_SUFFIXES else export_dictionary
    export(project, map(without_secrets, contracts), path)
