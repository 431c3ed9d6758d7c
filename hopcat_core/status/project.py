"""Puts the status of a project together, from the catalog, the models and OPS alone."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import get_args

from hopcat_core.base.errors import HopcatError
from hopcat_core.base.text import counted, first_few
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, given_or_open
from hopcat_core.project import Project
from hopcat_core.quality import Side, Subject, subjects
from hopcat_core.status.deliveries import delivery_issues, freshness_check, read_check
from hopcat_core.status.drift import drift_issues, gate_check, schema_check, source_check
from hopcat_core.status.group import Judged
from hopcat_core.status.history import History, read_history, read_looks
from hopcat_core.status.loads import load_check
from hopcat_core.status.quality import quality_checks, side_check
from hopcat_core.status.states import (
    OF_DELIVERIES,
    WORST_FIRST,
    Check,
    ContractStatus,
    GroupStatus,
    Issue,
    ProjectStatus,
    State,
    TableStatus,
    by_severity,
    worst,
)
from hopcat_core.status.tables import Tables
from hopcat_core.workspace import load_group

Ruled = dict[Side, list[Subject]]


def project_status(
    project: Project, *, ops: Ops | None = None, catalog: str | None = None, opened: Iterable[ModelSet] = ()
) -> ProjectStatus:
    """The state of every source, contract, check and table, with its reason and its fixes.

    It opens no source and no warehouse, and writes nothing. Each source's last look is judged again, so an
    accepted or acknowledged change shows at once. A group that cannot be opened is BROKEN, and hides no
    other. `opened` are groups that the caller has just loaded.
    """
    given = {models.name: models for models in opened}
    groups: list[tuple[ModelSet, Ruled]] = []
    broken: dict[str, HopcatError] = {}
    names = list(dict.fromkeys((*project.config.groups, *given)))
    for name in names:
        try:
            models = given.get(name) or load_group(project, name, catalog=catalog)
            groups.append((models, {side: subjects(models, side) for side in get_args(Side)}))
        except HopcatError as error:
            broken[name] = error
    judged, unreadable = [], ""
    with ExitStack() as stack:
        try:
            store = stack.enter_context(given_or_open(ops, project))
            looks = read_looks(store, [models for models, _ in groups])
            histories = [read_history(store, models, looks[models.name], ruled) for models, ruled in groups]
        except HopcatError as error:
            store, histories, unreadable = None, [History() for _ in groups], str(error)
        for (models, ruled), history in zip(groups, histories, strict=True):
            try:
                judged.append(Judged.of(models, history, ruled, store))
            except HopcatError as error:
                broken[models.name] = error

    drift, source_quality = drift_issues(judged, list(broken)), quality_checks(judged, "source")
    readers = _readers(judged)
    delivered = [issue for key, groups in readers.items() for issue in delivery_issues(key, groups)]
    shared = [*drift, *delivered, *(issue for check in source_quality.values() for issue in check.issues)]
    found = {group.name: _group(group, shared, unreadable) for group in judged}
    found |= {name: _broken(name, error) for name, error in broken.items()}
    content = [issue for group in found.values() for issue in group.issues if issue.kind == "CONTENT"]
    contracts = _contracts(readers, [*drift, *content, *delivered], source_quality)
    return ProjectStatus(
        project.name, {name: found[name] for name in names}, contracts, unreadable, project.environment.name
    )


def _broken(name: str, error: HopcatError) -> GroupStatus:
    reason = f"The group cannot be opened. {error}"
    issue = Issue(
        id=f"{name}|GROUP", kind="GROUP", severity="BLOCKING", blocks=True, subject=name, message=reason,
        groups=[name],
    )  # fmt: skip
    return GroupStatus(name=name, state="BROKEN", reason=reason, issues=[issue])


def _group(group: Judged, shared: Sequence[Issue], unreadable: str) -> GroupStatus:
    history, target_quality = group.history, quality_checks([group], "target")
    builder = Tables(group, {issue.id: issue for issue in shared}, target_quality)
    tables = {table.id: builder.status(table) for table in group.models.tables if table.managed}
    issues = [issue for issue in shared if group.name in issue.groups and not issue.acknowledgement]
    issues += builder.open_issues(tables)
    issues += (issue for check in target_quality.values() for issue in check.issues)
    gate, load = gate_check(group), load_check(history.last_load, history.last_results)
    quality = {side: check for side in get_args(Side) if (check := side_check(group, side))}
    state, reason = _summary(tables, gate, load, quality)
    for kind, words in (("LATE", "Late"), ("REJECTED", "With rejected rows")):
        if names := [issue.subject for issue in issues if issue.kind == kind]:
            state, reason = worst((state, "WARNING")), f"{reason} {words}: {first_few(names, 3)}."
    if unreadable:
        state, reason = "NOT CHECKED", "The history cannot be read, so no run is shown."
        issues.append(
            Issue(
                id="HISTORY", kind="HISTORY", severity="WARNING", blocks=False, subject="history",
                message=reason, cause=unreadable, groups=[group.name],
            )
        )  # fmt: skip
    holding = [history.tried[table.id][0] for table in tables.values() if table.state == "READY"]
    undone = any(table.state == "UNDONE" for table in tables.values())  # a wave would load it again
    due = holding and load.state != "RUNNING" and not undone
    return GroupStatus(
        name=group.name,
        state=state,
        reason=reason,
        contracts=list(group.models.sources),
        tables=tables,
        gate=gate,
        quality=quality,
        last_load=history.last_load,
        load=load,
        sources=[history.reads[name][1] for name in sorted(history.reads)],
        catch_up=max(holding, key=lambda held: held.started_at).load_id if due else "",
        issues=by_severity(issues),
    )


def _summary(
    tables: Mapping[str, TableStatus], gate: Check, load: Check, quality: Mapping[Side, Check]
) -> tuple[State, str]:
    counts = Counter(table.state for table in tables.values())
    parts = [f"{counts[state]:,} {state.lower()}" for state in WORST_FIRST if state in counts]
    reason = f"{counted(len(tables), 'table')}: {', '.join(parts)}." if tables else "It loads no table."
    states: list[State] = ["FAILED" if state == "BROKEN" else state for state in counts if state != "HELD"]
    if "HELD" in counts:
        states.append("HELD" if len(counts) == 1 else "PARTLY HELD")
    others = {"The gate": gate, **{f"The quality of its {side}s": check for side, check in quality.items()}}
    for name, check in others.items():
        if check.state in ("BLOCKING", "WARNING") and "HELD" not in counts:
            states.append(check.state)
            reason += f" {name}: {check.reason}"
    if load.state in ("RUNNING", "INTERRUPTED") or (
        load.state == "FAILED" and set(counts) <= {"OK", "NEVER RUN"}
    ):
        states.append(load.state)
        reason += f" {load.reason}"
    return worst(states), reason


def _readers(groups: Sequence[Judged]) -> dict[str, list[Judged]]:
    """By record key, the groups that read each contract."""
    readers: dict[str, list[Judged]] = {}
    for group in groups:
        for key in group.models.sources:
            readers.setdefault(key, []).append(group)
    return readers


def _contracts(
    readers: Mapping[str, Sequence[Judged]], issues: Sequence[Issue], quality: Mapping[str, Check]
) -> dict[str, ContractStatus]:
    own: dict[str, list[Issue]] = {}
    for issue in issues:
        own.setdefault(issue.node, []).append(issue)
    return {key: _contract(key, readers[key], own.get(key, []), quality.get(key)) for key in readers}


def _contract(
    key: str, readers: Sequence[Judged], issues: Sequence[Issue], quality: Check | None
) -> ContractStatus:
    acknowledged = [issue for issue in issues if issue.acknowledgement]
    held, rejected, late = ([issue for issue in issues if issue.kind == kind] for kind in OF_DELIVERIES)
    drift = [issue for issue in issues if not issue.acknowledgement and issue.kind not in OF_DELIVERIES]
    source = source_check(key, readers, drift)
    schema = schema_check(source, drift, acknowledged)
    unfit = held + rejected
    content = Check("HELD" if held else "WARNING", unfit[0].message, None, unfit) if unfit else None
    freshness = freshness_check(key, readers, late)
    checks = [check for check in (schema, content, quality, freshness) if check]
    lead = min(checks, key=lambda check: WORST_FIRST.index(check.state))
    broken_rules = [issue.message for issue in lead.issues] if lead is quality else []
    return ContractStatus(
        key=key,
        name=readers[0].models.sources[key].name,
        groups=[group.name for group in readers],
        state=lead.state,
        reason=" ".join(broken_rules) or lead.reason,
        source=source,
        schema=schema,
        quality=quality,
        content=content,
        freshness=freshness,
        read=read_check(key, readers),
        acknowledged=acknowledged,
        harvest_run_id=readers[0].harvest_of(key),
    )
