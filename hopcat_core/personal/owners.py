"""Says whose a personal field is: which hub's key, in which fields of its own row.

    customer.email        is in a satellite of hub_customer      of customer_id
    orders.ship_address   is marked `--of buyer_id`              of buyer_id, and not of payer_id
    visits.note           refers to one person, in no satellite  of customer_id

Nothing in the models tells an order's address, which is its buyer's, from a customer's name, which is not her
sales agent's. So where a row has a key of its own and refers to another, the contract has to say.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hopcat_core.catalog import Contract
from hopcat_core.lineage import Ref
from hopcat_core.models import Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.vault import HubFeed, KeyFields, VaultTable
from hopcat_core.personal.marks import Marks


class Owner(NamedTuple):
    """Where a hub's key is in a source."""

    hub: str
    """Its id."""
    source: str
    """The contract's record key."""
    key: KeyFields


class Owners:
    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self._vault = [
            table for table in marks.tables.values() if isinstance(table, VaultTable) and table.managed
        ]
        parents = (parent for table in self._vault for _, parent in table.references)
        self.hubs = {hub.id: hub for hub in (*parents, *marks.tables.values()) if isinstance(hub, Hub)}

    def owner(self, table: Table, hub: Hub, feed: HubFeed) -> Owner:
        """The hub key in one of a table's feeds, with the contract's spelling of each field."""
        contract = self.marks.group_of[table.id].contracts[feed.source]

        def spelled(name: str) -> str:
            return own.name if (own := contract.layout.column(name)) else name

        columns = tuple(tuple(map(spelled, column)) for column in feed.key)
        return Owner(hub.id, contract.key, KeyFields(columns, feed.key.prefix))

    def _mapped(self, table: VaultTable) -> Iterator[Owner]:
        if isinstance(table, Hub):
            yield from (self.owner(table, table, feed) for feed in table.feeds)
        parent = table.parent if isinstance(table, Satellite) else table
        feeds = (
            [table.feed] if isinstance(table, Satellite) else table.feeds if isinstance(table, Link) else ()
        )
        for feed in feeds:
            if isinstance(feed, HubFeed) and isinstance(parent, Hub):
                yield self.owner(table, parent, feed)
            elif not isinstance(feed, HubFeed) and isinstance(parent, Link):
                for end, key in zip(parent.ends, feed.ends, strict=True):
                    yield self.owner(table, end.hub, HubFeed(feed.source, key))

    @cached_property
    def references(self) -> dict[str, list[Owner]]:
        """By contract key, each hub key in its rows: those that models map, and foreign keys to those."""
        mapped = list(dict.fromkeys(owner for table in self._vault for owner in self._mapped(table)))
        found: dict[str, list[Owner]] = defaultdict(list)
        for owner in mapped:
            found[owner.source].append(owner)
        for contract in self.marks.contracts.values():
            known = {(owner.hub, owner.key.names) for owner in found[contract.key]}
            declared = self._declared(contract, mapped)
            found[contract.key] += dict.fromkeys(
                candidate for candidate in declared if (candidate.hub, candidate.key.names) not in known
            )
        return found

    def _declared(self, contract: Contract, mapped: list[Owner]) -> Iterator[Owner]:
        for foreign in contract.layout.foreign_keys:
            for owner in mapped:
                parent = self.marks.contracts[owner.source]
                place = parent.connection.casefold(), parent.table.table.casefold()
                if place != (contract.connection.casefold(), foreign.parent_table.casefold()):
                    continue
                fields = dict(
                    zip(map(parent.field_name, foreign.parent_columns), foreign.columns, strict=False)
                )
                if fields.keys() == set(owner.key.names):
                    columns = tuple(tuple(fields[name] for name in column) for column in owner.key)
                    yield Owner(owner.hub, contract.key, KeyFields(columns, owner.key.prefix))

    @cached_property
    def _satellites(self) -> dict[str, Owner]:
        """By id, the key that each satellite of a hub hangs on."""
        return {
            table.id: self.owner(table, table.parent, table.feed)
            for table in self._vault
            if isinstance(table, Satellite)
            and isinstance(table.parent, Hub)
            and isinstance(table.feed, HubFeed)
        }

    def own_keys(self, source: str) -> list[Owner]:
        """The keys that a source's rows describe: its primary key, or else those of its satellites."""
        key = set(self.marks.contracts[source].layout.primary_key)
        primary = [owner for owner in self.references[source] if set(owner.key.names) == key]
        return primary or list(
            dict.fromkeys(owner for owner in self._satellites.values() if owner.source == source)
        )

    def _said(self, field: Ref) -> list[str]:
        """The fields that `--of` names for it, or for the fields that it is derived from."""
        marks = self.marks.contracts[field.node].personal
        origins = (ref for ref in self.marks.origins(field.node)[field.column] if ref.node == field.node)
        return list(
            marks.get(field.column) or (name for ref in origins for name in marks.get(ref.column, ()))
        )

    def _described(self, field: Ref) -> list[Owner]:
        holders = (self._satellites.get(ref.node) for ref in self.marks.reached([field]))
        own = [owner for owner in holders if owner and owner.source == field.node]
        return list(dict.fromkeys(own)) or self.own_keys(field.node)

    @cached_property
    def fields(self) -> list[Ref]:
        """The personal fields of all contracts."""
        return [Ref(key, name) for key in list(self.marks.contracts) for name in self.marks.columns(key)]

    @cached_property
    def _of(self) -> dict[Ref, list[Owner]]:
        found = {}
        for field in self.fields:
            if said := set(self._said(field)):
                found[field] = [
                    owner for owner in self.references[field.node] if said.issuperset(owner.key.names)
                ]
            else:
                found[field] = self._described(field)
        people = {owner.hub for owners in found.values() for owner in owners}
        for field in (field for field in self.fields if not (found[field] or self._said(field))):
            references = self.references[field.node]
            likely = [owner for owner in references if owner.hub in people] or references
            found[field] = likely if len(likely) == 1 else []
        return found

    def of(self, field: Ref) -> list[Owner]:
        return self._of.get(field, [])

    def of_column(self, origins: Sequence[Ref], hub: str) -> list[Owner]:
        """A hub's keys that own a column made from these fields. Of two on one path, the nearer counts."""
        owners = {field: [owner for owner in self.of(field) if owner.hub == hub] for field in origins}
        farther = {
            origin
            for field in origins
            for origin in (self.marks.origins(field.node).get(field.column, ()) if owners[field] else ())
            if origin != field
        }
        return list(
            dict.fromkeys(owner for field in origins if field not in farther for owner in owners[field])
        )

    def undecided(self, hub: Hub) -> dict[str, list[str]]:
        """By contract key, the stored fields that may or may not be of this hub's keys."""
        found = defaultdict(list)
        for field in self.fields:
            contract = self.marks.contracts[field.node]
            refers = any(owner.hub == hub.id for owner in self.references[field.node])
            is_settled = self._said(field) or any(owner.hub == hub.id for owner in self.of(field))
            if refers and not is_settled and field.column not in contract.derived and not self.stays(field):
                is_read = any(ref.node != field.node for ref in self.marks.reached([field]))
                readers = (table for table in self.marks.tables.values() if table.queries and table.managed)
                if is_read or any(contract.name in table.sources for table in readers):
                    found[field.node].append(field.column)
        return dict(found)

    def stays(self, field: Ref) -> bool:
        """Whether a personal field is never erased, since rows are identified, ordered or dated by it."""
        return field.column.casefold() in self._identifying[field.node]

    def better_key(self, field: Ref, hub: Hub) -> tuple[str, ...]:
        """The fields that could stand for this one in its contract's key: the hub's, if made from it."""
        primary = self.marks.contracts[field.node].layout.primary_key
        origins = self.marks.origins(field.node)
        for owner in (owner for owner in self.references[field.node] if owner.hub == hub.id):
            names = owner.key.names
            is_made = field.column not in names and any(field in origins.get(name, ()) for name in names)
            if field.column in primary and is_made:
                return tuple(dict.fromkeys((*names, *(name for name in primary if name != field.column))))
        return ()

    @cached_property
    def _identifying(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for key, contract in self.marks.contracts.items():
            settings = contract.deliveries
            named = (settings.cursor, settings.operation, settings.as_of_field, contract.indicator_field)
            keys = (name for owner in self.references[key] for name in owner.key.names)
            found[key].update(map(str.casefold, (*contract.layout.primary_key, *named, *keys)))
        for table in self._vault:
            columns = (
                column for column in self.marks.modelled(table) if column.role not in ("attribute", "measure")
            )
            column_inputs = (input_ for column in columns for input_ in column.inputs)
            for origin, name, _ in (*column_inputs, *table.row_inputs):
                if isinstance(origin, str):
                    found[self.marks.group_of[table.id].contracts[origin].key].add(name.casefold())
        return found
