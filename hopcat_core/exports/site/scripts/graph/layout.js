// Gives cards and edges their positions. A column is a stack of slots: cards, lanes that keep a long edge
// from passing behind a card, and the button for the column's other cards. Opened cards stack below that
// button, so nothing that was already drawn moves.

import { SIZE } from "site/graph/cards.js";

const SWEEPS = ["left", "right", "left", "right", "left"];
const WIDTH = { least: 112, most: 260, padding: 28, mark: 66 };
const ruler = document.createElement("canvas").getContext("2d");

/** Returns the drawn `cards`, the `buttons`, the `wires` with their SVG paths, and the picture's size. */
export function layOut(edges, { cards, columns }, isMarked) {
  const stacks = columns.map((column) => column.filter((card) => card.place !== "hidden"));
  const drawn = stacks.flat();
  const routes = route(edges, cards, stacks);
  const near = stacks.map((stack) => stack.filter((slot) => slot.place === "near"));
  untangle(near, routes);

  const buttons = columns.map(buttonFor);
  const tops = near.map((stack, i) => (buttons[i] ? [...stack, buttons[i]] : stack));
  const heights = tops.map((stack) => pile(stack, 0));
  const tallest = Math.max(...heights);
  let [x, bottom] = [SIZE.margin, 0];
  columns.forEach((column, i) => {
    const stack = [...tops[i], ...stacks[i].filter((slot) => slot.place === "opened")];
    const width = widthFor(column, isMarked);
    bottom = Math.max(bottom, pile(stack, SIZE.margin + (tallest - heights[i]) / 2));
    for (const slot of stack) Object.assign(slot, { x, width });
    x += width + SIZE.between;
  });
  return {
    cards: drawn,
    buttons: buttons.filter(Boolean),
    wires: routes.map(({ edge, stops }) => ({ edge, path: pathThrough(edge, stops) })),
    width: x - SIZE.between + SIZE.margin,
    height: bottom + SIZE.margin,
  };
}

function buttonFor(column, index) {
  const count = (place) => column.filter((card) => card.place === place).length;
  const [hidden, opened] = [count("hidden"), count("opened")];
  return hidden + opened > 0 && { column: index, hidden, height: SIZE.button };
}

/** Each drawn edge with the slots on its way. Edges from one port share lanes, which join `stacks`. */
function route(edges, cards, stacks) {
  const lanesByPort = new Map();
  const routes = [];
  for (const edge of edges) {
    const [from, to] = [cards.get(edge.from.node), cards.get(edge.to.node)];
    if (from === to || from.place === "hidden" || to.place === "hidden") continue;
    const isNear = from.place === "near" && to.place === "near";
    if (!lanesByPort.has(edge.from)) lanesByPort.set(edge.from, []);
    const lanes = lanesByPort.get(edge.from);
    const stops = [from];
    for (let column = from.column + 1; column < to.column; column++) {
      if (!lanes[column]) stacks[column].push((lanes[column] = { height: 0, place: "opened" }));
      if (isNear) lanes[column].place = "near";
      stops.push(lanes[column]);
    }
    routes.push({ edge, stops: [...stops, to], isNear });
  }
  return routes;
}

/** Stacks slots from `top` down, and returns where they end. */
function pile(stack, top) {
  let y = top;
  stack.forEach((slot, i) => {
    if (i > 0) y += slot.height || stack[i - 1].height ? SIZE.gap : SIZE.lane;
    slot.y = y;
    y += slot.height;
  });
  return y;
}

/** Sorts each stack by the mean height of its slots' neighbours, a few times over, so that few edges cross. */
function untangle(stacks, routes) {
  const middle = (slot) => slot.y + slot.height / 2;
  const centre = (stack) => pile(stack, -pile(stack, 0) / 2);
  for (const slot of stacks.flat()) Object.assign(slot, { left: [], right: [] });
  for (const { stops } of routes.filter(({ isNear }) => isNear)) {
    stops.slice(1).forEach((stop, i) => {
      stop.left.push(stops[i]);
      stops[i].right.push(stop);
    });
  }
  stacks.forEach(centre);
  for (const side of SWEEPS) {
    for (const stack of side === "left" ? stacks : stacks.toReversed()) {
      for (const slot of stack) {
        const guides = slot[side].length ? slot[side] : [slot];
        slot.wish = guides.reduce((sum, guide) => sum + middle(guide), 0) / guides.length;
      }
      centre(stack.sort((a, b) => a.wish - b.wish));
    }
  }
}

function textWidth(font, text) {
  ruler.font = `${font} system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

/** Wide enough for the longest text on the column's drawn cards, within reason. */
function widthFor(column, isMarked) {
  const widths = column
    .filter((card) => card.place !== "hidden")
    .flatMap(({ node, listed }) => [
      textWidth("600 13px", node.name),
      textWidth("11px", node.kind) + (isMarked(node) ? WIDTH.mark : 0),
      ...listed.map((port) => textWidth("12.5px", port.name)),
    ]);
  return Math.ceil(Math.min(WIDTH.most, Math.max(WIDTH.least, Math.max(0, ...widths) + WIDTH.padding)));
}

/** The height at which an edge meets a slot: a card's head for its rows, else the column's line. */
function level(slot, port) {
  if (!slot.node) return slot.y;
  if (port === slot.node.rows) return slot.y + SIZE.head / 2;
  const line = slot.listed.includes(port) ? slot.listed.indexOf(port) : slot.listed.length;
  return slot.y + SIZE.head + SIZE.row * (line + 0.5);
}

function pathThrough(edge, [first, ...rest]) {
  let y = level(first, edge.from);
  let path = `M${first.x + first.width} ${y}`;
  for (const stop of rest) {
    const [bend, next] = [stop.x - SIZE.between / 2, level(stop, edge.to)];
    path += `C${bend} ${y} ${bend} ${next} ${stop.x} ${next}`;
    if (!stop.node) path += `h${stop.width}`;
    y = next;
  }
  return path;
}
