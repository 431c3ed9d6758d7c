"""The steps that change contracts: accept drift, acknowledge it, and tag a version."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import dagster as dg
from pydantic import Field

from hopcat_core import gate
from hopcat_core.base import markdown
from hopcat_core.base.errors import HopcatError, ProjectError, SourceError
from hopcat_core.catalog.versions import tag_version
from hopcat_core.definitions import Definition, edit_contracts
from hopcat_core.harvest import HarvestOptions, HarvestRun, apply_harvest, harvest
from hopcat_core.harvest.apply import Applied, chosen
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, harvests, now
from hopcat_core.ops.harvest_run import WORKING, source_name
from hopcat_dagster.graph import GROUP_TAG, Graph, slug
from hopcat_dagster.launchpad import AcceptConfig, AcknowledgeConfig
from hopcat_dagster.mirror import Mirror
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.resources import CatalogResource, DiscoveryResource, OpsResource


class TagConfig(dg.Config):
    tag: str = Field("", description="By default the date and time.")
    description: str = ""


def repair_ops(graph: Graph) -> tuple[dg.OpDefinition, dg.OpDefinition]:
    """Accept and acknowledge. Each brings the checks up to date before it ends, whether or not it fails."""

    @dg.op
    def accept_drift(
        context: dg.OpExecutionContext,
        config: AcceptConfig,
        hopcat_catalog: CatalogResource,
        hopcat_discovery: DiscoveryResource,
        hopcat_ops: OpsResource,
    ) -> dg.Output[None]:
        with plain_errors(), hopcat_ops.open(hopcat_catalog.project()) as ops:
            models = hopcat_catalog.models(context.job_def.tags[GROUP_TAG])
            try:
                if config.filtered_rows:
                    lines = list(_accept_row_filters(models, config.filtered_rows))
                else:
                    run = _harvest_to_accept(models, config.harvest_run_id, ops, hopcat_discovery)
                    lines = list(_diff_lines(_accept(models, run, config)))
                if config.align_models:
                    from hopcat_core.hop.align import align_models

                    align_models(hopcat_catalog.models(models.name), write=True)
            finally:
                Mirror(graph, hopcat_catalog, ops, context.instance).report()
        diff = markdown.code_block("\n".join(lines) or "No contract changed.", "diff")
        return dg.Output(None, metadata={"changes": dg.MetadataValue.md(diff)})

    @dg.op
    def acknowledge(
        context: dg.OpExecutionContext,
        config: AcknowledgeConfig,
        hopcat_catalog: CatalogResource,
        hopcat_discovery: DiscoveryResource,
        hopcat_ops: OpsResource,
    ) -> dg.Output[None]:
        with plain_errors(), hopcat_ops.open(hopcat_catalog.project()) as ops:
            if not config.comment.strip():
                raise ProjectError(
                    "Nothing was acknowledged. Say in `comment` why the finding is acceptable."
                )
            models = hopcat_catalog.models(context.job_def.tags[GROUP_TAG])
            options = gate.GateOptions(baseline=config.baseline or None)
            try:
                report = gate.gate(models, options, ops=ops, discover=hopcat_discovery.discover)
                findings = gate.acknowledge(models, report, config.findings, config.comment, config.source)
            finally:
                Mirror(graph, hopcat_catalog, ops, context.instance).report()
        return dg.Output(None, metadata={"acknowledged": "\n".join(map(str, findings))})

    return accept_drift, acknowledge


def _accept_row_filters(models: ModelSet, filters: Mapping[str, str]) -> Iterator[str]:
    for name, filter_id in filters.items():
        contract = models.contracts[name]
        catalog = models.contracts.holder(contract).name
        edit_contracts(models.project, [contract.name], Definition(filtered_rows=filter_id), catalog=catalog)
        yield f"+ {contract.key} accepts the row filter {filter_id}"


def _harvest_to_accept(models: ModelSet, run_id: str, ops: Ops, discovery: DiscoveryResource) -> HarvestRun:
    """The run with this id, else the group's latest; a new harvest if anything has looked since then."""
    if run_id:
        return harvests.read_run(ops, harvests.find_run(ops, run_id))
    sources = {(models.contracts.holder(contract).name, key) for key, contract in models.sources.items()}
    looks = harvests.latest_looks(ops, sources).values()
    for latest in harvests.list_runs(ops, models.name, limit=1):
        run = harvests.read_run(ops, latest)
        seen = {subject.subject_key for subject in run.subjects}
        current = all(look.harvest_run_id == run.harvest_run_id for look in looks)
        if current and seen >= models.sources.keys() and run.expected_baseline == WORKING:
            return run
    options = HarvestOptions(baseline="", workflow_name="the accept job")
    return harvest(models, options, ops=ops, discover=discovery.discover)


def _accept(models: ModelSet, run: HarvestRun, config: AcceptConfig) -> list[Applied]:
    """Apply a harvest, all or nothing.

    A change that can break a model or rewrite history is accepted only for a source that `config` names.
    """
    names = [subject.name for subject in run.subjects]
    by_asset_name = {slug(name): name for name in names if slug(name) not in names}
    sources = [by_asset_name.get(name, name) for name in config.sources]
    if unseen := [subject for subject in chosen(run, sources) if subject.subject_key not in run.layouts]:
        causes = " ".join(dict.fromkeys(subject.message or "" for subject in unseen))
        raise HopcatError(
            f"No contract was changed. The harvest could not look at "
            f"{', '.join(subject.name for subject in unseen)}. {causes} "
            "Launch the harvest job when that is mended, or name the other contracts in `sources`."
        )
    accept = partial(
        apply_harvest,
        models.project,
        run,
        sources,
        fields=config.fields,
        renames=config.renames,
        drops=config.drops,
    )
    if not sources and (doubts := list(_doubts(run, accept(dry_run=True), config))):
        raise ProjectError(
            f"No contract was changed. {' '.join(doubts)} To accept that all the same, name the contract in "
            "`sources`. Its check schema_gate links to a launchpad for each way out."
        )
    try:
        return accept()
    except SourceError as question:  # whether a field was renamed or dropped
        raise HopcatError(f"{question} In the launchpad, answer with `renames` or `drops`.") from None


def _doubts(run: HarvestRun, planned: Sequence[Applied], config: AcceptConfig) -> Iterator[str]:
    changes = run.changes_by_subject()
    for applied in planned:
        name = source_name(applied.subject_key)
        if applied.breaks:
            yield f"{name}: {applied.note} If a column was renamed, give `renames`."
        takes_fields = (config.fields or config.renames or config.drops) and (
            applied.added or applied.removed
        )
        for change in changes[applied.subject_key] if takes_fields else ():
            if change.change_kind == "PRIMARY_KEY_CHANGED":
                yield f"The primary key of {name} changed: {change.summary}."
            elif change.rewrites_history:
                yield f"The new type of {name}.{change.field_name} could rewrite history: {change.summary}."


def _diff_lines(results: Sequence[Applied]) -> Iterator[str]:
    for applied in results:
        yield f"@@ {applied.subject_key} {applied.note}"
        yield from (f"- {line}" for line in applied.removed)
        yield from (f"+ {line}" for line in applied.added)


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
