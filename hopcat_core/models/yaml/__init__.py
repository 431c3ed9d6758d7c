"""Models written in YAML."""

from pathlib import Path

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import read_yaml, top_keys
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.table import Layer
from hopcat_core.models.yaml.business import BusinessFile, BusinessReader
from hopcat_core.models.yaml.dimensional import DimensionalFile, DimensionalReader
from hopcat_core.models.yaml.reader import ModelFile, Reader, Scope, SqlModelFile
from hopcat_core.models.yaml.vault import VaultFile, VaultReader
from hopcat_core.project import Project

FILE_TYPES: dict[Layer, type[ModelFile]] = {"dv": VaultFile, "bv": BusinessFile, "dm": DimensionalFile}


def yaml_reader(project: Project, path: Path, layer: Layer, contracts: Contracts, scope: Scope) -> Reader:
    """Read a file and offer its tables to `scope`. They are built when `model()` or another table asks."""
    match layer:
        case "dv":
            return VaultReader(project, read_yaml(path, VaultFile), contracts, scope)
        case "bv":
            return BusinessReader(project, read_yaml(path, BusinessFile), contracts, scope)
        case "dm":
            return DimensionalReader(project, read_yaml(path, DimensionalFile), contracts, scope)


def yaml_layer(path: Path) -> Layer:
    """The layer of a model file, by its sections."""
    keys = top_keys(path) - {"columns", *SqlModelFile.__struct_fields__}
    for layer, type_ in FILE_TYPES.items():
        if keys & set(type_.__struct_fields__):
            return layer
    raise ProjectError(
        f"{path} is not a model: it has no section such as hubs, scd2, tables, dimensions or facts."
    )
