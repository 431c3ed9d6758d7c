// Journey: the search over everything, the group's problems, and its stages from sources to outputs.

import { href } from "site/address.js";
import { DATA, NODES } from "site/data.js";
import { h } from "site/dom.js";
import { finder } from "site/finder.js";
import { everything } from "site/searchable.js";
import { isTrouble, pill, problemSheet, tone } from "site/status.js";
import { counted, dotted, inWords, moment } from "site/text.js";
import { breakable, list, pane, section } from "site/widgets.js";

export function journeyPage() {
  const { problems, stages } = DATA;
  return pane(
    "journey",
    h("div.bar", h("h1", DATA.group), pill(DATA.state)),
    [DATA.description, DATA.reason].filter(Boolean).map((text) => h("p.soft", text)),
    finder("div", { key: "find anything", label: "Find a source, table or column", items: everything }),
    section(counted(problems.length, "problem"), problems, () => problemSheet("problems", problems)),
    h("div.bar.heading", h("h2", "From sources to outputs"), legend(stages)),
    h("div.stages", stages.map(stageCard)),
  );
}

function legend(stages) {
  const states = new Set(stages.flatMap((stage) => stage.items).map((item) => item.status));
  const key = (state) => h("span", h(`span.dot.${tone(state)}`), inWords(state));
  return h("div.legend", [...states].filter(Boolean).map(key));
}

function stageCard(stage, index) {
  const layer = NODES.get(stage.items[0]?.node)?.layer;
  const items = layer
    ? stage.items.toSorted((a, b) => isTrouble(b.status) - isTrouble(a.status))
    : stage.items;
  const latest = stage.items
    .map((item) => item.when)
    .filter(Boolean)
    .sort()
    .at(-1);
  return h(
    `section.stage.${layer ?? ""}`,
    h("h3", h("span.soft", index + 1), stage.name, pill(stage.status)),
    h("p", h("small", dotted(stage.summary, moment(latest)))),
    h("div.items", { "data-scroll": `stage ${index}` }, list(`stage ${index}`, items, itemLine)),
  );
}

/** A source or table links to its reason. What has no page of its own gives its reason here. */
function itemLine(item) {
  const troubled = isTrouble(item.status);
  const line = [
    h(`span.dot.${item.status ? tone(item.status) : "blank"}`),
    h("span.name", breakable(item.name)),
    troubled ? pill(item.status) : h("small", item.detail || inWords(item.status)),
  ];
  if (item.node) return h("a.entry", { href: href("lineage", item.node), title: item.reason }, line);
  const why = dotted(troubled && item.detail, tone(item.status) !== "green" && item.reason);
  return h("div.item", h("div.entry", line), why && h("small.why", why));
}
