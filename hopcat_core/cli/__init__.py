"""The `hopcat` command. Each command's module is imported only when it runs."""

import gc
import importlib
import json
import os
import sys
from pathlib import Path

import click

from hopcat_core.base.errors import HopcatError
from hopcat_core.cli.environment import environment_option

COMMANDS = {
    "demo": ("hopcat_dagster.cli", "Write the example project and play a few days of it."),
    "init": ("hopcat_core.cli.init", "Start a project, from a database if you name one."),
    "catalog": ("hopcat_core.cli.catalog", "Discover, import, read and tag source contracts."),
    "model": ("hopcat_core.cli.model", "Draft, list and check models."),
    "harvest": ("hopcat_core.cli.harvest", "Compare live sources with their contracts and record it."),
    "history": ("hopcat_core.cli.history", "Browse recorded harvests and loads."),
    "apply": ("hopcat_core.cli.apply", "Accept a harvest into the catalog or a source model."),
    "gate": ("hopcat_core.cli.gate", "Decide whether drift allows a load."),
    "quality": ("hopcat_core.cli.quality", "Measure sources or tables against quality rules."),
    "plan": ("hopcat_core.cli.plan", "Show what an update would change, and write nothing."),
    "update": ("hopcat_core.cli.update", "Gate, check and load a group, without Dagster."),
    "undo": ("hopcat_core.cli.undo", "Take back a group's latest load, or all after a given one."),
    "erase": ("hopcat_core.cli.erase", "Remove the personal values of a hub's keys, everywhere."),
    "run": ("hopcat_dagster.cli", "Run a group's whole wave as a Dagster run."),
    "dev": ("hopcat_dagster.cli", "Open the Dagster UI on this project."),
    "verify": ("hopcat_core.cli.verify", "Audit a loaded warehouse, and compare it with its sources."),
    "status": ("hopcat_core.cli.status", "Show a group from sources to outputs, with its last runs."),
    "lineage": ("hopcat_core.cli.lineage", "Trace a column or table up or down."),
    "export": ("hopcat_core.cli.export", "Write the site, bus matrix, diagrams or OpenLineage."),
    "dataset": ("hopcat_core.cli.dataset", "Write and check golden data sets."),
}


class _Hopcat(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(COMMANDS[cmd_name][0]), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        from hopcat_core.cli.output import fail

        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if as_json:
                click.echo(json.dumps({"error": error.format_message()}))
            raise
        except HopcatError as error:
            fail(str(error), error.exit_code)
        except BrokenPipeError:
            raise
        except OSError as error:
            fail(str(error), 1)


@click.group(
    cls=_Hopcat,
    params=[environment_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option(
    "-C",
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The project folder. By default it is found upward from here.",
)
@click.version_option(package_name="hopcat")
@click.pass_context
def cli(ctx: click.Context, directory: Path | None) -> None:
    """Source contracts, drift gates and Data Vault loads."""
    ctx.obj = directory


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy is only carried along; skip its thread pool
    gc.set_threshold(500_000)  # a command builds many small objects and few cycles
    try:
        cli(sys.argv[1:], prog_name="hopcat")
    finally:
        gc.freeze()  # or Python spends a tenth of a second looking for garbage as it exits
