"""How hubs and links are written: the keys that are new, and the ghost rows."""

from collections.abc import Sequence
from typing import NamedTuple

from hopcat_core.base.layout import Layout
from hopcat_core.models.kinds.hub import Hub
from hopcat_core.models.kinds.link import Link
from hopcat_core.models.vault import Ghost
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.apply.working import Working
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.sql import keys
from hopcat_core.warehouse.sql.clauses import aliased, one_per, union


class Arrivals(NamedTuple):
    """The keys that one source delivers."""

    values: dict[str, str]
    """The key's columns, `hk` and `rs` (the record source)."""
    rows: str
    """To follow a FROM."""
    total: int
    unique: bool


def append_new_keys(load: Load[Hub | Link], key: Working, arrivals: Sequence[Arrivals]) -> None:
    table, engine, rules = load.table, load.engine, load.table.rules
    selects = []
    for place, source in enumerate(arrivals):
        distinct = "" if source.unique else "DISTINCT "
        selects.append(f"SELECT {distinct}{aliased(source.values)}, {place} AS place FROM {source.rows}")
    arriving = union(selects)
    hash_key = load.column(table.hash_key, "t")
    constants = {rules.load_date: engine.literal(load.load_date), rules.inferred_flag: engine.false}
    row = key.row() | {table.hash_key: "hk", rules.record_source: "rs"}

    def select(rows: str) -> str:
        if len(arrivals) > 1 or not arrivals[0].unique:
            hash_ = engine.sortable("hk", load.stored(table.hash_key).type)
            rows = one_per([hash_], ["place", engine.bytewise("rs"), *key.grouping()], rows)
        return load.select(row | constants, f"FROM {rows} AS n")

    if load.is_earlier and (latest := load.extent[1]) and latest > load.load_date:
        _date_back(load, arriving)
    if not load.empty:
        total = sum(source.total for source in arrivals)
        known = load.among(table.hash_key, f"SELECT hk FROM {arriving} AS a", total)
        arriving = f"""(SELECT a.* FROM {arriving} AS a
            LEFT JOIN {known} AS t ON {hash_key} = a.hk WHERE {hash_key} IS NULL)"""
    new = select(arriving)
    load.refuse_if_late(new)

    ghosts = []
    for ghost in (rules.unknown, rules.invalid):
        if ghost.always and load.options.ghost_rows and not load.state.facts:
            row = ghost_row(engine, table, load.layout, ghost)
            there = f"SELECT 1 FROM {load.name} AS t WHERE {hash_key} = {row[table.hash_key]}"
            if load.empty or not engine.first(there):
                ghosts.append(load.select(row | constants))
    load.append(new, *ghosts)


def _date_back(load: Load[Hub | Link], arriving: str) -> None:
    """A key that a later delivery brought was there at this one's moment already."""
    table, engine = load.table, load.engine
    dated, hash_key = load.column(table.rules.load_date, "t"), load.column(table.hash_key, "t")
    keys, count = engine.scratch(
        f"""SELECT {hash_key} AS hk FROM {load.name} AS t
        WHERE {dated} > {engine.literal(load.load_date)} AND {hash_key} IN (SELECT hk FROM {arriving} AS a)"""
    )
    if count:
        moment = {load.stored(table.rules.load_date).name: engine.literal(load.load_date)}
        load.writer.update(load.site, moment, keys, load.stored(table.hash_key).name)
        load.counts.changed += count


def ghost_row(engine: Engine, table: Hub | Link, layout: Layout, ghost: Ghost) -> dict[str, str]:
    recipe = table.rules.recipe
    row = {table.rules.record_source: engine.literal(ghost.record_source)}
    if isinstance(table, Hub):
        for field in table.key:
            if ghost.key and (column := layout.column(field.name)) and column.type.kind == "text":
                row[field.name] = engine.literal(ghost.key)
        return row | {table.hash_key: keys.ghost_hub_hash(engine, recipe, ghost, len(table.key))}
    ends = {end.column: keys.ghost_hub_hash(engine, recipe, ghost, len(end.hub.key)) for end in table.ends}
    parts = [keys.hash_part(engine, recipe, hash_) for hash_ in ends.values()]
    return row | ends | {table.hash_key: keys.ghost_hash(engine, recipe, ghost.link_hash, parts)}
