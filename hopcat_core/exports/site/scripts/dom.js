// Builds elements. Text reaches the page only through h(), which never parses it as markup.

const SVG_TAGS = ["svg", "path"];

/**
 * h("a.entry", { href }, "customer") is <a class="entry" href="…">customer</a>.
 * A plain object gives attributes, and listeners such as `onclick`. Arrays are flattened.
 * Children and attributes that are null, undefined or false are left out.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(Infinity)) {
    if (child?.constructor === Object) setAttributes(element, child);
    else if (child || child === 0) element.append(child);
  }
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if ((value ?? false) !== false) element.setAttribute(name, value);
  }
}

/** Replaces an element's children, which are given as for h(). */
export function fill(element, ...children) {
  element.replaceChildren(...h("div", children).childNodes);
}

export const isPhone = () => matchMedia("(max-width: 760px)").matches;
