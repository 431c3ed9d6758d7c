"""How Trino spells the types and functions that loads use."""

import json
from collections.abc import Callable, Sequence
from functools import cache

from hopcat_core.base import types
from hopcat_core.base.sql import literal
from hopcat_core.base.types import DataType
from hopcat_core.models.vault import Algorithm
from hopcat_core.warehouse.engines.engine import Engine

_BLANKS = "U&'" + "".join(f"\\{code:04x}" for code in range(33)) + "'"
_FINAL_SIGMA = r"(\p{Cased}\p{CaseIgnorable}*)Σ(?!\p{CaseIgnorable}*\p{Cased})"


@cache
def _expansions() -> dict[str, str]:
    """The letters whose upper case is several letters."""
    return {letter: letter.upper() for letter in map(chr, range(0x10000)) if len(letter.upper()) > 1}


class TrinoSql(Engine):
    def sql_type(self, type_: DataType) -> str:
        """Text has no length: Iceberg keeps none, and a cast to one would cut in silence."""
        if type_.kind in ("time", "timestamp"):
            zone = " WITH TIME ZONE" if type_.zoned else ""
            return f"{type_.kind.upper()}({type_.size}){zone}"
        return {"text": "VARCHAR", "binary": "VARBINARY"}.get(type_.kind) or super().sql_type(type_)

    def match(self, a: str, b: str, type_: DataType) -> str:
        """Trino hashes a join only on `=`, so their texts are compared too."""

        def text(value: str) -> str:
            value = self.cast(value, type_)
            if type_.kind == "float":
                value += " + 0"  # -0 is 0
            return f"to_hex({value})" if type_.kind == "binary" else self.cast(value, types.TEXT)

        same = super().match(a, b, type_)
        return same if type_.name else f"coalesce({text(a)}, '') = coalesce({text(b)}, '') AND {same}"

    def let(self, value: str, body: Callable[[str], str]) -> str:
        name = self._name("v")
        return f"transform(ARRAY[{value}], {name} -> {body(name)})[1]"

    def digest(self, algorithm: Algorithm, value: str, *, binary: bool = False) -> str:
        return self.hex(f"{algorithm}({value if binary else f'to_utf8({value})'})", binary=True)

    def row_hash(self, columns: Sequence[tuple[str, DataType]]) -> str:
        texts = (
            f"to_hex({sql})" if type_.kind == "binary" else sql if type_.name else self.cast(sql, types.TEXT)
            for sql, type_ in columns
        )
        row = f"json_format(CAST(ARRAY[{', '.join(f'CAST({text} AS JSON)' for text in texts)}] AS JSON))"
        return f"CAST(from_big_endian_64(xxhash64(to_utf8({row}))) AS DECIMAL(38, 0))"

    def case(self, text: str, upper: bool) -> str:
        """Trino maps each letter to one letter, so the others are mapped first."""
        if not upper:
            sigmas = f"regexp_replace({text}, '{_FINAL_SIGMA}', '$1ς')"
            return f"lower(replace({sigmas}, 'İ', '{'İ'.lower()}'))"
        letters, expanded = "".join(_expansions()), " ".join(_expansions().values())
        expansion = f"split('{expanded}', ' ')[strpos('{letters}', m[1])]"
        return f"upper(regexp_replace({text}, '([{letters}])', m -> {expansion}))"

    def trim(self, text: str) -> str:
        return f"trim({text}, {_BLANKS})"

    def hex(self, value: str, *, binary: bool) -> str:
        return f"lower(to_hex({value if binary else f'to_utf8({value})'}))"

    def unhex(self, text: str) -> str:
        return f"from_hex({text})"

    def hex_byte(self, pair: str) -> str:
        return f"from_base({pair}, 16)"

    def float_text(self, number: str) -> str:
        """Java before 19 gives some very large and very small doubles more digits than they need."""

        def rounded(value: str) -> str:
            return f"""ARRAY[{", ".join(f"format('%.{digits}e', {value})" for digits in (14, 15, 16))}]"""

        def shortest(n: str) -> str:
            whole = f"abs({n}) >= 1e16 AND abs({n}) < power(2, 63)"  # Java would round these twice
            texts = f"if({whole}, {rounded(f'CAST(CAST({n} AS BIGINT) AS DECIMAL(19))')}, {rounded(n)})"
            tries = f"filter({texts}, t -> CAST(t AS DOUBLE) = {n})"
            extreme = f"typeof({n}) = 'double' AND abs({n}) NOT BETWEEN 1e-3 AND 1e7 AND is_finite({n})"
            return f"coalesce(if({extreme}, element_at({tries}, 1)), if({n} IS NOT NULL, format('%s', {n})))"

        return self.let(number, shortest)

    def timestamp_text(self, moment: str) -> str:
        return self.cast(self.cast(moment, types.TIMESTAMP), types.TEXT)

    def at_zone(self, moment: str, zone: str) -> str:
        return self.cast(super().at_zone(moment, zone), types.TIMESTAMP)

    def plus(self, moment: str, amount: str, unit: str) -> str:
        if unit != "microsecond":
            return f"date_add('{unit}', {amount}, {moment})"
        # Trino's arithmetic stops at milliseconds.
        seconds = f"date_diff('second', TIMESTAMP '1970-01-01 00:00:00', date_trunc('second', {moment}))"
        micros = (
            f"{seconds} * 1000000 + CAST(substr({self.timestamp_text(moment)}, -6) AS BIGINT) + ({amount})"
        )
        return self.cast(f"from_unixtime_nanos(CAST({micros} AS DECIMAL(19)) * 1000)", types.TIMESTAMP)

    def day_count(self, later: str, earlier: str) -> str:
        return f"date_diff('day', CAST({earlier} AS DATE), CAST({later} AS DATE))"

    def date_part(self, part: str, day: str) -> str:
        return super().date_part({"isoyear": "yow", "isodow": "dow"}.get(part, part), day)

    def numbers(self, count: int) -> str:
        """A sequence has at most 10,000 entries."""
        blocks = f"UNNEST(sequence(0, {count - 1}, 10000)) AS b (low)"
        within_block = f"UNNEST(sequence(low, least(low + 9999, {count - 1}))) AS s (n)"
        return f"(SELECT n FROM {blocks}, {within_block}) AS numbers"

    def joined(self, text: str) -> str:
        values = f"array_agg(DISTINCT {text}) FILTER (WHERE {text} IS NOT NULL)"
        return f"array_join(array_sort({values}), ', ')"

    def json_member(self, text: str, name: str) -> str:
        return f"element_at(CAST(json_parse({text}) AS MAP(VARCHAR, VARCHAR)), {self.literal(name)})"

    def json_object(self, pairs: Sequence[tuple[str, str]]) -> str:
        members = (
            literal(json.dumps(name, ensure_ascii=False) + ":")
            + f" || coalesce(json_format(CAST({value} AS JSON)), 'null')"
            for name, value in pairs
        )
        return f"('{{' || array_join(ARRAY[{', '.join(members)}], ',') || '}}')"
