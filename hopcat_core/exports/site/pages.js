// The five pages. Each takes the parts of the address after its name, and returns what <main> holds.

const STATUS = new Map(DATA.stages.flatMap(stage => stage.items).map(item => [item.node, item]));
const CONTRACTS = new Map(DATA.contracts.map(contract => [contract.id, contract]));
const RUNS = DATA.runs.map(run => ({
  ...run,
  subjects: run.subjects.map(([id, kind, connection, table, looked, cause, changes, expected, found]) => ({
    id, kind, connection, table, cause, changes, name: id.split("/sources/").pop(),
    expected: DATA.layouts[expected], found: DATA.layouts[found],
    status: looked !== "OK" ? looked : worst(changes.map(([severity]) => severity)),
  })),
}));

function worst(statuses) {
  return ["UNAVAILABLE", "ERROR", "BLOCKING", "WARNING"].find(each => statuses.includes(each)) ?? "IN SYNC";
}

const byName = (a, b) => a.name.localeCompare(b.name, undefined, { numeric: true });
const nodeLink = node => link(node.name, "lineage", node.id);
const portLink = port => link(`${port.node.name}.${port.name}`, "lineage", port.node.id, port.name);
const some = (items, draw, limit = 4) =>
  items.length <= limit + 1 ? commas(items.map(draw))
    : [commas(items.slice(0, limit).map(draw)), h("span.soft", ` and ${items.length - limit} more`)];
const rowLink = (target, chosen) =>
  ({ "data-link": "", class: chosen ? "chosen" : "", onclick: event => event.target.closest("a") || (location.hash = target) });

function journeyPage() {
  const layers = ["source", "", "dv", "bv", "dm"];
  const item = each => h(each.node ? "a.entry" : "div.entry", each.node && { href: href("lineage", each.node) },
    { title: [each.name, each.status.toLowerCase(), moment(each.when)].filter(Boolean).join(" · ") },
    h(`span.dot.${each.status && tone(each.status)}`, { style: each.status ? "" : "background:none" }),
    h("span.name", each.name), h("small", each.detail || each.status.toLowerCase()));
  const latest = items => items.map(each => each.when).filter(Boolean).sort().pop();
  const stage = (each, i) => {
    const list = h("div.list"), troubled = item => ["bad", "warn"].includes(tone(item.status));
    const items = layers[i] ? [...each.items].sort((a, b) => troubled(b) - troubled(a)) : each.items;
    return h(`section.stage.${layers[i] ?? ""}`, h("div.entry", h("span.step", i + 1), each.name, pill(each.status)),
      h("p", h("small", [each.summary, moment(latest(items))].filter(Boolean).join(" · "))), paged(list, list, items, item));
  };
  return h("div.pane", h("h1", DATA.group), DATA.description && h("p.soft", DATA.description),
    DATA.problems.length > 0 && [
      h("h2", count(DATA.problems.length, "problem")),
      h("div.problems", sheet(["Severity", "Where", "What"], DATA.problems, each =>
        [pill(each.severity), NODES.has(each.node) ? link(each.subject, "lineage", each.node, each.column) : each.subject,
          [each.message, each.fix && h("div.soft", each.advice, " ", type(each.fix))]])),
    ],
    h("h2", "From sources to outputs"), h("div.stages", DATA.stages.map(stage)));
}

const catalogList = sidebar("Find a contract or field", query => DATA.contracts.sort(byName)
  .filter(each => has([each.name, each.description, ...each.tags, ...each.fields.map(([name]) => name)].join(" "), query))
  .map(each => () => entry(each.name, each.kind, NODES.has(each.id) ? "source" : "external", "catalog", each.id)));

function catalogPage(id) {
  const contract = CONTRACTS.get(id) ?? DATA.contracts[0], node = NODES.get(contract?.id);
  if (!contract) return h("div.pane", h("p.soft", "The catalog has no contracts."));
  const reach = name => {
    const port = node?.ports.find(each => each.name === name);
    const tables = [...new Set(walk(port ? [port] : [], true).map(edge => edge.to.node))];
    return tables.length ? some(tables, nodeLink) : h("span.soft", "nothing reads it");
  };
  const history = RUNS.map(run => [run, run.subjects.find(each => each.id === contract.id)]).filter(([, seen]) => seen);
  return [catalogList, h("div.pane",
    h("div.bar", h("h1", contract.name), pill(STATUS.get(contract.id)?.status),
      node ? link("Lineage", "lineage", node.id) : h("span.soft", "This group does not read it.")),
    h("p.soft", [contract.kind, contract.place, contract.delivery.toLowerCase().replace("_", " ")].filter(Boolean).join(" · ")),
    contract.description && h("p", contract.description), h("div.bar", contract.tags.map(tag => h("span.pill.idle", tag))),
    h("h2", count(contract.fields.length, "field")),
    sheet(["Field", "Type", "Key", "Reaches"], contract.fields, ([name, kind, key, parent, description]) => [
      [node ? link(name, "lineage", node.id, name) : name, description && h("div.soft", description)], type(kind),
      [key > 0 && "primary ", parent && `→ ${parent}`], reach(name)]),
    history.length > 0 && [h("h2", "Harvests"), sheet(["When", "Result", "Changes"], history, ([run, seen]) => [
      link(moment(run.when), "harvests", run.id, seen.id), pill(seen.status),
      some(seen.changes, ([, kind, field]) => `${field ?? ""} ${kind.toLowerCase().replaceAll("_", " ")}`)])])];
}

const lineageList = sidebar("Find a table or column", query => {
  const found = query ? [] : [() => entry("All tables", DATA.nodes.length, "external", "lineage")];
  for (const [layer, title] of Object.entries(LAYERS)) {
    const nodes = DATA.nodes.filter(node => node.layer === layer).sort(byName);
    const tables = nodes.filter(node => has(node.name, query)), named = new Set(tables);
    const ports = nodes.filter(node => !named.has(node)).flatMap(node => node.ports)
      .filter(port => has(`${port.node.name}.${port.name}`, query));
    if (tables.length + ports.length) found.push(() => h("h2", title));
    for (const node of tables) found.push(() => entry(node.name, node.kind, layer, "lineage", node.id));
    for (const { node, name } of ports) {
      found.push(() => h("a.entry.run", { href: href("lineage", node.id, name) }, h("div.name", name), h("small.name", node.name)));
    }
  }
  return found;
});

function lineagePage(id, column) {
  const node = NODES.get(id), port = node?.ports.find(each => each.name === column), canvas = h("div.canvas");
  const draw = () => drawGraph(canvas, port ? columnEdges(port) : tableEdges(node), node, port);
  queueMicrotask(draw); // once the canvas has its width
  const key = (how, text) => [h("svg", { width: 22, height: 6 }, h(`path.${how}`, { d: "M0 3h22" })), text];
  const toggle = h("input", { type: "checkbox", onchange: () => { view.withRows = toggle.checked; draw(); } });
  toggle.checked = view.withRows;
  const zoomText = () => view.fit ? "Full size" : "Fit";
  const zoom = h("button", zoomText(), { onclick: () => { view.fit = !view.fit; zoom.textContent = zoomText(); draw(); } });
  canvas.onmousemove = event => event.buttons === 1 && canvas.scrollBy(-event.movementX, -event.movementY);
  const bar = h("div.bar", h("h1", !node ? "All tables" : port ? [nodeLink(node), ".", port.name] : node.name),
    port ? type(port.type) : node && pill(STATUS.get(id)?.status),
    h("span.legend", port
      ? [key("copy", "copied"), key("derive", "computed or hashed"), key("rows", h("label", "keys, joins and filters ", toggle))]
      : Object.keys(LAYERS).filter(layer => DATA.nodes.some(each => each.layer === layer))
        .map(layer => [h(`span.dot.${layer}`, { style: "margin-left:8px" }), LAYERS[layer]]), zoom));
  return [lineageList, h("div.split", bar, canvas, node && tableDetails(node, port))];
}

function tableDetails(node, port) {
  const ends = (edges, side) => [...new Set(edges.filter(edge => edge.how !== "key").map(edge => edge[side]))].filter(each => each.name);
  const deciding = ends(node.rows.into, "from");
  return h("div.pane",
    h("h2", count(node.ports.length, "column")),
    node.unresolved && h("p.note", `All that it reads is assumed to matter: ${node.unresolved}.`),
    sheet(["Column", "Type", "Comes from", "Feeds"], node.ports,
      each => [link(each.name, "lineage", node.id, each.name), type(each.type),
        some(ends(each.into, "from"), portLink, 2), some(ends(each.out, "to"), portLink, 2)],
      each => rowLink(href("lineage", node.id, each.name), each === port)),
    deciding.length > 0 && [h("h2", "Which rows it has depends on"), h("p", some(deciding, portLink, 30))],
    h("h2", "Definition"), node.description && h("p", node.description),
    h("p.soft", CONTRACTS.has(node.id) ? link("Open in the catalog", "catalog", node.id) : node.place ?? "It is defined outside this group."),
    node.sql && h("pre", node.sql));
}

const filters = { changed: false, connection: "", kind: "", text: "" };

function harvestsPage(runId, subjectId) {
  const run = RUNS.find(each => each.id === runId) ?? RUNS[0];
  if (!run) return h("div.pane", h("h1", "Harvests"), h("p.soft", "This group has not been harvested yet. Run hopcat harvest."));
  const list = h("aside", h("h2", `Latest ${count(RUNS.length, "run")}`), h("div.list", RUNS.map(each =>
    h(`a.entry.run.${each === run ? "chosen" : ""}`, { href: href("harvests", each.id) }, moment(each.when),
      h("small", pill(worst(each.subjects.map(subject => subject.status))), count(each.changes, "change"))))));
  const subject = run.subjects.find(each => each.id === subjectId);
  return [list, h("div.pane", subject ? subjectDetails(run, subject) : runDetails(run))];
}

function runDetails(run) {
  const results = h("div", { style: "margin-top:12px" });
  const fill = () => results.replaceChildren(sheet(["Source", "Result", "Changes", "Type", "Connection", "Table"],
    run.subjects.filter(each => (!filters.changed || each.changes.length || each.status !== "IN SYNC")
      && ["connection", "kind"].every(name => !filters[name] || each[name] === filters[name]) && has(each.name, filters.text))
      .sort((a, b) => (a.status === "IN SYNC") - (b.status === "IN SYNC")),
    each => [link(each.name, "harvests", run.id, each.id), pill(each.status), each.changes.length || "", each.kind, each.connection, each.table],
    each => rowLink(href("harvests", run.id, each.id))));
  const control = (name, element, property = "value") => {
    element[property] = filters[name];
    filters[name] = element[property];
    element.oninput = () => { filters[name] = element[property]; fill(); };
    return element;
  };
  const choice = (name, label) => control(name, h("select", { "aria-label": label }, h("option", { value: "" }, label),
    [...new Set(run.subjects.map(each => each[name]))].filter(Boolean).sort().map(value => h("option", { value }, value))));
  const bar = h("div.bar", { style: "margin-top:14px" }, control("text", h("input", { type: "search", placeholder: "Find a source" })),
    choice("connection", "All connections"), choice("kind", "All types"),
    h("label", control("changed", h("input", { type: "checkbox" }), "checked"), " Only with changes"));
  fill();
  return [h("h1", `Harvest of ${moment(run.when)}`),
    h("p.soft", `${run.status.toLowerCase()} · ${count(run.subjects.length, "source")} · baseline ${run.baseline} · run ${run.id}`), bar, results];
}

function subjectDetails(run, subject) {
  const indexed = fields => new Map((fields ?? []).map(field => [field[0].toLowerCase(), field]));
  const exact = (fields, name) => fields?.find(field => field[0] === name);
  const [expected, found] = [indexed(subject.expected), indexed(subject.found)];
  const pairs = (subject.expected ?? []).map(field => [field, exact(subject.found, field[0]) ?? found.get(field[0].toLowerCase())]);
  const paired = new Set(pairs.map(([, field]) => field));
  pairs.push(...(subject.found ?? []).filter(field => !paired.has(field)).map(field => [undefined, field]));
  const severities = new Map(subject.changes.map(([severity, , field]) => [field?.toLowerCase(), severity]));
  const side = field => field ? [[field[0], field[2] > 0 && h("small", " · key")], type(field[1])] : [h("span.soft", "—"), ""];
  return [h("p", link(`← Harvest of ${moment(run.when)}`, "harvests", run.id)),
    h("div.bar", h("h1", subject.name), pill(subject.status), CONTRACTS.has(subject.id) && link("Open in the catalog", "catalog", subject.id)),
    subject.cause && h("p.note", `It could not be looked at: ${subject.cause}.`),
    h("h2", count(subject.changes.length, "change")),
    subject.changes.length > 0 && sheet(["Severity", "Kind", "Field", "Detail"], subject.changes, ([severity, kind, field, detail]) =>
      [pill(severity), kind, NODES.has(subject.id) && expected.has(field?.toLowerCase())
        ? link(field, "lineage", subject.id, expected.get(field.toLowerCase())[0]) : field, detail]),
    subject.found && [h("h2", "Fields"), sheet(["Expected", "", "Discovered", ""], pairs, ([a, b]) => [...side(a), ...side(b)],
      ([a, b]) => ({ class: TONES[severities.get((a ?? b)[0].toLowerCase())] ?? "" }))]];
}

function busPage() {
  const { facts, dimensions, warnings } = DATA.bus, results = h("div");
  const fill = query => {
    const rows = facts.filter(fact => has([fact.fact, ...fact.process].join(" "), query));
    const columns = [...dimensions.keys()].filter(i => !query || rows.some(fact => fact.roles[i]));
    const matrix = sheet(["Fact", "Business process", "Grain", ...columns.map(i => h(dimensions.length > 9 ? "span.upright" : "span", dimensions[i]))],
      rows, fact => [link(fact.fact, "lineage", fact.table), fact.process.filter(Boolean).join(" › "), h("span.soft", fact.grain),
        ...columns.map(i => fact.roles[i] > 0 && h("span.mark", { title: `${fact.fact} × ${dimensions[i]}` }, fact.roles[i] > 1 ? fact.roles[i] : "✓"))]);
    matrix.classList.add("matrix");
    results.replaceChildren(facts.length ? matrix : h("p.soft", "The group has no facts."));
  };
  fill("");
  return h("div.pane", h("div.bar", h("h1", "Bus matrix"),
    h("input", { type: "search", placeholder: "Find a fact or process", oninput: event => fill(event.target.value.trim()) })),
    h("p.soft", "The dimensions that each fact uses. A number counts the roles in which it uses one."),
    results, warnings.map(text => h("p.note", text)));
}

const PAGES = new Map([
  ["journey", ["Journey", journeyPage]], ["catalog", ["Catalog", catalogPage]], ["lineage", ["Lineage", lineagePage]],
  ["harvests", ["Harvests", harvestsPage]], ["bus", ["Bus matrix", busPage]],
]);

function show() {
  const [asked, ...parts] = location.hash.slice(1).split("/").map(decodeURIComponent);
  const name = PAGES.has(asked) ? asked : "journey", main = document.querySelector("main");
  const scrolled = main.querySelector("aside .list")?.scrollTop ?? 0, before = main.dataset.page;
  document.querySelector("nav").replaceChildren(
    ...[...PAGES].map(([page, [title]]) => h(page === name ? "a.chosen" : "a", { href: href(page) }, title)));
  main.replaceChildren(...[PAGES.get(name)[1](...parts)].flat());
  main.dataset.page = name;
  if (name === before) main.querySelector("aside .list")?.scrollTo(0, scrolled);
  if (name === "harvests") return;
  const current = [href(name, ...parts), href(name, parts[0] ?? (name === "catalog" ? DATA.contracts[0]?.id : undefined))];
  for (const each of main.querySelectorAll("aside a")) each.classList.toggle("chosen", current.includes(each.getAttribute("href")));
}

document.getElementById("made").textContent = `Exported ${moment(DATA.made)}`;
addEventListener("hashchange", show);
show();
