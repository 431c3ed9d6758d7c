"""Models written in YAML."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hopcat_core.base.errors import ProjectError
from hopcat_core.base.yamlfile import Document, read_yaml, top_keys
from hopcat_core.models.modelset import Contracts
from hopcat_core.models.scope import Scope
from hopcat_core.models.table import Layer
from hopcat_core.models.yaml.business import BusinessFile, BusinessReader
from hopcat_core.models.yaml.dimensional import DimensionalFile, DimensionalReader
from hopcat_core.models.yaml.reader import ModelFile, Reader, SqlModelFile
from hopcat_core.models.yaml.vault import VaultFile, VaultReader
from hopcat_core.project import Project

FILE_TYPES: dict[Layer, type[ModelFile]] = {"dv": VaultFile, "bv": BusinessFile, "dm": DimensionalFile}
_READERS: dict[Layer, type[Reader]] = {"dv": VaultReader, "bv": BusinessReader, "dm": DimensionalReader}


def yaml_reader(
    project: Project, path: Path, layer: Layer, contracts: Callable[[str], Contracts], scope: Scope
) -> Reader:
    """Read a file and offer its tables to `scope`. They are built when `model()` or another table asks.

    `contracts` gives those of the catalog that the file names.
    """
    document: Document[Any] = read_yaml(path, FILE_TYPES[layer])
    return _READERS[layer](project, document, contracts(document.value.catalog), scope)


def yaml_layer(path: Path) -> Layer:
    """The layer of a model file, by its sections."""
    keys = top_keys(path) - {"columns", *SqlModelFile.__struct_fields__}
    for layer, type_ in FILE_TYPES.items():
        if keys & set(type_.__struct_fields__):
            return layer
    raise ProjectError(
        f"{path} is not a model: it has no section such as hubs, scd2, tables, dimensions or facts."
    )
