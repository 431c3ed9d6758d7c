"""Lists a model in a group."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.files import locked, read_project_file, replacing
from hopcat_core.base.layout import by_name
from hopcat_core.base.yamlfile import read_yaml
from hopcat_core.models.generate import snake_case
from hopcat_core.models.table import LAYERS
from hopcat_core.project import Project
from hopcat_core.project.config import Group, ProjectConfig
from hopcat_core.project.project import CONFIG_FILE
from hopcat_core.starter.editing import with_last_item
from hopcat_core.workspace import layer_of, load_models


@dataclass(frozen=True)
class Listed:
    group: str
    layer: str
    path: str
    added: bool
    """False if the group listed it already."""


def chosen_group(project: Project, name: str | None) -> tuple[str, Group]:
    """A group that may be new. Without a name it is the only one, or else is named like the project."""
    groups = project.config.groups
    if (groups and not name) or (name and by_name(name, groups.items())):
        return project.group(name)
    return name or snake_case(project.name), Group()


def add_model(project: Project, path: Path, group: str | None = None) -> Listed:
    """List a model last in its layer, in hopcat.yaml, if the group's models can then be read together."""
    path = path.resolve()
    name, before = chosen_group(project, group)
    key = LAYERS[layer_of(path)]
    text = project.portable(path).removeprefix("${PROJECT_HOME}/")
    paths: list[str] = getattr(before, key)
    if path in (project.path(listed).resolve() for listed in paths):
        return Listed(name, key, text, added=False)
    _ = load_models(project, name, structs.replace(before, **{key: [*paths, text]})).tables
    file = (project.home / CONFIG_FILE).resolve()
    with locked(project.work / "settings.lock", CONFIG_FILE), replacing(file) as draft:
        old = read_project_file(file) if file.exists() else b""
        try:
            draft.write_bytes(with_last_item(old.decode(), ("groups", name, key), [*paths, text]).encode())
            written = by_name(name, read_yaml(draft, ProjectConfig).value.groups.items())
        except (ProjectError, UnicodeError):
            written = None
        if not written or getattr(written, key)[-1:] != [text]:
            raise ProjectError(f"{file} is laid out in a way hopcat cannot edit. Add {text} to {name}.{key}.")
    return Listed(name, key, text, added=True)
