"""Stops a hub from taking a key a second time because its field has become text.

The number 1.50 was hashed as 1.5, and 00007 as 7. As text they would be new keys, and the old ones deleted.
"""

from collections.abc import Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.vault import KeyFields
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.options import update_command
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import as_text

_NUMBER = """regexp_replace(
    CASE WHEN {0} LIKE '%.%' THEN regexp_replace({0}, '[.]?0*$', '') ELSE {0} END, '^[+]?0*', '')"""
_PLAIN = {
    "number": _NUMBER,
    "Integer": _NUMBER,
    "timestamp": "regexp_replace(replace({0}, 'T', ' '), '[0:. ]*$', '')",
    "boolean": "lower({0})",
    "uuid": "lower({0})",
}
"""For each sort of value: what is left of a text without the differences that the sort did not keep."""


def refuse_respelled_keys(load: Load[Hub], feeds: Sequence[tuple[Feed, KeyFields]]) -> None:
    sorts, load.state.became_text = load.state.became_text, {}
    if load.empty or not sorts or load.is_adopted:
        return
    for feed, key in feeds:
        before = [sorts.get(f"{feed.record.name}.{column[0]}".casefold(), "") for column in key]
        if any(before) and (found := _twins(load, feed, key, [_PLAIN.get(sort, "{0}") for sort in before])):
            adopt = update_command(load.models, "--adopt", load.table.id, given=load.options)
            raise LoadError(
                f"The key of {feed.record.name} has become text, and ({found[0]}) would count as a new key, "
                f"though the hub has ({found[1]}) from before. Restore the type, or point the contract at a "
                f"view that spells the key as it was hashed. If they are different keys, run {adopt}."
            )


def _twins(load: Load[Hub], feed: Feed, key: KeyFields, forms: Sequence[str]) -> tuple[str, ...] | None:
    """A key that is new, and one that is no longer delivered, which differ only in their spelling."""
    engine, hub = load.engine, load.table
    hashes = feed.hashes[hub.rules.recipe, key], load.column(hub.hash_key)
    delivered = feed.stored_key(engine, hub.rules.recipe, key)
    stored = [load.read_column(hub, column.name) for column in hub.key]
    sides = []
    for hash_, values, rows in zip(hashes, (delivered, stored), (feed.relation, load.name), strict=True):
        texts = [engine.bytewise(as_text(engine, value)) for value in values]
        columns = numbered("k", map(str.format, forms, texts))
        columns |= {"hk": hash_, "shown": " || ', ' || ".join(texts)}
        sides.append(engine.scratch(f"SELECT {aliased(columns)} FROM {rows}")[0])
    new, old = sides
    return engine.first(
        f"""SELECT n.shown, o.shown FROM {new} AS n
        JOIN {old} AS o ON {" AND ".join(f"n.{k} = o.{k}" for k in numbered("k", forms))}
        WHERE NOT EXISTS (SELECT 1 FROM {old} AS x WHERE x.hk = n.hk)
          AND NOT EXISTS (SELECT 1 FROM {new} AS x WHERE x.hk = o.hk)"""
    )
