"""The group's status, as the site holds it.

Fields are copied by name, so that no `cause` gets in: an error's own words may quote the data.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from hopcat_core.base.report import COLOURS
from hopcat_core.models import ModelSet
from hopcat_core.status import Check, ContractStatus, Fix, Issue, ProjectStatus, TableStatus
from hopcat_core.status.journey import journey


def states_part(models: ModelSet, status: ProjectStatus) -> dict[str, Any]:
    """The group's state and problems. `states` holds each contract by record key and each table by id."""
    group = status.groups[models.name]
    return {
        "colours": COLOURS,
        "state": group.state,
        "reason": group.reason,
        "stages": journey(models, status).stages,
        "problems": [_problem(issue) for issue in group.issues if issue.state != "OK"],
        "states": {key: _contract(contract) for key, contract in status.contracts.items()}
        | {table_id: _table(table) for table_id, table in group.tables.items()},
    }


def _contract(contract: ContractStatus) -> dict[str, Any]:
    checks = {
        "Source": contract.source,
        "Schema": contract.schema,
        "Content": contract.content,
        "Quality": contract.quality,
        "Freshness": contract.freshness,
        "Last read": contract.read,
    }
    return {
        "state": contract.state,
        "reason": contract.reason,
        "checks": _checks(checks),
        "problems": [_problem(issue) for issue in (*contract.issues, *contract.acknowledged)],
    }


def _table(table: TableStatus) -> dict[str, Any]:
    return {
        "state": table.state,
        "reason": table.reason,
        "fixes": _fixes(table.fixes),
        "loaded": table.loaded_at,
        "rows": table.row_count,
        "checks": _checks({"Quality": table.quality}),
        "problems": [_problem(issue) for issue in table.quality.issues] if table.quality else [],
    }


def _checks(checks: Mapping[str, Check | None]) -> list[dict[str, Any]]:
    return [
        {"name": name, "state": check.state, "reason": check.reason, "when": check.when}
        for name, check in checks.items()
        if check
    ]


def _problem(issue: Issue) -> dict[str, Any]:
    return {
        "severity": issue.label,
        "subject": issue.subject,
        "message": issue.message,
        "node": issue.node,
        "column": issue.column,
        "holds": issue.holds,
        "reaches": [reach.name for reach in issue.reaches],
        "fixes": _fixes(issue.fixes),
        "acknowledgement": issue.acknowledgement,
    }


def _fixes(fixes: Iterable[Fix]) -> list[dict[str, str]]:
    return [{"advice": fix.advice, "command": fix.command} for fix in fixes]
