"""The file catalog: contracts and published layouts, in Hop's record format."""

from hopcat_core.catalog.fields import layout_of, with_layout
from hopcat_core.catalog.record import Record
from hopcat_core.catalog.store import Catalog, open_catalog

__all__ = ["Catalog", "Record", "layout_of", "open_catalog", "with_layout"]
