"""The last line of defence for passwords and keys: it takes them out of messages that others wrote.

What hopcat itself shows never holds a secret's value; see `Variables.shown` and `models/secret_sql.py`.
But a driver or a file system may quote the password or path that it was given.
"""

import re
from urllib.parse import quote

_known: dict[str, str] = {}
_UNMISTAKABLE = 12
"""A secret of this length is not part of another word by chance."""
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)(?!\$\{)[^\s/]+@")
_KEYWORD_PASSWORD = re.compile(r"(?i)\b((?:password|pwd|secret|token)=)(?!\$\{)[^\s;&]+")


def remember(secret: str, shown: str = "") -> str:
    """Have `redact` show this value as `shown`, by default `***`, from now on. Returns it."""
    for spelling in (secret, quote(secret, safe="")) if secret else ():
        _known[spelling] = shown or _known.get(spelling, "***")
    return secret


def redact(text: str) -> str:
    if found := sorted((secret for secret in list(_known) if secret in text), key=len, reverse=True):
        text = re.sub("|".join(map(_pattern, found)), lambda match: _known[match[0]], text)
    return without_passwords(text, "***")


def _pattern(secret: str) -> str:
    """The regex for a secret. A short one matches only as a word: `test` must not garble `test_edw`."""
    return re.escape(secret) if len(secret) >= _UNMISTAKABLE else rf"(?<!\w){re.escape(secret)}(?!\w)"


def without_passwords(text: str, stand_in: str) -> str:
    """The text with `stand_in` for each password in a URL or a connection string."""
    return _KEYWORD_PASSWORD.sub(rf"\1{stand_in}", _URL_PASSWORD.sub(rf"\1{stand_in}@", text))
