// Matching and ranking. Case, accents and the separators between words do not count, so "cafe menu" finds
// "Café_Menu". A searchable item has a `name`; a column also has its table's name as `owner`; and `about` is
// further text, such as a description.

import { byName } from "site/text.js";

/** Letters that Unicode does not take apart into a plain letter and an accent. */
const PLAIN_LETTERS = { ß: "ss", ø: "o", ł: "l", đ: "d", æ: "ae", œ: "oe", ı: "i", ς: "σ" };
const ODD_LETTERS = new RegExp(`[${Object.keys(PLAIN_LETTERS).join("")}]`, "g");

function plain(text) {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{Mn}/gu, "")
    .replace(ODD_LETTERS, (letter) => PLAIN_LETTERS[letter])
    .replace(/[\s_.-]+/g, " ")
    .trim();
}

/** A test of whether some texts together hold every word of `query`. */
export function matcher(query) {
  const words = plain(query).split(" ");
  return (...texts) => {
    const text = plain(texts.join(" "));
    return words.every((word) => text.includes(word));
  };
}

/** How well an item matches: 0 is best, and undefined is not at all. */
function grade(item, query, phrase, words) {
  const { name, full, about } = (item.plain ??= {
    name: plain(item.name),
    full: plain(`${item.owner ?? ""} ${item.name}`),
    about: plain(item.about ?? ""),
  });
  if (!words.every((word) => full.includes(word) || about.includes(word))) return undefined;
  const isColumn = item.owner !== undefined;
  if (query === (isColumn ? `${item.owner}.${item.name}` : item.name)) return 0;
  if (phrase === full) return isColumn ? 2 : 1;
  if (phrase === name) return 3;
  if (words.every((word) => ` ${name}`.includes(` ${word}`))) return isColumn ? 6 : 4;
  if (words.every((word) => name.includes(word))) return isColumn ? 7 : 5;
  // A column is not a match merely because its table's name is one.
  if (words.some((word) => name.includes(word))) return 8;
  return words.some((word) => about.includes(word)) ? 9 : undefined;
}

/**
 * The items that match, best first: the exact name, then tables, then columns, then descriptions.
 * Among equals the shortest name wins, and then the order given.
 */
export function search(items, query) {
  const phrase = plain(query);
  const words = phrase.split(" ");
  return items
    .map((item) => ({ item, grade: grade(item, query, phrase, words) }))
    .filter((match) => match.grade !== undefined)
    .sort((a, b) => a.grade - b.grade || a.item.name.length - b.item.name.length || byName(a.item, b.item))
    .map((match) => match.item);
}

/** How many of their words two names share, from 0 to 1. */
export function likeness(name, other) {
  const [ours, theirs] = [name, other].map((text) => new Set(plain(text).split(" ")));
  const shared = [...ours].filter((word) => theirs.has(word)).length;
  return shared / (ours.size + theirs.size - shared);
}
