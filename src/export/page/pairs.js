// The table of pairs.

import { h } from "./dom.js";
import { count, duration, known, percent, plural, portName } from "./format.js";
import { HEALTH, attainment, byText, coverage, troubled } from "./health.js";
import { lately } from "./verdict.js";
import { badge, card, empty, note, pairLink, plainClick, scroller } from "./widgets.js";

/**
 * @import { Figure, Pair, Snapshot } from "./api.js"
 * @import { Child, View } from "./dom.js"
 * @import { Row } from "./health.js"
 * @import { Actions, State } from "./main.js"
 *
 * @typedef {object} Column
 * @property {string} title
 * @property {string} classes
 * @property {(row: Row) => Figure | string} order Rising, at the first click.
 * @property {(row: Row) => Child} [cell] Without it, the link that selects the row.
 * @property {boolean} [falling] Whether that order is by falling values.
 *
 * @typedef {{filter: string, onlyTroubled: boolean, column: string, reversed: boolean}} Arrangement
 */

/** A time, marked if it is past the deadline. @type {(seconds: Figure, pair: Pair) => Child} */
export const timeAgainst = (seconds, pair) =>
  known(seconds) && seconds > pair.deadline_seconds
    ? h("span.over", { title: "Over the deadline" }, duration(seconds))
    : duration(seconds);

/** @type {(title: string, classes: string, read: (pair: Pair) => Figure, write: (figure: Figure, pair: Pair) => Child) => Column} */
const slowestFirst = (title, classes, read, write) => ({
  title,
  classes: `number.${classes}`,
  falling: true,
  order: ({ pair }) => -(read(pair) ?? NaN),
  cell: ({ pair }) => write(read(pair), pair),
});

/** @type {(title: string, classes: string, read: (pair: Pair) => number) => Column} */
const share = (title, classes, read) => ({
  title,
  classes: `number.${classes}`,
  order: ({ pair }) => read(pair),
  cell: ({ pair }) => percent(read(pair)),
});

/** @type {Column[]} */
const COLUMNS = [
  {
    title: "Status",
    classes: "status",
    order: (row) => row.rank,
    cell: ({ health }) => badge(HEALTH[health].tone, HEALTH[health].label),
  },
  { title: "Peer", classes: "peer", order: ({ pair }) => pair.peer },
  { title: "From", classes: "from", order: ({ pair }) => portName(pair), cell: ({ pair }) => portName(pair) },
  { title: "Probe", classes: "probe", order: ({ pair }) => pair.probe, cell: ({ pair }) => pair.probe },
  share("Attainment", "attainment", (pair) => attainment(pair.window)),
  share("Coverage", "coverage", (pair) => coverage(pair.window)),
  slowestFirst("Median", "median", (pair) => pair.rtt_seconds?.median, timeAgainst),
  slowestFirst("p99", "p99", (pair) => pair.rtt_seconds?.p99, timeAgainst),
  slowestFirst("Max", "minor", (pair) => pair.rtt_seconds?.max, timeAgainst),
  slowestFirst(
    "Jitter",
    "minor",
    (pair) => pair.jitter_seconds?.ipdv,
    (seconds) => duration(seconds),
  ),
  slowestFirst(
    "Deadline",
    "deadline",
    (pair) => pair.deadline_seconds,
    (seconds) => duration(seconds, true),
  ),
];

/**
 * The rows that hold every word of the filter, in the chosen order. Unknown figures come last either way.
 * @type {(rows: Row[], arrangement: Arrangement) => Row[]}
 */
export function arrange(rows, { filter, onlyTroubled, column, reversed }) {
  const terms = filter.toLowerCase().split(/\s+/);
  const matches = (/** @type {Row} */ { pair, health }) => {
    const texts = [pair.peer, pair.peer_zone, portName(pair), pair.probe, pair.engine, HEALTH[health].label];
    return terms.every((term) => texts.some((text) => text?.toLowerCase().includes(term)));
  };
  const { order } = COLUMNS.find(({ title }) => title === column) ?? COLUMNS[0];
  const sign = reversed ? -1 : 1;
  return rows
    .filter((row) => (!onlyTroubled || troubled(row)) && matches(row))
    .sort((first, second) => {
      const [a, b] = [order(first), order(second)];
      if (typeof a === "string" || typeof b === "string") return sign * byText(String(a), String(b));
      return known(a) && known(b) ? sign * (a - b) : Number(known(b)) - Number(known(a));
    });
}

/** @type {(column: Column, arrangement: Arrangement, actions: Actions) => View} */
function heading({ title, classes, falling = false }, { column, reversed }, { rearrange }) {
  const sorted = title === column;
  const onclick = () => rearrange({ column: title, reversed: sorted && !reversed });
  const direction = sorted ? (falling === reversed ? "ascending" : "descending") : null;
  return h(`th.${classes}`, { scope: "col", "aria-sort": direction }, h("button", { type: "button", onclick }, title));
}

/** The arrow keys, Home and End go from row to row, so that the whole table is one stop for Tab. */
function step(/** @type {KeyboardEvent} */ event) {
  const links = [.../** @type {Element} */ (event.currentTarget).querySelectorAll("a")];
  const at = links.findIndex((link) => link === event.target);
  const to = links[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: links.length - 1 }[event.key] ?? -1];
  if (!to) return;
  event.preventDefault();
  to.focus();
}

/** @type {(row: Row, selected: boolean, tabStop: boolean, actions: Actions) => View} */
function line(row, selected, tabStop, { select }) {
  const { id, peer, peer_zone } = row.pair;
  const link = h("a", { href: pairLink(id), tabindex: tabStop ? 0 : -1 }, peer);
  return h(
    "tr",
    { key: id, "aria-current": selected || null, onclick: plainClick(() => select(id)) },
    COLUMNS.map(({ title, classes, cell }) =>
      h(`td.${classes}`, { "data-title": title }, cell ? cell(row) : [link, peer_zone && h("small", {}, peer_zone)]),
    ),
  );
}

/** @type {(snapshot: Snapshot, state: State, actions: Actions) => View} */
export function pairs(snapshot, { rows, arrangement, selected }, actions) {
  const shown = arrange(rows, arrangement);
  const { onlyTroubled } = arrangement;
  const tabStop = shown.find((row) => row.pair.id === selected) ?? shown[0];
  const number = shown.length < rows.length ? `${count(shown.length)} of ` : "";
  const tools = h(
    "div.tools",
    {},
    h("input", {
      type: "search",
      placeholder: "Filter by peer, zone, port or probe",
      "aria-label": "Filter pairs",
      oninput: (event) => actions.rearrange({ filter: event.target.value }),
    }),
    h(
      "button",
      {
        type: "button",
        "aria-pressed": onlyTroubled,
        onclick: () => actions.rearrange({ onlyTroubled: !onlyTroubled }),
      },
      `In trouble (${count(rows.filter(troubled).length)})`,
    ),
  );
  const table = h(
    "table.list",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        COLUMNS.map((column) => heading(column, arrangement, actions)),
      ),
    ),
    h(
      "tbody",
      { onkeydown: step },
      shown.map((row) => line(row, row.pair.id === selected, row === tabStop, actions)),
    ),
  );
  return card(
    "pairs",
    "Pairs",
    [note(`${number}${plural(rows.length, "pair")}, ${lately(snapshot)}`), tools],
    shown.length > 0 ? scroller("Pairs", table) : empty("No pair matches."),
  );
}
