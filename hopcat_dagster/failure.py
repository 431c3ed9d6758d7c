"""What a run says when its wave did not pass: each cause, the tables that it stopped, and what to launch."""

from hopcat_core.base.text import first_few
from hopcat_core.status import ProjectStatus
from hopcat_core.wave import Finished
from hopcat_dagster import launchpad
from hopcat_dagster.graph import Graph

_MAX_NAMES = 50


def failure_text(graph: Graph, status: ProjectStatus, group: str, wave: Finished) -> str:
    paragraphs = [f"{group}: {wave.summary}", *wave.reasons]
    if left := [done.table for done in wave.tables if not done.ok]:
        names = first_few([table.name for table in left], _MAX_NAMES)
        paragraphs.append(f"Not loaded: {names}. The check `status` of each says why.")
    tables = status.groups[group].tables
    held = (tables[table.id] for table in left if table.id in tables and tables[table.id].state == "HELD")
    ways = [
        *launchpad.ways_out(fix for table in held for fix in table.fixes),
        *launchpad.ways_named_in(wave.reasons, group),
    ]
    lines = (
        " ".join(filter(None, ("-", way.advice, *(launch.sentence(graph.slugs) for launch in way.launches))))
        for way in ways
    )
    if ways:
        paragraphs.append("\n".join(("What to do in Dagster (the checks link to these launchpads):", *lines)))
    return "\n\n".join(paragraphs)
