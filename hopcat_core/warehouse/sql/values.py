"""SQL values with their types: one text for each on every engine, and conversion without loss."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hopcat_core.base import personal, types
from hopcat_core.base.errors import LoadError
from hopcat_core.base.types import DataType, holds
from hopcat_core.warehouse.engines import Engine

_NUMBERS = ("integer", "decimal", "float")


class Value(NamedTuple):
    sql: str
    type: DataType
    label: str = ""
    """Its source and column, for messages."""


def as_text(engine: Engine, value: Value) -> str:
    """A number is spelled the same whatever its type, and so is a day, so widening a key keeps its hash."""
    sql, type_ = value.sql, value.type
    plain = engine.cast(sql, types.TEXT)
    match type_.kind:
        case "text" if not type_.fixed:
            return sql
        case "decimal":
            digits = f"regexp_replace(regexp_replace({plain}, '^[.]', '0.'), '^-[.]', '-0.')"
            return f"CASE WHEN {plain} LIKE '%.%' THEN rtrim(rtrim({digits}, '0'), '.') ELSE {plain} END"
        case "float":
            whole = engine.cast(engine.cast(sql, types.BIGINT), types.TEXT)
            is_whole = f"{sql} = floor({sql}) AND abs({sql}) < 1e15"
            return f"CASE WHEN {is_whole} THEN {whole} ELSE {java_text(engine, sql)} END"
        case "timestamp":
            text = engine.timestamp_text(engine.at_zone(sql, "UTC") if type_.zoned else sql)
            return f"regexp_replace({text}, ' 00:00:00[.]000000$|[.]000000$', '')"
        case "binary":
            return engine.hex(sql, binary=True)
    return plain


def java_text(engine: Engine, number: str) -> str:
    """A float as Java's `Double.toString` spells it: `12.0`, `0.001`, `1.0E7`."""

    def spell(text: str) -> str:
        mantissa = f"split_part({text}, 'e', 1)"
        everything = f"replace({mantissa}, '.', '')"
        digits = f"rtrim(ltrim({everything}, '0'), '0')"
        exponent = (
            f"length(split_part({mantissa}, '.', 1)) - 1"
            f" - (length({everything}) - length(ltrim({everything}, '0')))"
            f" + CAST(coalesce(nullif(split_part({text}, 'e', 2), ''), '0') AS INTEGER)"
        )
        plain = engine.concat(text, f"CASE WHEN {text} LIKE '%.%' THEN '' ELSE '.0' END")
        fraction = f"coalesce(nullif(substr({digits}, 2), ''), '0')"
        scientific = engine.concat(
            f"substr({digits}, 1, 1)", "'.'", fraction, "'E'", f"CAST({exponent} AS VARCHAR)"
        )
        return f"""CASE WHEN {text} = 'nan' THEN 'NaN' WHEN {text} LIKE 'inf%' THEN 'Infinity'
            WHEN {digits} = '' THEN '0.0'
            WHEN {exponent} BETWEEN -3 AND 6 THEN {plain}
            ELSE {scientific} END"""

    unsigned = engine.let(f"lower({engine.float_text(f'abs({number})')})", spell)
    return engine.concat(f"CASE WHEN {number} < 0 THEN '-' ELSE '' END", unsigned)


def is_text(engine: Engine, type_: DataType) -> bool:
    """A decimal that is too wide for the engine is carried as its digits."""
    return type_.kind == "text" or (type_.kind == "decimal" and not holds(engine.storable(type_), type_))


def convert(engine: Engine, value: Value, to: DataType, zone: str = "UTC") -> tuple[str, str]:
    """The value as type `to`, and the condition under which that would lose something, if it can."""
    sql, type_ = value.sql, value.type
    if type_ == to:
        return sql, ""
    if to.kind == "text":
        text = as_text(engine, value)
        fits = to.size is None or (type_.kind == "text" and type_.size and type_.size <= to.size)
        return engine.cast(text, to), "" if fits else f"length({text}) > {to.size}"
    if type_.kind == "timestamp" and type_.zoned and not to.zoned:
        return convert(engine, Value(engine.at_zone(sql, zone), types.TIMESTAMP), to)
    cast = engine.cast(sql, to)
    if holds(to, type_):
        return cast, ""
    if is_text(engine, type_):
        return cast, _text_loss(engine, sql, to)
    if to.kind == "float" and type_.kind in _NUMBERS:
        return cast, f"{engine.cast(engine.float_text(cast), engine.storable(_exact(type_)))} <> {sql}"
    changed = f"{engine.cast(cast, type_)} <> {sql}"
    if type_.kind in _NUMBERS and to.kind in _NUMBERS and to.whole_digits is not None:
        low, high = to.bounds if to.kind == "integer" else (0, 0)
        inside = f"{sql} BETWEEN {low} AND {high}" if high else f"abs({sql}) < 1e{to.whole_digits}"
        return cast, f"CASE WHEN {inside} THEN {changed} ELSE {sql} IS NOT NULL END"
    return cast, changed


def _exact(type_: DataType) -> DataType:
    return DataType("decimal", 20) if type_.kind == "integer" else type_


def _text_loss(engine: Engine, sql: str, to: DataType) -> str:
    """Text that is no such value at all makes the engine raise instead."""
    cast = engine.cast(sql, to)
    if to.kind in ("integer", "decimal") and to.size is not None:
        rounded = f"{engine.cast(cast, types.DOUBLE)} <> {engine.cast(sql, types.DOUBLE)}"
        decimals = f"length(rtrim(split_part(trim({sql}), '.', 2), '0')) > {to.scale}"
        return f"CASE WHEN {rounded} THEN {engine.true} WHEN lower({sql}) NOT LIKE '%e%' THEN {decimals} END"
    if to.kind == "date":
        return f"{engine.cast(cast, types.TIMESTAMP)} <> {engine.cast(sql, types.TIMESTAMP)}"
    return f"({cast} IS NULL AND {sql} IS NOT NULL)"


class Risk(NamedTuple):
    """A conversion that some values would not survive."""

    value: Value
    condition: str
    needs: str
    """What the value has to fit, and what to do if it does not."""
    raises: bool = False


def refuse_loss(engine: Engine, relation: str, risks: Sequence[Risk]) -> None:
    """Raise for the first value that would be cut, rounded or nulled. One scan serves the usual risks."""
    usual = [risk for risk in risks if not risk.raises]
    scans = [usual] if usual else []
    scans += [[risk] for risk in risks if risk.raises]
    for some in scans:
        which = " ".join(f"WHEN {risk.condition} THEN {i}" for i, risk in enumerate(some))
        example = " ".join(f"WHEN {i} THEN {as_text(engine, risk.value)}" for i, risk in enumerate(some))
        try:
            found = engine.first(
                f"SELECT CASE {which} END, CASE (CASE {which} END) {example} END FROM {relation} "
                f"WHERE CASE {which} END IS NOT NULL"
            )
        except LoadError as error:
            if not some[0].raises:
                raise
            raise LoadError(
                f"{some[0].value.label} holds a value that does not fit {some[0].needs} {error}"
            ) from None
        if found:
            risk, text = some[found[0]], str(found[1])
            shown = engine.literal(text if len(text) <= 80 else f"{text[:60]}… ({len(text)} characters)")
            shown = personal.shown(shown, risk.value.label)
            raise LoadError(f"{risk.value.label} holds {shown}, which does not fit {risk.needs}")


def for_sql(engine: Engine, relation: str, values: Iterable[Value]) -> list[Value]:
    """Staged values in types that the engine can compute with and sort by."""
    typed, risks = [], []
    for value in values:
        stored = engine.storable(value.type)
        sql, loss = convert(engine, value, stored)
        typed.append(Value(sql, stored, value.label))
        if loss:
            risks.append(Risk(value, loss, f"{stored}, the widest that this warehouse has.", raises=True))
    refuse_loss(engine, relation, risks)
    return typed
