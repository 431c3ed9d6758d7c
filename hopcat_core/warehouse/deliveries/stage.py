"""Gives each table its rows for a turn, from the copy of its source. Rows that tables share are staged
once."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property
from types import MappingProxyType

from msgspec import structs

from hopcat_core import personal, sources
from hopcat_core.base import types
from hopcat_core.base.errors import HopcatError, LoadError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.catalog import Contract
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.layout import Layouts
from hopcat_core.models.vault import VaultTable
from hopcat_core.warehouse.deliveries import following, operations, parts
from hopcat_core.warehouse.deliveries.copies import CopyRows, there_at
from hopcat_core.warehouse.deliveries.erased import Erased
from hopcat_core.warehouse.deliveries.feed import FILE_NAME, Feed, HubKey
from hopcat_core.warehouse.deliveries.inbox import Source, Staged
from hopcat_core.warehouse.deliveries.mending import mended
from hopcat_core.warehouse.deliveries.merging import is_unique
from hopcat_core.warehouse.deliveries.parent_hash import parent_hash
from hopcat_core.warehouse.deliveries.reading import InPlace, as_staged
from hopcat_core.warehouse.deliveries.request import columns_read, identity_of, names_for
from hopcat_core.warehouse.deliveries.turns import Portion, Turn
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import State, States
from hopcat_core.warehouse.plan.ddl import name_of
from hopcat_core.warehouse.sql.clauses import aliased
from hopcat_core.warehouse.sql.values import Value


class Stage:
    """The sources and feeds of one warehouse, during one wave. `live` has the layouts that the gate saw."""

    def __init__(
        self,
        engine: Engine,
        models: ModelSet,
        session: sources.Session,
        states: States,
        live: Mapping[str, Layout] = MappingProxyType({}),
    ) -> None:
        self.engine, self.models, self.session, self.states, self.live = engine, models, session, states, live
        self.layouts = Layouts(models)
        self.erased = Erased(engine, states, models)
        personal.watch(models)
        self.loading: Collection[str] = ()
        """The ids of the tables whose hash keys are worth working out."""
        self.outline = cache(self._outline)
        self.surveyed = cache(engine.survey)
        self._sources: dict[str, Source] = {}
        self._feeds: dict[tuple[str, str], Feed | HopcatError] = {}

    # Sources

    @cached_property
    def _readers(self) -> dict[str, list[Table]]:
        """By contract key, the group's tables in this warehouse."""
        found: dict[str, list[Table]] = {}
        is_here = cache(
            lambda name: self.models.project.connection(name).place == self.engine.connection.place
        )
        for table in (table for table in self.models.tables if table.managed):
            with suppress(HopcatError):  # the model check speaks of that table
                keys = dict.fromkeys(self.models.contracts[name].key for name in table.sources)
                for key in keys if is_here(table.target.connection) else ():
                    found.setdefault(key, []).append(table)
        return found

    def sources_of(self, table: Table, source_group: str = "") -> list[Source]:
        contracts = (self.models.contracts[name] for name in self.models.read_by(table, source_group))
        return list(dict.fromkeys(map(self.source, contracts)))

    def source(self, contract: Contract) -> Source:
        if contract.key not in self._sources:
            # Hop keeps a variable in the source indicator until the load.
            indicator = self.models.project.variables.shown(contract.indicator, contract.name)
            self._sources[contract.key] = Source(
                self.engine, self.states, self.models.name, structs.replace(contract, indicator=indicator),
                self._readers[contract.key], self._exists,
            )  # fmt: skip
        return self._sources[contract.key]

    def _exists(self, name: str) -> bool:
        return self.engine.table("", name) in self.surveyed() or self.engine.stored("", name) is not None

    def columns_read(self, table: Table, source: str) -> list[Column]:
        return columns_read(self.layouts, table, source, self.live.get(self.models.contracts[source].key))

    def _outline(self, table: Table, source: str) -> Feed:
        """What a table will get of a source, without its rows."""
        contract, columns = self.models.contracts[source], self.columns_read(table, source)
        values = (
            InPlace(self.engine, self.models.project, contract).values(columns) if table.queries else None
        )
        if parts.by_file(contract):
            columns.append(Column(FILE_NAME, types.TEXT))
        values = values or as_staged(self.engine, columns, contract.name)[1]
        return Feed(contract, "", dict(zip((column.name for column in columns), values, strict=True)))

    # Rows

    def hub_keys(self, source: Source) -> dict[HubKey, str]:
        """The hub keys that the loading tables need of a source, each with the name of its staged column."""
        vault = (
            table for table in source.readers if isinstance(table, VaultTable) and table.id in self.loading
        )
        keys = dict.fromkeys(
            (table.rules.recipe, key)
            for table in vault
            for name, key in table.hub_keys
            if self.models.contracts[name].key == source.contract.key
        )
        return {key: f"h{place}" for place, key in enumerate(keys)}

    def over(self, source: Source, copy: CopyRows, rows: str) -> Feed:
        """Some of a copy's rows, with those fields of the contract that it holds in their kind."""
        contract, values = source.contract, {}
        for field in contract.layout.columns:
            column = copy.column_for(field)
            if column and copy.fields[column].asked.kind == field.type.kind:
                values[field.name] = copy.value(column, f"{contract.name}.{field.name}")
        return self.as_hop_reads(source, Feed(contract, rows, values))

    def as_hop_reads(self, source: Source, feed: Feed) -> Feed:
        is_hop = any(
            isinstance(table, VaultTable) and table.rules.recipe.style == "hop" for table in source.readers
        )
        return feed.padded(self.engine) if is_hop else feed

    def hashing(self, source: Source, feed: Feed) -> tuple[str, dict[HubKey, str]]:
        """A query for a feed's rows with each hash key that it has the fields for, and the columns of
        those."""
        hashes = {}
        for key, column in self.hub_keys(source).items():
            fields = (source.contract.layout.column(name) for names in key[1] for name in names)
            if all(field and field.name in feed.values for field in fields):
                hashes[key] = column, feed.hash(self.engine, *key)
        selected = ", ".join(filter(None, ("s.*", aliased(dict(hashes.values())))))
        return f"SELECT {selected}\nFROM {feed.relation}", {
            key: column for key, (column, _) in hashes.items()
        }

    def staged(self, source: Source, feed: Feed, *what: object) -> Feed:
        """The feed with its hashes. `what` says which rows it has, so that tables share them."""
        if what not in source.staged:
            query, columns = self.hashing(source, feed)
            source.staged[what] = Staged(*self.engine.stage(query), columns)
        staged = source.staged[what]
        hashes = {key: f"s.{column}" for key, column in staged.hashes.items()}
        return replace(feed, table=staged.table, count=staged.count, hashes=hashes)

    def whole(self, portion: Portion) -> Feed:
        """All the rows of a portion, as they are in the copy. They are not counted."""
        source, delivery = portion.source, portion.delivery
        copy, conditions = source.rows(delivery), [there_at(delivery.number)]
        if portion.parts is not None:
            conditions.append(parts.condition(self.engine, source, copy, portion.parts))
        feed = replace(
            self.over(source, copy, copy.where(*conditions, copy.is_good)),
            count=delivery.inside,
            unique=frozenset(delivery.unique),
            latest=delivery.latest_file,
            is_idle=portion.parts is not None and not portion.parts,
            rejected=copy.where(*conditions, copy.is_rejected) if delivery.has_rejects else "",
        )
        if not feed.unique <= feed.values.keys():
            feed = replace(feed, unique=frozenset())
        if (
            portion.parts is None
            or source.contract.deliveries.as_of_field
            or not parts.by_file(source.contract)
        ):
            return feed
        feed = replace(feed, files={name: part.number for name, part in portion.parts.items()})
        names = feed.by_file(map(self.engine.literal, feed.files)) if feed.files else "NULL"
        name = Value(self.engine.cast(names, types.TEXT), types.TEXT, f"{source.contract.name}.{FILE_NAME}")
        return replace(feed, values=feed.values | {FILE_NAME: name})

    def serve(
        self, turn: Turn, state: State, *, afresh: bool = False, confirmed: Collection[str] = ()
    ) -> None:
        """Make the table's feeds ready. An error is raised when the feed is asked for."""
        table = turn.table
        for name in table.sources:
            self._feeds.pop((table.id, self.models.contracts[name].key), None)
        for key, portion in turn.portions.items():
            try:
                feed = self._feed(table, portion, state, afresh, key in confirmed)
                self._feeds[table.id, key] = self._with_operations(table, feed)
            except HopcatError as error:
                self._feeds[table.id, key] = error

    def serve_as_it_is(self, table: Table) -> None:
        """Give the table all that its sources have now, whatever it has taken in."""
        portions = {}
        for source in self.sources_of(table):
            if (latest := source.inbox.latest) and not source.error:
                portion = Portion.whole(source, table, latest)
                if portion.parts and parts.only_last_shows(table, source.contract):
                    portion = replace(portion, parts=parts.last_of(portion.parts))
                portions[source.contract.key] = portion
        self.serve(Turn(table, datetime.min, portions), State(), afresh=True)
        self._feeds |= {
            (table.id, failed.contract.key): failed.error for failed in self.sources_of(table) if failed.error
        }

    def offer(self, table: Table, feed: Feed) -> None:
        """Let the table read this feed, which is from no delivery."""
        self._feeds[table.id, feed.contract.key] = feed

    def feed(self, table: Table, source: str) -> Feed | None:
        """The rows of a source for a table's turn. None for a source that the turn leaves out."""
        found = self._feeds.get((table.id, self.models.contracts[source].key))
        if isinstance(found, HopcatError):
            raise found
        return found

    def fields_read(self, table: Table, contract: Contract) -> list[Column]:
        names = names_for(self.models, table, contract)
        return list(
            {column.name: column for name in names for column in self.columns_read(table, name)}.values()
        )

    def _feed(self, table: Table, portion: Portion, state: State, afresh: bool, confirmed: bool) -> Feed:
        source = portion.source
        feed = replace(self.whole(portion), is_new=following.are_new_parts(table, portion, state))
        fields = self.fields_read(table, source.contract)
        if any(field.name not in feed.values for field in fields):
            feed = mended(self, table, portion, feed, fields)
            return self.staged(source, feed, "mended", table.id, *portion.identity)
        if not (afresh or source.is_doubted) and (
            changes := following.changes(self, table, portion, state, feed)
        ):
            return changes
        if news := following.new_rows(self, table, portion, state, feed, confirmed=confirmed):
            return news
        if isinstance(table, VaultTable) and table.hub_keys:
            what = (portion.delivery.number, *([] if portion.parts is None else [tuple(portion.parts)]))
            feed = self.staged(source, feed, "whole", *what)
        else:
            feed = replace(feed, count=self.engine.count(feed.relation))
        if portion.parts is None and not feed.rejected and feed.count != portion.delivery.inside:
            raise LoadError(f"Something else has written to the delivery, in {portion.delivery.copy}.")
        return (
            self._proven_unique(source, feed)
            if len(portion.parts or ()) == 1 and table.layer == "dv"
            else feed
        )

    def _proven_unique(self, source: Source, feed: Feed) -> Feed:
        """One part may have each key once, although the source has it in every part."""
        identity = identity_of(source.readers, source.contract.layout, feed.values)
        if not identity or (feed.unique and feed.unique <= identity):
            return feed
        if feed.table not in source.unique_in:
            columns = [feed.value(name).sql for name in sorted(identity)]
            source.unique_in[feed.table] = is_unique(self.engine, feed.table, columns)
        return replace(feed, unique=identity) if source.unique_in[feed.table] else feed

    def _with_operations(self, table: Table, feed: Feed) -> Feed:
        """A row that deletes has a key, but no values. It is for a hub, SQL, and a table that records it."""
        if not feed.contract.deliveries.operation:
            return feed
        operations.refuse_unknown(self.engine, feed)
        deletes = operations.deletes(self.engine, feed)
        if feed.contract.where:
            feed = self._within_filter(table, feed)
        has_own_sql = not all(query.is_whole_contract for query in table.queries)
        if isinstance(table, Hub) or table.records_deletions or has_own_sql:
            return replace(feed, deletes=deletes)
        if isinstance(table, Link):  # it may have the key of only one end
            ends = (
                feed.hashes[table.rules.recipe, key]
                for name, key in table.hub_keys
                if self.models.contracts[name].key == feed.contract.key
            )
            deletes += f" AND ({' OR '.join(f'{end} IS NULL' for end in ends)})"
        return feed.where(f"NOT ({deletes})")

    def _within_filter(self, table: Table, feed: Feed) -> Feed:
        """An operation outside the filter deletes its key, if that key has ever been inside."""
        engine, inside = self.engine, f"NOT ({operations.is_outside(self.engine, feed)})"
        satellite = table.tracks or table
        if not (table.records_deletions and isinstance(satellite, Satellite)):
            feed = feed.where(inside)
            return replace(feed, count=engine.count(feed.relation))
        parent, key = satellite.parent, parent_hash(engine, satellite, feed, "pass")
        known = f"SELECT {key} FROM {feed.relation} WHERE {inside}"
        if engine.stored(parent.target.schema, parent.physical):
            known += f" UNION ALL SELECT {engine.quote(parent.hash_key)} FROM {name_of(engine, parent)}"
        return feed.where(f"{inside} OR {key} IN ({known})")

    def without_deletions(self, feed: Feed) -> Feed:
        deletes = operations.deletes(self.engine, feed)
        return feed.where(f"NOT ({deletes})") if deletes else feed

    def release(self, wanted: Iterable[Source]) -> None:
        """After a round that is not the last."""
        for source in wanted:
            for what, staged in list(source.staged.items()):
                latest = source.inbox.latest
                if staged.is_spare and what != ("whole", latest and latest.number):
                    self.engine.release(staged.table)
                    del source.staged[what]
