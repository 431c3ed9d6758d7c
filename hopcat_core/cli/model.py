"""`hopcat model`."""

import shlex
from pathlib import Path

import click

from hopcat_core import starter
from hopcat_core.base.text import counted, first_few
from hopcat_core.cli.output import Group, current_project, progress, say, show, typed_path
from hopcat_core.gate import check_group
from hopcat_core.hop.align import align_models
from hopcat_core.workspace import load_group

_FILE = click.Path(dir_okay=False, path_type=Path)
_group = click.option("--group", metavar="NAME", help="The group to list it in. A new name starts a group.")


@click.group(cls=Group)
def model() -> None:
    """Draft, list and check models."""


@model.command()
@click.option(
    "--source", "globs", multiple=True, metavar="GLOB", help="Contracts to draft from. By default all."
)
@click.option("--from", "source_model", type=_FILE, help="A source model (.hsm) whose keys to use.")
@click.option("--output", type=_FILE, help="The file to write. By default models/vault.yaml.")
@_group
def generate(
    globs: tuple[str, ...], source_model: Path | None, output: Path | None, group: str | None
) -> None:
    """Draft a vault from primary and foreign keys, and list it in a group."""
    project = current_project()
    source_model, output = (
        path and project.path(typed_path(project, str(path))) for path in (source_model, output)
    )
    result = starter.generate_model(
        project, sources=globs, source_model=source_model, output=output, group=group
    )
    show(result, lambda: print_generated(result))


def print_generated(result: starter.Generated) -> None:
    sizes = {"hub": result.hubs, "link": result.links, "satellite": result.satellites}
    made = ", ".join(counted(len(names), kind) for kind, names in sizes.items())
    say(f"Drafted {result.path} in the group {result.group}: {made}.")
    for reason in result.skipped:
        say(f"  skipped  {reason}", fg="yellow")
    if result.credentials:
        say(f"Left out, since they look like credentials: {', '.join(result.credentials)}.", fg="yellow")
    if result.likely_personal:
        say("These look personal. Once marked, they stay out of messages, and `hopcat erase` reaches them:")
    for name, fields in result.likely_personal.items():
        options = (word for field in fields for word in ("--field", field))
        say(f"  {shlex.join(('hopcat', 'catalog', 'set', name, *options, '--personal'))}")
    if changes := result.without_deletions:
        say(
            f"No deletions are tracked for {first_few(changes, 5)}: their contracts say CHANGES_ONLY. For a "
            "whole table, run `hopcat catalog set NAME --delivery-type FULL_SNAPSHOT` and draft again."
        )


@model.command()
@click.argument("path", type=_FILE)
@_group
def add(path: Path, group: str | None) -> None:
    """List a model file in a group, last in its layer."""
    project = current_project()
    listed = starter.add_model(project, project.path(typed_path(project, str(path))), group)
    verb = "now lists" if listed.added else "already lists"
    show(listed, lambda: say(f"The group {listed.group} {verb} {listed.path} under {listed.layer}."))


@model.command()
@click.argument("group", required=False)
@click.option("--offline", is_flag=True, help="Check against the contracts only, without looking at sources.")
def check(group: str | None, offline: bool) -> None:
    """Check a group's models. Exits 1 on an error; warnings do not fail it."""
    models = load_group(current_project(), group)
    with progress("Checking"):
        problems = check_group(models, offline=offline)
    errors = sum(problem.severity == "error" for problem in problems)

    def render() -> None:
        for problem in problems:
            where = ": ".join(filter(None, (problem.model, problem.table, problem.message)))
            say(f"{problem.severity:8} {where}", fg="red" if problem.severity == "error" else "yellow")
        counts = f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}"
        say(f"Checked {counted(len(models.models), 'model')}: {counts}.", bold=True)

    show({"passed": not errors, "problems": problems}, render, ok=not errors)


@model.command()
@click.argument("group", required=False)
@click.option("--dry-run", is_flag=True, help="Write nothing.")
def align(group: str | None, dry_run: bool) -> None:
    """Give the columns of Hop's vault models the types that their contracts now have."""
    found = align_models(load_group(current_project(), group), write=not dry_run)

    def render() -> None:
        for change in found:
            say(f"{change.model}: {change.table}.{change.column}: {change.before} → {change.after}")
        say(f"{'Would change' if dry_run else 'Changed'} {counted(len(found), 'column')}.", bold=True)

    show(found, render)


@model.command()
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), help="By default work/schemas.")
def schema(folder: Path | None) -> None:
    """Write JSON Schemas for hopcat.yaml and the three kinds of model."""
    paths = starter.write_schemas(current_project(), folder)
    show(paths, lambda: say("\n".join(f"Wrote {path}" for path in paths)))
