"""The record of erasures. It has no personal value, and outlasts a pruned history and a new warehouse."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from hopcat_core.ops.store import Ops, OpsTable

ERASURE = OpsTable(
    "hopcat_erasure",
    {"hub": 512, "hash_key": 512, "plain_key": 64, "erased_by": 255, "erased_at": "ts"},
    ("hub", "hash_key"),
)


class ErasedKey(msgspec.Struct, frozen=True):
    hub: str
    """The hub's table id."""
    hash_key: str
    """The erased hash key, as text."""
    plain_key: str
    """The business key's hash under a recipe that no model changes."""
    erased_by: str
    erased_at: datetime


def erased_keys(ops: Ops) -> list[ErasedKey]:
    return [ErasedKey(**row) for row in ops.select(ERASURE)]


def record(ops: Ops, keys: Iterable[ErasedKey]) -> None:
    """Record erased keys. A key that was erased before keeps its first record."""
    ops.create(ERASURE)
    with ops.transaction():
        known = {(key.hub, key.hash_key) for key in erased_keys(ops)}
        ops.insert(ERASURE, (ERASURE.row(key) for key in keys if (key.hub, key.hash_key) not in known))
