// What the reader did on each entry of the browser's history: filters, opened lists and scroll positions.
// Back, Forward and reload return to it. A new entry starts from the one that led to it, so a click in a
// long list leaves the list where it is.

const KEPT_VISITS = 50;
const STORAGE_KEY = `hopcat ${location.pathname}`;
const visits = new Map(storedVisits());
let visit = { settings: {}, scrolled: {} };

function storedVisits() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  } catch {
    return []; // Mail previews and sandboxed frames deny storage. Only a reload then forgets.
  }
}

addEventListener("pagehide", () => {
  leave();
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...visits].slice(-KEPT_VISITS)));
});

export const recall = (key, otherwise) => visit.settings[key] ?? otherwise;

export function remember(key, value) {
  visit.settings[key] = value;
}

/** An element's place is kept if it has `data-scroll`, which names what it shows. */
export const scrollers = () => [...document.querySelectorAll("[data-scroll]")];

/** Notes where the page that is on screen has been scrolled to. */
export function leave() {
  const places = scrollers().map((element) => [
    element.dataset.scroll,
    [element.scrollLeft, element.scrollTop],
  ]);
  visit.scrolled = Object.fromEntries(places);
}

/** Turns to the current entry of the history. Returns whether the reader has been there before. */
export function enter() {
  const known = visits.has(history.state);
  if (!known) {
    history.replaceState(`${Date.now()} ${Math.random()}`, "");
    visits.set(history.state, structuredClone(visit));
  }
  visit = visits.get(history.state);
  return known;
}

export function restoreScroll() {
  for (const element of scrollers()) {
    const place = visit.scrolled[element.dataset.scroll];
    if (place) element.scrollTo(...place);
  }
}
