"""Opens a project and its groups. Past this point, nothing knows whether a file was YAML or Hop's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from hopcat_core.base.errors import ProjectError, unknown
from hopcat_core.base.names import spelling
from hopcat_core.base.yamlfile import Document, read_yaml
from hopcat_core.catalog import Contract, open_catalog, registered_models
from hopcat_core.models import Layer, Model, ModelSet, Table
from hopcat_core.models.feed_order import with_feed_order
from hopcat_core.models.modelset import Contracts, model_path
from hopcat_core.models.scope import Scope
from hopcat_core.models.table import LAYERS
from hopcat_core.models.yaml import yaml_layer, yaml_reader
from hopcat_core.models.yaml.reader import Reader
from hopcat_core.project import Project
from hopcat_core.project.config import Group, ProjectConfig
from hopcat_core.project.environments import names_of, within
from hopcat_core.project.project import CONFIG_FILE
from hopcat_core.project.variables import Variables, chosen_environment

if TYPE_CHECKING:
    from hopcat_core.hop.models import Library

HOP_CONFIG_FILE = "project-config.json"
HOP_LAYERS: dict[str, Layer] = {".hdv": "dv", ".hbv": "bv", ".hdm": "dm"}
YAML_SUFFIXES = (".yaml", ".yml")


def open_project(directory: str | Path | None = None, environment: str | None = None) -> Project:
    """The project in `directory`, by default the working directory, or in the nearest folder above it.

    The environment is by default that of HOPCAT_ENV, else the project's `default_environment`.
    """
    start = Path(directory or ".").resolve()
    for home in (start, *start.parents):
        if (home / HOP_CONFIG_FILE).is_file() or (home / CONFIG_FILE).is_file():
            break
    else:
        raise ProjectError(
            f"There is no {CONFIG_FILE} in or above {start}. `hopcat init DIR` starts a project."
        )
    document = _settings(home)
    default = document.value.default_environment if document else ""
    project = _open(home, document, environment or chosen_environment(home) or default)
    if project.config.environments:
        from hopcat_core import isolation

        isolation.refuse_unknown_connections(project, _open(home, document, ""))
        isolation.refuse_shared_history(project, _other_environments(project))
    return project


def _settings(home: Path) -> Document[ProjectConfig] | None:
    return read_yaml(home / CONFIG_FILE, ProjectConfig) if (home / CONFIG_FILE).is_file() else None


def _open(home: Path, document: Document[ProjectConfig] | None, name: str) -> Project:
    if (home / HOP_CONFIG_FILE).is_file():
        from hopcat_core.hop.project import read_hop_project

        return read_hop_project(home, document, name)
    assert document is not None
    if not document.value.name.strip():
        raise document.error("the key 'name' is missing. It names the project in the catalog.")
    config, environment = within(document.value, name)
    return Project(home, config, Variables(home, config.variables, environment), environment)


def _other_environments(project: Project) -> list[Project]:
    document, others = _settings(project.home), []
    for name in names_of(project.config):
        if name != project.environment.name:
            with suppress(ProjectError):  # its files need not be on this machine
                others.append(_open(project.home, document, name))
    return others


def load_group(
    project: Project, name: str | None = None, *, catalog: str | None = None, also: Sequence[str] = ()
) -> ModelSet:
    """A group's models. The name may be left out when there is one. `catalog` overrides the group's.

    `also` are paths of models that are wanted, listed or not. Without a name, they choose the group.
    """
    paths = [path for given in also if (path := model_path(project, given))]
    groups = project.config.groups

    def unlisted(group: Group) -> list[Path]:
        listed = {project.path(text).resolve() for key in LAYERS.values() for text in getattr(group, key)}
        return [path for path in paths if path not in listed]

    if paths and not name and len(groups) != 1:
        name = next(
            (candidate for candidate, group in groups.items() if len(unlisted(group)) < len(paths)), None
        )
    name, group = project.group(name) if name or not paths or len(groups) == 1 else (paths[0].stem, Group())
    for path in unlisted(group):
        key = LAYERS[layer_of(path)]
        group = structs.replace(group, **{key: [*getattr(group, key), project.portable(path)]})
    models = load_models(project, name, group, catalog=catalog)
    if not paths:
        _refuse_unknown_tables(models)
    if project.config.environments:
        from hopcat_core import isolation

        others = _other_environments(project)
        isolation.refuse_shared_warehouse(
            models, others, partial(load_models, name=name, group=group, catalog=catalog)
        )
    return models


def _refuse_unknown_tables(models: ModelSet) -> None:
    """Each entry of `tables` in hopcat.yaml is for a table of some group."""
    project, names = models.project, []
    groups = project.config.groups.items()
    others = (load_models(project, name, settings) for name, settings in groups if name != models.name)
    try:
        for group in chain([models], others):
            names += [table.name for model in group.models for table in model.tables]
            if not (odd := [name for name in project.config.tables if spelling(name, names) is None]):
                return
    except ProjectError:  # that group may have the table
        return
    raise ProjectError(f"{CONFIG_FILE}, under `tables`: {unknown('table', odd[0], names)}")


def layer_of(path: Path) -> Layer:
    return HOP_LAYERS.get(path.suffix.lower()) or yaml_layer(path)


def load_models(project: Project, name: str, group: Group, *, catalog: str | None = None) -> ModelSet:
    """The models that `group` lists, whether or not the project has that group."""
    return _loaded(name, group, _Shelf(project, catalog or group.catalog))


def reloaded(models: ModelSet, proposed: Iterable[Contract]) -> ModelSet:
    """The same models, read again as if the catalog had these contracts."""
    project = models.project
    catalogs = {open_catalog(project, model.catalog).name for model in models.models}
    chosen = models.catalog.name if catalogs == {models.catalog.name} else models.group.catalog
    return _loaded(models.name, models.group, _Shelf(project, chosen, proposed))


def _loaded(name: str, group: Group, shelf: "_Shelf") -> ModelSet:
    project = shelf.project
    scope = Scope(shelf.published)
    pending = [shelf.offer(path, layer, scope) for layer, path in _listed(project, name, group)]
    models = [_answered(project, entry.model() if isinstance(entry, Reader) else entry) for entry in pending]
    models = [replace(model, catalog=shelf.chosen or model.catalog) for model in models]
    models = [with_feed_order(model, shelf.contracts(model.catalog)) for model in models]
    readers = {model: shelf.contracts(model.catalog) for model in models}
    return ModelSet(project, name, group, models, Contracts.pooled(readers, shelf.opened.values()))


class _Shelf:
    """Reads model files. `chosen` is the catalog that overrides those which the models name."""

    def __init__(self, project: Project, chosen: str, proposed: Iterable[Contract] = ()) -> None:
        self.project, self.chosen = project, chosen
        self._proposed = {contract.key: contract for contract in proposed}
        self.opened = {"": self._contracts_of(chosen)}
        self._library: Library | None = None

    def _contracts_of(self, *catalogs: str) -> Contracts:
        return Contracts(
            [replace(open_catalog(self.project, name), proposed=self._proposed) for name in catalogs]
        )

    def contracts(self, catalog: str) -> Contracts:
        name = "" if self.chosen else catalog
        if name not in self.opened:
            self.opened[name] = self._contracts_of(name, "")
        return self.opened[name]

    def offer(self, path: Path, layer: Layer, scope: Scope) -> Model | Reader:
        if path.suffix.lower() not in HOP_LAYERS:
            return yaml_reader(self.project, path, layer, self.contracts, scope)
        from hopcat_core.hop.models import Library, read_hop_model

        self._library = self._library or Library(self.project)
        scope.offer_model(model := read_hop_model(self.project, path, self._library))
        return model

    def published(self, model: str, scope: Scope) -> None:
        """Offer the tables of a model outside the group, which the registry knows from its last load."""
        project = self.project
        known = (entry for name in project.catalog_names for entry in registered_models(project, name))
        for path in {project.path(file) for name, file in known if name.casefold() == model.casefold()}:
            self.offer(path, layer_of(path), scope)
            if path.suffix.lower() in YAML_SUFFIXES and layer_of(path) != "dv":
                for layer, earlier in self._listed_before(path):
                    self.offer(earlier, layer, scope)

    def _listed_before(self, path: Path) -> Sequence[tuple[Layer, Path]]:
        """The models that come before this one in its own group. It may name their tables."""
        for name, group in self.project.config.groups.items():
            with suppress(ProjectError):  # a broken group is reported when it is opened
                listed = _listed(self.project, name, group)
                files = [file for _, file in listed]
                if path.resolve() in files:
                    return listed[: files.index(path.resolve())]
        return []


def _listed(project: Project, name: str, group: Group) -> Sequence[tuple[Layer, Path]]:
    found: dict[Path, Layer] = {}
    for layer, key in LAYERS.items():
        for text in getattr(group, key):
            path = project.path(text, f"group '{name}'").resolve()
            suffix = path.suffix.lower()
            if path in found:
                raise ProjectError(f"The group '{name}' lists {text} twice. Keep one.")
            if suffix not in YAML_SUFFIXES and HOP_LAYERS.get(suffix) != layer:
                advice = " A group lists models; they name the contracts." if suffix == ".json" else ""
                raise ProjectError(f"The group '{name}' lists {text}, which is not a {key} model.{advice}")
            if not path.is_file():
                raise ProjectError(f"The group '{name}' lists {text}, but there is no file {path}.")
            found[path] = layer
    return [(layer, path) for path, layer in found.items()]


def _answered(project: Project, model: Model) -> Model:
    """The model with what `tables` in hopcat.yaml says of its tables."""

    def answered(table: Table) -> Table:
        settings = project.table_settings(table.name)
        given: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key in settings.__struct_fields__
            if (value := getattr(settings, key)) not in (None, [])
        }
        if odd := [
            key for key in given if not hasattr(table, key) or (key == "mode" and table.kind != "fact")
        ]:
            raise ProjectError(
                f"{CONFIG_FILE}: `{odd[0]}` does not apply to {table.name}, which is a {table.kind}."
            )
        return replace(table, **given) if given else table

    return replace(model, tables=tuple(map(answered, model.tables)))
