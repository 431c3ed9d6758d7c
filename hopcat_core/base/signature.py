"""A short digest of settings, for stored state."""

import hashlib


def signature(*things: object) -> str:
    """A short hash of the arguments' `repr`. For one that is stored, pass only text, lists and tuples."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]
