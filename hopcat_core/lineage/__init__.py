"""One column graph, from source column to mart column, worked out from the models alone."""

from hopcat_core.lineage.build import build_lineage
from hopcat_core.lineage.graph import ROWS, Edge, Lineage, Node, Reach, Ref

__all__ = ["ROWS", "Edge", "Lineage", "Node", "Reach", "Ref", "build_lineage"]
