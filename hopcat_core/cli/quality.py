"""`hopcat quality`."""

import click

from hopcat_core.base.text import counted
from hopcat_core.cli.output import Command, current_project, progress, say, show, table
from hopcat_core.project.quality import FailOn
from hopcat_core.workspace import load_group


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--targets", is_flag=True, help="Measure the warehouse's tables instead of the sources.")
@click.option("--only", multiple=True, metavar="GLOB", help="Only these sources or tables.")
@click.option("--rule-set", multiple=True, metavar="NAME", help="Add this rule set to each of them.")
@click.option("--fail-on", type=click.Choice(["blocking", "warnings", "never"]), help="Override the group's.")
@click.option("--no-history", is_flag=True, help="Record nothing.")
@click.option("--no-pushdown", is_flag=True, help="Read the rows, even where their database could count.")
def quality(
    group: str | None,
    targets: bool,
    only: tuple[str, ...],
    rule_set: tuple[str, ...],
    fail_on: FailOn | None,
    no_history: bool,
    no_pushdown: bool,
) -> None:
    """Measure a group's sources or tables against their quality rules. Exits 1 if the gate mode says no."""
    from hopcat_core.quality import measure

    models = load_group(current_project(), group)
    with progress("Measuring"):
        report = measure(
            models, "target" if targets else "source", only=only, rule_sets=rule_set, fail_on=fail_on,
            ad_hoc=True, record=not no_history, pushdown=not no_pushdown,
        )  # fmt: skip

    def render() -> None:
        if not report.subjects:
            side = "targets" if targets else "sources"
            say(f"No rule is bound. Add some under `quality: {{{side}: …}}` of the group in hopcat.yaml.")
            return
        alerted = {finding.subject_key for finding in report.findings}
        table(
            ("subject", "rows", "rules", "result"),
            (
                (s.subject, s.row_count, s.rule_count,
                 "FAILED" if not s.passed else "WARNING" if s.subject_key in alerted else "PASS")
                for s in report.subjects
            ),
        )  # fmt: skip
        if report.findings:
            say()
            rows = ((f.severity, f.subject, f.field_name, f.rule_name, f.message) for f in report.findings)
            table(("severity", "subject", "column", "rule", "finding"), rows)
        held = f" A wave would hold {counted(len(report.held), 'table')}." if report.held else ""
        verdict = f"{'passed' if report.passed else 'failed'} (fail_on: {report.fail_on})"
        say(f"\nQuality {verdict}.{held}", bold=True)

    show(report, render, ok=report.passed)
