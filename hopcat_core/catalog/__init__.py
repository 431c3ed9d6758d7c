"""The file catalog: contracts and published layouts, in Hop's record format."""

from hopcat_core.catalog.fields import layout_of, with_layout
from hopcat_core.catalog.limits import ContentLimits, content_limits
from hopcat_core.catalog.record import Record
from hopcat_core.catalog.store import Catalog, open_catalog, published_catalog, registered_models
from hopcat_core.catalog.versions import Version, list_versions, read_version, tag_version

__all__ = [
    "Catalog", "ContentLimits", "Record", "Version", "content_limits", "layout_of", "list_versions",
    "open_catalog", "published_catalog", "read_version", "registered_models", "tag_version", "with_layout",
]  # fmt: skip
