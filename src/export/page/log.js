// What has happened: the slowest pings, and the incidents, errors and changes.

import { h } from "./dom.js";
import { capital, clock, duration, portName, slowTime } from "./format.js";
import { lately } from "./leads.js";
import { badge, card, empty, linkToPair, note, prose, scroller } from "./widgets.js";

/**
 * @import { Snapshot } from "./api.js"
 * @import { DescribedIncident, Event, SlowPairPing } from "./types.js"
 * @import { Child, View } from "./dom.js"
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
        h(ping.outcome === "ok" ? "span" : "span.over", {}, slowTime(ping)),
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

/** @type {(key: string, mark: View, subject: string, time: string, ...paragraphs: Child[]) => View} */
const item = (key, mark, subject, time, ...paragraphs) =>
  h("li", { key }, h("div.line", {}, mark, h("strong", {}, subject), h("time", {}, time)), paragraphs);

/** @type {(incident: DescribedIncident, now: number) => View} */
function incidentItem({ id, about, start, ending, words }, now) {
  const isOfLoop = typeof about === "object" && "loop" in about;
  const href = `api/v1/incidents/${id}/cycles.csv`;
  return item(
    id,
    badge(ending === "ongoing" ? "bad" : "warn", capital(words.kind)),
    words.subject,
    clock(start, now),
    h("p", {}, words.summary),
    h("p", {}, prose(words.evidence), isOfLoop && [" ", h("a", { href, download: `${id}.csv` }, "Its cycles as CSV")]),
  );
}

/** @type {(event: Event, now: number) => View} */
const eventItem = ({ time, kind, subject, message }, now) =>
  item(
    `${time} ${subject}`,
    badge(kind === "error" ? "bad" : "idle", capital(kind)),
    subject,
    clock(time, now),
    h("p", {}, prose(message)),
  );

/** @param {Snapshot} snapshot */
export function events({ events, incidents, time: now }) {
  const isTold = (/** @type {Event} */ { subject, message }) =>
    incidents.some(({ words, error }) => words.subject === subject && error && message.includes(error.message));
  const all = [
    ...incidents.map((incident) => ({ time: incident.start, view: incidentItem(incident, now) })),
    ...events.filter((event) => !isTold(event)).map((event) => ({ time: event.time, view: eventItem(event, now) })),
  ];
  const items = all.sort((a, b) => b.time - a.time).map(({ view }) => view);
  return card(
    "events",
    "Incidents and changes",
    note("newest first"),
    items.length > 0
      ? scroller("Incidents and changes", h("ol.items", {}, items))
      : empty("No incident, no error and no change lately."),
  );
}
