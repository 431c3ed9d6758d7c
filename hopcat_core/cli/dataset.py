"""`hopcat dataset`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import click

from hopcat_core.cli.output import Group, current_project, say, show, table
from hopcat_core.datasets import check_data_set, read_data_set, rows_from, write_data_set
from hopcat_core.datasets.personal import personal_columns
from hopcat_core.sources.arrow import plain_rows


def _origin(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, text in (
        ("--connection", "Of the table or query. By default the warehouse."),
        ("--query", "A SELECT."),
        ("--table", "A table of the warehouse."),
        ("--source", "A contract in the catalog."),
    ):
        command = click.option(name, default="", help=text)(command)
    return command


@click.group(cls=Group)
def dataset() -> None:
    """Write and check golden data sets."""


@dataset.command()
@click.argument("name")
@_origin
@click.option("--folder", default="", help="By default ${HOP_DATASETS_FOLDER}, else datasets.")
@click.option("--filename", default="", help="By default NAME.csv, or the one that the data set has.")
@click.option(
    "--recreate/--no-recreate", default=None, help="Take the fields from the rows. By default, if new."
)
@click.option("--validate/--no-validate", default=True, help="Refuse rows whose fields differ (the default).")
def write(
    name: str, folder: str, filename: str, recreate: bool | None, validate: bool, **origin: str
) -> None:
    """Write the rows of a source, table or query as a data set."""
    project = current_project()
    rows = rows_from(project, **origin)
    write_data_set(
        project, name, rows, folder=folder, filename=filename, recreate=recreate, validate=validate
    )
    summary = f"Wrote the data set {name}; rows: {len(rows)}."
    if hidden := personal_columns(project, rows.column_names, **origin):
        summary += f" Left empty, as personal: {', '.join(hidden)}."
    show({"name": name, "row_count": len(rows), "personal": hidden}, lambda: say(summary))


@dataset.command()
@click.argument("name")
@_origin
@click.option("--ignore", multiple=True, metavar="FIELD", help="Do not compare this field.")
def check(name: str, ignore: tuple[str, ...], **origin: str) -> None:
    """Compare the rows of a source, table or query with a data set."""
    project = current_project()
    rows = rows_from(project, **origin)
    hidden = personal_columns(project, rows.column_names, **origin)
    found = check_data_set(project, name, rows, ignore=(*ignore, *hidden))
    show({"matches": found.matches, **asdict(found)}, lambda: say(str(found)), ok=found.matches)


@dataset.command()
@click.argument("name")
def read(name: str) -> None:
    """Print a data set's rows."""
    found = read_data_set(current_project(), name)
    rows = plain_rows(found)
    show(rows, lambda: table(found.column_names, (list(row.values()) for row in rows)))
