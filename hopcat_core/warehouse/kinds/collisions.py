"""Stops a load in which two different keys get one hash key."""

from collections.abc import Sequence
from dataclasses import replace

from hopcat_core.base import personal
from hopcat_core.base.errors import LoadError
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.vault import PREFIX_END, KeyFields, VaultTable
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.deliveries.feed import Feed
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import union
from hopcat_core.warehouse.sql.values import Value, convert


def refuse_key_collisions(load: Load[VaultTable], hub: Hub, feeds: Sequence[tuple[Feed, KeyFields]]) -> None:
    """Raise if two hub keys share a hash key, within these feeds or between them and the hub."""
    engine, recipe = load.engine, load.table.rules.recipe
    for feed, key in feeds if hub.prefixes.used else ():
        _refuse_borrowed_prefix(load, hub, feed, key)
    bare = (feed.parts(engine, recipe, replace(key, prefix="")) for feed, key in feeds)
    if not any(keys.can_collide(recipe, parts) for parts in bare):
        return
    types = [load.read_column(hub, field.name).type for field in hub.key]
    selects = []
    for feed, key in feeds:
        stored = [
            value if value.type.kind == "text" else Value(convert(engine, value, type_)[0], type_)
            for value, type_ in zip(feed.stored_key(engine, recipe, key), types, strict=True)
        ]
        parts = [feed.value(name) for column in key for name in column]
        finer = keys.identity(engine, recipe, parts) if len(parts) > len(stored) else "''"
        selects.append(
            f"SELECT {feed.hashes[recipe, key]} AS hk, {keys.identity(engine, recipe, stored)} AS stored, "
            f"{finer} AS parts FROM {feed.relation}"
        )
    refuse_collisions(load, hub, [field.name for field in hub.key], selects)


def _refuse_borrowed_prefix(load: Load[VaultTable], hub: Hub, feed: Feed, key: KeyFields) -> None:
    """The text `crm:7` from a system without a prefix would be taken for the key 7 of the system `crm`."""
    engine, recipe, first = load.engine, load.table.rules.recipe, feed.part(key.names[0])
    if key.prefix or first.value.type.kind != "text":
        return
    text = keys.normal_text(engine, recipe, first)
    starts = (keys.cased(recipe, prefix + PREFIX_END) for prefix in hub.prefixes.used)
    borrowed = " OR ".join(f"strpos({text}, {engine.literal(start)}) = 1" for start in starts)
    if engine.first(f"SELECT 1 FROM {feed.relation} WHERE {borrowed}"):
        raise LoadError(
            f"{feed.contract.name}.{key.names[0]} has no key prefix in {hub.name}, and holds a key that "
            f"starts with another system's ({', '.join(hub.prefixes.used)}), so the two would be mixed up. "
            "Mend that key in the source, or start anew with a prefix for each system."
        )


def refuse_collisions(
    load: Load[VaultTable], table: Hub | Link, columns: Sequence[str], selects: Sequence[str]
) -> None:
    """`selects` give `hk`, the identity of the `stored` columns, and that of any finer `parts`."""
    engine = load.engine
    if table is not load.table or not load.empty:
        hash_, *stored = (load.read_column(table, name) for name in (table.hash_key, *columns))
        known = f"""SELECT {hash_.sql}, {keys.identity(engine, load.table.rules.recipe, stored)}, ''
            FROM {load.read(table)[0]} WHERE {hash_.sql} IN (SELECT hk FROM {union(selects)} AS a)"""
        selects = [*selects, known]
    texts = (engine.bytewise("stored"), engine.bytewise("nullif(parts, '')"))
    ends = [f"{end}({text})" for text in texts for end in ("min", "max")]
    found = engine.first(
        f"SELECT {', '.join(ends)} FROM {union(selects)} AS a WHERE hk IS NOT NULL GROUP BY hk "
        f"HAVING {ends[0]} <> {ends[1]} OR {ends[2]} <> {ends[3]}"
    )
    if found:
        one, other = (
            personal.shown(key, *columns) for key in (found[:2] if found[0] != found[1] else found[2:])
        )
        raise LoadError(
            f"The keys ({one}) and ({other}) differ, but get the same hash key in {table.name}, so their "
            "rows would be mixed up. Mend the keys in the source, or rebuild the vault with another recipe."
        )
