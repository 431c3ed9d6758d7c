"""JSON Schemas, with which editors complete and check the YAML files."""

import os
from pathlib import Path

import msgspec

from hopcat_core.base.files import as_json, write_atomically
from hopcat_core.models.table import LAYERS
from hopcat_core.models.yaml import FILE_TYPES
from hopcat_core.project import Project
from hopcat_core.project.config import ProjectConfig

FOLDER = "work/schemas"


def write_schemas(project: Project, folder: Path | None = None) -> list[Path]:
    """One for hopcat.yaml and one for each kind of model, by default in `work/schemas`."""
    written = []
    for name, type_ in {"hopcat": ProjectConfig, **{LAYERS[k]: v for k, v in FILE_TYPES.items()}}.items():
        written.append(path := (folder or project.home / FOLDER) / f"{name}.schema.json")
        write_atomically(path, as_json(msgspec.json.schema(type_)))
    return written


def schema_line(home: Path, file: Path, name: str) -> str:
    """The comment that points an editor from `file` to a schema."""
    schema = os.path.relpath(home / FOLDER / f"{name}.schema.json", file.parent)
    return f"# yaml-language-server: $schema={Path(schema).as_posix()}\n"
