// The lineage graph: walking it, laying it out and drawing it.
// A port is a column of a node. Each node has one more, `rows`, for what decides which rows it has.

const NODES = new Map(DATA.nodes.map(node => [node.id, node]));
const SIZE = { head: 42, row: 24, gap: 14, lane: 8, between: 40, margin: 20, cards: 14, rows: 8, smallest: 0.7 };
const view = { fit: true, withRows: true };
const ruler = document.createElement("canvas").getContext("2d");

for (const node of DATA.nodes) {
  const port = ([name, type, role]) => ({ node, name, type, role, into: [], out: [] });
  node.rows = port([]);
  node.ports = node.columns.map(port);
  node.parents = new Set();
  node.children = new Set();
}
for (const [a, i, b, j, how] of DATA.edges) {
  const [from, to] = [[a, i], [b, j]].map(([node, column]) => DATA.nodes[node].ports[column] ?? DATA.nodes[node].rows);
  const edge = { from, to, how };
  from.out.push(edge);
  to.into.push(edge);
  if (a !== b) { from.node.children.add(to.node); to.node.parents.add(from.node); }
}

/** The edges that lead on from some ports, or to them, nearest first. */
function walk(start, down, follow = () => true) {
  const seen = new Set(start), found = [];
  for (const port of seen) {
    for (const edge of (down ? port.out : port.into).filter(follow)) {
      found.push(edge);
      seen.add(down ? edge.to : edge.from);
    }
  }
  return found;
}

/** Edges between whole tables: all of them, or those that lead to and from one. */
function tableEdges(focus) {
  const edge = (from, to) => ({ from: from.rows, to: to.rows, how: "" });
  if (!focus) return DATA.nodes.flatMap(node => [...node.parents].map(parent => edge(parent, node)));
  const above = new Set([focus]), below = new Set([focus]), edges = [];
  for (const node of above) for (const parent of node.parents) { above.add(parent); edges.push(edge(parent, node)); }
  for (const node of below) for (const child of node.children) { below.add(child); edges.push(edge(node, child)); }
  return edges;
}

/** Edges to and from one column. One that only decides rows is left out where values go the same way. */
function columnEdges(port) {
  const follow = edge => view.withRows || !["rows", "key"].includes(edge.how);
  const edges = [...walk([port], false, follow), ...walk([port], true, follow)];
  const pair = edge => JSON.stringify([edge.from.node.id, edge.to.node.id]);
  const drawn = new Set(edges.filter(edge => edge.how !== "rows").map(pair));
  return edges.filter(edge => edge.how !== "rows" || (!drawn.has(pair(edge)) && drawn.add(pair(edge))));
}

/** Cards in columns, left to right. Layers do not mix, and a card stands right of all that it reads. */
function arrange(edges, nodes) {
  const cards = new Map(nodes.map(node => [node, { node, ports: new Set(), before: [], after: [] }]));
  for (const { from, to } of edges) {
    for (const port of [from, to]) if (port.name !== undefined) cards.get(port.node).ports.add(port);
    if (from.node !== to.node) cards.get(to.node).before.push(cards.get(from.node));
  }
  let first = 0;
  const depth = card => {
    if (card.depth === undefined) {
      card.depth = first; // ends a circle, should there be one
      card.depth = card.before.reduce((most, each) => Math.max(most, depth(each) + 1), first);
    }
    return card.depth;
  };
  const columns = [];
  for (const layers of [["external", "source"], ["dv"], ["bv"], ["dm"]]) {
    for (const card of cards.values()) if (layers.includes(card.node.layer)) (columns[depth(card)] ??= []).push(card);
    first = columns.length;
  }
  return [cards, Array.from(columns, each => each ?? [])];
}

/** Each edge as the stops on its way. Lanes between the cards keep it from passing behind one. */
function route(edges, cards, columns) {
  const lanes = new Map(), routes = [];
  for (const card of cards.values()) card.before = [];
  for (const edge of edges) {
    const [from, to] = [cards.get(edge.from.node), cards.get(edge.to.node)];
    if (from === to || from.hidden || to.hidden) continue;
    if (!lanes.has(edge.from)) lanes.set(edge.from, []);
    const own = lanes.get(edge.from), stops = [from];
    for (let depth = from.depth + 1; depth < to.depth; depth++) {
      if (!own[depth]) columns[depth].push(own[depth] = { depth, before: [], after: [], height: 0 });
      stops.push(own[depth]);
    }
    stops.push(to);
    stops.slice(1).forEach((stop, i) => { stop.before.push(stops[i]); stops[i].after.push(stop); });
    routes.push({ edge, stops });
  }
  return routes;
}

/** Moves each card towards its neighbours, a few times over, which untangles the edges. Returns the height. */
function settle(columns) {
  const middle = card => card.y + card.height / 2;
  const mean = numbers => numbers.reduce((a, b) => a + b, 0) / numbers.length;
  const stack = column => {
    let y = 0;
    column.forEach((card, i) => {
      card.y = y += i ? (card.node || column[i - 1].node ? SIZE.gap : SIZE.lane) : 0;
      y += card.height;
    });
    for (const card of column) card.y -= y / 2;
    return y;
  };
  columns.forEach(stack);
  for (const side of ["before", "after", "before", "after", "before"]) {
    for (const column of side === "before" ? columns : [...columns].reverse()) {
      for (const card of column) card.wish = card.last ? 1e9 : card[side].length ? mean(card[side].map(middle)) : middle(card);
      stack(column.sort((a, b) => a.wish - b.wish));
    }
  }
  const height = Math.max(0, ...columns.map(stack)) + 2 * SIZE.margin;
  for (const card of columns.flat()) card.y += height / 2;
  return height;
}

/** Wide enough for the column's longest name, within reason. */
function cardWidth(column) {
  const measure = (font, text) => { ruler.font = `${font} system-ui, sans-serif`; return ruler.measureText(text).width; };
  const needs = column.filter(card => card.node).flatMap(card =>
    [measure("600 13px", card.node.name), ...card.shown.map(port => measure("12.5px", port.name))]);
  return Math.ceil(Math.min(300, needs.reduce((a, b) => Math.max(a, b), 96) + 26));
}

/** Draws these edges in `canvas`. A crowded column shows the cards nearest to the focus, and a button. */
function drawGraph(canvas, edges, focus, port, opened = new Set()) {
  const nodes = focus ? [...new Set([focus, ...edges.flatMap(edge => [edge.from.node, edge.to.node])])] : DATA.nodes;
  const [cards, columns] = arrange(edges, nodes);
  if (port) cards.get(focus).ports.add(port);
  columns.forEach((column, depth) => {
    const hidden = opened.has(depth) || column.length <= SIZE.cards + 2 ? [] : column.splice(SIZE.cards);
    for (const card of hidden) card.hidden = true;
    for (const card of column) {
      card.shown = [...card.ports].sort((a, b) => (b === port) - (a === port)).slice(0, SIZE.rows);
      card.height = SIZE.head + SIZE.row * (card.shown.length + (card.ports.size > SIZE.rows));
    }
    if (hidden.length) column.push({ depth, last: true, more: hidden.length, before: [], after: [], height: 34 });
  });
  const routes = route(edges, cards, columns), height = settle(columns);
  const widths = columns.map(cardWidth), lefts = [SIZE.margin];
  for (const width of widths) lefts.push(lefts.at(-1) + width + SIZE.between);
  const left = card => lefts[card.depth], width = card => widths[card.depth];
  const level = (card, end) => {
    if (!card.node) return card.y;
    if (end.name === undefined) return card.y + SIZE.head / 2;
    const i = card.shown.indexOf(end);
    return card.y + SIZE.head + SIZE.row * ((i < 0 ? SIZE.rows : i) + 0.5);
  };
  const touching = new Map();
  const paths = routes.map(({ edge, stops }) => {
    let y = level(stops[0], edge.from), d = `M${left(stops[0]) + width(stops[0])} ${y}`;
    for (const stop of stops.slice(1)) {
      const x = left(stop), bend = x - SIZE.between / 2;
      d += `C${bend} ${y} ${bend} ${y = level(stop, edge.to)} ${x} ${y}` + (stop.node ? "" : `h${width(stop)}`);
    }
    const path = h(`path.${edge.how}`, { d });
    for (const end of [edge.from, edge.to]) append(touching, end.node, path);
    return path;
  });
  const box = card => ({ style: `left:${left(card)}px;top:${card.y}px;width:${width(card)}px` });
  const light = (node, on) => () => touching.get(node)?.forEach(path => path.classList.toggle("lit", on));
  const drawCard = ({ node, shown, ports, ...card }) => h(`div.card.${node.layer}.${node === focus ? "focus" : ""}`,
    box(card), { onmouseenter: light(node, true), onmouseleave: light(node, false) },
    h("a.head.name", { href: href("lineage", node.id), title: node.name }, node.name,
      h("small", node.kind, node.unresolved && " · assumed")),
    shown.map(each => h(`a.name.${each === port ? "chosen" : ""}`,
      { href: href("lineage", node.id, each.name), title: `${each.name} ${each.type}` }, each.name)),
    ports.size > shown.length && h("a.soft", { href: href("lineage", node.id) }, `${ports.size - shown.length} more`));
  const drawMore = card => h("button", box(card),
    { onclick: () => drawGraph(canvas, edges, focus, port, opened.add(card.depth)) }, `Show ${card.more} more`);
  const total = lefts.at(-1) - SIZE.between + SIZE.margin;
  const zoom = view.fit ? Math.max(SIZE.smallest, Math.min(1, (canvas.clientWidth - 16) / total)) : 1;
  canvas.replaceChildren(h("div.graph", { style: `width:${total}px;height:${height}px;zoom:${zoom}` },
    h("svg", { width: total, height }, paths), columns.flat().map(card => card.node ? drawCard(card) : card.more && drawMore(card))));
  if (!opened.size) canvas.querySelector(".focus")?.scrollIntoView({ block: "center", inline: "center" });
}
