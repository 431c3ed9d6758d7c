// Chooses the cards to draw when a trace has more than fit. Each card gets a `place`: "near" is drawn at
// first, "opened" is drawn because the reader asked for the rest of a column, and "hidden" is not drawn.

import { SIZE } from "site/graph/cards.js";
import { likeness } from "site/search.js";
import { byName } from "site/text.js";

/**
 * Fills each column up to `room` pixels, nearest cards first, and sorts it so. A card is drawn only with
 * a path to the focus. `openedColumns` are the indexes of the columns to draw in full.
 */
export function chooseNearest(trace, { cards, columns }, room, openedColumns) {
  const order = byNearness(trace, [...cards.values()]);
  const via = (card) => trace.ties.get(card.node).via.map((node) => cards.get(node));
  const isTied = (card) => card.node === trace.focus || via(card).some(({ place }) => place !== "hidden");
  const used = columns.map(() => 0);
  const fits = (card) => used[card.column] === 0 || used[card.column] + card.firstHeight <= room;

  for (const card of cards.values()) card.place = "hidden";
  const nextCard = () => order.find((card) => card.place === "hidden" && fits(card) && isTied(card));
  for (let card = nextCard(); card; card = nextCard()) {
    card.place = "near";
    used[card.column] += card.firstHeight + SIZE.gap;
  }
  for (const column of columns) {
    const [only, another] = column.filter((card) => card.place === "hidden");
    if (only && !another && isTied(only)) only.place = "near"; // it takes little more room than a button
  }

  function open(card) {
    if (card.place !== "hidden") return;
    card.place = "opened";
    if (!isTied(card)) open(via(card)[0]);
  }
  for (const card of order) if (openedColumns.includes(card.column)) open(card);

  const rank = new Map(order.map((card, index) => [card, index]));
  for (const column of columns) column.sort((a, b) => rank.get(a) - rank.get(b));
}

/**
 * Direct neighbours come first, then the cards that a column's values reach, then the rest by distance.
 * At one distance, satellites lead, and then names like the focus's: hub_customer may have a hundred
 * sources and links, but `customer` and `sat_customer` are the ones that describe it.
 */
function byNearness(trace, cards) {
  function remoteness({ node, ports }) {
    const { distance } = trace.ties.get(node);
    const keys = [Math.min(distance, 2), ports.size === 0, distance, node.kind !== "satellite"];
    return [...keys, -likeness(node.name, trace.focus.name)];
  }
  const keys = new Map(cards.map((card) => [card, remoteness(card)]));
  const difference = (a, b) =>
    keys
      .get(a)
      .map((key, i) => key - keys.get(b)[i])
      .find(Boolean);
  return cards.sort((a, b) => difference(a, b) ?? byName(a.node, b.node));
}
