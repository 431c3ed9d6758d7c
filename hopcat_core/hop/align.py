"""Brings the types that a `.hdv` states for its columns up to those of the contracts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from hopcat_core.base.types import DataType, common_type
from hopcat_core.catalog.hop_types import HOP_TYPES, to_hop
from hopcat_core.hop.node import Node
from hopcat_core.hop.writing import editing, set_texts
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.layout import Layouts
from hopcat_core.models.mappings import family, is_narrower


@dataclass(frozen=True)
class Aligned:
    """A column whose stated type was changed, with the type before and after."""

    model: str
    table: str
    column: str
    before: str
    after: str


def align_models(models: ModelSet, *, write: bool = True) -> list[Aligned]:
    """Widen each column that is narrower than its source field, and retype each that is of another kind."""
    layouts, found = Layouts(models), []
    for model in models.models:
        if model.path.suffix.lower() != ".hdv":
            continue
        changes = [
            (table, *change)
            for table in model.tables
            if table.managed
            for change in _outdated_types(layouts, table)
        ]
        found += [
            Aligned(model.name, table.name, column, str(old), str(new)) for table, column, old, new in changes
        ]
        if changes and write:
            with editing(models.project, model.path, "data-vault-model") as root:
                for table, column, _, new in changes:
                    hop_type, length, precision = to_hop(new)
                    for node in _typed_elements(root, table.name, column):
                        set_texts(
                            node.element,
                            {"dataType": HOP_TYPES[hop_type], "length": length, "precision": precision},
                        )
    return found


def _outdated_types(layouts: Layouts, table: Table) -> Iterator[tuple[str, DataType, DataType]]:
    """Each column whose stated type no longer fits its source fields: its name, old type and new type."""
    contracts = layouts.models.contracts
    for column in layouts.of(table):
        if column.role not in ("key", "attribute"):
            continue
        copied = ((input_.owner, input_.column) for input_ in column.inputs if input_.transform == "copy")
        fields = (contracts[source].layout.column(name) for source, name in copied if isinstance(source, str))
        if types := [field.type for field in fields if field]:
            needed = reduce(common_type, types)
            if family(needed) != family(column.type) and column.type.kind != "text":
                yield column.name, column.type, needed
            elif is_narrower(column.type, needed):
                yield column.name, column.type, common_type(column.type, needed)


def _typed_elements(root: Node, table: str, column: str) -> Iterator[Node]:
    """The elements of a table that state a type for the column."""
    for node in root.each("tables/table"):
        if table in (node.text("name"), node.text("tableName")):
            yield from (
                element
                for element in node.each(".//*[dataType]")
                if element.text("name").casefold() == column.casefold()
            )
