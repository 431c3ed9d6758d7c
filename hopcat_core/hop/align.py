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
    model: str
    table: str
    column: str
    before: str
    after: str


def align_models(models: ModelSet, *, write: bool = True) -> list[Aligned]:
    """Widen each column that is narrower than its source field, and retype each that is of another kind."""
    layouts, found = Layouts(models), []
    for model in (each for each in models.models if each.path.suffix.lower() == ".hdv"):
        changes = [
            (table, *each) for table in model.tables if table.managed for each in _behind(layouts, table)
        ]
        found += [Aligned(model.name, t.name, column, str(old), str(new)) for t, column, old, new in changes]
        if changes and write:
            with editing(models.project, model.path, "data-vault-model") as root:
                for table, column, _, new in changes:
                    hop_type, length, precision = to_hop(new)
                    for node in _stating(root, table.name, column):
                        set_texts(
                            node.element,
                            {"dataType": HOP_TYPES[hop_type], "length": length, "precision": precision},
                        )
    return found


def _behind(layouts: Layouts, table: Table) -> Iterator[tuple[str, DataType, DataType]]:
    contracts = layouts.models.contracts
    for column in (each for each in layouts.of(table) if each.role in ("key", "attribute")):
        copied = ((i.owner, i.column) for i in column.inputs if i.transform == "copy")
        fields = (contracts[source].layout.column(name) for source, name in copied if isinstance(source, str))
        if types := [field.type for field in fields if field]:
            needed = reduce(common_type, types)
            if family(needed) != family(column.type) and column.type.kind != "text":
                yield column.name, column.type, needed
            elif is_narrower(column.type, needed):
                yield column.name, column.type, common_type(column.type, needed)


def _stating(root: Node, table: str, column: str) -> Iterator[Node]:
    for node in root.each("tables/table"):
        if table in (node.text("name"), node.text("tableName")):
            yield from (
                each
                for each in node.each(".//*[dataType]")
                if each.text("name").casefold() == column.casefold()
            )
