"""Reads each source once for a wave: in place where the engine can see it, else through Arrow."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from types import MappingProxyType

from msgspec import structs

from hopcat_core import sources
from hopcat_core.base import types
from hopcat_core.base.errors import BadValue, HopcatError, ProjectError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.catalog import Contract, InIceberg
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.layout import Layouts
from hopcat_core.models.vault import VaultTable
from hopcat_core.project.connections import parse_url
from hopcat_core.sources import DELIVERY, Rows
from hopcat_core.warehouse.deliveries.content import ContentGate
from hopcat_core.warehouse.deliveries.feed import Feed, HubKey
from hopcat_core.warehouse.deliveries.seen import Seen, Staged, identity_of
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import Profile, States
from hopcat_core.warehouse.options import UpdateOptions
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import Value, is_text


@dataclass
class _Wanted:
    record: Contract
    readers: dict[Table, set[str]] = field(default_factory=dict)
    """Each with the fields that it reads."""
    hashes: dict[Table, list[HubKey]] = field(default_factory=dict)


class Stage:
    """`live` has the sources' layouts as the gate saw them."""

    def __init__(
        self,
        engine: Engine,
        models: ModelSet,
        session: sources.Session,
        states: States,
        live: Mapping[str, Layout] = MappingProxyType({}),
    ) -> None:
        self.engine, self.models, self.session, self.states, self.live = engine, models, session, states, live
        self.gate: ContentGate | None = None
        self.layouts = Layouts(models)
        self._feeds: dict[tuple[str, str], Feed | HopcatError] = {}
        self._seen: list[Seen] = []
        self.outline = cache(self._outline)

    def columns_read(self, table: Table, source: str) -> list[Column]:
        """SQL may read any field that is still there. Other tables read those that they name."""
        layout = self.models.contracts[source].layout
        if isinstance(table, VaultTable):
            return list(filter(None, map(layout.column, self.layouts.source_fields(table).get(source, ()))))
        columns = list(layout.columns)
        if all(query.is_whole_contract for query in table.queries):
            named = [layout.column(name) for name in table.query_fields]
            columns = [column for column in columns if column in named] if named and all(named) else columns
        there = self.live.get(self.models.contracts[source].key)
        return [column for column in columns if not there or there.column(column.physical)]

    def _outline(self, table: Table, source: str) -> Feed:
        """What a table will get of a source, without its rows."""
        record, columns = self.models.contracts[source], self.columns_read(table, source)
        if table.queries and (in_place := self._in_place(record, columns)):
            return in_place
        if record.files.mode == "each":
            columns.append(Column(DELIVERY, types.TEXT))
        _, values = _as_staged(self.engine, columns, record.name)
        return Feed(record, "", dict(zip((column.name for column in columns), values, strict=True)))

    def fill(
        self, tables: Iterable[Table], options: UpdateOptions, definition: Callable[[Table], str]
    ) -> None:
        """Stage the sources of these tables. One that fails is an error only for those that read it."""
        wanted: dict[str, _Wanted] = {}
        for table in tables if options.load else ():
            for name in self.models.read_by(table, options.source_group):
                record = self.models.contracts[name]
                source = wanted.setdefault(record.key, _Wanted(record))
                source.readers.setdefault(table, set()).update(c.name for c in self.columns_read(table, name))
                if isinstance(table, VaultTable):
                    keys = (key for contract, key in table.hub_keys if contract == name)
                    source.hashes.setdefault(table, []).extend((table.rules.recipe, key) for key in keys)
        with self.engine.transaction(snapshot=True):
            for source in wanted.values():
                self._attempt(source, definition)

    def _attempt(self, wanted: _Wanted, definition: Callable[[Table], str]) -> None:
        """A bad value fails the tables that read its field. The source is then read again for the others."""
        try:
            self._stage(wanted, definition)
        except ProjectError:
            raise
        except HopcatError as error:
            bad, readers = error.field if isinstance(error, BadValue) else None, wanted.readers
            failed = [table for table, fields in readers.items() if bad in fields] or list(readers)
            self._feeds |= {(table.id, wanted.record.key): error for table in failed}
            if rest := {table: fields for table, fields in readers.items() if table not in failed}:
                self._attempt(replace(wanted, readers=rest), definition)

    def feed(self, table: Table, source: str) -> Feed | None:
        """None for a source that this wave leaves out."""
        found = self._feeds.get((table.id, self.models.contracts[source].key))
        if isinstance(found, HopcatError):
            raise found
        return found

    def versions(self, table: Table) -> dict[str, str]:
        """The seen rows that the table will have taken in once it has loaded."""
        return {each.name: each.version for each in self._seen if table in each.followers}

    def profiles(self, table: Table) -> dict[str, Profile]:
        """What the content gate is to compare the table's next deliveries with."""
        return self.gate.profiles.get(table.id, {}) if self.gate else {}

    def finish(self) -> None:
        for copy in self._seen:
            if not (self.gate and copy.feed.record.key in self.gate.doubts):
                copy.advance()

    def _stage(self, wanted: _Wanted, definition: Callable[[Table], str]) -> None:
        engine, record = self.engine, self._with_indicator(wanted.record)
        layout, readers = record.layout, list(wanted.readers)
        fields = {name for names in wanted.readers.values() for name in names}
        identity = identity_of(readers, layout, fields)
        columns = [column for column in layout.columns if column.name in fields]
        raw = self._in_place(record, columns) or self._extracted(record, columns)
        if any(isinstance(each, VaultTable) and each.rules.recipe.style == "hop" for each in readers):
            raw = raw.padded()
        keyed = bool(raw.unique) and raw.unique <= identity  # the other fields of `identity` may be NULL
        if identity and not keyed and not raw.deliveries and self._is_unique(raw, identity):
            raw = replace(raw, unique=identity)
        keys = dict.fromkeys(key for table in readers for key in wanted.hashes.get(table, ()))
        names = Staged(numbered("c", raw.values), {f"h{i}": key for i, key in enumerate(keys)})
        selected = {alias: raw.values[name].sql for alias, name in names.fields.items()}
        selected |= {alias: raw.hash(engine, *key) for alias, key in names.keys.items()}
        select = f"SELECT {aliased(selected)}\nFROM {raw.relation}"
        staged = replace(
            raw,
            values={name: raw.values[name]._replace(sql=f"s.{a}") for a, name in names.fields.items()},
            hashes={key: f"s.{alias}" for alias, key in names.keys.items()},
        )
        copy, waiting = Seen(engine, self.states, self.models.name, staged, names, readers), readers
        if in_step := copy.verify(definition):
            name, count = copy.changes = engine.stage(f"{select}\n{copy.without_seen(raw)}")
            feed = replace(staged, table=name, count=count, before=copy.before())
            self._feeds |= {(table.id, record.key): feed for table in copy.followers}
            waiting = [table for table in waiting if table not in copy.followers]
        if waiting:
            name, count = whole = engine.stage(select)
            feed = replace(staged, table=name, count=count)
            self._feeds |= {(table.id, record.key): feed for table in waiting}
            copy.changes = copy.changes if in_step else whole
        if self.gate:
            self.gate.inspect(raw, {table: self._feed_of(table, record) for table in readers})
        if raw.extracted:
            engine.release(raw.table)
        if copy.worthwhile:
            self._seen.append(copy)

    def _feed_of(self, table: Table, record: Contract) -> Feed:
        feed = self._feeds[table.id, record.key]
        assert isinstance(feed, Feed)
        return feed

    def _with_indicator(self, record: Contract) -> Contract:
        """Hop keeps a variable in the source indicator until the load."""
        indicator = self.models.project.variables.shown(record.indicator, record.name)
        if indicator == record.indicator:
            return record
        return structs.replace(record, indicator=indicator)

    def _is_unique(self, feed: Feed, fields: frozenset[str]) -> bool:
        values = [feed.value(name).sql for name in sorted(fields)]
        nulls = " OR ".join(f"{value} IS NULL" for value in values)
        return not self.engine.first(
            f"SELECT 1 FROM {feed.relation} GROUP BY {', '.join(values)} HAVING count(*) > 1 OR {nulls}"
        )

    def _visible(self, record: Contract) -> tuple[str, Layout] | None:
        project, table, lake = self.models.project, record.table, record.location

        def expanded(*texts: str | None) -> list[str]:
            return [project.variables.expand(each or "").strip() for each in texts]

        if table.connection:
            connection = project.connection(table.connection)
            return self.engine.source_table(connection, *expanded(table.schema, table.table))
        if isinstance(lake, InIceberg) and lake.catalog_uri:
            catalog = parse_url("Iceberg catalog", lake.catalog_uri, project.variables, project.home)
            place = expanded(lake.namespace, lake.table, lake.snapshot_id, lake.branch)
            return self.engine.iceberg_table(catalog, *place)
        return None

    def _in_place(self, record: Contract, columns: Sequence[Column]) -> Feed | None:
        """None unless the engine sees the table, with each column of its contract's kind."""
        engine = self.engine
        if (found := self._visible(record)) is None:
            return None
        relation, layout = found
        values, names = {}, {}
        for column in columns:
            live = layout.column(column.physical)
            if live is None:
                return None
            has, promised = engine.storable(live.type), engine.storable(column.type)
            if types.direction(has, promised) == "changes kind":
                return None
            sql = quote("s", live.name)
            sql = sql if has == live.type else engine.cast(sql, has)
            values[column.name] = Value(
                engine.bytewise(sql) if has.kind == "text" else sql, has, _label(record, column)
            )
            names[live.name] = column.name
        unique = frozenset(names.get(name, "") for name in layout.primary_key)
        return Feed(record, relation, values, unique=frozenset() if "" in unique else unique)

    def _read(self, record: Contract, columns: Sequence[Column]) -> Rows:
        return sources.read(self.session, record, [column.name for column in columns])

    def _extracted(self, record: Contract, columns: Sequence[Column]) -> Feed:
        rows = self._read(record, columns)
        if rows.deliveries and rows.columns[-1].name != DELIVERY:
            rows = replace(rows, columns=(*rows.columns, Column(DELIVERY, types.TEXT)))
        table, values = ingest(self.engine, rows, record.name)
        named = dict(zip((column.name for column in rows.columns), values, strict=True))
        return Feed(record, table, named, deliveries=rows.deliveries, latest=rows.latest, extracted=True)


def ingest(engine: Engine, rows: Rows, origin: str) -> tuple[str, list[Value]]:
    """Stage rows. Returns their table, and a value for each column under the alias `s`."""
    columns, values = _as_staged(engine, rows.columns, origin)
    return engine.ingest(rows, columns, origin)[0], values


def _as_staged(
    engine: Engine, columns: Sequence[Column], origin: str
) -> tuple[list[tuple[str, types.DataType]], list[Value]]:
    """The name and type that each column is staged under, and its value."""
    staged, values = [], []
    for i, column in enumerate(columns):
        as_digits = column.type.kind == "decimal" and is_text(engine, column.type)
        staged.append((f"c{i}", types.TEXT if as_digits else engine.storable(column.type)))
        values.append(
            Value(f"s.c{i}", column.type if as_digits else staged[-1][1], f"{origin}.{column.name}")
        )
    return staged, values


def _label(record: Contract, column: Column) -> str:
    return f"{record.name}.{column.name}"
