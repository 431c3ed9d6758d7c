"""Each rule as one SQL aggregate, and the verdict on its number.

DuckDB defines what a rule means. Another engine gets a rule only where it is sure to count the same.
"""

from dataclasses import dataclass
from datetime import UTC

from hopcat_core.base.dates import parse_moment
from hopcat_core.base.sql import literal
from hopcat_core.base.text import counted
from hopcat_core.base.types import DataType
from hopcat_core.quality.rules import Rule, number

ROW_COUNT = "count(*)"
_ORDERED = ("integer", "decimal", "date", "timestamp")
_TEXT = {
    "duckdb": "CAST({} AS VARCHAR) COLLATE C",
    "postgresql": 'CAST({} AS text) COLLATE "C"',
    "mysql": "CAST(CONVERT({} USING utf8mb4) AS BINARY)",
    "sqlite": "CAST({} AS TEXT) COLLATE BINARY",
}
"""A value's text, compared exactly whatever the column's collation."""
PUSHDOWN_DIALECTS = tuple(_TEXT)


@dataclass(frozen=True)
class Operand:
    """A column in the SQL of one engine."""

    dialect: str
    sql: str
    type: DataType

    @property
    def text(self) -> str:
        return _TEXT[self.dialect].format(self.sql)

    @property
    def length(self) -> str:
        return f"char_length({self.sql})" if self.dialect == "mysql" else f"length({self.text})"

    def literal(self, text: str) -> str:
        return f"X'{text.encode().hex()}'" if self.dialect == "mysql" else literal(text)


def exact_on(dialect: str, rule: Rule, type_: DataType) -> bool:
    """Whether an engine counts a rule as DuckDB would.

    Engines differ on patterns, padding and casts to text.
    """
    if dialect == "duckdb" or rule.type in ("NOT_NULL", "NULL_RATIO_MAX"):
        return True
    if _travels_as_text(type_):
        return False
    ordered = ("integer",) if dialect == "sqlite" else _ORDERED
    if rule.type == "RANGE":
        return type_.kind in ordered
    kinds = (*ordered, "text") if rule.type.endswith("DISTINCT") else ("integer", "text")
    return rule.type != "REGEX" and type_.kind in kinds and not type_.fixed


def _travels_as_text(type_: DataType) -> bool:
    return type_.kind == "decimal" and (type_.size is None or type_.size > 38)


def _rows(condition: str) -> str:
    return f"count(CASE WHEN {condition} THEN 1 END)"


def counts_nulls(rule: Rule) -> bool:
    """Whether the rule's `aggregate` counts each NULL as a row that fails."""
    if rule.type in ("NOT_NULL", "NULL_RATIO_MAX"):
        return True
    return not rule.null_allowed and (
        rule.type == "REGEX" or (rule.type == "ALLOWED_VALUES" and bool(rule.values))
    )


def aggregate(rule: Rule, column: Operand) -> str:
    or_null = "" if rule.null_allowed else f" OR {column.sql} IS NULL"
    match rule.type:
        case "NOT_NULL" | "NULL_RATIO_MAX":
            return _rows(f"{column.sql} IS NULL")
        case "NOT_EMPTY_STRING":
            return _rows(f"{column.length} = 0")
        case "MIN_DISTINCT" | "MAX_DISTINCT":
            return f"count(DISTINCT {column.text if column.type.kind == 'text' else column.sql})"
        case "MIN_LENGTH" | "MAX_LENGTH":
            return _rows(f"{column.length} {'<' if rule.type == 'MIN_LENGTH' else '>'} {rule.bound:f}")
        case "ALLOWED_VALUES":
            listed = ", ".join(map(column.literal, rule.values))
            return _rows(
                f"{column.text} NOT IN ({listed}){or_null}" if listed else f"{column.sql} IS NOT NULL"
            )
        case "REGEX":
            function = "regexp_matches" if rule.partial else "regexp_full_match"
            options = "c" if rule.case_sensitive else "i"
            return _rows(f"NOT {function}({column.text}, {literal(rule.pattern)}, '{options}'){or_null}")
        case _:
            return _rows(_outside(rule, column))


def _outside(rule: Rule, column: Operand) -> str:
    value, kind, tests = column.sql, column.type.kind, []
    as_text = _travels_as_text(column.type)
    if as_text or kind not in (*_ORDERED, "float"):
        value = f"TRY_CAST({column.text} AS DOUBLE)"
        tests.append(f"({value} IS NULL AND {column.sql} IS NOT NULL)")
    if as_text or kind not in _ORDERED:
        tests.append(f"isnan({value})")
    for text, sign in ((rule.low, "<"), (rule.high, ">")):
        if text and kind in ("date", "timestamp"):
            moment = parse_moment(text)
            utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            tests.append(f"{value} {sign} {literal(utc)}")
        elif text:
            tests.append(f"{value} {sign} {number(text, f'The range of {rule.field}'):f}")
    return " OR ".join(tests)


def profile(rule: Rule, column: Operand) -> dict[str, str]:
    """The measures for history that come with a rule at little cost, by their column in OPS."""
    found = {"null_count": _rows(f"{column.sql} IS NULL"), "non_null_count": f"count({column.sql})"}
    if rule.type.endswith("DISTINCT"):
        found["exact_distinct_count"] = aggregate(rule, column)
    if rule.type.endswith(("LENGTH", "STRING")):
        found["empty_string_count"] = _rows(f"{column.length} = 0")
        found |= {f"{end}_string_length": f"{end}({column.length})" for end in ("min", "max")}
    return found


def verdict(rule: Rule, count: int, rows: int) -> tuple[str, str] | None:
    """What was found and what was expected, if the rule is broken."""
    if rule.type.endswith(("ROW_COUNT", "DISTINCT")):
        least = rule.type.startswith("MIN")
        found = counted(count, "distinct value" if rule.field else "row")
        broken = count < rule.bound if least else count > rule.bound
        return (found, f"{'at least' if least else 'at most'} {rule.bound:,f}") if broken else None
    if count <= (rule.bound * rows if rule.type == "NULL_RATIO_MAX" else 0):
        return None
    ends = filter(None, (rule.low and f"from {rule.low}", rule.high and f"up to {rule.high}"))
    expected = {
        "NOT_NULL": "no NULL",
        "NULL_RATIO_MAX": f"a share of NULLs of at most {rule.bound:f}",
        "NOT_EMPTY_STRING": "no empty text",
        "ALLOWED_VALUES": f"one of {', '.join(rule.values)}",
        "RANGE": f"a value {' '.join(ends)}",
        "MIN_LENGTH": f"at least {rule.bound:f} characters",
        "MAX_LENGTH": f"at most {rule.bound:f} characters",
        "REGEX": f"a match for {rule.pattern}",
    }
    return f"{count:,} of {rows:,} rows {'fails' if count == 1 else 'fail'}", expected[rule.type]
