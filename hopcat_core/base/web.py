"""Posting JSON to a user's server."""

import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import msgspec

from hopcat_core.base.errors import HopcatError


class NotDelivered(HopcatError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(str(cause))
        self.answered = isinstance(cause, urllib.error.HTTPError)
        self.retry_after: float | None = None
        """Seconds after which the server asks to be tried again."""
        if isinstance(cause, urllib.error.HTTPError) and cause.code in (429, 503):
            self.retry_after = _seconds(cause.headers.get("Retry-After", ""))


def _seconds(retry_after: str) -> float | None:
    """The header is a number of seconds or an HTTP date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    moment = parsedate_tz(retry_after)
    return max(0, mktime_tz(moment) - time.time()) if moment else None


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
