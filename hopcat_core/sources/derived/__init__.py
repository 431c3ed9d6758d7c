"""COMPOSITE, JSON and PIPELINE feeds, which a source model defines, and the type mappings of its tables."""

from hopcat_core.sources.derived.discovery import discover, mapped_tables
from hopcat_core.sources.derived.reading import read

__all__ = ["discover", "mapped_tables", "read"]
