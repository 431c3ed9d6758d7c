"""The SQL that takes a JSON feed's fields out of its documents, in DuckDB."""

import re

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.sql import literal, quote
from hopcat_core.hop.feed_shapes import as_columns
from hopcat_core.hop.source_model import JsonFeed

_STEP = re.compile(r"""\.?\[\*\]|\.?\[(-?\d+)\]|\.?\['([^'"]*)'\]|\.?\["([^"]*)"\]|\.([^.\[\]*()"]+)""")
_UP_TO_A_NUMBER = r'((?:[^"\d-]|"(?:[^"\\]|\\.)*")*)(-?\d[\d.eE+-]*)'
_TRIMS = {"left": "ltrim", "right": "rtrim", "both": "trim"}


def json_select(feed: JsonFeed, parent: str) -> str:
    """Each `[*]` gives a row for every element. Arrays side by side are paired by position, as in Hop."""
    document = f"nullif(trim({quote(feed.document.column)}::VARCHAR), '')"
    # DuckDB reads a fraction as a double. For decimals, every number is first made a string.
    ending_in_a_number = f"'[' || {document}::JSON || ',0]'"
    exact = f"regexp_replace({ending_in_a_number}, {literal(_UP_TO_A_NUMBER)}, '\\1\"\\2\"', 'g') -> 0"
    levels: list[dict[str, str]] = [{}]

    def named(depth: int, expression: str) -> str:
        if depth == len(levels):
            levels.append({})
        return levels[depth].setdefault(expression, f"hopcat_json_{depth}_{len(levels[depth])}")

    selects = []
    for field, column in zip(feed.fields, as_columns(feed.fields), strict=True):
        if field.name in feed.passed:
            selects.append(f"{quote(feed.passed[field.name])} AS {quote(field.name)}")
            continue
        *arrays, leaf = map(literal, _segments(feed, field.name))
        within = named(0, exact if column.type.kind == "decimal" else f"{document}::JSON")
        for depth, array in enumerate(arrays, 1):
            elements = f"json_extract({within}, {array} || '[*]')"
            within = named(depth, f"unnest(CASE WHEN len({elements}) > 0 THEN {elements} ELSE [NULL] END)")
        value = f"json_extract_string({within}, {leaf})"
        conversion = (field.input_options and field.input_options.conversion) or {}
        if trim := _TRIMS.get(str(conversion.get("trimType")).lower()):
            value = f"{trim}({value}, {literal(' ' + chr(9) + chr(10) + chr(13))})"
        if feed.strict:
            message = literal(f"a document lacks {feed.paths[field.name]}, and ignoreMissingPath is off")
            value = f"CASE WHEN json_exists({within}, {leaf}) THEN {value} ELSE error({message}) END"
        selects.append(f"{value} AS {quote(field.name)}")
    for level in filter(None, levels):
        parent = f"(SELECT *, {', '.join(f'({sql}) AS {name}' for sql, name in level.items())} FROM {parent})"
    return f"SELECT {', '.join(selects)} FROM {parent}"


def _segments(feed: JsonFeed, name: str) -> list[str]:
    """The path in DuckDB's spelling, split at each `[*]`."""
    path = feed.paths[name]
    rest = path[1:] if path.startswith("$") else f".{path}"
    if _STEP.sub("", rest):
        raise ProjectError(
            f"{feed.name}: the path {path} of {name} is not supported. Use only names, [0] and [*]."
        )
    segments = ["$"]
    for step in _STEP.finditer(rest):
        if step.lastindex is None:
            segments.append("$")
        else:
            segments[-1] += f"[{step[1]}]" if step[1] else f'."{step[step.lastindex]}"'
    return segments
