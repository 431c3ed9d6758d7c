"""`hopcat status`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click
import msgspec

from hopcat_core.base.report import COLOURS
from hopcat_core.cli.output import Command, current_project, say, show, table
from hopcat_core.workspace import load_group

if TYPE_CHECKING:
    from hopcat_core.status import Issue, ProjectStatus
    from hopcat_core.status.journey import Journey


@click.command(cls=Command)
@click.argument("group", required=False)
@click.option("--all", "everything", is_flag=True, help="List each source and table.")
def status(group: str | None, everything: bool) -> None:
    """Show the state of a group, or of all groups, with what is wrong and how to fix it. It runs nothing."""
    from hopcat_core.status import project_status
    from hopcat_core.status.journey import journey

    project = current_project()
    if not group and len(project.config.groups) > 1:
        whole = project_status(project)
        show(whole, lambda: _print_project(whole, everything))
        return
    models = load_group(project, group)
    whole = project_status(project, opened=[models])
    trip = journey(models, whole)
    document = msgspec.structs.asdict(trip) | msgspec.structs.asdict(whole)
    show(document, lambda: _print_group(whole, trip, everything))


def _print_project(whole: "ProjectStatus", everything: bool) -> None:
    rows = []
    for group in whole.groups.values():
        rows.append((group.name, group.state, "" if group.state == "BROKEN" else group.reason))
        if everything:
            contracts = (whole.contracts[key] for key in group.contracts)
            rows += [(f"  {found.name}", found.state, found.reason) for found in contracts]
            rows += [(f"  {found.name}", found.state, found.reason) for found in group.tables.values()]
    table((whole.title, "status", ""), rows)
    issues = {issue.id: issue for group in whole.groups.values() for issue in group.issues}
    _print_issues(issues.values(), with_groups=True)
    _print_reads(whole, everything, *whole.groups)
    _print_ready(whole, *whole.groups)


def _print_group(whole: "ProjectStatus", trip: "Journey", everything: bool) -> None:
    rows = []
    for stage in trip.stages:
        lines = [(stage.name, stage.status, [item.when for item in stage.items], stage.summary)]
        if everything or not stage.summary:
            lines += [(f"  {item.name}", item.status, [item.when], item.detail) for item in stage.items]
        for name, state, moments, detail in lines:
            latest = max(filter(None, moments), default=None)
            rows.append((name, state, latest and f"{latest.astimezone():%Y-%m-%d %H:%M}", detail))
    table((f"{whole.title} · {trip.group}", "status", "last run", ""), rows)
    _print_issues(whole.groups[trip.group].issues, with_groups=len(whole.groups) > 1)
    _print_reads(whole, everything, trip.group)
    _print_ready(whole, trip.group)


def _print_issues(issues: "Iterable[Issue]", *, with_groups: bool) -> None:
    """A command that mends several issues, as that of a rename does, is printed with the first."""
    printed: dict[str, str] = {}
    for issue in (issue for issue in issues if issue.state != "OK"):
        groups = f" ({', '.join(issue.groups)})" if with_groups else ""
        say(f"\n{issue.label} {issue.subject}{groups}", fg=COLOURS[issue.state])
        lines = [issue.message, issue.cause, issue.holds and f"Not loading: {', '.join(issue.holds)}."]
        for fix in issue.fixes:
            if fix.command in printed and fix.accepts:
                lines.append(f"The fix of {printed[fix.command]} accepts this too.")
            else:
                printed[fix.command] = issue.subject
                lines += [fix.advice, f"$ {fix.command}"]
        for line in filter(None, lines):
            say(f"  {line}")


def _print_reads(whole: "ProjectStatus", everything: bool, *names: str) -> None:
    """The deliveries that wait; with `everything`, what was last read of each source."""
    from hopcat_core.status.deliveries import is_waiting, reads_section

    for name in names:
        reads = whole.groups[name].sources
        if everything and reads:
            section = reads_section(reads)
            say(f"\nLast read by {name}", bold=True)
            table([header.lower() for header in section.headers], section.rows)
        for read in (read for read in reads if read.waiting and not everything):
            say(f"\nWAITING {read.name}{f' ({name})' if len(whole.groups) > 1 else ''}", fg=COLOURS["HELD"])
            say(f"  {is_waiting(read)}")


def _print_ready(whole: "ProjectStatus", *names: str) -> None:
    for name in names:
        if ready := [found for found in whole.groups[name].tables.values() if found.state == "READY"]:
            say(f"\nREADY to catch up: {', '.join(found.name for found in ready)}", fg=COLOURS["READY"])
            say(f"  $ {ready[0].fixes[0].command}")
