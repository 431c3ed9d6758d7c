"""Compares a delivery with the one that a table last took in, by its number of rows and of values."""

from collections.abc import Iterator, Mapping, Sequence

from hopcat_core.models import ModelSet, Table
from hopcat_core.models.kinds.reference import Reference
from hopcat_core.models.kinds.transaction import Transaction
from hopcat_core.models.queries import contract_fields
from hopcat_core.models.vault import VaultTable
from hopcat_core.sources.earlier import name_order
from hopcat_core.warehouse.deliveries.content.loss import Loss, StepBack, count_where, has_value
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.state import Profile


def profiles(
    engine: Engine, models: ModelSet, whole: Feed, feeds: Mapping[Table, Feed]
) -> dict[Table, Profile]:
    """A delivery's profile for each table that goes by counts. Of several files, the last counts."""
    few = whole.contract.limits.min_rows
    watched = {
        table: fields
        for table, feed in feeds.items()
        if feed.count >= few or _mirrors(table, whole) or whole.latest
        if (fields := _watched(models, table, whole)) or _mirrors(table, whole) or whole.latest
    }
    if not watched:
        return {}
    names = list(dict.fromkeys(name for fields in watched.values() for name in fields))
    unsure = [name for name in names if not _is_full(whole, name)]
    rows, found = (whole.count, {}) if names and not unsure else _counted(engine, whole, unsure)
    if not rows and not whole.contract.is_snapshot:  # no news
        return {}
    return {
        table: Profile(rows, {name: found.get(name, rows) for name in fields}, whole.latest)
        for table, fields in watched.items()
    }


def _counted(engine: Engine, feed: Feed, names: Sequence[str]) -> tuple[int, dict[str, int]]:
    """The number of rows, and of values in each of these fields."""
    counts = ", ".join(("count(*)", *(count_where(has_value(feed.value(name))) for name in names)))
    rows, *filled = engine.first(f"SELECT {counts} FROM {feed.relation} WHERE {feed.in_last_file}") or (0,)
    return rows, dict(zip(names, filled, strict=False))


def shortfall(engine: Engine, feed: Feed, other: Feed) -> Iterator[Loss]:
    """What one delivery lacks, against another."""
    names = [name for name in feed.values if name in other.values]
    now, before = (Profile(*_counted(engine, rows, names)) for rows in (feed, other))
    yield Loss("", before.rows - now.rows, before.rows)
    yield from _emptied("", before, now)


def _watched(models: ModelSet, table: Table, whole: Feed) -> list[str]:
    """The fields that the table reads, that could be emptied, and that `by_key` does not compare."""
    contract = whole.contract
    own = [source for source in table.sources if models.contracts[source].key == contract.key]
    if table.queries:
        names = contract_fields(models, table, own[0])
    elif isinstance(table, Reference):
        names = [name for feed in table.feeds if feed.source in own for name in feed.fields]
        names = names if len(table.feeds) > 1 else []
    else:
        assert isinstance(table, VaultTable)
        names = [name for source, key in table.hub_keys if source in own for column in key for name in column]
        names += [field.source for field in table.attributes] if isinstance(table, Transaction) else []
    columns = filter(None, map(contract.layout.column, names))
    return [
        column.name
        for column in columns
        if column.name in whole.values
        and (
            column.nullable is not False or (column.type.kind == "text" and not _is_full(whole, column.name))
        )
    ]


def _is_full(feed: Feed, name: str) -> bool:
    """Whether the feed's key proves that a field has its values. The next delivery may have none."""
    return feed.unique == {name} or (name in feed.unique and feed.values[name].type.kind != "text")


def _mirrors(table: Table, whole: Feed) -> bool:
    """Whether the table loses the rows that the source no longer has, and `by_key` does not count them."""
    if not whole.contract.is_snapshot:
        return False
    if isinstance(table, Reference):
        return table.mirrors and len(table.feeds) > 1
    return table.mirrors


def losses(table: Table, whole: Feed, before: Profile, now: Profile) -> Iterator[Loss]:
    if now.file and name_order(now.file) < name_order(before.file):
        yield StepBack(table.name, 0, 0, file=now.file, loaded=before.file)
    if _mirrors(table, whole) and (now.rows or not getattr(table, "allow_empty", False)):
        yield Loss(table.name, before.rows - now.rows, before.rows)
    yield from _emptied(table.name, before, now)


def _emptied(table: str, before: Profile, now: Profile) -> Iterator[Loss]:
    for name, filled in now.filled.items():
        if had := before.filled.get(name):
            expected = had * min(now.rows, before.rows) // before.rows
            yield Loss(table, expected - filled, expected, name)
