"""`hopcat gate`."""

from collections import Counter
from pathlib import Path
from typing import Any, get_args

import click

from hopcat_core import gate as gating
from hopcat_core.base.report import COLOURS
from hopcat_core.base.text import counted
from hopcat_core.cli.harvest import history_database, history_schema, switch
from hopcat_core.cli.output import Command, current_project, progress, say, show
from hopcat_core.gate import Finding, GateOptions, GateReport
from hopcat_core.gate.acknowledge import outdated
from hopcat_core.gate.decide import Mode
from hopcat_core.gate.report import Format, by_fix
from hopcat_core.gate.words import reaching
from hopcat_core.project.controls import Hold, Policy
from hopcat_core.workspace import load_group


class _Choice(click.Choice[str]):
    """Also takes Hop's spelling, as in LIVE_SOURCE."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("_", "-")


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--mode", type=_Choice(get_args(Mode)), help="What to compare. By default the live sources.")
@click.option("--run", "harvest_run_id", default="", metavar="ID", help="Judge this stored harvest.")
@click.option("--baseline", metavar="TAG", help="A catalog version to compare with.")
@click.option("--target-version", default="", metavar="TAG", help="The later of two versions.")
@click.option("--source-group", default="", metavar="TAG", help="Only what a load of this group tag reads.")
@click.option("--catalog", metavar="NAME", help="Use this catalog instead of the group's.")
@click.option(
    "--fail-on", type=_Choice(get_args(Policy)), metavar="[blocking|warnings|never]", help="The policy."
)
@click.option("--hold", type=_Choice(get_args(Hold)), help="Which tables a failure holds.")
@click.option("--max-harvest-hours", type=float, help="The age past which a harvest passes nothing.")
@switch("target-models", "Compare the models with their contracts and their published lineage.")
@switch("target-databases", "Look for DDL that the warehouse lacks.")
@switch("expect-table-creation", "A table that the warehouse lacks is no finding.")
@history_database
@history_schema
@click.option("--check", is_flag=True, help="Also run the model check, and read the first rows of files.")
@click.option("--acknowledge", multiple=True, metavar="FINDING", help="Accept SOURCE.FIELD or an issue id.")
@click.option("--comment", default="", help="Why the finding is acceptable.")
@click.option("--source", default="", metavar="NAME", help="The source whose finding to acknowledge.")
@click.option("--prune-acknowledgements", "prune", is_flag=True, help="Remove those whose finding is gone.")
@click.option(
    "--report", "folder", type=click.Path(file_okay=False, path_type=Path), help="A folder for reports."
)
@click.option("--format", "formats", multiple=True, type=_Choice(get_args(Format)), help="By default all.")
@click.option("--report-name", default="", metavar="NAME", help="The reports' file name, without suffix.")
def gate(
    group: str | None,
    catalog: str | None,
    check: bool,
    acknowledge: tuple[str, ...],
    comment: str,
    source: str,
    prune: bool,
    folder: Path | None,
    formats: tuple[Format, ...],
    report_name: str,
    **options: Any,
) -> None:
    """Decide whether drift allows a load. Exits 1 if it does not."""
    if (comment or source) and not acknowledge:
        raise click.UsageError("--comment and --source go with --acknowledge.")
    project = current_project()
    models = load_group(project, group, catalog=catalog)
    with progress("Comparing"):
        report = gating.gate(models, GateOptions(**options))
    if prune:
        say(f"Removed {counted(len(gating.prune_acknowledgements(models, report)), 'acknowledgement')}.")
    if acknowledge:
        for finding in gating.acknowledge(models, report, acknowledge, comment, source):
            say(f"Acknowledged {finding}")
    if prune or acknowledge:  # judge the contracts as they are now
        models = load_group(project, group, catalog=catalog)
        report = gating.gate(models, GateOptions(**options))
    problems = gating.check(models, report.live) if check else []
    notes = [f"Held: {', '.join(report.held)}"] if report.held else []
    for problem in problems:
        notes.append(
            ": ".join(filter(None, (problem.severity, problem.table or problem.model, problem.message)))
        )
    if stale := outdated(models, report):
        notes.append(
            f"No finding matches {counted(len(stale), 'acknowledgement')}. See --prune-acknowledgements."
        )
    if folder or formats or report_name:
        where = folder or project.work / "reports"
        notes += (
            f"Wrote {path}"
            for path in gating.write_reports(report, where, formats or get_args(Format), report_name)
        )
    ok = report.passed and not any(problem.severity == "error" for problem in problems)
    show(
        report.document() | ({"problems": problems} if check else {}),
        lambda: print_gate(report, *notes),
        ok=ok,
    )


def print_gate(report: GateReport, *notes: str) -> None:
    """The findings with what they reach, each fix once, the notes and the verdict."""
    for alike in by_fix(report.findings):
        failed_looks = Counter(finding.detail for finding in alike if finding.cause)
        for finding in alike:
            if count := (failed_looks.pop(finding.detail, 0) if finding.cause else 1):
                _print_finding(finding, count - 1)  # a server that is down is one message
        say("  fix      " + "\n           ".join(filter(None, (alike[0].advice, alike[0].fix))) + "\n")
    for note in (*report.notes, *notes):
        say(note)
    say(gating.verdict(report), fg=COLOURS[report.status], bold=True)


def _print_finding(finding: Finding, others: int) -> None:
    say(f"{finding.severity} {finding}", fg=COLOURS.get(finding.severity), bold=True)
    if others:
        say(f"  the same for {counted(others, 'other source')}")
    for reach in finding.impact:
        say(f"  {reaching(finding)}  {reach.layer.upper()} {reach}")
    if finding.field and not finding.impact:
        say("  nothing reads this field")
    for statement in finding.ddl:
        say(f"  ddl      {statement};")
