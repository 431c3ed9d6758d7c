"""`hopcat harvest`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from hopcat_core import harvest as harvesting
from hopcat_core.base.report import Section
from hopcat_core.cli.output import Command, current_project, progress, say, sections, show
from hopcat_core.harvest import HarvestOptions, HarvestRun
from hopcat_core.harvest.report import totals
from hopcat_core.models import ModelSet
from hopcat_core.ops import Ops, open_ops
from hopcat_core.ops.harvest_run import WORKING
from hopcat_core.project import Project
from hopcat_core.workspace import load_group

F = TypeVar("F", bound=Callable[..., Any])
history_database = click.option("--history-database", metavar="CONNECTION", help="Where history is kept.")
history_schema = click.option("--history-schema", metavar="SCHEMA", help="Its schema, on PostgreSQL.")


def switch(name: str, help: str) -> Callable[[F], F]:
    """`--name` and `--no-name`. With neither, the group's setting holds."""
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--all", "all_sources", is_flag=True, help="Every source contract. Needs no group or model.")
@click.option("--baseline", metavar="TAG", help="Compare with a catalog version, not the working catalog.")
@click.option("--catalog", metavar="NAME", help="Use this catalog instead of the group's.")
@click.option("--source-group", default="", metavar="NAME", help="Only this record source group.")
@click.option("--connection", default="", metavar="NAME", help="Only the tables on this connection.")
@switch("history", "Store the run. On by default.")
@history_database
@history_schema
@switch("auto-create", "Create missing history tables. On by default.")
@switch("publish", "Describe the history tables in the catalog.")
@switch("fail-on-persist-error", "Fail if the run cannot be stored. On by default.")
@switch("fail-on-discovery-errors", "Exit 1 if a source cannot be looked at.")
@click.option("--report", metavar="PATH", help="Write a Markdown report to this folder or .md file.")
@click.option("--run-id", default="", metavar="ID", help="The run's id. A stored run is never replaced.")
def harvest(group: str | None, catalog: str | None, **options: Any) -> None:
    """Compare live sources with their contracts and record it. Drift never fails this command."""
    project = current_project()
    if options["all_sources"] and not group:
        models = harvesting.without_models(project, catalog)
    else:
        models = load_group(project, group, catalog=catalog)
    with progress("Harvesting"):
        run = harvesting.harvest(models, HarvestOptions(**options))
    show(run.document(), lambda: _print(models, run, options), ok=run.passed)


def drift_today(
    project: Project, run: HarvestRun, ops: Ops | None = None, opened: Iterable[ModelSet] = ()
) -> Section:
    """A run's changes under the status's word for each, so that no listing contradicts the gate."""
    if not run.changes or not run.sequence or run.expected_baseline != WORKING:
        return harvesting.drift_section(run)
    from hopcat_core.status import project_status

    status = project_status(project, ops=ops, opened=opened)
    changes = [replace(change, severity=status.verdict(change) or change.severity) for change in run.changes]
    return harvesting.drift_section(replace(run, changes=changes))


def _print(models: ModelSet, run: HarvestRun, options: Mapping[str, Any]) -> None:
    if run.changes or run.error_count:
        with open_ops(models.project, options["history_database"], options["history_schema"]) as ops:
            sections(drift_today(models.project, run, ops, [models] if models.models else []))
    say(totals(run), bold=True)
    for note in run.notes:
        say(note)
    if run.sequence:
        say(f"{harvesting.RUN_ID_VARIABLE}={run.harvest_run_id}", dim=True)
