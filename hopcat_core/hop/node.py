"""Settings in Hop's XML or JSON, read by Hop's rules. A configuration has the same keys in both."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar
from xml.etree.ElementTree import Element, ParseError, SubElement, TreeBuilder

from defusedxml.ElementTree import DefusedXMLParser

from hopcat_core.base.dates import parse_moment
from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.files import read_project_file
from hopcat_core.base.layout import by_name
from hopcat_core.catalog.hop_types import HOP_TYPES, hop_size, hop_type_id
from hopcat_core.hop.metadata import metadata_files, read_object
from hopcat_core.project import Project

T = TypeVar("T")
MAX_DEPTH = 40


@dataclass(frozen=True)
class Node:
    """An element of a Hop file. A `key` is a child's tag, or a path such as `tables/table`."""

    element: Element
    path: Path
    project: Project

    def each(self, key: str) -> list["Node"]:
        return [Node(child, self.path, self.project) for child in self.element.iterfind(key)]

    def one(self, key: str) -> "Node":
        """The first element at `key`. An absent element reads as an empty one."""
        found = self.element.find(key)
        return Node(Element(key) if found is None else found, self.path, self.project)

    def raw(self, key: str) -> str:
        """The text at `key`, stripped, with its variables unexpanded."""
        return self.element.findtext(key, "").strip()

    def exact(self, key: str, default: str = "") -> str:
        """The text at `key`, expanded but not stripped, for settings where a blank text is a value."""
        return self.project.variables.expand(self.element.findtext(key, default), f"{key} in {self.path}")

    def text(self, key: str, default: str = "") -> str:
        """The text at `key`, expanded and stripped; `default` if that leaves nothing."""
        return self.exact(key).strip() or default

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(filter(None, (node.text(".") for node in self.each(key))))

    def flag(self, key: str, absent: bool = False) -> bool:
        return self.text(key, "y" if absent else "n").lower() in ("y", "yes", "true", "t")

    def size(self, key: str) -> int | None:
        return hop_size(self.text(key)[:18])

    def number(self, key: str, default: int = 0) -> int:
        try:
            return int(self.text(key, str(default)))
        except ValueError:
            raise self.error(f"{key} must be a whole number, not '{self.text(key)}'.") from None

    def moment(self, key: str, default: date | str = "") -> datetime:
        try:
            return parse_moment(self.text(key, str(default)))
        except ProjectError as error:
            raise self.error(f"{key}: {error}") from None

    def hop_type(self, key: str) -> int:
        """The id of a type that is given by id or name; 0 for none."""
        if (found := hop_type_id(self.text(key, "0")[:20])) is None:
            raise self.error(unknown(key, self.text(key), HOP_TYPES))
        return found

    def choice(self, key: str, values: Mapping[str, T]) -> T:
        """The entry of `values` that the text at `key` names. The first entry is the default."""
        if (found := by_name(self.text(key, next(iter(values))), values.items())) is None:
            raise self.error(unknown(key, self.text(key), values))
        return found

    def matches(self, key: str, value: str) -> bool:
        """Whether a rule's pattern, which may be a regex, a glob or a plain name, admits the value."""
        pattern = self.raw(key)
        if not (pattern.startswith("^") or "(" in pattern or "[" in pattern):
            return not pattern or fnmatchcase(value.casefold(), pattern.casefold())
        try:
            return bool(re.search(pattern, value, re.IGNORECASE))
        except re.error as error:
            raise self.error(f"{key} '{pattern}' is not a regular expression: {error}.") from None

    def matches_type(self, hop_type: int) -> bool:
        wanted = self.text("matchHopType").casefold()
        return wanted == str(hop_type) or HOP_TYPES[hop_type].casefold().startswith(wanted)

    def error(self, message: str) -> ProjectError:
        name = self.raw("name")
        return ProjectError(f"{self.path}: {name}: {message}" if name else f"{self.path}: {message}")


def read_xml(project: Project, path: Path, root: str) -> Node:
    parser = DefusedXMLParser(target=TreeBuilder(insert_comments=True), forbid_dtd=True)
    try:
        parser.feed(read_project_file(path))
        element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise ProjectError(f"{path} is not XML that Hop writes: {error}.") from error
    if element.tag != root:
        raise ProjectError(f"{path} holds a <{element.tag}>, where a <{root}> is needed.")
    level = [element]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in parent]
    if level:
        raise ProjectError(f"{path} is past the limit of {MAX_DEPTH} levels.")
    return Node(element, path, project)


def json_node(project: Project, path: Path, content: dict[str, Any] | None = None) -> Node:
    def fill(element: Element, value: Any, depth: int) -> Element:
        if depth > MAX_DEPTH:
            raise ProjectError(f"{path} is past the limit of {MAX_DEPTH} levels.")
        if not isinstance(value, dict):
            element.text = str(value)
            return element
        for key, items in value.items():
            for item in items if isinstance(items, list) else [items]:
                if item is not None:
                    fill(SubElement(element, key), item, depth + 1)
        return element

    return Node(fill(Element("json"), content or read_object(path), 0), path, project)


def metadata_nodes(project: Project, kind: str) -> dict[str, Node]:
    return {name: json_node(project, *file) for name, file in metadata_files(project, kind).items()}


def model_name(root: Node) -> str:
    return root.path.stem if root.flag("name_sync_with_filename") else root.text("name", root.path.stem)
