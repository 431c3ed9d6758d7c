"""A group's status, laid out in stages from sources to outputs."""

from collections import Counter
from datetime import datetime

import msgspec

from hopcat_core.base.text import counted
from hopcat_core.catalog import InSourceModel
from hopcat_core.catalog.locations import DERIVED
from hopcat_core.catalog.versions import list_versions
from hopcat_core.models import ModelSet
from hopcat_core.quality import Side
from hopcat_core.status.project import project_status
from hopcat_core.status.states import WORST_FIRST, Check, Fix, GroupStatus, Issue, ProjectStatus

_LAYERS = {"dv": "Raw vault", "bv": "Business vault", "dm": "Dimensional"}


class Item(msgspec.Struct, frozen=True):
    name: str
    status: str = ""
    """Empty for what does not run."""
    detail: str = ""
    node: str = ""
    """Its id in the lineage graph."""
    when: datetime | None = None
    reason: str = ""


class Stage(msgspec.Struct, frozen=True):
    name: str
    status: str
    """That of its worst item."""
    summary: str
    items: list[Item]


class Problem(msgspec.Struct, frozen=True):
    severity: str
    subject: str
    message: str
    node: str = ""
    column: str = ""
    cause: str = ""
    """An error's own words, which may quote the data."""
    advice: str = ""
    fix: str = ""
    """A shell command."""
    holds: list[str] = []
    """The names of the tables that it holds."""


class Journey(msgspec.Struct, frozen=True):
    project: str
    group: str
    stages: list[Stage]
    problems: list[Problem]


def journey(models: ModelSet, status: ProjectStatus | None = None) -> Journey:
    """A group's stages, each with its state. `status` is the project's, if the caller has it."""
    project, settings = models.project, models.group
    status = status or project_status(project, opened=[models])
    group = status.groups[models.name]
    problems = [_problem(issue) for issue in group.issues if issue.state != "OK"]
    if group.state == "BROKEN":
        return Journey(project.name, models.name, [], problems)
    tags = [version.tag for version in list_versions(models.catalog)]
    stages = [
        _stage("Sources", _sources(models, status), "source"),
        _stage("Controls", [
            _of_check("Gate", group.gate),
            _quality("Source quality", group, "source"),
            Item("Latest tag", detail=tags[-1] if tags else "none"),
        ]),
        *(_stage(name, _tables(models, group, layer), "table") for layer, name in _LAYERS.items()),
        _stage("Target quality", [_quality("Rules", group, "target")]),
        _stage("Orchestration", [
            _of_check("Last load", group.load),
            Item("Harvest schedule", detail=settings.schedules.harvest or "none"),
            Item("Wave schedule", detail=settings.schedules.wave or "none"),
        ]),
        _stage("Outputs", _outputs(models)),
    ]  # fmt: skip
    return Journey(project.name, models.name, stages, problems)


def _problem(issue: Issue) -> Problem:
    fix = issue.fixes[0] if issue.fixes else Fix("load", "", "")
    where = (issue.node, issue.column)
    return Problem(
        issue.label, issue.subject, issue.message, *where, issue.cause, fix.advice, fix.command, issue.holds
    )


def _stage(name: str, items: list[Item], noun: str = "") -> Stage:
    """A stage in the worst state of its items. With `noun`, they are like things that its summary counts."""
    counts = Counter(item.status for item in items if item.status)
    odd = {status: count for status, count in counts.items() if status != "OK" and len(counts) > 1}
    parts = [counted(len(items), noun), *(f"{count:,} {status.lower()}" for status, count in odd.items())]
    worst = next((state for state in WORST_FIRST if state in counts), "")
    return Stage(name, worst, ", ".join(parts) if noun else "", items)


def _of_check(name: str, check: Check) -> Item:
    detail = check.reason[:1].lower() + check.reason[1:].removesuffix(".")
    return Item(name, check.state, detail, when=check.when, reason=check.reason)


def _quality(name: str, group: GroupStatus, side: Side) -> Item:
    return _of_check(name, group.quality[side]) if side in group.quality else Item(name, detail="no rules")


def _sources(models: ModelSet, status: ProjectStatus) -> list[Item]:
    items = []
    for key, record in models.sources.items():
        contract = status.contracts[key]
        model_file = record.location.file if isinstance(record.location, InSourceModel) else ""
        place = model_file.rpartition("/")[2] if record.kind in DERIVED else record.connection
        detail = " · ".join(filter(None, (record.kind.lower(), place)))
        items.append(Item(record.name, contract.state, detail, key, contract.source.when, contract.reason))
    return items


def _tables(models: ModelSet, group: GroupStatus, layer: str) -> list[Item]:
    items = []
    for table in (table for table in models.tables if table.layer == layer):
        if found := group.tables.get(table.id):
            detail = table.kind if found.row_count is None else counted(found.row_count, "row")
            items.append(Item(table.name, found.state, detail, table.id, found.loaded_at, found.reason))
        else:
            items.append(Item(table.name, "", table.kind, table.id))
    return items


def _outputs(models: ModelSet) -> list[Item]:
    config, connections = models.project.config, sorted({table.target.connection for table in models.tables})
    outputs = [
        *(Item(name, detail="connection") for name in connections),
        Item(models.catalog.name, detail="catalog"),
    ]
    if config.openlineage.url or config.openlineage.folder:
        outputs.append(Item("OpenLineage", detail="run events"))
    if config.notify.webhook:
        outputs.append(Item("Webhook", detail="alerts"))
    return outputs
