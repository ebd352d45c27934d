// Control loops: their table, and what a selected one shows that a pair does not.

import { DASH, capital, clock, count, duration, exactClock, known, plural, slowTime } from "./format.js";
import { isLoop } from "./health.js";
import { lately } from "./leads.js";
import { FIGURES, STATUS, greatestFirst, table, timeAgainst } from "./table.js";
import { card, facts, figures, note, notice, panel, scroller } from "./widgets.js";

/**
 * @import { Loop, Snapshot } from "./api.js"
 * @import { Child, View } from "./dom.js"
 * @import { Actions, State } from "./main.js"
 * @import { Column } from "./table.js"
 */

/** How many of a loop's slowest cycles are shown. */
const SLOWEST = 8;

/** @param {Loop} loop */
export const cadence = ({ period_seconds }) =>
  known(period_seconds) ? `every ${duration(period_seconds, true)}` : "no set period";

/** @type {Column<Loop>[]} */
const COLUMNS = [
  STATUS,
  { title: "Loop", classes: "peer", order: (loop) => loop.name, cell: (loop, link) => link(loop.name) },
  { title: "Cycle", classes: "from", order: (loop) => loop.period_seconds, cell: cadence },
  greatestFirst(
    "Missed in a row",
    "run",
    (it) => it.miss_runs?.longest?.length ?? 0,
    (length, { miss_runs }) =>
      known(miss_runs?.limit) ? `${count(length)}, limit ${count(miss_runs.limit)}` : count(length),
  ),
  ...FIGURES,
];

/** @type {(snapshot: Snapshot, state: State, actions: Actions) => Child} */
export function loops(snapshot, state, actions) {
  const all = state.series.filter(isLoop);
  if (all.length + snapshot.refused_loops.length === 0) return null;
  return card(
    "loops",
    "Control loops",
    note(`${plural(all.length, "loop")}, ${lately(snapshot)}. Each is a program that times its own cycles.`),
    snapshot.refused_loops.map(({ name, cause }) => notice(name, "warn", `${name} is not read.`, `${capital(cause)}.`)),
    all.length > 0 && scroller("Control loops", table(all, COLUMNS, state, actions)),
  );
}

/** @type {(loop: Loop, snapshot: Snapshot) => View} */
export const cycles = ({ cycles, skipped, backwards, timer_step_seconds, last_cycle_time }, { time }) =>
  panel(
    "cycles",
    "Cycles since the start",
    facts([
      ["In time", count(cycles.met)],
      ["Late or failed", count(cycles.missed - skipped)],
      ["Skipped", count(skipped)],
      ["Samples lost", count(cycles.unjudged - backwards)],
      ["Ended before their start", count(backwards)],
      ["Step of its clock", known(timer_step_seconds) ? duration(timer_step_seconds) : DASH],
      ["Last read", known(last_cycle_time) ? clock(last_cycle_time, time) : DASH],
    ]),
  );

/** @type {(loop: Loop, snapshot: Snapshot) => View} */
export function slowestCycles(loop, snapshot) {
  const rows = loop.slowest
    .slice(0, SLOWEST)
    .map((cycle) => [
      exactClock(cycle.time, snapshot.time),
      timeAgainst(cycle.rtt_seconds, slowTime(cycle), loop),
      cycle.outcome === "ok" ? "in time" : cycle.outcome,
    ]);
  return panel(
    "slowest-cycles",
    "Slowest cycles",
    rows.length > 0 ? figures(["At", "Round trip", "Outcome"], rows) : note(`None in the ${lately(snapshot)}.`),
  );
}
