// Draws a laid-out trace: cards as links, edges as wires, and buttons for what is left out.

import { href } from "site/address.js";
import { h } from "site/dom.js";
import { troubleMark } from "site/status.js";
import { dotted } from "site/text.js";

export const at = ({ x, y, width }) => ({ style: `left:${x}px;top:${y}px;width:${width}px` });

/** Listeners that call `light(true)` while the pointer or the keyboard's focus is on an element. */
export function whileOn(light) {
  const [on, off] = [() => light(true), () => light(false)];
  return { onpointerenter: on, onfocusin: on, onpointerleave: off, onfocusout: off };
}

/** `toggle.column(index)` and `toggle.card(id)` are called to show the rest of a column or card. */
export function drawPicture(trace, layout, toggle) {
  const wiresOf = new Map(layout.cards.map((card) => [card.node, []]));
  const paths = layout.wires.map(({ edge, path }) => {
    const wire = h(`path.${edge.how}`, { d: path });
    for (const { node } of [edge.from, edge.to]) wiresOf.get(node).push(wire);
    return wire;
  });
  const lighting = (node) =>
    whileOn((on) => wiresOf.get(node).forEach((wire) => wire.classList.toggle("lit", on)));
  const drawCard = (card) =>
    h(
      `div.card.${card.node.layer}.${card.node === trace.focus ? "focus" : ""}`,
      at(card),
      lighting(card.node),
      cardLines(card, trace.port, toggle),
    );
  const drawButton = (button) =>
    h(
      "button.rest",
      at(button),
      { "data-column": button.column, onclick: () => toggle.column(button.column, button.hidden > 0) },
      button.hidden ? `Show ${button.hidden.toLocaleString()} more` : "Show fewer",
    );
  return [
    h("svg", { width: layout.width, height: layout.height }, paths),
    layout.cards.map(drawCard),
    layout.buttons.map(drawButton),
  ];
}

function cardLines({ node, listed, ports }, chosen, toggle) {
  const unlisted = ports.size - listed.length;
  const portLine = (port) =>
    h(
      `a.line.${port === chosen ? "chosen" : ""}`,
      { href: href("lineage", node.id, port.name), title: `${port.name} ${port.type}` },
      port.name,
    );
  return [
    h(
      "a.head",
      { href: href("lineage", node.id), title: node.name },
      h("b", node.name),
      h("small", dotted(node.kind, node.unresolved && "assumed"), troubleMark(node.id)),
    ),
    listed.map(portLine),
    unlisted > 0 && h("button.line", { onclick: () => toggle.card(node.id) }, `${unlisted} more`),
  ];
}
