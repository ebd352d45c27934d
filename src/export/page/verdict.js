// The answer at the top of the page, in words. Plain logic: no document, no clock.

import { DASH, clock, count, pairName, plural, portName, span, words } from "./format.js";
import { HEALTH, coverage, episode, total } from "./health.js";

/**
 * @import { Pair, Point, Snapshot, Suspect } from "./api.js"
 * @import { Health, Row, Tone } from "./health.js"
 * @typedef {{tone: Tone, title: string, text: string}} Verdict
 */

/** @param {Snapshot} snapshot */
export const lately = (snapshot) => `last ${span(snapshot.window_seconds)}`;

/** What is said before any pair is, if anything. @type {(snapshot: Snapshot) => Verdict | undefined} */
function ofNode({ paused_until, ports, pairs, time }) {
  if (paused_until) {
    const until = clock(Date.parse(paused_until) / 1000, time);
    const text = `Nothing is measured until ${until}, and no ping counts as missed. \`rdmapulse resume\` ends it now.`;
    return { tone: "idle", title: "This node is paused", text };
  }
  if (ports.every((port) => port.state === "failed")) {
    const problem = ports[0]?.problem ? `${portName(ports[0])}: ${ports[0].problem.message}. ` : "";
    return { tone: "bad", title: "No RDMA port works", text: `${problem}Doctor's findings are below.` };
  }
  if (pairs.length > 0) return undefined;
  if (ports.some((port) => port.state === "starting")) {
    return { tone: "idle", title: "Starting", text: "Each port is testing its engines." };
  }
  const text = "It answers other nodes. To measure from here, set `peers.static`, `peers.file` or `peers.dns`.";
  return { tone: "idle", title: "This node has no peers", text };
}

/** @type {(snapshot: Snapshot, rows: Row[]) => Verdict} `rows` are worst first. */
export function verdict(snapshot, rows) {
  const early = ofNode(snapshot);
  if (early) return early;
  const having = (/** @type {Health} */ health) => rows.filter((row) => row.health === health).length;
  // A pair that is not measured takes nothing from those that are on time.
  const worst = HEALTH[rows[0].health].tone === "idle" && having("ok") > 0 ? "ok" : rows[0].health;
  const some = rows.length === 1 ? "the one pair" : `${count(having(worst))} of ${plural(rows.length, "pair")}`;
  const sum = total(rows.map((row) => row.pair.window));
  const judged = plural(sum.met + sum.missed, "judged ping");
  const tally = sum.missed
    ? `${count(sum.missed)} of ${judged} missed in the ${lately(snapshot)}.`
    : `No miss in ${judged} in the ${lately(snapshot)}.`;
  const unjudged = "Pings go unjudged while a CPU or GPU is busy, or a node is paused.";
  const on = rows.length === 1 ? "" : ` on ${some}`;
  const isDown = rows.length === 1 ? "The pair is down" : `${some} ${having("down") === 1 ? "is" : "are"} down`;
  const error = rows[0].pair.last_error?.message;
  /** @type {Record<Health, [string, string]>} */
  const said = {
    down: [isDown, error ? `${rows[0].pair.peer}: ${error}.` : tally],
    missing: [`Missing deadlines${on}`, tally],
    regressed: [`Slower than the baseline${on}`, tally],
    misses: [`Some deadlines missed${on}`, `${tally} The probe has no objective to hold that to.`],
    recovering: [`Recovering${on}`, `The latest pings meet the objective again. ${tally}`],
    uncovered: [`Too few pings judged${on}`, `${coverage(sum) > 0 ? tally : ""} ${unjudged}`],
    unsupported: ["No probe can run", error ? `${error}.` : "A NIC lacks what they need."],
    starting: ["Starting", "Waiting for the first pings."],
    paused: ["Every pair is paused", "A peer or a GPU is paused or restarting. No ping counts as missed."],
    ok: ["Meeting deadlines", sum.missed ? `${tally} Every pair that is up is within its objective.` : tally],
  };
  const { tone } = HEALTH[worst];
  const mixed = tone === "idle" && worst !== "starting" && having(worst) < rows.length;
  return { tone, title: mixed ? "No pair is being measured" : said[worst][0], text: said[worst][1].trim() };
}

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
  if (traits.some(Boolean)) return `${number}, all ${traits.filter(Boolean).join(", ")}`;
  const peers = new Set(some.map((pair) => pair.peer)).size;
  if (peers === 1) return `${number} to ${some[0].peer}`;
  return some.length === all.length ? "Every pair: suspect this node or its switch" : `${number} to ${peers} peers`;
}

/** @typedef {(timeline: Point[] | undefined, snapshot: Snapshot) => [string, string]} Dating A few words, then more. */

/** @type {Dating} */
export function lastMiss(timeline, snapshot) {
  if (!timeline?.some(({ met, missed }) => met + missed > 0)) return [DASH, "No judged ping to go by."];
  const last = timeline.findLast((point) => point.missed > 0)?.time;
  if (last === undefined) return ["No miss", `None in the ${lately(snapshot)}.`];
  return [clock(last, snapshot.time), `${span(snapshot.time - last)} ago.`];
}

/** When a pair's misses began. @type {Dating} */
export function since(timeline = [], snapshot) {
  const { time: now, window_seconds } = snapshot;
  const found = episode(timeline);
  if (!found) return lastMiss(timeline, snapshot);
  const older = found.open && now - found.from > 0.8 * window_seconds;
  const start = `${clock(found.from, now)}${older ? " or earlier" : ""}`;
  return [
    start,
    `Misses began ${older ? "over " : ""}${span(now - found.from)} ago. The last was at ${clock(found.to, now)}.`,
  ];
}

/** @param {Suspect} suspect */
export const suspectText = (suspect) => `${words(suspect.field)}: ${suspect.old || "none"} → ${suspect.new || "none"}`;

/**
 * What differs from the baseline of `pairs`, or else the last change that the node saw: a few words, then more.
 * @type {(pairs: Pair[], snapshot: Snapshot) => [string, string]}
 */
export function changed(pairs, { events, time }) {
  const suspected = pairs.filter((pair) => pair.baseline?.suspects.length);
  const suspects = [...new Set(suspected.flatMap((pair) => pair.baseline?.suspects.map(suspectText) ?? []))];
  if (suspects.length > 0) {
    const more = suspects.length > 2 ? `, and ${suspects.length - 2} more` : "";
    const where = suspected.length === 1 ? pairName(suspected[0]) : plural(suspected.length, "pair");
    return [suspects.slice(0, 2).join("; ") + more, `Against the baseline of ${where}`];
  }
  const event = events.find(({ kind }) => kind === "change");
  if (event) return [event.message, `${event.subject}, at ${clock(event.time, time)}, ${span(time - event.time)} ago`];
  return ["Nothing seen", "This node sees its own host and its peers, but not the switches."];
}
