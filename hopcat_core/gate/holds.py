"""The tables that failing findings and the model check keep from loading, each with its reason."""

from collections.abc import Mapping, Sequence

from hopcat_core.base.layout import Layout
from hopcat_core.gate.checks import check_without_rows
from hopcat_core.gate.findings import Finding
from hopcat_core.gate.words import what_changed, what_to_do
from hopcat_core.holds import WHOLE_WAVE, Held, spread
from hopcat_core.models import ModelSet
from hopcat_core.models.check import Problem
from hopcat_core.project.controls import Hold


def held_tables(models: ModelSet, failing: Sequence[Finding], hold: Hold) -> dict[str, Held[Finding]]:
    direct: dict[str, Held[Finding]] = {}
    for finding in failing:
        held = Held(finding, what_changed(finding), "This table depends on it.", what_to_do(finding))
        for reach in finding.impact:
            direct.setdefault(reach.table, held)
    general = [finding for finding in failing if finding.final and not finding.source]
    if hold == "wave":
        general += failing
    if not general:
        return spread(models, direct, None)
    return spread(
        models, direct, Held(general[0], what_changed(general[0]), WHOLE_WAVE, what_to_do(general[0]))
    )


def standing_errors(models: ModelSet, live: Mapping[str, Layout]) -> list[Problem]:
    """The errors of a wave's model check that need no row of a source, so that the status can follow them."""
    problems = check_without_rows(models, live)
    return first_causes(models, [problem for problem in problems if problem.severity == "error"])


def first_causes(models: ModelSet, problems: Sequence[Problem]) -> list[Problem]:
    """Without the problems that a table only repeats from one that it is made from."""
    found = {(problem.table, problem.message) for problem in problems}
    parents = {table.name: models.upstream(table) for table in models.tables} if problems else {}
    return [
        problem
        for problem in problems
        if not any((parent.name, problem.message) in found for parent in parents.get(problem.table, ()))
    ]


def stopped_tables(models: ModelSet, problems: Sequence[Problem], hold: Hold) -> dict[str, Held[Problem]]:
    """`problems` are those of the model check that stop a load. The reasons leave out their text."""

    def held(problem: Problem, why: str) -> Held[Problem]:
        what = f"The model check failed for {problem.table or problem.model or models.name}."
        return Held(problem, what, why, "")

    named = {problem.table: problem for problem in reversed(problems)}
    direct = {
        table.id: held(named[table.name], "This table cannot load until that is mended.")
        for table in models.tables
        if table.name in named
    }
    general = named.get("") or (problems[0] if problems and hold == "wave" else None)
    return spread(models, direct, held(general, WHOLE_WAVE) if general else None)
