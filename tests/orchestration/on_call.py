"""Dagster as the person on call has it, without the browser: one history, its sensors, checks and links."""

import asyncio
import re
from urllib.parse import unquote

import dagster as dg
import msgspec
import yaml
from dagster._core.loader import LoadingContextForTest

from hopcat_core.status.alert import Alert
from hopcat_dagster import build_definitions

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def key(text):
    return dg.AssetKey.from_user_string(text)


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.error.message


class OnCall:
    def __init__(self, home, **options):
        self.home, self.options = home, options
        self.instance = dg.DagsterInstance.ephemeral()
        self.cursors = {}
        self.reload()

    def reload(self):
        self.definitions = build_definitions(self.home, **self.options)

    def launch(self, job, config=None, op="hopcat"):
        run_config = QUIET | ({"ops": {op: {"config": config}}} if config else {})
        found = self.definitions.resolve_job_def(job)
        return found.execute_in_process(run_config, self.instance, raise_on_error=False)

    def materialize(self, *assets):
        job = self.definitions.resolve_implicit_global_asset_job_def()
        selection = list(map(key, assets))
        return job.execute_in_process(QUIET, self.instance, raise_on_error=False, asset_selection=selection)

    def tick(self, sensor="command_line_sensor"):
        """Reports its asset events, as the daemon does."""
        definitions = self.definitions
        with dg.build_sensor_context(
            self.instance, self.cursors.get(sensor), definitions=definitions, resources=definitions.resources
        ) as context:
            result = definitions.resolve_sensor_def(sensor).evaluate_tick(context)
        self.cursors[sensor] = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result

    def catch_ups(self):
        return [request.job_name for request in self.tick("catch_up_sensor").run_requests]

    def alerts(self):
        configs = (
            r.run_config["ops"]["post_to_webhook"]["config"] for r in self.tick("drift_sensor").run_requests
        )
        return [msgspec.json.decode(config["alert"], type=Alert) for config in configs]

    def check(self, name):
        """The evaluation that the UI shows for `asset:check`, by the rule that the webserver asks."""
        asset, check = name.split(":")
        record = self.instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key(asset), check))
        if record is None or record.status.value == "PLANNED":
            return None
        current = asyncio.run(record.targets_latest_materialization(LoadingContextForTest(self.instance)))
        return record.evaluation if current else None

    def colour(self, name):
        shown = self.check(name)
        if shown is None:
            return "grey"
        return "green" if shown.passed else {"ERROR": "red", "WARN": "amber"}[shown.severity.value]

    def metadata(self, asset):
        event = self.instance.get_latest_materialization_event(key(asset))
        return {name: value.value for name, value in event.asset_materialization.metadata.items()}

    def follow(self, check, title, **typed):
        """Launch from the check's one link whose text starts with `title`, after typing into its config."""
        pattern = rf"\[{title}[^]]*\]\(/guess/(\w+)/playground/setup\?config=([^)]*)\)"
        [(job, config)] = re.findall(pattern, self.check(check).description)
        if not (run_config := yaml.safe_load(unquote(config))):
            return self.launch(job)
        [(op, settings)] = run_config["ops"].items()
        return self.launch(job, settings["config"] | typed, op)
