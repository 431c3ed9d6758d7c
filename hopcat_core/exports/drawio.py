"""Architecture views as draw.io files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hopcat_core.base.files import write_atomically
from hopcat_core.base.names import Names
from hopcat_core.base.text import xml_text
from hopcat_core.exports.execution_map import LANES, execution_map
from hopcat_core.exports.files import free_path
from hopcat_core.lineage import Lineage, Node
from hopcat_core.lineage.picture import fill
from hopcat_core.models import ModelSet
from hopcat_core.models.table import LAYERS

VIEWS = ("solution", "data", "model", "models", "end-to-end")
_TITLES = {"dv": "Data Vault", "bv": "Business Vault", "dm": "Dimensional", "source": "Sources", "sql": "SQL"}
_LAYERS = ("external", "source", "dv", "bv", "dm")
_KINDS = (
    "reference",
    "link",
    "transaction",
    "hub",
    "satellite",
    "status",
    "effectivity",
    "scd2",
    "pit",
    "sql",
    "dimension",
    "junk",
    "fact",
)
_WIDTH, _HEIGHT, _LANE, _STEP = 160, 56, 200, 76
_GUTTER = 80
_PITCH = _LANE + _GUTTER


class Box(NamedTuple):
    id: str
    label: str
    lane: str
    fill: str = "#ffffff"


def export_drawio(
    models: ModelSet, lineage: Lineage, folder: Path, views: Iterable[str] = VIEWS
) -> list[Path]:
    """Write the files of these views, and return their paths."""
    written, taken = [], Names()
    for view in views:
        for where, name, diagram in _diagrams(models, lineage, view):
            written.append(free_path(folder / where, name, ".drawio", taken))
            write_atomically(written[-1], diagram)
    return written


def _diagrams(models: ModelSet, lineage: Lineage, view: str) -> Iterator[tuple[str, str, str]]:
    """The folder, name and content of each file."""

    def tables(title: str, nodes: Iterable[Node], lanes: Sequence[str], *, edges: bool = True) -> str:
        boxes = [
            Box(node.id, node.name, node.layer if lanes is _LAYERS else node.kind, fill(node))
            for node in nodes
        ]
        arrows = [(parent.id, box.id) for box in boxes for parent in lineage.parents(box.id)]
        return _xml(title, lanes, boxes, arrows if edges else [])

    if view == "solution":
        yield "", view, _solution(models, lineage)
    elif view == "data":
        yield "", "data-inventory", tables("Data inventory", lineage.nodes.values(), _LAYERS, edges=False)
    elif view == "end-to-end":
        yield "", view, tables("End to end", lineage.nodes.values(), _LAYERS)
    elif view == "model":
        for layer, name in LAYERS.items():
            if nodes := [node for node in lineage.nodes.values() if node.layer == layer]:
                yield "models", name.replace("_", "-"), tables(_TITLES[layer], nodes, _KINDS)
    else:
        for model in models.models:
            ids = dict.fromkeys(table.id for table in model.visible() if table.id in lineage.nodes)
            diagram = tables(model.name, (lineage.nodes[node_id] for node_id in ids), _KINDS)
            yield f"models/{LAYERS[model.layer].replace('_', '-')}", model.path.stem, diagram


def _solution(models: ModelSet, lineage: Lineage) -> str:
    """The execution map, with each table folded into its model and each source into its connection."""
    whole = execution_map(models, lineage)
    kept = [
        node
        for node in whole.nodes
        if node.node_type != "PIPELINE" and node.lane not in ("sources", "targets")
    ]
    boxes = [Box(node.id, node.name, node.lane) for node in kept]
    arrows = [
        (edge.from_node_id, edge.to_node_id)
        for edge in whole.edges
        if edge.edge_type in ("HOP", "EXECUTES", "WRITES_TO")
    ]
    arrows.append((whole.root_artifact_path, "step://harvest"))
    for contract in models.sources.values():
        place = contract.connection or contract.kind
        boxes.append(Box(f"source://{place}", place, "sources", fill(lineage.nodes[contract.key])))
        arrows.append((boxes[-1].id, "step://harvest"))
    for model in models.models:
        for connection in sorted({table.target.connection for table in model.tables if table.managed}):
            boxes.append(Box(f"target://{connection}", connection, "targets"))
            arrows.append((models.project.portable(model.path), boxes[-1].id))
    return _xml("Solution", LANES, list(dict.fromkeys(boxes)), list(dict.fromkeys(arrows)))


def _xml(title: str, lanes: Sequence[str], boxes: Sequence[Box], arrows: Iterable[tuple[str, str]]) -> str:
    """Labels are not marked as HTML, so draw.io shows them as they are."""

    def vertex(id_: str, label: str, style: str, parent: str, x: int, y: int, width: int, height: int) -> str:
        return (
            f'<mxCell id="{id_}" value="{xml_text(label)}" style="{style}" vertex="1" parent="{parent}">'
            f'<mxGeometry x="{x}" y="{y}" width="{width}" height="{height}" as="geometry"/></mxCell>'
        )

    ids = {box.id: f"n{number}" for number, box in enumerate(boxes)}
    in_order = dict.fromkeys((*lanes, *(box.lane for box in boxes)))
    filled = {lane: inside for lane in in_order if (inside := [box for box in boxes if box.lane == lane])}
    height = 50 + _STEP * max(map(len, filled.values()), default=0)
    cells = ['<mxCell id="0"/>', '<mxCell id="1" parent="0"/>']
    for number, (lane, inside) in enumerate(filled.items()):
        label = _TITLES.get(lane, lane.capitalize())
        cells.append(
            vertex(
                f"l{number}",
                label,
                "shape=swimlane;startSize=26;fillColor=#f5f6fa;fontColor=#1b1d29;",
                "1",
                20 + number * _PITCH,
                20,
                _LANE,
                height,
            )
        )
        for row, box in enumerate(inside):
            size = max(7, min(12, 260 // max(1, len(box.label))))
            style = f"rounded=1;fillColor={box.fill};fontColor=#1b1d29;fontSize={size};"
            cells.append(
                vertex(ids[box.id], box.label, style, f"l{number}", 20, 50 + row * _STEP, _WIDTH, _HEIGHT)
            )
    places = {
        box.id: (lane_number, row)
        for lane_number, inside in enumerate(filled.values())
        for row, box in enumerate(inside)
    }
    drawn = [(source, target) for source, target in arrows if source in ids and target in ids]
    for number, (source, target) in enumerate(drawn):
        ports, turns = _route(*places[source], *places[target])
        points = "".join(f'<mxPoint x="{x}" y="{y}"/>' for x, y in turns)
        cells.append(
            f'<mxCell id="e{number}" '
            f'style="edgeStyle=orthogonalEdgeStyle;rounded=1;strokeColor=#69708c;{ports}" '
            f'edge="1" parent="1" source="{ids[source]}" target="{ids[target]}">'
            '<mxGeometry relative="1" as="geometry">'
            f'<Array as="points">{points}</Array></mxGeometry></mxCell>'
        )
    start = f'<mxfile host="hopcat"><diagram id="d" name="{xml_text(title)}"><mxGraphModel><root>'
    return "\n".join((start, *cells, "</root></mxGraphModel></diagram></mxfile>\n"))


def _route(lane: int, row: int, to_lane: int, to_row: int) -> tuple[str, list[tuple[int, int]]]:
    """An arrow's ends and turns. It keeps to the gaps between lanes and rows, so that it crosses no box."""
    if lane == to_lane and to_row == row + 1:
        return "", []
    right, enters_right = to_lane >= lane, to_lane <= lane
    x, to_x = (
        20 + (at_lane + side) * _PITCH - _GUTTER + 8 + row % 10 * 7
        for at_lane, side in ((lane, right), (to_lane, enters_right))
    )
    y, to_y = (70 + at_row * _STEP + _HEIGHT // 2 for at_row in (row, to_row))
    between = to_y - _STEP // 2
    turns = [(x, y), *([(x, between), (to_x, between)] if x != to_x else []), (to_x, to_y)]
    return f"exitX={right:d};exitY=0.5;entryX={enters_right:d};entryY=0.5;", turns
