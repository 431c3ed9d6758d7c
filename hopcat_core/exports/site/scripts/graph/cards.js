// Turns a trace into cards, one for each node, and sorts them into columns from left to right.

export const SIZE = { head: 40, row: 22, gap: 10, lane: 6, button: 30, between: 40, margin: 16 };
const PORTS_AT_FIRST = 6;
const BANDS = [["external", "source"], ["dv"], ["bv"], ["dm"]];

/**
 * A card has the `ports` that the trace touches, of which it lists those in `listed`: all of them if its
 * node's id is in `opened`. `firstHeight` is its height before that. Returns the cards by node, and the columns.
 */
export function deal(trace, opened) {
  const cards = new Map(trace.nodes.map((node) => [node, { node, ports: new Set(), reads: new Set() }]));
  if (trace.port) cards.get(trace.focus).ports.add(trace.port);
  for (const { from, to } of trace.edges) {
    for (const port of [from, to]) if (port !== port.node.rows) cards.get(port.node).ports.add(port);
    if (from.node !== to.node) cards.get(to.node).reads.add(cards.get(from.node));
  }
  for (const card of cards.values()) {
    const ports = [...card.ports];
    const isCut = ports.length > PORTS_AT_FIRST + 1 && !opened.includes(card.node.id);
    card.firstHeight = SIZE.head + SIZE.row * Math.min(ports.length, PORTS_AT_FIRST + 1);
    card.listed = isCut ? ports.slice(0, PORTS_AT_FIRST) : ports;
    card.height = SIZE.head + SIZE.row * (isCut ? PORTS_AT_FIRST + 1 : ports.length);
  }
  return { cards, columns: intoColumns([...cards.values()]) };
}

/** Layers do not mix, and a card stands to the right of all that it reads. */
function intoColumns(cards) {
  const byDepth = [];
  const depths = new Map();
  function depthOf(card, least) {
    if (!depths.has(card)) {
      depths.set(card, least); // ends the recursion, should tables read each other
      depths.set(
        card,
        [...card.reads].reduce((most, read) => Math.max(most, depthOf(read, least) + 1), least),
      );
    }
    return depths.get(card);
  }
  for (const layers of BANDS) {
    const least = byDepth.length;
    for (const card of cards.filter(({ node }) => layers.includes(node.layer))) {
      (byDepth[depthOf(card, least)] ??= []).push(card);
    }
  }
  const columns = byDepth.filter(Boolean);
  columns.forEach((column, index) => column.forEach((card) => (card.column = index)));
  return columns;
}
