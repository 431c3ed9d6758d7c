"""What hubs and links share: new keys, ghost rows and the search for colliding keys."""

from collections.abc import Mapping, Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.base.layout import Layout
from hopcat_core.base.sql import literal, quote
from hopcat_core.models.vault import Ghost, Hub, KeyFields, Link, VaultTable
from hopcat_core.warehouse import keys
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.feed import Feed
from hopcat_core.warehouse.load import Load, one_per
from hopcat_core.warehouse.values import Value, convert


def append_new_keys(
    load: Load[Hub | Link],
    selects: Sequence[str],
    *,
    count: int,
    unique: bool,
    columns: Mapping[str, str],
    constants: Mapping[str, str] = {},
) -> None:
    """`selects` give hk, rs, place, and the working names in `columns`."""
    table, engine, rules = load.table, load.engine, load.table.rules
    arriving = "(" + "\nUNION ALL\n".join(selects) + ")"
    if not load.empty:
        known = load.among(table.hash_key, f"SELECT hk FROM {arriving} AS a", count)
        hash_ = load.column(table.hash_key, "t")
        arriving = f"(SELECT a.* FROM {arriving} AS a\nLEFT JOIN {known} AS t ON {hash_} = a.hk WHERE {hash_} IS NULL)"
    if not unique:

        def plainly(name: str, alias: str) -> str:
            return engine.bytewise(alias) if load.stored(name).type.kind == "text" else alias

        order = ["place", plainly(rules.record_source, "rs"), *(plainly(*each) for each in columns.items())]
        arriving = one_per([plainly(table.hash_key, "hk")], order, f"{arriving} AS a")
    dated = {rules.load_date: literal(load.load_date), **constants}
    new = load.select(
        {table.hash_key: "hk", rules.record_source: "rs", **columns, **dated}, f"FROM {arriving} AS n"
    )
    load.refuse_if_late(new)

    ghosts = [
        each
        for each in (rules.unknown, rules.invalid)
        if each.always and load.ghost_rows and not load.state.facts
    ]
    rows = [ghost_row(engine, table, load.layout, each) for each in ghosts]
    there = f"SELECT 1 FROM {load.name} WHERE {load.column(table.hash_key)} = "
    missing = [row for row in rows if load.empty or not engine.first(there + row[table.hash_key])]
    load.append(new, *(load.select(row | dated) for row in missing))


def ghost_row(engine: Engine, table: Hub | Link, layout: Layout, ghost: Ghost) -> dict[str, str]:
    rules, recipe = table.rules, table.rules.recipe
    row = {rules.record_source: literal(ghost.record_source)}
    if isinstance(table, Hub):
        texts = [
            f.name for f in table.key if (column := layout.column(f.name)) and column.type.kind == "text"
        ]
        row |= dict.fromkeys(texts if ghost.key else (), literal(ghost.key))
        return row | {table.hash_key: keys.ghost_hub_hash(engine, recipe, ghost, len(table.key))}
    ends = {end.column: keys.ghost_hub_hash(engine, recipe, ghost, len(end.hub.key)) for end in table.ends}
    parts = [keys.hash_part(engine, recipe, each) for each in ends.values()]
    return row | ends | {table.hash_key: keys.ghost_hash(engine, recipe, ghost.link_hash, parts)}


def refuse_key_collisions(load: Load[VaultTable], hub: Hub, feeds: Sequence[tuple[Feed, KeyFields]]) -> None:
    """Stop if two keys of these feeds, or one of theirs and one in the hub, differ but hash alike."""
    engine, recipe = load.engine, load.table.rules.recipe
    if not any(keys.can_collide(recipe, feed.parts(engine, recipe, key)) for feed, key in feeds):
        return
    layout = load.layout if hub is load.table else load.read(hub)[1]
    selects = []
    for feed, key in feeds:
        stored = [
            Value(convert(engine, value, column.type)[0], column.type) if value.type.kind != "text" else value
            for field, value in zip(hub.key, feed.stored_key(engine, recipe, key), strict=True)
            if (column := layout.column(field.name))
        ]
        composite = any(len(column) > 1 for column in key)
        parts = (
            keys.identity(engine, recipe, [feed.value(n) for column in key for n in column])
            if composite
            else "''"
        )
        selects.append(
            f"SELECT {feed.hashes[recipe, key]} AS hk, {keys.identity(engine, recipe, stored)} AS stored, "
            f"{parts} AS parts FROM {feed.relation}"
        )
    refuse_collisions(load, hub, [field.name for field in hub.key], selects)


def refuse_collisions(
    load: Load[VaultTable], table: Hub | Link, columns: Sequence[str], selects: Sequence[str]
) -> None:
    """`selects` give hk, the identity of the stored `columns`, and that of any finer parts."""
    engine = load.engine
    keyed = "\nUNION ALL\n".join(selects)
    if table is not load.table or not load.empty:
        name, layout = (load.name, load.layout) if table is load.table else load.read(table)
        hash_, *stored = (
            Value(quote(c.name), c.type) for n in (table.hash_key, *columns) if (c := layout.column(n))
        )
        keyed += (
            f"\nUNION ALL\nSELECT {hash_.sql}, {keys.identity(engine, load.table.rules.recipe, stored)}, NULL "
            f"FROM {name} WHERE {hash_.sql} IN (SELECT hk FROM ({keyed}) AS a)"
        )
    ends = [f"{end}({engine.bytewise(each)})" for each in ("stored", "parts") for end in ("min", "max")]
    found = engine.first(
        f"SELECT {', '.join(ends)} FROM ({keyed}) AS a WHERE hk IS NOT NULL GROUP BY hk "
        f"HAVING {ends[0]} <> {ends[1]} OR min(nullif(parts, '')) <> max(nullif(parts, ''))"
    )
    if found:
        a, b = found[:2] if found[0] != found[1] else found[2:]
        raise LoadError(
            f"The keys ({a}) and ({b}) differ, but get the same hash key in {table.name}, so their rows would be "
            "mixed up. Mend the keys in the source, or rebuild the vault with a recipe that tells them apart."
        )
