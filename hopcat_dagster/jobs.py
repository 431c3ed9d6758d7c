"""Each group's jobs."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from hopcat_core.base import markdown
from hopcat_core.base.errors import HopcatError
from hopcat_dagster.erasure import erase_job
from hopcat_dagster.graph import GATE_CHECK, GROUP_TAG, OP_NAME, Graph, GroupAssets
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.repairs import repair_ops, tag_catalog
from hopcat_dagster.undo import undo_op


def project_jobs(graph: Graph) -> dict[str, Any]:
    """All of the project's jobs, by name."""
    accept_drift, acknowledge = repair_ops(graph)
    steps = {
        "accept_drift": (accept_drift, "Write what the sources now have into the contracts."),
        "acknowledge": (acknowledge, "Let a finding pass, with a reason, and keep the contract as it is."),
        "undo": (undo_op(graph), "Take back the latest load, in every layer."),
        "tag_version": (tag_catalog, "Freeze the group's contracts under a tag."),
    }
    jobs: list[Any] = []
    for name, group in graph.groups.items():
        jobs += _asset_jobs(group)
        for job, (op, description) in steps.items():
            one_step = dg.GraphDefinition(f"{group.slug}_{job}", node_defs=[op], description=description)
            jobs.append(one_step.to_job(tags={GROUP_TAG: name}))
    if any(contract.personal for contract in graph.contracts.values()):
        jobs.append(erase_job())
    for name, error in graph.broken.items():
        jobs += _refusing_jobs(name, graph.slugs[name], error)
    return {job.name: job for job in jobs}


def _asset_jobs(group: GroupAssets) -> Iterator[Any]:
    """A group's harvest and wave jobs.

    Each selects only the checks that it measures. The other checks follow from the status when the run
    ends.
    """
    tags = {GROUP_TAG: group.models.name}
    observing: dg.AssetSelection = dg.AssetSelection.assets(
        *group.contracts, group.harvest, group.drift
    ).without_checks()
    if gates := [dg.AssetCheckKey(key, GATE_CHECK) for key in group.contracts]:
        observing |= dg.AssetSelection.checks(*gates)
    loading = observing | dg.AssetSelection.assets(*group.tables).without_checks()
    if group.quality_checks:
        loading |= dg.AssetSelection.checks(*group.quality_checks)
    for job, selection, description in (
        ("harvest", observing, "Record drift. It stays green whatever it finds."),
        ("wave", loading, "Harvest, gate, measure and load."),
    ):
        yield dg.define_asset_job(f"{group.slug}_{job}", selection, tags=tags, description=description)


def _refusing_jobs(group: str, slug: str, error: HopcatError) -> Iterator[dg.JobDefinition]:
    """Stand-ins for a broken group's jobs, so that its runs and schedules fail with the cause."""

    @dg.op(name=f"{slug}_is_broken")
    def refuse() -> None:
        with plain_errors():
            raise error

    for name in ("wave", "harvest"):
        step = dg.NodeInvocation(refuse.name, OP_NAME)
        graph = dg.GraphDefinition(f"{slug}_{name}", node_defs=[refuse], dependencies={step: {}})
        yield graph.to_job(tags={GROUP_TAG: group}, description=markdown.escape(f"It cannot run. {error}"))
