// Inputs whose values are kept in the page's memory under `key`. Each calls `changed` after an edit.

import { h } from "site/dom.js";
import { recall, remember } from "site/memory.js";

function kept(key, element, property, changed) {
  element[property] = recall(key, element[property]);
  element.addEventListener("input", () => {
    remember(key, element[property]);
    changed();
  });
  return element;
}

export function searchBox(key, label, changed) {
  const attributes = { placeholder: label, "aria-label": label, spellcheck: "false", autocapitalize: "off" };
  return kept(key, h("input", { type: "search", autocomplete: "off" }, attributes), "value", changed);
}

export function checkbox(key, checked, changed) {
  return kept(key, h("input", { type: "checkbox", checked }), "checked", changed);
}

/** The first option, `label`, has the value "", and stands in for a kept value that is not on offer. */
export function choice(key, label, values, changed) {
  const options = [h("option", { value: "" }, label), values.map((value) => h("option", { value }, value))];
  const select = kept(key, h("select", { "aria-label": label }, options), "value", changed);
  select.selectedIndex = Math.max(0, select.selectedIndex);
  return select;
}
