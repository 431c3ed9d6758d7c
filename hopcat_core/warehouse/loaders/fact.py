"""A fact is never doubled, and never loses rows unasked. Bridges load the same way."""

from collections.abc import Sequence
from itertools import compress

from hopcat_core.base.errors import LoadError
from hopcat_core.base.sql import literal, quote
from hopcat_core.models.dimensional import Dimension, Fact, Role
from hopcat_core.warehouse.load import Counts, Load
from hopcat_core.warehouse.loaders.dimension import unknown_key
from hopcat_core.warehouse.loaders.roles import members, role_key
from hopcat_core.warehouse.meaning import GRAIN
from hopcat_core.warehouse.working import aliased, backfill, numbered, over, union


def load(load: Load[Fact]) -> None:
    table = load.table
    rows, count = _rows(load)
    if table.grain and table.mode != "append":
        if table.mode == "merge":
            rows, count = load.engine.scratch(f"SELECT DISTINCT {load.columns} FROM {rows}")
        grain = {name: load.column(name) for name in table.grain}
        load.refuse_conflicts(rows, list(grain.values()), grain, "Mend the query, or extend the grain.")
    if load.empty:
        load.append(f"SELECT {load.columns} FROM {rows}")
    elif table.mode == "replace":
        _replace(load, rows, count)
    elif table.mode == "merge":
        _merge(load, rows)
    else:
        _append(load, rows)
    load.state.replaced = table.mode == "replace"
    if load.counts != Counts():
        load.state.changed_at = load.load_date


def _rows(load: Load[Fact]) -> tuple[str, int]:
    """What the query gives, in the table's columns."""
    table, engine = load.table, load.engine
    needed = [name for each in table.columns for name in (each.fields if isinstance(each, Role) else [each])]
    relation, source = load.query(table.query, filter(None, (*needed, table.as_of)))
    row, joins, missed = {}, [], dict[Role, str]()
    for i, each in enumerate(table.columns):
        if isinstance(each, Role):
            key = role_key(load, each, f"d{i}", relation, source)
            row[each.column] = load.put(each.column, key.value)
            joins.append(key.join)
            missed |= {each: key.missed} if key.missed else {}
        else:
            row[each] = load.put(each, source[each])
    relation = "\n".join(filter(None, (relation, *joins)))
    load.check(relation)
    flags = numbered("hopcat_missed_", missed.values())
    rows, count = engine.scratch(load.select(row, f"FROM {relation}", also=flags))
    for role, flag in zip(missed, flags, strict=True):
        if misses := engine.count(f"{rows} WHERE {flag}"):
            name = role.dimension.name
            load.notes.append(f"Rows whose member {name} lacks, for {role.column}: {misses}.")
    return rows, count


def _replace(load: Load[Fact], rows: str, count: int) -> None:
    differences = load.differences(rows, count)
    load.refuse_if_late(any(differences))
    if differences[1] and not load.state.replaced:
        suffix = f"_backup_{load.load_date:%Y%m%d%H%M%S}"
        backup = load.engine.table(load.table.target.schema, load.table.physical[:40] + suffix)
        load.engine.execute(f"CREATE TABLE {backup} AS SELECT * FROM {load.name}")
        load.notes.append(f"Its earlier rows are kept in {backup}.")
    load.replace(rows, differences)


def _merge(load: Load[Fact], rows: str) -> None:
    engine, columns = load.engine, load.columns
    grain = ", ".join(map(load.column, load.table.grain))
    twice = f"SELECT 1 FROM {load.name} GROUP BY {grain} HAVING count(*) > 1"
    if GRAIN not in load.state.meaning and engine.first(twice):
        raise LoadError(
            f"It holds several rows for one ({', '.join(load.table.grain)}), which a merge would make one. "
            "Extend the grain, or load it once with `mode: replace`, which keeps a backup."
        )
    changed, count = engine.scratch(f"SELECT {columns} FROM {rows} EXCEPT SELECT {columns} FROM {load.name}")
    load.refuse_if_late(bool(count))
    if count:
        keys = f"(SELECT {aliased(numbered('k', map(load.column, load.table.grain)))} FROM {changed})"
        where = load.within(keys, load.table.grain)
        load.replace(changed, (count, engine.count(f"{load.name} AS t WHERE {where}")), where)


def _append(load: Load[Fact], rows: str) -> None:
    """Adds the rows that the table lacks. A row is the same fact whichever version of a member it points
    at. One that was stored before its member was known now points at that member."""
    table, engine, columns = load.table, load.engine, load.columns
    lookups = {
        role.column: role.dimension
        for role in table.roles
        if role.how == "lookup" and isinstance(role.dimension, Dimension)
    }
    names = table.grain or [each.name for each in load.wanted]
    _fill_gained(load, rows, lookups)
    new, stale = _unpaired(load, rows, load.name, names, {})  # first those that point at the same versions
    if any(each.versioned for each in lookups.values()):
        new, stale = _unpaired(load, new, stale, names, lookups)
    lacking, old = new, stale
    unknown = {n: f"{load.column(n)} = {unknown_key(load.stored(n).type)}" for n in lookups}
    flags = {n: f"coalesce({test}, FALSE)" for n, test in unknown.items()}
    patterns = engine.rows(f"SELECT DISTINCT {', '.join(flags.values())} FROM {old} AS o") if flags else []
    for pattern in sorted(filter(any, patterns), key=sum):
        early = " AND ".join(f"{f} = {literal(on)}" for f, on in zip(flags.values(), pattern, strict=True))
        known = [name for name in _as_before(load) if name not in compress(flags, pattern)]
        new, left = _unpaired(load, new, f"(SELECT * FROM {old} AS o WHERE {early})", known, lookups)
        stale = union(
            [f"SELECT {columns} FROM {stale} AS o WHERE NOT ({early})", f"SELECT {columns} FROM {left} AS o"]
        )

    held, kept, lacks = (engine.count(f"{each} AS x") for each in (old, stale, lacking))
    if kept and table.mode is None:
        raise LoadError(
            f"It holds {kept} rows that its query no longer returns (or holds more often), and lacks "
            f"{engine.count(f'{new} AS n')} that it does. Say what should happen, in hopcat.yaml: "
            f"`tables: {{{table.name}: {{mode: append}}}}` keeps those rows, as a snapshot needs; "
            "`mode: replace` makes it equal to its query and keeps a backup; `mode: merge` with a `grain` "
            "updates them."
        )
    if held == kept or len(load.layout.columns) > len(load.wanted):  # rewriting would lose dropped columns
        load.refuse_if_late(f"SELECT 1 FROM {new} AS n")
        load.append(f"SELECT {columns} FROM {new} AS n")
        return
    load.refuse_if_late(True)
    where = f"({' OR '.join(unknown.values())})"
    mended, _ = engine.scratch(
        f"""(SELECT {columns} FROM {load.name} WHERE {where}
        EXCEPT ALL (SELECT {columns} FROM {old} AS o EXCEPT ALL SELECT {columns} FROM {stale} AS o))
        UNION ALL SELECT {columns} FROM {lacking} AS n"""
    )
    load.replace(mended, (lacks, held - kept), where)


def _as_before(load: Load[Fact]) -> list[str]:
    """The columns that identify a row, among those that the stored rows have values in."""
    gained = load.gained
    had = [each.name for each in load.wanted if load.stored(each.name).name not in gained]
    grain = list(load.table.grain)
    return grain if grain and not any(load.stored(name).name in gained for name in grain) else had


def _fill_gained(load: Load[Fact], rows: str, lookups: dict[str, Dimension]) -> None:
    """Stored rows that the query still returns get values for the columns that the model has gained."""
    if not (gained := load.gained) or not (names := _as_before(load)):
        return
    identity, joins = _identity(load, names, lookups)
    order = (load.column(name, "r") for name in (*lookups, *gained))
    keys = numbered("hopcat_key_", identity)
    marked = aliased(keys | {"hopcat_nth": f"row_number() {over(identity, *order)}"})
    old, new = (
        load.engine.scratch(f"SELECT r.*, {marked} FROM {of} AS r{joins}")[0] for of in (load.name, rows)
    )
    pairs = zip(keys, names, strict=True)
    same = " AND ".join(load.engine.match(f"o.{k}", f"n.{k}", load.stored(name).type) for k, name in pairs)
    paired = f"LEFT JOIN {new} AS n ON {same} AND o.hopcat_nth = n.hopcat_nth"
    backfill(load, {name: quote("n", name) for name in gained}, paired, old)
    load.notes.append(f"Earlier rows that its query no longer returns have NULL in {', '.join(gained)}.")


def _identity(load: Load[Fact], names: Sequence[str], lookups: dict[str, Dimension]) -> tuple[list[str], str]:
    """Of a row `r`, with the joins that it needs. All versions of a member count as one."""
    identity, joins = [], ""
    for i, name in enumerate(names):
        column = load.column(name, "r")
        if (dimension := lookups.get(name)) and dimension.versioned and not dimension.surrogate_source:
            stored, natural, key = members(load, dimension)
            first = f"min({key.sql}) {over(each.sql for each in natural)}"
            versions = f"SELECT DISTINCT {key.sql} AS sk, {first} AS member FROM {stored}"
            joins += f" LEFT JOIN ({versions}) AS d{i} ON d{i}.sk = {column}"
            column = f"coalesce(d{i}.member, {column})"
        identity.append(column)
    return identity, joins


def _unpaired(
    load: Load[Fact], new: str, old: str, names: Sequence[str], lookups: dict[str, Dimension]
) -> tuple[str, str]:
    """What is left of both sets once the nth row with some identity in one cancels the nth in the other."""
    identity, joins = _identity(load, names, lookups)
    both, own = over(identity), over([*identity, "hopcat_new"])
    in_order = over([*identity, "hopcat_new"], *(load.column(name, "r") for name in lookups))
    alone = f"row_number() {in_order} > count(*) {both} - count(*) {own}"
    sides = {"TRUE": new, "FALSE": old}
    rows = union(
        f"SELECT {load.columns}, {is_new} AS hopcat_new FROM {of} AS r" for is_new, of in sides.items()
    )
    left, _ = load.engine.scratch(
        f"SELECT * FROM (SELECT r.*, {alone} AS hopcat_alone FROM {rows} AS r{joins}) AS r WHERE hopcat_alone"
    )
    return f"(SELECT * FROM {left} WHERE hopcat_new)", f"(SELECT * FROM {left} WHERE NOT hopcat_new)"
