// The small parts that every section uses.

import { h } from "./dom.js";
import { DASH, words } from "./format.js";
import { choicesOf, hashOf } from "./view.js";

/**
 * @import { Fields } from "./api.js"
 * @import { Tone } from "./types.js"
 * @import { Child, View } from "./dom.js"
 */

/** Each tone has its own outline and mark, so that none is told by colour alone. */
export const SHAPES = {
  good: ["M8 .5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 0 0 0-15z", "M4.8 8.3l2.2 2.2l4.2-4.7"],
  warn: [
    "M6.7 1.5a1.5 1.5 0 0 1 2.6 0l6.4 11.3a1.5 1.5 0 0 1-1.3 2.2H1.6a1.5 1.5 0 0 1-1.3-2.2z",
    "M8 5.5v3.6M8 12v.1",
  ],
  bad: ["M4.9 .5h6.2l4.4 4.4v6.2l-4.4 4.4H4.9L.5 11.1V4.9z", "M5.5 5.5l5 5m0-5l-5 5"],
  idle: ["M4 1h8a3 3 0 0 1 3 3v8a3 3 0 0 1-3 3H4a3 3 0 0 1-3-3V4a3 3 0 0 1 3-3z", "M5 8h6"],
};

/** @param {Tone} tone */
export const icon = (tone) =>
  h(
    `svg.icon.${tone}`,
    { viewBox: "0 0 16 16", "aria-hidden": true },
    SHAPES[tone].map((d) => h("path", { d })),
  );

/** @type {(tone: Tone, label: string) => View} */
export const badge = (tone, label) => h(`span.badge.${tone}`, {}, icon(tone), label);

/** Text in which backticks mark code, as the daemon writes it. @param {string} text */
export function prose(text) {
  const parts = text.split("`");
  return parts.length % 2 ? parts.map((part, index) => (index % 2 ? h("code", {}, part) : part)) : [text];
}

/** @type {(id: string, title: Child | Child[], aside: Child | Child[], ...body: (Child | Child[])[]) => View} */
export const card = (id, title, aside, ...body) =>
  h(
    "section.card",
    { id, "aria-labelledby": `${id}-title` },
    h("div.card-head", {}, h("h2", { id: `${id}-title`, tabindex: -1 }, title), aside),
    ...body,
  );

/** @type {(id: string, title: Child | Child[], ...body: (Child | Child[])[]) => View} */
export const panel = (id, title, ...body) => h("div.panel", { id }, h("h3", {}, title), ...body);

/** @type {(key: string, tone: Tone, lead: string, text: string) => View} */
export const notice = (key, tone, lead, text) =>
  h(`p.notice.${tone}`, { key }, icon(tone), h("span", {}, h("strong", {}, prose(lead)), " ", prose(text)));

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, prose(text));

/** @param {...(Child | Child[])} text */
export const note = (...text) => h("p.note", {}, ...text);

/** A box that scrolls, which the keyboard can reach. @type {(label: string, content: Child) => View} */
export const scroller = (label, content) =>
  h("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);

/** Names with their values. @param {([Child | Child[], Child | Child[]] | false)[]} entries */
export const facts = (entries) =>
  h(
    "dl.facts",
    {},
    entries.map((it) => it && h("div", {}, h("dt", {}, it[0]), h("dd", {}, it[1] || DASH))),
  );

/** Those of the daemon's fields that have a value. @param {Fields | null} values */
export const fields = (values) =>
  facts(
    Object.entries(values ?? {}).map(
      ([name, value]) =>
        (value ?? "") !== "" && [words(name), typeof value === "boolean" ? (value ? "yes" : "no") : String(value)],
    ),
  );

/** @type {(key: string, title: Child | Child[], ...body: (Child | Child[])[]) => View} */
export const fold = (key, title, ...body) => h("details", { key }, h("summary", {}, title), ...body);

/**
 * A table whose first column names each row, and whose others are figures.
 * @type {(head: string[], rows: (Child | Child[])[][]) => View}
 */
export const figures = (head, rows) =>
  h(
    "table.figures",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        head.map((title) => h("th", { scope: "col" }, title)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map(([name, ...cells]) =>
        h(
          "tr",
          {},
          h("th", { scope: "row" }, name),
          cells.map((cell) => h("td", {}, cell)),
        ),
      ),
    ),
  );

/** The address of the page as it is now, with one pair or loop selected. @param {string} id */
export const pairLink = (id) => hashOf({ ...choicesOf(location.hash), pair: id });

/** A link that selects a pair and goes to it. @type {(id: string, text: Child[], show: (id: string) => void) => View} */
export const linkToPair = (id, text, show) => h("a", { href: pairLink(id), onclick: plainClick(() => show(id)) }, text);

/** Leaves a click that opens a new tab to the browser. @param {(event: MouseEvent) => void} act */
export const plainClick = (act) => (/** @type {MouseEvent} */ event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  act(event);
};
