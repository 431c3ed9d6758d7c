"""Finds the table that a name in a model means."""

from collections.abc import Callable
from functools import cached_property, partial

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.models.table import Layer, Model, Table

MAX_DEPTH = 40

Owner = tuple[str, Layer]
"""A model's name and layer."""
_Build = Callable[[], Table]


class Scope:
    """The tables of a group by name, each built when it is first asked for.

    `outside` offers the tables of a model that the group lacks, to a scope of their own.
    """

    def __init__(self, outside: "Callable[[str, Scope], None]" = lambda model, scope: None) -> None:
        self._outside = outside
        self._others: dict[str, Scope] = {}
        self._owners: dict[str, set[Owner]] = {}
        self._builders: dict[str, dict[Owner, _Build]] = {}
        self._built: dict[_Build, Table] = {}
        self._building: dict[_Build, str] = {}

    def offer(self, owner: Owner, name: str, build: _Build) -> None:
        self._owners.setdefault(owner[0].casefold(), set()).add(owner)
        self._builders.setdefault(name.casefold(), {}).setdefault(owner, build)

    def offer_model(self, model: Model) -> None:
        for table in model.visible():
            self.offer((model.name, model.layer), table.name, partial(lambda built: built, table))

    def get(self, name: str, asking: Owner) -> Table:
        """The model's own table of that name, else the group's. `model.table` chooses among several."""
        builders = self._builders.get(name.casefold(), {})
        if asking in builders:
            return self._build(name, builders[asking])
        model, _, table = name.rpartition(".")
        if not builders and self._models_of(model):
            return self.of_model(model, table)
        if not builders:
            raise ProjectError(unknown("table", name, self._builders))
        return self._one(name, builders)

    def of_model(self, model: str, name: str) -> Table:
        scope = self if self._models_of(model) else self._other(model)
        if not (owners := scope._models_of(model)):
            message = unknown("model", model, self._owners)
            raise ProjectError(f"{message} One of another group must have been loaded.")
        builders = scope._builders.get(name.casefold(), {})
        if not (own := {owner: build for owner, build in builders.items() if owner in owners}):
            names = (known for known, builders in scope._builders.items() if owners & builders.keys())
            raise ProjectError(f"the model {model} has an {unknown('table', name, names)}")
        return scope._one(name, own)

    def vault_tables(self) -> list[Table]:
        """The Data Vault's, with those of the models outside the group that have been named so far."""
        scopes = (*self._others.values(), self)
        return list({table.id: table for scope in scopes for table in scope._vault}.values())

    @cached_property
    def _vault(self) -> list[Table]:
        offered = ((name, *pair) for name, builders in self._builders.items() for pair in builders.items())
        return [self._build(name, build) for name, (_, layer), build in offered if layer == "dv"]

    def _models_of(self, name: str) -> set[Owner]:
        return self._owners.get(name.casefold(), set())

    def _other(self, model: str) -> "Scope":
        if model not in self._others:
            self._others[model] = other = Scope(self._outside)
            other._others, other._building = self._others, self._building
            self._outside(model, other)
        return self._others[model]

    def _one(self, name: str, builders: dict[Owner, _Build]) -> Table:
        tables = {model: self._build(name, build) for (model, _), build in builders.items()}
        if len({table.id for table in tables.values()}) > 1:
            choices = " or ".join(f"{model}.{name}" for model in tables)
            raise ProjectError(f"several models have a table {name}. Write {choices}.")
        return next(iter(tables.values()))

    def _build(self, name: str, build: _Build) -> Table:
        if build in self._building:
            circle = list(self._building.values())[list(self._building).index(build) :]
            raise ProjectError(f"these tables read each other: {' → '.join((*circle, name))}.")
        if len(self._building) > MAX_DEPTH:
            raise ProjectError(f"its tables read later ones over {MAX_DEPTH} deep. List {name} earlier.")
        if build not in self._built:
            self._building[build] = name.casefold()
            try:
                self._built[build] = build()
            finally:
                del self._building[build]
        return self._built[build]
