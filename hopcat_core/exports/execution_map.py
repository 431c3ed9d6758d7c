"""What a wave runs, reads and writes."""

from collections import Counter
from itertools import pairwise

import msgspec

from hopcat_core.base.text import xml_text
from hopcat_core.lineage import Lineage
from hopcat_core.models import ModelSet
from hopcat_core.ops import now
from hopcat_core.quality import subjects

LANES = ("sources", "controls", "orchestration", "dv", "bv", "dm", "targets", "operations")


class MapNode(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    node_type: str
    """WORKFLOW, ACTION, MODEL, PIPELINE or DATASET."""
    name: str
    lane: str
    path: str = ""
    parent_node_id: str = ""


class MapEdge(msgspec.Struct, frozen=True, rename="camel"):
    edge_type: str
    from_node_id: str
    to_node_id: str


class ExecutionMap(msgspec.Struct, frozen=True, rename="camel"):
    hop_project: str
    root_artifact_path: str
    crawled_at: str
    nodes: list[MapNode]
    """Steps, models and loads are in the order in which they run."""
    edges: list[MapEdge]
    root_artifact_type: str = "WORKFLOW"

    def xml(self) -> str:
        """As a `.hem` file."""

        def elements(values: dict[str, object]) -> str:
            return "".join(f"<{name}>{xml_text(str(value))}</{name}>" for name, value in values.items())

        head = msgspec.to_builtins(self)
        nodes, edges, heights = head.pop("nodes"), head.pop("edges"), Counter[str]()
        for node in nodes:
            heights[lane := node.pop("lane")] += 1
            node |= {"xloc": 50 + 240 * LANES.index(lane), "yloc": 80 * heights[lane]}
        lines = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            f"<hop-execution-map>{elements(head)}",
            "<nodes>",
            *(f"  <node>{elements(node)}</node>" for node in nodes),
            "</nodes>\n<edges>",
            *(
                f"  <edge>{elements({'id': f'e{number}', **edge})}</edge>"
                for number, edge in enumerate(edges)
            ),
            "</edges>\n</hop-execution-map>\n",
        ]
        return "\n".join(lines)


def execution_map(models: ModelSet, lineage: Lineage) -> ExecutionMap:
    root = f"wave://{models.name}"
    nodes = [MapNode(root, "WORKFLOW", f"{models.name} wave", "orchestration", root)]
    edges: list[MapEdge] = []
    steps = {
        "harvest": list(models.sources),
        "gate": [],
        "source quality": [subject.key for subject in subjects(models, "source")],
        "update": [],
        "target quality": [subject.key for subject in subjects(models, "target")],
    }
    for name, read in steps.items():
        nodes.append(MapNode(step := f"step://{name}", "ACTION", name, "controls", parent_node_id=root))
        edges += [
            MapEdge("CONTAINS", root, step),
            *(MapEdge("READS_FROM", step, f"dataset://{key}") for key in read),
        ]
        if read or "quality" not in name:
            edges.append(MapEdge("READS_FROM" if name == "gate" else "WRITES_TO", step, "store://ops"))
    edges += [MapEdge("HOP", f"step://{before}", f"step://{after}") for before, after in pairwise(steps)]
    edges += [
        MapEdge("READS_FROM", "step://gate", "store://catalog"),
        MapEdge("WRITES_TO", "step://update", "store://catalog"),
    ]
    nodes += [
        MapNode(f"store://{store.lower()}", "DATASET", store, "operations") for store in ("OPS", "Catalog")
    ]
    paths = {model: models.project.portable(model.path) for model in models.models}
    for model, path in paths.items():
        nodes.append(MapNode(path, "MODEL", model.name, model.layer, path, "step://update"))
        edges.append(MapEdge("EXECUTES", "step://update", path))
    for table in models.tables:
        if table.managed and (owner := models.model_of(table)):
            load = f"generated://{table.id}"
            nodes.append(MapNode(load, "PIPELINE", f"load {table.name}", table.layer, load, paths[owner]))
            edges += [
                MapEdge("GENERATES", paths[owner], load),
                MapEdge("WRITES_TO", load, f"dataset://{table.id}"),
            ]
            edges += [
                MapEdge("READS_FROM", load, f"dataset://{parent.id}") for parent in lineage.parents(table.id)
            ]
    for node in lineage.nodes.values():
        is_source, id_ = node.layer in ("source", "external"), f"dataset://{node.id}"
        nodes.append(MapNode(id_, "DATASET", node.name, "sources" if is_source else "targets", id_))
        if is_source:
            edges += [
                MapEdge("REFERENCES", id_, f"dataset://{parent.id}") for parent in lineage.parents(node.id)
            ]
    return ExecutionMap(models.project.name, root, now().isoformat(timespec="seconds"), nodes, edges)
