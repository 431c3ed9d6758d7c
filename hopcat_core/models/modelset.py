"""The models of a group, with their contracts, as one graph."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.layout import by_name
from hopcat_core.catalog import Catalog, Contract, open_catalog, published_catalog
from hopcat_core.catalog.stored import same_content
from hopcat_core.models import sqltext
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.table import LAYERS, Model, Query, Table
from hopcat_core.models.vault import VaultTable
from hopcat_core.project import Project
from hopcat_core.project.config import Group


class Contracts:
    """Source contracts by the name that a model uses, each read once, from the first catalog that has it."""

    def __init__(self, catalogs: Sequence[Catalog]) -> None:
        self.catalogs = list(catalogs)
        self._readers: dict[str, Contracts] = {}
        self._found: dict[str, Contract] = {}
        self._holders: dict[str, Catalog] = {}
        self._listing = cache(Catalog.sources)

    @classmethod
    def pooled(cls, readers: Mapping[Model, "Contracts"], others: Iterable["Contracts"]) -> "Contracts":
        """Each name as the model that reads it finds it. `others` serve the tables that those point at."""
        own_first = sorted(readers.values(), key=lambda contracts: -len(contracts.catalogs))
        distinct = list(dict.fromkeys((*own_first, *others)))
        if len(distinct) == 1:
            return distinct[0]
        pool = cls([contracts.catalogs[0] for contracts in distinct])
        first: dict[str, tuple[Model, Contract]] = {}
        for model, own in readers.items():
            for name in (name for table in model.tables if table.managed for name in table.sources):
                pool._readers.setdefault(name, own)
                try:
                    contract = own[name]
                except ProjectError:  # the model check names the table
                    pool._readers[name] = own
                    continue
                met = [first.setdefault(known_as, (model, contract)) for known_as in (name, contract.key)]
                if other := next(
                    (
                        other
                        for other, theirs in met
                        if theirs is not contract and not same_content(theirs, contract)
                    ),
                    None,
                ):
                    raise ProjectError(
                        f"The models {other.name} and {model.name} read different contracts named "
                        f"{contract.name}, from catalogs of their own. Rename one, or put them in two groups."
                    )
        return pool

    def __getitem__(self, name: str) -> Contract:
        if name not in self._found:
            catalogs = self._readers.get(name, self).catalogs
            holders = (catalog for catalog in catalogs if catalog.has(catalog.source_namespace, name))
            catalog = next(holders, catalogs[0])
            self._found[name] = contract = catalog.find(name, self._listing).checked()
            self._holders.setdefault(contract.key, catalog)
        return self._found[name]

    def all(self, names: Iterable[str]) -> list[Contract]:
        return [self[name] for name in names]

    def holder(self, contract: Contract) -> Catalog:
        return self._holders.get(contract.key, self.catalogs[0])


@dataclass(eq=False)
class ModelSet:
    project: Project
    name: str
    group: Group
    models: Sequence[Model]
    contracts: Contracts
    _upstream: dict[str, list[Table]] = field(default_factory=dict, init=False)

    @property
    def catalog(self) -> Catalog:
        """The group's catalog."""
        return self.contracts.catalogs[0]

    def catalog_of(self, model: Model) -> Catalog:
        """A model's catalog, where people add rules and notes to its published records."""
        return open_catalog(self.project, model.catalog)

    def published_in(self, model: Model) -> Catalog:
        """Where this environment's loads publish a model."""
        return published_catalog(self.project, model.catalog)

    @cached_property
    def _defined(self) -> dict[str, tuple[Table, Model]]:
        """Each stored table and its model, by id, in list order. A hub that several models feed is one."""
        found: dict[str, tuple[Table, Model]] = {}
        for model in self.models:
            for table in sorted(model.tables, key=lambda listed_table: listed_table.rank):
                if not table.is_stored:
                    continue
                first, owner = found.get(table.id, (None, model))
                if first is None or not first.managed:
                    found[table.id] = table, model
                elif (
                    isinstance(first, Hub) and isinstance(table, Hub) and _one_hub(first, table, owner, model)
                ):
                    found[table.id] = first.with_sources_of(table), owner
                elif table.managed:
                    raise ProjectError(
                        f"The table {table.physical} is defined twice: in {owner.path} and in {model.path}."
                    )
        return found

    @cached_property
    def tables(self) -> list[Table]:
        """The tables in load order: by layer, then list order, except that one waits for those it reads."""
        ids = list(self._defined)
        place = {id_: i for i, id_ in enumerate(ids)}
        layers = list(LAYERS)
        graph = TopologicalSorter[int]()
        for table, _ in self._defined.values():
            parents = [parent for parent in self.upstream(table) if parent.id in place]
            late = [parent for parent in parents if layers.index(parent.layer) > layers.index(table.layer)]
            if late:
                raise ProjectError(f"{table.name} reads {late[0].name}, which is in a later layer.")
            graph.add(place[table.id], *(place[parent.id] for parent in parents))
        try:
            graph.prepare()
        except CycleError as error:
            raise ProjectError(
                f"These tables read each other: {' → '.join(ids[i] for i in error.args[1])}."
            ) from None
        order: list[Table] = []
        ready: list[int] = []
        while graph.is_active():
            for position in graph.get_ready():
                heapq.heappush(ready, position)
            graph.done(first := heapq.heappop(ready))
            order.append(self._defined[ids[first]][0])
        return order

    @cached_property
    def sources(self) -> dict[str, Contract]:
        """The contracts that the loaded tables read, by record key."""
        names = (name for table, _ in self._defined.values() if table.managed for name in table.sources)
        return {contract.key: contract for contract in self.contracts.all(names)}

    def model_of(self, table: Table) -> Model | None:
        """The model that defines a table. None if that model is outside the group."""
        return self._defined[table.id][1] if table.id in self._defined else None

    @cached_property
    def _trackers(self) -> dict[str, Table]:
        return {table.tracks.id: table for table in self.tables if table.tracks}

    @cached_property
    def has_prefixes(self) -> bool:
        """Whether any of its hubs, or any that its tables point at, has a key prefix."""
        tables = (table for model in self.models for table in model.visible())
        return any(isinstance(table, Hub) and table.prefixes.used for table in tables)

    def tracker_of(self, satellite: Table) -> Table | None:
        """The group's table that records a satellite's deletions."""
        return self._trackers.get(satellite.id)

    @cached_property
    def _by_any_name(self) -> dict[str, Table]:
        known: dict[str, Table] = {}
        for table in self.tables:
            for name in (table.name, table.physical, table.id):
                known.setdefault(name, table)
        return known

    def table(self, name: str) -> Table:
        if (table := self._by_any_name.get(name) or by_name(name, self._by_any_name.items())) is None:
            raise ProjectError(unknown("table", name, (table.name for table in self.tables)))
        return table

    def dialect(self, table: Table, query: Query) -> str:
        """The dialect that a query is written in. No connection is opened."""
        return query.dialect or self.project.dialect(query.connection or table.target.connection)

    def named(self, schema: str, name: str) -> Table | None:
        """The group's table that SQL means by this name."""
        found = self._defined.get(f"{schema}.{name}".casefold()) or self._defined.get(name.casefold())
        return found[0] if found else None

    def upstream(self, table: Table) -> list[Table]:
        """The tables that it points at or whose names its SQL holds, including those outside the group."""
        if table.id not in self._upstream:
            found = {parent.id: self._defined.get(parent.id, (parent,))[0] for parent in table.parents}
            for query in table.queries:
                for schema, name in sorted(sqltext.table_names(query.sql, self.dialect(table, query))):
                    if named := self.named(schema, name):
                        found[named.id] = named
            self._upstream[table.id] = [parent for parent in found.values() if parent.id != table.id]
        return self._upstream[table.id]

    def with_upstream(self, tables: Iterable[Table]) -> list[Table]:
        """These tables and all of the group's that they are made from, in load order."""
        wanted = {table.id for table in tables}
        for table in reversed(self.tables):
            if table.id in wanted:
                wanted.update(parent.id for parent in self.upstream(table))
        return [table for table in self.tables if table.id in wanted]

    def with_downstream(self, tables: Iterable[Table]) -> list[Table]:
        """These tables and all that are made from them, in load order."""
        reached = {table.id for table in tables}
        for table in self.tables:
            if any(parent.id in reached for parent in self.upstream(table)):
                reached.add(table.id)
        return [table for table in self.tables if table.id in reached]

    def sources_of(self, tables: Iterable[Table]) -> dict[str, Contract]:
        """The contracts that these tables are made from, at any distance, by record key."""
        names = (name for table in self.with_upstream(tables) if table.managed for name in table.sources)
        return {contract.key: contract for contract in self.contracts.all(names)}

    def read_by(self, table: Table, tag: str) -> Sequence[str]:
        """The contracts that a table reads when the vault is loaded only from those with this group tag."""
        if not tag or not isinstance(table, VaultTable):
            return table.sources
        tagged = [source for source in table.sources if self.contracts[source].source_group == tag]
        return table.sources if tagged and isinstance(table, Reference) else tagged  # it is replaced whole


def model_path(project: Project, text: str) -> Path | None:
    """The file that a user means: from the working directory, else from the project."""
    return next((path.resolve() for path in (Path(text), project.path(text)) if path.is_file()), None)


def _one_hub(one: Hub, other: Hub, one_model: Model, other_model: Model) -> bool:
    """Whether two models define the same hub, so that each only adds its sources."""

    def shape(hub: Hub) -> object:
        return hub.hash_key.casefold(), [column.name.casefold() for column in hub.key], hub.rules.recipe

    return one_model is not other_model and shape(one) == shape(other)
