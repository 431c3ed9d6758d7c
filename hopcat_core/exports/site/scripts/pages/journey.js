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
  const byTone = Map.groupBy([...states].filter(Boolean), tone);
  const key = ([colour, alike]) => h("span", h(`span.dot.${colour}`), alike.map(inWords).join(", "));
  return h("div.legend", [...byTone].map(key));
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

/** A source or table links to its reason. A check has no page of its own, and gives its reason here. */
function itemLine({ name, node, status, detail, reason }) {
  const isCheck = status && !node;
  const line = [
    h(`span.dot.${status ? tone(status) : "blank"}`),
    h("span.name", breakable(name)),
    isCheck || isTrouble(status) ? pill(status) : h("small", detail),
  ];
  if (node) return h("a.entry", { href: href("lineage", node), title: reason }, line);
  return h("div.item", h("div.entry", line), isCheck && h("small.why", reason));
}
