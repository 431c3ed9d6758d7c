// Walks the lineage graph. A trace has the `edges` that lead to and from its `focus`, and for each node on
// them a tie: its `distance` from the focus, and `via`, its neighbours on the focus's side.

import { NODES } from "site/data.js";

const tableEdge = (from, to) => ({ from: from.rows, to: to.rows, how: "feeds" });
const edgesInto = (node) => [...node.parents].map((parent) => tableEdge(parent, node));
const edgesOutOf = (node) => [...node.children].map((child) => tableEdge(node, child));

/** The edges that `next` leads along from a port, nearest first. `far` is the end to go on from. */
function walk(start, far, next) {
  const seen = new Set([start]);
  const edges = [];
  for (const port of seen) {
    for (const edge of next(port)) {
      edges.push(edge);
      seen.add(edge[far]);
    }
  }
  return edges;
}

function trace(focus, upstream, downstream) {
  const ties = new Map([[focus, { distance: 0, via: [] }]]);
  function tie(near, far) {
    if (!ties.has(far)) ties.set(far, { distance: ties.get(near).distance + 1, via: [] });
    ties.get(far).via.push(near);
  }
  for (const { from, to } of upstream) tie(to.node, from.node);
  for (const { from, to } of downstream) tie(from.node, to.node);
  return { focus, ties, nodes: [...ties.keys()], edges: [...upstream, ...downstream] };
}

export function tableTrace(node) {
  const upstream = walk(node.rows, "from", (port) => edgesInto(port.node));
  const downstream = walk(node.rows, "to", (port) => edgesOutOf(port.node));
  return trace(node, upstream, downstream);
}

/** Without `withRows`, only values are followed, and not keys, joins and filters. */
export function columnTrace(port, withRows) {
  const followed = (edges) => edges.filter((edge) => withRows || !["rows", "key"].includes(edge.how));
  const upstream = walk(port, "from", ({ into }) => followed(into));
  const downstream = walk(port, "to", ({ out }) => followed(out));
  return { ...trace(port.node, upstream, downstream), port };
}

/** The whole group, which has no focus. */
export function groupTrace() {
  const nodes = [...NODES.values()];
  return { nodes, edges: nodes.flatMap(edgesInto) };
}

/** The other nodes that a column reaches, nearest first. */
export function reachOf(port) {
  const nodes = new Set(walk(port, "to", ({ out }) => out).map((edge) => edge.to.node));
  return [...nodes].filter((node) => node !== port.node);
}
