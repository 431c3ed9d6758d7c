"""Adds to a list in a YAML file by inserting text, so that every other byte stays as the user wrote it."""

import textwrap
from collections.abc import Sequence
from typing import Any

import yaml

from hopcat_core.base.layout import by_name


def flow(value: object) -> str:
    """A value as YAML on one line."""
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30).strip()[1:-1]


def with_last_item(text: str, keys: Sequence[str], items: list[str]) -> str:
    """The text with the last of `items` in the list at the nested `keys`. A new list gets them all."""
    if (node := yaml.compose(text, yaml.SafeLoader)) is None:
        return text + _block(keys, items)
    while keys and isinstance(node, yaml.MappingNode):
        child = by_name(keys[0], ((key.value, value) for key, value in node.value))
        if child is None:
            return _appended(text, node, flow(_nested(keys, items))[1:-1], _block(keys, items))
        node, keys = child, keys[1:]
    if isinstance(node, yaml.SequenceNode):
        return _appended(text, node, flow(items[-1]), f"- {flow(items[-1])}\n")
    start, end = node.start_mark.index, node.end_mark.index
    space = " " if start == end else ""
    return f"{text[:start]}{space}{flow(_nested(keys, items))}{text[end:]}"


def _nested(keys: Sequence[str], value: object) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _block(keys: Sequence[str], items: list[str]) -> str:
    return yaml.safe_dump(_nested(keys, items), default_flow_style=None, allow_unicode=True, width=2**30)


def _appended(text: str, node: yaml.CollectionNode, inline: str, lines: str) -> str:
    if node.flow_style:
        at = _last(node).end_mark.index if node.value else node.end_mark.index - 1
        comma = ", " if node.value else ""
        return f"{text[:at]}{comma}{inline}{text[at:]}"
    last: yaml.Node = node
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = _last(last)
    newline = "\r\n" if "\r\n" in text else "\n"
    if not text.endswith("\n"):
        text += newline
    at = text.index("\n", last.end_mark.index - 1) + 1
    return text[:at] + textwrap.indent(lines, " " * node.start_mark.column).replace("\n", newline) + text[at:]


def _last(node: yaml.CollectionNode) -> yaml.Node:
    last: yaml.Node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return last
