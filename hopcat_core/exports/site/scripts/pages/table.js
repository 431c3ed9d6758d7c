// The details below a table's graph: its state, neighbours, columns and definition.

import { href } from "site/address.js";
import { CONTRACTS, NODES, STATES } from "site/data.js";
import { h } from "site/dom.js";
import { likeness } from "site/search.js";
import { checks, findingMarks, isTrouble, stateNote } from "site/status.js";
import { byName, counted, dotted, moment } from "site/text.js";
import { code, link, nodeLink, pane, personalMark, portLink, section, sheet, soft, some } from "site/widgets.js";

export function tablePane(node, chosenPort) {
  const { id } = node;
  const deciding = columnsAt("from", node.rows.into);
  return pane(
    `table ${id}`,
    stateNote(node),
    node.unresolved && h("p.note.yellow", `All that it reads is assumed to matter: ${node.unresolved}.`),
    node.description && h("p", node.description),
    h(
      "p",
      soft(summary(node)),
      CONTRACTS.has(id) && [soft(" · "), link("Open in the catalog", "catalog", id)],
    ),
    neighbours("Reads", node, node.parents),
    neighbours("Read by", node, node.children),
    h("h2", counted(node.ports.length, "column")),
    columnSheet(node, chosenPort),
    section("Which rows it has depends on", deciding, () =>
      h("p", some(`deciding ${id}`, deciding, portLink, 12)),
    ),
    checks(id),
    node.sql && [h("h2", "SQL"), h("pre", node.sql)],
  );
}

function summary(node) {
  const { state, reason, rows, loaded } = STATES.get(node.id) ?? {};
  if (CONTRACTS.has(node.id)) return dotted(node.kind, CONTRACTS.get(node.id).place);
  return dotted(
    node.kind,
    node.place ?? "defined outside this group",
    Number.isInteger(rows) && counted(rows, "row"),
    loaded ? `loaded ${moment(loaded)}` : !isTrouble(state) && reason,
  );
}

function neighbours(title, node, nodes) {
  const alike = (other) => likeness(other.name, node.name);
  const sorted = [...nodes].sort((a, b) => alike(b) - alike(a) || byName(a, b));
  return sorted.length > 0 && h("p", soft(title, " "), some(`${title} ${node.id}`, sorted, nodeLink, 6));
}

/** The distinct columns at one end of some edges. */
const columnsAt = (end, edges) => [...new Set(edges.map((edge) => edge[end]))].filter((port) => port.name);

function columnSheet(node, chosen) {
  const target = (port) => href("lineage", node.id, port.name);
  const fields = CONTRACTS.get(node.id)?.fields.filter((field) => field.description) ?? [];
  const described = new Map([
    ...fields.map((field) => [field.name, field.description]),
    ...Object.entries(node.described ?? {}),
  ]);
  const cells = (port) => [
    [
      link(port.name, "lineage", node.id, port.name),
      node.personal.includes(port.name) && personalMark(),
      findingMarks(node.id, port.name),
      described.has(port.name) && h("div.soft", described.get(port.name)),
      referenced(port).map(referenceLine),
      node.retired.includes(port.name) && h("div.soft", "left the model; gets no new values"),
    ],
    code(port.type),
    portList(`from ${target(port)}`, origins(port), 2),
    portList(`to ${target(port)}`, uses(port), 3),
  ];
  const headers = ["Column", "Type", "Comes from", "Feeds"];
  return sheet(`columns ${node.id}`, headers, node.ports, cells, { target, chosen });
}

const portList = (key, ports, limit) => ports.length > 0 && some(key, ports, portLink, limit);
const referenceLine = (parent) => h("div.reference", "→ ", nodeLink(parent));
const isParentKey = (edge) => edge.how === "key";
const withoutKeys = (edges) => edges.filter((edge) => !isParentKey(edge));
const origins = (port) => columnsAt("from", withoutKeys(port.into));

/** The dimension, hub or link whose key a column holds. */
function referenced(port) {
  const dimension = NODES.get(new Map(port.node.dimensions).get(port.name));
  return dimension ? [dimension] : port.into.filter(isParentKey).map((edge) => edge.from.node);
}

/** The columns that a column's values go to, and then the other tables whose rows it decides. */
function uses(port) {
  const decided = port.out.map((edge) => edge.to).filter((end) => !end.name && end.node !== port.node);
  return [...columnsAt("to", withoutKeys(port.out)), ...new Set(decided)];
}
