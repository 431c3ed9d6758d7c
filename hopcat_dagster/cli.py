"""The commands that need Dagster: `run`, `dev` and `demo`."""

import os
from pathlib import Path
from shlex import quote
from typing import Any

import click

from hopcat_core.base.errors import HopcatError
from hopcat_core.cli.output import Command, current_project, progress, say, show, wants_json
from hopcat_core.cli.update import Follower, guard_options, print_wave, settled, wave_document
from hopcat_core.project import Project
from hopcat_core.wave import UpdateOptions, check_connections
from hopcat_core.workspace import load_group, open_project


def _run(project: Project, group: str | None, options: UpdateOptions) -> tuple[Follower, dict[str, Any]]:
    models = load_group(project, group)
    check_connections(models)
    options = settled(models, options)
    with progress("Starting Dagster") as tell:
        from hopcat_dagster.instance import run_in_dagster

        follower = Follower(tell)
        run_id, passed = run_in_dagster(project, models.name, options, follower)
    return follower, wave_document(follower.events) | {"passed": passed, "run_id": run_id}


@click.command(cls=Command)
@click.argument("group", required=False)
@guard_options
def run(group: str | None, **guards: Any) -> None:
    """Harvest, gate, measure and load a group, as a Dagster run that the UI then shows."""
    follower, document = _run(current_project(), group, UpdateOptions(**guards))
    show(document, lambda: print_wave(follower.events), ok=document["passed"])


@click.command(cls=Command)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("-p", "--port", default=3000, show_default=True)
def dev(host: str, port: int) -> None:
    """Open the Dagster UI and daemon on this project. They reload when its contracts or models change."""
    project = current_project()
    from hopcat_dagster.dev import serve

    if code := serve(project, host, port, say):
        raise HopcatError(f"Dagster stopped with exit code {code}.")
    show({"stopped": True}, lambda: None)


@click.command(cls=Command)
@click.argument(
    "directory", metavar="[DIR]", default="hopcat-demo", type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--fresh", is_flag=True, help="Replace an earlier demo in DIR, with any changes made to it.")
def demo(directory: Path, fresh: bool) -> None:
    """Write the example shop to DIR, and play five days of it: loads, drift, the repair and an erasure."""
    from hopcat_core.cli.erase import print_erasure
    from hopcat_dagster.demo import play, write_project

    home = (click.get_current_context().find_root().obj or Path()) / directory
    write_project(home, fresh=fresh)
    days = []
    for number, day in enumerate(play(home), 1):
        say(f"\nDay {number}: {day.title}", fg="cyan", bold=True)
        say(f"{day.story}\n")
        if day.erasure and not wants_json():
            print_erasure(day.erasure)
            say("")
        follower, document = _run(open_project(home), None, UpdateOptions(load_date=day.load_date))
        days.append({"title": day.title, "erasure": day.erasure, **document})
        if not wants_json():
            print_wave(follower.events)
        if document["passed"] != day.passes:
            raise HopcatError(f"Day {number} of the demo did not go as it should.")
    at = f"hopcat -C {quote(os.path.relpath(home))}"
    ending = f"\nOpen it in Dagster:       {at} dev\nOr stay in the terminal:  {at} status"
    show({"directory": home.resolve(), "days": days}, lambda: say(ending, bold=True))
