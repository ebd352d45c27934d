// The selected pair or loop.

import { charts } from "./charts.js";
import { h } from "./dom.js";
import {
  DASH,
  bytes,
  capital,
  count,
  duration,
  exactClock,
  exactPercent,
  known,
  pairName,
  percent,
  plural,
  portName,
  quantile,
  ratio,
  words,
} from "./format.js";
import { isLoop } from "./health.js";
import { HEALTH } from "./states.js";
import { lately, suspectText } from "./leads.js";
import { cadence, cycles, slowestCycles } from "./loops.js";
import { timeAgainst } from "./table.js";
import { badge, card, empty, facts, fields, figures, fold, note, notice, panel, prose, scroller } from "./widgets.js";

/**
 * @import { Pair, Series, Snapshot } from "./api.js"
 * @import { MissRun, Quantiles, Ratios, Tone } from "./types.js"
 * @import { Child, View } from "./dom.js"
 * @import { Actions, State } from "./main.js"
 */

const STAGES = /** @type {const} */ ([
  ["post", "to the doorbell"],
  ["transit", "NICs and fabric"],
  ["turnaround", "at the peer"],
]);

/** @type {Record<string, [Tone, string]>} */
const BASELINES = {
  learning: ["idle", "Too few round trips so far to know what is usual."],
  healthy: ["good", ""],
  regressed: ["warn", ""],
  undecided: ["warn", ""],
  unknown: ["warn", ""],
  not_comparable: ["idle", "It is measured otherwise than its baseline was."],
};

/** How many of the latest runs of misses are shown. */
const LATEST_RUNS = 5;

/** @param {Series} series */
const isBackground = (series) => !isLoop(series) && series.probe === "background";

/** @param {Series} series */
function distribution(series) {
  /** @type {(name: string, of: Quantiles) => Child[]} */
  const row = (name, of) => [
    name,
    ...[of.median, of.p99, of.p999].map((seconds) => timeAgainst(seconds, quantile(seconds, of), series)),
  ];
  const { ipdv, stddev } = series.jitter_seconds;
  const { first_rtt_seconds: first, later_rtt_seconds: later } = series;
  const byPlace = first && later ? [row("First in burst", first), row("Later", later)] : [];
  const aim = series.objective === null ? "" : `, which ${exactPercent(series.objective)} must meet`;
  return panel(
    "distribution",
    "Round trips",
    figures(
      [isLoop(series) ? "Cycles" : "Pings", "Median", "p99", "p99.9"],
      [row("All", series.rtt_seconds), ...byPlace],
    ),
    note(`The deadline is ${duration(series.deadline_seconds, true)}${aim}.`),
    known(ipdv) && note(`Jitter ${duration(ipdv)} from one to the next; standard deviation ${duration(stddev)}.`),
  );
}

/** Only loops and paced probes have these. @type {(series: Series, snapshot: Snapshot) => Child} */
function missRuns({ miss_runs }, snapshot) {
  if (!miss_runs) return null;
  const { limit, over_limit, longest, longest_since_start, latest } = miss_runs;
  /** @type {(name: string, run: MissRun | null) => Child[]} */
  const row = (name, run) => {
    const length = count(run?.length ?? 0);
    const isOver = run && limit !== null && run.length > limit;
    return [name, run ? exactClock(run.time, snapshot.time) : DASH, isOver ? h("strong.bad", {}, length) : length];
  };
  return panel(
    "runs",
    "Misses in a row",
    figures(
      ["Run", "Began", "Length"],
      [
        row(`Longest, ${lately(snapshot)}`, longest),
        row("Longest of all", longest_since_start),
        ...latest.slice(0, LATEST_RUNS).map((run) => row("Over the limit", run)),
      ],
    ),
    note(
      limit === null
        ? prose("Set `max_miss_run` to hold these to a limit.")
        : `The limit is ${count(limit)}, with ${plural(over_limit, "run")} over it since the start.`,
    ),
  );
}

/** @param {Pair} pair */
function stages({ stage_seconds: means }) {
  const sizes = STAGES.map(([stage]) => Math.max(0, means?.[stage] ?? 0));
  const before = (/** @type {number} */ end) => sizes.slice(0, end).reduce((sum, size) => sum + size, 0);
  const whole = before(sizes.length);
  if (!means || whole === 0) return panel("stages", "Where the time goes", note("No ping has been timed by stage."));
  const part = (/** @type {number} */ size) => `${((100 * size) / whole).toFixed(2)}%`;
  return panel(
    "stages",
    "Where the time goes",
    h(
      "svg.stack",
      { "aria-hidden": true },
      STAGES.map(([stage], index) =>
        h(`rect.${stage}`, { x: part(before(index)), width: part(sizes[index]), height: "100%" }),
      ),
    ),
    facts(
      STAGES.map(([stage, what]) => [
        [h(`span.swatch.${stage}`), capital(stage), h("small", {}, what)],
        duration(means[stage]),
      ]),
    ),
    note("Means of the pings that were answered."),
  );
}

/** The background probe has no stages, so it is shown beside the other views of its path. @type {(pair: Pair, snapshot: Snapshot) => View} */
function views(pair, { pairs, ports }) {
  const isOfPort = (/** @type {{device: string, port: string | number}} */ it) => portName(it) === portName(pair);
  const loopback = ports.find(isOfPort)?.loopback;
  const bursts = pairs.find((it) => isOfPort(it) && it.peer === pair.peer && !isBackground(it));
  /** @type {(name: string, of: Quantiles) => Child[]} */
  const row = (name, of) => [name, ...[of.median, of.p99, of.max].map((seconds) => quantile(seconds, of))];
  return panel(
    "views",
    "Where the time goes",
    figures(
      ["View", "Median", "p99", "Slowest"],
      [
        row("Background", pair.rtt_seconds),
        ...(loopback ? [row("Loopback", loopback.rtt_seconds)] : []),
        ...(bursts ? [row(`Probe ${bursts.probe}`, bursts.rtt_seconds)] : []),
      ],
    ),
    note("The background probe runs beside the job. The loopback does too, and crosses no switch."),
  );
}

/** @param {Series} series */
function baseline({ baseline }) {
  if (!baseline) return panel("baseline", "Against the baseline", note("There is none until it has been measured."));
  const { state, ratios, suspects, reason } = baseline;
  const [tone, meaning] = BASELINES[state] ?? ["idle", ""];
  /** @type {[keyof Ratios, string][]} */
  const names = [
    ["median", "Median"],
    ["p99", "p99"],
    ["first_median", "First ping"],
    ["jitter", "Jitter"],
  ];
  return panel(
    "baseline",
    ["Against the baseline", badge(tone, capital(words(state)))],
    Object.values(ratios ?? {}).some(known) &&
      h(
        "div.ratios",
        {},
        facts(
          names
            .filter(([key]) => key !== "first_median" || known(ratios[key]))
            .map(([key, name]) => [name, ratio(ratios[key])]),
        ),
      ),
    (reason || meaning) && note(prose(capital(reason ?? meaning))),
    suspects.length > 0 && [
      h("h4", {}, "Suspects"),
      h(
        "ul",
        {},
        suspects.map((it) => h("li", {}, suspectText(it))),
      ),
    ],
  );
}

/** What adaptive routing shows on, if this probe sees any of it. @param {Pair} pair */
function ordering({ findings: { watched, displaced, completions, misordered, torn }, atomic_penalty_round_trips }) {
  if (watched + completions + torn === 0 && !known(atomic_penalty_round_trips)) return null;
  return panel(
    "ordering",
    "Ordering",
    facts([
      watched > 0 && ["Placed out of order", `${count(displaced)} of ${count(watched)}`],
      completions > 0 && ["Received out of order", `${count(misordered)} of ${count(completions)}`],
      torn > 0 && ["Not whole when announced", count(torn)],
      known(atomic_penalty_round_trips) && ["Atomic penalty", `${atomic_penalty_round_trips.toFixed(2)} round trips`],
    ]),
    note(known(atomic_penalty_round_trips) ? "Near 1, atomics wait for WRITEs." : "Counted since the start."),
  );
}

/** @param {Pair} pair */
function counters(pair) {
  /** @type {(title: string, counts: Record<string, number>) => View} */
  const group = (title, counts) => {
    const some = Object.entries(counts)
      .filter(([, number]) => number > 0)
      .sort((a, b) => b[1] - a[1]);
    return h(
      "div",
      {},
      h("h3", {}, title),
      some.length > 0 ? facts(some.map(([name, number]) => [words(name), count(number)])) : note("None"),
    );
  };
  return fold(
    "counters",
    "Counts since the start",
    h(
      "div.columns",
      {},
      h("div", {}, h("h3", {}, "In all"), facts([["reconnects", count(pair.reconnects)]])),
      group("Pings sent", pair.pings),
      group("Pings not sent", pair.unsent),
      group("Errors", pair.errors),
    ),
  );
}

/** @param {Pair} pair */
const paths = ({ paths }) =>
  paths.length > 0 &&
  fold(
    "paths",
    `${count(paths.length)} paths, worst first`,
    scroller(
      "Paths",
      figures(
        ["Flow label", "State", "Median", "Attainment"],
        paths.map((path) => [
          String(path.flow_label),
          path.state,
          duration(path.median_seconds),
          known(path.miss_ratio) ? percent(1 - path.miss_ratio) : DASH,
        ]),
      ),
    ),
  );

/** @param {Pair} pair */
function method(pair) {
  const parts = [
    `${pair.op} of ${pair.batch > 1 ? `${pair.batch} × ` : ""}${bytes(pair.size_bytes)}`,
    pair.engine && `${pair.engine} to ${pair.peer_engine} engine`,
    pair.fabric && `${pair.fabric} fabric`,
    pair.peer_device && `answered on ${pair.peer_device}:${pair.peer_port}`,
    pair.conditions,
  ];
  return note(parts.filter(Boolean).join(" · "));
}

/** The address comes from the peer, so only that of a web page is followed. @param {Pair} pair */
const peerPage = ({ peer, peer_page }) =>
  // A browser would ask for the token there, so a page with TLS links to none without.
  ["https://", `${location.protocol}//`].some((scheme) => peer_page?.startsWith(scheme)) &&
  h("a.peer-page", { href: peer_page, rel: "noreferrer" }, `${peer}'s page`);

/** The parts of the card in which a loop and a pair differ. @type {(it: Series, snapshot: Snapshot) => Record<"title" | "about" | "panels" | "folds", Child[]>} */
function parts(it, snapshot) {
  const environment = (/** @type {string} */ title) =>
    Object.keys(it.environment ?? {}).length > 0 &&
    fold("environment", title, h("div.flow", {}, fields(it.environment)));
  if (isLoop(it)) {
    return {
      title: [`Control loop ${it.name}`],
      about: [note(`timed by its own program · ${cadence(it)}`)],
      panels: [
        distribution(it),
        cycles(it, snapshot),
        baseline(it),
        missRuns(it, snapshot),
        slowestCycles(it, snapshot),
      ],
      folds: [environment("What it runs on")],
    };
  }
  return {
    title: [pairName(it), h("span.chip", {}, it.probe)],
    about: [peerPage(it), method(it)],
    panels: [
      distribution(it),
      isBackground(it) ? views(it, snapshot) : stages(it),
      baseline(it),
      missRuns(it, snapshot),
      ordering(it),
    ],
    folds: [paths(it), counters(it), environment("Path and peer")],
  };
}

/** @type {(snapshot: Snapshot, state: State, actions: Actions) => View} */
export function detail(snapshot, state, actions) {
  const series = state.series.find(({ id }) => id === state.selected);
  if (!series)
    return card("pair", "Not found", null, empty("This node no longer has that pair or loop. Choose another above."));
  const { tone, label } = HEALTH[series.health];
  const { title, about, panels, folds } = parts(series, snapshot);
  return card(
    "pair",
    title,
    [state.outage ? badge("idle", "Stale") : badge(tone, label), ...about],
    series.concerns.map(({ what, advice }, index) =>
      notice(`concern ${index}`, index === 0 && tone !== "good" ? tone : "warn", `It ${what}.`, advice),
    ),
    charts(series, state.curves.get(series.id), snapshot, state, actions),
    h("div.panels", { key: "panels" }, panels),
    folds,
  );
}
