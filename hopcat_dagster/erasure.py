"""`hopcat erase` as a job. It spans all groups."""

import dagster as dg
from pydantic import Field

from hopcat_core.base.report import Section
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.resources import CatalogResource, OpsResource
from hopcat_dagster.results import table_value


class EraseConfig(dg.Config):
    hub: str = Field(description="The hub's name.")
    keys: list[str] = Field(description="Each as the hub has it, with commas between the columns of one key.")
    dry_run: bool = Field(False, description="Show what would be erased, and change nothing.")


@dg.op(name="erase_keys", pool="hopcat")
def _erase(
    context: dg.OpExecutionContext,
    config: EraseConfig,
    hopcat_catalog: CatalogResource,
    hopcat_ops: OpsResource,
) -> dg.Output[None]:
    from hopcat_core import erasure

    with plain_errors(), hopcat_ops.open(project := hopcat_catalog.project()) as ops:
        if config.dry_run:
            outcome = erasure.foresee_erasure(project, config.hub, config.keys)
        else:
            outcome = erasure.erase(project, config.hub, config.keys, ops=ops)
    context.log.info(outcome.summary)
    for line in outcome.unreached:
        context.log.warning(f"Out of its reach: {line}")
    for line in outcome.warnings:
        context.log.warning(line)
    places = Section(headers=("Where", "Rows"), rows=[(place.place, place.rows) for place in outcome.places])
    return dg.Output(None, metadata={"summary": outcome.summary, "places": table_value(places, "None.")})


def erase_job() -> dg.JobDefinition:
    description = "Remove the personal values of a hub's keys from every table and copy, for good."
    return dg.GraphDefinition("erase", node_defs=[_erase], description=description).to_job()
