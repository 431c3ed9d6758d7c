// The legend of a picture. It is made from what was drawn, so it has every mark and no other.

import { LAYERS } from "site/data.js";
import { h } from "site/dom.js";
import { tone } from "site/status.js";
import { inWords } from "site/text.js";

const WIRES = new Map([
  ["feeds", "feeds"],
  ["copy", "copied"],
  ["derive", "computed"],
  ["hash", "hashed"],
  ["key", "same hash key"],
  ["rows", "decides rows"],
  ["assumed", "assumed"],
]);

/** `hows` are the kinds of the drawn edges, and `states` those that are drawn as a colour alone. */
export function legendOf({ nodes, hows, states = [] }) {
  const layers = new Set(nodes.map((node) => node.layer));
  const wire = (how) => h("svg", { width: 22, height: 6 }, h(`path.${how}`, { d: "M0 3h22" }));
  return [
    [...LAYERS]
      .filter(([layer]) => layers.has(layer))
      .map(([layer, title]) => h("span", h(`span.dot.${layer}`), title)),
    [...WIRES].filter(([how]) => hows.includes(how)).map(([how, meaning]) => h("span", wire(how), meaning)),
    [...new Set(states)].map((state) => h("span", h(`span.swatch.${tone(state)}`), inWords(state))),
  ];
}
