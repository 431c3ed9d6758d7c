"""A short digest of settings, for stored state."""

import hashlib


def signature(*things: object) -> str:
    """Changes when any of them does. A lasting one must be of plain text, lists and tuples."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]
