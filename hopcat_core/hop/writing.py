"""Edits one of Hop's XML files, keeping whatever else it holds."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import locked, read_project_file, write_atomically
from hopcat_core.base.text import NOT_XML
from hopcat_core.hop.node import Node, read_xml
from hopcat_core.project import Project

_COMMENTS_ON_TOP = re.compile(r"\ufeff?(?:<\?xml[^>]*>\s*)?((?:<!--.*?-->\s*)*)", re.DOTALL)


@contextmanager
def editing(project: Project, path: Path, tag: str) -> Iterator[Node]:
    """Yield a file's root element, empty for a new file, then write the file as Hop would."""
    with locked(project.work / "hop-models.lock", str(path)):
        root, top = Node(Element(tag), path, project), ""
        if path.exists():
            root = read_xml(project, path, tag)
            match = _COMMENTS_ON_TOP.match(read_project_file(path).decode(errors="replace"))
            top = match[1] if match else ""
        yield root
        indent(root.element)
        text = tostring(root.element, encoding="unicode").replace(" />", "/>")
        if bad := NOT_XML.search(text):
            raise ProjectError(
                f"XML cannot hold the control character in {text[: bad.end()].rpartition('>')[2]!r}."
            )
        write_atomically(path, f"{top}{text}\n")


def child_of(element: Element, tag: str) -> Element:
    """The child with that tag, which is added if it is missing."""
    found = element.find(tag)
    return SubElement(element, tag) if found is None else found


def set_texts(element: Element, values: Mapping[str, object]) -> None:
    for tag, value in values.items():
        child_of(element, tag).text = str(value)
