"""`hopcat plan`"""

from pathlib import Path
from typing import Any, get_args

import click

from hopcat_core import plan as planning
from hopcat_core.base.files import write_atomically
from hopcat_core.cli.output import Command, current_project, progress, say, show, table, wants_json
from hopcat_core.models import Layer
from hopcat_core.wave import UpdateOptions
from hopcat_core.workspace import load_group


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option(
    "--rows", is_flag=True, help="Read the sources, and count what each vault table would gain or lose."
)
@click.option("--sql", is_flag=True, help="Show the statements.")
@click.option(
    "--report",
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Markdown for a pull request, printed or written to FILE.",
)
@click.option(
    "--layer", "layers", multiple=True, type=click.Choice(get_args(Layer), False), help="Only this layer."
)
@click.option("--table", "tables", multiple=True, metavar="NAME", help="Only this table.")
@click.option("--adopt", multiple=True, metavar="TABLE", help="Plan as `update --adopt` would.")
@click.option(
    "--confirm", multiple=True, metavar="SOURCE", help="With --rows, count as `update --confirm` would."
)
@click.option(
    "--ddl", type=click.Choice(["apply", "fail", "skip", "convert"]), default="apply", help="As for `update`."
)
@click.option("--strict", is_flag=True, help="Fail on the model check's warnings too.")
def plan(group: str | None, rows: bool, sql: bool, report: str | None, **options: Any) -> None:
    """Show what an update would change. It writes nothing, and exits 1 if the update would fail."""
    models = load_group(current_project(), group)
    with progress("Planning"):
        found = planning.plan(models, UpdateOptions(**options), sql=sql, rows=rows)
    if report not in (None, "-"):
        write_atomically(Path(report), found.report().markdown())
        say(f"Wrote {report}")
    if report == "-" and not wants_json():
        show(found, lambda: click.echo(found.report().markdown(), nl=False), ok=found.passed)
    else:
        show(found, lambda: print_plan(found), ok=found.passed)


def print_plan(plan: planning.Plan) -> None:
    for planned in plan.tables:
        for step in planned.changes:
            say(f"{planned.name}: {step.words}")
        if planned.changes and planned.reaches:
            say(f"  reaches {', '.join(planned.reaches)}", dim=True)
    for section in plan.sections():
        if section.code:
            say(f"\n{section.code}", dim=True)
        elif section.title == "Rows":
            table(section.headers, section.rows)
    for warning in plan.warnings:
        say(f"WARNING {warning}", fg="yellow")
    for reason in plan.reasons:
        say(f"REFUSED {reason}", fg="red")
    if waiting := [planned.name for planned in plan.tables if planned.status in ("HELD", "SKIPPED")]:
        say(f"  and so these wait: {', '.join(waiting)}", dim=True)
    say(plan.summary, fg="green" if plan.passed else "red", bold=True)
