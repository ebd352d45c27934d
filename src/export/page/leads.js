// The daemon's leads in words: since when, and what changed. Plain logic: no document, no clock.

import { DASH, clock, known, plural, span, words } from "./format.js";

/**
 * @import { Series, Snapshot } from "./api.js"
 * @import { Change, Leads } from "./types.js"
 */

/** @typedef {[string, string]} Lead A few words, then more. */

/** @param {Snapshot} snapshot */
export const lately = (snapshot) => `last ${span(snapshot.window_seconds)}`;

/** @type {(series: Series, snapshot: Snapshot) => Lead} */
export function lastMiss({ window, last_miss }, snapshot) {
  if (window.met + window.missed === 0) return [DASH, "No judged round trip to go by."];
  if (!known(last_miss)) return ["No miss", `None in the ${lately(snapshot)}.`];
  return [clock(last_miss, snapshot.time), `${span(snapshot.time - last_miss)} ago.`];
}

/** @type {(began: number, series: Pick<Series, "last_miss">, snapshot: Snapshot) => Lead} */
export function since(began, { last_miss }, { time: now }) {
  const last = known(last_miss) && last_miss >= began ? ` The last miss was at ${clock(last_miss, now)}.` : "";
  return [clock(began, now), `It began ${span(now - began)} ago.${last}`];
}

/** @param {Change} suspect */
export const suspectText = (suspect) => `${words(suspect.field)}: ${suspect.old || "none"} → ${suspect.new || "none"}`;

/** @type {(leads: Leads, snapshot: Snapshot) => Lead} */
export function changed({ change }, { time: now }) {
  if (!change) return ["Nothing seen", "This node sees its own host and its peers, but not the switches."];
  const { what, place, time, others } = change;
  const more = others > 0 ? `, with ${plural(others, "other change")}` : "";
  if (!known(time)) return [what, `Since the baseline of ${place}${more}.`];
  return [what, `On ${place} at ${clock(time, now)}, ${span(now - time)} ago${more}.`];
}
