"""The file catalog: contracts and published layouts.

They are stored in Hop's record format (`record.py`), which only this package and `hop/` know.
"""

from hopcat_core.catalog.contract import Acknowledgement, Contract, QualityBinding, TextFormat
from hopcat_core.catalog.deliveries import DeliverySettings
from hopcat_core.catalog.limits import ContentLimits
from hopcat_core.catalog.locations import (
    CsvDialect,
    InDatabase,
    InFiles,
    InFunction,
    InIceberg,
    InQuery,
    InSourceModel,
)
from hopcat_core.catalog.store import Catalog, open_catalog, published_catalog, registered_models
from hopcat_core.catalog.versions import Version, list_versions, read_version, tag_version

__all__ = [
    "Acknowledgement", "Catalog", "ContentLimits", "Contract", "CsvDialect", "DeliverySettings", "InDatabase",
    "InFiles", "InFunction", "InIceberg", "InQuery",
    "InSourceModel", "QualityBinding", "TextFormat", "Version", "list_versions",
    "open_catalog", "published_catalog", "read_version", "registered_models", "tag_version",
]  # fmt: skip
