// The exported document, indexed. A node is a source or table in the lineage graph, and a port is one of
// its columns. Each node has one more port, `rows`, for what decides which rows it has.

import { byName } from "site/text.js";

export const DATA = JSON.parse(document.getElementById("data").textContent);
export const LAYERS = new Map([
  ["external", "Outside the group"],
  ["source", "Sources"],
  ["dv", "Raw vault"],
  ["bv", "Business vault"],
  ["dm", "Dimensional"],
]);

const byId = (items) => new Map(items.toSorted(byName).map((item) => [item.id, item]));
export const NODES = byId(DATA.nodes);
export const CONTRACTS = byId(DATA.contracts);
export const STATES = new Map(Object.entries(DATA.states));
export const TABLES_BY_NAME = new Map(
  DATA.nodes.filter((node) => !["external", "source"].includes(node.layer)).map((node) => [node.name, node]),
);

/** A node or contract by its id or, for an address that someone typed, by its name. */
export const lookUp = (items, text) =>
  items.get(text) ?? [...items.values()].find(({ name }) => name === text);
export const portOf = (node, name) => node?.ports.find((port) => port.name === name);

for (const node of DATA.nodes) {
  const port = ([name, type]) => ({ node, name, type, into: [], out: [] });
  node.rows = port([]);
  node.ports = node.columns.map(port);
  node.parents = new Set();
  node.children = new Set();
}

const portAt = (node, column) => DATA.nodes[node].ports[column] ?? DATA.nodes[node].rows;
for (const [fromNode, fromColumn, toNode, toColumn, how] of DATA.edges) {
  const edge = { from: portAt(fromNode, fromColumn), to: portAt(toNode, toColumn), how };
  edge.from.out.push(edge);
  edge.to.into.push(edge);
  if (fromNode !== toNode) {
    edge.from.node.children.add(edge.to.node);
    edge.to.node.parents.add(edge.from.node);
  }
}
