"""A harvest that finds just what an earlier one found stores no subjects or fields, but points at that one.

Hop would show such a run as empty, so in a history that Hop shares every run is stored in full.
"""

from collections.abc import Set

from hopcat_core.base.files import digest
from hopcat_core.ops.harvest_run import (
    FIELD,
    FINDINGS,
    FK,
    RUN,
    RUN_MORE,
    SUBJECT,
    SUBJECT_MORE,
    WORKING,
    HarvestRun,
)
from hopcat_core.ops.store import Ops


def findings_of(run: HarvestRun) -> str:
    """A digest of all that is stored for each subject. Its contract's fingerprint stands for the layouts
    that equal the contract's."""
    if run.expected_baseline != WORKING:
        return digest((run.expected_baseline, run.subjects, run.expected, run.layouts, run.odd_files))
    differing = {key: layout for key, layout in run.layouts.items() if layout is not run.expected.get(key)}
    return digest((run.subjects, differing, run.odd_files))


def latest_with(ops: Ops, findings: str) -> tuple[str, str] | None:
    """The id of the latest run with these findings, and of the run whose rows hold them."""
    if not (ops.exists(FINDINGS) and ops.exists(RUN_MORE)) or _hop_has_stored_a_run(ops):
        return None
    found = ops.execute(
        f"""SELECT harvest_run_id, stored_in FROM {FINDINGS.name} JOIN {RUN_MORE.name} USING (harvest_run_id)
        WHERE digest = ? ORDER BY sequence DESC LIMIT 1""",
        findings,
    )
    return (found[0][0], found[0][1]) if found else None


def _hop_has_stored_a_run(ops: Ops) -> bool:
    own = f"SELECT 1 FROM {RUN_MORE.name} m WHERE m.harvest_run_id = r.harvest_run_id"
    return bool(ops.execute(f"SELECT 1 FROM {RUN.name} r WHERE NOT EXISTS ({own}) LIMIT 1"))


def holder_of(ops: Ops, run_id: str) -> str:
    """The run under whose id the subjects and fields of this one are stored."""
    found = ops.select(FINDINGS, "harvest_run_id = ?", run_id)
    return str(found[0]["stored_in"]) if found else run_id


def holders(ops: Ops) -> dict[str, str]:
    """For each run that repeats another, the run under whose id its rows are stored."""
    repeats = ops.select(FINDINGS, "stored_in <> harvest_run_id")
    return {row["harvest_run_id"]: row["stored_in"] for row in repeats}


def hand_over(ops: Ops, leaving: Set[str]) -> None:
    """Before the `leaving` runs are deleted, pass the rows that they hold for others to a run that stays."""
    heirs = {holder: run_id for run_id, holder in holders(ops).items() if run_id not in leaving}
    for holder in heirs.keys() & leaving:
        for table in (SUBJECT, FIELD, FK, SUBJECT_MORE):
            ops.execute(
                f"UPDATE {table.name} SET harvest_run_id = ? WHERE harvest_run_id = ?", heirs[holder], holder
            )
        ops.execute(f"UPDATE {FINDINGS.name} SET stored_in = ? WHERE stored_in = ?", heirs[holder], holder)
