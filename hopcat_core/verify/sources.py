"""Compares the current state of the Raw Data Vault with the live sources, row for row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hopcat_core.base.sql import literal
from hopcat_core.models.layout import grain
from hopcat_core.models.vault import (
    Hub,
    HubFeed,
    KeyFields,
    Link,
    LinkFeed,
    Reference,
    Satellite,
    Status,
    VaultTable,
    key_fields,
)
from hopcat_core.sources import DELIVERY
from hopcat_core.verify.hashes import not_ghost
from hopcat_core.verify.subject import Rule, Subject, by_place, lacking, listed
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.kinds.new_keys import ghost_row
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, numbered, one_per, over, union
from hopcat_core.warehouse.sql.values import Value, for_sql

CATCH_UP = "Run `hopcat update`, unless the source has changed since the last load."


class _Keyed(NamedTuple):
    """The rows of a source that a table takes, with their hash key."""

    hash: str
    condition: str


def rules(subject: Subject, table: VaultTable, feed_of: Callable[[str], Feed]) -> Iterator[Rule]:
    match table:
        case Hub() | Link():
            for mapping in table.feeds:
                feed = feed_of(mapping.source)
                keyed = _keyed(subject, table, table, feed, mapping)
                hash_ = {table.hash_key: keys.hash_part(subject.engine, table.rules.recipe, keyed.hash).value}
                rows = _unmatched(subject, feed, mapping, hash_, keyed.condition, subject.where("TRUE"))
                yield Rule(*rows, "missing row", f"Keys of {mapping.source} that it lacks", CATCH_UP)
        case Satellite():
            yield _satellite(subject, table, feed_of(table.feed.source))
        case Status():
            yield from _status(subject, table, feed_of(table.satellite.feed.source))
        case Reference():
            yield from _reference(subject, table, feed_of)


def _keyed(
    subject: Subject, table: VaultTable, parent: Hub | Link, feed: Feed, mapping: HubFeed | LinkFeed
) -> _Keyed:
    """The key that `table` gives the source's rows in `parent`, which may be that table itself."""
    engine, recipe = subject.engine, table.rules.recipe
    satellite = table.satellite if isinstance(table, Status) else table
    if isinstance(parent, Hub):
        assert isinstance(mapping, HubFeed)
        policy = satellite.orphans if isinstance(satellite, Satellite) else "pass"
        return _reference_to(subject, parent, feed, mapping.key, policy)
    assert isinstance(mapping, LinkFeed)
    parts, conditions = [], ["TRUE"]
    for end, fields in zip(parent.ends, mapping.ends, strict=True):
        hash_, found = _reference_to(subject, end.hub, feed, fields, parent.orphans)
        unknown = ghost_row(engine, end.hub, subject.layout, table.rules.unknown)[end.hub.hash_key]
        parts.append(keys.hash_part(engine, recipe, f"CASE WHEN {found} THEN {hash_} ELSE {unknown} END"))
        if parent.orphans == "quarantine":
            conditions.append(found)
    if table is not parent:  # a satellite sets aside a row that has no key at all
        conditions.append(
            " OR ".join(f"{feed.hashes[recipe, fields]} IS NOT NULL" for fields in mapping.ends)
        )
    parts += map(feed.part, mapping.dependents)
    return _Keyed(keys.hash_key(engine, recipe, parts), " AND ".join(f"({c})" for c in conditions))


def _reference_to(subject: Subject, hub: Hub, feed: Feed, fields: KeyFields, policy: str) -> _Keyed:
    """A hub's hash key, and the condition that the orphan policy lets a row keep it."""
    assert isinstance(subject.table, VaultTable)
    hash_ = feed.hashes[subject.table.rules.recipe, fields]
    conditions = [f"{hash_} IS NOT NULL"]
    if policy != "pass":
        conditions += (f"{feed.value(name).sql} IS NOT NULL" for column in fields for name in column)
    if policy in ("sentinel", "quarantine"):
        stored = subject.other(hub)
        conditions.append(f"{hash_} IN (SELECT {stored.column(hub.hash_key, 'p')} FROM {stored.name} AS p)")
    return _Keyed(hash_, " AND ".join(conditions))


def _unmatched(
    subject: Subject,
    feed: Feed,
    mapping: HubFeed | LinkFeed,
    expected: Mapping[str, Value],
    condition: str,
    stored: str,
    last_of: tuple[Sequence[str], Sequence[str]] | None = None,
) -> tuple[str, dict[str, Value]]:
    """The source rows for which no row of `stored` has the `expected` values, shown by their source key.

    The first expected value is the hash key. `last_of` keeps only the last source row, in an order, of
    those that agree on the first so many values.
    """
    key = {name: feed.value(name) for name in key_fields(mapping)}
    wanted = numbered("w", (subject.compared(name, value).sql for name, value in expected.items()))
    grouping, order = last_of or ((), ())
    ranks = numbered("o", order)
    rows = (
        f"(SELECT {listed(key.values())}, {aliased(wanted | ranks)} FROM {feed.relation} WHERE {condition})"
    )
    if ranks:
        rows = one_per(list(wanted)[: len(grouping)], [f"{rank} DESC NULLS LAST" for rank in ranks], rows)
    held = dict(zip(wanted, (subject.compared(name).sql for name in expected), strict=True))
    equal = ["n.w0 = o.w0", *(f"n.{name} IS NOT DISTINCT FROM o.{name}" for name in list(wanted)[1:])]
    joined = f"LEFT JOIN (SELECT {aliased(held)} FROM {stored}) AS o ON {' AND '.join(equal)}"
    columns = ", ".join(value.sql for value in by_place(key, "n").values())
    return f"(SELECT DISTINCT {columns} FROM {rows} AS n {joined} WHERE o.w0 IS NULL) AS t", by_place(key)


def _place(feed: Feed) -> str:
    """A row's place among the files that are taken one by one, from 0."""
    places = " ".join(f"WHEN {literal(name)} THEN {i}" for i, name in enumerate(feed.deliveries))
    return f"CASE {feed.value(DELIVERY).sql} {places} END" if places else "0"


def _in_last_delivery(feed: Feed) -> str:
    return f"{_place(feed)} = {max(len(feed.deliveries) - 1, 0)}"


def _latest(subject: Subject, satellite: Satellite, load_date: str, condition: str = "TRUE") -> str:
    """Each key's latest stored row, as `t`."""
    key = [subject.compared(name).sql for name in grain(satellite)]
    back = f"rank() {over(key, f'{subject.column(load_date)} DESC')} AS hopcat_back"
    return f"(SELECT t.*, {back} FROM {subject.name} AS t) AS t WHERE hopcat_back = 1 AND {condition}"


def _grain(
    subject: Subject, table: VaultTable, satellite: Satellite, feed: Feed
) -> tuple[dict[str, Value], str]:
    """A source row's values for the satellite's grain, and the condition that the row is loaded."""
    keyed = _keyed(subject, table, satellite.parent, feed, satellite.feed)
    hash_ = keys.hash_part(subject.engine, table.rules.recipe, keyed.hash).value
    values = [hash_, *(feed.value(field.source) for field in satellite.driving_key)]
    return dict(zip(grain(satellite), values, strict=True)), keyed.condition


def _satellite(subject: Subject, table: Satellite, feed: Feed) -> Rule:
    """With `order_by` the source's last event may have come late, so it need not be the latest row."""
    engine = subject.engine
    key, loaded = _grain(subject, table, table, feed)
    expected = key | {field.name: feed.value(field.source) for field in table.attributes if field.tracked}
    order = [_place(feed)] if feed.deliveries else []
    order += (
        engine.sortable(v.sql, v.type)
        for v in for_sql(engine, feed.relation, map(feed.value, table.order_by))
    )
    late = table.order_by and not feed.deliveries
    stored = subject.where("TRUE") if late else _latest(subject, table, table.rules.load_date)
    rows = _unmatched(subject, feed, table.feed, expected, loaded, stored, (list(key), order))
    return Rule(*rows, "different row", f"Keys whose state in {table.feed.source} it does not have", CATCH_UP)


def _status(subject: Subject, table: Status, feed: Feed) -> Iterator[Rule]:
    satellite, source = table.satellite, table.satellite.feed.source
    key, loaded = _grain(subject, table, satellite, feed)
    present = f"{loaded} AND {_in_last_delivery(feed)}"
    is_active = f"{subject.column(table.column)} = {literal(table.active)}"
    active = _latest(subject, satellite, table.rules.load_date, is_active)
    rows = _unmatched(subject, feed, satellite.feed, key, present, active)
    yield Rule(*rows, "wrong status", f"Keys that are in {source}, but not {table.active}", CATCH_UP)
    real = not_ghost(subject, satellite.parent, subject.column(satellite.parent.hash_key))
    stored = {name: subject.compared(name) for name in key}
    delivered = {name: subject.compared(name, value) for name, value in key.items()}
    gone = lacking(stored, f"{active} AND {real}", delivered, f"{feed.relation} WHERE {present}")
    yield Rule(*gone, "wrong status", f"Keys that are {table.active}, but not in {source}", CATCH_UP)


def _reference(subject: Subject, table: Reference, feed_of: Callable[[str], Feed]) -> Iterator[Rule]:
    """The first source that has a key gives its row."""
    stored = {field.name: subject.compared(field.name) for field in table.key + table.attributes}
    selects = []
    for place, mapping in enumerate(table.feeds):
        feed = feed_of(mapping.source)
        values = (
            subject.compared(name, feed.value(field))
            for name, field in zip(stored, mapping.fields, strict=True)
        )
        rows = f"{feed.relation} WHERE {_in_last_delivery(feed) if table.mode == 'replace' else 'TRUE'}"
        selects.append(f"SELECT {listed(values)}, {place} AS place, {_place(feed)} AS delivery FROM {rows}")
    key = numbered("c", (field.name for field in table.key))
    live, expected = f"{one_per(key, ['place', 'delivery DESC'], union(selects))} AS t", by_place(stored)
    missing = lacking(expected, live, stored, subject.where("TRUE"))
    yield Rule(*missing, "missing row", "Rows of its sources that it lacks", CATCH_UP)
    if table.mode == "replace":
        extra = lacking(stored, subject.where("TRUE"), expected, live)
        yield Rule(*extra, "extra row", "Rows that its sources do not have", CATCH_UP)
