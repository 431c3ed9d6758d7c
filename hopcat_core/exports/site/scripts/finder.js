// A search box over a list of links. Enter opens the first, the arrow keys move through them, Escape clears
// the box, and typing goes to the box from anywhere in the list.

import { searchBox } from "site/controls.js";
import { fill, h } from "site/dom.js";
import { search } from "site/search.js";
import { troubleMark } from "site/status.js";
import { breakable, list } from "site/widgets.js";

/** A search shows few matches at first, so that the list keeps up with typing. */
const FIRST_MATCHES = 40;

/** A link to a searchable item. It is marked if its address is among `chosen`. */
function entry(item, chosen = []) {
  return h(
    `a.entry.${chosen.includes(item.href) ? "chosen" : ""}`,
    { href: item.href },
    h(`span.dot.${item.layer}`),
    h("span.name", breakable(item.name), item.owner && h("small", item.owner)),
    troubleMark(item.id) || h("small", item.kind),
  );
}

/** A list of links that reaches at least as far as the chosen one. */
export function entries(key, items, chosen = [], first = undefined) {
  const through = items.findIndex((item) => chosen.includes(item.href));
  return list(key, items, (item) => entry(item, chosen), { first, through });
}

/** Searches `items()`. While the box is empty it lists `browse()`. */
export function finder(selector, { key, label, items, browse = () => [], chosen }) {
  const input = searchBox(key, label, () => {
    open();
    refresh();
    results.scrollTop = 0;
  });
  const results = h("div.results", { "data-scroll": key, tabindex: -1 });
  // On a phone the list covers the page, so it is shown only between a touch of the box and a choice.
  const open = () => element.classList.add("open");
  const close = () => element.classList.remove("open");
  const element = h(
    `${selector}.finder`,
    { role: "search", onkeydown: (event) => onKey(event, input, results) },
    h("div.box", input, h("button.close", { onclick: close }, "Close")),
    results,
  );
  input.addEventListener("click", open);
  results.addEventListener("click", (event) => event.target.closest("a") && close());

  function refresh() {
    const query = input.value.trim();
    element.classList.toggle("searching", query !== "");
    if (!query) return fill(results, browse());
    const matches = search(items(), query);
    fill(
      results,
      matches.length
        ? entries(`${key} ${query}`, matches, chosen, FIRST_MATCHES)
        : h("p.soft", "Nothing matches."),
    );
  }
  refresh();
  return element;
}

function onKey(event, input, results) {
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  const inBox = event.target === input;
  const stops = [input, ...results.querySelectorAll("a, button:not([hidden])")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Enter" && inBox) {
    stops[1]?.click();
  } else if (event.key === "Escape") {
    input.focus();
    input.value = "";
    input.dispatchEvent(new Event("input"));
  } else if (!inBox && /^([^ /]|Backspace)$/u.test(event.key)) {
    input.focus();
    input.setSelectionRange(input.value.length, input.value.length);
  }
}
