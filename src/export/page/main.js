// The page's state, the polling that feeds it, and what the reader can do to it.

import { getCurves, getDoctor, getSnapshot, inject } from "./api.js";
import { detail } from "./detail.js";
import { h, patch } from "./dom.js";
import { Recent, spotlight, troubled } from "./health.js";
import { doctor, ports } from "./host.js";
import { events, slowest } from "./log.js";
import { pairs } from "./pairs.js";
import { answer, faults, masthead, notices, silence } from "./summary.js";
import { verdict } from "./verdict.js";
import { SHAPES, pairLink } from "./widgets.js";

/**
 * @import { Check, Curves, Snapshot } from "./api.js"
 * @import { Row, Tone } from "./health.js"
 * @import { Arrangement } from "./pairs.js"
 * @typedef {typeof state} State
 * @typedef {typeof actions} Actions
 */

/** Seconds between polls. A snapshot of many pairs costs the daemon as much as a scrape. */
const PERIOD = { few: 1, many: 3, hidden: 60, doctor: 300 };
const MANY_PAIRS = 32;

const state = {
  snapshot: /** @type {Snapshot | null} */ (null),
  rows: /** @type {Row[]} */ ([]),
  curves: /** @type {Map<string, Curves>} */ (new Map()),
  doctor: /** @type {{checks?: Check[], failure?: string}} */ ({}),
  /** When the daemon last answered, by this browser's clock. */
  heard: 0,
  /** Why the last poll failed, if it did. */
  outage: "",
  /** Why the last fault could not be injected, if it could not. */
  refusal: "",
  frozen: false,
  selected: "",
  arrangement: /** @type {Arrangement} */ ({ filter: "", onlyTroubled: false, column: "Status", reversed: false }),
  cursor: /** @type {{chart: string, x: number} | null} */ (null),
  widths: /** @type {Map<string, number>} */ (new Map()),
};

const recent = new Recent();
const now = () => Date.now() / 1000;
const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const reason = (/** @type {unknown} */ error) => (error instanceof Error ? error.message : String(error));

/** The pair that the reader chose, if any. */
const chosen = () => new URLSearchParams(location.hash.slice(1)).get("pair");

/** Until the reader chooses, the selection moves only for a pair that is in worse trouble. @param {Row[]} rows */
function selection(rows) {
  const current = rows.find(({ pair }) => pair.id === state.selected);
  const worst = spotlight(rows);
  const stay = current && !(worst && troubled(worst) && worst.rank < current.rank);
  return chosen() ?? (stay ? current : worst)?.pair.id ?? "";
}

/** @param {Tone} tone */
function favicon(tone) {
  const [outline, mark] = SHAPES[tone];
  const colour = { good: "green", warn: "darkorange", bad: "crimson", idle: "gray" }[tone];
  const paths = `<path d="${outline}" fill="${colour}"/><path d="${mark}" fill="none" stroke="white" stroke-width="2" stroke-linecap="round"/>`;
  return `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${paths}</svg>`)}`;
}

function draw() {
  const { snapshot, rows, outage } = state;
  patch(element("masthead"), masthead(state, actions));
  const said = silence(state, now()) ?? (snapshot && verdict(snapshot, rows));
  if (!said) return;
  document.title = `${said.title} · ${snapshot?.node ?? "rdmapulse"}`;
  if (element("icon").getAttribute("href") !== favicon(said.tone))
    element("icon").setAttribute("href", favicon(said.tone));
  element("main").classList.toggle("stale", Boolean(outage));
  patch(element("main"), [
    snapshot && notices(snapshot),
    answer(said, state, actions),
    ...(snapshot
      ? [
          faults(snapshot, state, actions),
          ...(rows.length > 0 ? [pairs(snapshot, state, actions), detail(snapshot, state, actions)] : []),
          h("div.halves", { key: "log" }, rows.length > 0 && slowest(snapshot, actions), events(snapshot)),
          h("div.halves", { key: "host" }, ports(snapshot), doctor(state)),
        ]
      : []),
  ]);
}

function render() {
  draw();
  // Charts are drawn pixel for pixel, so that their text is the same size on any screen.
  const resized = [...document.querySelectorAll(".chart")].filter((it) => it.clientWidth !== state.widths.get(it.id));
  for (const chart of resized) state.widths.set(chart.id, chart.clientWidth);
  if (resized.length > 0) draw();
}

/**
 * The curves of those of `ids` that can be had. A pair may have gone since the snapshot.
 * @type {(rows: Row[], ids: (string | undefined)[]) => Promise<Map<string, Curves>>}
 */
async function fetchCurves(rows, ids) {
  const present = rows.map(({ pair }) => pair.id).filter((id) => ids.includes(id));
  const wanted = present.map(async (id) => /** @type {const} */ ([id, await getCurves(id)]));
  return new Map((await Promise.allSettled(wanted)).flatMap((it) => (it.status === "fulfilled" ? [it.value] : [])));
}

async function refresh() {
  const snapshot = await getSnapshot();
  recent.observe(snapshot);
  const rows = recent.rank(snapshot);
  const wanted = [selection(rows), spotlight(rows)?.pair.id];
  const curves = await fetchCurves(rows, wanted);
  for (const [id, its] of curves) recent.learn(id, its);
  if (state.frozen) return;
  // The reader may have chosen another pair while these were on their way.
  const held = !wanted.includes(state.selected) && state.curves.get(state.selected);
  if (held) curves.set(state.selected, held);
  Object.assign(state, { snapshot, curves, rows: recent.rank(snapshot), heard: now(), outage: "" });
  // What the curves taught may have changed the order.
  await follow();
}

let examined = -Infinity;

async function examine() {
  if (now() - examined < (state.doctor.failure ? PERIOD.hidden : PERIOD.doctor)) return;
  examined = now();
  state.doctor = await getDoctor().catch((error) => ({ failure: reason(error) }));
  render();
}

let timer = 0;
let polling = false;

async function poll() {
  clearTimeout(timer);
  if (polling || state.frozen) return;
  polling = true;
  await refresh().catch((error) => (state.outage = reason(error)));
  polling = false;
  const period = document.hidden ? PERIOD.hidden : state.rows.length > MANY_PAIRS ? PERIOD.many : PERIOD.few;
  timer = window.setTimeout(poll, period * 1000);
  if (!state.outage && !document.hidden) void examine();
  render();
}

async function follow() {
  state.selected = selection(state.rows);
  render();
  const lacking = [state.selected, spotlight(state.rows)?.pair.id].filter((id) => id && !state.curves.has(id));
  if (lacking.length === 0) return;
  for (const [id, curves] of await fetchCurves(state.rows, lacking)) state.curves.set(id, curves);
  render();
}

const actions = {
  /** @param {string} id */
  select(id) {
    history.replaceState(null, "", location.pathname + location.search + pairLink(id));
    void follow();
  },
  /** Selects a pair, and goes to it. @param {string} id */
  show(id) {
    actions.select(id);
    element("pair-title").focus({ preventScroll: true });
    element("pair").scrollIntoView();
  },
  /** @param {Partial<Arrangement>} change */
  rearrange(change) {
    Object.assign(state.arrangement, change);
    render();
    document.querySelector("#pairs .scroller")?.scrollTo({ top: 0 });
  },
  /** @param {{chart: string, x: number} | null} cursor */
  point(cursor) {
    state.cursor = cursor;
    // This card alone, so that the cursor keeps up at 256 pairs; and later, as a blur can come in the midst of a patch.
    requestAnimationFrame(() => {
      const card = document.getElementById("pair");
      if (card && state.snapshot) patch(card, detail(state.snapshot, state, actions).children);
    });
  },
  freeze() {
    state.frozen = !state.frozen;
    render();
    void poll();
  },
  /** @param {string} fault */
  async inject(fault) {
    state.refusal = await inject(fault).then(() => "", reason);
    state.frozen = false;
    await poll();
  },
};

addEventListener("hashchange", follow);
addEventListener("resize", render);
document.addEventListener("visibilitychange", () => document.hidden || poll());
render();
void poll();
