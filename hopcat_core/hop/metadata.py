"""Objects in Hop's metadata folders: `<kind>/<name>.json`."""

from pathlib import Path
from typing import Any

import msgspec

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import read_project_file
from hopcat_core.project import Project


def read_json(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(read_project_file(path).decode("utf-8-sig"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProjectError(f"{path} is not a JSON object in UTF-8: {error}.") from error


def metadata_files(project: Project, kind: str) -> list[Path]:
    return [path for folder in project.metadata_folders for path in sorted((folder / kind).glob("*.json"))]


def read_metadata(project: Project, kind: str) -> dict[str, dict[str, Any]]:
    """All objects of a kind, by name. Of two with one name, that of the earlier folder counts."""
    found: dict[str, dict[str, Any]] = {}
    for path in metadata_files(project, kind):
        content = read_json(path)
        found.setdefault(str(content.get("name") or path.stem), content)
    return found
