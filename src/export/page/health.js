// The daemon's findings on pairs and loops, put in order. Plain logic: no document, no clock.

/** @import { Loop, Pair, Point, Series, Snapshot, Tally } from "./api.js" */

/** @typedef {"bad" | "warn" | "good" | "idle"} Tone */

/** How to show each state that the daemon can find a pair or a loop in, worst first. */
export const HEALTH = /** @type {const} */ ({
  down: { tone: "bad", label: "Down" },
  damaged: { tone: "bad", label: "Damaged" },
  stopped: { tone: "bad", label: "Stopped" },
  missing: { tone: "bad", label: "Missing SLO" },
  runs: { tone: "bad", label: "Misses in a row" },
  regressed: { tone: "warn", label: "Regressed" },
  unproven: { tone: "warn", label: "Baseline in doubt" },
  misses: { tone: "warn", label: "Some missed" },
  away: { tone: "warn", label: "Peer stopped" },
  recovering: { tone: "warn", label: "Recovering" },
  uncovered: { tone: "warn", label: "Low coverage" },
  unsupported: { tone: "idle", label: "Unsupported" },
  starting: { tone: "idle", label: "Starting" },
  paused: { tone: "idle", label: "Paused" },
  ok: { tone: "good", label: "On time" },
});

/** @typedef {keyof typeof HEALTH} Health */

/** @type {(series: Series) => series is Loop} */
export const isLoop = (series) => "cycles" in series;

/** @type {(series: Series) => series is Pair} */
export const isPair = (series) => !isLoop(series);

/** Less is worse. @param {Series} series */
export const rank = ({ health }) => Object.keys(HEALTH).indexOf(health);

/** NaN if no ping was judged. @param {Tally} tally */
export const attainment = ({ met, missed }) => met / (met + missed);

/** NaN if no ping was scheduled. @param {Tally} tally */
export const coverage = ({ met, missed, unjudged = 0 }) => (met + missed) / (met + missed + unjudged);

/** @param {Tally[]} tallies */
export function total(tallies) {
  const sum = (/** @type {keyof Tally} */ key) => tallies.reduce((sum, tally) => sum + (tally[key] ?? 0), 0);
  return { met: sum("met"), missed: sum("missed"), unjudged: sum("unjudged") };
}

/** @param {Series} series */
export const troubled = ({ health }) => ["bad", "warn"].includes(HEALTH[health].tone);

/**
 * What the top of the page speaks of: the worst in trouble, else the one whose p99 is nearest its deadline.
 * @type {(all: Series[]) => Series | undefined} `all` are worst first.
 */
export const spotlight = (all) =>
  all.find(troubled) ?? greatest(all, (it) => (it.rtt_seconds?.p99 ?? 0) / it.deadline_seconds) ?? all.at(0);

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

/**
 * The latest stretch of misses: its first and last point, and whether it may have begun before the timeline.
 * It starts where the miss rate from there on stands out most, so a stray miss before a fault is not its start.
 * @param {Point[]} timeline
 */
export function episode(timeline) {
  const end = timeline.findLastIndex((point) => point.missed > 0);
  if (end < 0) return null;
  const points = timeline.slice(0, end + 1);
  const rate = (/** @type {Tally[]} */ part) => 1 - attainment(total(part));
  /** The log-likelihood of a part, at its own miss rate. @param {Tally[]} part */
  const fit = (part) => {
    const { met, missed } = total(part);
    return [met, missed].reduce((sum, n) => sum + (n && n * Math.log(n / (met + missed))), 0);
  };
  let start = points.findIndex((point) => point.missed > 0);
  // A later start must explain the points far better than one steady rate does.
  let best = fit(points.slice(start)) + 10;
  for (let from = start, at = start + 1; at <= end; at++) {
    const [before, after] = [points.slice(from, at), points.slice(at)];
    const score = fit(before) + fit(after);
    if (points[at].missed > 0 && rate(after) > 3 * rate(before) && score > best) [start, best] = [at, score];
  }
  return { from: points[start].time, to: points[end].time, open: start === 0 };
}
