"""A small picture of a table between what it reads and what reads it."""

import base64

from hopcat_core.base.text import xml_text
from hopcat_core.lineage.graph import Lineage, Node

FILLS = {
    "hub": "#d5e8d4", "link": "#dae8fc", "satellite": "#fff2cc", "status": "#fff2cc",
    "transaction": "#dae8fc", "effectivity": "#fff2cc",
    "fact": "#e1d5e7", "dimension": "#ffe6cc", "junk": "#ffe6cc",
    "scd2": "#d0ecee", "pit": "#d0ecee", "sql": "#d0ecee", "source": "#f8cecc",
}  # fmt: skip
MAX_NEIGHBOURS = 7
_WIDTH, _HEIGHT, _GAP, _STEP = 196, 38, 44, 46


def fill(node: Node) -> str:
    return FILLS.get("source" if node.layer == "source" else node.kind, "#eeeeee")


def picture(lineage: Lineage, node: str) -> str:
    """An SVG of a table, by id, or a contract, by record key. It reads well on light and dark pages."""
    sides = [lineage.parents(node), [lineage.nodes[node]], lineage.children(node)]
    columns = [_labels(side) for side in sides if side]
    middle = int(bool(sides[0]))
    height = max(map(len, columns)) * _STEP
    lines, boxes = [], []
    for lane, column in enumerate(columns):
        x = 2 + lane * (_WIDTH + _GAP)
        for row, (name, kind, colour) in enumerate(column):
            y = height / 2 + (row - (len(column) - 1) / 2) * _STEP
            if lane != middle:
                x1, y1, y2 = (x + _WIDTH, y, height / 2) if lane < middle else (x - _GAP, height / 2, y)
                lines.append(
                    f'<path d="M{x1} {y1:g}C{x1 + 22} {y1:g} {x1 + 14} {y2:g} {x1 + _GAP - 1} {y2:g}'
                    'm-6-4l6 4l-6 4"/>'
                )
            border = 'stroke="#4f43dd" stroke-width="2.5"' if lane == middle else 'stroke="#8a8fa0"'
            short = name if len(name) <= 26 else f"{name[:25]}…"
            boxes.append(
                f'<rect x="{x}" y="{y - _HEIGHT / 2:g}" width="{_WIDTH}" height="{_HEIGHT}" rx="6" '
                f'fill="{colour}" {border}/>'
                f'<text x="{x + 10}" y="{y - 2:g}" font-size="12" fill="#1b1d29">{xml_text(short)}</text>'
                f'<text x="{x + 10}" y="{y + 12:g}" font-size="10" fill="#555a6b">{xml_text(kind)}</text>'
            )
    width = len(columns) * (_WIDTH + _GAP) - _GAP + 4
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif">'
        f'<g fill="none" stroke="#8a8fa0" stroke-width="1.3">{"".join(lines)}</g>{"".join(boxes)}</svg>'
    )


def picture_markdown(lineage: Lineage, node: str) -> str:
    """The picture as a Markdown image that needs no server."""
    return (
        f"![lineage](data:image/svg+xml;base64,{base64.b64encode(picture(lineage, node).encode()).decode()})"
    )


def _labels(nodes: list[Node]) -> list[tuple[str, str, str]]:
    shown = nodes if len(nodes) <= MAX_NEIGHBOURS else nodes[: MAX_NEIGHBOURS - 1]
    more = [(f"{len(nodes) - len(shown)} more", "", "#eeeeee")] if len(shown) < len(nodes) else []
    return [(node.name, f"{node.layer} · {node.kind}", fill(node)) for node in shown] + more
