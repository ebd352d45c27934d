// The leads under the verdict: where, since when, and what changed. Plain logic: no document, no clock.

import { DASH, clock, plural, portName, seriesName, span, words } from "./format.js";
import { episode, isLoop, isPair } from "./health.js";

/** @import { NodeEvent, Pair, Point, Series, Snapshot, Suspect } from "./api.js" */

/** The most peers that are named. */
const NAMED = 3;

/** Changes within this many seconds are told as one. */
const TOGETHER = 3;

/** @param {Snapshot} snapshot */
export const lately = (snapshot) => `last ${span(snapshot.window_seconds)}`;

/**
 * Several pairs, by what they have in common that not all of this node's have.
 * @type {(some: Pair[], all: Pair[]) => string}
 */
export function common(some, all) {
  /** @type {(trait: (pair: Pair) => string) => string} */
  const shared = (trait) => {
    const has = (/** @type {Pair} */ pair) => trait(pair) === trait(some[0]);
    return some.every(has) && !all.every(has) ? trait(some[0]) : "";
  };
  const [peer, zone] = [shared((pair) => pair.peer), shared((pair) => pair.peer_zone)];
  const [port, probe] = [shared(portName), shared((pair) => pair.probe)];
  const traits = [
    port && `from ${port}`,
    peer ? `to ${peer}` : zone && `to zone ${zone}`,
    probe && `on probe ${probe}`,
  ];
  const number = plural(some.length, "pair");
  if (traits.some(Boolean)) return `${number}${some.length > 1 ? ", all" : ""} ${traits.filter(Boolean).join(", ")}`;
  const peers = [...new Set(some.map((pair) => pair.peer))];
  return `${number} to ${peers.length > NAMED ? `${peers.length} peers` : peers.join(", ")}`;
}

/** Several loops and pairs. @type {(some: Series[], all: Pair[]) => string} */
export function where(some, all) {
  const [loops, pairs] = [some.filter(isLoop), some.filter(isPair)];
  return [pairs.length > 0 && common(pairs, all), loops.length > 0 && plural(loops.length, "loop")]
    .filter(Boolean)
    .join(", and ");
}

/** @typedef {(timeline: Point[] | undefined, snapshot: Snapshot) => [string, string]} Dating A few words, then more. */

/** @type {Dating} */
export function lastMiss(timeline, snapshot) {
  if (!timeline?.some(({ met, missed }) => met + missed > 0)) return [DASH, "No judged round trip to go by."];
  const last = timeline.findLast((point) => point.missed > 0)?.time;
  if (last === undefined) return ["No miss", `None in the ${lately(snapshot)}.`];
  return [clock(last, snapshot.time), `${span(snapshot.time - last)} ago.`];
}

/** When the misses began. @type {Dating} */
export function since(timeline = [], snapshot) {
  const { time: now, window_seconds } = snapshot;
  const found = episode(timeline);
  if (!found) return lastMiss(timeline, snapshot);
  const older = found.open && now - found.from > 0.8 * window_seconds;
  const start = older ? `${clock(found.from, now)} or earlier` : `About ${clock(found.from, now)}`;
  return [
    start,
    `Misses began ${older ? "over " : ""}${span(now - found.from)} ago. The last was at ${clock(found.to, now)}.`,
  ];
}

/** @param {Suspect} suspect */
export const suspectText = (suspect) => `${words(suspect.field)}: ${suspect.old || "none"} → ${suspect.new || "none"}`;

/**
 * The changes that can bear on any of `some`, newest first: all but those of other ports, peers and loops.
 * @type {(some: Series[], snapshot: Snapshot) => NodeEvent[]}
 */
export function changesOf(some, { events, ports }) {
  const subjects = some.flatMap((pair) => {
    if (isLoop(pair)) return [`loop ${pair.name}`];
    const toPeer = `${portName(pair)} > ${pair.peer}`;
    return [portName(pair), toPeer, `${toPeer} ${pair.probe}`];
  });
  const isOwned = (/** @type {string} */ subject) =>
    subject.startsWith("loop ") || ports.some((port) => subject.startsWith(portName(port)));
  return events.filter(({ kind, subject }) => kind === "change" && (subjects.includes(subject) || !isOwned(subject)));
}

/**
 * What differs from the baseline of `some`, or else the last change that bears on them: a few words, then more.
 * @type {(some: Series[], snapshot: Snapshot) => [string, string]}
 */
export function changed(some, snapshot) {
  // The suspects of a pair that is not up are from before it went down.
  const suspected = some.filter((pair) => ["up", "running"].includes(pair.state) && pair.baseline?.suspects.length);
  const suspects = [...new Set(suspected.flatMap((pair) => pair.baseline?.suspects.map(suspectText) ?? []))];
  const more = (/** @type {unknown[]} */ all) =>
    all.length > 1 ? `, with ${plural(all.length - 1, "other change")}` : "";
  if (suspects.length > 0) {
    const whose = suspected.length === 1 ? seriesName(suspected[0]) : where(suspected, []);
    return [suspects[0], `Since the baseline of ${whose}${more(suspects)}.`];
  }
  const changes = changesOf(some, snapshot);
  // Of changes that came together, the first is likeliest to be the cause.
  const together = changes.filter(({ time }) => changes[0].time - time < TOGETHER);
  const first = together.at(-1);
  if (!first) return ["Nothing seen", "This node sees its own host and its peers, but not the switches."];
  const when = `${clock(first.time, snapshot.time)}, ${span(snapshot.time - first.time)} ago`;
  return [first.message, `On ${first.subject} at ${when}${more(together)}.`];
}
