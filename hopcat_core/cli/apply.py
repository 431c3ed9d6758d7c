"""`hopcat apply`."""

import dataclasses
import re

import click

from hopcat_core.base.text import counted
from hopcat_core.cli.contracts import drop_option, rename_option
from hopcat_core.cli.harvest import history_database, history_schema
from hopcat_core.cli.output import Command, current_project, say, show
from hopcat_core.harvest import RUN_ID_VARIABLE
from hopcat_core.harvest.apply import Applied, apply_harvest, write_source_model
from hopcat_core.ops import open_ops
from hopcat_core.ops.harvest_run import source_name
from hopcat_core.ops.harvests import find_run, read_run


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--run", "run_id", metavar="ID", help=f"By default {RUN_ID_VARIABLE}, else the latest harvest.")
@click.option("--source", "sources", multiple=True, metavar="NAME", help="Only this source. Repeatable.")
@click.option("--fields", is_flag=True, help="Accept field layouts too, not only foreign keys.")
@rename_option
@drop_option
@click.option("--dry-run", is_flag=True, help="Show the difference and write nothing.")
@click.option(
    "--hsm",
    is_flag=False,
    flag_value="",
    metavar="[PATH]",
    help="Generate or merge a source model instead. By default models/GROUP-from-harvest.hsm.",
)
@history_database
@history_schema
def apply(
    group: str | None,
    run_id: str | None,
    sources: tuple[str, ...],
    fields: bool,
    renames: dict[str, str],
    drops: tuple[str, ...],
    dry_run: bool,
    hsm: str | None,
    history_database: str | None,
    history_schema: str | None,
) -> None:
    """Accept a harvest into the catalog or a source model."""
    if hsm is not None and (fields or renames or drops or dry_run):
        raise click.UsageError(
            "--hsm changes no contract: it takes no --fields, --rename, --drop or --dry-run."
        )
    project = current_project()
    with open_ops(project, history_database, history_schema) as ops:
        run_id = run_id or project.variables.get(RUN_ID_VARIABLE)
        run = read_run(ops, find_run(ops, run_id, group and project.group(group)[0]))
    if hsm is not None:
        name = re.sub(r"[^\w.-]+", "-", run.resource_group_name).strip("-")
        path = project.path(hsm or f"models/{name}-from-harvest.hsm", "--hsm")
        merged = dataclasses.asdict(write_source_model(project, run, path, sources))
        counts = ", ".join(
            f"{len(names)} {what.replace('_', ' ')}" for what, names in merged.items() if names
        )
        document = {"harvest_run_id": run.harvest_run_id, "path": path, **merged}
        return show(document, lambda: say(f"Wrote {path}: {counts}."))
    results = apply_harvest(
        project, run, sources, fields=fields, renames=renames, drops=drops, dry_run=dry_run
    )

    def render() -> None:
        for result in results:
            _print(result)
        changed = counted(sum(bool(result.added or result.removed) for result in results), "contract")
        say(
            f"{'Would change' if dry_run else 'Changed'} {changed}, from harvest {run.harvest_run_id}.",
            bold=True,
        )
        if not (fields or renames or drops) and any(
            not c.change_kind.startswith("FOREIGN") for c in run.changes
        ):
            say("That is foreign keys only. The harvest also has field changes: --fields accepts them.")

    return show({"harvest_run_id": run.harvest_run_id, "dry_run": dry_run, "contracts": results}, render)


def _print(result: Applied) -> None:
    say(source_name(result.subject_key), bold=True)
    for sign, colour, lines in (("-", "red", result.removed), ("+", "green", result.added)):
        for line in lines:
            say(f"  {sign} {line}", fg=colour)
    if result.note:
        say(f"  {result.note}", fg="yellow")
