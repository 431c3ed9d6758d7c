"""pyiceberg's own settings, from `.pyiceberg.yaml` and `PYICEBERG_CATALOG__…` variables."""

import re
from typing import Any

from hopcat_core.base.secrets import remember

_SECRET = re.compile("token$|secret|credential|password|key$")


def own_settings(name: str = "", uri: str = "") -> dict[str, Any]:
    """pyiceberg's settings for the catalog with this name or URI; else the default's, if that has no URI.

    So one catalog's token is never sent to another.
    """
    from pyiceberg.utils.config import Config

    config = Config()
    catalogs = {known: config.get_catalog_config(known) or {} for known in config.get_known_catalogs()}
    at_uri = (own for own in catalogs.values() if uri and str(own.get("uri")).rstrip("/") == uri.rstrip("/"))
    default = catalogs.get(config.get_default_catalog_name().lower(), {})
    found = catalogs.get(name.lower()) or next(at_uri, {} if "uri" in default else default)
    for key, value in found.items():
        if isinstance(value, str) and _SECRET.search(key):
            remember(value)
    return dict(found)


def catalog_names() -> list[str]:
    from pyiceberg.utils.config import Config

    return Config().get_known_catalogs()
