"""`hopcat export`."""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from hopcat_core.base.files import write_atomically
from hopcat_core.cli.output import Group, current_project, progress, say, show
from hopcat_core.exports.files import free_path
from hopcat_core.models import ModelSet
from hopcat_core.workspace import load_group

_group = click.argument("group", required=False)
_file = click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="The file to write."
)
_folder = click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="The folder to write in."
)


@click.group(cls=Group)
def export() -> None:
    """Write views of a group. They go in work/ unless -o says where."""


def _written(paths: Sequence[Path], warnings: Sequence[str] = (), **more: object) -> None:
    def render() -> None:
        for warning in warnings:
            say(warning, fg="yellow")
        for path in paths:
            say(f"Wrote {path}")

    show({"written": [path.resolve() for path in paths], "warnings": warnings, **more}, render)


def _usual(models: ModelSet, what: str, suffix: str) -> Path:
    return free_path(models.project.work / "exports", f"{models.name}-{what}", suffix)


@export.command()
@_group
@_file
@click.option(
    "--runs", type=click.IntRange(0), default=20, show_default=True, help="How many harvests to include."
)
def site(group: str | None, output: Path | None, runs: int) -> None:
    """One HTML file that works offline: journey, catalog, lineage, harvests and bus matrix."""
    from hopcat_core.exports.site import site

    models = load_group(current_project(), group)
    with progress("Writing the site"):
        write_atomically(path := output or _usual(models, "site", ".html"), site(models, runs=runs))
    _written([path])


@export.command("bus-matrix")
@_group
@_file
@click.option(
    "--format", "format_", type=click.Choice(["csv", "html"]), help="By default both, or as -o ends."
)
def bus_matrix(group: str | None, output: Path | None, format_: str | None) -> None:
    """Which facts use which dimensions."""
    from hopcat_core.exports.bus_matrix import bus_matrix

    models = load_group(current_project(), group)
    matrix = bus_matrix(models)
    if output and not format_:
        format_ = "html" if output.suffix.lower() in (".html", ".htm") else "csv"
    paths = {
        kind: output or _usual(models, "bus-matrix", f".{kind}")
        for kind in ([format_] if format_ else ["csv", "html"])
    }
    for kind, path in paths.items():
        write_atomically(path, matrix.csv() if kind == "csv" else matrix.html())
    _written(list(paths.values()), matrix.warnings, dimensions=matrix.dimensions, facts=matrix.facts)


@export.command()
@_group
@_folder
@click.option(
    "--view",
    multiple=True,
    type=click.Choice(["solution", "data", "model", "models", "end-to-end"]),
    help="By default all.",
)
def drawio(group: str | None, output: Path | None, view: tuple[str, ...]) -> None:
    """Architecture diagrams for draw.io."""
    from hopcat_core.exports.drawio import VIEWS, export_drawio
    from hopcat_core.lineage import build_lineage

    models = load_group(current_project(), group)
    folder = models.project.work / "architecture"
    if len(models.project.config.groups) > 1:
        folder = free_path(folder, models.name, "")
    _written(export_drawio(models, build_lineage(models), output or folder, view or VIEWS))


@export.command("execution-map")
@_group
@_file
def execution_map(group: str | None, output: Path | None) -> None:
    """What a wave runs, reads and writes, as a .hem file. With --json, the map is printed too."""
    from hopcat_core.exports.execution_map import execution_map
    from hopcat_core.lineage import build_lineage

    models = load_group(current_project(), group)
    found = execution_map(models, build_lineage(models))
    write_atomically(path := output or _usual(models, "wave", ".hem"), found.xml())
    _written([path], nodes=found.nodes, edges=found.edges)


@export.command()
@_group
@_folder
@click.option(
    "--url",
    default="",
    help="Post the events here. With -o or --url, hopcat.yaml's destinations are not used.",
)
@click.option("--layer", multiple=True, type=click.Choice(["dv", "bv", "dm"]), help="By default all.")
@click.option("--metrics", is_flag=True, help="Add each table's last good load.")
def openlineage(
    group: str | None, output: Path | None, url: str, layer: tuple[str, ...], metrics: bool
) -> None:
    """One OpenLineage event for each table, with column lineage, to files or HTTP."""
    from hopcat_core.exports.openlineage.emit import export_openlineage

    models = load_group(current_project(), group)
    settings = models.project.config.openlineage
    if output or url:
        settings = replace(settings, url=url, folder=str(output.resolve()) if output else "")
    with progress("Exporting"):
        summary = export_openlineage(models, settings, layers=layer or ("dv", "bv", "dm"), metrics=metrics)

    def render() -> None:
        for line in (*summary.warnings, *summary.errors):
            say(line, fg="yellow")
        if summary.written_paths:
            say(f"Wrote {summary.files_written} events in {Path(summary.written_paths[0]).parent}")
        if summary.http_posted or summary.http_failed:
            say(f"Posted {summary.http_posted} of {summary.event_count} events")

    show(summary, render, ok=not (summary.http_failed and settings.fail_on_http_error))
