// The top of the page: whose it is, the notices, the answer, and the demo's faults.

import { h } from "./dom.js";
import {
  DASH,
  capital,
  clock,
  count,
  duration,
  known,
  pairName,
  percent,
  plural,
  portName,
  span,
  words,
} from "./format.js";
import { HEALTH, attainment, coverage, nearest, spotlight, total, troubled } from "./health.js";
import { changed, common, lastMiss, lately, since } from "./verdict.js";
import { icon, linkToPair, note, prose } from "./widgets.js";

/**
 * @import { Snapshot } from "./api.js"
 * @import { Child, View } from "./dom.js"
 * @import { Row, Tone } from "./health.js"
 * @import { Actions, State } from "./main.js"
 * @import { Verdict } from "./verdict.js"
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
  "adaptive-routing": "Pieces land out of order, and atomics wait for the WRITEs before them.",
};

/** @type {(state: State, actions: Actions) => Child[]} */
export function masthead({ snapshot, outage, frozen }, { freeze }) {
  const pulse = h("path", { d: "M4 13h4l2.5-6l3.5 11l2.5-5H20" });
  const feed = outage ? "No answer" : frozen ? "Frozen" : snapshot ? "Live" : "Connecting";
  return [
    h("svg.logo", { viewBox: "0 0 24 24", "aria-hidden": true }, h("rect", { width: 24, height: 24, rx: 6 }), pulse),
    h("h1", {}, h("span.product", {}, "rdmapulse "), snapshot?.node),
    snapshot?.zone && h("span.chip", { key: "zone" }, `zone ${snapshot.zone}`),
    snapshot && h("span.version", { key: "version" }, `v${snapshot.version}`),
    h(
      `span.feed.${outage ? "bad" : feed === "Live" ? "good" : "idle"}`,
      { id: "feed" },
      feed,
      snapshot && h("time", {}, clock(snapshot.time)),
    ),
    h("button", { id: "freeze", type: "button", onclick: freeze }, frozen ? "Go live" : "Freeze"),
  ];
}

/** @type {(key: string, tone: Tone, lead: string, text: string) => View} */
const notice = (key, tone, lead, text) =>
  h(`p.notice.${tone}`, { key }, icon(tone), h("span", {}, h("strong", {}, lead), " ", prose(text)));

/** What the reader must know before believing any figure. @param {Snapshot} snapshot */
export function notices({ ports, pairs, config_last_reload_successful }) {
  const fabrics = [
    ...ports.map((port) => port.environment?.fabric ?? port.device),
    ...pairs.map((pair) => pair.fabric),
  ];
  const failed = ports.filter((port) => port.state === "failed");
  const corrupt = pairs.filter((pair) => pair.errors.corruption > 0);
  const reload = "The config before it still runs. `rdmapulse check` says what is wrong.";
  const damage = "Payloads were not what had been sent. Check PCIe and memory errors at both ends.";
  return h(
    "div.notices",
    { id: "notices" },
    Object.entries(FABRICS).map(([fabric, text]) => fabrics.includes(fabric) && notice(fabric, "idle", ...text)),
    failed.length > 0 &&
      failed.length < ports.length &&
      notice("ports", "bad", `${failed.map(portName).join(", ")} failed.`, failed[0].problem?.message ?? ""),
    corrupt.length > 0 &&
      notice(
        "corrupt",
        "bad",
        `Corruption on ${pairName(corrupt[0])}${corrupt.length > 1 ? " and others" : ""}.`,
        damage,
      ),
    !config_last_reload_successful && notice("reload", "warn", "The last reload failed.", reload),
  );
}

/** @type {(id: string, label: string, value: Child | Child[], more: Child | Child[]) => View} */
const entry = (id, label, value, more) =>
  h("div", { id }, h("dt", {}, label), h("dd.value", {}, value), h("dd.note", {}, more));

/** @type {(snapshot: Snapshot, rows: Row[]) => View} */
function totals(snapshot, rows) {
  const sum = total(snapshot.pairs.map((pair) => pair.window));
  const up = snapshot.pairs.filter((pair) => pair.state === "up").length;
  const worst = nearest(rows)?.pair;
  return h(
    "dl.totals",
    {},
    entry("attainment", "Attainment", percent(attainment(sum)), lately(snapshot)),
    entry("coverage", "Coverage", percent(coverage(sum)), "pings judged"),
    entry(
      "p99",
      "Worst p99",
      duration(worst?.rtt_seconds?.p99),
      worst ? `deadline ${duration(worst.deadline_seconds, true)}` : "too few pings",
    ),
    entry("up", "Pairs up", count(up), `of ${count(rows.length)}`),
  );
}

/** Where, since when and what changed. @type {(snapshot: Snapshot, state: State, actions: Actions) => Child} */
function leads(snapshot, { rows, curves }, { show }) {
  const row = spotlight(rows);
  if (!row) return null;
  const { pair } = row;
  const timeline = curves.get(pair.id)?.timeline;
  const link = linkToPair(pair.id, [`${pairName(pair)}, ${pair.probe}`], show);
  /** @type {(...entries: View[]) => View} */
  const list = (...entries) => h("dl.leads", { key: "leads" }, entries);
  if (!troubled(row)) {
    const p99 = pair.rtt_seconds?.p99;
    const margin = known(p99) && `Its p99 is ${duration(p99)} of ${duration(pair.deadline_seconds, true)}.`;
    return list(
      entry("where", "Nearest its deadline", margin ? link : DASH, margin || "Too few pings for a p99."),
      entry("since", "Its last miss", ...lastMiss(timeline, snapshot)),
      entry("changed", "What changed", ...changed(snapshot.pairs, snapshot)),
    );
  }
  const others = rows.filter(troubled).length - 1;
  const affected = rows.filter((it) => HEALTH[it.health].tone === HEALTH[row.health].tone).map((it) => it.pair);
  return list(
    affected.length > 1
      ? entry("where", "Where", common(affected, snapshot.pairs), ["The worst is ", link, "."])
      : entry(
          "where",
          "Where",
          link,
          others > 0
            ? `Also a warning on ${plural(others, "other pair")}.`
            : rows.length > 1 && "No other pair is in trouble.",
        ),
    entry("since", pair.window.missed > 0 ? "Since when" : "Its last miss", ...since(timeline, snapshot)),
    entry("changed", "What changed", ...changed(affected, snapshot)),
  );
}

/** The verdict while the daemon is silent. @type {(state: State, now: number) => Verdict | null} */
export function silence({ outage, snapshot, heard }, now) {
  if (!outage) return null;
  const age = snapshot ? ` The figures below are from ${clock(snapshot.time)}, ${span(now - heard)} ago.` : "";
  return { tone: "bad", title: "The daemon is not answering", text: `${capital(outage)}.${age} Trying again.` };
}

/** @type {(verdict: Verdict, state: State, actions: Actions) => View} */
export function answer({ tone, title, text }, state, actions) {
  const { snapshot, rows, outage } = state;
  const current = !outage && rows.length > 0 && snapshot;
  return h(
    `section.card.answer.${tone}`,
    { id: "answer", "aria-labelledby": "verdict" },
    h(
      "div.verdict",
      {},
      icon(tone),
      h("div", {}, h("h2", { id: "verdict", "aria-live": "polite" }, title), h("p", {}, prose(text))),
    ),
    current && totals(current, rows),
    current && !current.paused_until && leads(current, state, actions),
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
