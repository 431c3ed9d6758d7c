"""The group's status, as the site holds it. An error's own words are left out: they may quote data."""

from typing import Any

from hopcat_core.base.report import COLOURS
from hopcat_core.exports.journey import journey
from hopcat_core.models import ModelSet


def states_part(models: ModelSet) -> dict[str, Any]:
    trip = journey(models)
    items = (item for stage in trip.stages for item in stage.items if item.node and item.status)
    return {
        "colours": COLOURS,
        "stages": trip.stages,
        "states": {item.node: {"state": item.status, "reason": item.detail, "fixes": []} for item in items},
        "problems": [
            {
                "severity": problem.severity,
                "subject": problem.subject,
                "message": problem.message,
                "node": problem.node,
                "column": problem.column,
                "holds": [],
                "fixes": [{"advice": problem.advice, "command": problem.fix}],
            }
            for problem in trip.problems
        ],
    }
