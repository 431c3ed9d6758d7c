"""Compares the current state of the Raw Data Vault with the live sources, row for row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from hopcat_core.models.kinds.effectivity import Effectivity
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.kinds.transaction import Transaction
from hopcat_core.models.vault import HubFeed, KeyFields, LinkFeed, OrphanPolicy, VaultTable, key_fields
from hopcat_core.verify.hashes import not_ghost
from hopcat_core.verify.subject import Rule, Subject, by_place, lacking, listed
from hopcat_core.warehouse.deliveries import operations
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.kinds.effectivity import has_key, relationship
from hopcat_core.warehouse.kinds.new_keys import ghost_row
from hopcat_core.warehouse.kinds.payload import order_spans_loads
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, numbered, one_per, over, union
from hopcat_core.warehouse.sql.values import Value, for_sql


class _Keyed(NamedTuple):
    """The rows of a source that a table takes, with their hash key."""

    hash: Value
    rows: str
    """To follow a FROM. It ends in a condition."""


def rules(subject: Subject, table: VaultTable, feed_of: Callable[[str], Feed]) -> Iterator[Rule]:
    match table:
        case Transaction():
            yield from _transactions(subject, table, feed_of(table.feeds[0].source))
        case Hub() | Link():
            for mapping in table.feeds:
                feed = feed_of(mapping.source)
                policy = table.orphans if isinstance(table, Link) else "pass"
                keyed = _keyed(subject, table, table, feed, mapping, policy)
                hash_ = {table.hash_key: keyed.hash}
                rows = _unmatched(
                    subject, feed, mapping, hash_, keyed.rows, subject.where(subject.engine.true)
                )
                yield Rule(*rows, "missing row", f"Keys of {mapping.source} that it lacks", subject.catch_up)
        case Effectivity():
            yield from _effectivity(subject, table, feed_of(table.feed.source))
        case Satellite():
            feed = feed_of(table.feed.source)
            tracked = {field.name: feed.value(field.source) for field in table.attributes if field.tracked}
            yield _latest_state(subject, table, feed, tracked, order_spans_loads(table, feed.contract))
        case Status() if not feed_of(table.satellite.feed.source).deletes:
            yield from _status(subject, table, feed_of(table.satellite.feed.source))
        case Reference():
            yield from _reference(subject, table, feed_of)


def _keyed(
    subject: Subject,
    table: VaultTable,
    parent: Hub | Link,
    feed: Feed,
    mapping: HubFeed | LinkFeed,
    policy: OrphanPolicy,
) -> _Keyed:
    """The key that `table` gives the source's rows in `parent`, which may be that table itself."""
    engine, recipe = subject.engine, table.rules.recipe
    joins: list[str] = []

    def is_kept(hub: Hub, fields: KeyFields) -> str:
        """The condition that the orphan policy lets a row keep its key in that hub."""
        hash_ = feed.hashes[recipe, fields]
        present = [hash_]
        if policy != "pass":
            present += (feed.value(name).sql for column in fields for name in column)
        if policy in ("sentinel", "quarantine"):
            stored, alias = subject.other(hub), f"p{len(joins)}"
            known = f"SELECT DISTINCT {stored.column(hub.hash_key)} AS hk FROM {stored.name} AS t"
            joins.append(f"LEFT JOIN ({known}) AS {alias} ON {alias}.hk = {hash_}")
            present.append(f"{alias}.hk")
        return " AND ".join(f"{value} IS NOT NULL" for value in present)

    if isinstance(parent, Hub):
        assert isinstance(mapping, HubFeed)
        hash_ = feed.hashes[recipe, mapping.key]
        conditions = [is_kept(parent, mapping.key)]
    else:
        assert isinstance(mapping, LinkFeed)
        parts, conditions = [], [engine.true]
        for end, fields in zip(parent.ends, mapping.ends, strict=True):
            kept, own = is_kept(end.hub, fields), feed.hashes[recipe, fields]
            unknown = ghost_row(engine, end.hub, subject.layout, table.rules.unknown)[end.hub.hash_key]
            parts.append(keys.hash_part(engine, recipe, f"CASE WHEN {kept} THEN {own} ELSE {unknown} END"))
            if policy == "quarantine":
                conditions.append(kept)
        if table is not parent:  # a satellite sets aside a row that has no key at all
            keyed = (f"{feed.hashes[recipe, fields]} IS NOT NULL" for fields in mapping.ends)
            conditions.append(f"({' OR '.join(keyed)})")
        hash_ = keys.hash_key(engine, recipe, [*parts, *map(feed.part, mapping.dependents)])
    rows = " ".join((feed.relation, *joins, "WHERE", " AND ".join(conditions)))
    return _Keyed(keys.hash_part(engine, recipe, hash_).value, rows)


def _unmatched(
    subject: Subject,
    feed: Feed,
    mapping: HubFeed | LinkFeed,
    expected: Mapping[str, Value],
    delivered: str,
    stored: str,
    last_of: tuple[Sequence[str], Sequence[str]] | None = None,
    may_be_null: str = "1 = 0",
) -> tuple[str, dict[str, Value]]:
    """The `delivered` rows for which no row of `stored` has the `expected` values, shown by their source key.

    The first expected value is the hash key. `last_of` keeps only the last source row, in an order, of
    those that agree on the first so many values. In a stored row that `may_be_null`, NULL matches any of
    the further values.
    """
    key = {name: feed.value(name) for name in key_fields(mapping)}
    wanted = numbered("w", (subject.compared(name, value).sql for name, value in expected.items()))
    grouping, order = last_of or ((), ())
    ranks = numbered("o", order)
    rows = f"(SELECT {listed(key.values())}, {aliased(wanted | ranks)} FROM {delivered})"
    if ranks:
        rows = one_per(list(wanted)[: len(grouping)], [f"{rank} DESC NULLS LAST" for rank in ranks], rows)
    held = dict(zip(wanted, (subject.compared(name).sql for name in expected), strict=True))
    equal = ["n.w0 = o.w0"]
    for place, name in enumerate(list(wanted)[1:], 1):
        unfilled = f" OR (o.lenient AND o.{name} IS NULL)" if place >= len(grouping) else ""
        equal.append(f"(n.{name} IS NOT DISTINCT FROM o.{name}{unfilled})")
    held["lenient"] = may_be_null
    joined = f"LEFT JOIN (SELECT {aliased(held)} FROM {stored}) AS o ON {' AND '.join(equal)}"
    columns = ", ".join(value.sql for value in by_place(key, "n").values())
    return f"(SELECT DISTINCT {columns} FROM {rows} AS n {joined} WHERE o.w0 IS NULL) AS t", by_place(key)


def _ranked(subject: Subject, satellite: Satellite, load_date: str) -> str:
    """The stored rows as `t`. `hopcat_back` is 1 in each key's latest."""
    key = [subject.compared(name).sql for name in satellite.grain]
    back = f"rank() {over(key, f'{subject.column(load_date)} DESC')} AS hopcat_back"
    return f"(SELECT t.*, {back} FROM {subject.name} AS t) AS t"


def _grain(
    subject: Subject, table: VaultTable, satellite: Satellite, feed: Feed, policy: OrphanPolicy
) -> tuple[dict[str, Value], str]:
    """A source row's values for the satellite's grain, and the rows that are loaded."""
    keyed = _keyed(subject, table, satellite.parent, feed, satellite.feed, policy)
    values = [keyed.hash, *(feed.value(field.source) for field in satellite.driving_key)]
    return dict(zip(satellite.grain, values, strict=True)), keyed.rows


def _latest_state(
    subject: Subject, table: Satellite, feed: Feed, state: dict[str, Value], late: bool
) -> Rule:
    """Where the order holds across loads, the source's last event may be `late`, and not the latest row."""
    engine = subject.engine
    key, loaded = _grain(subject, table, table, feed, table.policy)
    expected, files = key | state, [feed.place] if len(feed.files) > 1 else []
    fields = for_sql(engine, feed.relation, map(feed.value, table.order_by))
    events = [engine.sortable(value.sql, value.type) for value in fields]
    order = events + files if late else files + events
    stored = _ranked(subject, table, table.rules.load_date) + ("" if late else " WHERE hopcat_back = 1")
    unfilled = "hopcat_back > 1"  # an attribute that the model has gained stays NULL in a key's earlier rows
    if subject.gained and subject.takes_parts:
        gained_at = engine.literal(max(subject.gained.values()))
        unfilled = f"({unfilled} OR {subject.column(table.rules.load_date)} < {gained_at})"
    rows = _unmatched(subject, feed, table.feed, expected, loaded, stored, (list(key), order), unfilled)
    return Rule(
        *rows, "different row", f"Keys whose state in {table.feed.source} it does not have", subject.catch_up
    )


def _effectivity(subject: Subject, table: Effectivity, feed: Feed) -> Iterator[Rule]:
    if feed.deletes:  # which of its deletions count depends on what came before
        return
    engine, link_hash, is_snapshot = subject.engine, table.link.hash_key, feed.contract.is_snapshot
    feed = feed.where(has_key(engine, table, feed, table.driving_hub_key))
    if is_snapshot:  # a key that only earlier files have is without a partner by now
        feed = feed.where(feed.in_last_file)
    late = not is_snapshot and order_spans_loads(table, feed.contract)
    yield _latest_state(subject, table, feed, {link_hash: relationship(engine, table, feed)[0]}, late)
    if is_snapshot and not feed.rejected:
        key, loaded = _grain(subject, table, table, feed, "pass")
        delivered = {name: subject.compared(name, value) for name, value in key.items()}
        holds = (
            f"{subject.column(table.rules.load_end_date)} IS NULL AND {subject.column(link_hash)} IS NOT NULL"
        )
        stored = {name: subject.compared(name) for name in key}
        gone = lacking(stored, subject.where(holds), delivered, loaded)
        yield Rule(
            *gone, "extra row", f"Relationships that hold, but not in {table.feed.source}", subject.catch_up
        )


def _transactions(subject: Subject, table: Transaction, feed: Feed) -> Iterator[Rule]:
    """A column that the table gained is NULL in the rows from before."""
    engine, (mapping,) = subject.engine, table.feeds
    key = {field.name: feed.value(field.source) for field in table.dependents}
    kept = [f"{value.sql} IS NOT NULL" for value in key.values()]
    if deletes := operations.deletes(engine, feed):
        kept.append(f"NOT ({deletes})")
    keyed = _keyed(subject, table, table, feed.where(" AND ".join(kept)), mapping, table.orphans)
    stored = subject.where(engine.true)
    rows = _unmatched(subject, feed, mapping, key, keyed.rows, stored)
    yield Rule(*rows, "missing row", f"Transactions of {mapping.source} that it lacks", subject.catch_up)
    expected = key | {field.name: feed.value(field.source) for field in table.attributes}
    if table.orphans != "sentinel":
        expected[table.hash_key] = keyed.hash
    since = engine.literal(max(subject.gained.values(), default=datetime.min))
    is_older = f"{subject.column(table.rules.load_date)} < {since}"
    rows = _unmatched(subject, feed, mapping, expected, keyed.rows, stored, (list(key), ()), is_older)
    allowed = table.corrections == "quarantine"
    advice = "The table keeps the values that came first." if allowed else subject.catch_up
    yield Rule(
        *rows, "different row", f"Transactions that it lacks as {mapping.source} has them", advice, allowed
    )


def _status(subject: Subject, table: Status, feed: Feed) -> Iterator[Rule]:
    satellite, source = table.satellite, table.satellite.feed.source
    key, loaded = _grain(subject, table, satellite, feed, satellite.policy)
    present = f"{loaded} AND {feed.in_last_file}"
    is_active = f"{subject.column(table.column)} = {subject.engine.literal(table.active)}"
    active = f"{_ranked(subject, satellite, table.rules.load_date)} WHERE hopcat_back = 1 AND {is_active}"
    rows = _unmatched(subject, feed, satellite.feed, key, present, active)
    yield Rule(*rows, "wrong status", f"Keys that are in {source}, but not {table.active}", subject.catch_up)
    if feed.rejected:
        subject.notes.append(
            f"Its {table.active} keys are not looked for in {source}, which has rejected rows."
        )
        return
    real = not_ghost(subject, satellite.parent, subject.column(satellite.parent.hash_key))
    gone, stored = f"{active} AND {real}", {name: subject.compared(name) for name in key}
    policies: tuple[OrphanPolicy, ...] = (satellite.policy, "pass")  # an orphan is still in its source
    for policy in dict.fromkeys(policies):
        key, loaded = _grain(subject, table, satellite, feed, policy)
        delivered = {name: subject.compared(name, value) for name, value in key.items()}
        gone, stored = lacking(stored, gone, delivered, f"{loaded} AND {feed.in_last_file}")
    problem = f"Keys that are {table.active}, but not in {source}"
    yield Rule(gone, stored, "wrong status", problem, subject.catch_up)


def _reference(subject: Subject, table: Reference, feed_of: Callable[[str], Feed]) -> Iterator[Rule]:
    """The first source that has a key gives its row."""
    stored = {field.name: subject.compared(field.name) for field in table.key + table.attributes}
    label, selects = table.rules.record_source, []
    for place, mapping in enumerate(table.feeds):
        feed = feed_of(mapping.source)
        values = (
            subject.compared(name, feed.value(field))
            for name, field in zip(stored, mapping.fields, strict=True)
        )
        keyed = " OR ".join(
            f"{feed.value(name).sql} IS NOT NULL" for name in mapping.fields[: len(table.key)]
        )
        rows = f"{feed.relation} WHERE ({keyed})"  # a row without a key is quarantined
        if table.mode == "replace":
            rows += f" AND {feed.in_last_file}"
        origin = {
            "place": str(place),
            "delivery": feed.place,
            "rs": subject.compared(label, feed.record_source(subject.engine)).sql,
        }
        selects.append(f"SELECT {listed(values)}, {aliased(origin)} FROM {rows}")
    key = numbered("c", (field.name for field in table.key))
    live, expected = f"{one_per(key, ['place', 'delivery DESC'], union(selects))} AS t", by_place(stored)
    taken = live
    if table.mode == "merge" and len(table.feeds) > 1:  # an earlier source may have given the key before
        same = (
            subject.engine.match(f"o.{column}", f"t.{column}", value.type)
            for column, value in zip(key, stored.values(), strict=False)
        )
        held = (
            f"SELECT {listed(stored.values())}, {subject.compared(label).sql} AS rs FROM {subject.name} AS t"
        )
        others = f"SELECT 1 FROM ({held}) AS o WHERE {' AND '.join(same)} AND o.rs <> t.rs AND t.place > 0"
        taken += f" WHERE NOT EXISTS ({others})"
    missing = lacking(expected, taken, stored, subject.where(subject.engine.true))
    yield Rule(*missing, "missing row", "Rows of its sources that it lacks", subject.catch_up)
    if table.mode == "replace":
        extra = lacking(stored, subject.where(subject.engine.true), expected, live)
        yield Rule(*extra, "extra row", "Rows that its sources do not have", subject.catch_up)
