"""hopcat on Dagster. Start at `build_definitions`."""

import importlib
from typing import TYPE_CHECKING, Any

from hopcat_dagster import collector

if TYPE_CHECKING:
    from hopcat_dagster.component import HopcatComponent
    from hopcat_dagster.definitions import build_definitions
    from hopcat_dagster.factories import data_set_asset, data_set_check, dictionary_asset, discovery_asset
    from hopcat_dagster.resources import CatalogResource, DiscoveryResource, OpsResource

__all__ = [
    "CatalogResource", "DiscoveryResource", "HopcatComponent", "OpsResource", "build_definitions",
    "data_set_asset", "data_set_check", "dictionary_asset", "discovery_asset",
]  # fmt: skip


@collector.paused()
def __getattr__(name: str) -> Any:
    # Imported on use, so that a command can report a wrong project without waiting for Dagster.
    for module in ("resources", "definitions", "factories", "component") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(name)
