"""The numbered migrations of OPS. Format 1 is what 0.1.0 wrote, and each migration leads to the next format.

Tables are created when they are first written, so a new history starts in the latest format. An older one is
migrated by the first write, in that write's transaction. Reading never migrates, so it takes every format.
"""

from collections.abc import Callable

from hopcat_core.ops import harvests, looks
from hopcat_core.ops.harvest_run import SUBJECT
from hopcat_core.ops.store import Ops


def _keep_latest_looks(ops: Ops) -> None:
    """Format 2 has each source's latest look, however many harvests ago that was.

    0.1.0 would not keep those, or the outcomes of rules, up to date. It refuses format 2.
    """
    if ops.exists(SUBJECT):
        found = ops.execute(
            f"SELECT DISTINCT coalesce(catalog_connection, ''), subject_key FROM {SUBJECT.name}"
        )
        looks.store_looks(ops, harvests.latest_looks(ops, set(found), runs=None).values())


MIGRATIONS: dict[int, Callable[[Ops], None]] = {2: _keep_latest_looks}
"""The migrations, by the format that each leads to. The last is `store.FORMAT_VERSION`."""
