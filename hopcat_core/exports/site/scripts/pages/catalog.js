// Catalog: the contracts, and for each its fields, keys, checks and harvests.

import { found, href } from "site/address.js";
import { CONTRACTS, lookUp, NODES, portOf, STATES } from "site/data.js";
import { h } from "site/dom.js";
import { entries, finder } from "site/finder.js";
import { reachOf } from "site/graph/trace.js";
import { RUNS, subjectPills } from "site/runs.js";
import { contractItem, contractsAndFields } from "site/searchable.js";
import { checks, findingMarks, isTrouble, pill, stateOf } from "site/status.js";
import { counted, dotted, inWords, moment } from "site/text.js";
import { code, link, nodeLink, pane, personalMark, section, sheet, soft, some } from "site/widgets.js";

export function catalogPage(id, fieldName) {
  const contract = id && found(lookUp(CONTRACTS, id), "contract", id);
  const named = (field) => field.name === fieldName;
  const field = fieldName && found(contract.fields.find(named), `field of ${contract.name}`, fieldName);
  const chosen = [href("catalog", contract?.id), href("catalog", contract?.id, fieldName)];
  const all = {
    name: "All contracts",
    kind: CONTRACTS.size.toLocaleString(),
    layer: "blank",
    href: href("catalog"),
  };
  const sidebar = finder("aside", {
    key: "find contract",
    label: "Find a contract or field",
    items: contractsAndFields,
    browse: () => entries("contracts", [all, ...[...CONTRACTS.values()].map(contractItem)], chosen),
    chosen,
  });
  return [sidebar, contract ? contractPane(contract, field) : allContracts()];
}

function allContracts() {
  const troubled = (contract) => isTrouble(stateOf(contract.id));
  const contracts = [...CONTRACTS.values()].sort((a, b) => troubled(b) - troubled(a));
  const cells = (contract) => [
    [
      link(contract.name, "catalog", contract.id),
      contract.description && h("div.soft", contract.description),
    ],
    pill(stateOf(contract.id)) || soft("not read"),
    contract.fields.length,
    contract.kind,
    contract.place && soft(contract.place),
  ];
  const target = (contract) => href("catalog", contract.id);
  return pane(
    "catalog",
    h("h1", "All contracts"),
    contracts.length
      ? sheet("all contracts", ["Contract", "State", "Fields", "Kind", "Place"], contracts, cells, { target })
      : h("p.soft", "The catalog has no contracts."),
  );
}

function contractPane(contract, chosenField) {
  const { id } = contract;
  const referring = [...CONTRACTS.values()].filter((other) =>
    other.fields.some((field) => field.references?.some((reference) => reference.contract === id)),
  );
  return pane(
    `contract ${id}`,
    h(
      "div.bar",
      h("h1", contract.name),
      pill(stateOf(id)),
      NODES.has(id) ? link("Show lineage", "lineage", id) : soft("This group does not read it."),
    ),
    h("p.soft", dotted(contract.kind, contract.place, inWords(contract.delivery), contract.settings)),
    contract.description && h("p", contract.description),
    contract.where && h("p", soft("Only rows where "), code(contract.where)),
    h(
      "div.bar",
      contract.tags.map((tag) => h("span.pill.grey", tag)),
    ),
    isTrouble(stateOf(id)) && checks(id),
    h("h2", counted(contract.fields.length, "field")),
    fieldSheet(contract, chosenField),
    section("Referenced by", referring, () =>
      h(
        "p",
        some(`referring ${id}`, referring, (other) => link(other.name, "catalog", other.id), 12),
      ),
    ),
    STATES.has(id) && !isTrouble(stateOf(id)) && checks(id),
    harvestHistory(id),
  );
}

function fieldSheet(contract, chosen) {
  const node = NODES.get(contract.id);
  function reach(field) {
    const port = portOf(node, field.name);
    const tables = port ? reachOf(port) : [];
    return tables.length
      ? some(`reach ${contract.id} ${field.name}`, tables, nodeLink)
      : soft("nothing reads it");
  }
  const cells = (field) => [
    [
      portOf(node, field.name) ? link(field.name, "lineage", node.id, field.name) : field.name,
      (field.personal || node?.personal.includes(field.name)) && personalMark(),
      findingMarks(contract.id, field.name),
      field.expression && h("div", code(`= ${field.expression}`)),
      field.description && h("div.soft", field.description),
    ],
    code(field.type),
    [field.primary && h("div", "primary"), field.references?.map(referenceLine)],
    node && reach(field),
  ];
  return sheet(`fields ${contract.id}`, ["Field", "Type", "Key", "Reaches"], contract.fields, cells, {
    chosen,
  });
}

/** A foreign key links to its parent's field, if the catalog has a contract for that table. */
function referenceLine({ table, column, contract }) {
  const text = column ? `${table}.${column}` : table;
  const parent = CONTRACTS.get(contract);
  const field = parent?.fields.find(({ name }) => name === column);
  return h("div.reference", "→ ", parent ? link(text, "catalog", parent.id, field?.name) : text);
}

function harvestHistory(id) {
  const runs = RUNS.filter((run) => run.subjects.has(id));
  const change = ({ field, kind }) => h("span", `${field ?? ""} ${inWords(kind)}`.trim());
  function cells(run) {
    const subject = run.subjects.get(id);
    const changes = some(`changes ${run.id} ${id}`, subject.changes, change);
    return [
      link(moment(run.when), "harvests", run.id, id),
      subjectPills([subject]),
      subject.changes.length > 0 && changes,
    ];
  }
  return section("Harvests", runs, () =>
    sheet(`harvests of ${id}`, ["When", "Result", "Changes"], runs, cells),
  );
}
