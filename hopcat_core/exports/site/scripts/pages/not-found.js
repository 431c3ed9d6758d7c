// The page for an address that names nothing in the export, with the nearest names that it does hold.

import { h } from "site/dom.js";
import { entries } from "site/finder.js";
import { search } from "site/search.js";
import { everything } from "site/searchable.js";
import { link, pane, section } from "site/widgets.js";

export function notFoundPage(error) {
  const similar = search(everything(), error.asked.split("/").at(-1));
  return pane(
    "not found",
    h("h1", "Not found"),
    h("p", error.message, " It may have been renamed or removed. ", link("Search the site", "journey")),
    section("Similar names", similar, () => h("div.sheet.similar", entries("similar", similar))),
  );
}
