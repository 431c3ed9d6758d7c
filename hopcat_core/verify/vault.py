"""What holds in any Raw Data Vault table."""

from collections.abc import Iterator, Sequence

from hopcat_core.base.layout import by_name
from hopcat_core.models import ModelSet
from hopcat_core.models.kinds.effectivity import Effectivity
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.kinds.satellite import Satellite
from hopcat_core.models.kinds.status import Status
from hopcat_core.models.kinds.transaction import Transaction
from hopcat_core.models.vault import HubFeed, LinkFeed, VaultTable
from hopcat_core.verify.hashes import hash_rules, not_ghost
from hopcat_core.verify.subject import Rule, Subject, no_nulls, not_in_future, unique, with_neighbour
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.kinds.payload import order_spans_loads
from hopcat_core.warehouse.sql.clauses import over

_UUID = "-".join("_" * length for length in (8, 4, 4, 4, 12))


def rules(subject: Subject, table: VaultTable) -> Iterator[Rule]:
    yield not_in_future(subject, table.rules.load_date)
    match table:
        case Hub():
            yield from _keys(subject, table, [table.hash_key])
            yield from _split_keys(subject, table)
        case Link():
            yield from _keys(subject, table, [table.hash_key, *(end.column for end in table.ends)])
            for i, end in enumerate(table.ends):
                feeds = [HubFeed(feed.source, feed.ends[i]) for feed in table.feeds]
                yield from _orphans(subject, table, end.column, end.hub, feeds, table.orphans != "pass")
            if isinstance(table, Transaction):
                advice = "Keep the right row of each transaction, and delete the others."
                real = not_ghost(subject, table, subject.column(table.hash_key))
                yield unique(subject, (field.name for field in table.dependents), advice, real)
        case Effectivity():
            yield from _history(subject, table, table)
            yield from _end_dates(subject, table)
            yield from _relationships(subject, table)
        case Satellite():
            yield from _history(subject, table, table)
            yield from _end_dates(subject, table)
            yield from _order(subject, table)
        case Status():
            yield from _history(subject, table, table.satellite)
        case Reference():
            yield unique(subject, (field.name for field in table.key), subject.rebuild)


def _keys(subject: Subject, table: Hub | Link, hashes: Sequence[str]) -> Iterator[Rule]:
    yield no_nulls(subject, hashes)
    advice = "Keep the first row of each key, and delete the others."
    yield unique(subject, [table.hash_key], advice, f"{subject.column(table.hash_key)} IS NOT NULL")
    yield from hash_rules(subject, table)


def _split_keys(subject: Subject, hub: Hub) -> Iterator[Rule]:
    """One thing under two hash keys: a UUID in both cases, or spellings that MySQL takes for one key.

    A MySQL column may tell them apart, so there it counts only if the satellites describe some and not all.
    """
    engine, key = subject.engine, subject.values(field.name for field in hub.key)
    if not (texts := [value.sql for value in key.values() if value.type.kind == "text"]):
        return
    folded = [f"lower(rtrim({value.sql}))" if value.sql in texts else value.sql for value in key.values()]
    spelling = engine.bytewise(engine.concat_with("','", texts))
    first, last = (f"{end}({spelling}) {over(folded)}" for end in ("min", "max"))
    suspect = " OR ".join(f"{text} LIKE '{_UUID}'" for text in texts)
    rows = subject.where(suspect)
    if keys := _described_from_mysql(subject, hub):
        described = "CASE WHEN d.hk IS NULL THEN 0 ELSE 1 END"
        suspect += f" OR ({described} = 0 AND max({described}) {over(folded)} = 1)"
        rows = f"{subject.name} AS t LEFT JOIN ({keys}) AS d ON d.hk = {subject.column(hub.hash_key)}"
    split = f"{first} <> {last} AND ({suspect})"
    yield Rule(
        f"(SELECT t.*, {split} AS hopcat_split FROM {rows}) AS t WHERE hopcat_split",
        key,
        "split key",
        "Keys that differ from another only in case or trailing spaces, and are the same thing",
        "The thing's links and history are divided between them. Move those rows to the hash key that "
        "the source has now, or drop the hub with its links and satellites and load them anew.",
    )


def _described_from_mysql(subject: Subject, hub: Hub) -> str:
    """For a hub with a MySQL source: a query for the hash keys, `hk`, that some satellite describes."""
    models = subject.models
    tables = (models.contracts[source].table for source in hub.sources)
    if not any(table.connection and models.project.dialect(table.connection) == "mysql" for table in tables):
        return ""
    satellites = [
        subject.other(table)
        for table in models.tables
        if isinstance(table, Satellite) and table.parent.id == hub.id
        and subject.engine.stored(table.target.schema, table.physical)
    ]  # fmt: skip
    return " UNION ".join(
        f"SELECT DISTINCT {satellite.column(hub.hash_key)} AS hk FROM {satellite.name} AS t"
        for satellite in satellites
    )


def _history(subject: Subject, table: Satellite | Status, satellite: Satellite) -> Iterator[Rule]:
    parent, load_date = satellite.parent, table.rules.load_date
    yield no_nulls(subject, [parent.hash_key, load_date])
    yield unique(
        subject,
        [*satellite.grain, load_date],
        "The key then has no single latest row. Keep the right one of them, and delete the others.",
        f"{subject.column(parent.hash_key)} IS NOT NULL",
    )
    guarded = isinstance(parent, Hub) and satellite.orphans != "pass"
    yield from _orphans(subject, table, parent.hash_key, parent, [satellite.feed], guarded)


def _relationships(subject: Subject, table: Effectivity) -> Iterator[Rule]:
    """Each row that has a partner is a row of the link, unless an orphan policy kept that out."""
    link, hash_ = subject.other(table.link), table.link.hash_key
    own = {end: table.parent.hash_key if end is table.driver else end.column for end in table.link.ends}
    pairs = ((hash_, hash_), *((end.column, column) for end, column in own.items()))
    same = " AND ".join(f"{link.column(theirs, 'p')} = {subject.column(ours)}" for theirs, ours in pairs)
    conditions = [
        f"{subject.column(hash_)} IS NOT NULL",
        f"NOT EXISTS (SELECT 1 FROM {link.name} AS p WHERE {same})",
    ]
    for end, column in own.items():
        hub = subject.other(end.hub)
        conditions.append(
            f"""EXISTS (SELECT 1 FROM {hub.name} AS p
            WHERE {hub.column(end.hub.hash_key, "p")} = {subject.column(column)}
              AND {hub.column(end.hub.rules.load_date, "p")} <= {subject.column(table.rules.load_date)})"""
        )
    orphan = Rule(
        subject.where(" AND ".join(conditions)),
        subject.values([hash_, *own.values()]),
        "orphan",
        f"Rows whose relationship is not in {table.link.name}, though its hubs had the keys",
        f"Run {subject.update}. If no source has it any more, restore it in {table.link.name}.",
    )
    if _has_quarantined(subject.engine, table.link):
        advice = f"Look for them among the link's rows in {table.link.rules.quarantine_table}."
        orphan = orphan._replace(advice=advice, allowed=True)
    yield orphan


def _has_quarantined(engine: Engine, link: Link) -> bool:
    """Whether the link has set rows aside, under today's orphan policy or an earlier one."""
    place = link.target.schema, link.rules.quarantine_table
    rows = f"SELECT 1 FROM {engine.table(*place)} WHERE child_table = {engine.literal(link.name)}"
    return bool(engine.stored(*place) and engine.first(rows))


def _orphans(
    subject: Subject,
    table: VaultTable,
    column: str,
    parent: Hub | Link,
    feeds: Sequence[HubFeed | LinkFeed],
    guarded: bool,
) -> Iterator[Rule]:
    """Rows whose parent lacks their key. `guarded` says that an orphan policy keeps such rows out.

    Under `pass` a key may come before its parent has it. It cannot if the parent reads the same fields of
    the same source, so only the rows of such `feeds` are damage.
    """
    stored, hash_ = subject.other(parent), subject.column(column)
    known = f"SELECT 1 FROM {stored.name} AS p WHERE {stored.column(parent.hash_key, 'p')} = {hash_}"
    orphaned = f"{hash_} IS NOT NULL AND NOT EXISTS ({known})"
    orphan = Rule(
        subject.where(orphaned),
        subject.values([column]),
        "orphan",
        f"Rows whose {column} is not in {parent.name}",
        f"Run {subject.update}. If no source has those keys any more, restore them in {parent.name}.",
    )
    whole = subject.models.table(parent.id) if subject.models.model_of(parent) else parent
    read = {_spelled(subject.models, feed) for feed in getattr(whole, "feeds", ()) if whole.managed}
    early = [feed.source for feed in feeds if _spelled(subject.models, feed) not in read]
    if guarded or not early:
        yield orphan
        return
    labels = {feed.source: _record_source(subject.models, feed.source) for feed in feeds}
    certain = set(labels.values()) - {labels[source] for source in early}
    if certain and all(labels.values()) and subject.has(table.rules.record_source):
        listed = ", ".join(map(subject.engine.literal, sorted(certain)))
        theirs = f"{subject.column(table.rules.record_source)} IN ({listed})"
        yield orphan._replace(rows=f"{orphan.rows} AND {theirs}")
        orphan = orphan._replace(rows=f"{orphan.rows} AND NOT {theirs}")
    yield orphan._replace(advice="The orphan policy allows that.", allowed=True)


def _spelled(models: ModelSet, feed: HubFeed | LinkFeed) -> tuple[str, str]:
    """Equal for two feeds that read the same fields of the same contract."""
    fields = feed.key if isinstance(feed, HubFeed) else (feed.ends, feed.dependents)
    return models.contracts[feed.source].key, repr(fields).casefold()


def _record_source(models: ModelSet, source: str) -> str:
    """What that source's rows are labelled with; empty if it varies."""
    contract = models.contracts[source]
    return "" if contract.indicator_field else contract.indicator or contract.name


def _end_dates(subject: Subject, table: Satellite) -> Iterator[Rule]:
    start, end = table.rules.load_date, table.rules.load_end_date
    if end and subject.has(end):
        rows = with_neighbour(subject, table.grain, start, hopcat_next=f"lead({subject.column(start)})")
        yield Rule(
            f"{rows} WHERE {subject.column(end)} IS DISTINCT FROM hopcat_next",
            subject.values([*table.grain, start, end]),
            "gap or overlap",
            f"Rows whose {end} is not the {start} of their key's next row",
            f"Set it to that {start}, and to NULL in each key's latest row.",
        )


def _order(subject: Subject, table: Satellite) -> Iterator[Rule]:
    """Where `order_by` is stored and holds across loads, a key's rows are in that order.

    A snapshot may correct a date to an earlier one, so there only a row that was stored before counts.
    """
    contract = subject.models.contracts[table.feed.source]
    stored = [(field.source, field.name) for field in table.attributes if subject.has(field.name)]
    names = [name for field in table.order_by if (name := by_name(field, stored))]
    if len(names) < len(table.order_by) or not order_spans_loads(table, contract):
        return
    in_time = over(map(subject.column, table.grain), dated := subject.column(table.rules.load_date))
    order = (subject.engine.sortable(value.sql, value.type) for value in subject.values(names).values())
    steps = (f"WHEN {now} <> lag({now}) {in_time} THEN {now} < lag({now}) {in_time}" for now in order)
    early = f"CASE {' '.join(steps)} END"
    if contract.is_snapshot:
        row = map(subject.column, (*table.grain, *(name for _, name in stored)))
        early += f" AND row_number() {over(row, dated)} > 1"
    yield Rule(
        f"(SELECT t.*, {early} AS hopcat_early FROM {subject.name} AS t) AS t WHERE hopcat_early",
        subject.values([*table.grain, *names]),
        "out of order",
        f"Rows that were stored after one with a later {', '.join(names)}",
        "The key's latest row may not be its latest state. Delete these keys' rows, and deliver all their "
        "events again.",
    )
