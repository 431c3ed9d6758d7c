"""Reads a YAML file into a typed struct, with the file and line in every error.

Scalars are read by the type that is expected, so a column named `no` or `010` stays that text.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import yaml
from msgspec import inspect as mi

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import read_project_file
from hopcat_core.base.layout import by_name

T = TypeVar("T")
MAX_DEPTH = 40
MAX_NODES = 1_000_000
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_SHAPES: dict[type, tuple[type, ...]] = {
    yaml.MappingNode: (mi.StructType, mi.DictType),
    yaml.SequenceNode: (mi.ListType,),
}
_NOT_SCALARS = (mi.StructType, mi.DictType, mi.ListType, mi.NoneType)


class Settings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """Base of every struct that users write in YAML."""


@dataclass(frozen=True)
class Document(Generic[T]):
    path: Path
    value: T
    root: yaml.Node

    def error(self, message: str, *keys: str) -> ProjectError:
        """An error at the line of the deepest of the nested `keys` that the file has."""
        node = at = self.root
        for key in keys:
            pairs = node.value if isinstance(node, yaml.MappingNode) else []
            at, node = by_name(key, ((name.value, (name, value)) for name, value in pairs)) or (at, node)
        return _error(self.path, at, message)


def read_yaml(path: Path, type_: type[T]) -> Document[T]:
    root = _compose(path)
    return Document(path, _read(path, root, _type_info(type_)), root)


def top_keys(path: Path) -> set[str]:
    return {key.value.lower() for key, _ in _pairs(path, _compose(path))}


def _compose(path: Path) -> yaml.Node:
    content = read_project_file(path)
    try:
        check_size(path, content)
        root: yaml.Node | None = yaml.compose(content, _LOADER)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = " Indent with spaces, not tabs." if b"\n\t" in content else ""
        raise ProjectError(f"{path}:{line}: not valid YAML: {error.problem}.{tabs}") from error
    except yaml.YAMLError as error:
        raise ProjectError(f"{path}: not valid YAML; save it as UTF-8. {error}") from error
    if root is None:
        raise ProjectError(f"{path} is empty.")
    return root


_type_info: Callable[[Any], mi.Type] = cache(mi.type_info)


def check_size(path: Path, content: bytes) -> None:
    """Count values and depth as they would be with every alias written out, without writing any out."""
    total = 0
    sizes: dict[str | None, int] = {}
    starts: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            starts.append((event.anchor, total))
            sizes[event.anchor] = MAX_NODES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = starts.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if total > MAX_NODES or len(starts) > MAX_DEPTH:
            raise ProjectError(f"{path} is past the limit of {MAX_NODES:,} values or {MAX_DEPTH} levels.")


def _error(path: Path, node: yaml.Node, message: str) -> ProjectError:
    return ProjectError(f"{path}:{node.start_mark.line + 1}: {message}")


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _read(path: Path, node: yaml.Node, type_: mi.Type) -> Any:
    if isinstance(type_, mi.Metadata):
        return _read(path, node, type_.type)
    if isinstance(type_, mi.UnionType):
        if _is_null(node) and type_.includes_none:
            return None
        return _read(path, node, _member(node, type_))
    if isinstance(type_, mi.StructType):
        return _struct(path, node, type_)
    if isinstance(type_, mi.DictType):
        return {key.value: _read(path, value, type_.value_type) for key, value in _pairs(path, node)}
    if isinstance(type_, mi.ListType):
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [_read(path, item, type_.item_type) for item in items if not _is_null(item)]
    if not isinstance(node, yaml.ScalarNode):
        raise _error(path, node, "expected a single value. Put text that starts with { or [ in quotes.")
    return _scalar(path, node, type_)


def _member(node: yaml.Node, union: mi.UnionType) -> mi.Type:
    """The member of a union that has the node's shape."""
    if shape := _SHAPES.get(type(node)):
        fitting = [member for member in union.types if isinstance(member, shape)]
    else:
        fitting = [member for member in union.types if not isinstance(member, _NOT_SCALARS)]
    return (fitting or union.types)[0]


def _pairs(path: Path, node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    if _is_null(node):
        return []
    if not isinstance(node, yaml.MappingNode):
        raise _error(path, node, "expected `key: value` pairs here.")
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _error(path, key, "expected a name as key. Put text that starts with { or [ in quotes.")
        if key.tag.endswith(":merge"):
            for base in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):
                merged |= {name.value: (name, content) for name, content in _pairs(path, base)}
        elif key.value in own:
            raise _error(path, key, f"'{key.value}' is given twice. Keep one.")
        else:
            own[key.value] = (key, value)
    return list((merged | own).values())


def _struct(path: Path, node: yaml.Node, type_: mi.StructType) -> Any:
    fields = {field.encode_name: field for field in type_.fields}
    values = {}
    for key, value in _pairs(path, node):
        field = fields.get(key.value.lower())
        if field is None:
            raise _error(path, key, unknown("key", key.value, fields))
        if field.name in values:
            raise _error(path, key, f"'{key.value}' is given twice. Keep one.")
        if not _is_null(value):
            values[field.name] = _read(path, value, field.type)
    if missing := [name for name, field in fields.items() if field.required and field.name not in values]:
        raise _error(path, node, f"the key '{missing[0]}' is missing here.")
    return type_.cls(**values)


_SCALARS: dict[type, tuple[Any, str]] = {
    mi.IntType: (int, "a whole number"),
    mi.FloatType: (float, "a number"),
}


def _scalar(path: Path, node: yaml.ScalarNode, type_: mi.Type) -> Any:
    text: str = node.value
    choices: dict[str, Any] = {}
    if isinstance(type_, mi.BoolType):
        choices = dict(yaml.SafeLoader.bool_values)
    elif isinstance(type_, mi.LiteralType):
        choices = {str(value): value for value in type_.values}
    elif isinstance(type_, mi.EnumType) and issubclass(type_.cls, enum.Enum):
        choices = {str(member.value): member for member in type_.cls}
    if choices:
        if (choice := by_name(text, choices.items())) is None:
            raise _error(path, node, unknown("value", text, choices))
        return choice
    convert, expected = _SCALARS.get(type(type_), (str, ""))
    try:
        return convert(text)
    except ValueError:
        raise _error(path, node, f"expected {expected}, not '{text}'.") from None
