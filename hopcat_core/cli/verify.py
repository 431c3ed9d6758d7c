"""`hopcat verify`."""

import click

from hopcat_core.base.text import counted
from hopcat_core.cli.output import Command, current_project, progress, say, show
from hopcat_core.workspace import load_group


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--sources", is_flag=True, help="Also compare the tables with the live sources, row for row.")
def verify(group: str | None, sources: bool) -> None:
    """Audit a loaded warehouse: its keys, hashes, histories and references. It changes nothing."""
    from hopcat_core.verify import verify

    models = load_group(current_project(), group)
    with progress(f"Verifying {models.name}"):
        result = verify(models, sources=sources)

    def render() -> None:
        for finding in result.findings:
            say(f"{finding.table}: {finding.check}", fg="red")
            say(f"  {finding.problem}: {finding.count:,}")
            if finding.example:
                say(f"  For example: {finding.example}")
            say(f"  {finding.advice}\n")
        for note in result.notes:
            say(f"{note.table}: {note.text}")
        found = counted(len(result.findings), "finding") if result.findings else "no findings"
        say(
            f"{counted(len(result.checked), 'table')} checked, {found}.",
            fg="green" if result.passed else "red",
        )

    show(result, render, ok=result.passed)
