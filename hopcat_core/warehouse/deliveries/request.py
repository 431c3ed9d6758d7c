"""What to ask a source for: the fields that its tables read, in the layout that it has now."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from msgspec import structs

from hopcat_core.base import types
from hopcat_core.base.errors import BadValue, HopcatError, SourceError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.signature import signature
from hopcat_core.catalog import Contract
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.layout import Layouts
from hopcat_core.models.vault import VaultTable
from hopcat_core.sources import expressions
from hopcat_core.sources.kinds import match_columns
from hopcat_core.warehouse.deliveries.erased import Blank


def columns_read(layouts: Layouts, table: Table, source: str, live: Layout | None = None) -> list[Column]:
    """SQL may read any field that is still there. Other tables read those that they name."""
    layout = layouts.models.contracts[source].layout
    if isinstance(table, VaultTable):
        return list(filter(None, map(layout.column, layouts.source_fields(table).get(source, ()))))
    columns = list(layout.columns)
    if all(query.is_whole_contract for query in table.queries):
        named = [layout.column(name) for name in table.query_fields]
        columns = [column for column in columns if column in named] if named and all(named) else columns
    return [column for column in columns if not live or live.column(column.physical)]


def names_for(models: ModelSet, table: Table, contract: Contract) -> list[str]:
    """The names by which a table reads a contract."""
    return [name for name in table.sources if models.contracts[name].key == contract.key]


@dataclass(frozen=True)
class Request:
    contract: Contract
    """With the layout that the source has now, where that differs from the promised one."""
    names: tuple[str, ...]
    identity: frozenset[str]
    """The fields that should tell its rows apart; empty if nothing does."""
    identifying: frozenset[str] = frozenset()
    """The fields that a row keeps outside the contract's filter: those that identify and order it."""
    blanks: Sequence[Blank] = ()
    """What is not to be kept of erased keys."""
    faults: dict[str, str] = field(default_factory=dict)
    """By field, the error of each bad value that the request gets past."""
    past_limit: str = ""

    @property
    def columns(self) -> list[Column]:
        return [column for column in self.contract.layout.columns if column.name in self.names]

    @property
    def asked(self) -> list[Column]:
        """What the source is to give: the columns that are its own, then any more that expressions read."""
        names = expressions.source_fields(self.contract, [column.name for column in self.columns])
        return list(filter(None, map(self.contract.layout.column, names)))

    @property
    def derives(self) -> list[str]:
        """The derived fields among its columns, and then `FILTER` if the contract has a row filter."""
        return expressions.expressions_of(self.contract, [column.name for column in self.columns])

    @property
    def expressions(self) -> str:
        """A signature of the derived fields and the row filter, with what they read; empty without any."""
        contract = self.contract
        if not contract.has_expressions:
            return ""
        inputs = [(column.name, column.physical, column.type) for column in self.asked]
        kept_outside = contract.where and (sorted(self.identifying), contract.deliveries.operation)
        return signature(dict(contract.derived), contract.where, inputs, kept_outside)

    @property
    def signature(self) -> str:
        columns = [(column.name, column.physical, column.type) for column in self.columns]
        layout, settings = self.contract.layout, self.contract.deliveries
        return signature(columns, layout.primary_key, settings.as_of_field, *filter(None, [self.expressions]))

    def despite(self, error: BadValue) -> "Request | None":
        """The request that gets past a bad value: its field as text, and else without that field."""
        if not error.field and self.contract.deliveries.rejects:  # too many, so none is set aside
            return replace(self, contract=with_rejects(self.contract, 0), past_limit=str(error))
        bad = self.contract.layout.column(error.field)
        if bad is None or bad.name not in self.names:
            return None
        fields = expressions.expressions_of(self.contract, self.names)
        if any(bad.name in expressions.inputs_of(self.contract, field) for field in fields):
            return None  # as text, it would give other values
        faults = {bad.name: self.past_limit or str(error), **self.faults}
        if bad.type == types.TEXT:
            if any(bad.name in blank.key for blank in self.blanks):
                return None
            names = tuple(name for name in self.names if name != bad.name)
            identity = self.identity if self.identity <= set(names) else frozenset()
            return replace(self, names=names, identity=identity, faults=faults) if names else None
        as_text = structs.replace(bad, type=types.TEXT, exact=True, native="")
        contract = _with_columns(
            self.contract, [as_text if column is bad else column for column in self.contract.layout.columns]
        )
        formats = {name: own for name, own in contract.formats.items() if name != bad.name}
        return replace(self, contract=structs.replace(contract, formats=formats), faults=faults)


def request_for(
    layouts: Layouts,
    contract: Contract,
    readers: Sequence[Table],
    live: Layout | None,
    *,
    drifted: bool = False,
    also: Collection[str] = (),
    blanks: Sequence[Blank] = (),
) -> Request:
    """`drifted` says that the gate holds one of the readers. A new column may then be a renamed field."""
    settings, layout = contract.deliveries, contract.layout
    named = (
        *also,
        *layout.primary_key,
        contract.indicator_field,
        settings.cursor,
        settings.operation,
        settings.as_of_field,
        *_telling_whose(contract),
        *(name for blank in blanks for name in blank.key),
    )
    wanted = {column.name for column in map(layout.column, filter(None, named)) if column}
    for table in readers:
        with suppress(HopcatError):  # the model check speaks of that table
            for name in names_for(layouts.models, table, contract):
                wanted.update(column.name for column in columns_read(layouts, table, name))
    promised = contract
    if live:
        contract = _as_it_is(contract, live, drifted=drifted)
        wanted |= set(contract.layout.names) - set(layout.names)
    wanted -= _not_derivable(promised, contract, wanted)
    names = tuple(name for name in contract.layout.names if name in wanted)
    identity = identity_of(readers, contract.layout, names)
    blanks = [_under_drift(blank, promised, contract, names) for blank in blanks]
    return Request(contract, names, identity, identity | _identifying(contract, readers), blanks)


def _telling_whose(contract: Contract) -> list[str]:
    """The fields by which an erasure finds a key's rows in the copy, though no model may read them."""
    references = (key.columns for key in contract.layout.foreign_keys if contract.personal)
    return [name for names in (*contract.personal.values(), *references) for name in names]


def _under_drift(blank: Blank, promised: Contract, now: Contract, names: Collection[str]) -> Blank:
    """A new column may be a personal field that was renamed."""
    if lost := next((name for name in blank.key if name not in names), None):
        raise SourceError(
            f"{now.name} is not read while it lacks {lost}, which tells the rows of erased keys."
        )
    has_lost = not blank.fields <= set(now.layout.names)
    new = set(now.layout.names) - set(promised.layout.names) if has_lost else set()
    return blank._replace(fields=blank.fields | new)


def _not_derivable(promised: Contract, now: Contract, wanted: Collection[str]) -> set[str]:
    """The derived fields that read a field which has gone or changed its kind. Raises if the filter does."""
    found = set()
    for derived in expressions.expressions_of(promised, wanted):
        for name in expressions.inputs_of(promised, derived):
            was, has = promised.layout.column(name), now.layout.column(name)
            if was and has and was.type == has.type:
                continue
            if derived == expressions.FILTER:
                raise SourceError(f"The row filter of {now.name} reads {name}, which has gone or changed.")
            found.add(derived)
    return found


def _identifying(contract: Contract, readers: Sequence[Table]) -> frozenset[str]:
    names = [*contract.layout.primary_key, contract.deliveries.cursor]
    if contract.deliveries.operation:
        names += contract.deliveries.as_of_field, contract.indicator_field
        for satellite in (table for table in readers if isinstance(table, Satellite)):
            names += *satellite.grain_fields, *satellite.order_by
    return frozenset(column.name for column in map(contract.layout.column, filter(None, names)) if column)


def _as_it_is(contract: Contract, live: Layout, *, drifted: bool) -> Contract:
    """The contract less the fields that have gone. Under drift, with the source's new columns and kinds."""
    promised = contract.layout.columns
    found = match_columns(promised, live.columns)
    columns = [own for own in promised if own.name in found or own.name == contract.deliveries.file_field]
    if drifted:
        for place, own in enumerate(columns):
            now = found.get(own.name, own)
            if types.direction(own.type, now.type) == "changes kind":
                columns[place] = structs.replace(own, type=now.type, native=now.native, exact=True)
        known = {column.name.casefold() for column in (*found.values(), *promised)}
        new = (column for column in live.columns if column.name.casefold() not in known)
        columns += (structs.replace(column, key_position=0) for column in new)
    if not set(contract.layout.primary_key) <= found.keys():
        columns = [structs.replace(column, key_position=0) for column in columns]
    return contract if tuple(columns) == promised else _with_columns(contract, columns)


def with_rejects(contract: Contract, limit: int) -> Contract:
    return structs.replace(contract, deliveries=structs.replace(contract.deliveries, rejects=limit))


def _with_columns(contract: Contract, columns: Sequence[Column]) -> Contract:
    names = {column.name for column in columns}
    references = tuple(key for key in contract.layout.foreign_keys if names.issuperset(key.columns))
    return structs.replace(contract, layout=Layout(tuple(columns), references))


def identity_of(readers: Sequence[Table], layout: Layout, read: Collection[str]) -> frozenset[str]:
    """The narrowest grain that is read, else the source's key."""
    satellites = (table for table in readers if isinstance(table, Satellite) and not table.order_by)
    narrowest = min((satellite.grain_fields for satellite in satellites), key=len, default=layout.primary_key)
    columns = list(map(layout.column, narrowest))
    names = frozenset(column.name for column in columns if column)
    return names if all(columns) and names <= set(read) else frozenset()
