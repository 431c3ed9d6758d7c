"""The key that a fact stores for each of its dimensions."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from hopcat_core.base import types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.types import DataType
from hopcat_core.models.kinds.dimension import Dimension
from hopcat_core.models.kinds.fact import Fact, Role
from hopcat_core.models.kinds.junk import Junk
from hopcat_core.models.kinds.ranges import Ranges
from hopcat_core.warehouse.apply.load import Load
from hopcat_core.warehouse.engines import Engine
from hopcat_core.warehouse.journal.writer import Site
from hopcat_core.warehouse.sql.clauses import aliased, numbered
from hopcat_core.warehouse.sql.values import Value, convert


class RoleKey(NamedTuple):
    value: Value
    join: str = ""
    missed: str = ""
    """The condition that the row names a member that the dimension lacks."""


def unknown_key(type_: DataType) -> str:
    """The key of the member that a fact points at when its own is not found."""
    return {"text": "'?'", "integer": "0", "decimal": "0", "float": "0"}.get(type_.kind, "NULL")


def is_versioned(role: Role) -> bool:
    return role.how == "lookup" and isinstance(role.dimension, Dimension) and role.dimension.versioned


def role_key(load: Load[Fact], role: Role, alias: str, source: Mapping[str, Value]) -> RoleKey:
    """`source` has the query's columns. `alias` is for the dimension in a join."""
    value = source[role.fields[0]]
    if isinstance(role.dimension, Ranges):
        return RoleKey(Value(_label(load.engine, role.dimension, value.sql), types.TEXT, role.dimension.name))
    if role.how != "date_key":
        return _lookup(load, role, role.dimension, alias, source)
    day = day_number(load, value)
    if (days := role.calendar) is None:
        return RoleKey(day)
    name, (key, *_), _ = members(load, role)
    if key.type.kind not in ("integer", "decimal"):
        inside = f"{day.sql} BETWEEN {days.start:%Y%m%d} AND {days.end:%Y%m%d}"
        found = day._replace(sql=f"CASE WHEN {inside} THEN {day.sql} ELSE 0 END")
        return RoleKey(found, missed=f"NOT ({inside})")
    # By the table, which keeps the days that its model no longer spans.
    join = f"LEFT JOIN (SELECT DISTINCT {key.sql} AS k0 FROM {name}) AS {alias} ON {alias}.k0 = {day.sql}"
    found = day._replace(sql=f"CASE WHEN {alias}.k0 IS NULL THEN 0 ELSE {day.sql} END")
    return RoleKey(found, join, f"{alias}.k0 IS NULL AND {day.sql} <> 0")


def day_number(load: Load[Fact], value: Value) -> Value:
    """A day as the number yyyyMMdd."""
    if value.type.kind == "integer":
        return value
    day = convert(load.engine, value, types.TIMESTAMP, load.zone)[0]
    year, month, of_month = (load.engine.date_part(part, day) for part in ("year", "month", "day"))
    return Value(f"({year} * 10000 + {month} * 100 + {of_month})", types.INTEGER, value.label)


def add_unknown_day(load: Load[Fact], role: Role, rows: str) -> None:
    """A calendar gets its unknown member, with the key 0, when one of a fact's `rows` first needs it."""
    calendar, engine = role.dimension, load.engine
    if not (role.calendar and isinstance(calendar, Dimension)):
        return
    if not engine.first(f"SELECT 1 FROM {rows} WHERE {load.column(role.column)} = 0"):
        return
    name, layout = load.read(calendar)
    keys = filter(None, map(layout.column, (calendar.key[0], calendar.member_key)))
    row = {column.name: "0" for column in keys if column.type.kind in ("integer", "decimal")}
    if row and not engine.first(f"SELECT 1 FROM {name} WHERE {engine.quote(next(iter(row)))} = 0"):
        if dated := layout.column(calendar.rules.load_date):
            row[dated.name] = engine.literal(load.load_date)
        values = aliased({engine.quote(column): sql for column, sql in row.items()})
        load.writer.grow(Site(calendar, layout), list(row), f"SELECT {values}", load.load_date)


def _label(engine: Engine, ranges: Ranges, number: str) -> str:
    cases = []
    for band in ranges.bands:
        bounds = [
            f"{number} {sign} {bound:f}"
            for sign, bound in ((">=", band.lower), ("<", band.upper))
            if bound is not None
        ]
        is_inside = " AND ".join((f"{number} IS NOT NULL", *bounds))
        cases.append(f"CASE WHEN {is_inside} THEN {engine.literal(band.label)} END")
    labels = f"concat_ws(',', {', '.join(cases) or 'NULL'})"
    return f"coalesce(nullif({labels}, ''), {engine.literal(ranges.fallback)})"


def members(load: Load[Fact], role: Role) -> tuple[str, list[Value], Value]:
    """The dimension's SQL name, its natural key and the key that facts store."""
    dimension = role.dimension
    assert not isinstance(dimension, Ranges)
    natural = dimension.key if isinstance(dimension, Dimension) else dimension.fields
    key = load.read_column(dimension, dimension.member_key)
    return load.read(dimension)[0], [load.read_column(dimension, name) for name in natural], key


def _lookup(
    load: Load[Fact],
    role: Role,
    dimension: Dimension | Junk,
    alias: str,
    source: Mapping[str, Value],
) -> RoleKey:
    """Finds at most one row whatever the dimension holds, so a fact is never doubled."""
    engine, as_of = load.engine, load.table.as_of
    name, natural, key = members(load, role)
    if len(natural) != len(role.fields):
        raise LoadError(
            f"{dimension.name} has {len(natural)} key columns, but {role.column} gives {len(role.fields)}."
        )
    own = [source[field] for field in role.fields]
    conditions = []
    for i, (given, stored) in enumerate(zip(own, natural, strict=True)):
        type_ = types.common_type(given.type, stored.type)
        ours, theirs = (
            convert(engine, value, engine.storable(type_))[0]
            for value in (given, stored._replace(sql=f"{alias}.k{i}"))
        )
        single = len(own) == 1 and isinstance(dimension, Dimension)
        conditions.append(
            f"{ours} = {theirs}" if single else engine.match(ours, theirs, engine.storable(type_))
        )
    keys = numbered("k", (value.sql for value in natural))
    each_member = f"PARTITION BY {', '.join(keys.values())}"
    named = " OR ".join(f"{value.sql} IS NOT NULL" for value in own)
    rows = f"SELECT {aliased(keys)}, min({key.sql}) AS sk FROM {name} GROUP BY {', '.join(keys.values())}"
    if isinstance(dimension, Dimension) and dimension.versioned:
        start = load.read_column(dimension, dimension.rules.valid_from).sql
        line = f"OVER ({each_member} ORDER BY {start}, {key.sql})"
        rows = f"""SELECT {aliased(keys)}, {key.sql} AS sk,
            CASE WHEN row_number() {line} = 1 THEN {engine.literal(datetime.min)} ELSE {start} END AS since,
            lead({start}) {line} AS until FROM {name}"""
        if as_of or load.is_earlier:  # a fact that catches up gets the version that was current then
            then = engine.literal(load.load_date + timedelta(microseconds=999))
            moment = convert(engine, source[as_of], types.TIMESTAMP, load.zone)[0] if as_of else then
            never = engine.literal(datetime.max)
            conditions.append(f"{alias}.since <= {moment} AND {moment} < coalesce({alias}.until, {never})")
        else:
            rows = f"SELECT * FROM ({rows}) AS d WHERE until IS NULL"
    found = Value(f"coalesce({alias}.sk, {unknown_key(key.type)})", key.type, key.label)
    return RoleKey(
        found,
        f"LEFT JOIN ({rows}) AS {alias} ON {' AND '.join(conditions)}",
        f"{alias}.sk IS NULL AND ({named})",
    )
