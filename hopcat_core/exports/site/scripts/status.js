// Shows states, reasons and fixes as hopcat's status gives them. The site works out no state of its own.

import { DATA, NODES, portOf, STATES, TABLES_BY_NAME } from "site/data.js";
import { h } from "site/dom.js";
import { inWords, moment } from "site/text.js";
import { link, nodeLink, section, sheet, soft, some } from "site/widgets.js";

export const tone = (state) => DATA.colours[state] ?? "grey";
export const isTrouble = (state) => ["red", "yellow"].includes(tone(state));
export const stateOf = (id) => STATES.get(id)?.state;
export const pill = (state) => state && h(`span.pill.${tone(state)}`, inWords(state));

/** The state of a contract or table, if it calls for attention. */
export const troubleMark = (id) => isTrouble(stateOf(id)) && pill(stateOf(id));

const fixes = (items = []) =>
  items.map((fix) => h("div.fix", soft(fix.advice), fix.command && h("code", fix.command)));
const tableLink = (name) => (TABLES_BY_NAME.has(name) ? nodeLink(TABLES_BY_NAME.get(name)) : h("span", name));

function subjectLink(problem) {
  const node = NODES.get(problem.node);
  return node
    ? link(problem.subject, "lineage", node.id, portOf(node, problem.column)?.name)
    : h("span", problem.subject);
}

function tableLine(verb, problem, names) {
  const links = some(`${verb} ${problem.subject}`, names, tableLink, 12);
  return names.length > 0 && h(`div.${verb.toLowerCase()}`, soft(verb, " "), links);
}

/** The severities of the findings that are about one column. */
export function findingMarks(id, column) {
  const findings = STATES.get(id)?.problems.filter((problem) => problem.column === column) ?? [];
  return [...new Set(findings.map((problem) => problem.severity))].map((severity) => [" ", pill(severity)]);
}

export function problemSheet(key, problems) {
  const cells = (problem) => [
    pill(problem.severity),
    subjectLink(problem),
    [
      problem.message,
      problem.acknowledgement && h("div.soft", problem.acknowledgement),
      tableLine("Holds", problem, problem.holds),
      problem.reaches.some((name) => !problem.holds.includes(name)) &&
        tableLine("Reaches", problem, problem.reaches),
      fixes(problem.fixes),
    ],
  ];
  return sheet(key, ["Severity", "Where", "What"], problems, cells, { look: "stacks.problems" });
}

/** Why a contract or table is in its state, if that calls for attention, and what to do. */
export function stateNote({ id, name, layer }) {
  const status = STATES.get(id);
  const causes = DATA.problems.filter((problem) => layer !== "source" && problem.holds.includes(name));
  const heldBy = causes.length > 0 && h("div", soft("Held by "), some(`holding ${id}`, causes, subjectLink));
  return (
    isTrouble(status?.state) &&
    h(`div.note.${tone(status.state)}`, status.reason, heldBy, fixes(status.fixes))
  );
}

/** The checks of a contract or table, and what they found. */
export function checks(id) {
  const { checks = [], problems = [] } = STATES.get(id) ?? {};
  const cells = (check) => [
    check.name,
    pill(check.state),
    check.reason,
    check.when && h("time.soft", moment(check.when)),
  ];
  return [
    section("Checks", checks, () => sheet(`checks ${id}`, ["Check", "State", "Why", "As of"], checks, cells)),
    section("Findings", problems, () => problemSheet(`findings ${id}`, problems)),
  ];
}
