// The round trips of a pair or a loop, over time and by percentile, on one logarithmic axis with the deadline.

import { h } from "./dom.js";
import { clock, count, duration, exactPercent, known, quantile } from "./format.js";
import { linear, logAxis, nines, period, timeTicks } from "./scale.js";

/**
 * @import { Figure, Series, Snapshot } from "./api.js"
 * @import { Details, Point, Spell } from "./types.js"
 * @import { Child, View } from "./dom.js"
 * @import { Actions, State } from "./main.js"
 *
 * @typedef {object} Plot
 * @property {string} title
 * @property {[string, string][]} legend Classes and their names.
 * @property {[number, string][]} ticks Along the bottom.
 * @property {Child[]} marks
 * @property {{x: number, ys: number[], text: string}[]} stops What the pointer and the arrow keys can read out.
 * @property {string} blank Said when there is no stop.
 *
 * @typedef {{left: number, right: number, y: (seconds: number) => number}} Frame
 */

const [HEIGHT, TOP, BOTTOM, LEFT] = [236, 10, 192, 52];

/** The row of misses, under the plot. */
const STRIP = { top: BOTTOM + 6, height: 16 };

/** The conditions, under the row of misses. A change of shade is a change of conditions. */
const BAND = { top: STRIP.top + STRIP.height + 1, height: 5 };

/** @type {(figure: Figure) => figure is number} */
const drawable = (figure) => known(figure) && figure > 0;

/** @type {(classes: string, x1: number, y1: number, x2: number, y2: number) => View} */
const rule = (classes, x1, y1, x2, y2) => h(`line.${classes}`, { x1, y1, x2, y2 });

/** A line with a gap at each null. A point alone is a dot. @type {(classes: string, points: (number[] | null)[]) => View} */
const trace = (classes, points) =>
  h(`path.trace.${classes}`, {
    d: points.map((at, index) => (at ? (points[index - 1] ? `L${at}` : `M${at}h0`) : "")).join(""),
  });

/** @type {(curves: Details, series: Series, snapshot: Snapshot, frame: Frame) => Plot} */
function overTime({ timeline: points, changes: allChanges, spells }, { rtt_seconds }, snapshot, { left, right, y }) {
  const now = snapshot.time;
  const from = Math.min(points[0]?.time ?? now, now - 30);
  const x = linear([from, Math.max(now, points.at(-1)?.time ?? now)], [left, right]);
  const step = points.length > 1 ? period(points) : 1;
  // A point stands for the stretch that starts at its time.
  const middle = (/** @type {number} */ time) => Math.min(x(time + step / 2), right);
  const line = (/** @type {"median" | "max"} */ name) =>
    trace(
      name,
      points.flatMap((point, index) => {
        const at = drawable(point[name]) ? [middle(point.time), y(point[name])] : null;
        return index > 0 && point.time - points[index - 1].time > 3 * step ? [null, at] : [at];
      }),
    );
  const bar = (/** @type {Point} */ { time, met, missed }) => {
    // The root, so that one miss shows and a dead link still stands above it.
    const height = 4 + (STRIP.height - 4) * Math.sqrt(missed / (met + missed));
    const width = Math.max(1.5, Math.min(x(time + step), right) - x(time) - 1);
    return h("rect.missed", { x: x(time), y: STRIP.top + STRIP.height - height, width, height });
  };
  const spellAt = (/** @type {number} */ time) => spells.findLast((spell) => spell.time <= time + step)?.conditions;
  const kinds = [...new Set(spells.map(({ conditions }) => conditions))];
  const band = (/** @type {Spell} */ { time, conditions }, /** @type {number} */ index) => {
    const [start, end] = [time, spells[index + 1]?.time ?? now].map((it) => x(Math.min(Math.max(it, from), now)));
    const box = { x: start, y: BAND.top, width: end - start, height: BAND.height };
    return conditions !== "" && h(`rect.spell.kind${kinds.indexOf(conditions) % 3}`, box, h("title", {}, conditions));
  };
  const changes = allChanges.filter(({ time }) => time >= from && time <= now);
  return {
    title: "Round trip over time",
    legend: [
      ["median", "Median"],
      ["max", "Slowest"],
      ...(changes.length ? [/** @type {[string, string]} */ (["change", "Change"])] : []),
      ...(spells.length ? [/** @type {[string, string]} */ (["spell", "Conditions"])] : []),
    ],
    ticks: timeTicks(from, now, (right - left) / 80).map((time) => [x(time), clock(time)]),
    marks: [
      h("text.end", { x: left - 8, y: STRIP.top + 12 }, "missed"),
      h("rect.strip", { x: left, y: STRIP.top, width: right - left, height: STRIP.height, rx: 2 }),
      ...points.filter((point) => point.missed > 0).map(bar),
      ...spells.map(band),
      ...changes.map(({ time }) => rule("change", x(time), TOP, x(time), BOTTOM)),
      line("max"),
      line("median"),
    ],
    stops: points.map(({ time, median, max, met, missed }) => ({
      x: middle(time),
      ys: [median, max].filter(drawable).map(y),
      text: `${clock(time)} · median ${quantile(median, rtt_seconds)} · slowest ${quantile(max, rtt_seconds)} · ${count(missed)} of ${count(met + missed)} missed${spellAt(time) ? ` · ${spellAt(time)}` : ""}`,
    })),
    blank: "Nothing has been judged yet",
  };
}

/** @type {(percentiles: [number, number][], series: Series, frame: Frame) => Plot} */
function byPercentile(percentiles, { objective, rtt_seconds }, { left, right, y }) {
  const points = percentiles.filter(([share, seconds]) => share < 1 && drawable(seconds));
  const aim = objective !== null && objective < 1 ? objective : null;
  const end = Math.max(3, ...points.map(([share]) => nines(share)), nines(aim ?? 0)) + 0.3;
  const along = linear([0, end], [left, right]);
  const x = (/** @type {number} */ share) => along(nines(share));
  const name = (/** @type {number} */ share) => `p${Number((share * 100).toPrecision(Math.ceil(nines(share)) + 2))}`;
  const marked = [0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999].filter((share) => nines(share) < end);
  const line = points.map(([share, seconds]) => [x(share), y(seconds)]);
  return {
    title: "By percentile",
    legend: aim === null ? [] : [["change", `Objective ${exactPercent(aim)}`]],
    ticks: marked.map((share) => [x(share), name(share)]),
    marks: [
      line.length > 0 && h("path.area", { d: `M${line[0][0]},${BOTTOM}L${line.join("L")}V${BOTTOM}z` }),
      aim !== null && rule("change", x(aim), TOP, x(aim), BOTTOM),
      trace("median", line),
    ],
    stops: points.map(([share, seconds]) => ({
      x: x(share),
      ys: [y(seconds)],
      text: `${name(share)} · ${quantile(seconds, rtt_seconds)}`,
    })),
    blank: "Too few round trips so far",
  };
}

/** The pointer and the arrow keys move a cursor. @type {(id: string, plot: Plot, at: number, actions: Actions) => {}} */
function cursorControls(id, { stops }, at, { point }) {
  const onpointermove = (/** @type {PointerEvent} */ event) =>
    point({ chart: id, x: event.clientX - /** @type {Element} */ (event.currentTarget).getBoundingClientRect().left });
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const last = stops.length - 1;
    const to = stops[{ ArrowLeft: at < 0 ? last : at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key] ?? -1];
    if (!to) return;
    event.preventDefault();
    point({ chart: id, x: to.x });
  };
  return { onpointermove, onkeydown, onpointerleave: () => point(null), onblur: () => point(null) };
}

/** @type {(series: Series, curves: Details | undefined, snapshot: Snapshot, state: State, actions: Actions) => View} */
export function charts(series, curves, snapshot, { cursor, widths }, actions) {
  const { timeline, percentiles, changes, spells } = curves ?? {
    timeline: [],
    percentiles: [],
    changes: [],
    spells: [],
  };
  const times = [...timeline.flatMap(({ median, max }) => [median, max]), ...percentiles.map(([, seconds]) => seconds)];
  const { low, high, ticks } = logAxis([series.deadline_seconds, ...times].filter(drawable));
  const up = linear([Math.log(low), Math.log(high)], [BOTTOM, TOP]);
  const y = (/** @type {number} */ seconds) => up(Math.log(seconds));
  const deadline = y(series.deadline_seconds);

  /** @type {(id: string, draw: (frame: Frame) => Plot) => View} */
  const chart = (id, draw) => {
    const width = Math.max(widths.get(id) ?? 0, 240);
    const right = width - 4;
    const plot = draw({ left: LEFT, right, y });
    const distances = cursor?.chart === id ? plot.stops.map((stop) => Math.abs(stop.x - cursor.x)) : [];
    const at = distances.indexOf(Math.min(...distances));
    const stop = plot.stops[at];
    const label = `${plot.title}. The arrow keys read out its points.`;
    const attributes = {
      viewBox: `0 0 ${width} ${HEIGHT}`,
      height: HEIGHT,
      tabindex: 0,
      role: "img",
      "aria-label": label,
    };
    return h(
      "figure.chart",
      { id },
      h(
        "figcaption",
        {},
        h("h3", {}, plot.title),
        h(
          "span.legend",
          {},
          plot.legend.map(([classes, name]) => h(`span.${classes}`, {}, name)),
        ),
      ),
      h(
        "svg",
        { ...attributes, ...cursorControls(id, plot, at, actions) },
        h("rect.beyond", { x: LEFT, y: TOP, width: right - LEFT, height: deadline - TOP }),
        ticks.flatMap((tick) => [
          rule("grid", LEFT, y(tick), right, y(tick)),
          h("text.end", { x: LEFT - 8, y: y(tick) + 4 }, duration(tick, true)),
        ]),
        plot.ticks.filter(([x]) => x < width - 22).map(([x, text]) => h("text.middle", { x, y: HEIGHT - 6 }, text)),
        h("g", {}, plot.marks),
        rule("deadline", LEFT, deadline, right, deadline),
        h("text.deadline", { x: LEFT + 6, y: deadline - 5 }, `deadline ${duration(series.deadline_seconds, true)}`),
        plot.stops.length === 0 &&
          h(
            "text.middle",
            { x: (LEFT + right) / 2, y: (deadline + BOTTOM) / 2 },
            curves ? plot.blank : "Waiting for the daemon",
          ),
        stop &&
          h(
            "g.cursor",
            { key: "cursor" },
            rule("guide", stop.x, TOP, stop.x, BOTTOM),
            stop.ys.map((cy) => h("circle", { cx: stop.x, cy, r: 3.5 })),
          ),
      ),
      h("p.readout", { "aria-live": "polite" }, stop?.text),
    );
  };
  return h(
    "div.charts",
    { key: "charts" },
    chart("timeline", (frame) => overTime({ timeline, percentiles, changes, spells }, series, snapshot, frame)),
    chart("percentiles", (frame) => byPercentile(percentiles, series, frame)),
  );
}

/**
 * Curves that were fetched after `snapshot`, cut back to its time. The snapshot's own quantiles give the percentiles.
 * @type {(curves: Details, series: Series, snapshot: Snapshot) => Details}
 */
export function asOf({ timeline, changes, spells }, { rtt_seconds: of }, { time }) {
  /** @type {[number, Figure][]} */
  const quantiles = [
    [0, of.min],
    [0.5, of.median],
    [0.9, of.p90],
    [0.99, of.p99],
    [0.999, of.p999],
  ];
  return {
    changes,
    spells,
    timeline: timeline.filter((_, index) => timeline[index + 1]?.time <= time),
    percentiles: quantiles.flatMap(([share, seconds]) => (known(seconds) ? [[share, seconds]] : [])),
  };
}
