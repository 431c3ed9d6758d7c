"""A Hop project's settings, with those of a `hopcat.yaml` beside them laid on top."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import yaml
from msgspec import structs

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.layout import by_name
from hopcat_core.base.names import spelling
from hopcat_core.base.yamlfile import Document
from hopcat_core.hop.connections import HopVariables, connection_settings
from hopcat_core.hop.node import Node, json_node, metadata_nodes
from hopcat_core.project import Project
from hopcat_core.project.config import Group, ProjectConfig
from hopcat_core.project.environments import within

T = TypeVar("T")
_USUAL_CATALOG, _USUAL_FOLDER = "local-catalog", "${PROJECT_HOME}/catalog-data"


def read_hop_project(
    home: Path, document: Document[ProjectConfig] | None, environment_name: str = ""
) -> Project:
    own, environment = within(document.value if document else ProjectConfig(), environment_name)

    def project_of(config: ProjectConfig, variables: Mapping[str, str]) -> Project:
        return Project(home, config, HopVariables(home, variables, environment), environment)

    settings = json_node(project_of(own, own.variables), home / "project-config.json")
    variables = _variables(settings) | own.variables
    project = project_of(own, variables)
    connections = {
        name: connection_settings(name, node) for name, node in metadata_nodes(project, "rdbms").items()
    }
    groups = {
        name: _group(node) for name, node in metadata_nodes(project, "resource-definition-group").items()
    }
    changed = {
        name: _merged(by_name(name, groups.items()), document, name) for name in own.groups if document
    }
    catalogs = _overridden(_catalogs(project), own.catalogs)
    name = own.name or _name(project, catalogs)
    config = structs.replace(
        own,
        name=name,
        description=own.description or settings.raw("description"),
        variables={"HOP_PROJECT_NAME": name} | variables,
        connections=_overridden(connections, own.connections),
        catalogs=catalogs,
        groups=_overridden(groups, changed),
    )
    return project_of(config, config.variables)


def _variables(settings: Node) -> dict[str, str]:
    """The variables of the environment files and of the project. As in Hop, the project's win."""
    project = settings.project
    files = [project.path(file, "environment") for file in project.config.environment]
    if not files and len(present := list(project.home.glob("environments/*.json"))) == 1:
        files = present

    def declared(nodes: list[Node]) -> dict[str, str]:
        return {node.raw("name"): node.element.findtext("value", "") for node in nodes}

    found = declared([node for path in files for node in json_node(project, path).each("variables")])
    found["HOP_METADATA_FOLDER"] = settings.raw("metadataBaseFolder") or "${PROJECT_HOME}/metadata"
    found["HOP_DATASETS_FOLDER"] = settings.raw("dataSetsCsvFolder") or "${PROJECT_HOME}/datasets"
    return found | declared(settings.each("config/variables"))


def _catalogs(project: Project) -> dict[str, str]:
    """The folder of each enabled catalog, with Hop's default catalog first."""
    found = {
        name: node.raw("catalog/FILE/storageDirectory") or _USUAL_FOLDER
        for name, node in metadata_nodes(project, "data-catalog").items()
        if node.flag("enabled", absent=True)
    }
    if not found and not project.config.catalogs:
        return {_USUAL_CATALOG: _USUAL_FOLDER}
    return dict(sorted(found.items(), key=lambda item: item[0] != _USUAL_CATALOG))


def _name(project: Project, catalogs: Mapping[str, str]) -> str:
    """The project's name: that of its folder, as in Hop.

    If the catalog holds sources only under another name, that name is used, so a renamed clone works.
    """
    names: list[str] = []
    for folder in catalogs.values():
        with suppress(ProjectError):
            names += sorted(path.parent.name for path in project.path(folder).glob("hop/*/sources"))
    return names[0] if names and project.home.name not in names else project.home.name


def _group(node: Node) -> Group:
    def paths(key: str) -> list[str]:
        return [path for node in node.each(key) if (path := node.raw("."))]

    return Group(
        description=node.raw("description"),
        data_vault=paths("data_vault_model"),
        business_vault=paths("business_vault_model"),
        dimensional=paths("dimensional_model"),
        catalog=node.raw("dataCatalogConnection"),
        business_process_catalog=node.raw("businessProcessCatalog"),
        preview_row_limit=node.number("previewRowLimit", 10),
        detailed_type_checking=node.flag("detailedDataTypeChecking", absent=True),
    )


def _merged(from_hop: Group | None, document: Document[ProjectConfig], name: str) -> Group:
    """Hop's group, overridden by each key that hopcat.yaml writes, even one set to its default."""

    def keys(node: yaml.Node | None) -> dict[str, yaml.Node]:
        return (
            {key.value.lower(): value for key, value in node.value}
            if isinstance(node, yaml.MappingNode)
            else {}
        )

    written = keys(keys(keys(document.root).get("groups")).get(name.lower()))
    usual = Group()
    own = structs.asdict(document.value.groups[name])
    given = {key: value for key, value in own.items() if key in written or value != getattr(usual, key)}
    return structs.replace(from_hop or usual, **given)


def _overridden(from_hop: Mapping[str, T], own: Mapping[str, T]) -> dict[str, T]:
    return {**from_hop, **{spelling(name, from_hop) or name: value for name, value in own.items()}}
