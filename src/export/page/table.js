// The sortable table that pairs and loops are both shown in, and the columns that they share.

import { h } from "./dom.js";
import { duration, known, percent, quantile } from "./format.js";
import { attainment, byText, coverage, rank } from "./health.js";
import { HEALTH } from "./states.js";
import { badge, pairLink, plainClick } from "./widgets.js";

/**
 * @import { Figure, Series } from "./api.js"
 * @import { Child, View } from "./dom.js"
 * @import { Actions, State } from "./main.js"
 * @import { Choices } from "./view.js"
 */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {string} classes
 * @property {(it: T) => Figure | string} order Rising, at the first click.
 * @property {(it: T, link: (name: string) => View) => Child | Child[]} cell `link` makes the link that selects the row.
 * @property {boolean} [falling] Whether that order is by falling values.
 */

/** A time, marked if it is past the deadline. @type {(seconds: Figure, text: string, series: Series) => Child} */
export const timeAgainst = (seconds, text, series) =>
  known(seconds) && seconds > series.deadline_seconds ? h("span.over", { title: "Over the deadline" }, text) : text;

/** @type {(seconds: Figure, series: Series) => Child} */
const roundTrip = (seconds, series) => timeAgainst(seconds, quantile(seconds, series.rtt_seconds), series);

/** @type {(title: string, classes: string, read: (it: Series) => Figure, write: (figure: Figure, it: Series) => Child) => Column<Series>} */
export const greatestFirst = (title, classes, read, write) => ({
  title,
  classes: `number.${classes}`,
  falling: true,
  order: (it) => -(read(it) ?? NaN),
  cell: (it) => write(read(it), it),
});

/** @type {(title: string, classes: string, read: (it: Series) => number) => Column<Series>} */
const share = (title, classes, read) => ({
  title,
  classes: `number.${classes}`,
  order: read,
  cell: (it) => percent(read(it)),
});

/** @type {Column<Series>} */
export const STATUS = {
  title: "Status",
  classes: "status",
  order: rank,
  cell: ({ health }) => badge(HEALTH[health].tone, HEALTH[health].label),
};

export const FIGURES = [
  share("Attainment", "attainment", (it) => attainment(it.window)),
  share("Coverage", "coverage", (it) => coverage(it.window)),
  greatestFirst("Median", "median", (it) => it.rtt_seconds.median, roundTrip),
  greatestFirst("p99", "p99", (it) => it.rtt_seconds.p99, roundTrip),
  greatestFirst("Max", "minor", (it) => it.rtt_seconds.max, roundTrip),
  greatestFirst(
    "Jitter",
    "minor",
    (it) => it.jitter_seconds.ipdv,
    (seconds) => duration(seconds),
  ),
  greatestFirst(
    "Deadline",
    "deadline",
    (it) => it.deadline_seconds,
    (seconds) => duration(seconds, true),
  ),
];

/**
 * In the chosen order. Unknown figures come last either way.
 * @type {<T>(all: T[], columns: Column<T>[], choices: Choices) => T[]}
 */
function sorted(all, columns, { column, reversed }) {
  const order = columns.find(({ title }) => title === column)?.order;
  if (!order) return all;
  const sign = reversed ? -1 : 1;
  return all.toSorted((first, second) => {
    const [a, b] = [order(first), order(second)];
    if (typeof a === "string" || typeof b === "string") return sign * byText(String(a), String(b));
    return known(a) && known(b) ? sign * (a - b) : Number(known(b)) - Number(known(a));
  });
}

/** @type {<T>(column: Column<T>, choices: Choices, actions: Actions) => View} */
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

/** @type {<T extends Series>(all: T[], columns: Column<T>[], state: State, actions: Actions) => View} */
export function table(all, columns, { choices, selected }, actions) {
  const rows = sorted(all, columns, choices);
  const tabStop = rows.find(({ id }) => id === selected) ?? rows[0];
  const lines = rows.map((row) => {
    const link = (/** @type {string} */ name) =>
      h("a", { href: pairLink(row.id), tabindex: row === tabStop ? 0 : -1 }, name);
    // A click that has no count comes from the keyboard, whose user keeps the place in the table.
    const onclick = plainClick(({ detail }) => (detail > 0 ? actions.tap : actions.select)(row.id));
    return h(
      "tr",
      { key: row.id, "aria-current": row.id === selected || null, onclick },
      columns.map(({ title, classes, cell }) => h(`td.${classes}`, { "data-title": title }, cell(row, link))),
    );
  });
  const headings = columns.map((column) => heading(column, choices, actions));
  return h("table.list.series", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", { onkeydown: step }, lines));
}
