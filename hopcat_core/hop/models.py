"""Hop's model files. Where Hop behaves differently from hopcat, that becomes a field's value here."""

from pathlib import Path

from hopcat_core.base.errors import ProjectError
from hopcat_core.hop.business import BusinessReader
from hopcat_core.hop.dimensional import DimensionalReader
from hopcat_core.hop.reader import HopReader, Library
from hopcat_core.hop.vault import VaultReader
from hopcat_core.models import Model
from hopcat_core.project import Project

__all__ = ["Library", "read_hop_model"]
_READERS: dict[str, type[HopReader]] = {
    ".hdv": VaultReader,
    ".hbv": BusinessReader,
    ".hdm": DimensionalReader,
}


def read_hop_model(project: Project, path: Path, library: Library | None = None) -> Model:
    """Read a model file, without contracts or connections. Calls that share a `library` read a file once."""
    try:
        return (library or Library(project)).open(_READERS[path.suffix.lower()], path).model()
    except RecursionError:
        raise ProjectError(f"{path}: its tables point at each other in too long a chain.") from None
