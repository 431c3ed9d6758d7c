"""`hopcat status`."""

import click

from hopcat_core.cli.output import Command, current_project, say, show, table
from hopcat_core.workspace import load_group


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--all", "everything", is_flag=True, help="List each source and table.")
def status(group: str | None, everything: bool) -> None:
    """Show a group from sources to outputs, with its last runs and its problems. It runs nothing."""
    from hopcat_core.exports.journey import journey

    trip = journey(load_group(current_project(), group))

    def render() -> None:
        rows = []
        for stage in trip.stages:
            lines = [(stage.name, stage.status, [each.when for each in stage.items], stage.summary)]
            if everything or not stage.summary:
                lines += [(f"  {each.name}", each.status, [each.when], each.detail) for each in stage.items]
            for name, state, moments, detail in lines:
                latest = max(filter(None, moments), default=None)
                rows.append((name, state, latest and f"{latest.astimezone():%Y-%m-%d %H:%M}", detail))
        table((f"{trip.project} · {trip.group}", "status", "last run", ""), rows)
        for each in trip.problems:
            say(f"\n{each.severity} {each.subject}", fg="yellow" if each.severity == "WARNING" else "red")
            for line in filter(None, (each.message, each.cause, each.advice, each.fix and f"$ {each.fix}")):
                say(f"  {line}")

    show(trip, render)
