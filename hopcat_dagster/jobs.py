"""Each group's jobs and schedules."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dagster as dg
from pydantic import Field

from hopcat_core.base import markdown
from hopcat_core.base.errors import HopcatError, ProjectError
from hopcat_core.catalog.versions import tag_version
from hopcat_core.harvest import apply_harvest
from hopcat_core.ops import harvests, now
from hopcat_core.ops.harvest_run import source_name
from hopcat_dagster.assets import GROUP_TAG, OP_NAME
from hopcat_dagster.graph import GATE_CHECK, GroupAssets, slug
from hopcat_dagster.resources import CatalogResource, OpsResource, Refused, plain_errors


class AcceptConfig(dg.Config):
    sources: list[str] = Field([], description="The contracts to change. By default all that drifted.")
    fields: bool = Field(True, description="Off to accept foreign keys only.")
    renames: dict[str, str] = Field({}, description="The new column of each `field` or `source.field`.")
    harvest_run_id: str = Field("", description="By default the group's latest harvest.")


class TagConfig(dg.Config):
    tag: str = Field("", description="By default the date and time.")
    description: str = ""


@dg.op
def accept_drift(
    context: dg.OpExecutionContext,
    config: AcceptConfig,
    hopcat_catalog: CatalogResource,
    hopcat_ops: OpsResource,
) -> dg.Output[None]:
    project, group = hopcat_catalog.project(), context.job_def.tags[GROUP_TAG]
    with plain_errors(), hopcat_ops.open(project) as ops:
        run = harvests.read_run(ops, harvests.find_run(ops, config.harvest_run_id, group))
        names = {slug(each.name): each.name for each in run.subjects} | {s.name: s.name for s in run.subjects}
        sources = [names.get(name, name) for name in config.sources]
        accept = partial(apply_harvest, project, run, sources, fields=config.fields, renames=config.renames)
        if not sources and (broken := [each for each in accept(dry_run=True) if each.breaks]):
            notes = " ".join(f"{source_name(each.subject_key)}: {each.note}" for each in broken)
            raise ProjectError(
                f"No contract was changed. {notes} If a column was renamed, give `renames`. "
                "To drop its field all the same, name the contract in `sources`."
            )
        applied = accept()
    lines = [
        line
        for each in applied
        for line in (
            f"@@ {each.subject_key} {each.note}",
            *(f"- {x}" for x in each.removed),
            *(f"+ {x}" for x in each.added),
        )
    ]
    diff = markdown.code_block("\n".join(lines) or "No contract changed.", "diff")
    return dg.Output(None, metadata={"changes": dg.MetadataValue.md(diff)})


@dg.op
def tag_catalog(
    context: dg.OpExecutionContext, config: TagConfig, hopcat_catalog: CatalogResource
) -> dg.Output[None]:
    with plain_errors():
        models = hopcat_catalog.models(context.job_def.tags[GROUP_TAG])
        tag = config.tag or f"{now():%Y-%m-%d-%H%M%S}"
        tag_version(
            models.catalog, tag, models.sources.values(), group=models.name, description=config.description
        )
    return dg.Output(None, metadata={"tag": tag, "contracts": len(models.sources)})


def wave_job_name(group: GroupAssets) -> str:
    return f"{group.slug}_wave"


def group_jobs(group: GroupAssets) -> dict[str, Any]:
    """By the last part of their names."""
    tags = {GROUP_TAG: group.models.name}
    observing: dg.AssetSelection = dg.AssetSelection.assets(
        *group.contracts, group.harvest, group.drift
    ).without_checks()
    if gates := [dg.AssetCheckKey(key, GATE_CHECK) for key in group.contracts]:
        observing |= dg.AssetSelection.checks(*gates)
    loading = observing | dg.AssetSelection.assets(*group.tables).without_checks()
    if group.quality_checks:
        loading |= dg.AssetSelection.checks(*group.quality_checks)

    def one_step(op: dg.OpDefinition, name: str, description: str) -> dg.JobDefinition:
        graph = dg.GraphDefinition(f"{group.slug}_{name}", node_defs=[op], description=description)
        return graph.to_job(tags=tags)

    return {
        "harvest": dg.define_asset_job(
            f"{group.slug}_harvest",
            observing,
            tags=tags,
            description="Record drift. It stays green whatever it finds.",
        ),
        "wave": dg.define_asset_job(
            wave_job_name(group),
            loading,
            tags=tags,
            description="Harvest, gate, measure and load.",
        ),
        "accept_drift": one_step(
            accept_drift, "accept_drift", "Write the latest harvest into the contracts."
        ),
        "tag_version": one_step(tag_catalog, "tag_version", "Freeze the group's contracts under a tag."),
    }


def refusing_jobs(group: str, error: HopcatError) -> Iterator[dg.JobDefinition]:
    """In place of a broken group's, so that its runs fail with the cause."""

    @dg.op(name=f"{group}_is_broken")
    def refuse() -> None:
        raise Refused(error)

    for name in ("wave", "harvest"):
        step = dg.NodeInvocation(refuse.name, OP_NAME)
        yield dg.GraphDefinition(f"{group}_{name}", node_defs=[refuse], dependencies={step: {}}).to_job()


def group_schedules(group: GroupAssets, jobs: dict[str, Any]) -> Iterator[dg.ScheduleDefinition]:
    settings = group.models.group.schedules
    for name, cron in (("harvest", settings.harvest), ("wave", settings.wave)):
        if cron:
            yield dg.ScheduleDefinition(
                job=jobs[name],
                cron_schedule=cron,
                execution_timezone=settings.time_zone,
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
