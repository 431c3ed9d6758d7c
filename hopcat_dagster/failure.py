"""What a run says when its wave did not pass: each cause, the tables that it stopped, and what to launch."""

from hopcat_core.base.text import first_few
from hopcat_core.status import ProjectStatus
from hopcat_core.wave import Finished
from hopcat_dagster import launchpad
from hopcat_dagster.graph import Graph

_MAX_NAMES = 50


def failure_text(graph: Graph, status: ProjectStatus, group: str, wave: Finished) -> str:
    """A command that a reason gives is replaced by the launch that does the same."""
    left = [done.table for done in wave.tables if not done.ok]
    fixes = (fix for issue in status.groups[group].issues if issue.blocks for fix in issue.fixes)
    reasons = "\n\n".join(wave.reasons)
    for way in (*launchpad.ways_out(fixes), *launchpad.ways_named_in(wave.reasons, group)):
        launches = ", then ".join(launch.sentence(graph.slugs) for launch in way.launches)
        for spelled in (f"run `{way.command}`", f"`{way.command}`"):
            reasons = reasons.replace(spelled, launches)
    paragraphs = [f"{group}: {wave.summary}", launchpad.in_launchpad_terms(reasons)]
    if left:
        names = first_few([table.name for table in left], _MAX_NAMES)
        paragraphs.append(f"Not loaded: {names}. The check `status` of each links to its ways out.")
    return "\n\n".join(filter(None, paragraphs))
