"""Reads each source once for a wave: in place where the engine can see it, else through Arrow."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hopcat_core import sources
from hopcat_core.base import types
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.base.layout import Column, Layout
from hopcat_core.base.sql import quote
from hopcat_core.catalog import Record, layout_of
from hopcat_core.models import ModelSet, Table
from hopcat_core.models.layout import Layouts
from hopcat_core.models.vault import VaultTable
from hopcat_core.project.connections import parse_url
from hopcat_core.sources import DELIVERY, Rows
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.feed import Feed, HubKey, hub_keys
from hopcat_core.warehouse.seen import Seen, identity_of
from hopcat_core.warehouse.state import States
from hopcat_core.warehouse.values import Value, is_text
from hopcat_core.warehouse.working import aliased, numbered


@dataclass
class _Wanted:
    record: Record
    readers: list[Table] = field(default_factory=list)
    fields: dict[str, None] = field(default_factory=dict)
    hashes: dict[HubKey, None] = field(default_factory=dict)


class Stage:
    def __init__(self, engine: Engine, models: ModelSet, session: sources.Session, states: States) -> None:
        self.engine, self.models, self.session, self.states = engine, models, session, states
        self._feeds: dict[tuple[str, str], Feed | HopcatError] = {}
        self._seen: list[Seen] = []

    def fill(
        self,
        tables: Iterable[tuple[Table, Sequence[str]]],
        layouts: Layouts,
        live: Mapping[str, Layout],
        definition: Callable[[Table], str],
    ) -> None:
        """Stage these sources of these tables. One that fails is an error only for those that read it."""
        wanted: dict[str, _Wanted] = {}
        for table, names in tables:
            for name in names:
                record = self.models.contracts.record(name)
                each = wanted.setdefault(record.key, _Wanted(record))
                each.readers.append(table)
                if isinstance(table, VaultTable):
                    each.fields |= dict.fromkeys(layouts.source_fields(table).get(name, ()))
                    each.hashes |= {
                        (table.rules.recipe, key): None for source, key in hub_keys(table) if source == name
                    }
                else:  # SQL may read any field that is still there
                    contract = self.models.contracts.layout(name)
                    there = live.get(record.key)
                    each.fields |= {
                        c.name: None for c in contract.columns if not there or there.column(c.physical)
                    }
        with self.engine.transaction(snapshot=True):
            for key, each in wanted.items():
                try:
                    self._stage(each, definition)
                except ProjectError:
                    raise
                except HopcatError as error:
                    self._feeds |= {(table.id, key): error for table in each.readers}

    def feed(self, table: Table, source: str) -> Feed | None:
        """None for a source that this wave leaves out."""
        found = self._feeds.get((table.id, self.models.contracts.record(source).key))
        if isinstance(found, HopcatError):
            raise found
        return found

    def versions(self, table: Table) -> dict[str, str]:
        """The seen rows that the table will have taken in once it has loaded."""
        return {each.name: each.version for each in self._seen if table in each.followers}

    def finish(self) -> None:
        for each in self._seen:
            each.advance()

    def _stage(self, wanted: _Wanted, definition: Callable[[Table], str]) -> None:
        engine, record = self.engine, wanted.record
        layout = layout_of(record)
        identity = identity_of(wanted.readers, layout, list(wanted.fields))
        columns = [column for column in layout.columns if column.name in wanted.fields]
        raw = (in_place := self._in_place(record, columns)) or self._extracted(record, columns)
        if any(isinstance(each, VaultTable) and each.rules.recipe.style == "hop" for each in wanted.readers):
            raw = raw.padded()
        hashes = {key: raw.hash(engine, *key) for key in wanted.hashes}
        if (
            identity
            and not raw.deliveries
            and ((raw.unique and raw.unique <= identity) or self._is_unique(raw, identity))
        ):
            raw = replace(raw, unique=identity)

        value_columns = numbered("c", (value.sql for value in raw.values.values()))
        hash_columns = numbered("h", hashes.values())
        select = f"SELECT {aliased(value_columns | hash_columns)}\nFROM {raw.relation}"
        values = zip(raw.values.items(), value_columns, strict=True)
        staged = replace(
            raw,
            values={name: value._replace(sql=f"s.{alias}") for (name, value), alias in values},
            hashes={key: f"s.{alias}" for key, alias in zip(hashes, hash_columns, strict=True)},
        )
        copy, waiting = Seen(engine, self.states, self.models.name, staged, wanted.readers), wanted.readers
        if in_step := copy.verify(definition):
            name, count = copy.changes = engine.stage(f"{select}\n{copy.without_seen(raw)}")
            feed = replace(staged, relation=f"{name} AS s", count=count, before=copy.before())
            self._feeds |= {(table.id, record.key): feed for table in copy.followers}
            waiting = [table for table in waiting if table not in copy.followers]
        if waiting:
            name, count = whole = engine.stage(select)
            feed = replace(staged, relation=f"{name} AS s", count=count)
            self._feeds |= {(table.id, record.key): feed for table in waiting}
            copy.changes = copy.changes if in_step else whole
        if not in_place:
            engine.release(raw.relation.removesuffix(" AS s"))
        if copy.worthwhile:
            self._seen.append(copy)

    def _is_unique(self, feed: Feed, fields: frozenset[str]) -> bool:
        values = [feed.value(name).sql for name in sorted(fields)]
        nulls = " OR ".join(f"{value} IS NULL" for value in values)
        return not self.engine.first(
            f"SELECT 1 FROM {feed.relation} GROUP BY {', '.join(values)} HAVING count(*) > 1 OR {nulls}"
        )

    def _visible(self, record: Record) -> tuple[str, Layout] | None:
        project, table, lake = self.models.project, record.physical_table, record.physical_iceberg_table

        def expanded(*texts: str | None) -> list[str]:
            return [project.variables.expand(each or "").strip() for each in texts]

        if record.source.source_type == "DATABASE" and table and table.database_meta_name:
            connection = project.connection(table.database_meta_name)
            return self.engine.source_table(connection, *expanded(table.schema_name, table.table_name))
        if record.source.source_type == "ICEBERG" and lake and lake.catalog_uri:
            catalog = parse_url("Iceberg catalog", lake.catalog_uri, project.variables, project.home)
            place = expanded(lake.namespace, lake.table_name, lake.snapshot_id, lake.branch)
            return self.engine.iceberg_table(catalog, *place)
        return None

    def _in_place(self, record: Record, columns: Sequence[Column]) -> Feed | None:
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
        return Feed(record, f"{relation} AS s", values, unique=frozenset() if "" in unique else unique)

    def _extracted(self, record: Record, columns: Sequence[Column]) -> Feed:
        if self.engine.dry:
            rows = Rows(tuple(columns), iter(()))
        else:
            rows = sources.read(self.session, record, [column.name for column in columns])
        if rows.deliveries and rows.columns[-1].name != DELIVERY:
            rows = replace(rows, columns=(*rows.columns, Column(DELIVERY, types.TEXT)))
        relation, values = ingest(self.engine, rows, record.name)
        names = [column.name for column in rows.columns]
        return Feed(record, relation, dict(zip(names, values, strict=True)), deliveries=rows.deliveries)


def ingest(engine: Engine, rows: Rows, origin: str) -> tuple[str, list[Value]]:
    """Stage rows. Returns their relation, with the alias `s`, and a value for each column."""
    columns, values = [], []
    for i, column in enumerate(rows.columns):
        as_digits = column.type.kind == "decimal" and is_text(engine, column.type)
        columns.append((f"c{i}", types.TEXT if as_digits else engine.storable(column.type)))
        values.append(
            Value(f"s.c{i}", column.type if as_digits else columns[-1][1], f"{origin}.{column.name}")
        )
    name = quote(f"rows of {origin}") if engine.dry else engine.ingest(rows, columns)[0]
    return f"{name} AS s", values


def _label(record: Record, column: Column) -> str:
    return f"{record.name}.{column.name}"
