// The part of the address after "#": a page's name, then what it shows, as in #lineage/sat_customer/email.

export const href = (...parts) => `#${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;

/** The parts of the current address. One that is not validly escaped, such as "100%", is taken as typed. */
export function addressParts() {
  return location.hash.slice(1).split("/").filter(Boolean).map(unescaped);
}

function unescaped(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Thrown by a page when the address names something that the export does not hold. */
export class NotFound extends Error {
  constructor(kind, asked) {
    super(`This export has no ${kind} named “${asked}”.`);
    this.asked = asked;
  }
}

/** Returns `item`, which was looked up by the name `asked`, or throws NotFound. */
export function found(item, kind, asked) {
  if (!item) throw new NotFound(kind, asked);
  return item;
}
