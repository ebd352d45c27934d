// What the reader has chosen to see, which the page's address carries whole. Plain logic: no document, no clock.

/** @typedef {{pair: string, filter: string, onlyTroubled: boolean, column: string, reversed: boolean}} Choices */

const USUAL_COLUMN = "Status";

/** @type {(hash: string) => Choices} */
export function choicesOf(hash) {
  const given = new URLSearchParams(hash.slice(1));
  return {
    pair: given.get("pair") ?? "",
    filter: given.get("filter") ?? "",
    onlyTroubled: given.has("trouble"),
    column: given.get("sort") ?? USUAL_COLUMN,
    reversed: given.has("reversed"),
  };
}

/** The part of the address from its `#`. What is as usual is left out. @param {Choices} choices */
export function hashOf({ pair, filter, onlyTroubled, column, reversed }) {
  const sort = column === USUAL_COLUMN ? "" : column;
  const all = { pair, filter, trouble: onlyTroubled ? "1" : "", sort, reversed: reversed ? "1" : "" };
  return `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value))}`;
}
