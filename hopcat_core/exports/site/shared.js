// What all pages use. Text reaches the page only through h(), which never parses it as markup.

const DATA = JSON.parse(document.getElementById("data").textContent);
const LAYERS = { external: "Outside the group", source: "Sources", dv: "Raw vault", bv: "Business vault", dm: "Dimensional" };
const TONES = { OK: "good", SUCCESS: "good", "IN SYNC": "good", WARNING: "warn", HELD: "warn", PARTIAL: "warn", INTERRUPTED: "warn",
                BLOCKING: "bad", FAILED: "bad", ERROR: "bad", UNAVAILABLE: "bad" };
const PAGE_SIZE = 200;

/** h("a.entry", {href}, children…). Children that are null, false or "" are left out. */
function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(Infinity)) {
    if (child?.constructor === Object) {
      for (const [name, value] of Object.entries(child)) {
        if (name.startsWith("on")) element[name] = value;
        else element.setAttribute(name, value);
      }
    } else if (child || child === 0) element.append(child);
  }
  return element;
}

const href = (...parts) => "#" + parts.filter(each => each !== undefined).map(encodeURIComponent).join("/");
const link = (text, ...parts) => h("a", { href: href(...parts) }, text);
const tone = status => TONES[status] ?? "idle";
const pill = status => status && h(`span.pill.${tone(status)}`, status.toLowerCase());
const moment = text => text ? new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";
const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
const type = text => h("span.type", text);
const has = (text, query) => query.toLowerCase().split(/\s+/).every(word => text.toLowerCase().includes(word));
const commas = items => items.flatMap((item, i) => i ? [", ", item] : [item]);
const append = (map, key, value) => map.has(key) ? map.get(key).push(value) : map.set(key, [value]);

/** Fills `into` a page at a time; the button that adds the next goes in `holder`. */
function paged(holder, into, items, draw, first = PAGE_SIZE) {
  let shown = 0;
  const more = h("button", { onclick: () => add(PAGE_SIZE) });
  function add(number) {
    more.remove();
    into.append(...items.slice(shown, shown += number).flatMap(draw));
    more.textContent = `Show more (${(items.length - shown).toLocaleString()} left)`;
    if (shown < items.length) holder.append(more);
  }
  add(first);
  return holder;
}

/** A table. `row` gives an item's cells, and `attributes` those of its <tr>. */
function sheet(headers, items, row, attributes = () => ({})) {
  const body = h("tbody");
  const holder = h("div.sheet", h("table", h("thead", h("tr", headers.map(each => h("th", each)))), body));
  return paged(holder, body, items, item => h("tr", attributes(item), row(item).map(cell => h("td", cell))));
}

/** A searchable list. It is made once, so that it keeps its search and place while the page changes. */
function sidebar(placeholder, entries) {
  const list = h("div.list");
  const input = h("input", { type: "search", placeholder, "aria-label": placeholder, oninput: fill });
  input.onkeydown = event => event.key === "Enter" && list.querySelector("a")?.click();
  function fill() {
    const found = entries(input.value.trim());
    list.replaceChildren(...found.length ? [] : [h("p.soft", "Nothing matches.")]);
    paged(list, list, found, make => make(), input.value ? PAGE_SIZE : 2000);
    list.scrollTop = 0;
  }
  fill();
  return h("aside", input, list);
}

function entry(text, note, layer, ...target) {
  return h("a.entry", { href: href(...target), title: text }, h(`span.dot.${layer}`), h("span.name", text), h("small", note));
}
