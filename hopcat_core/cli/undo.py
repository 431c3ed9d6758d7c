"""`hopcat undo`"""

import click

from hopcat_core import undo as undoing
from hopcat_core.base.errors import HopcatError
from hopcat_core.cli.output import Command, agrees, current_project, progress, say, show, table
from hopcat_core.workspace import load_group


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option(
    "--to", default="", metavar="LOAD", help="Take back all loads after this one. Its id, or the start."
)
@click.option("--yes", is_flag=True, help="Do not ask.")
def undo(group: str | None, to: str, yes: bool) -> None:
    """Take back a group's latest load, in every layer. It shows what it will do, and asks."""
    models, foreseen = load_group(current_project(), group), None
    if not yes:
        foreseen = undoing.foresee_undo(models, to)
        if not foreseen.loads:
            return show(foreseen, lambda: say(foreseen.summary))
        _print(foreseen)
        if not agrees("Undo it?"):
            raise HopcatError("Nothing was undone. With --yes it does not ask.")
    with progress("Undoing"):
        done = undoing.undo(models, to, expected=foreseen)
    return show(done, lambda: say(done.summary, fg="green", bold=True) if foreseen else _print(done))


def _print(undo: undoing.Undo) -> None:
    rows = [
        (item.table, "the view as it was" if item.is_view else item.rows_removed, item.rows_restored or None)
        for item in undo.tables
    ]
    if rows:
        table(("Table", "Rows taken out", "Rows put back"), rows)
    for loss in undo.lost:
        say(loss, fg="yellow")
    say(undo.summary, bold=True)
