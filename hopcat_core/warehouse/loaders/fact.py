"""A fact is never doubled, and never loses rows unasked. Bridges load the same way."""

from collections.abc import Sequence

from hopcat_core.base.errors import LoadError
from hopcat_core.models.dimensional import Dimension, Fact, Role
from hopcat_core.warehouse.load import Load, aliased, numbered
from hopcat_core.warehouse.loaders.dimension import unknown_key
from hopcat_core.warehouse.loaders.roles import members, role_key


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
        _append(load, rows, count)
    load.state.replaced = table.mode == "replace"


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
    rows, count = engine.scratch(load.select(row, f"{', ' * bool(flags)}{aliased(flags)} FROM {relation}"))
    counts = flags and engine.first(
        f"SELECT {', '.join(f'count(CASE WHEN {flag} THEN 1 END)' for flag in flags)} FROM {rows}"
    )
    for role, misses in zip(missed, counts or (), strict=False):
        if misses:
            load.notes.append(
                f"{misses} rows name a member that {role.dimension.name} lacks; {role.column} is unknown."
            )
    return rows, count


def _replace(load: Load[Fact], rows: str, count: int) -> None:
    differences = load.differences(rows, count)
    if differences[1] and not load.state.replaced:
        suffix = f"_backup_{load.load_date:%Y%m%d%H%M%S}"
        backup = load.engine.table(load.table.target.schema, load.table.physical[:40] + suffix)
        load.engine.execute(f"CREATE TABLE {backup} AS SELECT * FROM {load.name}")
        load.notes.append(f"Its earlier rows are kept in {backup}.")
    load.replace(rows, differences)


def _merge(load: Load[Fact], rows: str) -> None:
    engine, columns = load.engine, load.columns
    changed, count = engine.scratch(f"SELECT {columns} FROM {rows} EXCEPT SELECT {columns} FROM {load.name}")
    if count:
        keys = f"(SELECT {aliased(numbered('k', map(load.column, load.table.grain)))} FROM {changed})"
        where = load.within(keys, load.table.grain)
        load.replace(changed, (count, engine.count(f"{load.name} AS t WHERE {where}")), where)


def _append(load: Load[Fact], rows: str, count: int) -> None:
    """Adds the rows that the table lacks. A row is the same fact whichever version of a member it points at,
    and also if it was stored before its member was known."""
    table, engine = load.table, load.engine
    lookups = {
        role.column: role.dimension
        for role in table.roles
        if role.how == "lookup" and isinstance(role.dimension, Dimension)
    }
    names = table.grain or [each.name for each in load.wanted]
    new, old = rows, load.name
    has_unknown = " OR ".join(
        f"{load.column(name)} = {unknown_key(load.stored(name).type)}" for name in lookups
    )
    for compared in (names, *[[name for name in names if name not in lookups]] * bool(lookups)):
        stored = old if compared is names else f"(SELECT * FROM {old} WHERE {has_unknown})"
        both = _paired(load, new, stored, compared, lookups)
        new, count = engine.scratch(f"SELECT {load.columns} FROM {both} WHERE hopcat_new AND hopcat_alone")
        if compared is names:
            old, stale = engine.scratch(
                f"SELECT {load.columns} FROM {both} WHERE NOT hopcat_new AND hopcat_alone"
            )
        else:
            stale -= engine.count(f"{both} WHERE NOT hopcat_new AND NOT hopcat_alone")
    if table.mode is None and stale and not engine.dry:
        raise LoadError(
            f"It holds {stale} rows that its query no longer returns (or holds more often), and lacks {count} that "
            f"it does. Say what should happen, in hopcat.yaml: `tables: {{{table.name}: {{mode: replace}}}}` makes "
            "it equal to its query and keeps a backup; `mode: append` keeps those rows; `mode: merge` with a "
            "`grain` updates them."
        )
    load.append(f"SELECT {load.columns} FROM {new}")


def _paired(load: Load[Fact], new: str, old: str, names: Sequence[str], lookups: dict[str, Dimension]) -> str:
    """Both sets of rows. The nth of some identity in one set pairs with the nth in the other, or is alone."""
    identity, joins = [], ""
    for i, name in enumerate(names):
        column = load.column(name, "r")
        if (dimension := lookups.get(name)) and dimension.versioned and not dimension.surrogate_source:
            stored, natural, key = members(load, dimension)
            first = f"min({key.sql}) OVER (PARTITION BY {', '.join(each.sql for each in natural)})"
            joins += f" LEFT JOIN (SELECT DISTINCT {key.sql} AS sk, {first} AS member FROM {stored}) AS d{i} ON d{i}.sk = {column}"
            column = f"coalesce(d{i}.member, {column})"
        identity.append(column)
    each = f"PARTITION BY {', '.join(identity) or 'NULL'}"
    other = f"count(*) OVER ({each}) - count(*) OVER ({each}, hopcat_new)"
    rows = f"SELECT {load.columns}, TRUE AS hopcat_new FROM {new} AS r UNION ALL SELECT {load.columns}, FALSE FROM {old} AS r"
    alone = f"row_number() OVER ({each}, hopcat_new) > {other}"
    return load.engine.scratch(f"SELECT r.*, {alone} AS hopcat_alone FROM ({rows}) AS r{joins}")[0]
