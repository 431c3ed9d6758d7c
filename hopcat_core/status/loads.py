"""What a load amounts to, from what became of its tables."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from hopcat_core.ops.loads import PREPARED, UNDONE, Load, LoadedTable
from hopcat_core.status.states import Check, State

Outcome = Literal["SUCCESS", "PARTIAL", "HELD", "FAILED"]
_DONE = ("LOADED", "PLANNED", PREPARED)


def outcome(results: Sequence[LoadedTable]) -> Outcome:
    """The word that history keeps."""
    done = sum(result.status in _DONE for result in results)
    if done == len(results):
        return "SUCCESS"
    if done:
        return "PARTIAL"
    return "HELD" if {result.status for result in results} == {"HELD"} else "FAILED"


def tally(results: Sequence[LoadedTable]) -> str:
    """The tables' results counted by status, such as `15 loaded, 4 held`."""
    counts = Counter(result.status for result in results)
    ordered = sorted(counts, key=lambda status: status not in _DONE)
    return ", ".join(f"{counts[status]:,} {status.lower()}" for status in ordered) or "none"


def load_state(status: str, results: Sequence[LoadedTable]) -> State:
    """The word that people see for a load with this recorded status."""
    if status == "PARTIAL":
        return "PARTLY HELD" if all(result.status in (*_DONE, "HELD") for result in results) else "FAILED"
    known: dict[str, State] = {
        "SUCCESS": "OK",
        "HELD": "HELD",
        UNDONE: "UNDONE",
        "RUNNING": "RUNNING",
        "INTERRUPTED": "INTERRUPTED",
    }
    return known.get(status, "FAILED")


def load_check(load: Load | None, results: Sequence[LoadedTable]) -> Check:
    if load is None:
        return Check("NEVER RUN", "It has never been loaded.")
    as_of = f"as of {load.load_date:%Y-%m-%d %H:%M}"
    if load.status == "RUNNING":
        reason = f"A load {as_of} has started and not ended."
    elif load.status == UNDONE:
        reason = f"The load {as_of} was taken back."
    elif load.status == "INTERRUPTED" or (load.status == "FAILED" and outcome(results) != "FAILED"):
        reason = f"The load {as_of} stopped short of its end."
    else:
        reason = f"Tables: {tally(results)}, {as_of}."
    return Check(load_state(load.status, results), reason, load.started_at)
