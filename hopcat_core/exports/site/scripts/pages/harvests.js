// Harvests: the latest runs, the sources of one run, and what one run found in one source.

import { found, href } from "site/address.js";
import { checkbox, choice, searchBox } from "site/controls.js";
import { CONTRACTS, NODES, portOf } from "site/data.js";
import { fill, h } from "site/dom.js";
import { isInSync, RUNS, subjectPills } from "site/runs.js";
import { search } from "site/search.js";
import { pill, tone } from "site/status.js";
import { counted, dotted, inWords, moment } from "site/text.js";
import { code, link, pane, section, sheet, soft } from "site/widgets.js";

export function harvestsPage(runId, subjectId) {
  const run = runId
    ? found(
        RUNS.find(({ id }) => id === runId),
        "harvest",
        runId,
      )
    : RUNS[0];
  if (!run) {
    return pane("harvests", h("h1", "Harvests"), h("p.soft", "This export holds no harvest of the group."));
  }
  const subject = subjectId && found(run.subjects.get(subjectId), "source in this harvest", subjectId);
  return [runList(run), subject ? subjectPane(run, subject) : runPane(run)];
}

function runList(chosen) {
  const entry = (run) =>
    h(
      `a.entry.run.${run === chosen ? "chosen" : ""}`,
      { href: href("harvests", run.id) },
      moment(run.when),
      h("small", counted(run.changes, "change"), subjectPills([...run.subjects.values()])),
    );
  return h(
    "aside.runs",
    h("h2", `Latest ${counted(RUNS.length, "run")}`),
    h("div.results", { "data-scroll": "runs" }, RUNS.map(entry)),
  );
}

function runPane(run) {
  const subjects = [...run.subjects.values()].sort((a, b) => isInSync(a) - isInSync(b));
  const valuesOf = (property) =>
    [...new Set(subjects.map((subject) => subject[property]))].filter(Boolean).sort();
  const results = h("div");
  const query = searchBox("find harvested", "Find a source", refresh);
  const connection = choice("connection", "All connections", valuesOf("connection"), refresh);
  const kind = choice("source type", "All types", valuesOf("kind"), refresh);
  const onlyChanged = checkbox("only changed", false, refresh);
  const passes = (subject) =>
    !(onlyChanged.checked && isInSync(subject)) &&
    ["", subject.connection].includes(connection.value) &&
    ["", subject.kind].includes(kind.value);
  const cells = (subject) => [
    link(subject.name, "harvests", run.id, subject.id),
    subjectPills([subject]),
    subject.changes.length || "",
    subject.kind,
    subject.connection,
    subject.table,
  ];

  function refresh() {
    const text = query.value.trim();
    const shown = (text ? search(subjects, text) : subjects).filter(passes);
    const headers = ["Source", "Result", "Changes", "Type", "Connection", "Table"];
    const target = (subject) => href("harvests", run.id, subject.id);
    fill(
      results,
      shown.length
        ? sheet(`run ${run.id}`, headers, shown, cells, { target })
        : h("p.soft", "Nothing matches."),
    );
  }
  refresh();
  query.addEventListener("keydown", (event) => event.key === "Enter" && results.querySelector("a")?.click());
  return pane(
    `run ${run.id}`,
    h("h1", `Harvest of ${moment(run.when)}`),
    h("p.soft", dotted(counted(subjects.length, "source"), `baseline ${run.baseline}`, `run ${run.id}`)),
    run.changes > 0 &&
      h(
        "p.soft",
        "A change is marked with what it amounts to today. A closed one has since been accepted or undone.",
      ),
    h("div.bar.filters", query, connection, kind, h("label", onlyChanged, " Only with changes")),
    results,
  );
}

function subjectPane(run, subject) {
  const { id, changes } = subject;
  const fieldLink = (name) => (portOf(NODES.get(id), name) ? link(name, "lineage", id, name) : name);
  const cells = (change) => [
    pill(change.verdict),
    inWords(change.kind),
    change.field && fieldLink(change.field),
    change.summary,
  ];
  return pane(
    `run ${run.id} ${id}`,
    h("p", link(`← Harvest of ${moment(run.when)}`, "harvests", run.id)),
    h(
      "div.bar",
      h("h1", subject.name),
      subjectPills([subject]),
      CONTRACTS.has(id) && link("Open in the catalog", "catalog", id),
    ),
    subject.cause && h("p.note.red", `It could not be looked at: ${subject.cause}.`),
    section(counted(changes.length, "change"), changes, () =>
      sheet(`changes ${run.id} ${id}`, ["Today", "Change", "Field", "Detail"], changes, cells),
    ),
    subject.discovered() && [h("h2", "Fields"), comparison(`fields ${run.id} ${id}`, subject)],
  );
}

/** Each expected field beside the discovered one of its name, and then those that were not expected. */
function pairFields(expected, discovered) {
  const exact = new Map(discovered.map((field) => [field.name, field]));
  const anyCase = new Map(discovered.map((field) => [field.name.toLowerCase(), field]));
  const pairs = expected.map((field) => [
    field,
    exact.get(field.name) ?? anyCase.get(field.name.toLowerCase()),
  ]);
  const paired = new Set(pairs.map(([, field]) => field));
  return [...pairs, ...discovered.filter((field) => !paired.has(field)).map((field) => [undefined, field])];
}

function comparison(key, subject) {
  const verdicts = new Map(subject.changes.map((change) => [change.field?.toLowerCase(), change.verdict]));
  const verdictOf = ([expected, discovered]) => verdicts.get((expected ?? discovered).name.toLowerCase());
  const side = (field) =>
    field ? [field.name, " ", code(field.type), field.primary && h("small", " · key")] : soft("—");
  const pairs = pairFields(subject.expected() ?? [], subject.discovered());
  const cells = (pair) => [...pair.map(side), pill(verdictOf(pair))];
  const rowTone = (pair) => verdictOf(pair) && tone(verdictOf(pair));
  return sheet(key, ["Expected", "Discovered", "Today"], pairs, cells, { tone: rowTone, look: "comparison" });
}
