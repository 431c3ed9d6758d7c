// Numbers, moments and names as people read them.

const collator = new Intl.Collator(undefined, { numeric: true });
const momentFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const byName = (a, b) => collator.compare(a.name, b.name);
export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const moment = (iso) => (iso ? momentFormat.format(new Date(iso)) : "");
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** "FULL_SNAPSHOT" is "full snapshot". */
export const inWords = (code) => code.toLowerCase().replaceAll("_", " ");
