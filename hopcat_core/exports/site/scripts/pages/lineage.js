// Lineage: the graph of the group, a table or a column, above the table's details.

import { found, href } from "site/address.js";
import { checkbox, choice } from "site/controls.js";
import { LAYERS, lookUp, NODES, portOf } from "site/data.js";
import { h } from "site/dom.js";
import { entries, finder } from "site/finder.js";
import { columnTrace, groupTrace, tableTrace } from "site/graph/trace.js";
import { GraphView } from "site/graph/view.js";
import { tablePane } from "site/pages/table.js";
import { nodeItem, nodesIn, tablesAndColumns } from "site/searchable.js";
import { pill, stateOf } from "site/status.js";
import { code, nodeLink, pane, section } from "site/widgets.js";

export function lineagePage(id, column) {
  const node = id && found(lookUp(NODES, id), "table", id);
  const port = column && found(portOf(node, column), `column of ${node.name}`, column);
  if (NODES.size === 0)
    return pane("lineage", h("h1", "All tables"), h("p.soft", "The group has no tables."));
  const address = href("lineage", node?.id, column);

  const withRows = checkbox("with rows", true, () => graph.reset());
  const halves = choice("halves", "Graph and details", ["Graph only", "Details only"], () => {
    split.dataset.show = halves.value;
    graph.reset();
  });
  const graph = new GraphView(address, () => {
    if (port) return columnTrace(port, withRows.checked);
    return node ? tableTrace(node) : groupTrace();
  });
  const tools = h(
    "span.tools",
    port && h("label", withRows, " Keys, joins and filters"),
    node && halves,
    graph.controls,
  );
  const split = h(
    "div.split",
    { "data-scroll": `lineage ${node?.id}`, "data-show": node && halves.value },
    h("div.bar", heading(node, port), tools),
    graph.canvas,
    graph.legend,
    node && tablePane(node, port),
  );
  return [sidebar([address, href("lineage", node?.id)]), split];
}

function heading(node, port) {
  if (!node) return h("h1", "All tables");
  const state = pill(stateOf(node.id));
  return port
    ? [h("h1", nodeLink(node), ".", port.name), code(port.type), state]
    : [h("h1", node.name), state];
}

function sidebar(chosen) {
  const all = {
    name: "All tables",
    kind: NODES.size.toLocaleString(),
    layer: "blank",
    href: href("lineage"),
  };
  const layerList = ([layer, title]) =>
    section(title, nodesIn(layer), (nodes) => entries(`layer ${layer}`, nodes.map(nodeItem), chosen));
  return finder("aside", {
    key: "find table",
    label: "Find a table or column",
    items: tablesAndColumns,
    browse: () => [entries("all tables", [all], chosen), [...LAYERS].map(layerList)],
    chosen,
  });
}
