// Links, lists and tables. Whatever is left out of one is behind a button that shows it.
// A `key` names the list in the page's memory, so that it stays open through Back and reload.

import { href } from "site/address.js";
import { fill, h } from "site/dom.js";
import { recall, remember } from "site/memory.js";

const PAGE_SIZE = 200;

export const link = (text, ...address) => h("a", { href: href(...address) }, text);
export const nodeLink = (node) => link(node.name, "lineage", node.id);
export const portLink = (port) =>
  link(port.node.name + (port.name ? `.${port.name}` : " (rows)"), "lineage", port.node.id, port.name);
export const code = (text) => h("span.code", text);
export const soft = (...children) => h("span.soft", children);
export const commas = (items) => items.flatMap((item, i) => (i ? [", ", item] : [item]));

/** A name that wraps after an underscore, if it has to wrap. */
export const breakable = (name) => name.split(/(?<=_)/).map((part, i) => [i > 0 && h("wbr"), part]);

/** The part of a page that scrolls. */
export const pane = (key, ...children) => h("div.pane", { "data-scroll": key, tabindex: -1 }, children);

/** A heading and what it heads, or nothing if there are no `items`. */
export const section = (title, items, draw) => items.length > 0 && [h("h2", title), draw(items)];

/** "a, b, c and 7 more", where "7 more" shows the rest. */
export function some(key, items, draw, limit = 4) {
  const list = h("span");
  const showAll = () => fill(list, commas(items.map(draw)));
  function open() {
    remember(`all ${key}`, true);
    showAll();
    list.children[limit]?.focus({ preventScroll: true });
  }
  if (items.length <= limit + 1 || recall(`all ${key}`)) {
    showAll();
  } else {
    const button = h("button.inline", { onclick: open }, `${(items.length - limit).toLocaleString()} more`);
    fill(list, commas(items.slice(0, limit).map(draw)), " and ", button);
  }
  return list;
}

/** Draws `items` into `body`: the `first` few, or enough to include the one at `through`, then by pages. */
function paged(key, body, items, draw, { first = PAGE_SIZE, through = -1 } = {}) {
  const button = h("button.more", { onclick: showNextPage });
  let shown = 0;
  function show(total) {
    const added = items.slice(shown, total).map(draw);
    body.append(...added);
    shown = total;
    button.textContent = `Show more (${(items.length - shown).toLocaleString()} left)`;
    button.hidden = shown >= items.length;
    return added;
  }
  function showNextPage() {
    const [next] = show(shown + PAGE_SIZE);
    remember(`shown ${key}`, shown);
    (next.querySelector("a") ?? next).focus({ preventScroll: true });
  }
  show(Math.max(recall(`shown ${key}`, first), through + first / 2));
  return button;
}

export function list(key, items, draw, options) {
  const body = h("div");
  return [body, paged(key, body, items, draw, options)];
}

/**
 * A table. `cells` gives an item's cells, `target` the address that a click on its row goes to,
 * and `tone` its colour. The row of `chosen` is marked.
 */
export function sheet(key, headers, items, cells, { target, tone, chosen, look = "stacks" } = {}) {
  const label = (i) => typeof headers[i] === "string" && headers[i];
  function row(item) {
    const element = h(
      `tr.${tone?.(item) ?? ""}.${item === chosen ? "chosen" : ""}`,
      cells(item).map((cell, i) => h("td", { "data-label": label(i) }, cell)),
    );
    if (target) goesTo(element, target(item));
    return element;
  }
  const body = h("tbody");
  const head = h(
    "thead",
    h(
      "tr",
      headers.map((header) => h("th", { scope: "col" }, header)),
    ),
  );
  const more = paged(key, body, items, row, { through: items.indexOf(chosen) });
  return h(`div.sheet.${look}`, { "data-scroll": `sheet ${key}` }, h("table", head, body), more);
}

function goesTo(row, address) {
  row.classList.add("goes");
  row.addEventListener("click", (event) => {
    const onControl = event.composedPath().some((element) => element.matches?.("a, button"));
    if (!onControl && getSelection().isCollapsed) location.hash = address;
  });
}

export const personalMark = () => [" ", h("span.pill.grey", "personal")];
