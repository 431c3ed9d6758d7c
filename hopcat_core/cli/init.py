"""`hopcat init`."""

import shlex
from pathlib import Path

import click

from hopcat_core.base.text import counted
from hopcat_core.cli.model import print_generated
from hopcat_core.cli.output import Command, progress, say, show
from hopcat_core.starter import init_project


@click.command(cls=Command)
@click.argument("directory", type=click.Path(path_type=Path))
@click.option(
    "--source", "sources", multiple=True, metavar="NAME=URL", help="A database to draft a vault from."
)
@click.option("--schema", "schemas", multiple=True, help="A schema of the sources, if not their default.")
@click.option(
    "--delivery-type",
    default="FULL_SNAPSHOT",
    help="CHANGES_ONLY if the tables hold only recent changes, so that a missing row is not a deleted one.",
)
@click.option("--name", default="", help="The project's name. By default the folder's.")
def init(
    directory: Path, sources: tuple[str, ...], schemas: tuple[str, ...], delivery_type: str, name: str
) -> None:
    """Start a project. With a source, also write its contracts, a drafted vault and a group."""
    pairs = [source.partition("=")[::2] for source in sources]
    if any(not url or "://" in connection for connection, url in pairs):
        raise click.UsageError("Write a source as NAME=URL, as in crm=sqlite:///crm.db.")
    with progress("Reading the sources"):
        started = init_project(directory, pairs, name=name, schemas=schemas, delivery_type=delivery_type)

    def render() -> None:
        say(f"Started {started.name} in {started.home}, with {counted(len(started.contracts), 'contract')}.")
        for variable in started.secrets:
            say(f"The password is in .env, as {variable}.")
        step = "hopcat model generate" if sources else "hopcat catalog discover --help"
        if started.model:
            print_generated(started.model)
            step = "hopcat run"
        for note in started.notes:
            say(note)
        if started.home != Path.cwd():
            step = f"cd {shlex.quote(str(directory))} && {step}"
        say(f"Next: {step}", bold=True)

    show(started, render)
