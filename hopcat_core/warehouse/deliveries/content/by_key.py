"""Compares a delivery, key by key, with a satellite, status or reference table.

Both sides are rows of a key (`k0`, `k1`, …) and a `step`: -1 for what is stored, and from 0 on for the
delivery, or for each new file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from hopcat_core.base import types
from hopcat_core.base.layout import Layout
from hopcat_core.models import Table
from hopcat_core.models.kinds.effectivity import Effectivity
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.warehouse.deliveries.content.loss import Loss, count_where, has_value
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.deliveries.parent_hash import parent_hash
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.plan import ddl
from hopcat_core.warehouse.sql.clauses import aliased, layered, numbered, over, union
from hopcat_core.warehouse.sql.values import Value, as_text, for_sql


def applies(table: Table, feed: Feed) -> bool:
    if isinstance(table, Satellite) and not table.records_deletions:
        return feed.count >= feed.contract.limits.min_rows
    return table.records_deletions or (isinstance(table, Reference) and len(table.feeds) == 1)


def losses(engine: Engine, table: Table, feed: Feed, whole: Feed, before: datetime | None) -> Iterator[Loss]:
    """`feed` may lack the rows of `whole` that have not changed. Only stored rows from `before` count."""
    assert isinstance(table, Satellite | Status | Reference)
    if (stored := engine.stored(table.target.schema, table.physical)) is None:
        return
    if isinstance(table, Reference) and len(feed.files) > 1:
        feed = whole = replace(feed.where(feed.in_last_file), files=dict(list(feed.files.items())[-1:]))
    files = list(feed.files)
    comparison = _Comparison(engine, table, stored.layout, files, before)
    if table.records_deletions and feed.deletes:
        yield from comparison.deleted_by_operations(feed)
    elif isinstance(table, Status | Effectivity) and feed.contract.is_snapshot and (changes := feed.changes):
        if changes.gone_count < changes.had or changes.new_keys or not table.allow_empty:
            yield Loss(table.name, changes.gone_count, changes.had)
    elif feed.contract.is_snapshot and (table.records_deletions or table.mirrors):
        yield from comparison.deleted(feed)
    if not table.records_deletions and (fields := comparison.often_empty(feed)):
        limits = feed.contract.limits
        at_most = comparison.emptied(feed, fields, only_empty=len(files) < 2)  # far fewer rows, as a rule
        if any(loss.lost >= limits.min_rows for loss in at_most):
            yield from comparison.emptied(whole, fields, only_empty=False)


class _Comparison:
    def __init__(
        self,
        engine: Engine,
        table: Satellite | Status | Reference,
        layout: Layout,
        files: Sequence[str],
        before: datetime | None,
    ) -> None:
        self.engine, self.table, self.layout, self.files = engine, table, layout, files
        self.name = ddl.name_of(engine, table)
        if before:
            earlier = f"{self._stored(table.rules.load_date).sql} < {engine.literal(before)}"
            self.name = f"(SELECT * FROM {self.name} WHERE {earlier}) AS t"
        if isinstance(table, Reference):
            key, fields = [field.name for field in table.key], table.feeds[0].fields
            self.key_fields: Sequence[str] = fields[: len(key)]
            self.attributes = dict(
                zip((attribute.name for attribute in table.attributes), fields[len(key) :], strict=True)
            )
            self.stored_key = numbered("k", (as_text(engine, self._stored(name)) for name in key))
        else:
            satellite = table.satellite if isinstance(table, Status) else table
            self.key_fields = satellite.grain_fields
            hash_key, *driving = map(self._stored, satellite.grain)
            self.attributes = {field.name: field.source for field in satellite.attributes}
            self.stored_key = numbered("k", (hash_key.sql, *(as_text(engine, value) for value in driving)))

    def _stored(self, name: str) -> Value:
        column = self.layout.column(name)
        assert column is not None, name
        return Value(self.engine.quote(column.name), column.type)

    def _latest_has(self, condition: str) -> str:
        """Within a GROUP BY of the key: whether its latest stored row meets the condition."""
        dated = self._stored(self.table.rules.load_date).sql
        return f"coalesce(max(CASE WHEN {condition} THEN {dated} END) = max({dated}), {self.engine.false})"

    def _delivered(self, feed: Feed, flags: Mapping[str, str] = {}, where: str = "1 = 1") -> str:
        """One row for each key and step. A flag is 1 if any of its last rows meets the condition."""
        engine, table = self.engine, self.table
        if isinstance(table, Reference):
            key = [as_text(engine, feed.value(name)) for name in self.key_fields]
        else:
            satellite = table.satellite if isinstance(table, Status) else table
            driving = (as_text(engine, feed.value(name)) for name in satellite.driving_fields)
            key = [parent_hash(engine, satellite, feed, satellite.policy), *driving]
        columns = numbered("k", key) | {"step": feed.place}
        marks = {name: f"CASE WHEN {condition} THEN 1 ELSE 0 END" for name, condition in flags.items()}
        fields = table.order_by if flags and isinstance(table, Satellite) else ()
        events = for_sql(engine, feed.relation, map(feed.value, fields))
        order = numbered("o", (engine.sortable(value.sql, value.type) for value in events))
        rows = f"(SELECT {aliased(columns | marks | order)} FROM {feed.relation} WHERE {where})"
        if order:
            place = f"rank() {over(columns, *(f'{term} DESC NULLS LAST' for term in order))}"
            rows = f"(SELECT * FROM {layered(rows, {'place': place})} AS d WHERE place = 1)"
        selected = ", ".join((*columns, *(f"max({name}) AS {name}" for name in flags)))
        return f"(SELECT {selected} FROM {rows} AS d GROUP BY {', '.join(columns)})"

    def _live_and_delivered(self, feed: Feed) -> tuple[int, int]:
        """How many keys are live, and how many of those the feed has."""
        engine, table, key = self.engine, self.table, self.stored_key
        live = f"SELECT {aliased(key)} FROM {self.name} GROUP BY {', '.join(key.values())}"
        same = [engine.match(f"o.{column}", f"n.{column}", types.TEXT) for column in key]
        if isinstance(table, Status | Effectivity):
            if isinstance(table, Status):
                is_active = f"{self._stored(table.column).sql} = {engine.literal(table.active)}"
            else:
                is_active = f"{self._stored(table.link.hash_key).sql} IS NOT NULL"
            live += f" HAVING {self._latest_has(is_active)}"
            same[0] = "o.k0 = n.k0"
        delivered = self._delivered(replace(feed, files={}))
        had, kept = engine.first(
            f"""SELECT count(*), count(n.step)
            FROM ({live}) AS o LEFT JOIN {delivered} AS n ON {" AND ".join(same)}"""
        ) or (0, 0)
        return had, kept

    def deleted(self, feed: Feed) -> Iterator[Loss]:
        had, kept = self._live_and_delivered(feed)
        if feed.rejected:  # such a row is still in the source, and one without a key may be any key's
            rejected = feed.over(feed.rejected)
            keyless = rejected.where(
                " OR ".join(f"{feed.value(name).sql} IS NULL" for name in self.key_fields)
            )
            kept += self._live_and_delivered(rejected)[1] + self.engine.count(keyless.relation)
        may_be_empty = isinstance(self.table, Status | Effectivity | Reference) and self.table.allow_empty
        if kept or not may_be_empty or self.engine.first(f"SELECT 1 FROM {feed.relation}"):
            yield Loss(self.table.name, had - kept, had, file=self._file(0))

    def deleted_by_operations(self, feed: Feed) -> Iterator[Loss]:
        deleting = feed.where(feed.deletes)
        if self.engine.count(deleting.relation) >= feed.contract.limits.min_rows:
            had, deleted = self._live_and_delivered(deleting)
            _, written = self._live_and_delivered(feed.where(f"NOT ({feed.deletes})"))
            _, touched = self._live_and_delivered(feed)
            yield Loss(self.table.name, min(deleted, touched - written), had)  # those that nothing else names

    def often_empty(self, feed: Feed) -> dict[str, str]:
        """The stored attributes, with their fields, that enough delivered rows have no value for."""
        known = (pair for pair in self.attributes.items() if pair[1] not in feed.unknown)
        fields = {name: field for name, field in known if self.layout.column(name)}
        few = feed.contract.limits.min_rows
        if not fields or feed.count < few:
            return {}
        counts = ", ".join(count_where(f"NOT {has_value(feed.value(field))}") for field in fields.values())
        empties = self.engine.first(f"SELECT {counts} FROM {feed.relation}") or ()
        fields = dict(pair for pair, count in zip(fields.items(), empties, strict=True) if count >= few)
        if fields and feed.changes and isinstance(self.table, Satellite) and not self.table.order_by:
            empties = self._newly_empty(feed, replace(feed, table=feed.changes.before), fields.values())
            return dict(pair for pair, count in zip(fields.items(), empties, strict=True) if count >= few)
        return fields

    def _newly_empty(self, feed: Feed, before: Feed, fields: Iterable[str]) -> tuple[int, ...]:
        """For each field, the keys without a value, less those that had none before either."""
        has = numbered("f", (has_value(feed.value(field)) for field in fields))
        may_be_stored = int(not (feed.changes and feed.changes.had_every_key))
        counts = ", ".join(
            count_where(f"n.{flag} = 0 AND coalesce(o.{flag}, {may_be_stored}) = 1") for flag in has
        )
        same = " AND ".join(f"n.{column} = o.{column}" for column in self.stored_key)
        now, was = self._delivered(feed, has), self._delivered(before, has)
        return self.engine.first(f"SELECT {counts} FROM {now} AS n LEFT JOIN {was} AS o ON {same}") or ()

    def emptied(self, feed: Feed, fields: Mapping[str, str], *, only_empty: bool) -> list[Loss]:
        key = self.stored_key
        has = numbered("f", (has_value(feed.value(field)) for field in fields.values()))
        delivered = self._delivered(
            feed, has, f"NOT ({' AND '.join(has.values())})" if only_empty else self.engine.true
        )
        had = (
            f"CASE WHEN {self._latest_has(has_value(self._stored(name)))} THEN 1 ELSE 0 END"
            for name in fields
        )
        among = f"WHERE {key['k0']} IN (SELECT k0 FROM {delivered} AS d)"
        stored = f"""SELECT {aliased(key)}, -1 AS step, {aliased(numbered("f", had))} FROM {self.name} {among}
            GROUP BY {", ".join(key.values())}"""
        before = {f"was_{flag}": f"lag({flag}) {over(key, 'step')}" for flag in has}
        counts = (
            f"{count_where(f'was_{flag} = 1 AND {flag} = 0')}, {count_where(f'was_{flag} = 1')}"
            for flag in has
        )
        both = layered(union([stored, f"SELECT * FROM {delivered} AS d"]), before)
        found = self.engine.rows(
            f"SELECT step, {', '.join(counts)} FROM {both} AS x WHERE step >= 0 GROUP BY step"
        )
        return [
            Loss(self.table.name, lost, had_, field, self._file(step))
            for step, *numbers in sorted(found)
            for field, lost, had_ in zip(fields.values(), numbers[::2], numbers[1::2], strict=True)
        ]

    def _file(self, step: int) -> str:
        return self.files[step] if self.files else ""
