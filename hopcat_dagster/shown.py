"""What Dagster's UI shows for a check now.

The UI shows an evaluation only if it is of the asset's latest materialization: if it names that
materialization, or comes from the same run. Events outside any run count as one run.
Dagster has no public names for reading checks in bulk or for naming a materialization, so they stay here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)


@dataclass(frozen=True)
class ShownCheck:
    ever_run: bool
    in_progress: bool
    """A run that has not ended is going to answer it."""
    evaluation: dg.AssetCheckEvaluation | None
    """The last, unless a run was to give another."""
    blank: bool
    """The asset has been materialized since, or a run ended without answering."""
    target: Target | None
    """The asset's latest materialization."""

    def aimed(self, evaluation: dg.AssetCheckEvaluation) -> dg.AssetCheckEvaluation:
        return dg.AssetCheckEvaluation(
            asset_key=evaluation.asset_key,
            check_name=evaluation.check_name,
            passed=evaluation.passed,
            severity=evaluation.severity,
            description=evaluation.description,
            metadata=evaluation.metadata,
            target_materialization_data=self.target,
        )


def shown_checks(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, ShownCheck]:
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    targets = {
        asset.asset_entry.asset_key: Target(
            storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp
        )
        for asset in instance.get_asset_records(list({key.asset_key for key in keys}))
        if (last := asset.asset_entry.last_materialization_record)
    }
    planned = {key: record.run_id for key, record in records.items() if record.status.value == "PLANNED"}
    runs = instance.get_runs(dg.RunsFilter(run_ids=list(set(planned.values())))) if planned else []
    active = {run.run_id for run in runs if not run.is_finished}
    found = {}
    for key in keys:
        record, target = records.get(key), targets.get(key.asset_key)
        evaluation = record.evaluation if record and key not in planned else None
        blank = True
        if record and evaluation:
            named = evaluation.target_materialization_data
            same = named and target and named.storage_id == target.storage_id
            blank = not (same or target is None or target.run_id == record.run_id)
        found[key] = ShownCheck(bool(record), planned.get(key) in active, evaluation, blank, target)
    return found
