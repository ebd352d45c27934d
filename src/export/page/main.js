// The page's state, the polling that feeds it, and what the reader can do to it.

import { Unauthorized, getCurves, getDoctor, getSnapshot, inject } from "./api.js";
import { asOf } from "./charts.js";
import { detail } from "./detail.js";
import { h, patch } from "./dom.js";
import { printable } from "./format.js";
import { rank, troubled, worstFirst } from "./health.js";
import { doctor, ports } from "./host.js";
import { events, slowest } from "./log.js";
import { loops } from "./loops.js";
import { pairs } from "./pairs.js";
import { answer, faults, masthead, notices, silence, staleWarning, verdictOf } from "./summary.js";
import { choicesOf, hashOf } from "./view.js";
import { SHAPES } from "./widgets.js";

/**
 * @import { Series, Snapshot } from "./api.js"
 * @import { Check, Details, Tone } from "./types.js"
 * @import { Choices } from "./view.js"
 * @typedef {typeof state} State
 * @typedef {typeof actions} Actions
 */

/** Seconds between polls. A snapshot of many pairs costs the daemon as much as a scrape. */
const PERIOD = { few: 1, many: 3, hidden: 60, doctor: 300 };
const MANY_PAIRS = 32;
/** After this many seconds with no answer to a poll, the page is no longer live. */
const LATE = 2;
/** A card is in sight if this many pixels of it are. */
const LEAST_IN_SIGHT = 120;

const state = {
  snapshot: /** @type {Snapshot | null} */ (null),
  /** Its loops and pairs, worst first. */
  series: /** @type {Series[]} */ ([]),
  curves: /** @type {Map<string, Details>} */ (new Map()),
  doctor: /** @type {{checks?: Check[], failure?: string}} */ ({}),
  /** When the daemon last answered, by this browser's clock. */
  heard: 0,
  /** Why the last poll failed, if it did. */
  outage: "",
  /** Whether it failed for its token. */
  unauthorized: false,
  /** Whether the poll under way is overdue. */
  late: false,
  /** Why the last fault could not be injected, if it could not. */
  refusal: "",
  frozen: false,
  selected: "",
  choices: choicesOf(location.hash),
  cursor: /** @type {{chart: string, x: number} | null} */ (null),
  widths: /** @type {Map<string, number>} */ (new Map()),
};

const now = () => Date.now() / 1000;
const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const reason = (/** @type {unknown} */ error) => (error instanceof Error ? error.message : String(error));

/** Until the reader chooses, the selection moves only for one that is in worse trouble. @type {(series: Series[], snapshot: Snapshot | null) => string} */
function selection(series, snapshot) {
  const current = series.find(({ id }) => id === state.selected);
  const worst = series.find(({ id }) => id === snapshot?.leads?.worst);
  const stay = current && !(worst && troubled(worst) && rank(worst) < rank(current));
  return state.choices.pair || ((stay ? current : worst)?.id ?? "");
}

/** @param {Tone} tone */
function favicon(tone) {
  const [outline, mark] = SHAPES[tone];
  const colour = { good: "green", warn: "darkorange", bad: "crimson", idle: "gray" }[tone];
  const paths = `<path d="${outline}" fill="${colour}"/><path d="${mark}" fill="none" stroke="white" stroke-width="2" stroke-linecap="round"/>`;
  return `data:image/svg+xml,${encodeURIComponent(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">${paths}</svg>`)}`;
}

function draw() {
  const { snapshot, series, outage } = state;
  patch(element("masthead"), masthead(state, actions));
  patch(element("stale"), [staleWarning(state)]);
  const said = silence(state, now()) ?? (snapshot && verdictOf(snapshot));
  if (!said) return;
  document.title = printable(`${said.title} · ${snapshot?.node ?? "rdmapulse"}`);
  if (element("icon").getAttribute("href") !== favicon(said.tone))
    element("icon").setAttribute("href", favicon(said.tone));
  element("main").classList.toggle("stale", Boolean(outage));
  patch(element("main"), [
    snapshot && notices(snapshot),
    answer(said, state, actions),
    ...(snapshot
      ? [
          faults(snapshot, state, actions),
          loops(snapshot, state, actions),
          snapshot.pairs.length > 0 && pairs(snapshot, state, actions),
          series.length > 0 && detail(snapshot, state, actions),
          h("div.halves", { key: "log" }, snapshot.pairs.length > 0 && slowest(snapshot, actions), events(snapshot)),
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

/** The curves of a pair or a loop, unless it has gone since the snapshot. @type {(id: string) => Promise<Details | null>} */
const fetchCurves = (id) => getCurves(id).catch(() => null);

function goToSelection() {
  document.getElementById("pair-title")?.focus({ preventScroll: true });
  document.getElementById("pair")?.scrollIntoView();
}

async function refresh() {
  const snapshot = await getSnapshot();
  const series = worstFirst(snapshot);
  const wanted = selection(series, snapshot);
  const fetched = series.some(({ id }) => id === wanted) && (await fetchCurves(wanted));
  if (state.frozen) return;
  const curves = new Map(fetched ? [[wanted, fetched]] : []);
  // The reader may have chosen another while these were on their way.
  const held = wanted !== state.selected && state.curves.get(state.selected);
  if (held) curves.set(state.selected, held);
  const isFirst = !state.snapshot;
  Object.assign(state, { snapshot, curves, series, heard: now(), outage: "", unauthorized: false, late: false });
  await follow();
  if (isFirst && state.choices.pair) goToSelection();
}

let examined = -Infinity;

async function examine() {
  if (now() - examined < (state.doctor.failure ? PERIOD.hidden : PERIOD.doctor)) return;
  examined = now();
  state.doctor = await getDoctor().catch((error) => ({ failure: reason(error) }));
  render();
}

let timer = 0;
/** When the poll under way becomes overdue. @type {AbortSignal | null} */
let polling = null;

async function poll() {
  clearTimeout(timer);
  if (polling || state.frozen) return;
  const overdue = (polling = AbortSignal.timeout(LATE * 1000));
  overdue.onabort = () => {
    state.late ||= polling === overdue;
    if (state.late) render();
  };
  await refresh().catch((error) => {
    if (!state.frozen) Object.assign(state, { outage: reason(error), unauthorized: error instanceof Unauthorized });
  });
  [polling, state.late] = [null, false];
  const period = document.hidden ? PERIOD.hidden : state.series.length > MANY_PAIRS ? PERIOD.many : PERIOD.few;
  // Each further try would have the browser ask for a password again.
  if (!state.unauthorized) timer = window.setTimeout(poll, period * 1000);
  if (!state.outage && !document.hidden) void examine();
  render();
}

/** Shows what is selected, and fetches the curves that it lacks. */
async function follow() {
  state.selected = selection(state.series, state.snapshot);
  render();
  const series = state.series.find(({ id }) => id === state.selected);
  const curves = series && !state.curves.has(series.id) && (await fetchCurves(series.id));
  if (!curves) return;
  state.curves.set(series.id, state.frozen && state.snapshot ? asOf(curves, series, state.snapshot) : curves);
  render();
}

/** @type {(change: Partial<Choices>, how: "pushState" | "replaceState") => void} */
function choose(change, how) {
  Object.assign(state.choices, change);
  history[how](null, "", location.pathname + location.search + hashOf(state.choices).replace(/^#$/, ""));
}

const actions = {
  /** Back undoes it. @param {string} id */
  select(id) {
    if (id !== state.choices.pair) choose({ pair: id }, "pushState");
    void follow();
  },
  /** Selects a pair or a loop, and goes to it. @param {string} id */
  show(id) {
    actions.select(id);
    goToSelection();
  },
  /** Selects the row that was tapped. Its card may be far below, where nothing would seem to happen. @param {string} id */
  tap(id) {
    actions.select(id);
    const card = document.getElementById("pair")?.getBoundingClientRect();
    if (card && card.top > innerHeight - LEAST_IN_SIGHT) goToSelection();
  },
  /** @param {Partial<Choices>} change */
  rearrange(change) {
    choose(change, "replaceState");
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

addEventListener("hashchange", () => {
  Object.assign(state, { choices: choicesOf(location.hash), selected: "" });
  void follow();
});
addEventListener("resize", render);
document.addEventListener("visibilitychange", () => document.hidden || poll());
render();
void poll();
