"""Objects in Hop's metadata folders: `<kind>/<name>.json`."""

from pathlib import Path
from typing import Any

from hopcat_core.base.files import read_json
from hopcat_core.project import Project


def read_object(path: Path) -> dict[str, Any]:
    return read_json(path, dict[str, Any], "a JSON object in UTF-8")


def metadata_files(project: Project, kind: str) -> dict[str, tuple[Path, dict[str, Any]]]:
    """Each object's file and content, by name. If two share a name, the earlier folder wins."""
    found: dict[str, tuple[Path, dict[str, Any]]] = {}
    for folder in project.metadata_folders:
        for path in sorted((folder / kind).glob("*.json")):
            content = read_object(path)
            found.setdefault(str(content.get("name") or "").strip() or path.stem, (path, content))
    return found


def read_metadata(project: Project, kind: str) -> dict[str, dict[str, Any]]:
    return {name: content for name, (_, content) in metadata_files(project, kind).items()}
