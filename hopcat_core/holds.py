"""How far a hold spreads from the tables that it is about. All gates and checks share this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from hopcat_core.models import ModelSet

Cause = TypeVar("Cause")
WHOLE_WAVE = "That holds the whole wave."


@dataclass(frozen=True)
class Held(Generic[Cause]):
    """Why one table may not load."""

    cause: Cause
    what: str
    """What is wrong. This and the next two are sentences."""
    why: str
    """What that has to do with this table."""
    remedy: str

    @property
    def reason(self) -> str:
        return f"{self.what} {self.why}"

    @property
    def message(self) -> str:
        return f"{self.reason} {self.remedy}".strip()


def spread(
    models: ModelSet, direct: Mapping[str, Held[Cause]], everywhere: Held[Cause] | None
) -> dict[str, Held[Cause]]:
    """The `direct` holds, those of the tables made from them, and `everywhere` for all the rest.

    By table id, in load order, for the tables that the group loads.
    """
    held: dict[str, Held[Cause]] = {}
    for table in models.tables:
        if table.id in direct:
            held[table.id] = direct[table.id]
        elif parent := next((parent for parent in models.upstream(table) if parent.id in held), None):
            above = held[parent.id]
            why = f"This table is made from {parent.name}, which waits for that."
            held[table.id] = Held(above.cause, above.what, why, above.remedy)
    found = ((table.id, held.get(table.id, everywhere)) for table in models.tables if table.managed)
    return {table: hold for table, hold in found if hold}
