// The whole of a large group, as a block of tiles for each layer. Thousands of edges would hide each other,
// so only those of the tile under the pointer are drawn.

import { href } from "site/address.js";
import { LAYERS } from "site/data.js";
import { fill, h } from "site/dom.js";
import { at, whileOn } from "site/graph/picture.js";
import { nodesIn } from "site/searchable.js";
import { isTrouble, stateOf, tone } from "site/status.js";
import { dotted, inWords } from "site/text.js";

const TILE = { width: 168, height: 20, across: 172, down: 23 };
const [MARGIN, HEADING, BETWEEN] = [16, 40, 28];

/** `shape` is the canvas's width over its height, which the blocks together come close to. */
export function drawTiles(count, shape) {
  const rows = Math.ceil(Math.sqrt((count * TILE.across) / (TILE.down * shape)) * 1.1);
  const places = new Map();
  const headings = [];
  let left = MARGIN;
  for (const [layer, title] of LAYERS) {
    const nodes = nodesIn(layer);
    if (nodes.length === 0) continue;
    const width = Math.ceil(nodes.length / rows) * TILE.across;
    headings.push(h("b.band", at({ x: left, y: MARGIN, width }), title));
    nodes.forEach((node, i) => {
      const [x, y] = [left + Math.floor(i / rows) * TILE.across, MARGIN + HEADING + (i % rows) * TILE.down];
      places.set(node, { x, y, width: TILE.width });
    });
    left += width + BETWEEN;
  }
  const [width, height] = [left - BETWEEN + MARGIN, 2 * MARGIN + HEADING + rows * TILE.down];
  const wires = h("svg.over", { width, height });

  function light(node, on) {
    const edges = [
      ...[...node.parents].map((parent) => [parent, node]),
      ...[...node.children].map((child) => [node, child]),
    ];
    for (const end of edges.flat()) tiles.get(end).classList.toggle("lit", on);
    fill(wires, on && edges.map(([from, to]) => wire(places.get(from), places.get(to))));
  }
  const tiles = new Map(
    [...places].map(([node, place]) => [node, tile(node, place, (on) => light(node, on))]),
  );
  return { content: [headings, [...tiles.values()], wires], width, height };
}

function tile(node, place, light) {
  const state = isTrouble(stateOf(node.id)) ? stateOf(node.id) : "";
  const attributes = { href: href("lineage", node.id), title: dotted(node.name, node.kind, inWords(state)) };
  return h(`a.tile.${node.layer}.${state && tone(state)}`, at(place), attributes, whileOn(light), node.name);
}

function wire(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width, from.y + TILE.height / 2, to.x, to.y + TILE.height / 2];
  return h("path.feeds.lit", { d: `M${x1} ${y1}C${x1 + 80} ${y1} ${x2 - 80} ${y2} ${x2} ${y2}` });
}
