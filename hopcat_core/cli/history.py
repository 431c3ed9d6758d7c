"""`hopcat history`."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any

import click
import msgspec

from hopcat_core.base.errors import HopcatError, ProjectError, unknown
from hopcat_core.base.report import Section
from hopcat_core.base.text import counted, when
from hopcat_core.catalog import open_catalog
from hopcat_core.cli.harvest import drift_today, history_database, history_schema
from hopcat_core.cli.output import Group, current_project, say, sections, show, table
from hopcat_core.harvest import history as views
from hopcat_core.harvest.apply import chosen
from hopcat_core.harvest.report import subjects_section, totals
from hopcat_core.ops import Ops, harvests, loads, now, open_ops
from hopcat_core.ops.quality import prune_quality
from hopcat_core.project import Project
from hopcat_core.workspace import load_group

_limit = click.option("--limit", type=click.IntRange(1, 10**9), default=20, help="How many to list.")
_group = click.option("--group", metavar="NAME", help="Without a run id, the latest harvest of this group.")


class _History(Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["runs", *args])


@click.group(cls=_History)
def history() -> None:
    """Browse recorded harvests and loads. Without a command, lists the runs. Times are UTC."""


def _command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A command that is given the project and its history, and a group's name as it is stored."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def run(history_database: str | None, history_schema: str | None, **given: Any) -> None:
            project = current_project()
            if given.get("group"):
                given["group"] = project.group(given["group"])[0]
            with open_ops(project, history_database, history_schema) as ops:
                function(project, ops, **given)

        return history.command(name)(history_database(history_schema(run)))

    return decorate


@_command("runs")
@click.argument("group", required=False)
@_limit
def runs(project: Project, ops: Ops, group: str | None, limit: int) -> None:
    """List harvests, newest first."""
    found = harvests.list_runs(ops, group, limit=limit)
    rows = [
        (when(r.finished_at), r.resource_group_name, r.status, r.subject_count, r.subjects_with_changes,
         r.change_count, r.error_count, r.expected_baseline, r.harvest_run_id)
        for r in found
    ]  # fmt: skip
    headers = ("Finished", "Group", "Status", "Sources", "Changed", "Changes", "Errors", "Baseline", "Run")
    show(found, lambda: table(headers, rows) if rows else say("No harvest yet. Run `hopcat harvest`."))


@_command("show")
@click.argument("run_id", metavar="[RUN]", required=False)
@_group
@click.option("--changed", is_flag=True, help="Only sources with changes.")
@click.option("--connection", default="", metavar="NAME", help="Only tables on this connection.")
@click.option("--source-type", default="", metavar="TYPE", help="Only DATABASE, CSV and so on.")
def show_run(project: Project, ops: Ops, run_id: str | None, group: str | None, **filters: Any) -> None:
    """List the sources and changes of a harvest, by default the latest. The start of an id is enough."""
    run = views.filtered(harvests.read_run(ops, harvests.find_run(ops, run_id, group)), **filters)
    drift = drift_today(project, run, ops)
    ending = Section(text=f"{totals(run)}. Run {run.harvest_run_id}, {when(run.finished_at)}.")
    show(
        run.document(),
        lambda: sections(subjects_section(run), Section("", "", drift.headers, drift.rows), ending),
    )


@_command("changes")
@click.argument("source")
@click.option("--run", "run_id", metavar="ID", help="By default the latest harvest of the source.")
def changes(project: Project, ops: Ops, source: str, run_id: str | None) -> None:
    """Show a source's changes, and its expected and discovered fields side by side."""
    line = _timeline(project, ops, source)
    summary = harvests.find_run(ops, run_id or line.visits[0].harvest_run_id)
    run = harvests.read_run(ops, summary, line.subject_key)
    (subject,) = chosen(run, [line.subject_key])
    fields = views.side_by_side(run, line.subject_key)
    document = {
        "harvest_run_id": run.harvest_run_id,
        "subject": subject,
        "changes": run.changes,
        "fields": fields,
    }
    pairs = Section("", "", ("Field", "Expected", "Discovered"), list(map(msgspec.structs.astuple, fields)))
    show(document, lambda: sections(pairs, drift_today(project, run, ops)))


@_command("timeline")
@click.argument("source")
@_limit
def timeline(project: Project, ops: Ops, source: str, limit: int) -> None:
    """Show a source's harvests, and when each change began and ended."""
    line = _timeline(project, ops, source)
    rows = [
        (
            when(v.finished_at),
            v.discovery_status,
            "yes" if v.in_sync else "no",
            v.change_count,
            v.harvest_run_id,
        )
        for v in line.visits[:limit]
    ]
    visits = Section("", "", ("Finished", "Discovery", "In sync", "Changes", "Run"), rows)
    document = msgspec.structs.replace(line, visits=line.visits[:limit], episodes=line.episodes[:limit])
    show(document, lambda: sections(visits, views.timeline_section(line, limit)))


def _timeline(project: Project, ops: Ops, source: str) -> views.Timeline:
    """History outlives a contract, so the catalog is asked only about a name that history lacks."""
    for key in (project.namespace("sources", source), source):
        if (line := views.timeline(ops, key)).visits:
            return line
    if (line := views.timeline(ops, open_catalog(project).find(source).key)).visits:
        return line
    raise ProjectError(f"No harvest has looked at {source}. Run `hopcat harvest --all`.")


@_command("loads")
@click.argument("group", required=False)
@click.option("--table", "name", metavar="NAME", help="List the loads of this table instead.")
@_limit
def list_loads(project: Project, ops: Ops, group: str | None, name: str | None, limit: int) -> None:
    """List loads, newest first."""
    from hopcat_core.status.loads import load_state

    if name:
        table_id = _table_id(project, ops, group, name)
        found = [
            (load, [result]) for load, result in loads.table_history(ops, table_id, group=group, limit=limit)
        ]
    else:
        found = [
            (x, loads.loaded_tables(ops, x.load_id)) for x in loads.latest_loads(ops, group, limit=limit)
        ]
    rows = [
        (load.load_id[:8], when(load.started_at), load.group, when(load.load_date),
         tables[0].status if name else load_state(load.status, tables), len(tables),
         sum(t.rows_added for t in tables), sum(t.rows_changed for t in tables),
         sum(t.rows_removed for t in tables), next((t.message for t in tables if t.message), ""))
        for load, tables in found
    ]  # fmt: skip
    counts = ("Tables", "Added", "Changed", "Removed")
    headers = ("Load", "Started", "Group", "Load date", "Status", *counts, "Message")
    document = [msgspec.structs.asdict(load) | {"tables": tables} for load, tables in found]
    show(document, lambda: table(headers, rows) if rows else say("No load yet."))


def _table_id(project: Project, ops: Ops, group: str | None, name: str) -> str:
    """A table by the name that `update` prints, with or without its schema. History outlives a model."""
    known, wanted = loads.table_ids(ops), name.casefold()
    if wanted in known:
        return wanted
    found = {table_id for table_id in known if table_id.partition(".")[2] == wanted}
    for group_name in [group] if group else project.config.groups:
        with suppress(HopcatError):  # it is broken, or does not have the table
            named = load_group(project, group_name).table(name).id
            found = {named} if group else found | {named}
    if len(found) > 1:
        raise ProjectError(f"Several tables are named {name}. Choose from: {', '.join(sorted(found))}.")
    if not found:
        raise ProjectError(unknown("table", name, (table_id.rpartition(".")[2] for table_id in known)))
    return found.pop()


@_command("prune")
@click.option("--older-than", "days", type=click.IntRange(0, 36500), required=True, metavar="DAYS")
def prune(project: Project, ops: Ops, days: int) -> None:
    """Delete harvests, loads and quality runs by age, except those that the status rests on."""
    before = now() - timedelta(days=days)
    pruners = {"harvest": harvests.prune_runs, "load": loads.prune_loads, "quality run": prune_quality}
    counts = {noun: delete(ops, before) for noun, delete in pruners.items()}
    text = ", ".join(counted(count, noun) for noun, count in counts.items())
    show(
        {noun.replace(" ", "_") + "s": count for noun, count in counts.items()},
        lambda: say(f"Deleted {text}."),
    )
