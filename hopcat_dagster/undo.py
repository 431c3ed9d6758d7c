"""`hopcat undo` as a step."""

import dagster as dg
from pydantic import Field

from hopcat_core.base.report import Section
from hopcat_dagster.graph import GROUP_TAG, Graph
from hopcat_dagster.mirror import Mirror
from hopcat_dagster.refusal import plain_errors
from hopcat_dagster.resources import CatalogResource, OpsResource
from hopcat_dagster.results import table_value


class UndoConfig(dg.Config):
    to: str = Field("", description="Take back all loads after the one with this id. By default the latest.")
    dry_run: bool = Field(False, description="Show what would be taken back, and change nothing.")


def undo_op(graph: Graph) -> dg.OpDefinition:
    @dg.op(pool="hopcat")
    def undo(
        context: dg.OpExecutionContext,
        config: UndoConfig,
        hopcat_catalog: CatalogResource,
        hopcat_ops: OpsResource,
    ) -> dg.Output[None]:
        from hopcat_core import undo as undoing

        with plain_errors(), hopcat_ops.open(hopcat_catalog.project()) as ops:
            models = hopcat_catalog.models(context.job_def.tags[GROUP_TAG])
            take_back = undoing.foresee_undo if config.dry_run else undoing.undo
            outcome = take_back(models, config.to, ops=ops)
            Mirror(graph, hopcat_catalog, ops, context.instance, [models]).report()
        context.log.info(outcome.summary)
        for loss in outcome.lost:
            context.log.warning(loss)
        rows = [(table.table, table.rows_removed, table.rows_restored) for table in outcome.tables]
        tables = Section(headers=("Table", "Rows taken out", "Rows put back"), rows=rows)
        return dg.Output(None, metadata={"summary": outcome.summary, "tables": table_value(tables, "None.")})

    return undo
