// Zooms and pans a picture. Panning is the browser's own scrolling, so touch, the wheel and the arrow keys
// work as anywhere else. Ctrl with the wheel zooms, as do a pinch and the keys +, - and 0.

import { fill, h } from "site/dom.js";

const ZOOM = { least: 0.3, most: 2, step: 1.25 };

export class Viewport {
  zoom = 1;
  #size = { width: 1, height: 1 };
  #picture = h("div.graph");
  #frame = h("div.frame", this.#picture);
  #percent = h("output", { "aria-label": "Zoom" });
  #zoomed;

  /** `key` names the picture in the page's memory. `zoomed` is told of each new zoom. */
  constructor(key, zoomed) {
    this.#zoomed = zoomed;
    const attributes = { "data-scroll": key, tabindex: 0, role: "group", "aria-label": "Lineage graph" };
    this.canvas = h("div.canvas", attributes, this.#frame);
    this.controls = h(
      "span.zoom",
      h("button", { "aria-label": "Zoom out", onclick: () => this.zoomTo(this.zoom / ZOOM.step) }, "−"),
      this.#percent,
      h("button", { "aria-label": "Zoom in", onclick: () => this.zoomTo(this.zoom * ZOOM.step) }, "+"),
      h("button", { onclick: () => this.fit() }, "Fit"),
    );
    this.#listenToKeysAndWheel();
    this.#listenToDrags();
    this.#listenToPinches();
  }

  show(content, { width, height }) {
    this.#size = { width, height };
    fill(this.#picture, content);
    this.#apply();
  }

  /** The zoom at which a box, or else the whole picture, just fits. It never enlarges. */
  fitting({ width, height } = this.#size) {
    return Math.min(1, (this.canvas.offsetWidth - 2) / width, (this.canvas.offsetHeight - 2) / height);
  }

  fit() {
    this.zoomTo(this.fitting());
  }

  /** What is under the point, which is the canvas's middle unless given, stays there. */
  zoomTo(zoom, point = this.#middle()) {
    const before = this.#frame.getBoundingClientRect();
    const [x, y] = [(point.x - before.left) / this.zoom, (point.y - before.top) / this.zoom];
    this.zoom = Math.max(Math.min(ZOOM.least, this.fitting()), Math.min(ZOOM.most, zoom));
    this.#apply();
    this.#bring({ x, y }, point);
    this.#zoomed(this.zoom);
  }

  centreOn({ x, y, width, height }) {
    this.#bring({ x: x + width / 2, y: y + height / 2 }, this.#middle());
  }

  #middle() {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: left + this.canvas.clientWidth / 2, y: top + this.canvas.clientHeight / 2 };
  }

  /** Scrolls a spot of the picture to a point on the screen. */
  #bring(spot, point) {
    const { left, top } = this.#frame.getBoundingClientRect();
    this.canvas.scrollBy(left + spot.x * this.zoom - point.x, top + spot.y * this.zoom - point.y);
  }

  #apply() {
    const { width, height } = this.#size;
    this.#picture.style.cssText = `width:${width}px;height:${height}px;scale:${this.zoom}`;
    this.#frame.style.cssText = `width:${width * this.zoom}px;height:${height * this.zoom}px`;
    this.#percent.textContent = `${Math.round(this.zoom * 100)}%`;
  }

  #listenToKeysAndWheel() {
    this.canvas.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey) return;
      if (event.key === "+" || event.key === "=") this.zoomTo(this.zoom * ZOOM.step);
      if (event.key === "-") this.zoomTo(this.zoom / ZOOM.step);
      if (event.key === "0") this.fit();
    });
    this.canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const notches = Math.max(-1, Math.min(1, event.deltaY / 25));
      this.zoomTo(this.zoom / ZOOM.step ** notches, event);
    });
  }

  #listenToDrags() {
    this.canvas.addEventListener("pointerdown", (event) => {
      const { clientWidth, clientHeight } = this.canvas;
      const onScrollbar =
        event.target === this.canvas && (event.offsetX >= clientWidth || event.offsetY >= clientHeight);
      if (event.pointerType === "mouse" && !onScrollbar && !event.target.closest("a, button")) {
        this.canvas.setPointerCapture(event.pointerId);
      }
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (event.pointerType === "mouse" && this.canvas.hasPointerCapture(event.pointerId)) {
        this.canvas.scrollBy(-event.movementX, -event.movementY);
      }
    });
  }

  #listenToPinches() {
    const spread = ([a, b]) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const between = ([a, b]) => ({ x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2 });
    let zoomPerPixel;
    this.canvas.addEventListener("touchstart", ({ touches }) => {
      if (touches.length === 2) zoomPerPixel = this.zoom / spread(touches);
    });
    this.canvas.addEventListener("touchmove", ({ touches }) => {
      if (touches.length === 2 && zoomPerPixel) this.zoomTo(zoomPerPixel * spread(touches), between(touches));
    });
  }
}
