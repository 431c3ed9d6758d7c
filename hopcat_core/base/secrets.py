"""Keeps passwords and keys out of every message."""

import re
from urllib.parse import quote

_known: set[str] = set()
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)(?!\$\{)[^\s/]+@")
_KEYWORD_PASSWORD = re.compile(r"(?i)\b((?:password|pwd|secret|token)=)(?!\$\{)[^\s;&]+")


def remember(secret: str) -> str:
    """Have `redact` hide this value from now on. Returns it."""
    if secret:
        _known.update((secret, quote(secret, safe="")))
    return secret


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        # Whole words only: the password `test` must not garble the database name `test_edw`.
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return without_passwords(text, "***")


def without_passwords(text: str, stand_in: str) -> str:
    """Those that a URL or a connection string shows as such."""
    return _KEYWORD_PASSWORD.sub(rf"\1{stand_in}", _URL_PASSWORD.sub(rf"\1{stand_in}@", text))
