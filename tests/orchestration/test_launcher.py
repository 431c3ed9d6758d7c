"""The health check of `deploy/dagster.yaml`'s launcher. test_deployment.py has it with a real daemon."""

import time

import dagster as dg
import pytest

from hopcat_dagster import CatalogResource, heartbeat

LAUNCHER = {"module": "hopcat_dagster.launcher", "class": "HeartbeatRunLauncher"}
LIMIT = 0.5


@pytest.mark.parametrize("step", ["hopcat's", "the user's"])
def test_a_slow_step_is_not_taken_for_a_lost_one(tmp_path, monkeypatch, step):
    monkeypatch.setattr(heartbeat, "SECONDS", 0.05)
    settings = {"run_launcher": LAUNCHER | {"config": {"lost_after_seconds": LIMIT}}}
    settings["run_monitoring"] = {"enabled": True}
    instance = dg.DagsterInstance.local_temp(str(tmp_path), overrides=settings)

    def health(run_id):
        return instance.run_launcher.check_run_worker_health(instance.get_run_by_id(run_id)).status.value

    @dg.op(required_resource_keys={"hopcat_catalog"} if step == "hopcat's" else set())
    def slow(context):
        health(context.run.run_id)
        time.sleep(LIMIT * 1.2)
        return health(context.run.run_id)

    job = dg.GraphDefinition("waiting", node_defs=[slow]).to_job(
        resource_defs={"hopcat_catalog": CatalogResource(project_dir=".")}
    )
    never_began = instance.create_run_for_job(job).run_id
    assert health(never_began) == "RUNNING"
    assert job.execute_in_process(instance=instance).output_for_node("slow") == "RUNNING"
    assert health(never_began) == "NOT_FOUND"
