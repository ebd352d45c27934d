// The daemon's findings on pairs and loops, put in order. Plain logic: no document, no clock.

import { HEALTH } from "./states.js";

/**
 * @import { Loop, Pair, Series, Snapshot } from "./api.js"
 * @import { Slo } from "./types.js"
 */

/** @type {(series: Series) => series is Loop} */
export const isLoop = (series) => "cycles" in series;

/** @type {(series: Series) => series is Pair} */
export const isPair = (series) => !isLoop(series);

/** Less is worse. @param {Series} series */
export const rank = ({ health }) => Object.keys(HEALTH).indexOf(health);

/** NaN if no ping was judged. @param {Slo} window */
export const attainment = ({ met, missed }) => met / (met + missed);

/** NaN if no ping was scheduled. @param {Slo} window */
export const coverage = ({ met, missed, unjudged }) => (met + missed) / (met + missed + unjudged);

/** @param {Slo[]} windows */
export function total(windows) {
  const sum = (/** @type {keyof Slo} */ key) => windows.reduce((sum, window) => sum + window[key], 0);
  return { met: sum("met"), missed: sum("missed"), unjudged: sum("unjudged") };
}

/** @param {Series} series */
export const troubled = ({ health }) => ["bad", "warn"].includes(HEALTH[health].tone);

/** The one with the greatest `figure`, if any has one. @type {(all: Series[], figure: (it: Series) => number) => Series | undefined} */
export const greatest = (all, figure) =>
  all
    .filter((it) => figure(it) > 0)
    .sort((a, b) => figure(b) - figure(a))
    .at(0);

export const byText = new Intl.Collator("en", { numeric: true }).compare;

/** @param {Series} series */
const missShare = ({ window }) => 1 - attainment(window) || 0;

/** @param {Series} it */
const place = (it) => (isLoop(it) ? ` ${it.name}` : [it.peer, it.device, it.port, it.probe].join(" "));

/**
 * Every loop and pair, worst first. Equals go by name and not by latency, so that they hold still.
 * @type {(snapshot: Snapshot) => Series[]}
 */
export const worstFirst = ({ loops, pairs }) =>
  [...loops, ...pairs].sort((a, b) => rank(a) - rank(b) || missShare(b) - missShare(a) || byText(place(a), place(b)));
