"""What the three kinds of Hop model share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.hop import connections
from hopcat_core.hop.node import Node, metadata_nodes, model_name, read_xml
from hopcat_core.models.scope import Scope
from hopcat_core.models.table import Layer, Model, Table, Target
from hopcat_core.project import WAREHOUSE, Project

T = TypeVar("T")
R = TypeVar("R", bound="HopReader")


class Library:
    """The files that a set of models points at, each read once."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.scope = Scope()
        self._readers: dict[tuple[type, Path], Any] = {}
        self._metadata: dict[str, dict[str, Node]] = {}

    def open(self, kind: type[R], path: Path) -> R:
        key = kind, path.resolve()
        if key not in self._readers:
            self._readers[key] = kind(self, read_xml(self.project, key[1], f"{kind.family}-model"))
        reader: R = self._readers[key]
        return reader

    def metadata(self, kind: str) -> dict[str, Node]:
        if kind not in self._metadata:
            self._metadata[kind] = metadata_nodes(self.project, kind)
        return self._metadata[kind]

    def connection(self, name: str) -> Node | None:
        return by_name(name, self.metadata("rdbms").items())

    def dialect(self, connection: str) -> str:
        """The SQL dialect of Hop's connection, even if hopcat.yaml now points it at another database."""
        found = self.connection(connection)
        return connections.dialect(found) if found else ""


class HopReader(ABC):
    """A model file. Each table is built when first asked for, so two files may point at each other."""

    layer: ClassVar[Layer]
    family: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    """Table types that only point at another table."""

    def __init__(self, library: Library, root: Node) -> None:
        self.library, self.root, self.name = library, root, model_name(root)
        self.refusals: list[str] = []
        self.config = config = self._configuration()
        connection = config.text("targetDatabase", WAREHOUSE)
        self.stored: Callable[[str], str] = partial(connections.stored_name, library.connection(connection))
        self.target = Target(
            connection=connection,
            local_time=True,
            empty_is_null=True,
            primary_keys=config.flag("generatePrimaryKeys"),
            foreign_keys=config.flag("generateForeignKeys"),
            cycle_column=self.column_if(config, "storeLoadCycleId", "loadCycleIdField", "LOAD_CYCLE_ID"),
            cycle_table=self.column(config, "loadCycleControlTable", "dv_load_cycle"),
        )
        self.nodes: dict[str, Node] = {}
        for node in root.each("tables/table"):
            if not (name := self.name_of(node)):
                raise root.error("a table has no name.")
            if self.nodes.setdefault(name.casefold(), node) is not node:
                raise root.error(f"two tables are named {name}.")
            library.scope.offer((str(root.path), self.layer), name, partial(self.build, node))

    def _configuration(self) -> Node:
        if name := self.root.text("configurationName"):
            known = self.library.metadata(f"{self.family}-configuration")
            if named := by_name(name, known.items()):
                return named
            self.refuse(self.root, unknown("configurationName", name, known))
        return self.root.one("configuration")

    @abstractmethod
    def build(self, node: Node) -> Table:
        """The table that an element defines or points at."""

    def tables(self) -> list[Table]:
        found = [(self.table(name), node.text("tableType").upper()) for name, node in self.nodes.items()]
        return [table for table, kind in found if kind not in self.aliases]

    def catalog(self) -> str:
        return self.config.text("dataCatalogConnection")

    def model(self) -> Model:
        tables = tuple(self.tables())
        return Model(
            name=self.name,
            path=self.root.path,
            layer=self.layer,
            tables=tables,
            description=self.root.raw("description"),
            catalog=self.catalog(),
            refusals=tuple(dict.fromkeys(self.refusals)),
            states_types=self.layer == "dv",
        )

    def node(self, name: str) -> Node | None:
        """A table's element, by its name or else its physical name."""
        physical = ((node.text("tableName"), node) for node in self.nodes.values())
        return self.nodes.get(name.casefold()) or (by_name(name, physical) if name else None)

    def table(self, name: str) -> Table:
        if (node := self.node(name)) is None:
            raise self.root.error(unknown("table", name, map(self.name_of, self.nodes.values())))
        return self.library.scope.get(self.name_of(node), (str(self.root.path), self.layer))

    def expect(self, node: Node, table: Table, *kinds: type[T]) -> T:
        if not isinstance(table, kinds):
            wanted = " or ".join(kind.__name__.lower() for kind in kinds)
            raise node.error(f"{table.name} is a {table.kind}, where a {wanted} is needed.")
        return table

    def path(self, text: str) -> Path:
        return self.root.path.parent / text.replace("\\", "/")

    def referenced(self: R, node: Node) -> R:
        """The model that an alias points into."""
        file = node.text("referencedModelFilename")
        return self.library.open(type(self), self.path(file)) if file else self

    @staticmethod
    def name_of(node: Node) -> str:
        return node.text("name") or node.text("tableName")

    def common(self, node: Node) -> dict[str, Any]:
        """The arguments that every kind of table takes."""
        return {
            "name": self.name_of(node),
            "physical_name": self.stored(node.text("tableName") or node.text("name")),
            "description": node.raw("description"),
            "target": self.target,
        }

    def column(self, node: Node, key: str, default: str = "") -> str:
        """The column name at `key`, as the database stores it. Without a default it is required."""
        if not (name := node.text(key, default)):
            raise node.error(f"a <{node.element.tag}> has no {key}.")
        return self.stored(name)

    def column_if(self, node: Node, flag: str, key: str, default: str) -> str:
        """The column name at `key` if `flag` is on, else the empty string."""
        return self.column(node, key, default) if node.flag(flag) else ""

    def one_of(self, node: Node, key: str, *names: str) -> str:
        return self.choice(node, key, {name: name for name in names})

    def refuse(self, node: Node, message: str) -> None:
        """Record a setting that hopcat does not support, in the model's `refusals`."""
        is_table = node.element.tag == "table"
        self.refusals.append(f"{self.name_of(node)}: {message}" if is_table else message)

    def choice(self, node: Node, key: str, values: Mapping[str, T]) -> T:
        """The entry of `values` that the text at `key` names. The first entry is the default.

        Hop also takes the default for an unknown name. hopcat reads on with it, but records a refusal.
        """
        try:
            return node.choice(key, values)
        except ProjectError:
            self.refuse(node, f"{key} {node.text(key)} is not supported. Choose from: {', '.join(values)}.")
            return next(iter(values.values()))
