// The exported harvests, newest first, each with its subjects by record key.

import { DATA } from "site/data.js";
import { h } from "site/dom.js";
import { pill } from "site/status.js";

const fieldsOf = (number) => DATA.layouts[number]?.map(([name, type, primary]) => ({ name, type, primary }));

/** The export holds each distinct look at a source once, and a run lists their numbers. */
const LOOKS = DATA.looks.map((look) => ({
  ...look,
  expected: () => fieldsOf(look.expected),
  discovered: () => fieldsOf(look.discovered),
}));

export const RUNS = DATA.runs.map((run) => ({
  ...run,
  subjects: new Map(run.looks.map((number) => [LOOKS[number].id, LOOKS[number]])),
}));

export const isInSync = (subject) => subject.outcome === "OK" && subject.changes.length === 0;

/** What some subjects' changes amount to today, and which looks failed, each word once. */
export function subjectPills(subjects) {
  const words = (subject) =>
    subject.outcome === "OK" ? subject.changes.map((change) => change.verdict) : [subject.outcome];
  if (subjects.every(isInSync)) return h("span.pill.green", "in sync");
  return h("span.pills", [...new Set(subjects.flatMap(words))].map(pill));
}
