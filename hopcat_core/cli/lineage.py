"""`hopcat lineage`."""

from typing import TYPE_CHECKING

import click

from hopcat_core.cli.output import Command, current_project, say, show
from hopcat_core.workspace import load_group

if TYPE_CHECKING:
    from hopcat_core.lineage import Edge, Lineage, Ref


@click.command(cls=Command)
@click.argument("name")
@click.argument("group", required=False)
@click.option("--up", is_flag=True, help="Only where it comes from.")
@click.option("--down", is_flag=True, help="Only what it feeds.")
def lineage(name: str, group: str | None, up: bool, down: bool) -> None:
    """Trace NAME, which is a table, a contract, TABLE.COLUMN or a column, up to sources and down to marts."""
    from hopcat_core.lineage import build_lineage

    graph = build_lineage(load_group(current_project(), group))
    start = graph.find(name)
    walks = {}
    if up or not down:
        walks["upstream"] = graph.upstream(*start)
    if down or not up:
        walks["downstream"] = graph.downstream(*start)
    touched = {ref.node for edges in walks.values() for edge in edges for ref in edge[:2]}
    unresolved = {n.name: n.unresolved for n in graph.nodes.values() if n.unresolved and n.id in touched}

    def render() -> None:
        for direction, edges in walks.items():
            say(direction.capitalize(), bold=True)
            _trees(graph, start, edges, direction == "downstream")
        for table, why in unresolved.items():
            say(f"All that {table} reads is assumed to matter: {why}.", fg="yellow")

    def plain(ref: "Ref") -> dict[str, str | None]:
        node = graph.nodes[ref.node]
        return {"table": node.name, "layer": node.layer, "column": ref.column or None}

    data = {
        direction: [{"from": plain(e.source), "to": plain(e.target), "how": e.how} for e in edges]
        for direction, edges in walks.items()
    }
    show({"start": [plain(ref) for ref in start], **data, "unresolved": unresolved}, render)


def _trees(graph: "Lineage", start: list["Ref"], edges: list["Edge"], down: bool) -> None:
    """Each column once, below the nearest column that leads to it."""
    branches: dict[Ref, list[tuple[Ref, str]]] = {}
    for source, target, how in edges:
        near, far = (source, target) if down else (target, source)
        branches.setdefault(near, []).append((far, "" if how in ("copy", "rows") else f"  [{how}]"))
    roots = [ref for ref in start if ref in branches]
    waiting = [(ref, "", "  ", "  ") for ref in reversed(roots)]
    opened = set()
    while waiting:
        ref, note, lead, indent = waiting.pop()
        below = branches.get(ref, [])
        shown_above = " …" if below and ref in opened else ""
        say(f"{lead}{graph.label(ref)}{note}{shown_above}")
        if ref not in opened:
            opened.add(ref)
            for i, (far, note) in enumerate(reversed(below)):
                waiting.append(
                    (far, note, indent + ("├─ " if i else "└─ "), indent + ("│  " if i else "   "))
                )
    if not roots:
        say("  nothing reads it" if down else "  nothing: it starts here")
