// What has happened: the slowest pings, and errors and changes.

import { h } from "./dom.js";
import { atLeast, capital, clock, duration, portName } from "./format.js";
import { lately } from "./leads.js";
import { badge, card, empty, linkToPair, note, prose, scroller } from "./widgets.js";

/**
 * @import { Snapshot } from "./api.js"
 * @import { Event, SlowPairPing } from "./types.js"
 * @import { View } from "./dom.js"
 * @import { Actions } from "./main.js"
 */

/** @type {(snapshot: Snapshot, actions: Actions) => View} */
export function slowest(snapshot, { show }) {
  const row = (/** @type {SlowPairPing} */ ping) => {
    const remarks = [ping.outcome === "ok" ? "in time" : ping.outcome, ping.first && "first"].filter(Boolean);
    return h(
      "tr",
      { key: `${ping.pair} ${ping.time} ${ping.rtt_seconds}` },
      h("td", {}, clock(ping.time, snapshot.time)),
      h("td.name", {}, linkToPair(ping.pair, [ping.peer], show), h("small", {}, `${portName(ping)} · ${ping.probe}`)),
      h(
        "td.number",
        {},
        h(ping.outcome === "ok" ? "span" : "span.over", {}, atLeast(ping.rtt_seconds, ping.at_least)),
        h("small", {}, remarks.join(", ")),
      ),
      [ping.post_seconds, ping.transit_seconds, ping.turnaround_seconds].map((seconds) =>
        h("td.number.stage", {}, duration(seconds)),
      ),
    );
  };
  const head = {
    At: "th",
    To: "th",
    "Round trip": "th.number",
    Post: "th.number.stage",
    Transit: "th.number.stage",
    Turnaround: "th.number.stage",
  };
  const table = h(
    "table.list",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        Object.entries(head).map(([title, tag]) => h(tag, { scope: "col" }, title)),
      ),
    ),
    h("tbody", {}, snapshot.slowest.map(row)),
  );
  return card(
    "slowest",
    "Slowest pings",
    note(`all pairs, ${lately(snapshot)}`),
    snapshot.slowest.length > 0 ? scroller("Slowest pings", table) : empty("No ping has been timed."),
  );
}

/** @param {Snapshot} snapshot */
export function events({ events, time: now }) {
  const item = (/** @type {Event} */ { time, kind, subject, message }) =>
    h(
      "li",
      { key: `${time} ${subject}` },
      h(
        "div.line",
        {},
        badge(kind === "error" ? "bad" : "idle", capital(kind)),
        h("strong", {}, subject),
        h("time", {}, clock(time, now)),
      ),
      h("p", {}, prose(message)),
    );
  return card(
    "events",
    "Errors and changes",
    note("newest first"),
    events.length > 0
      ? scroller("Errors and changes", h("ol.items", {}, events.map(item)))
      : empty("No error and no change since the daemon started."),
  );
}
