// The top of the page: whose it is, the notices, the answer, and the demo's faults.

import { h } from "./dom.js";
import {
  DASH,
  capital,
  clock,
  count,
  duration,
  known,
  percent,
  plural,
  portName,
  quantile,
  seriesName,
  span,
  words,
} from "./format.js";
import { attainment, coverage, greatest, total, troubled } from "./health.js";
import { changed, lastMiss, lately, since } from "./leads.js";
import { icon, linkToPair, note, notice, prose } from "./widgets.js";

/**
 * @import { Series, Snapshot } from "./api.js"
 * @import { Summary, Tone } from "./types.js"
 * @import { Child, View } from "./dom.js"
 * @import { Actions, State } from "./main.js"
 */

/** @type {Record<string, [string, string]>} */
const FABRICS = {
  emulated: ["Emulated NIC.", "Its times are of shared memory on one host, not of a network."],
  "soft-roce": ["Soft-RoCE.", "Its times are of RDMA done in software. Hardware is far quicker."],
};

/** @type {Record<string, string>} */
const FAULTS = {
  none: "Break the emulated link, and watch this page find it.",
  "tail-spike": "A few pings are slow. The median holds, and the tail crosses the deadline.",
  "dead-link": "Nothing gets through. Pings time out, and then the pair goes down.",
  "slow-node": "Every ping is slower, and still in time. Only the baseline shows it.",
  "adaptive-routing": "Pieces land out of order, and atomics wait for the WRITEs before them.",
  congestion: "While large WRITEs load the port, one small request in five waits 2 ms.",
};

/** Whether the figures are arriving. @type {(state: State) => [Tone, string]} */
function feedOf({ snapshot, outage, unauthorized, late, frozen }) {
  if (frozen) return ["idle", "Frozen"];
  if (unauthorized) return ["warn", "Signed out"];
  if (outage) return ["bad", "No answer"];
  if (late) return ["warn", "Waiting"];
  return snapshot ? ["good", "Live"] : ["idle", "Connecting"];
}

/** @type {(state: State, actions: Actions) => Child[]} */
export function masthead(state, { freeze }) {
  const { snapshot, frozen } = state;
  const pulse = h("path", { d: "M4 13h4l2.5-6l3.5 11l2.5-5H20" });
  const [tone, feed] = feedOf(state);
  return [
    h("svg.logo", { viewBox: "0 0 24 24", "aria-hidden": true }, h("rect", { width: 24, height: 24, rx: 6 }), pulse),
    h("h1", {}, h("span.product", {}, "rdmapulse "), snapshot?.node),
    snapshot?.zone && h("span.chip", { key: "zone" }, `zone ${snapshot.zone}`),
    snapshot && h("span.version", { key: "version" }, `v${snapshot.version}`),
    h(`span.feed.${tone}`, { id: "feed" }, feed, snapshot && h("time", {}, `${clock(snapshot.time)} UTC`)),
    h("button", { id: "freeze", type: "button", onclick: freeze }, frozen ? "Go live" : "Freeze"),
  ];
}

/** What the reader must know before believing any figure. @param {Snapshot} snapshot */
export function notices({ ports, pairs, config_last_reload_successful }) {
  const fabrics = [
    ...ports.map((port) => port.environment?.fabric ?? port.device),
    ...pairs.map((pair) => pair.fabric),
  ];
  const failed = ports.filter((port) => port.state === "failed");
  const reload = "The config before it still runs. `rdmapulse check` says what is wrong.";
  return h(
    "div.notices",
    { id: "notices" },
    Object.entries(FABRICS).map(([fabric, text]) => fabrics.includes(fabric) && notice(fabric, "idle", ...text)),
    failed.length > 0 &&
      failed.length < ports.length &&
      notice("ports", "bad", `${failed.map(portName).join(", ")} failed.`, failed[0].problem?.message ?? ""),
    !config_last_reload_successful && notice("reload", "warn", "The last reload failed.", reload),
  );
}

/** @type {(id: string, label: string, value: Child | Child[], more: Child | Child[]) => View} */
const entry = (id, label, value, more) =>
  h("div", { id }, h("dt", {}, label), h("dd.value", {}, value), h("dd.note", {}, more));

/** The figures are of the pairs, or of the loops if there are no pairs. A loop's cycles would outweigh all pings. @param {Snapshot} snapshot */
function totals(snapshot) {
  const { pairs, loops } = snapshot;
  /** @type {[Series[], string]} */
  const [all, unit] = pairs.length > 0 ? [pairs, "pings"] : [loops, "cycles"];
  const sum = total(all.map((it) => it.window));
  const worst = greatest(all, (it) => it.rtt_seconds.p99 ?? 0);
  /** @type {(id: string, label: string, some: Series[], state: string) => Child} */
  const working = (id, label, some, state) =>
    some.length > 0 &&
    entry(id, label, count(some.filter((it) => it.state === state).length), `of ${count(some.length)}`);
  return h(
    "dl.totals",
    {},
    entry("attainment", "Attainment", percent(attainment(sum)), `${unit}, ${lately(snapshot)}`),
    entry("coverage", "Coverage", percent(coverage(sum)), `${unit} judged`),
    entry(
      "p99",
      "Worst p99",
      worst ? quantile(worst.rtt_seconds.p99, worst.rtt_seconds) : DASH,
      worst ? `deadline ${duration(worst.deadline_seconds, true)}` : `too few ${unit}`,
    ),
    working("up", "Pairs up", pairs, "up"),
    working("running", "Loops running", loops, "running"),
  );
}

/** Where, since when and what changed. @type {(snapshot: Snapshot, state: State, actions: Actions) => Child} */
function leads(snapshot, { series }, { show }) {
  const { leads } = snapshot;
  const worst = series.find(({ id }) => id === leads?.worst);
  if (!leads || !worst) return null;
  const link = linkToPair(worst.id, [seriesName(worst)], show);
  const last = entry("since", "Its last miss", ...lastMiss(worst, snapshot));
  const change = entry("changed", "What changed", ...changed(leads, snapshot));
  /** @type {(...entries: View[]) => View} */
  const list = (...entries) => h("dl.leads", { key: "leads" }, entries);
  if (leads.in_trouble === 0) {
    const { p99 } = worst.rtt_seconds;
    const margin =
      known(p99) && `Its p99 is ${quantile(p99, worst.rtt_seconds)} of ${duration(worst.deadline_seconds, true)}.`;
    const nearest = entry(
      "where",
      "Nearest its deadline",
      margin ? link : DASH,
      margin || "Too few round trips for a p99.",
    );
    return list(nearest, last, change);
  }
  const others = leads.in_trouble - 1;
  const rest =
    others > 0 ? `Also ${plural(others, "warning")} elsewhere.` : series.length > 1 && "Nothing else is in trouble.";
  const { missing_since } = worst;
  return list(
    leads.place
      ? entry("where", "Where", leads.place, ["The worst is ", link, "."])
      : entry("where", "Where", link, rest),
    known(missing_since) ? entry("since", "Since when", ...since(missing_since, worst, snapshot)) : last,
    change,
  );
}

/** @typedef {Omit<Summary, "result">} Answer What the top of the page says. */

/** The daemon's verdict, with its reason beside it. @type {(snapshot: Snapshot) => Answer} */
export const verdictOf = ({ verdict }) => ({ ...verdict, title: `${verdict.result.toUpperCase()}: ${verdict.title}` });

/** What stands in for the daemon's verdict while none arrives. @type {(state: State, now: number) => Answer | null} */
export function silence({ outage, unauthorized, late, frozen, snapshot, heard }, now) {
  const age = snapshot ? ` The figures below are from ${clock(snapshot.time)} UTC, ${span(now - heard)} ago.` : "";
  const advice = "On its host, check that rdmapulse runs, and read its log.";
  if (unauthorized) {
    const text = `The daemon answers, but no longer takes this browser's token.${age}`;
    return {
      tone: "warn",
      title: "The token has changed",
      text,
      advice: "Reload the page, and give the new token as the password.",
    };
  }
  if (outage) {
    const text = `${capital(outage)}.${age} ${frozen ? "Press Go live to try again." : "Trying again."}`;
    return { tone: "bad", title: "The daemon is not answering", text, advice };
  }
  return late && !frozen
    ? { tone: "warn", title: "The daemon is slow to answer", text: `Still waiting.${age}`, advice }
    : null;
}

/** It stays in sight wherever the reader has scrolled to. @param {State} state */
export const staleWarning = ({ outage, snapshot }) =>
  outage &&
  snapshot &&
  notice("stale", "bad", "These figures are stale.", `The daemon last gave any at ${clock(snapshot.time)} UTC.`);

/** @type {(answer: Answer, state: State, actions: Actions) => View} */
export function answer({ tone, title, text, advice }, state, actions) {
  const { snapshot, series, outage } = state;
  const current = !outage && series.length > 0 && snapshot;
  return h(
    `section.card.answer.${tone}`,
    { id: "answer", "aria-labelledby": "verdict" },
    h(
      "div.verdict",
      {},
      icon(tone),
      h(
        "div",
        {},
        h("h2", { id: "verdict", "aria-live": "polite" }, title),
        h("p", {}, prose(text)),
        advice && h("p", { id: "advice" }, h("strong", {}, "Next: "), prose(advice)),
      ),
    ),
    current && totals(current),
    current && (!current.paused_until || series.some(troubled)) && leads(current, state, actions),
  );
}

/** @type {(snapshot: Snapshot, state: State, actions: Actions) => Child} */
export function faults({ demo }, { refusal }, { inject }) {
  if (!demo?.faults.length) return null;
  const button = (/** @type {string} */ fault) =>
    h(
      "button",
      { key: fault, type: "button", "aria-pressed": fault === demo.fault, onclick: () => inject(fault) },
      fault === "none" ? "No fault" : capital(words(fault)),
    );
  return h(
    "section.demo",
    { id: "demo", "aria-labelledby": "demo-title" },
    h("h2", { id: "demo-title" }, "Inject a fault"),
    h("div.segments", {}, demo.faults.map(button)),
    refusal ? h("p.refusal", { key: "refusal", role: "alert" }, `That failed: ${refusal}`) : note(FAULTS[demo.fault]),
  );
}
