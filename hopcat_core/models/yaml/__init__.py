"""Models written in YAML."""

from pathlib import Path

from hopcat_core.base.yamlfile import read_yaml
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.table import Layer
from hopcat_core.models.yaml.business import BusinessFile, BusinessReader
from hopcat_core.models.yaml.dimensional import DimensionalFile, DimensionalReader
from hopcat_core.models.yaml.reader import ModelFile, Reader, Scope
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
