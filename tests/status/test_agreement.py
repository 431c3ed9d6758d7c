"""After any sequence of drift, looks, fixes and loads, every surface says what a plain model says.

HOPCAT_TEST_STORIES sets the number of sequences.
"""

import json
import os
import random
import re

import dagster as dg
import pytest
from plain_status import READS, SOURCES, Model

from hopcat_core.base.files import as_json
from hopcat_core.exports.site import site
from hopcat_core.gate import GateOptions, gate, gate_report
from hopcat_dagster import build_definitions

STEPS = 12
TYPES = {
    ("customer", "email"): "text",
    ("customer", "fax"): "date",
    ("customer", "score"): "real",
    ("orders", "amount"): "integer",
}
"""They differ, so that no change looks like a rename."""
NO_VERDICT = ("NEVER RUN", "NOT MEASURED")


class Story:
    """Does each step to the project and to the model."""

    def __init__(self, shop, instance, seed):
        self.shop, self.instance, self.dice, self.model = shop, instance, random.Random(seed), Model()
        self.definitions = build_definitions(shop.home)
        self.cursors, self.told = {}, []

    def step(self):
        steps = {self.drift: 5, self.spoil: 1, self.harvest: 3, self.gate: 1, self.load: 3, self.measure: 1}
        if any(map(self.model.findings, READS)):
            steps |= {self.accept: 4, self.acknowledge: 3}
        [step] = self.dice.choices(list(steps), list(steps.values()))
        group = self.dice.choice(list(READS))
        self.told.append((step.__name__, group, step(group)))

    def drift(self, _):
        source, column = self.dice.choice(list(TYPES))
        live = self.model.live[source]
        change = f"DROP COLUMN {column}" if column in live else f"ADD COLUMN {column} {TYPES[source, column]}"
        self.shop.sql(f"ALTER TABLE {source} {change}")
        live ^= {column}
        return change

    def spoil(self, _):
        self.model.name_missing = not self.model.name_missing
        self.shop.sql("UPDATE customer SET name = " + ("NULL" if self.model.name_missing else "'Ann'"))

    def harvest(self, group):
        self.shop("harvest", group)
        self.model.look(group)

    def gate(self, group):
        self.model.look(group)
        report = self.shop("gate", group, "--json", exits=int(bool(self.model.failing(group))))
        assert set(report["held"]) == self.model.held_by_drift(group)

    def measure(self, _):
        self.model.measured_missing = self.model.name_missing
        self.shop("quality", "sales", exits=int(self.model.name_missing))

    def load(self, group):
        passes = self.model.load(group)
        passes &= not self.model.failing(group)
        tables = self.shop("update", group, "--json", exits=int(not passes))["tables"]
        assert {t["table"] for t in tables if t["status"] == "HELD"} == self.model.held(group)
        assert {t["table"]: t["status"] == "LOADED" for t in tables}.items() <= self.model.last.items()

    def _fix(self, action):
        issues = [
            issue for contract in self.shop.status().contracts.values() for issue in contract.schema.issues
        ]
        issue = self.dice.choice(sorted(issues, key=lambda issue: issue.id))
        return issue, next((fix for fix in issue.fixes if fix.action == action), issue.fixes[0])

    def accept(self, _):
        _, fix = self._fix("accept")
        if not fix.harvest_run_id:
            self.model.look(fix.group)
        self.shop.follow(fix.command)
        self.model.contract[fix.source] = set(self.model.seen[fix.source])
        return fix.command

    def acknowledge(self, _):
        issue, fix = self._fix("acknowledge")
        kind = {"FIELD_ADDED": "added", "FIELD_REMOVED": "unread", "MAPPING_BROKEN": "read"}[issue.kind]
        command = fix.command
        if kind == "read":  # the status does not suggest it, since it frees no table
            command = f"hopcat gate {fix.group} --acknowledge '{issue.subject}' --comment WHY"
        self.model.look(fix.group)
        if (finding := (fix.source, issue.column, kind)) in self.model.findings(fix.group):
            self.model.acknowledged.add(finding)
            self.shop.follow(command, exits=int(bool(self.model.failing(fix.group))))
        else:  # the source was mended meanwhile
            self.shop.follow(command, exits=2)
        return command

    def expected(self):
        model = self.model
        return {
            **{table: model.table(group, table) for group in READS for table in READS[group]},
            **{source: model.schema(source) for source in model.live},
            "quality": model.quality(),
        }

    def of_command(self):
        """`hopcat status --json` is the status function's result, so this reads both."""
        document = self.shop("status", "--json")
        assert document == json.loads(as_json(self.shop.status()))
        contracts = {contract["name"]: contract for contract in document["contracts"].values()}
        return {
            **{
                name: t["state"]
                for group in document["groups"].values()
                for name, t in group["tables"].items()
            },
            **{name: contract["schema"]["state"] for name, contract in contracts.items()},
            "quality": contracts["customer"]["quality"]["state"],
        }

    def of_site(self, group):
        page = site(self.shop.models(group))
        states = json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])["states"]
        found = {table: states[table]["state"] for table in READS[group]}
        for key, record in self.shop.models(group).sources.items():
            checks = {check["name"]: check["state"] for check in states[key]["checks"]}
            found[record.name] = checks["Schema"]
            if "Quality" in checks:
                found["quality"] = checks["Quality"]
        return found

    def tick(self, name):
        definitions = self.definitions
        with dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=definitions, resources=definitions.resources
        ) as context:
            result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        return result

    def of_dagster(self):
        """The checks that have a result: their state, and whether they are green."""
        for event in self.tick("command_line_sensor").asset_events:
            self.instance.report_runless_asset_event(event)
        keys = list(self.definitions.resolve_asset_graph().asset_check_keys)
        found = {}
        for key, record in self.instance.event_log_storage.get_latest_asset_check_execution_by_key(
            keys
        ).items():
            if key.name in ("schema_gate", "status", "quality"):
                name = "quality" if key.name == "quality" else key.asset_key.path[-1]
                found[name] = record.evaluation.metadata["state"].value
                assert record.evaluation.passed == (found[name] == "OK")
        return found

    def check(self):
        expected = self.expected()
        assert self.of_command() == expected, self.told
        group = self.dice.choice(list(READS))
        names = [*READS[group], *SOURCES[group], "quality"]
        assert self.of_site(group) == {name: expected[name] for name in names}, self.told
        unanswered = {name: state for name, state in expected.items() if state in NO_VERDICT}
        assert unanswered | self.of_dagster() == expected, self.told
        ready = {f"{group}_wave" for group in READS if any(expected[t] == "READY" for t in READS[group])}
        assert {request.job_name for request in self.tick("catch_up_sensor").run_requests} == ready, self.told
        if all(self.model.seen.get(source) == self.model.live[source] for source in SOURCES[group]):
            report = gate_report(gate(self.shop.models(group), GateOptions(record=False)))
            listed = {
                row[0]
                for section in report.sections
                if section.title == "Held tables"
                for row in section.rows
            }
            assert listed == self.model.held_by_drift(group), self.told


@pytest.mark.parametrize("seed", range(int(os.environ.get("HOPCAT_TEST_STORIES", 3))))
def test_all_surfaces_agree_with_the_model(shop, seed):
    with dg.DagsterInstance.ephemeral() as instance:
        story = Story(shop, instance, seed)
        for _ in range(STEPS):
            story.step()
            story.check()
