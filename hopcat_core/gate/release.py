"""Whether tables that the gate held could load now. It is judged from history: no source is opened."""

from collections.abc import Sequence

from hopcat_core.catalog import Record
from hopcat_core.gate.compare import as_discovered
from hopcat_core.gate.decide import GateOptions, gate
from hopcat_core.models import ModelSet
from hopcat_core.models.check import check_models
from hopcat_core.ops import Ops, harvests, loads
from hopcat_core.project import Project
from hopcat_core.sources import Discovery

RECENT = 20


def still_held(ops: Ops, group: str) -> dict[str, loads.Load]:
    """The tables that were held and not tried since, each with that load. Empty while a load is running."""
    recent = loads.latest_loads(ops, group, limit=RECENT)
    if not recent or recent[0].status == "RUNNING":
        return {}
    latest = loads.latest_results(ops, group, set(loads.table_ids(ops)))
    return {table: load for table, (load, result) in latest.items() if result.status == "HELD"}


def released(models: ModelSet, ops: Ops, held: dict[str, loads.Load]) -> list[str]:
    """Those of `held` that pass, given today's contracts and models, and each source as last harvested.

    So drift that was accepted, acknowledged or reverted frees its tables.
    """
    since = max(held.values(), key=lambda load: load.started_at)
    seen: dict[str, Discovery] = {}
    for summary in harvests.list_runs(ops, limit=RECENT):
        later = summary.finished_at and summary.finished_at > since.started_at
        if later or summary.harvest_run_id == since.harvest_run_id:
            seen = as_discovered(harvests.read_run(ops, summary)) | seen
        if seen.keys() >= models.sources.keys():
            break
    if not seen.keys() >= models.sources.keys():
        return []

    def as_harvested(project: Project, records: Sequence[Record]) -> dict[str, Discovery]:
        return {record.key: seen[record.key] for record in records}

    report = gate(models, ops=ops, discover=as_harvested, options=GateOptions(record=False))
    free = [table for table in models.tables if table.id in held and table.id not in report.held]
    waiting = {table.name for table in models.tables if table.id in report.held}
    if not free or any(
        each.severity == "error" and each.table not in waiting for each in check_models(models)
    ):
        return []
    return [table.id for table in free]
