"""Posting JSON to a user's server."""

import http.client
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

import msgspec

from hopcat_core.base.errors import HopcatError


class NotDelivered(HopcatError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(str(cause))
        self.answered = isinstance(cause, urllib.error.HTTPError)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the body, and hand a key to another server."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post_json(url: str, value: object, headers: Mapping[str, str] = {}, timeout: float = 30) -> None:
    body, headers = msgspec.json.encode(value), {"Content-Type": "application/json", **headers}
    try:
        request = urllib.request.Request(url, body, dict(headers))
        urllib.request.build_opener(_NoRedirects).open(request, timeout=timeout).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise NotDelivered(error) from None
