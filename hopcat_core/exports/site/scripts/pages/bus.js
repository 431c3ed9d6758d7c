// Bus matrix: which facts use which dimensions.

import { searchBox } from "site/controls.js";
import { DATA, NODES } from "site/data.js";
import { fill, h } from "site/dom.js";
import { matcher } from "site/search.js";
import { troubleMark } from "site/status.js";
import { dotted } from "site/text.js";
import { link, pane, sheet, soft } from "site/widgets.js";

/** With more dimensions than this, their names stand upright. */
const LEVEL_HEADERS = 7;
const DIMENSIONS = DATA.bus.dimensions.map((name, index) => ({
  name,
  index,
  id: DATA.bus.dimension_tables[index],
}));

export function busPage() {
  const { facts, warnings } = DATA.bus;
  const results = h("div.grows");
  const query = searchBox("find fact", "Find a fact, process or dimension", refresh);
  function refresh() {
    const matches = matcher(query.value);
    const usedBy = (fact) => DIMENSIONS.filter(({ index }) => fact.roles[index]).map(({ name }) => name);
    const shown = facts.filter((fact) => matches(fact.fact, ...fact.process, ...usedBy(fact)));
    const dimensions = DIMENSIONS.filter(
      ({ index }) => !query.value || shown.some((fact) => fact.roles[index]),
    );
    const nothing = facts.length ? "Nothing matches." : "The group has no facts.";
    fill(results, shown.length ? matrix(shown, dimensions) : h("p.soft", nothing));
  }
  refresh();
  return pane(
    "bus",
    h("div.bar", h("h1", "Bus matrix"), query),
    h("p.soft", "✓ marks a dimension that a fact uses. A number counts the roles in which it uses one."),
    results,
    warnings.map((text) => h("p.note.yellow", text)),
  );
}

const process = (fact) => fact.process.filter(Boolean).join(" › ");

function matrix(facts, dimensions) {
  const header = ({ name, id }) =>
    h(
      dimensions.length > LEVEL_HEADERS ? "span.upright" : "span",
      NODES.has(id) ? link(name, "lineage", id) : name,
      " ",
      troubleMark(id),
    );
  function mark(fact, { name, index }) {
    const roles = fact.roles[index];
    return roles > 0 && h("span.mark", { title: `${fact.fact} × ${name}` }, roles > 1 ? roles : "✓");
  }
  const cells = (fact) => [
    [
      link(fact.fact, "lineage", fact.table),
      " ",
      troubleMark(fact.table),
      h("small.narrow-only", dotted(process(fact), fact.grain)),
    ],
    process(fact),
    soft(fact.grain),
    ...dimensions.map((dimension) => mark(fact, dimension)),
  ];
  return sheet("matrix", ["Fact", "Business process", "Grain", ...dimensions.map(header)], facts, cells, {
    look: "matrix",
  });
}
