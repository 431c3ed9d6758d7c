"""Writing contracts: from live sources, from rows of field definitions, and from other formats."""

from hopcat_core.catalog.settings import Definition
from hopcat_core.definitions.accept import accepted, newest_layout
from hopcat_core.definitions.discover import Refreshed, discover_source, discover_tables, refresh
from hopcat_core.definitions.editing import edit_contracts, remove_contracts
from hopcat_core.definitions.output import OutputOptions, write_definitions
from hopcat_core.definitions.renames import Answers

__all__ = [
    "Answers", "Definition", "OutputOptions", "Refreshed", "accepted", "discover_source", "discover_tables",
    "edit_contracts", "newest_layout", "refresh", "remove_contracts", "write_definitions",
]  # fmt: skip
