// What the search boxes look through. Each list is built when it is first searched.

import { href } from "site/address.js";
import { CONTRACTS, LAYERS, NODES } from "site/data.js";

function once(build) {
  let value;
  return () => (value ??= build());
}

export function nodeItem(node) {
  const { id, name, kind, layer } = node;
  return { id, name, kind, layer, href: href("lineage", id), about: about(CONTRACTS.get(id) ?? node) };
}

export function contractItem(contract) {
  const { id, name, kind } = contract;
  const layer = NODES.has(id) ? "source" : "external";
  return { id, name, kind, layer, href: href("catalog", id), about: about(contract) };
}

const about = ({ description = "", tags = [] }) => [description, ...tags].join(" ");

function columnItem(table, name, description) {
  const address = `${table.href}/${encodeURIComponent(name)}`;
  return { name, owner: table.name, layer: table.layer, href: address, about: description };
}

function withColumns(node) {
  const item = nodeItem(node);
  return [item, ...node.ports.map((port) => columnItem(item, port.name))];
}

function withFields(contract) {
  const item = contractItem(contract);
  return [item, ...contract.fields.map((field) => columnItem(item, field.name, field.description))];
}

export const nodesIn = (layer) => [...NODES.values()].filter((node) => node.layer === layer);

/** Layer by layer, so that of equal names the source's comes first. */
export const tablesAndColumns = once(() => [...LAYERS.keys()].flatMap(nodesIn).flatMap(withColumns));
export const contractsAndFields = once(() => [...CONTRACTS.values()].flatMap(withFields));
export const everything = once(() => [
  ...tablesAndColumns(),
  ...[...CONTRACTS.values()].filter((contract) => !NODES.has(contract.id)).flatMap(withFields),
]);
