// The graph on the Lineage page: which picture to draw, and where the reader first looks.

import { fill, h } from "site/dom.js";
import { deal, SIZE } from "site/graph/cards.js";
import { layOut } from "site/graph/layout.js";
import { legendOf } from "site/graph/legend.js";
import { chooseNearest } from "site/graph/nearest.js";
import { drawPicture } from "site/graph/picture.js";
import { drawTiles } from "site/graph/tiles.js";
import { Viewport } from "site/graph/viewport.js";
import { recall, remember } from "site/memory.js";
import { isTrouble, stateOf } from "site/status.js";

/** Columns are filled to fit the canvas at this zoom. */
const PLANNED_ZOOM = 0.8;
/** How far a picture is shrunk at first to show all of it, and to show the focus's direct neighbours. */
const [READABLE, LEGIBLE] = [0.65, 0.5];
/** A group with a longer column than this is drawn as tiles. */
const LONGEST_COLUMN = 30;

export class GraphView {
  legend = h("div.legend");
  #trace;
  #viewport;
  /** What the reader has opened, and their zoom. */
  #state;

  /** `key` names what is traced. `trace()` gives the trace, and is asked again at each `reset`. */
  constructor(key, trace) {
    this.#trace = trace;
    this.#state = recall("graph")?.key === key ? recall("graph") : { key, columns: [], cards: [] };
    remember("graph", this.#state);
    this.#viewport = new Viewport(`graph ${key}`, (zoom) => (this.#state.zoom = zoom));
    this.canvas = this.#viewport.canvas;
    this.controls = this.#viewport.controls;
    this.canvas.addEventListener("shown", () => this.#start());
  }

  /** Starts afresh, after the trace or the canvas's size has changed. */
  reset() {
    Object.assign(this.#state, { columns: [], zoom: undefined });
    this.#start();
  }

  #start() {
    if (!this.canvas.offsetHeight) return; // only the details are on show
    const viewport = this.#viewport;
    const { focus, neighbours } = this.#draw();
    if (!focus) return viewport.zoomTo(this.#state.zoom ?? viewport.fitting());
    const box = around(neighbours);
    const zoom = Math.min(Math.max(READABLE, viewport.fitting()), Math.max(LEGIBLE, viewport.fitting(box)));
    viewport.zoomTo(this.#state.zoom ?? zoom);
    viewport.centreOn(viewport.fitting(box) >= viewport.zoom ? box : focus);
  }

  /** Returns the layout's buttons, the focus's card, and its direct neighbours' cards with it. */
  #draw() {
    const trace = this.#trace();
    const hand = deal(trace, this.#state.cards);
    if (trace.focus) {
      const room = this.canvas.offsetHeight / PLANNED_ZOOM - 2 * SIZE.margin - SIZE.button;
      chooseNearest(trace, hand, room, this.#state.columns);
    } else if (hand.columns.some((column) => column.length > LONGEST_COLUMN)) {
      return this.#drawTiles(trace.nodes);
    } else {
      for (const card of hand.cards.values()) card.place = "near";
    }
    const layout = layOut(trace.edges, hand, (node) => node.unresolved || isTrouble(stateOf(node.id)));
    const toggle = { column: (...how) => this.#toggleColumn(...how), card: (id) => this.#openCard(id) };
    this.#viewport.show(drawPicture(trace, layout, toggle), layout);
    const nodes = layout.cards.map((card) => card.node);
    fill(this.legend, legendOf({ nodes, hows: layout.wires.map((wire) => wire.edge.how) }));
    const isNeighbour = (card) => card.place === "near" && trace.ties?.get(card.node).distance <= 1;
    return {
      buttons: layout.buttons,
      focus: hand.cards.get(trace.focus),
      neighbours: layout.cards.filter(isNeighbour),
    };
  }

  #drawTiles(nodes) {
    const tiles = drawTiles(nodes.length, this.canvas.offsetWidth / this.canvas.offsetHeight);
    const states = nodes.map((node) => stateOf(node.id)).filter(isTrouble);
    this.#viewport.show(tiles.content, tiles);
    fill(
      this.legend,
      legendOf({ nodes, hows: ["feeds"], states }),
      h("span", "Point at a table for its edges."),
    );
    return {};
  }

  #toggleColumn(index, open) {
    // Closing closes all, since one column's cards may be drawn only to tie another's to the focus.
    this.#state.columns = open ? [...this.#state.columns, index] : [];
    const { buttons, focus } = this.#draw();
    this.#viewport.centreOn(open ? buttons.find((button) => button.column === index) : focus);
    this.canvas.querySelector(`[data-column="${index}"]`).focus({ preventScroll: true });
  }

  #openCard(id) {
    this.#state.cards.push(id);
    this.#draw();
    this.canvas.focus({ preventScroll: true });
  }
}

function around(cards) {
  const x = Math.min(...cards.map((card) => card.x)) - SIZE.margin;
  const y = Math.min(...cards.map((card) => card.y)) - SIZE.margin;
  const right = Math.max(...cards.map((card) => card.x + card.width)) + SIZE.margin;
  const bottom = Math.max(...cards.map((card) => card.y + card.height)) + SIZE.margin;
  return { x, y, width: right - x, height: bottom - y };
}
