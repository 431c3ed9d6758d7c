"""`hopcat erase`"""

import click

from hopcat_core import erasure
from hopcat_core.base.errors import HopcatError
from hopcat_core.cli.output import Command, agrees, current_project, progress, say, show, table


@click.command(cls=Command)
@click.argument("hub")
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase(hub: str, keys: tuple[str, ...], yes: bool) -> None:
    """Remove the personal values of a hub's keys everywhere. It shows what it will do, and asks.

    Write each key as the hub has it, with commas between the columns of one key.
    """
    project = current_project()
    if not yes:
        with progress("Looking for the rows"):
            foreseen = erasure.foresee_erasure(project, hub, keys)
        print_erasure(foreseen)
        if not agrees("Erase them?"):
            raise HopcatError("Nothing was erased. With --yes it does not ask.")
    with progress("Erasing"):
        done = erasure.erase(project, hub, keys)
    show(done, lambda: print_erasure(done))


def print_erasure(outcome: erasure.Erasure) -> None:
    if outcome.places:
        table(("Where", "Rows"), ((place.place, place.rows) for place in outcome.places))
    say("Out of its reach:", fg="yellow")
    for line in outcome.unreached:
        say(f"  {line}", fg="yellow")
    for line in outcome.warnings:
        say(line, fg="yellow")
    say(outcome.summary, bold=True)
