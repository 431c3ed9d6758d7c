"""Writes discovered tables and foreign keys into a `.hsm`, keeping whatever else it holds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from msgspec import structs

from hopcat_core.base.layout import Column, ForeignKey, Layout, by_name
from hopcat_core.base.names import Names
from hopcat_core.catalog.hop_types import to_hop
from hopcat_core.hop.hsm import configuration, relationship
from hopcat_core.hop.node import Node
from hopcat_core.hop.writing import child_of, editing, set_texts
from hopcat_core.models.generate_keys import Relationship
from hopcat_core.project import Project

_FROM_FOREIGN_KEY = "From a foreign key in the database."


@dataclass(frozen=True)
class Merged:
    """The names of the tables and relationships that a merge changed."""

    added: list[str] = field(default_factory=list)
    refreshed: list[str] = field(default_factory=list)
    stubs: list[str] = field(default_factory=list)
    relationships_added: list[str] = field(default_factory=list)
    relationships_removed: list[str] = field(default_factory=list)


def merge_tables(
    project: Project, path: Path, tables: Sequence[tuple[str, str, str, Layout]], *, stubs: bool = True
) -> Merged:
    """Create or update a source model from each (connection, schema, table, layout).

    With `stubs`, a parent that is not among them gets a table of just its key. A repeat changes nothing.
    """
    with editing(project, path, "source-model") as root:
        if not path.exists():
            set_texts(root.element, {"name_sync_with_filename": "Y", "name": path.stem})
        editor = _Editor(root)
        children = [(editor.refresh(*table), *table) for table in tables]
        editor.relate(children, stubs)
    return editor.merged


class _Editor:
    def __init__(self, root: Node) -> None:
        self.root, self.merged = root, Merged()
        config = configuration(root)
        self.names = Names(
            node.raw("name") for node in root.each("*/*") if node.element.tag != "relationship"
        )
        self.count = len(root.each("tables/table"))
        self.tables: dict[tuple[str, str], dict[str, Node]] = {}
        """By connection and table, then by schema."""
        for node in root.each("tables/table"):
            connection = node.text("databaseName") or config.text("defaultDatabase")
            schema = node.text("schemaName") or config.text("defaultSchema")
            self._schemas(connection, node.text("tableName") or node.text("name"))[schema] = node

    def _schemas(self, connection: str, table: str) -> dict[str, Node]:
        return self.tables.setdefault((connection.casefold(), table.casefold()), {})

    def _find(self, connection: str, schema: str, table: str) -> Node | None:
        schemas = self._schemas(connection, table)
        only = next(iter(schemas.values())) if len(schemas) == 1 and not schema else None
        return by_name(schema, schemas.items()) or schemas.get("") or only

    def _add(self, connection: str, schema: str, table: str, listed: list[str]) -> Node:
        name = self.names.claim(re.sub(r"[^A-Za-z0-9_-]+", "_", table))
        element = SubElement(child_of(self.root.element, "tables"), "table")
        place = {"xloc": 50 + 240 * (self.count % 4), "yloc": 50 + 160 * (self.count // 4)}
        where = {
            "physicalType": "DATABASE",
            "databaseName": connection,
            "schemaName": schema,
            "tableName": table,
        }
        set_texts(element, {"name": name, **where, **place})
        self.count += 1
        listed.append(name)
        node = self._schemas(connection, table)[schema] = replace(self.root, element=element)
        return node

    def refresh(self, connection: str, schema: str, table: str, layout: Layout) -> Node:
        if node := self._find(connection, schema, table):
            self.merged.refreshed.append(node.raw("name"))
        node = node or self._add(connection, schema, table, self.merged.added)
        _set_columns(node, layout.columns)
        return node

    def relate(self, children: Sequence[tuple[Node, str, str, str, Layout]], stubs: bool) -> None:
        """Add a relationship for each new foreign key, and remove those whose key or columns are gone.

        A relationship that a query's join names is never removed.
        """
        found: dict[object, tuple[Relationship, bool]] = {}
        for child, connection, schema, _, layout in children:
            for key in layout.foreign_keys:
                where = connection, key.parent_schema or schema, key.parent_table
                if (parent := self._find(*where)) is None and stubs:
                    parent = self._add(*where, self.merged.stubs)
                    _set_columns(parent, _parent_key(key, layout))
                if parent:
                    ends = child.raw("name"), parent.raw("name")
                    new = Relationship(
                        key.name or "_".join(("fk", *ends)), *ends, key.columns, key.parent_columns
                    )
                    optional = any(column.nullable for column in layout.columns if column.name in key.columns)
                    found[_identity(new)] = new, optional
        layouts = {child.raw("name").casefold(): layout for child, *_, layout in children}
        joined = {node.raw(".") for node in self.root.each("queries/query/joins/join/relationshipName")}
        kept, present = [], set()
        for node in self.root.each("relationships/relationship"):
            old = relationship(node)
            dropped = node.raw("description") == _FROM_FOREIGN_KEY and old.child.casefold() in layouts
            if _identity(old) not in found and old.name not in joined and (dropped or _is_dead(old, layouts)):
                child_of(self.root.element, "relationships").remove(node.element)
                self.merged.relationships_removed.append(old.name)
            else:
                kept.append(old.name)
                present.add(_identity(old))
        names = Names(kept)
        for identity, (new, optional) in found.items():
            if identity not in present:
                self._add_relationship(replace(new, name=names.claim(new.name)), optional)

    def _add_relationship(self, new: Relationship, optional: bool) -> None:
        element = SubElement(child_of(self.root.element, "relationships"), "relationship")
        set_texts(element, {"name": new.name, "description": _FROM_FOREIGN_KEY})
        for side, table, columns in (
            ("child", new.child, new.child_columns),
            ("parent", new.parent, new.parent_columns),
        ):
            set_texts(element, {f"{side}EndpointKind": "TABLE", f"{side}TableName": table})
            for column in columns:
                SubElement(child_of(element, f"{side}_columns"), f"{side}_column").text = column
        set_texts(element, {"defaultJoinType": "LEFT", "cardinality": "0..N:0..1" if optional else "0..N:1"})
        set_texts(
            element,
            {"childMultiplicity": "ZERO_OR_MANY", "parentMultiplicity": "ZERO_OR_ONE" if optional else "ONE"},
        )
        self.merged.relationships_added.append(new.name)


def _ends(relation: Relationship) -> list[tuple[str, tuple[str, ...]]]:
    return [
        (relation.child.casefold(), relation.child_columns),
        (relation.parent.casefold(), relation.parent_columns),
    ]


def _identity(relation: Relationship) -> object:
    """What identifies a relationship: its two ends, in either direction."""
    return frozenset((table, *map(str.casefold, columns)) for table, columns in _ends(relation))


def _is_dead(relation: Relationship, layouts: Mapping[str, Layout]) -> bool:
    """Whether a relationship names a column that its table no longer has."""
    return any(
        table in layouts and not all(map(layouts[table].column, names)) for table, names in _ends(relation)
    )


def _parent_key(key: ForeignKey, layout: Layout) -> Iterable[Column]:
    """The key columns of a stub parent, typed like the child's columns that refer to them."""
    for position, (own, name) in enumerate(zip(key.columns, key.parent_columns, strict=True), 1):
        if column := layout.column(own):
            yield structs.replace(column, name=name, source_name="", key_position=position)


def _set_columns(table: Node, columns: Iterable[Column]) -> None:
    """Replace a table's columns. A column that stays keeps its element, and so its description."""
    before = {column.raw("name"): column.element for column in table.each("columns/column")}
    elements = []
    for column in columns:
        hop_type, length, precision = to_hop(column.type)
        element = before.get(column.physical, Element("column"))
        elements.append(element)
        set_texts(element, {"name": column.physical, "sourceDataType": column.native or column.type})
        set_texts(element, {"length": length, "precision": precision, "hopType": hop_type})
        set_texts(element, {"primaryKeyPosition": column.key_position})
    child_of(table.element, "columns")[:] = elements
