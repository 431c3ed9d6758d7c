// Shows the page that the address names, and gives the reader back their place on it.

import { addressParts, found, href, NotFound } from "site/address.js";
import { DATA } from "site/data.js";
import { fill, h, isPhone } from "site/dom.js";
import { enter, leave, restoreScroll, scrollers } from "site/memory.js";
import { busPage } from "site/pages/bus.js";
import { catalogPage } from "site/pages/catalog.js";
import { harvestsPage } from "site/pages/harvests.js";
import { journeyPage } from "site/pages/journey.js";
import { lineagePage } from "site/pages/lineage.js";
import { notFoundPage } from "site/pages/not-found.js";
import { dotted, moment } from "site/text.js";

/** `draw` takes as many parts of the address as it has parameters, and returns what <main> holds. */
const PAGES = new Map([
  ["journey", { title: "Journey", draw: journeyPage }],
  ["catalog", { title: "Catalog", draw: catalogPage }],
  ["lineage", { title: "Lineage", draw: lineagePage }],
  ["harvests", { title: "Harvests", draw: harvestsPage }],
  ["bus", { title: "Bus matrix", draw: busPage }],
]);
const SITE_TITLE = document.title;
const main = document.querySelector("main");
const nav = document.querySelector("nav");
const searchInput = () => main.querySelector("input[type=search]");

function content(name, parts) {
  try {
    const { draw } = found(PAGES.get(name), "page", name);
    if (parts.length > draw.length) throw new NotFound("page", [name, ...parts].join("/"));
    return draw(...parts);
  } catch (error) {
    if (error instanceof NotFound) return notFoundPage(error);
    throw error;
  }
}

function show() {
  const [name = "journey", ...parts] = addressParts();
  const focused = main.contains(document.activeElement) ? document.activeElement : undefined;
  leave();
  const returning = enter();
  for (const tab of nav.children) tab.ariaCurrent = tab.hash === href(name) ? "page" : null;
  fill(main, content(name, parts));
  document.title = dotted(main.querySelector("h1").textContent, SITE_TITLE);
  // The graph can be drawn only now that its canvas has a size.
  for (const element of scrollers()) element.dispatchEvent(new Event("shown"));
  restoreScroll();
  if (!returning) main.querySelectorAll(".entry.chosen, tr.chosen").forEach(reveal);
  if (focused) focusOn(successor(focused) ?? main.querySelector(".pane, .canvas"));
}

/** A search box's text is selected, so that typing starts a new search. */
function focusOn(element) {
  element?.focus({ preventScroll: true });
  element?.select?.();
}

/** If `element` is out of view, scrolls the list or pane that holds it, and nothing around that. */
function reveal(element) {
  const holder = element.closest(".results, .pane");
  const [inner, outer] = [element.getBoundingClientRect(), holder.getBoundingClientRect()];
  if (inner.bottom <= outer.top || inner.top >= outer.bottom)
    holder.scrollTop += inner.top - outer.top - outer.height / 3;
}

/** The element that stands where the one with the keyboard's focus stood before the page was redrawn. */
function successor(focused) {
  if (focused.matches("input[type=search]")) return isPhone() ? undefined : searchInput();
  const area = [".finder", ".canvas", ".pane", "aside"].find((selector) => focused.closest(selector));
  return [...main.querySelectorAll(`${area} a`)].find((anchor) => anchor.href === focused.href);
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchInput() && searchInput()) {
    event.preventDefault();
    searchInput().scrollIntoView({ block: "nearest" });
    focusOn(searchInput());
  }
});
addEventListener("hashchange", show);
fill(
  nav,
  [...PAGES].map(([name, { title }]) => h("a", { href: href(name) }, title)),
);
document.getElementById("made").textContent = `Exported ${moment(DATA.made)}`;
show();
if (!isPhone()) focusOn(searchInput());
