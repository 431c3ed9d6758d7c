"""What the three kinds of YAML model share."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, TypeVar

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import read_project_file
from hopcat_core.base.sql import quote
from hopcat_core.base.yamlfile import Document, Settings
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.spec import QuerySpec, TableSpec
from hopcat_core.models.table import Layer, Model, Query, Table, Target
from hopcat_core.models.templates import Templates
from hopcat_core.project import WAREHOUSE, Project

T = TypeVar("T")
S = TypeVar("S", bound="TableSpec")


class ModelFile(Settings):
    name: str = ""
    """By default the file's name."""
    description: str = ""
    connection: str = WAREHOUSE
    schema: str = ""
    catalog: str = ""
    time_zone: Literal["utc", "local"] = "utc"
    """The zone of load dates."""
    empty_is_null: bool = False
    primary_keys: bool = False
    foreign_keys: bool = False
    key_indexes: bool = True
    grants: list[str] = []
    """The roles that may read its tables."""
    load_cycle: str = ""
    """A column for the number of the run that wrote a row."""


class SqlModelFile(ModelFile):
    dialect: str = ""
    """The dialect that the SQL is written in, if not the warehouse's."""
    macros: list[str] = []
    """Files of Jinja macros."""


class _Located(ProjectError):
    """An error that already has its file and line."""


class Reader:
    layer: ClassVar[Layer]

    def __init__(self, project: Project, document: Document[Any], contracts: Contracts, scope: Scope) -> None:
        self.project, self.document, self.contracts, self.scope = project, document, contracts, scope
        self.file = file = document.value
        self.name: str = file.name or document.path.stem
        self._key = self.name, self.layer
        self._names: dict[str, str] = {}
        self.target = Target(
            connection=file.connection,
            schema=project.variables.expand(file.schema, str(document.path)),
            local_time=file.time_zone == "local",
            empty_is_null=file.empty_is_null,
            primary_keys=file.primary_keys,
            foreign_keys=file.foreign_keys,
            key_indexes=file.key_indexes,
            cycle_column=file.load_cycle,
        )

    def offer(self, section: str, specs: Mapping[str, S], build: Callable[[str, S], Table]) -> None:
        for name, spec in specs.items():
            self.offer_one(name, partial(build, name, spec), section, name)

    def offer_one(self, name: str, build: Callable[[], Table], *keys: str) -> None:
        def located() -> Table:
            with self.at(*keys):
                return build()

        if name.casefold() in self._names:
            raise self.document.error(f"two tables are named {name}.", *keys)
        self._names[name.casefold()] = name
        self.scope.offer(self._key, name, located)

    def model(self) -> Model:
        return Model(
            name=self.name,
            path=self.document.path,
            layer=self.layer,
            tables=tuple(self.scope.get(name, self._key) for name in self._names),
            description=self.file.description,
            catalog=self.file.catalog,
        )

    @contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        """Give errors the line of these nested keys."""
        try:
            yield
        except _Located:
            raise
        except ProjectError as error:
            raise _Located(str(self.document.error(str(error), *keys))) from None

    def common(self, name: str, spec: TableSpec) -> dict[str, Any]:
        return {
            "name": name,
            "physical_name": spec.table,
            "description": spec.description,
            "descriptions": tuple(spec.descriptions.items()),
            "grants": self._roles(self.file.grants if spec.grants is None else spec.grants),
            "indexes": tuple(tuple(columns) for columns in spec.indexes if columns),
            "target": self.target,
            "managed": not spec.external,
        }

    def _roles(self, names: list[str]) -> tuple[str, ...]:
        """A variable that is empty names none."""
        roles = filter(None, (self.project.variables.expand(name) for name in names))
        return tuple(dict.fromkeys("public" if role.lower() == "public" else role for role in roles))

    def find(self, name: str, *kinds: type[T]) -> T:
        table = self.scope.get(name, self._key)
        if not isinstance(table, kinds):
            wanted = " or ".join(kind.__name__.lower() for kind in kinds)
            raise ProjectError(f"{name} is a {table.kind}, where a {wanted} is needed.")
        return table

    @cached_property
    def _templates(self) -> Templates:
        macros = "".join(self._text(name) for name in self.file.macros)
        return Templates(self.project.variables, self._ref, macros=macros)

    def _ref(self, name: str, table: str | None = None) -> Table:
        return self.find(name, Table) if table is None else self.scope.of_model(name, table)

    def _text(self, name: str) -> str:
        path = self.document.path.parent / self.project.variables.expand(name)
        try:
            return read_project_file(path).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ProjectError(f"save {path} as UTF-8.") from None

    def query(self, name: str, spec: QuerySpec) -> Query:
        if sum(map(bool, (spec.sql, spec.file, spec.from_, spec.source))) != 1:
            raise ProjectError(f"{name} needs exactly one of sql, file, from and source.")
        if spec.from_:
            table = self.find(spec.from_, Table)
            return Query(sql=f"SELECT * FROM {quote(table.target.schema, table.physical)}", refs=(table,))
        if spec.source:
            self.contracts[spec.source]
            return Query.of_contract(spec.source)
        this = quote(self.target.schema, spec.table or name)
        text = spec.sql or self._text(spec.file)
        query = self._templates.query(text, this, dialect=self.file.dialect, connection=spec.connection)
        return replace(query, written=self._templates.macros + text)
